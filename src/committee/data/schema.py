"""What fitting records of a table's columns, so that every later table is read the same way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.columns import CategoryCodes, Level, columns_at, kind_of, levels_of
from committee.data.containers import as_container, check_shape, column_names, distinct_names
from committee.data.records import FieldsOnly


@dataclass(frozen=True)
class Schema(FieldsOnly):
    """The columns' names, and the levels of those that hold categories.

    A category's code is its position among its column's levels.

    >>> schema = Schema.of(pd.DataFrame({"soil": ["sand", "clay", None], "area": [2, 3, 5]}))
    >>> schema.names, schema.levels
    (('soil', 'area'), (('clay', 'sand'), None))
    """

    names: tuple[str, ...] | None
    n_columns: int  # 0: X is not a table (documents, images) and only foreign members read it
    levels: tuple[tuple[Level, ...] | None, ...]  # one entry a column; None: numbers

    @classmethod
    def of(cls, X: Any, categorical_features: Any = "from_dtype") -> Self:
        """Record a table.

        Text is always categories. `categorical_features` says what else is: "from_dtype" for
        categorical and enum columns, or positions, names or a mask, or None for nothing else.
        """
        X = as_container(X)
        layout = cls.layout_of(X)
        by_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
        chosen = set() if by_dtype else layout._positions(categorical_features)
        if chosen and sparse.issparse(X):
            raise ValueError("Sparse input cannot hold categorical_features. Pass a dense table.")
        levels = list(layout.levels)
        positions = sorted(chosen.union(_maybe_not_numbers(X)))
        for position, column in zip(positions, columns_at(X, positions), strict=True):
            kind = "chosen" if position in chosen else kind_of(column)
            if kind == "number":
                continue
            found = levels_of(column)
            if by_dtype or kind != "category" or any(isinstance(each, str) for each in found):
                levels[position] = found
        return cls(layout.names, layout.n_columns, tuple(levels))

    @classmethod
    def layout_of(cls, X: Any) -> Self:
        """Record the names and count alone, for members that read the cells themselves."""
        X = as_container(X)
        n_columns, names = check_shape(X)[1], column_names(X)
        if names and len(set(names)) < n_columns:
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"Columns are matched by name, but X repeats {repeated}. Rename them.")
        return cls(names, n_columns, (None,) * n_columns)

    @cached_property
    def n_levels(self) -> NDArray[np.int32]:
        """Each column's number of categories; 0 for numbers."""
        counts = np.zeros(self.n_columns, np.int32)
        counts[list(self.codes)] = [len(codes) for codes in self.codes.values()]
        return counts

    @cached_property
    def codes(self) -> dict[int, CategoryCodes]:
        """For the position of each column of categories, its levels' codes."""
        return {
            at: CategoryCodes(levels) for at, levels in enumerate(self.levels) if levels is not None
        }

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns of numbers."""
        return [position for position in range(self.n_columns) if position not in self.codes]

    @cached_property
    def most_levels(self) -> int:
        return max(map(len, self.codes.values()), default=0)

    def select(self, columns: Sequence[int] | NDArray[np.intp]) -> Self:
        """The schema of these columns, given by position."""
        names = self.names and distinct_names(self.names[column] for column in columns)
        return type(self)(names, len(columns), tuple(self.levels[column] for column in columns))

    def _positions(self, categorical_features: Any) -> set[int]:
        given = np.asarray([] if categorical_features is None else categorical_features)
        if given.size == 0:
            return set()
        if given.ndim == 1 and given.dtype.kind == "b" and len(given) == self.n_columns:
            return set(np.flatnonzero(given).tolist())
        if given.ndim != 1 or given.dtype.kind not in "iuUO":
            raise ValueError(
                "categorical_features must be 'from_dtype', None, a list of column positions or "
                f"names, or a mask of {self.n_columns} booleans, not {categorical_features!r}."
            )
        known = {name: position for position, name in enumerate(self.names or ())}
        positions = [known.get(column, column) for column in given.tolist()]
        if unknown := [each for each in positions if each not in range(self.n_columns)]:
            raise ValueError(
                f"categorical_features lists {unknown}, but X has no such column among its "
                f"{self.n_columns}{'' if self.names else ', which have no names'}."
            )
        return set(positions)


def _maybe_not_numbers(X: Any) -> list[int]:
    """Types rule most columns out, without a look at them."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return list(range(X.shape[1])) if X.dtype.kind in "OUST" else []
    if isinstance(X, pd.DataFrame):
        return [at for at, dtype in enumerate(X.dtypes.tolist()) if dtype.kind in "OUS"]
    return [at for at, dtype in enumerate(X.dtypes) if not dtype.is_numeric()]
