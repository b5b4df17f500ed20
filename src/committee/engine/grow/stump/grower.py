"""The stump's Python side, which owns the arrays, runs the kernel and assembles the tree."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import bin_table
from committee.engine.binning.edges import DenseOrSparse
from committee.engine.grow.stump.coarse_bins import coarsen
from committee.engine.grow.stump.histograms import (
    N_QUANTISATION_SUMS,
    build_histograms,
    choose_quantisation,
)
from committee.engine.grow.stump.leaves import FIRST_WEIGHT_LANE, fit_leaves
from committee.engine.grow.stump.records import (
    BEST_SPLIT,
    LEAF_VALUES,
    LEFT,
    MISSING,
    N_LEAVES,
    N_SPLIT_COPIES,
    N_STATISTIC_SETS,
    RIGHT,
    StumpContext,
    StumpSharedWorkspace,
    StumpThreadWorkspaces,
    StumpTrainingSet,
)
from committee.engine.grow.stump.splitter import find_best_split
from committee.engine.histogram.layout import make_layout
from committee.engine.histogram.rowwise import make_rowwise_bins
from committee.engine.runtime.arrays import Codes, Floats, Indices, Records
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import UncheckedCall, aligned, device_function, kernel
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.row_blocks import ROW_BLOCK, make_block_sums
from committee.engine.runtime.simd import padded
from committee.engine.runtime.team import current_team, run_task, team_size
from committee.engine.runtime.vector_type import LANES
from committee.engine.runtime.workers import allowed_team_size
from committee.engine.tree.category_sets import max_set_words, store_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT, SPLIT
from committee.engine.tree.trees import Tree

_MIN_WORDS_PER_THREAD = 8000  # Fewer words of row-wise bins do not repay the barriers.
_MIN_TOTAL_WEIGHT = 1e-6
_MAX_TOTAL_WEIGHT = 1e9
_NO_SETS = np.empty(0, np.uint32)
_GAIN_SHARES = read_only(np.array([0, 1], np.float32))


@device_function
def _grow_on_thread(
    barrier: Barrier, thread: int, arguments: tuple[StumpContext, StumpTrainingSet]
) -> None:
    """Do one thread's part of every step."""
    context, training = arguments
    quantisation = choose_quantisation(barrier, thread, training, context.shared.block_sums)
    build_histograms(barrier, thread, context, training, quantisation)
    wait(barrier, team_size(barrier))
    find_best_split(barrier, thread, context, training, quantisation)
    fit_leaves(barrier, thread, context, training, quantisation.mean)


@kernel
def _grow_stump(
    barrier: Barrier,
    thread: int,
    context: StumpContext,
    is_classifier: bool,
    y: Floats,
    sample_weight: Floats,
) -> None:
    training = StumpTrainingSet(is_classifier, y, sample_weight)
    run_task(barrier, thread, _grow_on_thread, (context, training))


class _StumpBuffers(threading.local):
    """What each calling thread keeps from one stump to the next."""

    made_for: tuple[int, int] | None = None
    context: StumpContext
    target: NDArray[np.number] | None = None
    y: Floats  # The same target, as flat floats.


class StumpGrower:
    """Fits stumps to one table, from any number of threads at once.

    `n_levels` is each column's number of categories, or 0 if it is numeric.
    """

    def __init__(self, numbers: DenseOrSparse, n_levels: NDArray[np.int32], n_threads: int) -> None:
        # On busy cores, starting threads for these steps can take longer than a short fit.
        n_threads = allowed_team_size(n_threads)
        self._ranks = bin_table(numbers, n_levels, n_threads, between=False)
        coarse_bins, self._coarse_index = coarsen(self._ranks, n_threads)
        self._layout = make_layout(coarse_bins)
        self._rowwise_bins = make_rowwise_bins(coarse_bins, self._layout, n_threads)
        self._is_categorical = (n_levels > 0).tolist()
        # Each thread clears and merges histograms of its own, which its rows must outweigh.
        n_words = len(self._rowwise_bins.words) + self._ranks.n_rows
        self._max_threads = 1 + n_words // (_MIN_WORDS_PER_THREAD + self._layout.size // 4)
        self._buffers = _StumpBuffers()
        self._grow_stump = UncheckedCall(_grow_stump)

    def grow(
        self,
        target: NDArray[np.number],
        n_outputs: int,
        weight: Floats,
        columns: Indices | None,
        n_threads: int,
    ) -> tuple[Tree, Floats]:
        """Return a stump, and each sample's predicted class or value, valid until the next call.

        `target` holds class codes, or floats of shape (n_rows, 1). `columns` are the features that
        the stump may use, or None for all. The threads are those of the current `Team`.
        """
        is_classifier = target.ndim == 1
        weight = read_only(weight, np.float64)
        team = current_team(min(n_threads, self._max_threads))
        context = self._context(n_outputs if is_classifier else 2, team.size, columns)
        team.run(self._grow_stump, context, is_classifier, self._as_floats(target), weight)

        values = context.threads.statistics[0, LEAF_VALUES, :n_outputs]
        leaf_weights = values[0, FIRST_WEIGHT_LANE : FIRST_WEIGHT_LANE + N_LEAVES].tolist()
        total_weight = sum(leaf_weights)
        if not _MIN_TOTAL_WEIGHT < total_weight < _MAX_TOTAL_WEIGHT:
            # Their products with the target may have left the range of floats, so the stump is
            # grown again with the weights scaled by a power of two.
            _, exponent = math.frexp(weight.max())
            rescaled = np.ldexp(weight, -exponent)
            if not np.array_equal(rescaled, weight):
                stump, predictions = self.grow(target, n_outputs, rescaled, columns, n_threads)
                return stump._replace(weight=total_weight), predictions

        _, feature, threshold_code, threshold, *_ = context.threads.best_splits.item(0)
        splits, sets = self._make_splits(feature, threshold_code, threshold, leaf_weights)
        stump = Tree(
            splits=splits,
            gain_shares=_GAIN_SHARES[: len(splits)],
            values=values[:, :N_LEAVES].T.copy(),
            sets=sets,
            gain=float(feature >= 0),
            weight=total_weight,
        )
        return stump, context.shared.predictions[: len(weight)]

    def _as_floats(self, target: NDArray[np.number]) -> Floats:
        """The target as flat floats. Class codes are converted once for all boosting rounds."""
        buffers = self._buffers
        if buffers.target is not target:
            buffers.y = read_only(target.ravel(), np.float64)
            buffers.target = target
        return buffers.y

    def _make_splits(
        self, feature: int, threshold_code: int, threshold: float, leaf_weights: list[float]
    ) -> tuple[Records, Codes]:
        """The stump as two binary splits, and their category set.

        The root separates the missing values, and its left child tests the threshold or category.
        """
        if feature < 0:
            return np.empty(0, SPLIT), _NO_SETS
        test = feature << FLAG_BITS | MISSING_RIGHT
        present_weight = leaf_weights[LEFT] + leaf_weights[RIGHT]
        # The fields of a SPLIT are the threshold, the two children, the test and the left share.
        root = (np.inf, 1, ~MISSING, test, present_weight / sum(leaf_weights))
        sets = _NO_SETS
        if self._is_categorical[feature]:
            sets = np.empty(max_set_words(threshold_code), np.uint32)
            n_words = store_set(sets, np.array([threshold_code - 1], np.uint32))
            sets = sets[:n_words]
            threshold = 0.0  # For a categorical split, this is where its set begins.
            test |= IS_SET
        child = (threshold, ~LEFT, ~RIGHT, test, leaf_weights[LEFT] / present_weight)
        return np.array([root, child], SPLIT), sets

    def _context(self, n_statistics: int, n_threads: int, features: Indices | None) -> StumpContext:
        """The calling thread's context, in which only `features` are allowed."""
        buffers = self._buffers
        if buffers.made_for != (n_statistics, n_threads):
            buffers.context = StumpContext(
                ranks=self._ranks,
                layout=self._layout,
                rowwise_bins=self._rowwise_bins,
                coarse_index=self._coarse_index,
                shared=self._make_shared_workspace(n_statistics),
                threads=self._make_thread_workspaces(n_statistics, n_threads),
            )
            buffers.made_for = n_statistics, n_threads
        context = buffers.context
        context.shared.is_allowed.fill(features is None)
        if features is not None:
            context.shared.is_allowed[features] = 1
        return context

    def _make_shared_workspace(self, n_statistics: int) -> StumpSharedWorkspace:
        n_rows = self._ranks.n_rows
        n_lane_groups = len(self._layout.lane_groups)
        return StumpSharedWorkspace(
            is_allowed=np.empty(len(self._ranks.columns), np.uint8),
            upper_bounds=aligned(self._layout.size // 2, np.float64),
            base_scores=aligned((n_lane_groups, LANES), np.float64),
            present_sums=aligned((n_lane_groups, n_statistics, LANES), np.float64),
            block_sums=make_block_sums(n_rows, N_QUANTISATION_SUMS + N_LEAVES * n_statistics),
            predictions=aligned(padded(n_rows), np.float64),
        )

    def _make_thread_workspaces(self, n_statistics: int, n_threads: int) -> StumpThreadWorkspaces:
        return StumpThreadWorkspaces(
            histograms=aligned((n_threads, n_statistics, self._layout.size), np.int64),
            best_splits=aligned((n_threads, N_SPLIT_COPIES), BEST_SPLIT),
            statistics=aligned((n_threads, N_STATISTIC_SETS, n_statistics, LANES), np.float64),
            pairs=aligned((n_threads, 2 * ROW_BLOCK), np.int64),
            scratch=aligned((n_threads, ROW_BLOCK), np.uint32),
        )
