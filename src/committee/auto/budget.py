"""How much work a search may do: so many nominal seconds, or whatever fits before a deadline."""

import time
from contextlib import suppress
from itertools import count
from typing import Protocol

import numpy as np

from committee.auto.candidate import Candidate, TableShape
from committee.auto.context import SearchContext
from committee.auto.selection import selection_cost
from committee.auto.trials import OutOfTime, Step
from committee.auto.variants import original_name
from committee.engine.runtime.arrays import ceil_div

# Estimates count on no speed-up from any more threads than these.
MAX_USEFUL_THREADS = 4
_THREAD_SCALING_EXPONENT = 0.8  # One fit's speed grows as this power of its threads.

_SECONDS_PER_ROOT_OF_SIZE = 0.05
_ROW_OVERHEAD_VALUES = 10  # A row counts as this many values besides its own.
_MIN_DEFAULT_SECONDS = 3
# A tiny table stays quick. Between these numbers of rows, the default grows by this factor.
_TINY_TABLE_ROWS = (300, 600)
_FULL_DEFAULT_FACTOR = 3
_MAX_DEFAULT_SECONDS = 600
_MIN_FIRST_STAGE_FITS = 8  # The default pays for this many, even beyond its maximum.

_SAFETY_FACTOR = 1.25  # A stage may take this many times as long as its estimate.
_UNTIMED_SAFETY_FACTOR = 1.5  # This one applies as well to a candidate that has not run yet.
_PRIOR_SECONDS = 0.02  # The clock is taken to have matched the estimates for this long.


def default_seconds(shape: TableShape, first: Candidate) -> float:
    """The nominal seconds of a fit with no time budget. They grow with the root of its size."""
    size = shape.n_rows * (_ROW_OVERHEAD_VALUES + shape.values_per_row) * shape.trees_per_round**0.5
    factor = np.interp(shape.n_rows, _TINY_TABLE_ROWS, (1, _FULL_DEFAULT_FACTOR))
    seconds = min(factor * _SECONDS_PER_ROOT_OF_SIZE * np.sqrt(size), _MAX_DEFAULT_SECONDS)
    return max(seconds, _MIN_DEFAULT_SECONDS, _MIN_FIRST_STAGE_FITS * first.cost(0, shape.n_rows))


def is_tiny(shape: TableShape) -> bool:
    """Whether a fit with no time budget stops at the portfolio, without variants or repetitions."""
    return shape.n_rows <= _TINY_TABLE_ROWS[0]


class SearchBudget(Protocol):
    """`n_members` counts the trials that have begun, all of which must be blended in the end."""

    def affords(self, step: Step, n_members: int) -> bool:
        """Whether the step fits into what is left."""

    def spend(self, step: Step, n_members: int) -> None:
        """Take the step, and account for it."""


class ComputeBudget:
    """Nominal seconds to spend. No clock is read, so a fit is the same on any machine."""

    def __init__(self, seconds: float) -> None:
        self._seconds_left = seconds

    def affords(self, step: Step, n_members: int) -> bool:
        return step.cost() <= self._seconds_left

    def spend(self, step: Step, n_members: int) -> None:
        self._seconds_left -= step.cost()
        step.advance(lambda: None)


class Deadline:
    """A moment by which the stages, and the blending that follows them, must be over.

    Time that goes on compiling or loading kernels, here or on a cluster, puts that moment off.
    A slowdown here is the number of seconds on the clock that one nominal second takes.
    """

    def __init__(self, moment: float, context: SearchContext) -> None:
        self._moment = moment
        self._context = context
        self._last_slowdowns: dict[str, float] = {}  # They go by the candidate's name.
        self._nominal_seconds = _PRIOR_SECONDS
        self._measured_seconds = _PRIOR_SECONDS
        self._remote_compile_seconds = 0.0

    def affords(self, step: Step, n_members: int) -> bool:
        untimed = _UNTIMED_SAFETY_FACTOR * self._mean_slowdown()
        slowdown = self._last_slowdowns.get(original_name(step.candidate.name), untimed)
        needed = _SAFETY_FACTOR * slowdown * self._nominal_wall_time(step)
        return needed <= self._seconds_left(n_members)

    def spend(self, step: Step, n_members: int) -> None:
        """A stage that turns out too long is given up between folds, unless it is the first."""
        is_first = not self._last_slowdowns
        n_checks = count()
        timer = self._context.compile_timer
        timer_at_start = timer.seconds

        def remote_compile_seconds() -> float:
            """Workers may be threads of this process, which the timer has counted already."""
            counted = timer.seconds - timer_at_start
            return max(self._context.executor.warm_up_seconds - counted, 0)

        def check_time() -> None:
            needed = 0.0
            if step.candidate.is_extra:
                elapsed = self._now() - started - remote_compile_seconds()
                needed = self._seconds_to_finish(elapsed, n_earlier_checks=next(n_checks))
            if not is_first and self._seconds_left(n_members) + remote_compile_seconds() < needed:
                raise OutOfTime

        started = self._now()
        nominal = self._nominal_wall_time(step)
        with suppress(OutOfTime):
            step.advance(check_time)
        self._remote_compile_seconds += remote_compile_seconds()
        if step.candidate.is_extra:  # It had no estimate, so its time says nothing of the others'.
            return
        measured = max(self._now() - started, 0)
        self._last_slowdowns[original_name(step.candidate.name)] = measured / nominal
        self._nominal_seconds += nominal
        self._measured_seconds += measured

    def _seconds_to_finish(self, elapsed: float, n_earlier_checks: int) -> float:
        """The time that a stage's remaining fits need, at the pace of those that have ended."""
        n_threads = self._context.executor.n_threads
        n_ended = n_earlier_checks // n_threads
        n_left = ceil_div(len(self._context.train_sets), n_threads) - n_ended
        return elapsed / n_ended * n_left if n_ended else 0.0

    def _now(self) -> float:
        """The time on a clock that stands still while kernels are compiled."""
        compile_seconds = self._context.compile_timer.seconds + self._remote_compile_seconds
        return time.perf_counter() - compile_seconds

    def _mean_slowdown(self) -> float:
        return self._measured_seconds / self._nominal_seconds

    def _nominal_wall_time(self, step: Step) -> float:
        """The nominal seconds of the step, when it is spread over the threads."""
        n_fits = len(self._context.train_sets)
        n_threads = self._context.executor.n_threads
        if n_fits == 1 and step.candidate.is_multithreaded:
            return step.cost() / min(n_threads, MAX_USEFUL_THREADS) ** _THREAD_SCALING_EXPONENT
        return step.cost() / n_fits * ceil_div(n_fits, n_threads)

    def _seconds_left(self, n_members: int) -> float:
        """The time for stages, after a reserve for selecting among these members and one more."""
        reserve = max(self._mean_slowdown(), 1) * selection_cost(self._context, n_members + 1)
        return self._moment - self._now() - reserve
