"""Our trees as the members of an ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from committee.core.contracts import Members
from committee.data.records import FieldsOnly
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.data.task import REGRESSION, Task
from committee.engine.predict.predictor import add_values, leaf_nodes, tree_outputs
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import Tree, Trees


@dataclass(frozen=True, eq=False)
class TreeMembers(FieldsOnly, Members):
    """Trees in one set of arrays. An estimator is made of one only when it is indexed."""

    trees: Trees
    template: BaseEstimator  # An unfitted `EngineTree`, of which each indexed member is a clone.
    schema: Schema
    task: Task = REGRESSION
    seeds: NDArray[np.int64] | None = None
    columns: Indices | None = None  # Members by the columns that each was given. None means all.

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, index: int | slice) -> BaseEstimator | Sequence[BaseEstimator]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return self.take(chosen) if chosen else []
        return self._estimator_at(chosen)

    def _estimator_at(self, position: int) -> BaseEstimator:
        """One member as a fitted estimator, which reads a table of just its own columns."""
        tree = self.trees[position]
        schema = self.schema
        if self.columns is not None:
            tree = _restrict_to(tree, self.columns[position], schema.n_columns)
            schema = schema.select(self.columns[position])
        estimator = clone(self.template)
        if self.seeds is not None and "random_state" in estimator.get_params():
            estimator.random_state = int(self.seeds[position])
        estimator._record(schema, Target(np.empty((0, tree.values.shape[1])), self.task))
        trees = Trees.of([tree], schema.n_columns)
        return estimator._set_tree(type(self)(trees, self.template, schema, self.task))

    def __add__(self, later: "TreeMembers") -> Self:
        return replace(
            self,
            trees=Trees.join([self.trees, later.trees]),
            seeds=_concatenate(self.seeds, later.seeds),
            columns=_concatenate(self.columns, later.columns),
        )

    def take(self, positions: Sequence[int] | Indices) -> Self:
        chosen = list(positions)
        return replace(
            self,
            trees=self.trees.take(chosen),
            seeds=None if self.seeds is None else self.seeds[chosen],
            columns=None if self.columns is None else self.columns[chosen],
        )

    @cached_property
    def _voting_trees(self) -> Trees:
        """The same trees, with a 1 for the likeliest class in each leaf."""
        return replace(self.trees, values=as_votes(self.trees.values))

    def columns_of(self, index: int) -> Indices | None:
        return None if self.columns is None else self.columns[index]

    def as_trees(self, votes: bool = False) -> Trees:
        return self._voting_trees if votes else self.trees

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


def as_votes(probabilities: Floats) -> Floats:
    """A 1 for each row's likeliest class, and 0 for the others. The first class wins a tie."""
    return one_hot(probabilities.argmax(axis=1), probabilities.shape[1])


def _concatenate(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """None if the shapes differ. No prediction changes, since trees read the whole table."""
    if first is None or second is None or first.shape[1:] != second.shape[1:]:
        return None
    return np.concatenate([first, second])


def _restrict_to(tree: Tree, columns: Indices, n_columns: int) -> Tree:
    """The tree as it reads a table of just these columns, which include all that it splits on."""
    order = np.argsort(columns)
    ranks = np.searchsorted(columns[order], np.arange(n_columns))
    return tree.with_features(order.take(ranks, mode="clip"))
