"""A container as a matrix of floats, by a schema: the one reading for fit and predict alike."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.data.columns import NUMPY_TIMES, columns_at, to_numbers
from committee.data.containers import is_frame
from committee.data.schema import Schema

_FEW_CELLS = 4096  # up to here, asking a frame for its types costs more than a wrong guess
_BLOCK_CELLS = 2**19  # of a pandas frame's plain columns, copied at a time
_POLARS_CELLS = 2**22  # up to here, a polars frame may be copied once more on its way to floats
_POLARS_NUMBERS = ("Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16")
_POLARS_TYPES = {name: np.dtype(name.lower()) for name in (*_POLARS_NUMBERS, "UInt32")}
_POLARS_TYPES["Boolean"] = np.dtype(bool)


def encode(schema: Schema, X: Any) -> Any:
    """NaN is missing and categories are codes. X has the schema's columns, in its order."""
    if isinstance(X, np.ndarray):
        if not schema.codes and X.dtype.kind in "biuf":
            return _as_floats(X)
    elif not is_frame(X):
        return encode(schema, X.toarray()) if schema.codes else _as_canonical(X)
    else:
        with suppress(TypeError, ValueError):  # times, pandas.NA and faults need the columns
            if (cells := _few_cells(schema, X)) is not None:
                return _encode_cells(schema, cells)
    return _encode_columns(schema, X)


def _float_type(dtype: Any) -> type[np.floating]:
    """The narrowest float that loses nothing."""
    is_narrow = isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)
    return np.float32 if is_narrow else np.float64


def _as_floats(X: NDArray[Any]) -> NDArray[np.floating]:
    if X.dtype != np.float64 and X.dtype != np.float32:
        X = X.astype(_float_type(X.dtype))
    return X if X.flags.forc and X.flags.aligned else X.copy(order="K")


def _as_canonical(X: Any) -> Any:
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    X = X.astype(_float_type(X.dtype), copy=False)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _few_cells(schema: Schema, X: Any) -> Any:
    """A small frame as an array of numbers or a list of rows, where that is the quickest way."""
    n_rows, n_columns = X.shape
    if not isinstance(X, pd.DataFrame):
        return [list(row) for row in X.rows()] if n_rows <= (32 if schema.codes else 2) else None
    if schema.codes:
        # A row of numbers alone has been cast to one type, which may have changed a category.
        row = X.iloc[0] if n_rows == 1 else None
        return [row.tolist()] if row is not None and row.dtype.kind == "O" else None
    if n_rows > 32 and n_rows * n_columns > _FEW_CELLS:
        return None
    cells = X.to_numpy()
    return cells if cells.dtype.kind in "biuf" else cells.tolist() if cells.dtype == "O" else None


def _encode_cells(schema: Schema, rows: Any) -> NDArray[np.floating]:
    if isinstance(rows, np.ndarray):
        return _as_floats(rows)
    for row in rows:
        for position, codes in schema.codes.items():
            row[position] = codes.of_cell(row[position])
        if not NUMPY_TIMES.isdisjoint(map(type, row)):
            raise TypeError("NumPy would count these times in their own unit, not in seconds.")
    return np.array(rows, np.float64, order="F").reshape(len(rows), schema.n_columns)


def _encode_columns(schema: Schema, X: Any) -> NDArray[np.floating]:
    n_rows, n_columns = X.shape
    types = _column_types(X)
    numeric = schema.numeric
    distinct = set([types[at] for at in numeric] if schema.codes else types)
    plain_types = {each: dtype for each in distinct if (dtype := _plain_type(each)) is not None}
    is_plain = len(plain_types) == len(distinct)
    is_narrow = is_plain and np.float64 not in map(_float_type, plain_types.values())
    float_type = np.float32 if is_narrow and schema.most_levels <= 2**24 else np.float64
    is_pandas = isinstance(X, pd.DataFrame)
    if is_plain and not schema.codes:
        if is_pandas:
            return _as_floats(X.to_numpy(float_type))  # no copy where the frame is one such block
        if n_rows * n_columns <= _POLARS_CELLS and "b" not in [
            t.kind for t in plain_types.values()
        ]:
            return _as_floats(X.to_numpy())

    numbers: NDArray[Any] = np.empty((n_rows, n_columns), float_type, order="F")
    plain = [at for at in numeric if types[at] in plain_types] if is_pandas else []
    others = sorted(set(range(n_columns)).difference(_copy_in_blocks(X, plain, numbers)))
    for position, column in zip(others, columns_at(X, others), strict=True):
        numbers[:, position] = _encode_column(schema, column, position)
    return numbers


def _copy_in_blocks(X: Any, plain: list[int], numbers: NDArray[Any]) -> list[int]:
    """Copy a pandas frame's plain columns if they are short and most of it. Return those copied."""
    n_rows, n_columns = numbers.shape
    step = _BLOCK_CELLS // n_rows
    if step < 16 or 3 * len(plain) < 2 * n_columns + 6:
        return []
    for start in range(0, len(plain), step):
        block = plain[start : start + step]
        numbers[:, block] = X.take(block, axis=1).to_numpy(numbers.dtype)
    return plain


def _column_types(X: Any) -> list[Any]:
    """Each column's type, in a form that is quick to hash."""
    if isinstance(X, np.ndarray):
        return [X.dtype] * X.shape[1]
    if isinstance(X, pd.DataFrame):
        return X.dtypes.tolist()
    return list(map(type, X.dtypes))


def _plain_type(column_type: Any) -> np.dtype[Any] | None:
    """The NumPy type of a column of plain numbers; None for any other column."""
    if isinstance(column_type, type):
        return _POLARS_TYPES.get(column_type.__name__)
    is_plain = isinstance(column_type, np.dtype) and column_type.kind in "biuf"
    return column_type if is_plain else None


def _encode_column(schema: Schema, column: Any, position: int) -> NDArray[Any]:
    if position in schema.codes:
        return schema.codes[position].of_column(column)
    try:
        return to_numbers(column)
    except (TypeError, ValueError) as error:
        name = schema.names[position] if schema.names else position
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"Column {name!r} is read as numbers, and holds something else ({error}). "
            "Correct those cells, or make them missing."
        ) from error
