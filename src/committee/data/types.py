"""Names for the types of what users pass to estimators, and of what is made from it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

if TYPE_CHECKING:
    import polars as pl

    from committee.data.table import Table

SparseMatrix: TypeAlias = sparse.sparray | sparse.spmatrix

# What X may be. A polars or Dask frame counts as array-like, since it has `__array__`.
TableLike: TypeAlias = Union[
    ArrayLike,
    pd.DataFrame,
    SparseMatrix,
    Mapping[str, object],
    Sequence[Mapping[str, object]],
    "Table",
]

DataFrame: TypeAlias = Union[pd.DataFrame, "pl.DataFrame"]

# X in one of the forms that are read without conversion. `as_container` gives one.
Container: TypeAlias = Union[np.ndarray, SparseMatrix, pd.DataFrame, "pl.DataFrame"]

# One column of a dense container.
ColumnLike: TypeAlias = Union[np.ndarray, pd.Series, "pl.Series"]

# A table of numbers, with NaN for missing values and codes for categories.
NumericMatrix: TypeAlias = NDArray[np.floating] | SparseMatrix

# Class labels, which may be numbers, text or other objects.
Labels: TypeAlias = NDArray[np.generic]

RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None

# "from_dtype", None, or the positions, names or mask of some columns.
CategoricalFeatures: TypeAlias = str | ArrayLike | None

# None, or the kinds of some columns, by name or position.
ColumnKinds: TypeAlias = Mapping[str, str] | Mapping[int, str] | None

# "balanced", "balanced_subsample", None, or a weight for each label.
ClassWeight: TypeAlias = str | Mapping | None

# None, or -1, 0 or 1 for each column, in order or by name.
MonotonicConstraints: TypeAlias = ArrayLike | Mapping[str, int] | None
