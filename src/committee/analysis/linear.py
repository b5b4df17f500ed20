"""A linear model that takes any table: the baseline, and the member least like a tree."""

from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline

from committee.learners.dense.linear import LinearInput


def linear_model(classifies: bool) -> Pipeline:
    """Logistic or ridge regression, on standardised numbers and one-hot encoded categories."""
    model = LogisticRegression(max_iter=200, tol=1e-3) if classifies else Ridge()
    return Pipeline([("input", LinearInput()), ("model", model)])
