"""Our trees as the members of an ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from committee.core.contracts import Members
from committee.data.records import FieldsOnly
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import REGRESSION, Task
from committee.engine.predict.predictor import add_values, leaf_nodes, tree_outputs
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import FLAG_BITS, Tree, Trees


@dataclass(frozen=True, eq=False)
class TreeMembers(FieldsOnly, Members):
    """A lazy sequence of estimators over one set of arrays."""

    trees: Trees
    template: Any  # an unfitted `EngineTree`, which an indexed member is a copy of
    schema: Schema
    task: Task = REGRESSION
    seeds: NDArray[np.int64] | None = None
    columns: NDArray[np.intp] | None = None  # members by the columns each was given; None: all

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return self.take(chosen) if chosen else []
        tree, schema = self.trees[chosen], self.schema
        if self.columns is not None:
            tree, schema = (
                _narrowed(tree, self.columns[chosen]),
                schema.select(self.columns[chosen]),
            )
        member = clone(self.template)
        if self.seeds is not None and hasattr(member, "random_state"):
            member.random_state = int(self.seeds[chosen])
        target = Target(np.empty((0, tree.values.shape[1])), self.task)
        member._record(schema, target)
        alone = Trees.of([tree], schema.n_columns)
        return member._adopt(type(self)(alone, self.template, schema, self.task))

    def __add__(self, later: Any) -> Self:
        trees, seeds = Trees.join([self.trees, later.trees]), _joined(self.seeds, later.seeds)
        return replace(self, trees=trees, seeds=seeds, columns=_joined(self.columns, later.columns))

    def take(self, positions: Sequence[int] | NDArray[np.intp]) -> Self:
        """Some of the members, in the order given."""
        chosen = list(positions)
        return replace(
            self,
            trees=self.trees.take(chosen),
            seeds=None if self.seeds is None else self.seeds[chosen],
            columns=None if self.columns is None else self.columns[chosen],
        )

    @cached_property
    def voters(self) -> Trees:
        """The same trees, with a 1 for the likeliest class in each leaf."""
        return replace(self.trees, values=as_votes(self.trees.values))

    def columns_of(self, index: int) -> Indices | None:
        return None if self.columns is None else self.columns[index]

    def as_trees(self, votes: bool = False) -> Trees:
        return self.voters if votes else self.trees

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        return tree_outputs(self.as_trees(votes), table.numbers)

    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        add_values(self.as_trees(votes), table.numbers, total, weights, first_columns, n_threads)

    def apply(self, table: Table, n_threads: int) -> NDArray[np.int32]:
        """Rows by members: the number of the leaf that the row ends in."""
        return leaf_nodes(self.trees, table.numbers, n_threads)

    def importances(self) -> Floats:
        return self.trees.importances()


def as_votes(shares: Floats) -> Floats:
    """A 1 for each row's largest share; the first wins a tie."""
    return (shares.argmax(axis=1)[:, None] == np.arange(shares.shape[1])).astype(np.float64)


def _joined(first: NDArray[Any] | None, second: NDArray[Any] | None) -> NDArray[Any] | None:
    """None where they do not fit together: trees read the whole table's columns in any case."""
    if first is None or second is None or first.shape[1:] != second.shape[1:]:
        return None
    return np.concatenate([first, second])


def _narrowed(tree: Tree, columns: NDArray[np.intp]) -> Tree:
    """The tree as it reads a table of just these columns."""
    order, splits = np.argsort(columns), tree.splits.copy()
    feature, flags = np.divmod(splits["test"], 1 << FLAG_BITS)
    splits["test"] = order[np.searchsorted(columns[order], feature)] << FLAG_BITS | flags
    return tree._replace(splits=splits)
