"""What fitting records of a table's columns, so that every later table is read the same way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.columns import CategoryCodes, Level, columns_at, kind_of, levels_of
from committee.data.containers import as_container, check_shape, column_names, distinct_names
from committee.data.records import FieldsOnly
from committee.data.types import Container, TableLike
from committee.engine.runtime.arrays import Indices


@dataclass(frozen=True)
class Schema(FieldsOnly):
    """The columns' names, and the levels of those that hold categories.

    A category's code is its position among its column's levels.

    >>> schema = Schema.of(pd.DataFrame({"soil": ["sand", "clay", None], "area": [2, 3, 5]}))
    >>> schema.names, schema.levels
    (('soil', 'area'), (('clay', 'sand'), None))
    """

    names: tuple[str, ...] | None
    # It is 0 if X is not a table but documents or images, which only external members can read.
    n_columns: int
    levels: tuple[tuple[Level, ...] | None, ...]  # A column of numbers has None.

    @classmethod
    def of(cls, X: TableLike, categorical_features: object = "from_dtype") -> Self:
        """Record a table.

        Text is always categorical. `categorical_features` says what else is: "from_dtype" for
        categorical and enum columns, or positions, names or a mask, or None for nothing else.
        """
        X = as_container(X)
        layout = cls.layout_of(X)
        by_dtype = is_from_dtype(categorical_features)
        chosen = set() if by_dtype else layout._positions(categorical_features)
        if chosen and sparse.issparse(X):
            raise ValueError("Sparse input cannot hold categorical_features. Pass a dense table.")
        levels = list(layout.levels)
        positions = sorted(chosen.union(_possibly_categorical(X)))
        for position, column in zip(positions, columns_at(X, positions), strict=True):
            kind = "chosen" if position in chosen else kind_of(column)
            if kind == "number":
                continue
            column_levels = levels_of(column)
            # Where the user lists the categorical columns, other categories of numbers are numbers.
            is_left_out = kind == "category" and not by_dtype
            if not is_left_out or any(isinstance(level, str) for level in column_levels):
                levels[position] = column_levels
        return cls(layout.names, layout.n_columns, tuple(levels))

    @classmethod
    def layout_of(cls, X: TableLike) -> Self:
        """Record only the columns' names and count, for members that read the values themselves."""
        X = as_container(X)
        _, n_columns = check_shape(X)
        names = column_names(X)
        if names and len(set(names)) < n_columns:
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"Columns are matched by name, but X repeats {repeated}. Rename them.")
        return cls(names, n_columns, (None,) * n_columns)

    @cached_property
    def n_levels(self) -> NDArray[np.int32]:
        """Each column's number of categories, which is 0 for a column of numbers."""
        counts = np.zeros(self.n_columns, np.int32)
        counts[list(self.codes)] = [len(codes) for codes in self.codes.values()]
        return counts

    @cached_property
    def codes(self) -> dict[int, CategoryCodes]:
        """The codes of each categorical column, by its position."""
        return {
            position: CategoryCodes(levels)
            for position, levels in enumerate(self.levels)
            if levels is not None
        }

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns of numbers."""
        return [position for position in range(self.n_columns) if position not in self.codes]

    @cached_property
    def max_levels(self) -> int:
        return max(map(len, self.codes.values()), default=0)

    def select(self, columns: Sequence[int] | Indices) -> Self:
        """The schema of these columns, given by position."""
        names = self.names and distinct_names(self.names[column] for column in columns)
        return type(self)(names, len(columns), tuple(self.levels[column] for column in columns))

    def _positions(self, categorical_features: object) -> set[int]:
        """The positions of the columns that are given by position, by name or by a mask."""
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
        if unknown := [position for position in positions if position not in range(self.n_columns)]:
            raise ValueError(
                f"categorical_features lists {unknown}, but X has no such column among its "
                f"{self.n_columns}{'' if self.names else ', which have no names'}."
            )
        return set(positions)


def is_from_dtype(categorical_features: object) -> bool:
    """Whether the setting is the default. It may be an array, so `==` alone would not do."""
    return isinstance(categorical_features, str) and categorical_features == "from_dtype"


def _possibly_categorical(X: Container) -> list[int]:
    """The columns whose dtype allows categories. The values of the others need not be read."""
    if isinstance(X, np.ndarray | sparse.sparray | sparse.spmatrix):
        return list(range(X.shape[1])) if X.dtype.kind in "OUST" else []
    if isinstance(X, pd.DataFrame):
        return [index for index, dtype in enumerate(X.dtypes.tolist()) if dtype.kind in "OUS"]
    return [index for index, dtype in enumerate(X.dtypes) if not dtype.is_numeric()]
