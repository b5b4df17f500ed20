"""The target as a few columns of numbers, whose means can be taken."""

import numpy as np

from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats, Indices

MAX_OUTPUTS = 8  # Time and memory grow with their number.


def _chosen_classes(data: Dataset) -> Indices:
    """The second of two classes, or else the commonest few."""
    if data.task.n_classes == 2:
        return np.array([1])
    totals = np.bincount(data.target.values, data.weight, minlength=data.task.n_classes)
    return np.sort(np.argsort(-totals, kind="stable")[:MAX_OUTPUTS])


def outputs_of(data: Dataset) -> Floats:
    """Outputs by rows: the first few regression targets, or whether a row is of a chosen class."""
    if data.task.is_regression:
        return np.ascontiguousarray(data.target.values[:, :MAX_OUTPUTS].T)
    return (_chosen_classes(data)[:, None] == data.target.values).astype(np.float64)


def output_names(data: Dataset) -> list[str]:
    n_targets = min(data.target.n_outputs, MAX_OUTPUTS)
    if data.task.n_classes > 2:
        return [f"class {label}" for label in data.task.classes[_chosen_classes(data)]]
    if data.task.is_classification or n_targets == 1:
        return ["target"]
    return [f"target {index}" for index in range(n_targets)]
