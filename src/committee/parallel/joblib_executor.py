"""The executor that fits estimators through joblib, on threads or in worker processes."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pickle import PicklingError
from threading import Event

from joblib.parallel import ParallelBackendBase
from sklearn.utils.parallel import Parallel, delayed

from committee.engine.runtime.threads import cancelled_by
from committee.parallel.native_threads import limit_blas
from committee.parallel.tasks import Executor, Item, Result, run_limited

# A shorter fit is mostly Python, and joblib looks for results only every 10 ms.
_MIN_FIT_SECONDS = 0.008
# Less work than this, in all, is over here before worker processes could return their results.
_MIN_SECONDS_FOR_PROCESSES = 0.06
# With fewer tasks, the workers would idle for too much of the time while the first one is timed.
_MIN_TASKS_PER_WORKER_TO_TIME = 8
# The data is sent with each batch of tasks. A batch this long makes that cheap, and still lets
# progress be shown. joblib's own batches start with single tasks, and grow too late for a bag.
_SECONDS_PER_BATCH = 1.0


@dataclass
class JoblibThreadExecutor(Executor[Item, Result]):
    """Fits on joblib's threads. Unlike the engine's pool, it lets Ctrl-C return in mid-task."""

    work: Callable[[Item], Result]
    n_threads: int
    tasks_may_be_short: bool = False  # If so, they run on the calling thread while they prove so.

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        n_workers = max(1, min(self.n_threads, len(tasks)))
        share = self.n_threads // n_workers
        run = partial(run_limited, self.work, share)
        # Set once here, the limit of BLAS does not change whenever a task starts or ends.
        with limit_blas(share):
            started = time.perf_counter()
            for n_done, task in enumerate(tasks):
                are_short = self.tasks_may_be_short and (
                    n_done == 0 or time.perf_counter() - started < n_done * _MIN_FIT_SECONDS
                )
                is_last = n_done == len(tasks) - 1
                if n_workers > 1 and not are_short and not is_last:
                    yield from _map_on_threads(run, tasks[n_done:], n_workers)
                    return
                yield run(task)


@dataclass
class JoblibProcessExecutor(Executor[Item, Result]):
    """Fits in loky's worker processes, or on another backend that the user has chosen."""

    work: Callable[[Item], Result]
    n_threads: int
    backend: ParallelBackendBase
    tasks_may_be_short: bool = False  # If so, the first one is timed to see if processes will pay.

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        n_workers = max(1, min(self.n_threads, len(tasks)))
        share = self.n_threads // n_workers
        run = partial(run_limited, self.work, share)
        batch_size = 1
        if self.tasks_may_be_short and len(tasks) >= _MIN_TASKS_PER_WORKER_TO_TIME * n_workers:
            started = time.perf_counter()
            first = run(tasks[0])
            total_seconds = (time.perf_counter() - started) * len(tasks)
            yield first
            tasks = tasks[1:]
            if total_seconds < _MIN_SECONDS_FOR_PROCESSES:
                yield from map(run, tasks)
                return
            batches_per_worker = math.ceil(total_seconds / (n_workers * _SECONDS_PER_BATCH))
            batch_size = math.ceil(len(tasks) / (n_workers * batches_per_worker))
        batches = (tasks[start : start + batch_size] for start in range(0, len(tasks), batch_size))
        calls = (delayed(_run_batch)(run, batch) for batch in batches)
        return_as = "generator" if self.backend.supports_return_generator else "list"
        parallel = Parallel(n_workers, backend=self.backend, return_as=return_as)
        n_done = 0
        try:
            with closing(_results(parallel(calls))) as results:
                for result in chain.from_iterable(results):
                    yield result
                    n_done += 1
        except PicklingError:
            # A member that cannot be sent to another process can still be fitted in this one.
            yield from JoblibThreadExecutor(self.work, self.n_threads).map(tasks[n_done:])


def _run_batch(work: Callable[[Item], Result], tasks: Sequence[Item]) -> list[Result]:
    return [work(task) for task in tasks]


def _map_on_threads(
    work: Callable[[Item], Result], tasks: Sequence[Item], n_workers: int
) -> Generator[Result]:
    """joblib cannot stop a thread, so running tasks are told when their results are not wanted."""
    cancelled = Event()
    with cancelled_by(cancelled):
        context = copy_context()

    def run(task: Item) -> Result:
        return context.copy().run(work, task)

    parallel = Parallel(n_workers, backend="threading", return_as="generator")
    try:
        yield from _results(parallel(delayed(run)(task) for task in tasks))
    finally:
        cancelled.set()


def _results(outputs: Iterable[Result]) -> Generator[Result]:
    """Yield joblib's outputs. If the caller stops early, cancel the rest without a warning."""
    try:
        for output in outputs:  # noqa: UP028  `yield from` would close it, and then joblib warns.
            yield output
    finally:
        if isinstance(outputs, Generator):
            with suppress(CancelledError):
                outputs.throw(CancelledError())
