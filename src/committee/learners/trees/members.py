"""Our trees as the members of an ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from committee.core.contracts import Members
from committee.data.records import FieldsOnly
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.data.task import REGRESSION, Task
from committee.engine.predict.predictor import add_values, leaf_nodes, tree_outputs
from committee.engine.predict.sparse_leaves import SparseLeafPredictor
from committee.engine.runtime.arrays import Floats, Indices, Records
from committee.engine.tree.trees import Tree, Trees
from committee.learners.trees.new_levels import ignoring_new_levels
from committee.learners.trees.sparse_values import (
    from_entries,
    likeliest_classes,
    to_entries,
    to_sparse,
)


@dataclass(frozen=True, eq=False)
class TreeMembers(FieldsOnly, Members):
    """Trees in one set of arrays. An estimator is made of one only when it is indexed."""

    trees: Trees
    template: BaseEstimator  # An unfitted `EngineTree`, of which each indexed member is a clone.
    schema: Schema
    task: Task = REGRESSION
    seeds: NDArray[np.int64] | None = None
    columns: Indices | None = None  # Members by the columns that each was given. None means all.
    # The leaves' probabilities, if `trees` holds only their likeliest classes: see `sparse_values`.
    sparse_values: Records | None = None

    @property
    def n_outputs(self) -> int:
        """The number of values in a leaf."""
        return self.trees.values.shape[1] if self.sparse_values is None else self.task.n_classes

    def tree_at(self, position: int) -> Tree:
        """One member's tree, with dense values."""
        tree = self.trees[position]
        if self.sparse_values is None:
            return tree
        start, stop = self.trees.value_offsets[position : position + 2]
        return tree._replace(values=self._probabilities[start:stop].toarray())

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
            tree = _restrict_to(tree, schema.features_of(self.columns[position]), schema.n_features)
            schema = schema.select(self.columns[position])
        estimator = clone(self.template)
        if self.seeds is not None and "random_state" in estimator.get_params():
            estimator.random_state = int(self.seeds[position])
        estimator._record(schema, Target(np.empty((0, self.n_outputs)), self.task))
        trees = Trees.of([tree], schema.n_features)
        entries = self._entries_of([position])
        members = type(self)(trees, self.template, schema, self.task, sparse_values=entries)
        return estimator._set_tree(members)

    def __add__(self, later: "TreeMembers") -> Self:
        parts: list[TreeMembers] = [self, later]
        groups = [part.trees for part in parts]
        entries = None
        if any(part.sparse_values is not None for part in parts):
            groups = [part._labelling_trees for part in parts]
            entries = to_entries(sparse.vstack([part._probabilities for part in parts], "csr"))
        return replace(
            self,
            trees=Trees.join(groups),
            sparse_values=entries,
            seeds=_concatenate(self.seeds, later.seeds),
            columns=_concatenate(self.columns, later.columns),
        )

    def with_new_levels(self, schema: Schema) -> Self:
        trees = ignoring_new_levels(self.trees, self.schema, schema)
        return replace(self, trees=trees, schema=schema)

    def take(self, positions: Sequence[int] | Indices) -> Self:
        chosen = list(positions)
        return replace(
            self,
            trees=self.trees.take(chosen),
            sparse_values=self._entries_of(chosen),
            seeds=None if self.seeds is None else self.seeds[chosen],
            columns=None if self.columns is None else self.columns[chosen],
        )

    def _entries_of(self, positions: Sequence[int]) -> Records | None:
        """The `sparse_values` of some of the members."""
        if self.sparse_values is None:
            return None
        offsets = self.trees.value_offsets
        rows = [np.arange(offsets[position], offsets[position + 1]) for position in positions]
        return to_entries(self._probabilities[np.concatenate(rows)])

    @cached_property
    def _probabilities(self) -> sparse.csr_array:
        """The leaves' values as a sparse matrix, however they are stored."""
        if self.sparse_values is None:
            return to_sparse(self.trees.values)
        return from_entries(self.sparse_values, (len(self.trees.values), self.n_outputs))

    @property
    def _labelling_trees(self) -> Trees:
        """The same trees, with each leaf's likeliest class as its one value."""
        if self.sparse_values is None:
            return replace(self.trees, values=likeliest_classes(self.trees.values))
        return self.trees

    @cached_property
    def _sparse_votes(self) -> sparse.csr_array:
        """A 1 for the likeliest class in each leaf."""
        labels = self._labelling_trees.values[:, 0].astype(np.intp)
        positions = (np.arange(len(labels)), labels)
        return sparse.csr_array((np.ones(len(labels)), positions), (len(labels), self.n_outputs))

    @cached_property
    def _probability_predictor(self) -> SparseLeafPredictor:
        return SparseLeafPredictor(self.trees, self._probabilities)

    @cached_property
    def _vote_predictor(self) -> SparseLeafPredictor:
        return SparseLeafPredictor(self.trees, self._sparse_votes)

    def _sparse_predictor(self, votes: bool) -> SparseLeafPredictor:
        return self._vote_predictor if votes else self._probability_predictor

    @cached_property
    def _voting_trees(self) -> Trees:
        """The same trees, with a 1 for the likeliest class in each leaf."""
        return replace(self.trees, values=as_votes(self.trees.values))

    def columns_of(self, index: int) -> Indices | None:
        return None if self.columns is None else self.columns[index]

    def as_trees(self, votes: bool = False) -> Trees:
        if self.sparse_values is None:
            return self._voting_trees if votes else self.trees
        # The dense values are not cached, since they may be hundreds of times as large.
        values = self._sparse_votes if votes else self._probabilities
        return replace(self.trees, values=values.toarray())

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        if self.sparse_values is None:
            return tree_outputs(self.as_trees(votes), table.numbers)
        return self._sparse_predictor(votes).tree_outputs(table.numbers)

    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        numbers = table.numbers
        if self.sparse_values is None:
            add_values(self.as_trees(votes), numbers, total, weights, first_columns, n_threads)
        else:
            predictor = self._sparse_predictor(votes)
            predictor.add_values(numbers, total, weights, first_columns, n_threads)

    def apply(self, table: Table, n_threads: int) -> NDArray[np.int32]:
        """Rows by members: the number of the leaf that the row ends in."""
        return leaf_nodes(self.trees, table.numbers, n_threads)

    def importances(self) -> Floats | sparse.sparray:
        return self.schema.sum_by_column(self.trees.importances())


def as_votes(probabilities: Floats) -> Floats:
    """A 1 for each row's likeliest class, and 0 for the others. The first class wins a tie."""
    return one_hot(probabilities.argmax(axis=1), probabilities.shape[1])


def _concatenate(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """None if the shapes differ. No prediction changes, since trees read the whole table."""
    if first is None or second is None or first.shape[1:] != second.shape[1:]:
        return None
    return np.concatenate([first, second])


def _restrict_to(tree: Tree, features: Indices, n_features: int) -> Tree:
    """The tree as it reads a table of just these features, which include all that it splits on."""
    order = np.argsort(features)
    ranks = np.searchsorted(features[order], np.arange(n_features))
    return tree.with_features(order.take(ranks, mode="clip"))
