"""The leaf-wise grower as Python sees it: rounds go in, and trees and losses come out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.binning.columns import ColumnSubset
from committee.engine.grow.leafwise.allocation import make_tree_buffer
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.grow.leafwise.split_shares import weigh_left_shares
from committee.engine.grow.leafwise.state import (
    FIRST_TREE,
    ROUND_KEY,
    LeafwiseParameters,
    RoundParameters,
)
from committee.engine.grow.leafwise.threads import LeafwiseThreads
from committee.engine.runtime.arrays import Floats, Indices, Integers
from committee.engine.tree.trees import Tree, Trees

_MAX_DEPTH_BITS = 62  # A greater depth does not limit the number of leaves.
_MIN_DIVISOR = 1e-300


class RowLeaves(NamedTuple):
    """Where the training rows went in one tree."""

    leaves: Indices  # Each row's leaf.
    sampled: Indices | slice  # The rows that the tree was grown on.


class LeafwiseBooster:
    """Grows a tree for each output in each round, and keeps the training rows' scores up to date.

    With `parameters.refits_leaves`, the caller follows each `grow_round` with `set_leaf_values`,
    and may read `row_leaves` and `last_tree` to choose the values.
    """

    row_leaves: RowLeaves

    def __init__(
        self,
        bins: Bins,
        subset: ColumnSubset,
        training: RawPredictions,
        parameters: LeafwiseParameters,
        monotonic_signs: NDArray[np.int8],
        n_threads: int,
    ) -> None:
        """`bins` holds this subset of the table's columns. Collected trees read the whole table.

        `monotonic_signs` has -1, 0 or 1 for each binned feature, or is empty.
        """
        self._n_outputs = training.loss.n_outputs
        if parameters.refits_leaves and self._n_outputs > 1:
            raise NotImplementedError("Leaves can be refitted only for a loss with one output.")
        max_leaves = min(
            parameters.max_leaves,
            bins.n_rows // parameters.min_leaf_rows,
            2 ** min(parameters.max_depth, _MAX_DEPTH_BITS),
        )
        parameters = parameters._replace(max_leaves=max(2, max_leaves))
        self.training = training
        self.monotonic_signs = monotonic_signs
        self._bins = bins
        self._subset = subset
        self._parameters = parameters

        self._buffer = make_tree_buffer(bins, parameters, self._n_outputs, training.data.weight)
        self._threads = LeafwiseThreads(
            bins, training.objective, parameters, monotonic_signs, self._buffer, n_threads
        )
        self._n_buffered = 0
        self._collected: list[Trees] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the worker threads alive. `grow_round` must be called inside this context."""
        try:
            yield
        finally:
            self._threads.stop()

    def set_round_parameters(self, parameters: RoundParameters) -> None:
        """Grow the later rounds by these. No tree gets more leaves than there is memory for."""
        if parameters.max_leaves > self._parameters.max_leaves:
            parameters = parameters._replace(max_leaves=self._parameters.max_leaves)
        self._buffer.round_parameters[0] = parameters

    def grow_round(self, key: int) -> float:
        """Grow a round's trees, with `key` as the seed. Returns the mean loss before the round."""
        training = self.training
        buffer = self._buffer
        mean_loss = training.loss.prepare_round(training.data)
        if self._n_buffered == len(buffer.sizes):
            self.collect_new_trees()
        first_tree = self._n_buffered
        buffer.next_round[FIRST_TREE] = first_tree
        buffer.next_round[ROUND_KEY] = key
        self._threads.run_round()
        self._n_buffered += self._n_outputs
        if self._parameters.refits_leaves:
            self.row_leaves = self._decode_row_leaves()
        if mean_loss is not None:
            return mean_loss
        total_loss = sum(buffer.losses[first_tree : self._n_buffered].tolist())
        if not total_loss < np.inf:
            raise ValueError(
                "The training loss overflowed. Lower learning_rate, or scale y or the weights down."
            )
        return total_loss / training.total_weight

    def last_tree(self) -> Tree:
        """A copy of the tree that `grow_round` has just grown."""
        buffer = self._buffer
        tree = self._n_buffered - 1
        n_splits, n_set_words = buffer.sizes[tree].tolist()
        return Tree.from_buffers(
            splits=buffer.splits[tree, :n_splits],
            gains=buffer.gains[tree, :n_splits],
            values=buffer.values[tree, : n_splits + 1, None],
            sets=buffer.sets[tree, :n_set_words],
            weight=float(self.training.total_weight),
        )

    def set_leaf_values(self, values: Floats) -> None:
        """Give the last tree these values times the learning rate, and add it to the scores."""
        values = values * self._parameters.learning_rate
        self._buffer.values[self._n_buffered - 1, : len(values)] = values
        self.training.add(values.take(self.row_leaves.leaves))

    def collect_new_trees(self) -> Trees:
        """Copy out the trees that were grown since the last call, which empties the buffer."""
        buffer = self._buffer
        n_trees = self._n_buffered
        weigh_left_shares(buffer, n_trees)
        n_splits, n_set_words = buffer.sizes[:n_trees].T
        n_leaves = n_splits + 1
        gains = _concatenate_rows(buffer.gains, n_splits)
        tree_of_split = np.repeat(np.arange(n_trees), n_splits)
        tree_gains = np.bincount(tree_of_split, gains, n_trees).astype(np.float64)
        gain_shares = gains / np.maximum(tree_gains[tree_of_split], _MIN_DIVISOR)
        starts = np.zeros((n_trees + 1, 3), np.int64)
        np.cumsum(np.column_stack([n_splits, n_leaves, n_set_words]), axis=0, out=starts[1:])
        trees = Trees(
            splits=_concatenate_rows(buffer.splits, n_splits),
            gain_shares=gain_shares.astype(np.float32),
            values=_concatenate_rows(buffer.values, n_leaves)[:, None],
            sets=_concatenate_rows(buffer.sets, n_set_words),
            starts=starts,
            gains=tree_gains,
            weights=np.full(n_trees, float(self.training.total_weight)),
            n_columns=len(self._bins.columns),
        )
        trees = self._subset.restore_trees(trees)
        self._collected.append(trees)
        self._n_buffered = 0
        return trees

    def all_trees(self) -> list[Trees]:
        """All the trees so far, in the batches in which they were collected."""
        if self._n_buffered:
            self.collect_new_trees()
        return self._collected

    def _decode_row_leaves(self) -> RowLeaves:
        leaves = self._buffer.row_leaves.astype(np.intp)
        if self._parameters.subsample < 1:
            return RowLeaves(np.maximum(leaves, ~leaves), np.flatnonzero(leaves >= 0))
        return RowLeaves(leaves, slice(None))


def _concatenate_rows(array: NDArray, lengths: Integers) -> NDArray:
    """The first `lengths[i]` items of each row i, one row after the other."""
    width = lengths.max()
    return array[: len(lengths), :width][np.arange(width) < lengths[:, None]]
