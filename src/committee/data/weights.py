"""The weights of rows, from `sample_weight` and `class_weight`."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committee.data.targets import Target
from committee.data.types import ClassWeight
from committee.engine.runtime.arrays import Floats


def check_weights(
    sample_weight: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> Floats | None:
    """A copy of the weights as float64, or None where none are given."""
    if sample_weight is None:
        return None
    weight = np.array(np.asarray(sample_weight), np.float64)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {weight.shape}, expected {(n_rows,)}.")
    if not np.isfinite(weight).all():
        raise ValueError(f"{name} contains NaN or infinity. Use 0 to leave one out.")
    if weight.min() < 0:
        raise ValueError(f"Negative values in {name} are not allowed. Use 0 to leave one out.")
    if not weight.any():
        raise ValueError(f"{name} must contain at least one non-zero number.")
    return weight


def weigh_classes(
    class_weight: ClassWeight, target: Target, weight: Floats | None
) -> Floats | None:
    """`weight` times each row's class weight. "balanced" gives every class the same total."""
    if class_weight is None or target.task.is_regression:
        return weight
    if isinstance(class_weight, Mapping):
        factors = _given_factors(class_weight, target.task.classes.tolist())
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = balancing_factors(target.values, weight)
    else:
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict of labels, not {class_weight!r}."
        )
    by_row = factors[target.values]
    return check_weights(by_row if weight is None else by_row * weight, len(by_row), "class_weight")


def balancing_factors(codes: NDArray[np.int32], weight: Floats | None) -> Floats:
    """A factor for each class, which gives every class that has any weight the same total."""
    totals = np.bincount(codes, weight)
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def _given_factors(class_weight: Mapping[object, float], labels: list[object]) -> Floats:
    unknown = [label for label in class_weight if label not in labels]
    unweighted = [label for label in labels if label not in class_weight]
    # An unknown label may be a class that this fold lacks. If a class is also left without a
    # weight, the label is more likely to be misspelt.
    if unknown and unweighted:
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, which names {unknown} instead."
        )
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
