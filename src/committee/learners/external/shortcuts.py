"""Spare scikit-learn's own estimators from checking one table again for each member.

Those checks take longer than a small member's prediction, above all on a data frame.
"""

from typing import Any

import numpy as np
import sklearn  # loads sklearn.pipeline on first use
from numpy.typing import NDArray

from committee.data.containers import is_frame
from committee.data.schema import Schema
from committee.data.table import Table

_BLIND_TO_NAMES = tuple(
    f"sklearn.{package}"
    for package in (
        *("decomposition", "discriminant_analysis", "gaussian_process", "linear_model"),
        *("naive_bayes", "neighbors", "neural_network", "svm", "tree"),
    )
)
_SCALERS = "MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"


def _is_blind_to_names(estimator: Any) -> bool:
    kind = type(estimator)
    if kind is sklearn.pipeline.Pipeline:
        return all(_is_blind_to_names(step) for _, step in estimator.steps)
    is_scaler = kind.__module__.startswith("sklearn.") and kind.__name__ in _SCALERS
    return (is_scaler or kind.__module__.startswith(_BLIND_TO_NAMES)) and _is_plain(estimator)


def _is_plain(estimator: Any) -> bool:
    """It has no columns of categories, and does not write to the array that members share."""
    settings = vars(estimator)
    copies = all(settings.get(name, True) for name in ("copy", "copy_X"))
    return copies and settings.get("categorical_features") is None


def may_learn_from_numbers(estimator: Any, table: Table) -> bool:
    """Whether the table is a frame of numbers that the estimator would only turn into an array."""
    return (
        _is_blind_to_names(estimator)
        and is_frame(table.source)
        and not table.schema.codes
        and not Schema.of(table.source).codes
        # We hold flags and small integers as float32, in which a member would then compute.
        and (table.numbers.dtype == np.float64 or _is_all_float32(table.source))
    )


def _is_all_float32(frame: Any) -> bool:
    return all(str(dtype).lower() == "float32" for dtype in frame.dtypes)


def learned_from_numbers(member: Any, X: Any) -> bool:
    """Whether a fitted member is to read an array, though X has named columns."""
    return (
        isinstance(X, Table)
        and X.schema.names is not None
        and not X.schema.codes
        and _is_blind_to_names(member)
        and not hasattr(member, "feature_names_in_")
    )


def checked_for_tree(member: Any, X: Any) -> NDArray[np.float32] | None:
    """X as a scikit-learn tree reads it, if the member is one and would not object to it."""
    if type(X) is not np.ndarray or not type(member).__module__.startswith("sklearn.tree"):
        return None
    if X.ndim != 2 or X.dtype.kind != "f" or not X.size or not _is_plain(member):
        return None
    with np.errstate(all="ignore"):
        singles = X.astype(np.float32, copy=False)
        return singles if np.isfinite(singles.sum()) else None
