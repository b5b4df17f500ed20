"""Executors that use the calling thread and the engine's pool of threads."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial

from sklearn import config_context, get_config

from committee.engine.runtime.threads import map_in_order
from committee.parallel.budget import thread_budget
from committee.parallel.tasks import Executor, Item, Result, run_limited

# A shorter prediction is mostly Python, which threads only slow down.
_MIN_PREDICTION_SECONDS = 0.001


@dataclass
class SerialExecutor(Executor[Item, Result]):
    """Runs one task at a time, with all the threads."""

    work: Callable[[Item], Result]
    n_threads: int

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        for task in tasks:
            yield run_limited(self.work, self.n_threads, task)


@dataclass
class ThreadExecutor(Executor[Item, Result]):
    """Divides the threads between tasks that release the GIL."""

    work: Callable[[Item], Result]
    n_threads: int

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        n_workers = max(1, min(self.n_threads, len(tasks)))
        config = get_config()  # scikit-learn keeps its settings for each thread.

        def run(task: Item) -> Result:
            with config_context(**config), thread_budget(self.n_threads // n_workers):
                return self.work(task)

        yield from map_in_order(run, tasks, n_workers)


@dataclass
class PredictionExecutor(Executor[Item, Result]):
    """Times the first task, and uses threads for the others if it was long enough to gain."""

    work: Callable[[Item], Result]
    n_threads: int

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        if not tasks:
            return
        started = time.perf_counter()
        first = self.work(tasks[0])
        is_short = time.perf_counter() - started < _MIN_PREDICTION_SECONDS
        yield first
        others = tasks[1:]
        n_workers = min(self.n_threads, len(others))
        if is_short or n_workers <= 1:
            yield from map(self.work, others)
        else:
            limited = partial(run_limited, self.work, self.n_threads // n_workers)
            yield from ThreadExecutor(limited, self.n_threads).map(others)
