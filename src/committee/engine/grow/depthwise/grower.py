"""The deep grower as Python sees it."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins, codes_by_row
from committee.engine.grow.depthwise.batch_search import MOST_LINES
from committee.engine.grow.depthwise.growth import grow_trees
from committee.engine.grow.depthwise.histogram_search import MOST_COPIED
from committee.engine.grow.depthwise.random_cuts import ladders_of
from committee.engine.grow.depthwise.records import (
    MOST_BATCH_ROWS,
    NODE,
    PENDING,
    PLANE,
    PROGRESS,
    DepthwiseParameters,
    Grove,
    Lot,
    Room,
)
from committee.engine.grow.depthwise.set_search import RANKED_STRIDE
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.jit import UncheckedCall, aligned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.partition import order_by_class
from committee.engine.runtime.simd import LANES, padded
from committee.engine.runtime.threads import stop_if_cancelled
from committee.engine.tree.category_sets import max_set_words
from committee.engine.tree.splits import SPLIT, copy_records
from committee.engine.tree.trees import Trees

_MOST_CELLS = 1 << 25  # Beyond this many, even an exact search merges neighbouring values.
_LOT_TYPES = np.int64, np.float64, np.float64, np.int64, np.uint32, np.int32, np.float64
_NO_CODES = np.empty((0, 0), np.uint32)
_NO_LABELS, _NO_TARGETS = np.empty(0, np.int32), np.empty((0, 0))


class DepthwiseGrower:
    """Grows trees on one binned table, from any number of threads at once."""

    def __init__(self, bins: Bins, monotone: NDArray[np.int8]) -> None:
        self._bins, self._monotone = bins, monotone
        self._own, self._lock = threading.local(), threading.Lock()
        self._ordered = _NO_LABELS, np.arange(bins.n_rows, dtype=np.uint32)
        self._codes_by_row: Codes | None = None
        self._grow_trees = UncheckedCall(grow_trees)
        columns = bins.columns
        self._most_codes = int(columns["n_codes"].max())
        self._most_levels = int((columns["n_codes"] * columns["categorical"]).max())

    def grow(
        self,
        target: NDArray[Any],
        n_outputs: int,
        weights: NDArray[np.float64],
        columns: NDArray[np.int64],
        rules: DepthwiseParameters,
        seeds: NDArray[np.int64],
    ) -> Trees:
        """Grow a tree a seed; see `Lot`. `target` holds int32 class codes, or rows by targets."""
        labels, targets = (target, _NO_TARGETS) if target.ndim == 1 else (_NO_LABELS, target)
        totals, n_columns = weights.sum(axis=1), len(self._bins.columns)
        if not totals.all():
            raise ValueError("Every row of a tree's sample has the weight zero.")
        in_blocks = rules.max_bins and rules.n_tried == columns.shape[1] == n_columns
        in_blocks = in_blocks and len(columns) == 1 and (columns[0] == np.arange(n_columns)).all()
        by_row = self._by_row() if in_blocks and not len(self._monotone) else _NO_CODES
        order = self._order(labels, n_outputs)
        given = seeds, weights, totals, columns, order, labels, targets
        lot = Lot._make([*map(read_only, given, _LOT_TYPES), by_row, self._monotone])
        room, grove = self._buffers(
            rules, n_outputs, targets.shape[1], columns.shape[1], len(seeds)
        )
        grove.progress.view(np.uint8).fill(0)
        while not self._grow_trees(self._bins, lot, rules, room, grove):
            stop_if_cancelled()
            self._own.grove = grove = self._with_more_room(grove)
        starts = grove.starts[: len(seeds) + 1].copy()
        splits, values, sets = map(slice, starts[-1].tolist())
        return Trees.unchecked(
            splits=copy_records(grove.splits[splits]),
            gain_shares=grove.gain_shares[splits].copy(),
            values=grove.values[values].copy(),
            sets=grove.sets[sets].copy(),
            starts=starts,
            gains=grove.tree_gains[: len(seeds)].copy(),
            weights=totals,
            n_columns=n_columns,
        )

    def _with_more_room(self, grove: Grove) -> Grove:
        progress = grove.progress[0]
        _, n_values, n_words = grove.starts[progress["tree"]]
        n_words += progress["n_words"] + 2 * max_set_words(self._most_levels)
        values = _enlarged(grove.values, n_values + progress["n_values"] + 2)
        return grove._replace(values=values, sets=_enlarged(grove.sets, n_words))

    def _order(self, labels: NDArray[np.int32], n_classes: int) -> Codes:
        known, order = self._ordered
        if len(labels) and labels is not known:
            self._ordered = _, order = labels, order_by_class(labels, n_classes)
        return order

    def _by_row(self) -> Codes:
        with self._lock:
            if self._codes_by_row is None:
                self._codes_by_row = (
                    codes_by_row(self._bins) if self._bins.columns["width"].all() else _NO_CODES
                )
            return self._codes_by_row

    def _buffers(
        self,
        rules: DepthwiseParameters,
        n_outputs: int,
        n_targets: int,
        n_columns: int,
        n_trees: int,
    ) -> tuple[Room, Grove]:
        """This thread's, made once: fresh pages cost more than a small tree."""
        own, shape = self._own, (rules.random_cuts, rules.max_bins, n_outputs, n_targets, n_columns)
        if getattr(own, "shape", None) != shape or len(own.grove.tree_gains) < n_trees:
            own.shape, own.grove = shape, self._grove(n_outputs, n_trees)
            own.room = self._room(rules, n_outputs + 2, n_targets, n_columns)
        return own.room, own.grove

    def _room(
        self, rules: DepthwiseParameters, n_planes: int, n_targets: int, n_columns: int
    ) -> Room:
        n_rows, n_levels = self._bins.n_rows, padded(self._most_levels)
        n_bins = max(min(rules.max_bins or 2 * n_rows + 32, _MOST_CELLS // n_planes), n_levels, 32)
        is_sparse = not self._bins.columns["width"].all()
        n_words = self._most_codes // 64 + 1
        node = aligned(1, NODE)
        node["most_bins"], node["has_categories"] = n_bins, self._most_levels > 0
        return Room(
            node=node,
            planes=np.zeros(n_planes, PLANE),
            amounts=np.empty((n_targets + 2) * n_rows + LANES),
            codes=aligned(padded(n_rows), np.uint32),
            positions=np.zeros(n_rows * is_sparse, np.uint32),
            entries=np.empty((n_rows + 1) * is_sparse, np.uint32),
            places=aligned(padded(n_rows), np.uint32),
            cells=aligned(
                n_planes * max(n_bins + RANKED_STRIDE + 2 * LANES, (MOST_LINES + 1) * LANES)
                + padded(n_bins),
                np.float64,
            ),
            pairs=aligned(2 * max(padded(n_bins), MOST_COPIED), np.float64),
            keys=aligned(
                LANES * (4 + (n_rows if rules.random_cuts else MOST_BATCH_ROWS)), np.uint32
            ),
            batch=np.zeros(LANES, np.int64),
            signs=np.zeros(LANES),
            cuts=aligned((MOST_LINES + 1) * LANES, np.uint32),
            scores=aligned((MOST_LINES + 1) * LANES, np.float64),
            thresholds=np.zeros(LANES),
            ladders=ladders_of(self._bins.columns if rules.random_cuts else self._bins.columns[:0]),
            marks=np.zeros(n_words + n_words // 64 + 1, np.int64),
            marks_before=np.empty(n_words, np.uint32),
            offsets=np.empty(n_rows + 1, np.uint32),
            level_keys=np.zeros(n_levels),
            level_bins=np.empty(n_levels, np.uint32),
            level_ranks=np.empty(n_levels, np.uint32),
            listed=np.empty(n_levels, np.uint32),
            sides=np.zeros(self._most_levels, np.uint8),
            rows=np.empty(n_rows + 1, np.uint32),
            features=np.empty(n_columns, np.int64),
        )

    def _grove(self, n_outputs: int, n_trees: int) -> Grove:
        n_rows = self._bins.n_rows
        return Grove(
            splits=np.empty(n_trees * n_rows, SPLIT),
            gain_shares=np.empty(n_trees * n_rows, np.float32),
            values=np.empty((max(2, 8192 // n_outputs), n_outputs)),
            sets=np.empty(4096, np.uint32),
            starts=np.zeros((n_trees + 1, 3), np.int64),
            tree_gains=np.empty(n_trees),
            progress=aligned(1, PROGRESS),
            pending=np.empty(n_rows // 2 + 4, PENDING),
            gains=np.empty(n_rows),
            pure_values=np.empty(n_outputs, np.int64),
        )


def _enlarged(array: NDArray[Any], needed: int) -> NDArray[Any]:
    return array if len(array) >= needed else np.resize(array, (2 * needed, *array.shape[1:]))
