"""The engine's pool of threads, and the cancelling of work that runs in it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Semaphore, Thread, current_thread, main_thread
from typing import TypeVar

from committee.engine.runtime.arrays import ceil_div

Item = TypeVar("Item")
Result = TypeVar("Result")

# Costs are counted in steps of a nanosecond or two.
_MIN_STEPS_PER_THREAD = 200_000  # Starting a thread takes a tenth of a millisecond.
_MAX_STEPS_PER_TASK = 200_000_000  # Long tasks cost less per row, but Ctrl-C waits for them.
_MAX_PENDING_PER_THREAD = 4  # Results that may wait for the caller to take them.

# The threads that the running task may use, if it is held to any. See `parallel.budget`.
current_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
# There is an event for each enclosing pool, since cancelling a pool cancels those inside it.
_cancel_events: ContextVar[tuple[Event, ...]] = ContextVar("cancel_events", default=())


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if the running task's result is no longer wanted.

    Long tasks call this now and then, because Ctrl-C reaches only the main thread.
    """
    if any(event.is_set() for event in _cancel_events.get()):
        raise CancelledError


@contextmanager
def cancelled_by(event: Event) -> Iterator[None]:
    """In this block, `stop_if_cancelled` raises once another thread has set `event`."""
    token = _cancel_events.set((*_cancel_events.get(), event))
    try:
        yield
    finally:
        _cancel_events.reset(token)


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Like `map`, on threads, of which the caller is one. Few results are computed ahead.

    The other threads live for one call, so a fork loses none and callers share none.
    """
    if n_threads == 1:
        for item in items:
            stop_if_cancelled()
            yield work(item)
        return
    waiting: deque[tuple[Item, Future[Result]]] = deque((item, Future()) for item in items)
    futures = deque(future for _, future in waiting)
    free_slots = Semaphore(_MAX_PENDING_PER_THREAD * n_threads)
    cancelled = Event()
    cancel_events = (*_cancel_events.get(), cancelled)

    def run_worker() -> None:
        while free_slots.acquire() and _run_next(work, waiting, cancel_events):
            pass

    n_workers = min(n_threads, len(waiting)) - 1
    workers = [Thread(target=run_worker, daemon=True) for _ in range(n_workers)]
    try:
        for worker in workers:
            worker.start()
        while futures:
            while waiting and not futures[0].done() and free_slots.acquire(blocking=False):
                _run_next(work, waiting, cancel_events)
            yield futures.popleft().result()
            free_slots.release()
    finally:
        waiting.clear()
        cancelled.set()
        free_slots.release(n_threads)
        for worker in filter(Thread.is_alive, workers):
            worker.join()


def _run_next(
    work: Callable[[Item], Result],
    waiting: deque[tuple[Item, Future[Result]]],
    cancel_events: tuple[Event, ...],
) -> bool:
    """Run the next task with a budget of one thread. Return whether there was a task."""
    try:
        item, future = waiting.popleft()
    except IndexError:
        return False
    context = copy_context()
    context.run(current_budget.set, 1)
    context.run(_cancel_events.set, cancel_events)
    try:
        context.run(stop_if_cancelled)
        future.set_result(context.run(work, item))
    except BaseException as error:
        future.set_exception(error)
        if isinstance(error, KeyboardInterrupt) and current_thread() is main_thread():
            raise  # Ctrl-C must not wait for the tasks before this one.
    return True


def row_ranges(n_rows: int, cost_per_row: float, n_threads: int) -> list[tuple[int, int]]:
    """Divide rows into ranges that are worth a thread, yet too short to keep Ctrl-C waiting.

    The cost is in steps of a nanosecond or two.
    """
    cost = int(n_rows * cost_per_row)
    n_threads = min(n_threads, 1 + cost // _MIN_STEPS_PER_THREAD)
    n_tasks = min(n_rows, n_threads * (1 + cost // (n_threads * _MAX_STEPS_PER_TASK)))
    return [(n_rows * task // n_tasks, n_rows * (task + 1) // n_tasks) for task in range(n_tasks)]


def for_each_range(
    work: Callable[[tuple[int, int]], object],
    n_rows: int,
    cost_per_row: float,
    n_threads: int,
    block: int = 1,
) -> None:
    """Call `work((start, stop))` on threads, for ranges that together cover the rows.

    For a kernel that takes `block` rows at a time, the ranges add no blocks to the total.
    """
    if n_rows * cost_per_row < _MIN_STEPS_PER_THREAD:
        work((0, n_rows))
    else:
        n_blocks = ceil_div(n_rows, block)
        blocks = row_ranges(n_blocks, cost_per_row * n_rows / n_blocks, n_threads)
        ranges = [(n_rows * start // n_blocks, n_rows * stop // n_blocks) for start, stop in blocks]
        for _ in map_in_order(work, ranges, min(n_threads, len(ranges))):
            pass
