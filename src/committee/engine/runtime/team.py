"""Threads that work in step inside kernels, meeting at barriers without returning to Python."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numpy.typing import NDArray

from committee.engine.runtime.function_pointers import pack_errand, run_errand
from committee.engine.runtime.intrinsics import atomic_add, atomic_load
from committee.engine.runtime.jit import aligned, device_function, inline, kernel

Gate = NDArray[np.int64]

_ARRIVALS, _CALLS, _DISMISSED, _SIZE = 0, 8, 16, 24  # places in a gate, a cache line each
_WORK, _JOB = _CALLS + 1, _CALLS + 2  # They reach a helper together with the call.
_SPINS, _IDLE_YIELDS = 4000, 3000

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("committee_yield", ctypes.cast(_system_yield, ctypes.c_void_p).value)
_yield_core = types.ExternalFunction("committee_yield", types.int32())


class DismissedError(RuntimeError):
    """Another thread of the team has failed or left."""


def make_gate() -> Gate:
    gate = aligned(32, np.int64)
    gate[_SIZE] = 1
    return gate


@device_function
def meet(gate: Gate, size: int) -> None:
    """Wait for the whole team. Spin, then yield, so that more threads than cores still advance."""
    if size == 1:
        return
    goal, spins = (atomic_add(gate, _ARRIVALS, 1) // size + 1) * size, 0
    while atomic_load(gate, _ARRIVALS) < goal:
        spins += 1
        if spins > _SPINS:
            if atomic_load(gate, _DISMISSED) and atomic_load(gate, _ARRIVALS) < goal:
                raise DismissedError
            _yield_core()


@device_function
def call_team(gate: Gate) -> None:
    """The leader announces a task."""
    atomic_add(gate, _CALLS, 1)


@device_function
def await_call(gate: Gate, answered: NDArray[np.int64]) -> bool:
    """Whether a new task came within a few milliseconds. `answered[0]` counts them."""
    for spins in range(_SPINS + _IDLE_YIELDS):
        if atomic_load(gate, _CALLS) > answered[0]:
            answered[0] += 1
            return True
        if spins > _SPINS:
            if atomic_load(gate, _DISMISSED):
                break
            _yield_core()
    return False


@contextmanager
def helpers(gate: Gate, size: int, serve: Callable[[int], object]) -> Iterator[None]:
    """Keep threads 1 to `size - 1` calling `serve(thread)` while the caller leads as thread 0."""

    def keep_serving(thread: int) -> None:
        try:
            while not gate[_DISMISSED]:
                serve(thread)
                if not gate[_DISMISSED]:
                    time.sleep(2e-4)  # The leader is busy in Python.
        finally:
            gate[_DISMISSED] = 1

    if size == 1:
        yield
        return
    with ThreadPoolExecutor(size - 1) as pool:
        try:
            futures = [pool.submit(keep_serving, thread) for thread in range(1, size)]
            yield
        except DismissedError:
            errors = [future.exception() for future in futures]
            raise min(filter(None, errors), key=lambda e: isinstance(e, DismissedError)) from None
        finally:
            gate[_DISMISSED] = 1


@inline
def size_of(gate: Gate) -> int:
    return gate[_SIZE]


@inline
def share(gate: Gate, work: Any, job: Any) -> None:
    """Have every thread of a `Team` run the step `work(gate, thread, job)`, and wait for all."""
    if size_of(gate) > 1:
        gate[_WORK], gate[_JOB] = pack_errand(work, gate, job)
        call_team(gate)
    work(gate, 0, job)
    meet(gate, size_of(gate))


@kernel
def _serve(gate: Gate, answered: NDArray[np.int64], thread: int) -> None:
    while await_call(gate, answered):
        if not run_errand(gate[_WORK], gate[_JOB], thread):
            raise RuntimeError("A kernel failed on a helper thread.")
        meet(gate, size_of(gate))


class Team(ExitStack):
    """The threads that `share` this thread's kernels inside a `with` block.

    Handing over a kernel takes under a microsecond, and each thread keeps its own rows in cache
    from one kernel to the next. There are no helpers until some work is large enough to `enlist`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.gate, self.process = make_gate(), os.getpid()

    def __enter__(self) -> "Team":
        self.callback(setattr, _current, "team", _current.team)
        _current.team = self
        return self

    def enlist(self, size: int) -> None:
        if self.gate[_SIZE] == 1 and size > 1:
            self.gate[_SIZE] = size
            serving = [partial(_serve, self.gate, aligned(8, np.int64)) for _ in range(size)]
            self.enter_context(helpers(self.gate, size, lambda thread: serving[thread](thread)))


class _Current(threading.local):
    team: Team | None = None


_current, _ALONE = _Current(), make_gate()


def team_gate(wanted: int = 1) -> tuple[Gate, int]:
    """The gate and size of this thread's team, which gets `wanted` threads if it had no helpers."""
    team = _current.team
    if team is None or team.process != os.getpid():  # A fork inherits the team but no helper.
        return _ALONE, 1
    team.enlist(wanted)
    return team.gate, team.gate.item(_SIZE)
