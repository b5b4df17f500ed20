"""What users pass as X (arrays, lists, sparse matrices, frames): its shape, names and parts."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse


def is_polars(X: Any) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame)


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.")


def is_frame(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or is_polars(X)


def as_container(X: Any) -> Any:
    """X as an array, a CSR or CSC matrix, or a pandas or polars frame; itself if it is one."""
    if type(X) is np.ndarray or is_frame(X):
        return X
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, list | tuple):
        return _array_of(X)
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, and this needs all its rows in one place. Only bagging and "
            "forests fit on one, and any model predicts on one. If it is small, pass X.compute()."
        )
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else np.asarray(X)


def _array_of(rows: Any) -> NDArray[Any]:
    """Keep text as objects: NumPy would turn the numbers beside it into text too."""
    cells = np.array(rows, dtype=object)
    if pd.api.types.infer_dtype(cells.ravel()) in ("floating", "integer", "mixed-integer-float"):
        return np.asarray(rows)
    return cells


def check_shape(X: Any) -> tuple[int, int]:
    """The rows and columns of a container, which must have some of each."""
    shape = X.shape
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, got a {len(shape)}D array instead. "
            "Reshape your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if "
            "it is one row; every row needs the same number of cells."
        )
    if 0 in shape:
        what = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    return shape


class LabelMemory:
    """What was made of the latest pandas labels, for the next frame that has equal ones.

    Arrow compares labels far faster than it turns them into Python's strings.
    """

    _latest: tuple[Any, Any] | None = None  # one attribute, so that threads see a whole pair

    def recall(self, labels: pd.Index, make: Callable[[pd.Index], Any]) -> Any:
        cells, latest = labels.array if type(labels) is pd.Index else None, self._latest
        if not isinstance(cells, pd.arrays.ArrowStringArray):
            return make(labels)
        if latest is None or not cells.equals(latest[0]):
            self._latest = latest = cells.copy(), make(labels)
        return latest[1]


_COLUMN_LABELS = LabelMemory()


def column_names(X: Any) -> tuple[str, ...] | None:
    """A frame's column names; None for arrays, and for frames whose columns are only numbered."""
    if isinstance(X, pd.DataFrame):
        return _COLUMN_LABELS.recall(X.columns, _as_names)
    return tuple(X.columns) if is_polars(X) else None


def _as_names(labels: pd.Index) -> tuple[str, ...] | None:
    names = np.asarray(labels).tolist()
    types = set(map(type, names))
    if types == {str}:
        return tuple(names)
    return tuple(map(str, names)) if any(issubclass(each, str) for each in types) else None


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """Names for one frame, in which a repeat is primed.

    >>> distinct_names(["area", "soil", "area"])
    ('area', 'soil', "area'")
    """
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return tuple(taken)


def take(X: Any, rows: NDArray[np.intp] | None = None, columns: Any = None) -> Any:
    """Rows and columns by position, in the same kind of container."""
    if is_frame(X) and columns is not None:
        X, columns = _take_columns(X, columns), None
    if isinstance(X, pd.DataFrame):
        return X if rows is None else X.take(rows)
    if isinstance(X, np.ndarray) and rows is not None:
        if columns is not None:
            return X[np.ix_(rows, columns)]
        return X.T.take(rows, axis=-1).T if X.flags.f_contiguous else X[rows]
    X = X if columns is None else X[:, columns]
    return X if rows is None else X[rows]


def _take_columns(X: Any, columns: Any) -> Any:
    """Estimators refuse a frame with a name twice, so a column taken again gets another."""
    is_pandas = isinstance(X, pd.DataFrame)
    if is_pandas and (part := X.take(columns, axis=1)).columns.is_unique:
        return part
    if (names := column_names(X)) is None:
        return part.set_axis(range(len(columns)), axis=1)
    names = distinct_names(names[column] for column in columns)
    if is_pandas:
        return part.set_axis(names, axis=1)
    return type(X)({name: X.to_series(at) for name, at in zip(names, columns, strict=True)})


def cut_to_rows(arguments: Mapping[str, Any], rows: Any, n_rows: int) -> dict[str, Any]:
    """The arguments of a fit to some rows (None: all): those with an entry a row are cut."""

    def cut(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        is_by_row = rows is not None and shape[:1] == (n_rows,)
        return take(as_container(value), rows) if is_by_row else value

    return {name: cut(value) for name, value in arguments.items()}


def as_dask_frame(collection: Any) -> Any:
    """A Dask DataFrame or Series; a Dask array becomes one."""
    import dask.dataframe as dd

    is_frame = isinstance(collection, dd.DataFrame | dd.Series)
    return collection if is_frame else dd.from_dask_array(collection)
