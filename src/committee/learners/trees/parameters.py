"""scikit-learn's tree parameters, checked and put in the engine's terms."""

import math
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from committee.core.parameters import ParameterError, check_choice, check_number

NO_LIMIT = 2**62  # It is more than any count, and still fits an int64 when one is added.


def resolve_count(name: str, value: float, total: int, minimum: int) -> int:
    """A count that the user gave as an integer, or as a fraction of `total`."""
    if isinstance(value, Integral):
        check_number(name, value, minimum, integer=True)
        return min(int(value), NO_LIMIT)
    check_number(name, value, 0, 1, closed="right")
    return max(minimum, math.ceil(value * total))


def resolve_limit(name: str, value: int | None, minimum: int) -> int:
    """An upper limit that the user gave as an integer, or as None for no limit."""
    check_number(name, value, minimum, integer=True, optional=True)
    return NO_LIMIT if value is None else int(min(value, NO_LIMIT))


def resolve_max_features(max_features: float | str | None, n_columns: int) -> int:
    """The number of columns among which a node looks for its split."""
    if max_features is None or isinstance(max_features, str):
        check_choice("max_features", max_features, ("sqrt", "log2", None))
        function = {"sqrt": math.sqrt, "log2": math.log2, None: float}[max_features]
        return max(1, int(function(n_columns)))
    if isinstance(max_features, Integral):
        return min(resolve_count("max_features", max_features, n_columns, 1), n_columns)
    check_number("max_features", max_features, 0, 1, closed="right")
    return max(1, int(max_features * n_columns))


def check_class_weight(model: BaseEstimator) -> None:
    """Refuse "balanced_subsample", which is only for forests, since they draw rows."""
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, str):
        check_choice("class_weight", class_weight, ("balanced",))


def check_monotonic_outputs(signs: NDArray[np.int8], n_outputs: int, max_outputs: int) -> None:
    if len(signs) and n_outputs > max_outputs:
        raise ParameterError(
            "monotonic_cst needs one target or two classes: monotonicity constraints are not "
            "supported with multiclass classification or multiple outputs."
        )
