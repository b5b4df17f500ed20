"""AdaBoost, LogitBoost and gradient boosting."""
