"""Find a column's distinct values, by the quickest means that its container has."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from committee.data.columns import POLARS_INT128, as_list, polars_type
from committee.data.types import ColumnLike
from committee.engine.runtime.arrays import Indices

if TYPE_CHECKING:
    import pyarrow as pa

# Arrow would give other Python values for these types than polars does.
_POLARS_NOT_THROUGH_ARROW = (*POLARS_INT128, "Object", "Datetime", "Duration", "Time")
_MAX_ROWS_AS_LIST = 200  # A polars column up to this length is quicker read as a list.


def count_values(column: ColumnLike) -> tuple[list[object], Indices]:
    """The distinct values that are not missing, and the number of rows that hold each."""
    positions, values = factorize(column.array if isinstance(column, pd.Series) else column)
    counts = np.bincount(positions.astype(np.intp) + 1, minlength=len(values) + 1)[1:]
    is_present = ~pd.isna(np.fromiter(values, object, len(values))) & (counts > 0)
    return [values[index] for index in np.flatnonzero(is_present)], counts[is_present]


def factorize(values: ColumnLike | ExtensionArray) -> tuple[NDArray[np.integer], list[object]]:
    """Each row's position among the distinct values, and those. A missing value may get -1."""
    if isinstance(values, np.ndarray):
        positions, uniques = pd.factorize(values)
        return positions, as_list(uniques)
    if isinstance(values, pd.Categorical):
        return values.codes, as_list(values.categories.array)
    if isinstance(values, pd.arrays.ArrowStringArray):
        return _factorize_arrow(values.__arrow_array__().combine_chunks())
    if isinstance(values, ExtensionArray):
        # In pandas 2, `pd.factorize` warns about the extension array that wraps a NumPy column.
        positions, uniques = values.factorize()
        return positions, as_list(uniques)
    # A polars column never goes through NumPy, which drops time zones, and rounds long integers
    # if any value is missing.
    if len(values) > _MAX_ROWS_AS_LIST and polars_type(values) not in _POLARS_NOT_THROUGH_ARROW:
        return _factorize_arrow(values.to_arrow())
    items = values.to_list()
    position_of = {item: position for position, item in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(position_of.get, items), np.intp, len(items)), list(position_of)


def _factorize_arrow(values: "pa.Array") -> tuple[NDArray[np.integer], list[object]]:
    # The import is here so that only a column that is already in Arrow's format needs pyarrow.
    from pyarrow.compute import dictionary_encode

    encoded = dictionary_encode(values, null_encoding="encode")
    positions = encoded.indices
    if encoded.null_count:
        positions = positions.cast("int32").fill_null(-1)
    return positions.to_numpy(), encoded.dictionary.to_pylist()
