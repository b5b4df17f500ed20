"""Encode a container as a matrix of floats, by a schema. Fit and predict both read X this way.

Every path gives the same values. There are several because a data frame's fixed costs would
otherwise take most of the time of a small prediction.
"""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.data.columns import NUMPY_TIMES, columns_at
from committee.data.containers import is_frame
from committee.data.encoders.category_codes import MAX_FLOAT32_LEVELS
from committee.data.encoders.values import encode_typed
from committee.data.schema import Schema
from committee.data.types import ColumnLike, Container, DataFrame, NumericMatrix, SparseMatrix

# A frame within either limit is converted whole, without a look at its dtypes. Asking for them
# would cost more than a conversion that fails.
_MAX_SMALL_ROWS = 32
_MAX_SMALL_VALUES = 4096
_MAX_SMALL_NUMERIC_POLARS_ROWS = 2  # polars is quick to convert a frame that is all numbers.

# Up to this size, a polars frame may be copied once more on its way to floats.
_MAX_POLARS_VALUES_TO_COPY = 2**22

# A pandas frame's numeric columns are copied in blocks, where that beats one column at a time.
_VALUES_PER_BLOCK = 2**19
_MIN_COLUMNS_PER_BLOCK = 16

# These polars types are read as the NumPy dtypes of the same name.
_POLARS_NUMBERS = (
    *("Float32", "Float64"),
    *("Int8", "Int16", "Int32", "Int64"),
    *("UInt8", "UInt16", "UInt32"),
)
_POLARS_DTYPES = {name: np.dtype(name.lower()) for name in _POLARS_NUMBERS}
_POLARS_DTYPES["Boolean"] = np.dtype(bool)


def encode(schema: Schema, X: Container) -> NumericMatrix:
    """The main features of X, which has the schema's columns. A missing value is NaN."""
    if _has_more_than_categories(schema):
        return _encode_columns(schema, X.toarray() if isinstance(X, SparseMatrix) else X)
    if isinstance(X, np.ndarray):
        if not schema.codes and X.dtype.kind in "biuf":
            return _as_floats(X)
    elif is_frame(X):
        # Times, `pd.NA` and bad values raise here, and are then read column by column.
        with suppress(TypeError, ValueError, NotImplementedError):
            if (rows := _rows_if_small(schema, X)) is not None:
                return _encode_rows(schema, rows)
    else:
        return _encode_sparse(schema, X)
    return _encode_columns(schema, X)


def _has_more_than_categories(schema: Schema) -> bool:
    return len(schema.encoded) > len(schema.categorical)


def _float_type(dtype: np.dtype) -> type[np.floating]:
    """The narrowest float type that loses nothing."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _as_floats(X: np.ndarray) -> NDArray[np.floating]:
    if X.dtype != np.float64 and X.dtype != np.float32:
        X = X.astype(_float_type(X.dtype))
    return X if X.flags.forc and X.flags.aligned else X.copy(order="K")


def _encode_sparse(schema: Schema, X: SparseMatrix) -> NumericMatrix:
    if schema.codes:
        return encode(schema, X.toarray())
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    X = X.astype(_float_type(X.dtype), copy=False)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _rows_if_small(schema: Schema, X: DataFrame) -> np.ndarray | list[list[object]] | None:
    """The frame as an array of numbers or a list of rows. None if its columns are quicker read."""
    n_rows, n_columns = X.shape
    if not isinstance(X, pd.DataFrame):
        max_rows = _MAX_SMALL_ROWS if schema.codes else _MAX_SMALL_NUMERIC_POLARS_ROWS
        return [list(row) for row in X.rows()] if n_rows <= max_rows else None
    if schema.codes:
        if n_rows > 1:
            return None
        row = X.iloc[0]
        # A row of numbers alone has been cast to one type, which may have changed a category.
        return [row.tolist()] if row.dtype.kind == "O" else None
    if n_rows > _MAX_SMALL_ROWS and n_rows * n_columns > _MAX_SMALL_VALUES:
        return None
    values = X.to_numpy()
    if values.dtype.kind in "biuf":
        return values
    return values.tolist() if values.dtype == object else None


def _encode_rows(schema: Schema, rows: np.ndarray | list[list[object]]) -> NDArray[np.floating]:
    if isinstance(rows, np.ndarray):
        return _as_floats(rows)
    for row in rows:
        for position, codes in schema.codes.items():
            row[position] = codes.of_value(row[position])
        if not NUMPY_TIMES.isdisjoint(map(type, row)):
            raise TypeError("NumPy would count these times in their own unit, not in seconds.")
    return np.array(rows, np.float64, order="F").reshape(len(rows), schema.n_columns)


def _encode_columns(schema: Schema, X: np.ndarray | DataFrame) -> NDArray[np.floating]:
    """A column is called plain here if its type is one of NumPy's real numbers."""
    n_rows, n_columns = X.shape
    types = _column_types(X)
    numeric_types = set(
        [types[position] for position in schema.numeric] if schema.encoded else types
    )
    plain_dtypes = {
        column_type: dtype
        for column_type in numeric_types
        if (dtype := _plain_dtype(column_type)) is not None
    }
    all_plain = len(plain_dtypes) == len(numeric_types) and not _has_more_than_categories(schema)
    fits_float32 = (
        all_plain
        and np.float64 not in map(_float_type, plain_dtypes.values())
        and schema.max_levels <= MAX_FLOAT32_LEVELS
    )
    float_type = np.float32 if fits_float32 else np.float64

    if all_plain and not schema.codes and not isinstance(X, np.ndarray):
        if isinstance(X, pd.DataFrame):
            # This copies nothing if the frame is a single block of that type.
            return _as_floats(X.to_numpy(float_type))
        has_booleans = any(dtype.kind == "b" for dtype in plain_dtypes.values())
        if n_rows * n_columns <= _MAX_POLARS_VALUES_TO_COPY and not has_booleans:
            return _as_floats(X.to_numpy())

    numbers: NDArray[np.floating] = np.empty((n_rows, n_columns), float_type, order="F")
    remaining = set(range(n_columns))
    if isinstance(X, pd.DataFrame):
        plain = [position for position in schema.numeric if types[position] in plain_dtypes]
        remaining.difference_update(_copy_in_blocks(X, plain, numbers))
    positions = sorted(remaining)
    for position, column in zip(positions, columns_at(X, positions), strict=True):
        numbers[:, position] = _encode_column(schema, column, position)
    return numbers


def _copy_in_blocks(X: pd.DataFrame, plain: list[int], numbers: NDArray[np.floating]) -> list[int]:
    """Copy the plain columns if they are short and most of the frame. Return those copied."""
    n_rows, n_columns = numbers.shape
    block_size = _VALUES_PER_BLOCK // n_rows
    # Taking a block has a fixed cost of a few columns, which two thirds of the frame must repay.
    are_most = 3 * (len(plain) - 2) >= 2 * n_columns
    if block_size < _MIN_COLUMNS_PER_BLOCK or not are_most:
        return []
    for start in range(0, len(plain), block_size):
        block = plain[start : start + block_size]
        numbers[:, block] = X.take(block, axis=1).to_numpy(numbers.dtype)
    return plain


def _column_types(X: np.ndarray | DataFrame) -> list[Hashable]:
    """Each column's dtype or, in polars, the dtype's class, which is quicker to hash."""
    if isinstance(X, np.ndarray):
        return [X.dtype] * X.shape[1]
    if isinstance(X, pd.DataFrame):
        return X.dtypes.tolist()
    return list(map(type, X.dtypes))


def _plain_dtype(column_type: Hashable) -> np.dtype | None:
    """The NumPy dtype of a column of plain numbers. None for any other column."""
    if isinstance(column_type, type):
        return _POLARS_DTYPES.get(column_type.__name__)
    if isinstance(column_type, np.dtype) and column_type.kind in "biuf":
        return column_type
    return None


def _encode_column(schema: Schema, column: ColumnLike, position: int) -> np.ndarray:
    subject = schema.describe_column(position)
    if encoder := schema.encoded.get(position):
        return encoder.encode(column, subject)
    return encode_typed(column, subject, expected=None, checks_times=schema.checks_times)
