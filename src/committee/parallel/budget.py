"""Whether work is to go to a cluster, found out without importing Dask."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from joblib.parallel import get_active_backend

from committee.engine.runtime.threads import count_threads, thread_budget

_granted: ContextVar[int | None] = ContextVar("granted_threads", default=None)


def is_under_dask() -> bool:
    return hasattr(get_active_backend()[0], "client")


def dask_backend() -> Any:
    """joblib's Dask backend if it is active, and else None. On a worker, work stays there."""
    if not is_under_dask():
        return None
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return get_active_backend()[0]
    return None


@contextmanager
def granting(n_threads: int) -> Iterator[None]:
    """Meanwhile "all cores" are so many, though Dask tells its workers that they have just one."""
    token = _granted.set(n_threads)
    try:
        with thread_budget(n_threads):
            yield
    finally:
        _granted.reset(token)


def threads_for(n_jobs: int | None) -> int:
    """As `count_threads`, but on a worker None and -1 stand for the task's threads."""
    return count_threads((_granted.get() or n_jobs) if n_jobs is None or n_jobs == -1 else n_jobs)
