"""Start and stop the worker threads of a team, and measure whether they get their cores."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from committee.engine.runtime import contention
from committee.engine.runtime.barrier import (
    ABORTED,
    MAX_UNEXPLAINED_TICKS,
    N_CORES_LOST,
    SUSPEND_AT,
    WAITED_TICKS,
    AbortedError,
    Barrier,
)
from committee.engine.runtime.system import TICKS_PER_SECOND

Result = TypeVar("Result")
Args = TypeVarTuple("Args")

_IDLE_SECONDS = 2e-4
_REPORT_SECONDS = 0.01  # A team that does not wait reports after so much time in tasks.


def allowed_team_size(wanted_size: int) -> int:
    """`wanted_size`, or less while the process's teams do not get that many cores."""
    return contention.team_size_limit.allowed_size(wanted_size, time.perf_counter())


class WorkerThreads:
    """Keeps threads 1 to `n_threads - 1` calling `serve(thread)`, while the caller is thread 0.

    `handover_seconds` is how long a task may take to reach them, even on an idle machine.
    """

    def __init__(
        self,
        barrier: Barrier,
        n_threads: int,
        serve: Callable[[int], object],
        handover_seconds: float = 0.0,
    ) -> None:
        self._barrier = barrier
        self._n_workers = n_threads - 1
        self._handover_seconds = handover_seconds
        self._cpu_clocks: dict[int, int] = {}
        self._cpu_times = [time.thread_time()] + [0.0] * self._n_workers
        self._task_seconds = 0.0  # Since the last report.
        self._pool = ThreadPoolExecutor(self._n_workers)
        try:
            self._futures = [
                self._pool.submit(self._keep_serving, serve, thread)
                for thread in range(1, n_threads)
            ]
        except BaseException:
            self.stop()
            raise

    def run(self, kernel: Callable[[*Args], Result], *args: *Args) -> Result:
        """Call the leader's part of a task. If a worker fails, the caller gets its exception."""
        barrier = self._barrier
        started = time.perf_counter()
        try:
            result = kernel(*args)
        except AbortedError:
            for future in self._futures:
                error = future.exception()
                if error is not None and not isinstance(error, AbortedError):
                    raise error from None
            raise
        self._task_seconds += time.perf_counter() - started - self._handover_seconds
        has_waited = barrier.item(WAITED_TICKS) > MAX_UNEXPLAINED_TICKS * self._n_workers
        if has_waited or self._task_seconds > _REPORT_SECONDS or barrier.item(SUSPEND_AT):
            barrier[SUSPEND_AT] = 0
            self._report_usage()
        return result

    def stop(self) -> None:
        """End the workers, and wait for them."""
        try:
            self._report_usage()
        finally:
            self._barrier[ABORTED] = 1
            self._pool.shutdown()

    def _keep_serving(self, serve: Callable[[int], object], thread: int) -> None:
        try:
            if hasattr(time, "pthread_getcpuclockid"):
                self._cpu_clocks[thread] = time.pthread_getcpuclockid(threading.get_ident())
            while not self._barrier[ABORTED]:
                serve(thread)
                if not self._barrier[ABORTED]:
                    time.sleep(_IDLE_SECONDS)  # The leader is busy in Python.
        finally:
            self._barrier[ABORTED] = 1

    def _report_usage(self) -> None:
        barrier = self._barrier
        before = self._cpu_times
        self._cpu_times = self._read_cpu_times()
        usage = contention.TeamUsage(
            wall_time=self._task_seconds,
            cpu_times=[new - old for new, old in zip(self._cpu_times, before, strict=True)],
            wait_time=barrier.item(WAITED_TICKS) / TICKS_PER_SECOND / self._n_workers,
            n_interruptions=barrier.item(N_CORES_LOST),
        )
        barrier[WAITED_TICKS] = barrier[N_CORES_LOST] = 0
        self._task_seconds = 0.0
        if usage.wall_time > 0:
            contention.team_size_limit.record(usage, time.perf_counter())

    def _read_cpu_times(self) -> list[float]:
        """Each thread's CPU time. The leader's stands in where Python cannot read a worker's."""
        cpu_times = [time.thread_time()]
        for thread in range(1, self._n_workers + 1):
            clock = self._cpu_clocks.get(thread)
            if clock is not None:
                cpu_times.append(time.clock_gettime(clock))
            else:
                cpu_times.append(self._cpu_times[thread] + cpu_times[0] - self._cpu_times[0])
        return cpu_times
