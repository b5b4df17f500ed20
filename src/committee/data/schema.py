"""What fitting records of a table's columns, so that every later table is read the same way."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.category_codes import CategoryCodes
from committee.data.columns import Level, TimeKind, columns_at, kind_of, levels_of, time_kind_of
from committee.data.containers import as_container, check_shape, column_names, distinct_names
from committee.data.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS, check_limit
from committee.data.records import FieldsOnly
from committee.data.text_values import are_amounts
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
    # The position and kind of each column of times. None means that they were not recorded, and
    # then any column of numbers takes times too, in seconds.
    times: tuple[tuple[int, TimeKind], ...] | None = None

    @classmethod
    def of(cls, X: TableLike, categorical_features: object = "from_dtype") -> Self:
        """Record a table.

        Text is categorical, unless it is numbers with missing-value markers. `categorical_features`
        says what else is: "from_dtype" for categorical and enum columns, or positions, names or a
        mask, or None for nothing else.
        """
        X = as_container(X)
        _check_size(X)
        layout = cls.layout_of(X)
        by_dtype = is_from_dtype(categorical_features)
        chosen = set() if by_dtype else layout._positions(categorical_features)
        if chosen and sparse.issparse(X):
            raise ValueError("Sparse input cannot hold categorical_features. Pass a dense table.")
        levels = list(layout.levels)
        times = []
        positions = sorted(chosen.union(_not_plain_numbers(X)))
        for position, column in zip(positions, columns_at(X, positions), strict=True):
            kind = "chosen" if position in chosen else kind_of(column)
            if kind == "number":
                if time_kind := time_kind_of(column):
                    times.append((position, time_kind))
                continue
            column_levels = levels_of(column)
            if kind == "text" and are_amounts(column_levels):
                continue
            # Where the user lists the categorical columns, other categories of numbers are numbers.
            is_left_out = kind == "category" and not by_dtype
            if not is_left_out or any(isinstance(level, str) for level in column_levels):
                layout._check_levels(position, column_levels)
                levels[position] = column_levels
            elif time_kind := time_kind_of(column):
                times.append((position, time_kind))
        return cls(layout.names, layout.n_columns, tuple(levels), tuple(times))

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
    def time_kinds(self) -> dict[int, TimeKind]:
        """What each column of times holds, by its position."""
        return dict(self.times or ())

    @cached_property
    def max_levels(self) -> int:
        return max(map(len, self.codes.values()), default=0)

    def select(self, columns: Sequence[int] | Indices) -> Self:
        """The schema of these columns, given by position."""
        names = self.names and distinct_names(self.names[column] for column in columns)
        levels = tuple(self.levels[column] for column in columns)
        times = self.times and tuple(
            (position, self.time_kinds[column])
            for position, column in enumerate(columns)
            if column in self.time_kinds
        )
        return type(self)(names, len(columns), levels, times)

    def _with_levels(self, found: Mapping[int, Iterable[Level]]) -> Self:
        """A schema that has these levels of its categorical columns too, given by position.

        New levels come last, so that every code keeps its meaning. With none, it is this schema.
        """
        levels = list(self.levels)
        for position, candidates in found.items():
            codes = self.codes[position]
            new = [level for level in candidates if not codes.matches(level)]
            if new:
                extended = (*(levels[position] or ()), *new)
                self._check_levels(position, extended)
                levels[position] = extended
        return self if tuple(levels) == self.levels else replace(self, levels=tuple(levels))

    def with_levels_of(self, X: Container) -> Self:
        """This schema, and after its levels any new ones of a table that has its columns."""
        if not self.codes or sparse.issparse(X):
            return self
        found = map(levels_of, columns_at(X, list(self.codes)))
        return self._with_levels(dict(zip(self.codes, found, strict=True)))

    def with_levels_in(self, other: "Schema") -> Self:
        """As `with_levels_of`, for the schema of such a table. Its columns may be in any order."""
        found = list(other.levels)
        if self.names and other.names:
            by_name = dict(zip(other.names, other.levels, strict=True))
            found = [by_name[name] for name in self.names]
        return self._with_levels({position: found[position] or () for position in self.codes})

    def describe_column(self, position: int) -> str:
        """How a message names the column."""
        return f"Column {self.names[position] if self.names else position!r}"

    def _check_levels(self, position: int, levels: Sequence[Level]) -> None:
        advice = "If it is an id or free text, leave it out."
        check_limit(
            self.describe_column(position), len(levels), MAX_CATEGORIES, "categories", advice
        )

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


def _check_size(X: Container) -> None:
    n_rows, n_columns = check_shape(X)
    check_limit("X", n_rows, MAX_ROWS, "rows")
    if not sparse.issparse(X):
        advice = "Select some of them or, if most values are 0, pass a sparse matrix."
        check_limit("X", n_columns, MAX_COLUMNS, "columns", advice)


def _not_plain_numbers(X: Container) -> list[int]:
    """The columns whose dtype allows categories or times. The others' values need not be read."""
    if isinstance(X, np.ndarray | sparse.sparray | sparse.spmatrix):
        return list(range(X.shape[1])) if X.dtype.kind in "OUSTmM" else []
    if isinstance(X, pd.DataFrame):
        return [index for index, dtype in enumerate(X.dtypes.tolist()) if dtype.kind in "OUSmM"]
    return [index for index, dtype in enumerate(X.dtypes) if not dtype.is_numeric()]
