"""scikit-learn's tree parameters, checked and put in the engine's terms."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.core.parameters import ParameterError, check_choice, check_number
from committee.data.schema import Schema

NO_LIMIT = 2**62


def count_of(name: str, value: Any, whole: int, least: int) -> int:
    """A count of rows, given as itself or as a share of `whole`."""
    if isinstance(value, Integral):
        check_number(name, value, least, integer=True)
        return min(int(value), NO_LIMIT)
    check_number(name, value, 0, 1, closed="right")
    return max(least, math.ceil(value * whole))


def limit_of(name: str, value: Any, least: int) -> int:
    """An upper limit, which None lifts."""
    check_number(name, value, least, integer=True, optional=True)
    return NO_LIMIT if value is None else int(min(value, NO_LIMIT))


def columns_to_try(max_features: Any, n_columns: int) -> int:
    if max_features is None or isinstance(max_features, str):
        check_choice("max_features", max_features, ("sqrt", "log2", None))
        rule = {"sqrt": math.sqrt, "log2": math.log2, None: float}[max_features]
        return max(1, int(rule(n_columns)))
    if isinstance(max_features, Integral):
        return min(count_of("max_features", max_features, n_columns, 1), n_columns)
    check_number("max_features", max_features, 0, 1, closed="right")
    return max(1, int(max_features * n_columns))


def monotone_signs(monotonic_cst: Any, schema: Schema) -> NDArray[np.int8]:
    """A sign for each column, or none at all where nothing is constrained."""
    if monotonic_cst is None:
        return np.empty(0, np.int8)
    if isinstance(monotonic_cst, Mapping):
        if unknown := [name for name in monotonic_cst if name not in (schema.names or ())]:
            raise ParameterError(f"monotonic_cst names columns that X lacks: {unknown}.")
        names = schema.names or range(schema.n_columns)
        monotonic_cst = [monotonic_cst.get(name, 0) for name in names]
    signs = np.asarray(monotonic_cst)
    if signs.shape != (schema.n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ParameterError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {schema.n_columns} columns, "
            f"not {monotonic_cst!r}."
        )
    if len(culprits := np.flatnonzero(signs * schema.n_levels)):
        name = schema.names[culprits[0]] if schema.names else int(culprits[0])
        raise ParameterError(f"monotonic_cst constrains {name!r}, whose categories have no order.")
    return signs.astype(np.int8) if signs.any() else np.empty(0, np.int8)


def check_class_weight(model: Any) -> None:
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, str):  # "balanced_subsample" is for forests, which draw rows.
        check_choice("class_weight", class_weight, ("balanced",))


def check_monotone_outputs(signs: NDArray[np.int8], n_outputs: int, most: int) -> None:
    if len(signs) and n_outputs > most:
        raise ParameterError(
            "monotonic_cst needs one target or two classes: monotonicity constraints are not "
            "supported with multiclass classification or multiple outputs."
        )
