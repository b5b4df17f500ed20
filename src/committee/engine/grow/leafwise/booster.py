"""Gradient boosting's engine as Python sees it: rounds in, trees out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.grow.leafwise.losses import Objective
from committee.engine.grow.leafwise.records import (
    LEAF,
    SCALE,
    SEAT,
    Crew,
    Desk,
    Harvest,
    Job,
    LeafwiseParameters,
    Lens,
    Worker,
)
from committee.engine.grow.leafwise.rounds import take_part
from committee.engine.histogram.category_order import MAX_RANKS
from committee.engine.histogram.layout import BIN_STRIDE, make_layout
from committee.engine.histogram.rowwise import make_rowwise_bins
from committee.engine.runtime.barrier import make_barrier, worker_threads
from committee.engine.runtime.jit import UncheckedCall, aligned
from committee.engine.runtime.row_blocks import ROW_BLOCK, room_for_sums, row_range
from committee.engine.runtime.simd import LANES, padded
from committee.engine.tree.category_sets import max_set_words
from committee.engine.tree.splits import SPLIT
from committee.engine.tree.trees import Trees

_HISTOGRAM_BYTES = 1 << 29  # for all crews; beyond it, some histograms are made twice
_HARVEST_BYTES = 1 << 22
_CELLS_PER_THREAD = 20_000  # of the table and one histogram; less is not worth a thread
_CELLS_PER_CREW_THREAD = 50_000  # which also waits at barriers
_ROWS_PER_BIN = 12  # a thread; with fewer, merging histograms costs more than sharing rows saves


class Booster:
    """Grows a tree for each output in each round, and keeps `objective.raw` up to date."""

    def __init__(
        self,
        bins: Bins,
        objective: Objective,
        rules: LeafwiseParameters,
        monotone: NDArray[np.int8],
        n_threads: int,
    ) -> None:
        self._bins, self._n_outputs = bins, len(objective.raw)
        self._rules = rules._replace(
            max_leaves=max(
                2,
                min(
                    rules.max_leaves,
                    bins.n_rows // rules.min_leaf_rows,
                    2 ** min(rules.max_depth, 62),
                ),
            )
        )
        n_crews, crew_size, by_rows = _divide_work(bins, self._n_outputs, n_threads)
        self._layout = make_layout(bins, 1 if by_rows else crew_size)
        lists = make_rowwise_bins(bins, self._layout, n_threads)
        self.harvest, self._barrier = self._make_harvest(), make_barrier()
        self._signs = (
            np.append(monotone, 0.0)[self._layout.features]
            if len(monotone)
            else np.empty((0, LANES))
        )
        shared = Job(bins, self._layout, lists, self._rules), objective, self.harvest, self._barrier
        self._arguments = []
        for crew_number in range(n_crews):
            crew = self._make_crew(n_crews, crew_size, by_rows)
            for rank in range(crew_size):
                seat = _make_seat(bins.n_rows, crew_number, n_crews, rank, crew_size, by_rows)
                worker = Worker(crew, self._make_desk(seat, crew), self._make_lens())
                self._arguments.append((*shared, worker))
        self._gathered: list[Trees] = []
        self._n_waiting, self._lead = 0, UncheckedCall(take_part)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the team at hand for `grow_round`."""
        with worker_threads(
            self._barrier, len(self._arguments), lambda thread: take_part(*self._arguments[thread])
        ):
            yield

    def grow_round(self, key: int) -> slice:
        """Returns the round's rows in `harvest`, which hold until the next round."""
        if self._n_waiting == len(self.harvest.sizes):
            self.new_trees()
        first = self._n_waiting
        self.harvest.plan[0], self.harvest.plan[1] = first, key
        self._lead(*self._arguments[0])
        self._n_waiting += self._n_outputs
        return slice(first, self._n_waiting)

    def new_trees(self) -> Trees:
        """The trees grown since the last were gathered."""
        count, harvest = self._n_waiting, self.harvest
        n_splits, n_words = harvest.sizes[:count].T

        def leading(array: NDArray[Any], sizes: NDArray[np.int64]) -> NDArray[Any]:
            width = sizes.max()
            return array[:count, :width][np.arange(width) < sizes[:, None]]

        gains, owners = leading(harvest.gains, n_splits), np.repeat(np.arange(count), n_splits)
        totals = np.bincount(owners, gains, count).astype(np.float64)
        starts = np.zeros((count + 1, 3), np.int64)
        np.cumsum(np.column_stack([n_splits, n_splits + 1, n_words]), axis=0, out=starts[1:])
        trees = Trees(
            leading(harvest.splits, n_splits),
            (gains / np.maximum(totals[owners], 1e-300)).astype(np.float32),
            leading(harvest.values, n_splits + 1)[:, None],
            leading(harvest.sets, n_words),
            starts,
            totals,
            np.full(count, float(self._bins.n_rows)),
            len(self._bins.columns),
        )
        self._gathered.append(trees)
        self._n_waiting = 0
        return trees

    def all_trees(self) -> list[Trees]:
        if self._n_waiting:
            self.new_trees()
        return self._gathered

    def _make_harvest(self) -> Harvest:
        n_leaves, n_outputs, columns = self._rules.max_leaves, self._n_outputs, self._bins.columns
        last_edges = self._bins.edges[columns["first_edge"] + columns["n_codes"] - 2]
        n_levels = int(last_edges[columns["categorical"] > 0].max(initial=0)) + 1
        n_words = n_leaves * min(max_set_words(n_levels), int(columns["n_codes"].max()) + 10)
        n_trees = n_outputs * int(
            np.clip(_HARVEST_BYTES // (n_outputs * (40 * n_leaves + 4 * n_words)), 1, 256)
        )
        deferred = self._rules.deferred
        return Harvest(
            plan=np.zeros(2, np.int64),
            sizes=np.zeros((n_trees, 2), np.int64),
            splits=np.empty((n_trees, n_leaves), SPLIT),
            gains=np.empty((n_trees, n_leaves)),
            values=np.empty((n_trees, n_leaves)),
            sets=np.empty((n_trees, n_words), np.uint32),
            losses=np.empty(n_trees),
            row_leaves=np.empty(self._bins.n_rows * deferred, np.int32),
        )

    def _make_crew(self, n_crews: int, crew_size: int, by_rows: bool) -> Crew:
        size, n_rows = self._layout.size, self._bins.n_rows
        n_slots = max(3, min(self._rules.max_leaves, _HISTOGRAM_BYTES // (8 * size * n_crews)))
        return Crew(
            barrier=self._barrier if n_crews == 1 else make_barrier(),
            pairs=aligned(2 * padded(n_rows), np.int64),
            block_sums=room_for_sums(n_rows, 4),
            histograms=aligned((n_slots, size), np.int64, np.empty),
            partials=aligned(((crew_size - 1) * by_rows, size), np.int64, np.empty),
            proposals=np.zeros((2, crew_size, 2), LEAF),
        )

    def _make_desk(self, seat: NDArray[Any], crew: Crew) -> Desk:
        n_rows = int((seat["stop"] - seat["start"])[0]) if seat["by_rows"][0] else self._bins.n_rows
        return Desk(
            seat=seat,
            scale=aligned(1, SCALE),
            answered=aligned(8, np.int64),
            leaves=aligned(self._rules.max_leaves + 2, LEAF),
            family=aligned(3, LEAF),
            free_slots=aligned(len(crew.histograms), np.int64),
            rows=aligned(padded(n_rows), np.uint32),
            spill=aligned(padded(n_rows), np.uint32),
            codes=aligned(padded(n_rows), np.uint32),
            sides=aligned(max(256, int(self._bins.columns["n_codes"].max())), np.uint8),
        )

    def _make_lens(self) -> Lens:
        groups = self._layout.lane_groups
        n_levels = padded(int((groups["n_bins"] * groups["categorical"]).max()))
        return Lens(
            signs=self._signs,
            tried=np.ones((2, len(self._bins.columns)), np.uint8),
            lanes=aligned(2 * LANES, np.float64),
            ranked=aligned((MAX_RANKS + 1) * BIN_STRIDE, np.int64),
            level_keys=aligned(n_levels, np.float64),
            level_codes=aligned(n_levels, np.uint32),
            level_ranks=aligned(n_levels, np.uint32),
        )


def _divide_work(bins: Bins, n_outputs: int, n_threads: int) -> tuple[int, int, bool]:
    """How many crews, of what size, and whether a crew divides the rows or the columns.

    Any choice gives the same trees. A tree a thread needs no barriers, so it comes first.
    """
    n_rows, n_columns, n_bins = bins.n_rows, len(bins.columns), int(bins.columns["n_codes"].sum())
    work = n_rows * (n_columns + 8) + 30 * n_bins
    n_threads = max(1, min(n_threads, n_outputs * work // _CELLS_PER_THREAD))
    crew_size = max(1, min(n_threads, work // _CELLS_PER_CREW_THREAD))
    n_crews = min(n_outputs, n_threads)
    if n_outputs / -(-n_outputs // n_crews) >= 0.8 * crew_size:
        return n_crews, 1, False
    by_rows = n_columns < 2 * crew_size or n_rows >= _ROWS_PER_BIN * n_bins * (crew_size - 1) / 2
    return 1, min(crew_size, -(-n_rows // ROW_BLOCK)) if by_rows else crew_size, by_rows


def _make_seat(
    n_rows: int, crew: int, n_crews: int, rank: int, crew_size: int, by_rows: bool
) -> NDArray[Any]:
    share = partial(row_range, n_rows)
    thread, n_threads = crew * crew_size + rank, n_crews * crew_size
    seat = aligned(1, SEAT)
    place = thread, n_threads, rank, crew_size, crew, n_crews, by_rows
    seat[0] = (*place, *share(rank, crew_size), *share(thread, n_threads), 0, 0, 0, 0, 0, 0)
    return seat
