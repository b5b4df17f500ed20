"""A barrier at which threads wait for each other inside kernels, without returning to Python.

A barrier is a small int64 array that a *leader* (thread 0) shares with its *workers*. Besides the
count of arrivals, it holds the signals by which the leader starts, suspends and aborts a task, and
a record of the time that the threads have spent waiting.
"""

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.intrinsics import atomic_add, atomic_load
from committee.engine.runtime.jit import aligned, device_function
from committee.engine.runtime.system import (
    read_clock,
    sleep_briefly,
    spin_hint,
    to_ticks,
    yield_core,
)

Barrier = NDArray[np.int64]

# Positions in a barrier. They are a cache line apart, so that writing one does not slow the others.
_N_ARRIVALS = 0
_N_TASKS = 8
ABORTED = 16
TEAM_SIZE = 24
WAITED_TICKS = 32  # The total of all threads' waits, leaving out those that ended while spinning.
_LENGTH = 40
# A task's addresses share the cache line of `_N_TASKS`, and so reach a worker together with it.
TASK_ENTRY = _N_TASKS + 1
TASK_ARGUMENTS = _N_TASKS + 2
SUSPEND_AT = ABORTED + 1  # If it is not 0, the task is suspended after so many uses of the barrier.
N_CORES_LOST = WAITED_TICKS + 1  # How often a waiting thread gave up its core and got it back late.

_N_UNTIMED_SPINS = 64  # Most waits end within so many, and need no clock.
_SPIN_TICKS = to_ticks(5e-5)  # After so long, a waiting thread offers its core to others.
_LATE_TICKS = to_ticks(5e-4)  # A yield that takes longer gave the core to another busy thread.
_IDLE_TICKS = to_ticks(2e-3)  # After so long, a worker without a task returns to Python.
# When each thread has waited about so long, Python should find out why.
MAX_UNEXPLAINED_TICKS = to_ticks(2e-3)


class AbortedError(RuntimeError):
    """A thread that this one was waiting for has failed or left."""


def make_barrier() -> Barrier:
    """A new barrier, with a team size of 1."""
    barrier = aligned(_LENGTH, np.int64)
    barrier[TEAM_SIZE] = 1
    return barrier


@device_function
def wait(barrier: Barrier, n_threads: int) -> None:
    """Wait until `n_threads` threads have arrived."""
    if n_threads == 1:
        return
    # The count is never reset: each use of the barrier ends at the next multiple of `n_threads`.
    goal = (atomic_add(barrier, _N_ARRIVALS, 1) // n_threads + 1) * n_threads
    for _ in range(_N_UNTIMED_SPINS):
        if atomic_load(barrier, _N_ARRIVALS) >= goal:
            return
        spin_hint()
    started = now = read_clock()
    while atomic_load(barrier, _N_ARRIVALS) < goal:
        if atomic_load(barrier, ABORTED) and atomic_load(barrier, _N_ARRIVALS) < goal:
            raise AbortedError
        now = _back_off(barrier, started, now)
    if now - started > _SPIN_TICKS:
        atomic_add(barrier, WAITED_TICKS, now - started)


@device_function
def _back_off(barrier: Barrier, started: int, now: int) -> int:
    """Let a moment pass in a wait that began at `started`, and return the time after it."""
    if now - started <= _SPIN_TICKS:
        spin_hint()
        return read_clock()
    # A yield is the quicker on a free core. On a shared one it forfeits a whole time slice.
    if atomic_load(barrier, N_CORES_LOST):
        sleep_briefly()
    else:
        yield_core()
    later = read_clock()
    if later - now > _LATE_TICKS:
        atomic_add(barrier, N_CORES_LOST, 1)
    return later


@device_function
def notify_workers(barrier: Barrier) -> None:
    """The leader announces a new task."""
    atomic_add(barrier, _N_TASKS, 1)


@device_function
def wait_for_task(barrier: Barrier, n_tasks_seen: Integers) -> bool:
    """Whether the leader announces a task within a few milliseconds.

    `n_tasks_seen[0]` is this worker's own count of the tasks so far.
    """
    started = now = read_clock()
    while atomic_load(barrier, _N_TASKS) <= n_tasks_seen[0]:
        if now - started > _IDLE_TICKS or atomic_load(barrier, ABORTED):
            return False
        now = _back_off(barrier, started, now)
    n_tasks_seen[0] += 1
    return True


@device_function
def should_suspend(barrier: Barrier, thread: int, n_threads: int, deadline: int) -> bool:
    """Whether a long task should return to Python, because of the time or of long waits.

    Threads that call this at the same point between two waits all get the same result. The leader
    sets `SUSPEND_AT` to 0 before the next task.
    """
    if n_threads == 1:
        return read_clock() > deadline
    suspend_at = atomic_load(barrier, SUSPEND_AT)
    if suspend_at:
        return atomic_load(barrier, _N_ARRIVALS) // n_threads >= suspend_at
    if thread == 0:
        has_waited = atomic_load(barrier, WAITED_TICKS) > MAX_UNEXPLAINED_TICKS * (n_threads - 1)
        if has_waited or read_clock() > deadline:
            # Others may be past this point already, so the request holds from the next wait on.
            atomic_add(barrier, SUSPEND_AT, atomic_load(barrier, _N_ARRIVALS) // n_threads + 1)
    return False
