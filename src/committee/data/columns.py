"""One column (a NumPy array, a pandas or a polars series) as numbers or as category codes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyarrow.compute import dictionary_encode

from committee.data.containers import LabelMemory

Level = str | int | float | bool
Kind = Literal["number", "text", "category"]

_TEXT = ("string", "bytes", "mixed", "mixed-integer")  # as pandas infers objects
_POLARS_CODED = ("Categorical", "Enum")
_POLARS_WIDE = ("Int128", "UInt128")  # neither NumPy nor Arrow has these
_POLARS_LISTED = (*_POLARS_WIDE, "Object", "Datetime", "Duration", "Time")  # Arrow's would differ
NUMPY_TIMES = frozenset((np.datetime64, np.timedelta64))
_SHORT = 200  # rows, up to which a polars column is quicker read as a list


def columns_at(X: Any, positions: Sequence[int]) -> Iterator[Any]:
    """The columns at these rising positions, one at a time."""
    if not isinstance(X, pd.DataFrame):
        is_array = isinstance(X, np.ndarray)
        return (X[:, each] if is_array else X.to_series(each) for each in positions)
    if 5 * len(positions) < 2 * X.shape[1]:  # pandas hands columns over in turn much faster
        return (X.iloc[:, position] for position in positions)
    is_wanted = map(set(positions).__contains__, range(X.shape[1]))
    return (column for _, column in compress(X.items(), is_wanted))


def _is_polars(column: Any) -> bool:
    return not isinstance(column, np.ndarray | pd.Series)


def kind_of(column: Any) -> Kind:
    """What a column holds. Arrays have no column types, so there digits in text are numbers."""
    if _is_polars(column):
        name = column.dtype.base_type().__name__
        return "text" if name == "String" else "category" if name in _POLARS_CODED else "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind not in "OUST":
        return "number"
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "O":
        column = column.astype(object)
    if isinstance(column, pd.Series) and pd.api.types.is_string_dtype(column):
        return "text"
    inferred = pd.api.types.infer_dtype(column)
    if inferred not in _TEXT:
        return "category" if inferred == "interval" else "number"
    if isinstance(column, pd.Series) and inferred == "string":
        return "text"
    try:
        _objects_to_numbers(np.asarray(column, dtype=object))
    except ValueError:
        return "text"
    except TypeError:
        pass  # neither text nor numbers: reading the column will say so
    return "number"


def levels_of(column: Any) -> tuple[Level, ...]:
    """The declared categories in their order, or else the distinct values, sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _plain(column.dtype.categories.tolist())
    if not _is_polars(column):
        uniques = pd.unique(column)
        distinct = _as_list(uniques[~pd.isna(uniques)])
    elif column.dtype.base_type().__name__ == "Enum":
        return _plain(column.dtype.categories.to_list())
    else:
        distinct = [value for value in column.unique().to_list() if not pd.isna(value)]
    return tuple(sorted(_plain(distinct), key=lambda level: (isinstance(level, str), level)))


def _as_list(values: Any) -> list[Any]:
    """NumPy alone would turn some times into integers."""
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()


def _plain(values: Iterable[Any]) -> tuple[Level, ...]:
    """Values that a model file can hold: intervals, dates and the like become their text."""
    values = (value.item() if isinstance(value, np.generic) else value for value in values)
    return tuple(dict.fromkeys(v if isinstance(v, Level) else str(v) for v in values))


class CategoryCodes(dict[Level, int]):
    """The code of each level of one column."""

    def __init__(self, levels: Iterable[Level]) -> None:
        super().__init__((level, code) for code, level in enumerate(levels))
        self._categories = LabelMemory()

    def of_cell(self, value: Any) -> float:
        """NaN where the value is missing or was not seen."""
        code = self.get(value)
        if code is not None:
            return code
        if type(value) in NUMPY_TIMES:
            return self.of_cell(value.item())
        return np.nan if pd.isna(value) is True else self.get(str(value), np.nan)

    def of_column(self, column: Any) -> NDArray[np.floating]:
        """Each cell's code, with one look-up for each distinct value."""
        cells = column.array if isinstance(column, pd.Series) else column
        if not isinstance(cells, pd.Categorical):
            positions, distinct = _factorize(cells)
            return self._look_up(distinct).take(positions)
        positions, categories = cells.codes, cells.categories
        if len(categories) > len(positions) + 100:  # a few rows must not pay for every category
            return np.where(positions < 0, np.nan, self._look_up(categories.take(positions))[:-1])
        return self._categories.recall(categories, self._look_up).take(positions)

    def _look_up(self, values: Any) -> NDArray[np.floating]:
        """The values' codes, and then a NaN for position -1."""
        values = values if isinstance(values, list) else values.tolist()
        dtype = np.float32 if len(self) <= 2**24 else np.float64
        return np.array([*map(self.of_cell, values), np.nan], dtype)


def _factorize(cells: Any) -> tuple[Any, list[Any]]:
    """Each cell's position in a list of values. A missing cell may have -1."""
    if isinstance(cells, pd.arrays.ArrowStringArray):
        return _factorize_arrow(cells.__arrow_array__().combine_chunks())
    if isinstance(cells, np.ndarray | pd.api.extensions.ExtensionArray):
        positions, uniques = pd.factorize(cells)
        return positions, _as_list(uniques)
    # Not by NumPy, which rounds long integers beside a gap and drops time zones.
    if len(cells) > _SHORT and type(cells.dtype).__name__ not in _POLARS_LISTED:
        return _factorize_arrow(cells.to_arrow())
    values = cells.to_list()
    places = {value: place for place, value in enumerate(set(values))}
    return np.fromiter(map(places.get, values), np.intp, len(values)), list(places)


def _factorize_arrow(cells: Any) -> tuple[Any, list[Any]]:
    coded = dictionary_encode(cells, null_encoding="encode")
    positions = coded.indices.cast("int32").fill_null(-1) if coded.null_count else coded.indices
    return positions.to_numpy(), coded.dictionary.to_pylist()


def to_numbers(column: Any) -> NDArray[Any]:
    """Real numbers of any width, with NaN for missing, and times and durations in seconds."""
    values = column if isinstance(column, np.ndarray) else _series_to_array(column)
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        return _seconds(values)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return _objects_to_numbers(values.astype(object, copy=False))


def _series_to_array(column: Any) -> NDArray[Any]:
    if _is_polars(column):
        is_boxed = type(column.dtype).__name__ in ("Decimal", "Boolean", *_POLARS_WIDE)
        return (column.cast(float) if is_boxed else column).to_numpy()
    if isinstance(column.dtype, np.dtype):
        return column.values
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_convert(None).to_numpy()
    return column.to_numpy(object)


def _objects_to_numbers(values: NDArray[Any]) -> NDArray[Any]:
    present = ~pd.isna(values)
    kind = pd.api.types.infer_dtype(values[present])
    if kind in ("datetime", "datetime64", "date"):
        return _seconds(pd.to_datetime(values, utc=True).tz_convert(None).to_numpy())
    if kind == "period":
        return _seconds(pd.PeriodIndex(values).to_timestamp().to_numpy())
    if kind in ("timedelta", "timedelta64"):
        return _seconds(pd.to_timedelta(values).to_numpy())
    if kind == "time":
        return _seconds(pd.to_timedelta(np.where(present, values.astype(str), "NaT")).to_numpy())
    return np.where(present, values, np.nan).astype(np.float64)


def _seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """Whole seconds and the rest are converted apart, so that the unit cannot change a bit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")
