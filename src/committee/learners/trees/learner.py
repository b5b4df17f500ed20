"""The learner for our trees and stumps. It makes no estimator objects.

It turns the table's values into their exact ranks once, for all trees. Unlike in gradient boosting,
`max_bins` then limits the thresholds that are tried in each node, and not in the whole table.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from committee.core.contracts import Draw, Fitted
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import REGRESSION
from committee.data.types import ClassWeight
from committee.data.weights import weigh_classes
from committee.engine.binning.columns import ColumnSubset
from committee.engine.predict.predictor import tree_output
from committee.engine.runtime.arrays import Floats, Indices, ceil_div
from committee.engine.tree.accumulator import TreeAccumulator
from committee.engine.tree.trees import Tree, Trees
from committee.learners.trees.members import TreeMembers, as_votes
from committee.learners.trees.sparse_values import (
    has_many_classes,
    is_worth_keeping,
    likeliest_classes,
    to_entries,
    to_sparse,
)
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, open_executor

if TYPE_CHECKING:
    from committee.learners.trees.base import EngineTree

# One task grows a batch of trees. These count rows over all its trees, and are large enough that
# the overhead of Python, or of Dask, is small.
_BATCH_ROWS = 2**15
_CLUSTER_BATCH_ROWS = 2**19
_MIN_ROWS_PER_THREAD = 8000
_MAX_OUTPUTS_PER_ROW = 32  # A tree with more outputs counts as several, for its leaves' memory.
_MAX_SMALL_TREE_VALUES = 4096  # A tree with no more is not worth making sparse by itself.


class GrownTree(NamedTuple):
    tree: Tree
    # Each binned row's predicted class code or value, if the grower has it at no extra cost.
    predictions: Floats | None


class Grower(Protocol):
    """Grows one kind of tree on a table that it has binned."""

    def grow_one(
        self, target: Target, weight: Floats, columns: Indices | None, seed: int, n_threads: int
    ) -> GrownTree:
        """One tree, which may split on `columns`. None means all."""

    def grow_many(
        self, target: Target, weights: Floats, columns: Indices | None, seeds: NDArray[np.int64]
    ) -> Trees:
        """A tree for each row of `weights`, and of `columns` if given, on this thread."""


class _SubsetGrower:
    """Adapts a grower of some of the features, to take columns and give the table's trees."""

    def __init__(self, grower: Grower, subset: ColumnSubset, schema: Schema) -> None:
        self._grower = grower
        self._subset = subset
        self._schema = schema

    def grow_one(
        self, target: Target, weight: Floats, columns: Indices | None, seed: int, n_threads: int
    ) -> GrownTree:
        positions = None
        if columns is not None:
            positions = self._subset.positions_of(np.sort(self._schema.features_of(columns)))
        tree, predictions = self._grower.grow_one(target, weight, positions, seed, n_threads)
        return GrownTree(self._subset.restore_tree(tree), predictions)

    def grow_many(
        self, target: Target, weights: Floats, columns: Indices | None, seeds: NDArray[np.int64]
    ) -> Trees:
        if columns is None:
            return self._subset.restore_trees(self._grower.grow_many(target, weights, None, seeds))
        # Each tree is left with another number of features, so they cannot share a call.
        trees = [
            self.grow_one(target, weight, own_columns, int(seed), n_threads=1).tree
            for weight, own_columns, seed in zip(weights, columns, seeds, strict=True)
        ]
        return Trees.of(trees, self._subset.n_table_columns)


class _AccumulatedTree(NamedTuple):
    """Where `fit_many` put a tree. A forest's trees share buffers, so that none is held twice."""

    accumulator: TreeAccumulator
    position: int


class TreeMember(NamedTuple):
    """One fitted member, until `collect` joins it with the others."""

    tree: Tree | _AccumulatedTree
    seed: int
    columns: Indices | None
    # The leaves' probabilities, if the tree holds only their likeliest classes.
    probabilities: sparse.csr_array | None = None

    def with_sparse_values(self) -> "TreeMember":
        """The member with `probabilities`. One from `fit_many` has them if it ever needs them."""
        if self.probabilities is not None or not isinstance(self.tree, Tree):
            return self
        values = self.tree.values
        tree = self.tree._replace(values=likeliest_classes(values))
        return self._replace(tree=tree, probabilities=to_sparse(values))


class _GrownBatch(NamedTuple):
    """What one task of `fit_many` returns. Each field has an item for each tree."""

    trees: Trees
    seeds: list[int]
    columns: list[Indices | None]
    outputs: list[Floats]
    probabilities: list[sparse.csr_array | None]


def _make_batches(n_trees: int, max_size: int, n_threads: int) -> list[range]:
    """Batches of at most `max_size` trees, about as many of them for each thread."""
    n_batches = ceil_div(n_trees, max(max_size, 1) * n_threads) * n_threads
    size = max(1, ceil_div(n_trees, max(n_batches, 1)))
    return [range(start, min(start + size, n_trees)) for start in range(0, n_trees, size)]


class TreeLearner:
    """Grows trees with the parameters of `template`. `class_weight` is applied to each draw."""

    takes_weights = True

    def __init__(
        self,
        template: "EngineTree",
        table: Table,
        weight: Floats | None,
        n_threads: int,
        class_weight: ClassWeight = None,
    ) -> None:
        self._template: EngineTree = clone(template)
        self._table = table
        self._n_threads = n_threads
        self._class_weight = class_weight
        # Rows of weight zero must not move the bin edges. None means that all rows are binned.
        self._binned_rows = None if weight is None or weight.all() else np.flatnonzero(weight)
        self._task = REGRESSION  # Each fit sets it, for `collect`.

    @cached_property
    def _unit_weight(self) -> Floats:
        return np.ones(self._table.n_rows)

    @cached_property
    def _grower(self) -> Grower:
        table = self._table.take(self._binned_rows)
        subset = ColumnSubset.non_empty(table.numbers)
        grower = self._template._make_grower(table, subset, self._n_threads)
        if subset.kept is None and not table.schema.further_features:
            return grower
        return _SubsetGrower(grower, subset, table.schema)

    def __setstate__(self, state: dict[str, object]) -> None:
        """A learner is sent to a worker without bins, and makes them once for all its threads."""
        vars(self).update(state)
        self._n_threads = count_threads(None)
        _ = self._grower

    def fit_member(self, target: Target, draw: Draw) -> TreeMember:
        """As `fit_one`, for a caller that does not need the predictions."""
        return self._member_of(self._grow_one(target, draw).tree, draw)

    def fit_one(self, target: Target, draw: Draw) -> Fitted[TreeMember]:
        tree, predictions = self._grow_one(target, draw)
        if predictions is None or self._binned_rows is not None:
            predictions = self._predict_training_rows(tree)
        return Fitted(self._member_of(tree, draw), predictions)

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted[TreeMember]]:
        self._task = target.task
        grow = partial(
            self._grow_batch,
            target=target,
            binned_target=target.take(self._binned_rows),
            draws=draws,
            out_of_bag=out_of_bag,
            votes=votes,
        )
        accumulator = TreeAccumulator(len(draws))
        position = 0
        for batch in self._map_batches(grow, len(draws), target.n_outputs):
            accumulator.add(batch.trees)
            for seed, columns, probabilities, output in zip(
                batch.seeds, batch.columns, batch.probabilities, batch.outputs, strict=True
            ):
                tree = _AccumulatedTree(accumulator, position)
                yield Fitted(TreeMember(tree, seed, columns, probabilities), output)
                position += 1

    def collect(self, members: Sequence[TreeMember]) -> TreeMembers:
        """The members must all come from `fit_one`, or all from one call of `fit_many`."""
        is_sparse = any(member.probabilities is not None for member in members)
        if is_sparse:
            members = [member.with_sparse_values() for member in members]
        trees, seeds, columns, probabilities = zip(*members, strict=True)
        schema = self._table.schema
        if isinstance(trees[0], _AccumulatedTree):
            joined = trees[0].accumulator.trees([tree.position for tree in trees])
        else:
            joined = Trees.of(trees, schema.n_features)
        entries = None
        if is_sparse:
            matrix = sparse.vstack(probabilities, "csr")
            if is_worth_keeping(matrix):
                entries = to_entries(matrix)
            else:
                joined = replace(joined, values=matrix.toarray())
        return TreeMembers(
            trees=joined,
            template=self._template,
            schema=schema,
            task=self._task,
            seeds=np.array(seeds),
            columns=None if columns[0] is None else np.array(columns, np.intp),
            sparse_values=entries,
        )

    def _member_of(self, tree: Tree, draw: Draw) -> TreeMember:
        member = TreeMember(tree, draw.seed, draw.columns)
        if tree.values.size > _MAX_SMALL_TREE_VALUES and has_many_classes(self._task):
            return member.with_sparse_values()
        return member

    def _grow_one(self, target: Target, draw: Draw) -> GrownTree:
        self._task = target.task
        weight = np.asarray(self._weight_of_binned_rows(target, draw), np.float64)
        return self._grower.grow_one(
            target.take(self._binned_rows), weight, draw.columns, int(draw.seed), self._n_threads
        )

    def _map_batches(
        self, grow: Callable[[range], _GrownBatch], n_trees: int, n_outputs: int
    ) -> Iterator[_GrownBatch]:
        n_rows = self._table.n_rows
        useful_threads = n_rows * n_trees // _MIN_ROWS_PER_THREAD
        n_threads = max(1, min(self._n_threads, n_trees, useful_threads))
        with open_executor(grow, n_threads, Workload.KERNELS, n_tasks=n_trees) as executor:
            if not executor.is_remote:
                _ = self._grower  # Bin the table now, or each thread would.
            batch_rows = _CLUSTER_BATCH_ROWS if executor.is_remote else _BATCH_ROWS
            rows_per_tree = n_rows * ceil_div(n_outputs, _MAX_OUTPUTS_PER_ROW)
            batches = _make_batches(n_trees, batch_rows // rows_per_tree, executor.n_threads)
            yield from executor.map(batches)

    def _grow_batch(
        self,
        positions: range,
        *,
        target: Target,
        binned_target: Target,
        draws: Sequence[Draw],
        out_of_bag: bool,
        votes: bool,
    ) -> _GrownBatch:
        batch = draws[positions.start : positions.stop]
        weights = [self._weight_of_binned_rows(target, draw) for draw in batch]
        seeds = [draw.seed for draw in batch]
        columns = [draw.columns for draw in batch]
        trees = self._grower.grow_many(
            binned_target,
            weights=np.array(weights, np.float64),
            columns=None if columns[0] is None else np.array(columns),
            seeds=np.array(seeds, np.int64),
        )
        outputs = [np.empty((0, target.n_outputs))] * len(batch)
        for index, draw in enumerate(batch):
            if out_of_bag and draw.counts is not None and not draw.counts.all():
                left_out = self._table.take(np.flatnonzero(draw.counts == 0))
                output = tree_output(trees[index], left_out.numbers)
                outputs[index] = as_votes(output) if votes else output
        probabilities: list[sparse.csr_array | None] = [None] * len(batch)
        if has_many_classes(target.task):
            probabilities = [to_sparse(trees[index].values) for index in range(len(batch))]
            trees = replace(trees, values=likeliest_classes(trees.values))
        return _GrownBatch(trees, seeds, columns, outputs, probabilities)

    def _weight_of_binned_rows(self, target: Target, draw: Draw) -> np.ndarray:
        """The product of the draw's counts, its weights and the class weights."""
        weight: np.ndarray | None = draw.weight
        if draw.counts is not None:
            weight = draw.counts if weight is None else draw.counts * weight
        weight = weigh_classes(self._class_weight, target, weight)
        if weight is None:
            weight = self._unit_weight
        return weight if self._binned_rows is None else weight[self._binned_rows]

    def _predict_training_rows(self, tree: Tree) -> Floats:
        """Each row's class code or value."""
        if self._task.is_classification:
            tree = tree._replace(values=likeliest_classes(tree.values))
        return tree_output(tree, self._table.numbers, self._n_threads)[:, 0]
