"""A team of threads that stays alive between kernels and runs each of them together.

A kernel for a team takes `(barrier, thread, ...)` and starts with `run_task`. Python calls it as
`current_team().run(kernel, ...)`. The task is a device function, in which each thread works on its
own rows and waits for the others at the barrier.
"""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Self, TypeVar, TypeVarTuple

import numpy as np

from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.barrier import (
    TASK_ARGUMENTS,
    TASK_ENTRY,
    TEAM_SIZE,
    Barrier,
    make_barrier,
    notify_workers,
    wait,
    wait_for_task,
)
from committee.engine.runtime.function_pointers import call_packed_task, pack_task
from committee.engine.runtime.jit import USES_NUMBA_INTERNALS, aligned, inline, kernel
from committee.engine.runtime.workers import WorkerThreads, allowed_team_size

Inputs = TypeVar("Inputs")
Result = TypeVar("Result")
Args = TypeVarTuple("Args")

_QUEUE_TIMEOUT_SECONDS = 2e-3  # This often, an idle worker looks whether its team has ended.
# With stock Numba, each thread in turn must wake up and take the GIL to start a task.
_HANDOVER_SECONDS_PER_THREAD = 0.0 if USES_NUMBA_INTERNALS else 5e-5


@inline
def team_size(barrier: Barrier) -> int:
    """The number of threads in the team that owns the barrier."""
    return barrier[TEAM_SIZE]


@inline
def run_task(
    barrier: Barrier, thread: int, task: Callable[[Barrier, int, Inputs], None], inputs: Inputs
) -> None:
    """Run `task(barrier, thread, inputs)` on every thread of the team, and wait for all of them.

    With Numba's internals, only the leader comes here, and sends the workers a function pointer.
    With stock Numba, `Team.run` has every thread call the kernel from Python.
    """
    if USES_NUMBA_INTERNALS:  # This is a constant, so Numba compiles only one branch.
        if team_size(barrier) > 1:
            barrier[TASK_ENTRY], barrier[TASK_ARGUMENTS] = pack_task(task, barrier, inputs)
            notify_workers(barrier)
        task(barrier, 0, inputs)
    else:
        task(barrier, thread, inputs)
    wait(barrier, team_size(barrier))


@kernel
def _serve_function_pointers(barrier: Barrier, n_tasks_seen: Integers, thread: int) -> None:
    """Run the leader's tasks for as long as they keep coming."""
    while wait_for_task(barrier, n_tasks_seen):
        if not call_packed_task(barrier[TASK_ENTRY], barrier[TASK_ARGUMENTS], thread):
            raise RuntimeError("A kernel failed on a worker thread.")
        wait(barrier, team_size(barrier))


class Team(ExitStack):
    """The threads that run the calling thread's kernels inside a `with` block.

    Handing over a task takes under a microsecond, and each thread keeps its own rows in cache from
    one task to the next. A team has no workers until some work is large enough to spawn them,
    and has fewer while other work takes their cores.
    """

    def __init__(self) -> None:
        super().__init__()
        self.size = 1
        self.process_id = os.getpid()
        self.wanted_size = 1  # The size that it has while the cores are free.
        self._barrier = make_barrier()
        self._workers: WorkerThreads | None = None
        # With stock Numba, each worker has a queue of the kernels to call and their arguments.
        self._queues: dict[int, SimpleQueue[tuple[Callable[..., object], tuple[object, ...]]]] = {}

    def __enter__(self) -> Self:
        self.callback(setattr, _current, "team", _current.team)
        self.callback(self.resize, 1)
        _current.team = self
        return self

    def resize(self, size: int) -> None:
        """Have `size` threads from now on, counting the caller."""
        if size == self.size:
            return
        if self._workers is not None:
            self._workers.stop()
        self.size = 1
        self._workers = None
        self._barrier = make_barrier()
        self._queues = {}
        if size > 1:
            self._spawn_workers(size)

    def _spawn_workers(self, size: int) -> None:
        self.size = self._barrier[TEAM_SIZE] = size
        workers = range(1, size)
        if USES_NUMBA_INTERNALS:
            # Each count has a cache line to itself.
            self._n_tasks_seen = {thread: aligned(8, np.int64) for thread in workers}
        else:
            self._queues = {thread: SimpleQueue() for thread in workers}
        handover_seconds = size * _HANDOVER_SECONDS_PER_THREAD
        self._workers = WorkerThreads(self._barrier, size, self._serve, handover_seconds)

    def run(self, kernel: Callable[[Barrier, int, *Args], Result], *args: *Args) -> Result:
        """Run a kernel that calls `run_task` on the whole team, and return the leader's result."""
        if self._workers is None:
            return kernel(self._barrier, 0, *args)
        for queue in self._queues.values():
            queue.put((kernel, args))
        return self._workers.run(kernel, self._barrier, 0, *args)

    def _serve(self, thread: int) -> None:
        if USES_NUMBA_INTERNALS:
            _serve_function_pointers(self._barrier, self._n_tasks_seen[thread], thread)
            return
        with suppress(Empty):
            while True:
                kernel, args = self._queues[thread].get(timeout=_QUEUE_TIMEOUT_SECONDS)
                kernel(self._barrier, thread, *args)


class _CurrentTeam(threading.local):
    team: Team | None = None


_current = _CurrentTeam()
_SINGLE_THREAD = Team()  # It never gets workers, so any number of threads can use it at once.


def current_team(wanted_size: int = 1) -> Team:
    """The calling thread's team, resized to the greatest `wanted_size` so far if cores allow.

    Without a `wanted_size` the team stays as it is. Outside a `with Team()` block, it is the
    calling thread alone.
    """
    team = _current.team
    # A forked process inherits the team but none of its workers.
    if team is None or team.process_id != os.getpid():
        return _SINGLE_THREAD
    if wanted_size > 1:
        team.wanted_size = max(team.wanted_size, wanted_size)
        team.resize(allowed_team_size(team.wanted_size))
    return team
