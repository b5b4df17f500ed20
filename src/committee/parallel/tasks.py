"""What every executor offers, and the limits under which it runs a task."""

from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar

from committee.engine.runtime.threads import stop_if_cancelled
from committee.parallel.budget import thread_budget
from committee.parallel.native_threads import limit_blas, limit_openmp

Item = TypeVar("Item")
Result = TypeVar("Result")
Item_contra = TypeVar("Item_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)


class Executor(Protocol[Item_contra, Result_co]):
    """Calls one function, which holds the data, for many tasks side by side."""

    n_threads: int  # Over all workers.
    is_remote: bool = False  # Whether the tasks run on a cluster.
    warm_up_seconds: float = 0.0  # What remote workers spent on loading code in the last `map`.

    def map(self, tasks: Sequence[Item_contra]) -> Generator[Result_co]:
        """Yield the tasks' results in order. Closing the generator cancels the remaining tasks."""
        ...


def run_limited(work: Callable[[Item], Result], n_threads: int, task: Item) -> Result:
    """Run a task with our estimators, OpenMP and BLAS each held to `n_threads`."""
    stop_if_cancelled()
    with thread_budget(n_threads), limit_openmp(n_threads), limit_blas(n_threads):
        return work(task)
