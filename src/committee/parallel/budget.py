"""How many threads an estimator may use. Nested ensembles share one budget."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from threading import current_thread, main_thread

from joblib.parallel import get_active_backend

from committee.engine.runtime.threads import current_budget
from committee.parallel.cores import count_cores
from committee.parallel.native_threads import openmp_limit


def count_threads(n_jobs: int | None) -> int:
    """The number of threads for an estimator's `n_jobs`, within the current budget.

    -1 means all available threads and -2 all but one. None means the `n_jobs` of
    `joblib.parallel_config` if that is set, and otherwise -1. There are never more threads than
    cores.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs == 1:
        return 1
    budget = current_budget.get()
    if budget == 1:
        return 1
    n_cores = count_cores()
    if n_jobs is not None and n_jobs > 0:
        return int(min(n_jobs, budget or n_jobs, n_cores))
    if budget is not None:
        return _count_from(min(budget, n_cores), n_jobs or -1)
    # With a preference or a requirement in force, joblib would report n_jobs=1 for unset.
    backend, configured_n_jobs = get_active_backend(prefer=None, require=None)
    n_available = _available_threads(n_cores, in_joblib_worker=bool(backend.nesting_level))
    return min(n_cores, _count_from(n_available, n_jobs or configured_n_jobs or -1))


@contextmanager
def thread_budget(n_threads: int) -> Iterator[None]:
    """Give `n_threads` to the estimators used in this block: all by default, and never more."""
    token = current_budget.set(n_threads)
    try:
        yield
    finally:
        current_budget.reset(token)


def _count_from(n_available: int, n_jobs: int) -> int:
    return int(n_jobs if n_jobs > 0 else max(1, n_available + 1 + n_jobs))


def _available_threads(n_cores: int, in_joblib_worker: bool) -> int:
    """The cores of this process, less what joblib or `threadpoolctl` has reserved for others."""
    if in_joblib_worker and (_stated_share() is None or current_thread() is not main_thread()):
        # Only loky tells a worker its share. Other backends usually have a worker on every core.
        return 1
    limits = (n_cores, _stated_share(), openmp_limit())
    return min(limit for limit in limits if limit is not None)


@cache
def _stated_share() -> int | None:
    """The threads that loky, or a job scheduler, has given to this process."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdecimal() and int(share) > 0 else None
