"""The members of a model that learned from derived features, as members of the original table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, Self

import numpy as np
import sklearn  # Its pipeline is slow to import, so it loads on first use.
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from committee.core.contracts import Members
from committee.data.containers import take
from committee.data.schema import Schema
from committee.data.table import Table
from committee.derived.transformer import DerivedFeatures
from committee.engine.runtime.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class DerivedMembers(Members):
    """Members that are given each table after a transformer has widened it."""

    transformer: DerivedFeatures
    members: Members
    schema: Schema | None  # By this they read the wider table. Each has its own if it is None.

    def _widened(self, table: Table) -> Table:
        X = self.transformer.transform(table)
        return Table.unshared(X) if self.schema is None else Table(self.schema, X)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int | slice) -> BaseEstimator | Sequence[BaseEstimator]:
        if isinstance(index, slice):
            return self.take(range(len(self))[index])
        member = self.members[index]
        steps = [self.transformer]
        if (columns := self.members.columns_of(index)) is not None:
            steps.append(sklearn.preprocessing.FunctionTransformer(partial(take, columns=columns)))
        return sklearn.pipeline.make_pipeline(*steps, member)

    def __add__(self, later: Self) -> Self:
        return replace(self, members=self.members + later.members)

    def take(self, positions: Sequence[int] | Indices) -> Self:
        return replace(self, members=self.members.take(positions))

    def columns_of(self, index: int) -> None:
        return None

    def as_trees(self, votes: bool = False) -> None:
        return None

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        return self.members.outputs(self._widened(table), votes)

    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        widened = self._widened(table)
        self.members.add_outputs(widened, total, weights, first_columns, votes, n_threads)

    def importances(self) -> NoReturn:
        raise AttributeError("A split on a derived feature belongs to no single column.")
