"""A barrier at which threads wait for each other inside kernels, without returning to Python.

A barrier is a small int64 array that a *leader* (thread 0) shares with its *workers*. Besides the
count of arrivals, it holds the signals by which the leader starts a task and aborts the workers.
"""

import ctypes
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Definition,
    Signature,
    Value,
    Values,
    atomic_add,
    atomic_load,
    call_llvm,
    intrinsic,
)
from committee.engine.runtime.jit import aligned, device_function

Barrier = NDArray[np.int64]

# Positions in a barrier. They are a cache line apart, so that writing one does not slow the others.
_N_ARRIVALS = 0
_N_TASKS = 8
ABORTED = 16
TEAM_SIZE = 24
_LENGTH = 32
# A task's addresses share the cache line of `_N_TASKS`, and so reach a worker together with it.
TASK_ENTRY = _N_TASKS + 1
TASK_ARGUMENTS = _N_TASKS + 2

_N_SPINS = 4000  # After so many, a waiting thread starts to yield its core.
_N_IDLE_YIELDS = 3000  # After so many more, a worker without a task returns to Python.
_IDLE_SECONDS = 2e-4

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
# Kernels call it by name, since code that holds an address cannot be cached.
binding.add_symbol("committee_yield", ctypes.cast(_system_yield, ctypes.c_void_p).value)


@intrinsic
def _yield_core(_: object) -> Definition:
    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return call_llvm(builder, "committee_yield", cgutils.int32_t)

    return types.int32(), codegen


class AbortedError(RuntimeError):
    """A thread that this one was waiting for has failed or left."""


def make_barrier() -> Barrier:
    """A new barrier, with a team size of 1."""
    barrier = aligned(_LENGTH, np.int64)
    barrier[TEAM_SIZE] = 1
    return barrier


@device_function
def wait(barrier: Barrier, n_threads: int) -> None:
    """Wait until `n_threads` threads have arrived.

    A thread spins first and then yields, so that more threads than cores still make progress.
    """
    if n_threads == 1:
        return
    # The count is never reset: each use of the barrier ends at the next multiple of `n_threads`.
    goal = (atomic_add(barrier, _N_ARRIVALS, 1) // n_threads + 1) * n_threads
    n_spins = 0
    while atomic_load(barrier, _N_ARRIVALS) < goal:
        n_spins += 1
        if n_spins > _N_SPINS:
            if atomic_load(barrier, ABORTED) and atomic_load(barrier, _N_ARRIVALS) < goal:
                raise AbortedError
            _yield_core()


@device_function
def notify_workers(barrier: Barrier) -> None:
    """The leader announces a new task."""
    atomic_add(barrier, _N_TASKS, 1)


@device_function
def wait_for_task(barrier: Barrier, n_tasks_seen: Integers) -> bool:
    """Whether the leader announces a task within a few milliseconds.

    `n_tasks_seen[0]` is this worker's own count of the tasks so far.
    """
    for n_spins in range(_N_SPINS + _N_IDLE_YIELDS):
        if atomic_load(barrier, _N_TASKS) > n_tasks_seen[0]:
            n_tasks_seen[0] += 1
            return True
        if n_spins > _N_SPINS:
            if atomic_load(barrier, ABORTED):
                break
            _yield_core()
    return False


@contextmanager
def worker_threads(
    barrier: Barrier, n_threads: int, serve: Callable[[int], object]
) -> Iterator[None]:
    """Keep threads 1 to `n_threads - 1` calling `serve(thread)`, while the caller is thread 0.

    If a worker fails, all threads are aborted, and the caller gets that worker's exception.
    """

    def keep_serving(thread: int) -> None:
        try:
            while not barrier[ABORTED]:
                serve(thread)
                if not barrier[ABORTED]:
                    time.sleep(_IDLE_SECONDS)  # The leader is busy in Python.
        finally:
            barrier[ABORTED] = 1

    if n_threads == 1:
        yield
        return
    with ThreadPoolExecutor(n_threads - 1) as pool:
        try:
            futures = [pool.submit(keep_serving, thread) for thread in range(1, n_threads)]
            yield
        except AbortedError:
            for future in futures:
                error = future.exception()
                if error is not None and not isinstance(error, AbortedError):
                    raise error from None
            raise
        finally:
            barrier[ABORTED] = 1
