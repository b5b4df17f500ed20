"""Read one column (a NumPy array, or a pandas or polars series) as numbers or as levels."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from committee.data.text_values import text_to_number
from committee.data.types import ColumnLike, Container
from committee.engine.runtime.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

Level = str | int | float | bool  # One category of a column.
Storage = Literal["number", "text", "category"]  # Times are stored as numbers are.
TimeKind = Literal["date", "duration"]  # A time of day is the duration since midnight.

NUMPY_TIMES = frozenset((np.datetime64, np.timedelta64))

# These are the results of pandas' `infer_dtype` for objects that may be text.
_INFERRED_TEXT = ("string", "bytes", "mixed", "mixed-integer")
_TIME_KINDS: dict[str, TimeKind] = {
    **dict.fromkeys(("datetime", "datetime64", "date", "period"), "date"),
    **dict.fromkeys(("timedelta", "timedelta64", "time"), "duration"),
}
_POLARS_CATEGORICAL = ("Categorical", "Enum")
POLARS_INT128 = ("Int128", "UInt128")  # Neither NumPy nor Arrow has these.
# NumPy would hold these types as objects, so polars casts them to floats first.
_POLARS_CAST_TO_FLOAT = ("Decimal", "Boolean", *POLARS_INT128)

# Iterating over all of a pandas frame's columns is quicker than indexing this share of them.
_MIN_SHARE_TO_ITERATE = 0.4


def columns_at(X: Container, positions: Sequence[int]) -> Iterator[ColumnLike]:
    """The columns of an array or a frame at these rising positions, one at a time."""
    if isinstance(X, np.ndarray):
        return (X[:, position] for position in positions)
    if not isinstance(X, pd.DataFrame):
        return (X.to_series(position) for position in positions)
    if len(positions) < _MIN_SHARE_TO_ITERATE * X.shape[1]:
        return (_without_views(X.iloc[:, position]) for position in positions)
    wanted = set(positions)
    is_wanted = [position in wanted for position in range(X.shape[1])]
    return (_without_views(column) for _, column in compress(X.items(), is_wanted))


def _without_views(column: pd.Series) -> pd.Series:
    """pandas can hold Arrow's string views, as polars writes them, but can do little with them."""
    dtype = column.dtype
    if not isinstance(dtype, pd.ArrowDtype) or str(dtype.pyarrow_dtype) != "string_view":
        return column
    # Older versions of Arrow cannot cast them either, so they go through Python's strings.
    return pd.Series(column.array.__arrow_array__().to_pylist(), column.index, dtype=object)


def column_at(X: Container, position: int) -> ColumnLike:
    return next(columns_at(X, [position]))


def polars_type(column: "pl.Series") -> str:
    """The name of the column's type, by which it is recognised without importing polars."""
    return type(column.dtype).__name__


def storage_of(column: ColumnLike) -> Storage:
    """How a column is stored. An array has no column types, so there digits in text are numbers."""
    if isinstance(column, np.ndarray | pd.Series):
        return _storage_of_array_or_pandas(column)
    if polars_type(column) == "String":
        return "text"
    return "category" if polars_type(column) in _POLARS_CATEGORICAL else "number"


def _storage_of_array_or_pandas(column: np.ndarray | pd.Series) -> Storage:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if _is_arrow_dictionary(column.dtype):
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
        # Lists cannot be categories. Encoding them as numbers raises an error that names them.
        return "text" if all(map(pd.api.types.is_hashable, column)) else "number"
    except TypeError:
        pass  # It holds neither text nor numbers. Encoding it raises an error that names it.
    return "number"


def _is_arrow_dictionary(dtype: object) -> bool:
    if not isinstance(dtype, pd.ArrowDtype):
        return False
    return sys.modules["pyarrow"].types.is_dictionary(dtype.pyarrow_dtype)


def levels_of(column: ColumnLike) -> tuple[Level, ...]:
    """The declared categories in their order, or else the distinct values, sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _as_levels(column.dtype.categories.tolist())
    if isinstance(column, np.ndarray | pd.Series):
        uniques = pd.unique(column)
        distinct = as_list(uniques[~pd.isna(uniques)])
    elif isinstance(column.dtype, sys.modules["polars"].Enum):
        return _as_levels(column.dtype.categories.to_list())
    else:
        distinct = [value for value in column.unique().to_list() if not pd.isna(value)]
    return sorted_levels(distinct)


def sorted_levels(distinct: Iterable[object]) -> tuple[Level, ...]:
    """Numbers come first, and then text."""
    return tuple(sorted(_as_levels(distinct), key=lambda level: (isinstance(level, str), level)))


def as_list(values: np.ndarray | ExtensionArray) -> list[object]:
    """Times go through pandas, because NumPy would turn some of them into integers."""
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()


def _as_levels(values: Iterable[object]) -> tuple[Level, ...]:
    """Distinct values that a model file can hold. Intervals, dates and the like become text."""
    builtins = (value.item() if isinstance(value, np.generic) else value for value in values)
    levels = (value if isinstance(value, Level) else str(value) for value in builtins)
    return tuple(dict.fromkeys(levels))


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


def read_numbers(column: ColumnLike) -> tuple[np.ndarray, TimeKind | None]:
    """The numbers, and any kind of time. Text may be a missing-value marker or a boolean too."""
    values = column if isinstance(column, np.ndarray) else _series_to_array(column)
    try:
        return to_numbers(values), time_kind_of(values)
    except ValueError:
        if values.dtype.kind not in "OUT":
            raise
    parsed = (
        text_to_number(value) if isinstance(value, str) else value for value in values.tolist()
    )
    return to_numbers(np.fromiter(parsed, object, len(values))), None


def time_kind_of(column: ColumnLike) -> TimeKind | None:
    """Whether the column holds dates or durations. None if it holds anything else."""
    values = column if isinstance(column, np.ndarray) else _series_to_array(column)
    if values.dtype.kind in "mM":
        return "date" if values.dtype.kind == "M" else "duration"
    if values.dtype != object:
        return None
    return _TIME_KINDS.get(pd.api.types.infer_dtype(values[~pd.isna(values)]))


def _series_to_array(column: "pd.Series | pl.Series") -> np.ndarray:
    if not isinstance(column, pd.Series):
        needs_cast = polars_type(column) in _POLARS_CAST_TO_FLOAT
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
