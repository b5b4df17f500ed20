"""The usual scores of predictions: probabilities, a column a class, or a vector of values."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from committee.engine.runtime.arrays import Floats

SMALLEST_PROBABILITY = 1e-6  # or one row that a tree is sure and wrong about decides the log loss


def predictions(model: Any, X: Any, classes: NDArray[Any] | None) -> Floats:
    """Values, or probabilities of `classes`: 0 for those that the model never saw."""
    if classes is None:
        return model.predict(X)
    if not hasattr(model, "predict_proba"):  # a hard vote
        return np.eye(len(classes))[pd.Index(classes).get_indexer(model.predict(X))]
    own = model.predict_proba(X)
    if np.array_equal(model.classes_, classes):
        return own
    spread = np.zeros((len(own), len(classes)))
    spread[:, pd.Index(classes).get_indexer(model.classes_)] = own
    return spread


def log_loss(y: NDArray[Any], predicted: Floats, weight: Floats | None = None) -> float:
    truth = np.maximum(predicted[np.arange(len(y)), y], SMALLEST_PROBABILITY)
    return float(np.average(-np.log(truth), weights=weight))


def score(y: NDArray[Any], predicted: Floats, weight: Floats | None = None) -> dict[str, float]:
    """Scores by name; NaN where one is undefined. The first is the loss that ranks models.

    >>> score(np.array([1.0, 3.0]), np.array([2.0, 2.0]))
    {'rmse': 1.0, 'mae': 1.0, 'r2': 0.0}
    """

    def mean(values: NDArray[Any]) -> float:
        return float(np.average(values, weights=weight))

    if predicted.ndim == 1:
        squared, variance = mean((y - predicted) ** 2), mean((y - mean(y)) ** 2)
        r2 = 1 - squared / variance if np.ptp(y) and variance else np.nan
        return {"rmse": squared**0.5, "mae": mean(np.abs(y - predicted)), "r2": r2}
    scores = {
        "log_loss": log_loss(y, predicted, weight),
        "accuracy": mean(predicted.argmax(1) == y),
    }
    if predicted.shape[1] == 2:
        has_both = 0 < mean(y) < 1
        auc = roc_auc_score(y, predicted[:, 1], sample_weight=weight) if has_both else np.nan
        scores["auc"] = float(auc)
    return scores


def confusion(y: NDArray[Any], predicted: Floats, weight: Floats | None = None) -> NDArray[Any]:
    """Rows, or their weight, by true class (down) and predicted class (across)."""
    n = predicted.shape[1]
    return np.bincount(y.astype(np.intp) * n + predicted.argmax(1), weight, n * n).reshape(n, n)


def class_scores(matrix: NDArray[Any]) -> dict[str, Floats]:
    """Each class's scores from a confusion matrix; NaN where it was never true or predicted."""
    hits, true, said = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return {"precision": hits / said, "recall": hits / true, "f1": 2 * hits / (true + said)}


def balanced_accuracy(matrix: NDArray[Any]) -> float:
    return float(np.nanmean(class_scores(matrix)["recall"]))
