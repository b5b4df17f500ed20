"""The threads that run a fit's rounds, whose number follows the cores that they get."""

from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.grow.leafwise.allocation import LeafwiseDivision, divide_work, make_workers
from committee.engine.grow.leafwise.handover import hand_over
from committee.engine.grow.leafwise.objective import Objective
from committee.engine.grow.leafwise.rounds import boosting_kernel, make_progress
from committee.engine.grow.leafwise.state import (
    LeafwiseInputs,
    LeafwiseParameters,
    LeafwiseTreeBuffer,
    LeafwiseWorker,
)
from committee.engine.histogram.layout import make_layout
from committee.engine.histogram.rowwise import make_rowwise_bins
from committee.engine.runtime.barrier import make_barrier
from committee.engine.runtime.jit import UncheckedCall
from committee.engine.runtime.system import to_ticks
from committee.engine.runtime.threads import stop_if_cancelled
from committee.engine.runtime.workers import WorkerThreads, allowed_team_size

_SUSPEND_TICKS = to_ticks(0.2)  # A long round returns to Python this often, for Ctrl-C.


class LeafwiseThreads:
    """Runs `boosting_kernel` on up to `max_threads` threads, which start with the first round."""

    def __init__(
        self,
        bins: Bins,
        objective: Objective,
        parameters: LeafwiseParameters,
        monotonic_signs: NDArray[np.int8],
        buffer: LeafwiseTreeBuffer,
        max_threads: int,
    ) -> None:
        self._bins = bins
        self._objective = objective
        self._monotonic_signs = monotonic_signs
        self._buffer = buffer
        self._max_threads = max_threads
        # Beside other work a team alternates between two sizes, so both layouts are kept.
        self._inputs_for = lru_cache(maxsize=2)(
            partial(_make_inputs, bins, parameters, max_threads)
        )
        self._kernel = UncheckedCall(boosting_kernel)
        self._progress = make_progress(max_threads)
        self._divided_for: tuple[int, int] | None = None  # The numbers of outputs and of threads.
        self._division: LeafwiseDivision | None = None
        self._workers: list[LeafwiseWorker] = []
        self._threads: WorkerThreads | None = None

    def run_round(self) -> None:
        """Grow the round that the buffer's `next_round` describes."""
        self._divide(len(self._objective.raw), allowed_team_size(self._max_threads))
        while not self._run_until_suspended():
            stop_if_cancelled()
            # Threads that each have trees of their own seldom wait, and so finish the round.
            if self._workers[0].workspace.thread[0]["n_teams"] == 1:
                self._resize_in_mid_tree()

    def stop(self) -> None:
        """End the worker threads. A later round would start new ones."""
        threads = self._threads
        self._threads = self._division = self._divided_for = None
        if threads is not None:
            threads.stop()

    def _run_until_suspended(self) -> bool:
        """Return whether the round is finished."""
        if self._threads is None:
            return self._kernel(*self._leader_arguments)
        return self._threads.run(self._kernel, *self._leader_arguments)

    def _resize_in_mid_tree(self) -> None:
        n_threads = allowed_team_size(self._max_threads)
        if self._divided_for is None or n_threads == self._divided_for[1]:
            return
        old = self._workers
        self._divide(1, n_threads)  # All threads must share the one tree that is half grown.
        if self._workers is not old:
            hand_over(old, self._workers, self._leader_arguments[0])
            self._progress[1:] = self._progress[0]

    def _divide(self, n_outputs: int, n_threads: int) -> None:
        """Replace the threads and their memory, unless they suit these numbers as they are."""
        if self._divided_for == (n_outputs, n_threads):
            return
        division = divide_work(self._bins, n_outputs, n_threads)
        if division != self._division:
            self.stop()
            self._start(division)
        self._divided_for = n_outputs, n_threads

    def _start(self, division: LeafwiseDivision) -> None:
        inputs = self._inputs_for(1 if division.by_rows else division.team_size)
        barrier = make_barrier()
        self._workers = make_workers(inputs, division, self._monotonic_signs, barrier)
        shared = inputs, self._objective, self._buffer, barrier, self._progress, _SUSPEND_TICKS
        arguments = [(*shared, worker) for worker in self._workers]
        self._leader_arguments = arguments[0]
        self._division = division
        if len(arguments) > 1:
            self._threads = WorkerThreads(
                barrier, len(arguments), lambda thread: boosting_kernel(*arguments[thread])
            )


def _make_inputs(
    bins: Bins, parameters: LeafwiseParameters, max_threads: int, n_owners: int
) -> LeafwiseInputs:
    layout = make_layout(bins, n_owners)
    rowwise = make_rowwise_bins(bins, layout, allowed_team_size(max_threads))
    return LeafwiseInputs(bins, layout, rowwise, parameters)
