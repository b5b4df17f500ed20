"""What a committee can aim at."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from committee.core import metrics as scores
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats

FOR_CLASSES = ("log_loss", "accuracy", "balanced_accuracy", "roc_auc")
FOR_VALUES = ("rmse", "mae")
HIGHER_IS_BETTER = ("accuracy", "balanced_accuracy", "roc_auc")


def _auc(y: Any, predicted: Floats, weight: Floats | None) -> float:
    """Of each class that occurs against the rest, averaged."""
    present = np.unique(y)
    if len(present) < 2:
        return np.nan
    codes = present[1:] if predicted.shape[1] == 2 else present
    return float(
        np.mean([roc_auc_score(y == c, predicted[:, c], sample_weight=weight) for c in codes])
    )


_METRICS: dict[str, Callable[[Any, Floats, Any], Any]] = {
    "log_loss": scores.log_loss,
    "accuracy": lambda y, said, weight: np.average(said.argmax(axis=1) == y, weights=weight),
    "balanced_accuracy": lambda *given: scores.balanced_accuracy(scores.confusion(*given)),
    "roc_auc": _auc,
    "rmse": lambda y, said, weight: np.average(np.square(said - y)[:, 0], weights=weight) ** 0.5,
    "mae": lambda y, said, weight: np.average(np.abs(said - y)[:, 0], weights=weight),
}


def measure(metric: str, target: Target, answers: Floats, weight: Floats | None) -> float:
    """The metric of answers as `stacked.answer` gives them.

    >>> measure("accuracy", Target.of_labels([0, 1, 1, 1]), np.full((4, 1), 0.8), None)
    0.75
    """
    return float(_METRICS[metric](target.values, as_outputs(target, answers), weight))


def as_outputs(target: Target, answers: Floats) -> Floats:
    """With a column for each of two classes, too."""
    is_pair = target.classes is not None and target.n_outputs == 2
    return np.hstack([1 - answers, answers]) if is_pair else answers
