"""The arrays, sparse matrices and data frames that X may be: their shape, names and subsets."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeGuard, TypeVar

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from committee.data.types import Container, DataFrame
from committee.engine.runtime.arrays import Indices

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import polars as pl

Cached = TypeVar("Cached")


def is_polars(X: object) -> TypeGuard["pl.DataFrame"]:
    """Whether X is a polars data frame. It cannot be one unless the user has imported polars."""
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame)


def is_dask(X: object) -> TypeGuard["da.Array | dd.DataFrame"]:
    return type(X).__module__.startswith("dask.")


def is_frame(X: object) -> TypeGuard[DataFrame]:
    return isinstance(X, pd.DataFrame) or is_polars(X)


def as_container(X: object) -> Container:
    """X as an array, a CSR or CSC matrix, or a pandas or polars frame. One of those is kept."""
    if type(X) is np.ndarray or is_frame(X):
        return X
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, Mapping):
        return _mapping_to_frame(X)
    if isinstance(X, list | tuple):
        if X and all(isinstance(row, Mapping) for row in X):
            return pd.DataFrame(list(map(dict, X)))
        return _rows_to_array(X)
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, and this needs all its rows in one place. Only bagging and "
            "forests fit on one, and any model predicts on one. If it is small, pass X.compute()."
        )
    if "pyarrow" in sys.modules and isinstance(X, sys.modules["pyarrow"].RecordBatch):
        return X.to_pandas()  # Narwhals does not know it, and NumPy would drop its column names.
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else np.asarray(X)


def _mapping_to_frame(values: Mapping[object, object]) -> pd.DataFrame:
    """A dict holds one row, or else a whole column under each name."""
    is_column = [pd.api.types.is_list_like(value) for value in values.values()]
    if not any(is_column):
        return pd.DataFrame([dict(values)])
    if not all(is_column):
        raise ValueError(
            "A dict as X must hold one value for each column, or a list for each, but "
            f"{list(values)[is_column.index(True)]!r} has a list and "
            f"{list(values)[is_column.index(False)]!r} has one value."
        )
    return pd.DataFrame(dict(values))


def _rows_to_array(rows: Sequence[object]) -> np.ndarray:
    """Text is kept as objects, because NumPy would turn the numbers beside it into text too."""
    objects = np.array(rows, dtype=object)
    inferred = pd.api.types.infer_dtype(objects.ravel())
    if inferred in ("floating", "integer", "mixed-integer-float"):
        return np.asarray(rows)
    return objects


def check_shape(X: Container) -> tuple[int, int]:
    """The numbers of rows and columns, which must both be positive."""
    shape = X.shape
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, got a {len(shape)}D array instead. "
            "Reshape your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if "
            "it is one row; every row needs the same number of values."
        )
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    return shape


class IndexCache(Generic[Cached]):
    """Keeps what was computed from the latest pandas index of text, in case the next is equal.

    Arrow compares strings far faster than it turns them into Python's.
    """

    # The key and the result are one attribute, so that threads never see a mismatched pair.
    _latest: tuple[pd.arrays.ArrowStringArray, Cached] | None = None

    def get(self, index: pd.Index, compute: Callable[[pd.Index], Cached]) -> Cached:
        strings = index.array if type(index) is pd.Index else None
        if not isinstance(strings, pd.arrays.ArrowStringArray):
            return compute(index)
        latest = self._latest
        if latest is None or not strings.equals(latest[0]):
            latest = (strings.copy(), compute(index))
            self._latest = latest
        return latest[1]


_COLUMN_NAMES: IndexCache[tuple[str, ...] | None] = IndexCache()


def column_names(X: object) -> tuple[str, ...] | None:
    """A frame's column names. None for arrays, and for frames whose columns are only numbered."""
    if isinstance(X, pd.DataFrame):
        return _COLUMN_NAMES.get(X.columns, _as_names)
    return tuple(X.columns) if is_polars(X) else None


def _as_names(labels: pd.Index) -> tuple[str, ...] | None:
    names = np.asarray(labels).tolist()
    types = set(map(type, names))
    if types == {str}:
        return tuple(names)
    has_text = any(issubclass(name_type, str) for name_type in types)
    return tuple(map(str, names)) if has_text else None


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a prime added to each repeat so that one frame can hold them all.

    >>> distinct_names(["area", "soil", "area"])
    ('area', 'soil', "area'")
    """
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return tuple(taken)


def take(
    X: Container, rows: Indices | None = None, columns: Sequence[int] | Indices | None = None
) -> Container:
    """Rows and columns by position, in the same kind of container. None means all."""
    if isinstance(X, np.ndarray) and rows is not None:
        if columns is not None:
            return X[np.ix_(rows, np.asarray(columns))]
        return X.T.take(rows, axis=-1).T if X.flags.f_contiguous else X[rows]
    if columns is not None:
        X = _take_frame_columns(X, columns) if is_frame(X) else X[:, columns]
    if rows is None:
        return X
    return X.take(rows) if isinstance(X, pd.DataFrame) else X[rows]


def _take_frame_columns(X: DataFrame, columns: Sequence[int] | Indices) -> DataFrame:
    """Estimators refuse a frame that repeats a name, so a column taken twice is renamed."""
    if isinstance(X, pd.DataFrame):
        subset = X.take(columns, axis=1)
        if subset.columns.is_unique:
            return subset
        names = column_names(X)
        if names is None:
            return subset.set_axis(range(len(columns)), axis=1)
        return subset.set_axis(distinct_names(names[column] for column in columns), axis=1)
    series = [X.to_series(column) for column in columns]
    new_names = distinct_names(each.name for each in series)
    return type(X)(dict(zip(new_names, series, strict=True)))


def take_fit_params(
    fit_params: Mapping[str, object], rows: Indices | None, n_rows: int
) -> dict[str, object]:
    """The parameters for a fit to some of `n_rows` rows. None means all.

    A parameter that has an entry for each row is indexed, and any other is passed as it is.
    """

    def subset(value: object) -> object:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if rows is None or shape[:1] != (n_rows,):
            return value
        return take(as_container(value), rows)

    return {name: subset(value) for name, value in fit_params.items()}


def as_dask_frame(collection: object) -> "dd.DataFrame | dd.Series":
    """A Dask DataFrame or Series as it is, or a Dask array converted to one."""
    import dask.dataframe as dd

    if isinstance(collection, dd.DataFrame | dd.Series):
        return collection
    return dd.from_dask_array(collection)
