"""Read one column (a NumPy array, or a pandas or polars series) as numbers or category codes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from committee.data.containers import IndexCache
from committee.data.types import ColumnLike, Container
from committee.engine.runtime.arrays import Floats

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

Level = str | int | float | bool  # One category of a column.
ColumnKind = Literal["number", "text", "category"]

NUMPY_TIMES = frozenset((np.datetime64, np.timedelta64))
MAX_FLOAT32_LEVELS = 2**24  # Beyond this, float32 cannot tell neighbouring codes apart.

# These are the results of pandas' `infer_dtype` for objects that may be text.
_INFERRED_TEXT = ("string", "bytes", "mixed", "mixed-integer")
_POLARS_CATEGORICAL = ("Categorical", "Enum")
_POLARS_INT128 = ("Int128", "UInt128")  # Neither NumPy nor Arrow has these.
# Arrow would give other Python values for these types than polars does.
_POLARS_NOT_THROUGH_ARROW = (*_POLARS_INT128, "Object", "Datetime", "Duration", "Time")
# NumPy would hold these types as objects, so polars casts them to floats first.
_POLARS_CAST_TO_FLOAT = ("Decimal", "Boolean", *_POLARS_INT128)

_MAX_ROWS_AS_LIST = 200  # A polars column up to this length is quicker read as a list.
# Iterating over all of a pandas frame's columns is quicker than indexing this share of them.
_MIN_SHARE_TO_ITERATE = 0.4
# With this many more categories than rows, looking up each row is quicker than each category.
_MAX_SPARE_CATEGORIES = 100


def columns_at(X: Container, positions: Sequence[int]) -> Iterator[ColumnLike]:
    """The columns of an array or a frame at these rising positions, one at a time."""
    if isinstance(X, np.ndarray):
        return (X[:, position] for position in positions)
    if not isinstance(X, pd.DataFrame):
        return (X.to_series(position) for position in positions)
    if len(positions) < _MIN_SHARE_TO_ITERATE * X.shape[1]:
        return (X.iloc[:, position] for position in positions)
    wanted = set(positions)
    is_wanted = [position in wanted for position in range(X.shape[1])]
    return (column for _, column in compress(X.items(), is_wanted))


def _polars_type(column: "pl.Series") -> str:
    """The name of the column's type, by which it is recognised without importing polars."""
    return type(column.dtype).__name__


def kind_of(column: ColumnLike) -> ColumnKind:
    """What a column holds. An array has no column types, so there digits in text are numbers."""
    if isinstance(column, np.ndarray | pd.Series):
        return _kind_of_array_or_pandas(column)
    if _polars_type(column) == "String":
        return "text"
    return "category" if _polars_type(column) in _POLARS_CATEGORICAL else "number"


def _kind_of_array_or_pandas(column: np.ndarray | pd.Series) -> ColumnKind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind not in "OUST":
        return "number"
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "O":
        column = column.astype(object)
    if isinstance(column, pd.Series) and pd.api.types.is_string_dtype(column):
        return "text"
    inferred = pd.api.types.infer_dtype(column)
    if inferred not in _INFERRED_TEXT:
        return "category" if inferred == "interval" else "number"
    if isinstance(column, pd.Series) and inferred == "string":
        return "text"
    try:
        _objects_to_numbers(np.asarray(column, dtype=object))
    except ValueError:
        return "text"
    except TypeError:
        pass  # It holds neither text nor numbers. Encoding it raises an error that names it.
    return "number"


def levels_of(column: ColumnLike) -> tuple[Level, ...]:
    """The declared categories in their order, or else the distinct values, sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _as_levels(column.dtype.categories.tolist())
    if isinstance(column, np.ndarray | pd.Series):
        uniques = pd.unique(column)
        distinct = _as_list(uniques[~pd.isna(uniques)])
    elif isinstance(column.dtype, sys.modules["polars"].Enum):
        return _as_levels(column.dtype.categories.to_list())
    else:
        distinct = [value for value in column.unique().to_list() if not pd.isna(value)]
    return tuple(sorted(_as_levels(distinct), key=lambda level: (isinstance(level, str), level)))


def _as_list(values: np.ndarray | ExtensionArray) -> list[object]:
    """Times go through pandas, because NumPy would turn some of them into integers."""
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()


def _as_levels(values: Iterable[object]) -> tuple[Level, ...]:
    """Distinct values that a model file can hold. Intervals, dates and the like become text."""
    builtins = (value.item() if isinstance(value, np.generic) else value for value in values)
    levels = (value if isinstance(value, Level) else str(value) for value in builtins)
    return tuple(dict.fromkeys(levels))


class CategoryCodes(dict[object, int]):
    """The code of each level of one column."""

    def __init__(self, levels: Iterable[Level]) -> None:
        super().__init__((level, code) for code, level in enumerate(levels))
        self._category_cache: IndexCache[NDArray[np.floating]] = IndexCache()

    def of_value(self, value: object) -> float:
        """The value's code, or NaN if it is missing or was not seen in training."""
        code = self.get(value)
        if code is not None:
            return code
        if isinstance(value, np.generic) and type(value) in NUMPY_TIMES:
            return self.of_value(value.item())
        return np.nan if pd.isna(value) is True else self.get(str(value), np.nan)

    def of_column(self, column: ColumnLike) -> NDArray[np.floating]:
        """The code of each row, with one look-up for each distinct value."""
        values = column.array if isinstance(column, pd.Series) else column
        if not isinstance(values, pd.Categorical):
            positions, distinct = _factorize(values)
            return self._look_up(distinct).take(positions)
        positions = values.codes
        categories = values.categories
        if len(categories) > len(positions) + _MAX_SPARE_CATEGORIES:
            codes = self._look_up(categories.take(positions))[:-1]
            return np.where(positions < 0, np.nan, codes)
        return self._category_cache.get(categories, self._look_up).take(positions)

    def _look_up(self, values: list[object] | pd.Index) -> NDArray[np.floating]:
        """The values' codes and then a NaN, which the position -1 of a missing value selects."""
        values = values if isinstance(values, list) else values.tolist()
        dtype = np.float32 if len(self) <= MAX_FLOAT32_LEVELS else np.float64
        return np.array([*map(self.of_value, values), np.nan], dtype)


def _factorize(values: ColumnLike | ExtensionArray) -> tuple[NDArray[np.integer], list[object]]:
    """Each row's position among the distinct values, and those. A missing value may get -1."""
    if isinstance(values, np.ndarray):
        positions, uniques = pd.factorize(values)
        return positions, _as_list(uniques)
    if isinstance(values, pd.arrays.ArrowStringArray):
        return _factorize_arrow(values.__arrow_array__().combine_chunks())
    if isinstance(values, ExtensionArray):
        # In pandas 2, `pd.factorize` warns about the extension array that wraps a NumPy column.
        positions, uniques = values.factorize()
        return positions, _as_list(uniques)
    # A polars column never goes through NumPy, which drops time zones, and rounds long integers
    # if any value is missing.
    if len(values) > _MAX_ROWS_AS_LIST and _polars_type(values) not in _POLARS_NOT_THROUGH_ARROW:
        return _factorize_arrow(values.to_arrow())
    items = values.to_list()
    position_of = {item: position for position, item in enumerate(set(items))}
    return np.fromiter(map(position_of.get, items), np.intp, len(items)), list(position_of)


def _factorize_arrow(values: "pa.Array") -> tuple[NDArray[np.integer], list[object]]:
    # The import is here so that only a column that is already in Arrow's format needs pyarrow.
    from pyarrow.compute import dictionary_encode

    encoded = dictionary_encode(values, null_encoding="encode")
    positions = encoded.indices
    if encoded.null_count:
        positions = positions.cast("int32").fill_null(-1)
    return positions.to_numpy(), encoded.dictionary.to_pylist()


def to_numbers(column: ColumnLike) -> np.ndarray:
    """Real numbers of any dtype, with NaN for missing values, and with times in seconds."""
    values = column if isinstance(column, np.ndarray) else _series_to_array(column)
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        return _seconds(values)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return _objects_to_numbers(values.astype(object, copy=False))


def _series_to_array(column: "pd.Series | pl.Series") -> np.ndarray:
    if not isinstance(column, pd.Series):
        needs_cast = _polars_type(column) in _POLARS_CAST_TO_FLOAT
        return (column.cast(float) if needs_cast else column).to_numpy()
    if isinstance(column.dtype, np.dtype):
        return column.values
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_convert(None).to_numpy()
    return column.to_numpy(object)


def _objects_to_numbers(values: NDArray[np.object_]) -> Floats:
    is_present = ~pd.isna(values)
    inferred = pd.api.types.infer_dtype(values[is_present])
    if inferred in ("datetime", "datetime64", "date"):
        return _seconds(pd.to_datetime(values, utc=True).tz_convert(None).to_numpy())
    if inferred == "period":
        return _seconds(pd.PeriodIndex(values).to_timestamp().to_numpy())
    if inferred in ("timedelta", "timedelta64"):
        return _seconds(pd.to_timedelta(values).to_numpy())
    if inferred == "time":
        since_midnight = pd.to_timedelta(np.where(is_present, values.astype(str), "NaT"))
        return _seconds(since_midnight.to_numpy())
    return np.where(is_present, values, np.nan).astype(np.float64)


def _seconds(times: np.ndarray) -> Floats:
    """Whole seconds and the rest are converted apart, so that the unit cannot change a bit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")
