"""X, y and all else that has one entry for each row, kept together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from committee.data.copies import copy_codes
from committee.data.groups import group_codes, join_groups
from committee.data.records import FieldsOnly
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.types import Labels
from committee.engine.runtime.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Dataset(FieldsOnly):
    """Rows to learn from or to score on."""

    table: Table
    target: Target
    weight: Floats | None = None  # None gives every row the same weight.
    groups: Labels | None = None  # The rows of one group are never on both sides of a split.
    times: Indices | None = None  # These are ranks. A split tests on later rows than it trains on.

    def __post_init__(self) -> None:
        if len(self.target.values) != self.table.n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {self.table.n_rows} rows and y has {len(self.target.values)}."
            )

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def task(self) -> Task:
        return self.target.task

    @cached_property
    def group_codes(self) -> Indices | None:
        """Each row's group, numbered from 0 in order of appearance."""
        return group_codes(self.groups, self.n_rows)

    @cached_property
    def copy_codes(self) -> Indices | None:
        """A code that each row shares with its copies alone. None if there are no copies."""
        return copy_codes(self.table, self.target)

    @cached_property
    def split_units(self) -> Indices | None:
        """Each row's unit, which a split keeps whole: its group, joined with its copies.

        Units are numbered from 0 in order of appearance. None makes each row a unit of its own.
        """
        if self.copy_codes is None:
            return self.group_codes
        if self.group_codes is None:
            return self.copy_codes
        return join_groups(self.group_codes, self.copy_codes)

    @cached_property
    def weight_shares(self) -> Floats:
        """Each row's share of the total weight."""
        weight = np.ones(self.n_rows) if self.weight is None else self.weight
        return weight / weight.sum()

    def is_grouped_as(self, codes: Indices | None, rows: Indices | slice = slice(None)) -> bool:
        """Whether a split that kept the groups `codes` of these `rows` whole keeps ours whole."""
        if self.group_codes is None:
            return True
        return codes is not None and np.array_equal(self.group_codes[rows], codes)

    def take(self, rows: Indices | Mask | None) -> Self:
        """These rows, given by position or by a mask. None means all."""
        if rows is None:
            return self
        return type(self)(
            self.table.take(rows),
            self.target.take(rows),
            None if self.weight is None else self.weight[rows],
            None if self.groups is None else self.groups[rows],
            None if self.times is None else self.times[rows],
        )

    def without_weightless_rows(self) -> Self:
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))
