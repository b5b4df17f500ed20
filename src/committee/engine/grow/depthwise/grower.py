"""The depthwise grower's Python side, which owns the arrays and calls the kernel."""

import threading
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import SPARSE, Bins, codes_by_row
from committee.engine.grow.depthwise.batch_search import CANDIDATES_PER_PASS, MAX_BATCH_BINS
from committee.engine.grow.depthwise.builder import grow_trees
from committee.engine.grow.depthwise.category_search import MAX_RANKED_STRIDE
from committee.engine.grow.depthwise.histogram_search import MAX_COPIED_BINS, SPARE_BINS
from committee.engine.grow.depthwise.random_thresholds import make_skip_index
from committee.engine.grow.depthwise.records import (
    ANCESTOR,
    BUILDER_STATE,
    FRONTIER_NODE,
    MAX_BATCH_SAMPLES,
    NODE,
    STATISTIC,
    DepthwiseInputs,
    DepthwiseOutput,
    DepthwiseParameters,
    DepthwiseWorkspace,
)
from committee.engine.histogram.layout import WORD_BITS
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.jit import UncheckedCall, aligned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.partition import order_by_class
from committee.engine.runtime.simd import padded
from committee.engine.runtime.threads import stop_if_cancelled
from committee.engine.runtime.vector_type import LANES
from committee.engine.tree.category_sets import max_set_words
from committee.engine.tree.splits import SPLIT, copy_records
from committee.engine.tree.trees import Trees

_Item = TypeVar("_Item", bound=np.generic)

_MAX_SUMS = 1 << 25  # To stay within so many, even an exact search merges neighbouring values.
_INITIAL_VALUES = 8192
_INITIAL_SET_WORDS = 4096
_NO_CODES = np.empty((0, 0), np.uint32)
_NO_LABELS = np.empty(0, np.int32)
_NO_TARGETS = np.empty((0, 0))


class _DepthwiseBuffers(threading.local):
    """Each thread's arrays. They are reused, since fresh pages cost more than a small tree."""

    made_for: tuple[int, ...] | None = None
    workspace: DepthwiseWorkspace
    output: DepthwiseOutput


class DepthwiseGrower:
    """Grows trees on one binned table, from any number of threads at once.

    `monotone` holds each column's monotonic constraint, or is empty.
    """

    def __init__(self, bins: Bins, monotone: NDArray[np.int8]) -> None:
        self._bins = bins
        self._monotonic_cst = monotone
        self._buffers = _DepthwiseBuffers()
        self._lock = threading.Lock()
        # The labels and their order are one tuple, so that a thread replaces both at once.
        self._labels_and_order: tuple[NDArray[np.number], Codes] = (
            _NO_LABELS,
            np.arange(bins.n_rows, dtype=np.uint32),
        )
        self._row_major_codes: Codes | None = None
        self._grow_trees = UncheckedCall(grow_trees)
        columns = bins.columns
        self._is_sparse = bool((columns["width"] == SPARSE).any())
        self._max_codes = int(columns["n_codes"].max())
        self._max_categories = int((columns["n_codes"] * columns["categorical"]).max())

    def grow(
        self,
        target: NDArray[np.number],
        n_outputs: int,
        weights: Floats,
        columns: Integers,
        rules: DepthwiseParameters,
        seeds: Integers,
    ) -> Trees:
        """Grow one tree for each seed.

        `target` holds int32 class codes, or floats of shape (n_rows, n_targets). `weights` has a
        row for each tree. So has `columns`, the features that it may use, or else one row for all.
        """
        labels, targets = (target, _NO_TARGETS) if target.ndim == 1 else (_NO_LABELS, target)
        n_trees = len(seeds)
        total_weights = weights.sum(axis=1)
        if not total_weights.all():
            raise ValueError("Every row of a tree's sample has the weight zero.")
        inputs = DepthwiseInputs(
            seeds=read_only(seeds, np.int64),
            sample_weights=read_only(weights, np.float64),
            total_weights=read_only(total_weights, np.float64),
            features=read_only(columns, np.int64),
            row_order=read_only(self._row_order(labels, n_outputs), np.uint32),
            labels=read_only(labels, np.int32),
            targets=read_only(targets, np.float64),
            row_major_codes=self._row_major_codes_for(rules, columns),
            monotonic_cst=self._monotonic_cst,
        )
        workspace, output = self._thread_buffers(rules, inputs, n_outputs)
        output.state.view(np.uint8).fill(0)
        while not self._grow_trees(self._bins, inputs, rules, workspace, output):
            stop_if_cancelled()
            self._buffers.output = output = self._with_space_for_a_split(output)
        starts = output.starts[: n_trees + 1].copy()
        n_splits, n_values, n_set_words = starts[-1].tolist()
        return Trees.unchecked(
            splits=copy_records(output.splits[:n_splits]),
            gain_shares=output.gain_shares[:n_splits].copy(),
            values=output.values[:n_values].copy(),
            sets=output.sets[:n_set_words].copy(),
            starts=starts,
            gains=output.tree_gains[:n_trees].copy(),
            weights=total_weights,
            n_columns=len(self._bins.columns),
        )

    def _with_space_for_a_split(self, output: DepthwiseOutput) -> DepthwiseOutput:
        """Enlarge the output, if need be, to hold two more leaves and two more category sets."""
        state = output.state[0]
        _, first_value, first_word = output.starts[state["tree"]]
        n_values = first_value + state["n_values"] + 2
        n_words = first_word + state["n_set_words"] + 2 * max_set_words(self._max_categories)
        return output._replace(
            values=_enlarged(output.values, n_values), sets=_enlarged(output.sets, n_words)
        )

    def _row_order(self, labels: NDArray[np.number], n_classes: int) -> Codes:
        """The rows sorted by class. A forest's trees share their labels, and so one sort."""
        known_labels, order = self._labels_and_order
        if len(labels) and labels is not known_labels:
            order = order_by_class(np.asarray(labels, np.int32), n_classes)
            self._labels_and_order = labels, order
        return order

    def _row_major_codes_for(self, parameters: DepthwiseParameters, features: Integers) -> Codes:
        """A row-major copy of the codes if every node tries every feature, or an empty array."""
        if not parameters.max_bins or self._is_sparse or len(self._monotonic_cst):
            return _NO_CODES
        n_columns = len(self._bins.columns)
        tries_all = parameters.max_features == n_columns and features.shape == (1, n_columns)
        if not tries_all or (features[0] != np.arange(n_columns)).any():
            return _NO_CODES
        with self._lock:
            if self._row_major_codes is None:
                self._row_major_codes = codes_by_row(self._bins)
            return self._row_major_codes

    def _thread_buffers(
        self, parameters: DepthwiseParameters, inputs: DepthwiseInputs, n_outputs: int
    ) -> tuple[DepthwiseWorkspace, DepthwiseOutput]:
        """The calling thread's arrays, which are made anew only if they do not fit."""
        buffers = self._buffers
        n_trees = len(inputs.seeds)
        n_targets = inputs.targets.shape[1]
        n_features = inputs.features.shape[1]
        needs = (
            parameters.has_random_thresholds,
            parameters.max_bins,
            n_outputs,
            n_targets,
            n_features,
        )
        if buffers.made_for != needs or len(buffers.output.tree_gains) < n_trees:
            buffers.output = self._make_output(n_outputs, n_trees)
            buffers.workspace = self._make_workspace(parameters, n_outputs, n_targets, n_features)
            buffers.made_for = needs
        return buffers.workspace, buffers.output

    def _make_workspace(
        self, parameters: DepthwiseParameters, n_outputs: int, n_targets: int, n_features: int
    ) -> DepthwiseWorkspace:
        n_rows = self._bins.n_rows
        columns = self._bins.columns
        n_statistics = n_outputs + 2  # The two others are the weight and the count.
        n_categories = padded(self._max_categories)
        wanted_bins = parameters.max_bins or 2 * n_rows + SPARE_BINS
        n_bins = max(min(wanted_bins, _MAX_SUMS // n_statistics), n_categories, SPARE_BINS)
        n_words = self._max_codes // WORD_BITS + 1
        candidates_size = (MAX_BATCH_BINS + 1) * LANES
        # A categorical feature has a second histogram, by rank, behind its first.
        sums_per_statistic = max(n_bins + MAX_RANKED_STRIDE + 2 * LANES, candidates_size)
        max_batch_samples = n_rows if parameters.has_random_thresholds else MAX_BATCH_SAMPLES

        node = aligned(1, NODE)
        node["bin_capacity"] = n_bins
        node["has_categories"] = self._max_categories > 0
        return DepthwiseWorkspace(
            node=node,
            statistics=np.zeros(n_statistics, STATISTIC),
            addends=np.empty((n_targets + 2) * n_rows + LANES),
            sums=aligned(n_statistics * sums_per_statistic + padded(n_bins), np.float64),
            codes=aligned(padded(n_rows), np.uint32),
            sample_bins=aligned(padded(n_rows), np.uint32),
            cells=aligned(2 * max(padded(n_bins), MAX_COPIED_BINS), np.float64),
            occupied_bits=np.zeros(n_words + n_words // WORD_BITS + 1, np.int64),
            n_occupied_before=np.empty(n_words, np.uint32),
            original_bins=np.empty(n_rows + 1, np.uint32),
            row_positions=np.zeros(n_rows if self._is_sparse else 0, np.uint32),
            entry_positions=np.empty(n_rows + 1 if self._is_sparse else 0, np.uint32),
            batch_features=np.zeros(LANES, np.int64),
            batch_codes=aligned((max_batch_samples + CANDIDATES_PER_PASS) * LANES, np.uint32),
            batch_constraints=np.zeros(LANES),
            batch_thresholds=np.zeros(LANES),
            candidate_codes=aligned(candidates_size, np.uint32),
            candidate_scores=aligned(candidates_size, np.float64),
            skip_index=make_skip_index(
                columns if parameters.has_random_thresholds else columns[:0]
            ),
            category_keys=np.zeros(n_categories),
            category_bins=np.empty(n_categories, np.uint32),
            category_ranks=np.empty(n_categories, np.uint32),
            category_set=np.empty(n_categories, np.uint32),
            is_in_set=np.zeros(self._max_categories, np.uint8),
            is_missing=np.zeros(len(self._monotonic_cst), np.uint8),
            samples=np.empty(n_rows + 1, np.uint32),
            features=np.empty(n_features, np.int64),
        )

    def _make_output(self, n_outputs: int, n_trees: int) -> DepthwiseOutput:
        n_rows = self._bins.n_rows
        return DepthwiseOutput(
            splits=np.empty(n_trees * n_rows, SPLIT),
            gain_shares=np.empty(n_trees * n_rows, np.float32),
            values=np.empty((max(2, _INITIAL_VALUES // n_outputs), n_outputs)),
            sets=np.empty(_INITIAL_SET_WORDS, np.uint32),
            starts=np.zeros((n_trees + 1, 3), np.int64),
            tree_gains=np.empty(n_trees),
            state=aligned(1, BUILDER_STATE),
            # A node on the frontier has two samples or more, and the last items are scratch.
            frontier=np.empty(n_rows // 2 + 4, FRONTIER_NODE),
            gains=np.empty(n_rows),
            ancestry=np.empty(n_rows if len(self._monotonic_cst) else 0, ANCESTOR),
            pure_leaves=np.empty(n_outputs, np.int64),
        )


def _enlarged(array: NDArray[_Item], needed: int) -> NDArray[_Item]:
    """The array if it has `needed` rows, or else a copy with twice that many."""
    if len(array) >= needed:
        return array
    larger = np.empty((2 * needed, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
