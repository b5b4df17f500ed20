"""The stump as Python sees it."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import bin_table
from committee.engine.grow.stump.branches import WEIGHTS, branch_out
from committee.engine.grow.stump.coarse import coarsen
from committee.engine.grow.stump.planes import N_UNIT_SUMS, choose_units, fill_planes
from committee.engine.grow.stump.records import (
    BEST,
    LEFT,
    MISSING,
    RIGHT,
    VALUES,
    Desks,
    Job,
    Sample,
    Search,
)
from committee.engine.grow.stump.search import find_split
from committee.engine.histogram.layout import make_layout
from committee.engine.histogram.rowwise import make_rowwise_bins
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import UncheckedCall, aligned, device_function, kernel
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.row_blocks import ROW_BLOCK, room_for_sums
from committee.engine.runtime.simd import LANES, padded
from committee.engine.runtime.team import current_team, run_task, team_size
from committee.engine.tree.category_sets import max_set_words, store_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT, SPLIT
from committee.engine.tree.trees import Tree

_WORDS_PER_THREAD = 8000  # of row lists; fewer do not repay the barriers
_TAME_WEIGHTS = 1e-6, 1e9  # in all
_NO_SETS = np.empty(0, np.uint32)
_GAIN_SHARES = read_only(np.array([0, 1], np.float32))


@device_function
def _take_part(barrier: Barrier, thread: int, task: tuple[Job, Sample]) -> None:
    job, sample = task
    units = choose_units(barrier, thread, sample, job.search.block_sums)
    fill_planes(barrier, thread, job, sample, units)
    wait(barrier, team_size(barrier))
    find_split(barrier, thread, job, sample, units)
    branch_out(barrier, thread, job, sample, units.mean)


@kernel
def _grow_stump(
    barrier: Barrier, thread: int, job: Job, classify: bool, y: Floats, weight: Floats
) -> None:
    run_task(barrier, thread, _take_part, (job, Sample(classify, y, weight)))


class StumpGrower:
    """Fits stumps to one table, from any number of threads at once."""

    def __init__(self, numbers: Any, n_levels: NDArray[np.int32], n_threads: int) -> None:
        self._ranks = bin_table(numbers, n_levels, n_threads, between=False)
        coarse, self._inside = coarsen(self._ranks, n_threads)
        self._layout = make_layout(coarse)
        self._lists = make_rowwise_bins(coarse, self._layout, n_threads)
        self._is_categorical = (n_levels > 0).tolist()
        # Each thread clears and merges histograms of its own, which its rows must outweigh.
        n_words = len(self._lists.words) + self._ranks.n_rows
        self._most_threads = 1 + n_words // (_WORDS_PER_THREAD + self._layout.size // 4)
        self._own, self._grow_stump = threading.local(), UncheckedCall(_grow_stump)

    def grow(
        self, target: NDArray[Any], n_outputs: int, weight: Floats, columns: Any, n_threads: int
    ) -> tuple[Tree, Floats]:
        """A stump, and until the next is grown each row's class or value.

        `target` holds class codes, or one column of values. Threads are those of a `Team`.
        """
        classify, weight = target.ndim == 1, read_only(weight, np.float64)
        team = current_team(min(n_threads, self._most_threads))
        job = self._job(n_outputs if classify else 2, team.size, columns)
        team.run(self._grow_stump, job, classify, self._as_floats(target), weight)
        _, feature, cut, threshold, *_ = job.desks.bests.item(0)
        values = job.desks.lines[0, VALUES, :n_outputs]
        weights = values[0, WEIGHTS:].tolist()[:3]
        if not _TAME_WEIGHTS[0] < sum(weights) < _TAME_WEIGHTS[1]:
            # Multiplied by the target, they may have left the range of floats.
            tame = np.ldexp(weight, -math.frexp(weight.max())[1])
            if not np.array_equal(tame, weight):
                stump, output = self.grow(target, n_outputs, tame, columns, n_threads)
                return stump._replace(weight=sum(weights)), output
        splits, sets = self._splits(feature, cut, threshold, weights)
        shares, gain = _GAIN_SHARES[: len(splits)], float(feature >= 0)
        stump = Tree(splits, shares, values[:, :3].T.copy(), sets, gain, sum(weights))
        return stump, job.search.output[: len(weight)]

    def _as_floats(self, target: NDArray[Any]) -> Floats:
        """Class codes are converted once for all rounds."""
        own = self._own
        if getattr(own, "target", None) is not target:
            own.target, own.y = target, read_only(target.ravel(), np.float64)
        return own.y

    def _splits(
        self, feature: int, cut: int, threshold: float, weights: list[float]
    ) -> tuple[Any, Any]:
        """Missing against present, and below that the cut or the one category."""
        if feature < 0:
            return np.empty(0, SPLIT), _NO_SETS
        test = feature << FLAG_BITS | MISSING_RIGHT
        present = weights[LEFT] + weights[RIGHT]
        sets = _NO_SETS
        gaps = (np.inf, 1, ~MISSING, test, present / sum(weights))
        if self._is_categorical[feature]:
            sets = np.empty(max_set_words(cut), np.uint32)
            sets = sets[: store_set(sets, np.array([cut - 1], np.uint32))]
            threshold, test = 0.0, test | IS_SET
        sides = (threshold, ~LEFT, ~RIGHT, test, weights[LEFT] / present)
        return np.array([gaps, sides], SPLIT), sets

    def _job(self, n_planes: int, n_threads: int, columns: Any) -> Job:
        """The calling thread's, made once."""
        own = self._own
        if getattr(own, "shape", None) != (n_planes, n_threads):
            own.shape = n_planes, n_threads
            shared = self._ranks, self._layout, self._lists, self._inside
            own.job = Job(*shared, self._search(n_planes), self._desks(n_planes, n_threads))
        own.job.search.allowed.fill(columns is None)
        if columns is not None:
            own.job.search.allowed[columns] = 1
        return own.job

    def _search(self, n_planes: int) -> Search:
        n_rows, n_groups = self._ranks.n_rows, len(self._layout.lane_groups)
        return Search(
            allowed=np.empty(len(self._ranks.columns), np.uint8),
            bounds=aligned(self._layout.size // 2, np.float64),
            bases=aligned((n_groups, LANES), np.float64),
            wholes=aligned((n_groups, n_planes, LANES), np.float64),
            block_sums=room_for_sums(n_rows, N_UNIT_SUMS + 3 * n_planes),
            output=aligned(padded(n_rows), np.float64),
        )

    def _desks(self, n_planes: int, n_threads: int) -> Desks:
        return Desks(
            planes=aligned((n_threads, n_planes, self._layout.size), np.int64),
            bests=aligned((n_threads, 4), BEST),
            lines=aligned((n_threads, 3, n_planes, LANES), np.float64),
            pairs=aligned((n_threads, 2 * ROW_BLOCK), np.int64),
            codes=aligned((n_threads, ROW_BLOCK), np.uint32),
        )
