"""Choose where tasks run: on threads, through joblib, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from multiprocessing import parent_process
from threading import main_thread

import joblib
from joblib.parallel import BACKENDS, ParallelBackendBase, get_active_backend

from committee.parallel.joblib_executor import JoblibProcessExecutor, JoblibThreadExecutor
from committee.parallel.tasks import Executor, Item, Result
from committee.parallel.thread_executor import PredictionExecutor, SerialExecutor, ThreadExecutor


class Workload(Enum):
    """What the tasks are like. All but predictions go to a Dask cluster if one is active."""

    KERNELS = auto()  # Our compiled code, which releases the GIL: on threads.
    PREDICTIONS = auto()  # Members' predictions: on threads, if they prove long enough.
    FITS = auto()  # Any estimators' fits: on threads, or on the user's joblib backend.
    SHORT_FITS = auto()  # As FITS, but on the calling thread for as long as they prove short.
    GIL_BOUND_FITS = auto()  # As FITS, but in worker processes unless the user chose a backend.
    MULTITHREADED_FITS = auto()  # Fits that can each use all the threads: one at a time.


def run_tasks(
    work: Callable[[Item], Result], tasks: Sequence[Item], n_threads: int, workload: Workload
) -> Generator[Result]:
    """Yield `work(task)` for each task in order, computed side by side."""
    with open_executor(work, n_threads, workload, n_tasks=len(tasks)) as executor:
        yield from executor.map(tasks)


@contextmanager
def open_executor(
    work: Callable[[Item], Result], n_threads: int, workload: Workload, n_tasks: int | None = None
) -> Iterator[Executor[Item, Result]]:
    """An executor of `work`, for any number of calls to `map`.

    A cluster's workers receive `work` once, and are not held to `n_threads`. Give `n_tasks` if it
    is known, so that a single task stays in this process.
    """
    is_single = n_tasks is not None and n_tasks <= 1
    if workload is not Workload.PREDICTIONS and not is_single and _has_cluster():
        from committee.parallel.dask_executor import DaskExecutor

        with DaskExecutor(work, in_batches=workload is Workload.SHORT_FITS) as executor:
            yield executor
    else:
        yield _local_executor(work, n_threads, workload, is_single)


def count_executor_threads(n_threads: int) -> int:
    """The threads that an executor of fits would have: the cluster's, or else `n_threads`."""
    return int(joblib.effective_n_jobs(-1)) if _has_cluster() else n_threads


def _local_executor(
    work: Callable[[Item], Result], n_threads: int, workload: Workload, is_single: bool
) -> Executor[Item, Result]:
    if workload is Workload.KERNELS:
        return ThreadExecutor(work, n_threads)
    if workload is Workload.PREDICTIONS:
        return PredictionExecutor(work, n_threads)
    if workload is Workload.MULTITHREADED_FITS or n_threads == 1 or is_single:
        return SerialExecutor(work, n_threads)
    wants_processes = workload is Workload.GIL_BOUND_FITS and _may_start_processes()
    # joblib follows a preference only if the user has not chosen a backend.
    backend, _ = get_active_backend() if wants_processes else get_active_backend(prefer="threads")
    if _is_backend(backend, "threading") or _is_backend(backend, "dask"):
        return JoblibThreadExecutor(
            work, n_threads, tasks_may_be_short=workload is Workload.SHORT_FITS
        )
    return JoblibProcessExecutor(work, n_threads, backend, tasks_may_be_short=wants_processes)


def _has_cluster() -> bool:
    """Whether joblib's backend is Dask. Work that is already on a worker stays there."""
    if not _is_backend(get_active_backend()[0], "dask"):
        return False
    from committee.parallel.dask_executor import is_on_worker

    return not is_on_worker()


def _is_backend(backend: ParallelBackendBase, name: str) -> bool:
    """joblib registers "dask" on its first use, so this question does not import Dask."""
    return type(backend) is BACKENDS.get(name)


def _may_start_processes() -> bool:
    """A worker process starts none of its own, and none can start while Python shuts down."""
    return parent_process() is None and main_thread().is_alive()
