"""One budget of threads, shared by nested ensembles, and a pool that spends it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from threading import Event, Semaphore, Thread, current_thread, main_thread
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_STEPS_PER_THREAD = 200_000  # Starting one takes a tenth of a millisecond.
_STEPS_PER_TASK = 400_000_000  # The more rows share a walk, the less each costs.
_AHEAD = 4  # results a thread that may wait to be taken

_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
_abandoned: ContextVar[tuple[Event, ...]] = ContextVar("abandoned", default=())


@cache
def _usable_cores() -> int:
    """Cores left by affinity and container quotas. Reading them takes longer than a prediction."""
    # joblib's worker processes, and many job schedulers, state their share in this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(), int(share) if share.isdecimal() and int(share) else 1 << 30)


def count_threads(n_jobs: int | None) -> int:
    """Threads for `n_jobs` (None and -1: all cores; -2: all but one), within the budget."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(1, _usable_cores() + 1 + (n_jobs or -1))
    return int(min(n_jobs, _budget.get() or n_jobs))


@contextmanager
def thread_budget(n_threads: int) -> Iterator[None]:
    """Hold every estimator that this thread uses meanwhile to at most `n_threads`."""
    token = _budget.set(n_threads)
    try:
        yield
    finally:
        _budget.reset(token)


def stop_if_cancelled() -> None:
    """For long work in a pool to call now and then: Ctrl-C reaches the main thread only."""
    if any(signal.is_set() for signal in _abandoned.get()):
        raise CancelledError


@contextmanager
def cancelled_by(signal: Event | None) -> Iterator[None]:
    """Meanwhile, `stop_if_cancelled` on this thread heeds a signal from another."""
    token = _abandoned.set(_signals_with(signal))
    try:
        yield
    finally:
        _abandoned.reset(token)


def _signals_with(signal: Event | None) -> tuple[Event, ...]:
    """Work in a nested pool is abandoned with any pool around it."""
    return (*_abandoned.get(), signal) if signal else _abandoned.get()


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Like `map`, on threads, of which the caller is one. Little is done ahead, so memory is flat.

    The others live for one call: there is no thread for a fork to lose or for callers to share.
    """
    if n_threads == 1:
        yield from map(work, items)
        return
    waiting: deque[tuple[Item, Future[Result]]] = deque((item, Future()) for item in items)
    outcomes = deque(outcome for _, outcome in waiting)
    abandoned, room = Event(), Semaphore(_AHEAD * n_threads)
    signals = _signals_with(abandoned)

    def help_out() -> None:
        while room.acquire() and _do_next(work, waiting, signals):
            pass

    others = [Thread(target=help_out, daemon=True) for _ in range(min(n_threads, len(waiting)) - 1)]
    try:
        for thread in others:
            thread.start()
        while outcomes:
            while waiting and not outcomes[0].done() and room.acquire(blocking=False):
                _do_next(work, waiting, signals)
            yield outcomes.popleft().result()
            room.release()
    finally:
        waiting.clear()
        abandoned.set()
        room.release(n_threads)
        for thread in filter(Thread.is_alive, others):
            thread.join()


def _do_next(
    work: Callable[[Item], Result],
    waiting: deque[tuple[Item, Future[Result]]],
    signals: tuple[Event, ...],
) -> bool:
    """Do the next task on this thread alone, and say whether there was one."""
    try:
        item, outcome = waiting.popleft()
    except IndexError:
        return False
    context = copy_context()
    context.run(_budget.set, 1)
    context.run(_abandoned.set, signals)
    try:
        outcome.set_result(context.run(work, item))
    except BaseException as error:
        outcome.set_exception(error)
        if isinstance(error, KeyboardInterrupt) and current_thread() is main_thread():
            raise  # Ctrl-C must not wait for the tasks before this one.
    return True


def row_ranges(n_rows: int, cost_per_row: float, n_threads: int) -> list[tuple[int, int]]:
    """Cut rows into tasks: none too short to be worth a thread, none so long that Ctrl-C waits.

    The cost is in steps of a nanosecond or two.
    """
    cost = int(n_rows * cost_per_row)
    n_threads = min(n_threads, 1 + cost // _STEPS_PER_THREAD)
    n_tasks = min(n_rows, n_threads * (1 + cost // (n_threads * _STEPS_PER_TASK)))
    return [(n_rows * task // n_tasks, n_rows * (task + 1) // n_tasks) for task in range(n_tasks)]


def for_each_range(
    work: Callable[[tuple[int, int]], object],
    n_rows: int,
    cost_per_row: float,
    n_threads: int,
    block: int = 1,
) -> None:
    """Tasks are cut as evenly as can be without adding to the blocks of so many rows."""
    if n_rows * cost_per_row < _STEPS_PER_THREAD:
        work((0, n_rows))
    else:
        n_blocks = -(-n_rows // block)
        blocks = row_ranges(n_blocks, cost_per_row * n_rows / n_blocks, n_threads)
        ranges = [(n_rows * start // n_blocks, n_rows * stop // n_blocks) for start, stop in blocks]
        deque(map_in_order(work, ranges, min(n_threads, len(ranges))), maxlen=0)
