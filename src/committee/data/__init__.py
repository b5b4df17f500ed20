"""What users pass to `fit` and `predict`, read as tables of numbers, targets and weights."""
