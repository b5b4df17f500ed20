"""Run estimators side by side under joblib, all within one budget of threads."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event
from typing import Any, TypeVar

from joblib.parallel import LokyBackend, ThreadingBackend, get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from committee.engine.runtime.threads import (
    cancelled_by,
    map_in_order,
    stop_if_cancelled,
    thread_budget,
)
from committee.parallel.budget import dask_backend, is_under_dask, threads_for
from committee.parallel.native_threads import limit_blas, limit_threads
from committee.parallel.processes import map_with_processes, may_start_processes

Result = TypeVar("Result")

_SECONDS_WORTH_A_THREAD = 0.008  # shorter jobs are mostly Python, and joblib polls every 0.01
_PREDICTION_WORTH_A_THREAD = 0.001  # seconds; a prediction has far less Python than a fit


def run_jobs(
    work: Callable[[int], Result],
    n_jobs: int,
    n_threads: int,
    *,
    in_turn: bool = False,
    may_be_brief: bool = False,
    may_use_processes: bool = False,
) -> Iterator[Result]:
    """Yield `work(0)`, `work(1)`... On threads, unless `joblib.parallel_config` says otherwise.

    Jobs divide the threads between them or, `in_turn`, each has them all. Jobs that `may_be_brief`
    run on the calling thread for as long as they prove so. A Dask cluster is not held to
    `n_threads`.
    """
    if n_jobs > 1 and (backend := dask_backend()):
        with hire_crew(backend, work) as crew:
            yield from crew.map(range(n_jobs), in_batches=may_be_brief)
        return
    n_workers = 1 if in_turn else max(1, min(n_jobs, n_threads))
    share, n_done, started = n_threads // n_workers, 0, time.perf_counter()
    if may_use_processes and n_workers > 1 and _has_default_backend() and may_start_processes():
        with limit_blas(share):
            held = partial(_held_to, share, work)
            yield from map_with_processes(held, n_jobs, n_workers, n_threads, may_be_brief)
        return
    is_here = n_workers == 1 or (may_be_brief and _is_on_threads())
    with limit_blas(share):
        while is_here and n_done < n_jobs:
            yield _within(share, work, n_done, None)
            n_done += 1
            is_brief = time.perf_counter() - started < n_done * _SECONDS_WORTH_A_THREAD
            is_here = n_workers == 1 or is_brief or n_done == n_jobs - 1
        if n_done < n_jobs:
            require = "sharedmem" if is_under_dask() else None
            pool = Parallel(n_workers, prefer="threads", require=require, return_as="generator")
            abandoned = Event() if _is_on_threads() else None  # joblib stops processes itself.
            try:
                jobs = range(n_done, n_jobs)
                yield from pool(delayed(_within)(share, work, job, abandoned) for job in jobs)
            finally:
                if abandoned:
                    abandoned.set()


def run_predictions(work: Callable[[int], Result], n_jobs: int, n_threads: int) -> Iterator[Result]:
    """As `run_jobs`, but always in this process, and on threads if the first job proves long."""
    started = time.perf_counter()
    first = [work(job) for job in range(min(n_jobs, 1))]
    is_brief = time.perf_counter() - started < _PREDICTION_WORTH_A_THREAD
    yield from first
    if is_brief or n_threads == 1 or n_jobs < 3:
        yield from map(work, range(1, n_jobs))
        return
    n_workers, config = min(n_threads, n_jobs - 1), get_config()

    def configured(job: int) -> Result:
        with config_context(**config):
            return _held_to(n_threads // n_workers, work, job)

    yield from map_in_order(configured, range(1, n_jobs), n_workers)


def hire_crew(backend: Any, work: Callable[[Any], Any]) -> Any:
    """A `Crew` for `work`, whose libraries keep to each task's threads."""
    from committee.parallel.dask_executor import Crew

    return Crew(backend, partial(_on_worker, work))


def _on_worker(work: Callable[[Any], Result], job: Any) -> Result:
    return _held_to(threads_for(None), work, job)


def _held_to(n_threads: int, work: Callable[[Any], Result], job: Any) -> Result:
    with limit_blas(n_threads):
        return _within(n_threads, work, job, None)


def _has_default_backend() -> bool:
    """Only a backend that the user has not chosen gives way to a preference for threads."""
    return isinstance(get_active_backend()[0], LokyBackend) and _is_on_threads()


def _is_on_threads() -> bool:
    return is_under_dask() or isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)


def _within(
    n_threads: int, work: Callable[[int], Result], index: int, abandoned: Event | None
) -> Result:
    # OpenMP's limit belongs to the thread that sets it; that of BLAS, to the process.
    with thread_budget(n_threads), limit_threads("openmp", n_threads), cancelled_by(abandoned):
        stop_if_cancelled()
        return work(index)
