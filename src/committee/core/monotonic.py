"""Read `monotonic_cst`, which speaks of the user's columns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from committee.core.parameters import ParameterError
from committee.data.encoders.base import ORDERED_KINDS
from committee.data.schema import Schema
from committee.data.types import MonotonicConstraints


def monotonic_signs(monotonic_cst: MonotonicConstraints, schema: Schema) -> NDArray[np.int8]:
    """A sign for each feature, or an empty array if nothing is constrained."""
    if monotonic_cst is None:
        return np.empty(0, np.int8)
    if isinstance(monotonic_cst, Mapping):
        if unknown := [name for name in monotonic_cst if name not in (schema.names or ())]:
            raise ParameterError(f"monotonic_cst names columns that X lacks: {unknown}.")
        if schema.names is None:
            return np.empty(0, np.int8)
        monotonic_cst = [monotonic_cst.get(name, 0) for name in schema.names]
    signs = np.asarray(monotonic_cst)
    if signs.shape != (schema.n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ParameterError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {schema.n_columns} columns, "
            f"not {monotonic_cst!r}."
        )
    for position, encoder in schema.encoded.items():
        if signs[position] and encoder.kind not in ORDERED_KINDS:
            name = schema.names[position] if schema.names else position
            values = "categories" if position in schema.categorical else "values"
            raise ParameterError(
                f"monotonic_cst constrains {name!r}, whose {values} have no order."
            )
    if not signs.any():
        return np.empty(0, np.int8)
    return np.pad(signs.astype(np.int8), (0, len(schema.further_features)))


def without_constrained_parts(schema: Schema, monotonic_cst: MonotonicConstraints) -> Schema:
    """A constrained date keeps only its trend, since its calendar parts rise and fall."""
    if not schema.parts or not len(signs := monotonic_signs(monotonic_cst, schema)):
        return schema
    kept = tuple((position, part) for position, part in schema.parts if not signs[position])
    return replace(schema, parts=kept)
