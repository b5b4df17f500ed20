"""Rules: how the outputs of members become the prediction of an ensemble."""
