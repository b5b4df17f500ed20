"""Names for the types of what users pass to estimators, and of what is made from it."""

from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

if TYPE_CHECKING:
    from committee.data.table import Table

SparseMatrix: TypeAlias = sparse.sparray | sparse.spmatrix

# What X may be. A polars or Dask frame counts as array-like, since it has `__array__`.
TableLike: TypeAlias = Union[ArrayLike, pd.DataFrame, SparseMatrix, "Table"]

# A table of numbers, with NaN for missing values and codes for categories.
NumericMatrix: TypeAlias = NDArray[np.floating] | SparseMatrix

# Class labels, which may be numbers, text or other objects.
Labels: TypeAlias = NDArray[np.generic]

RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None
