"""Which members and which columns decided a prediction."""
