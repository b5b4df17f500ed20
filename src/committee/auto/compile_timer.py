"""Measure the time that this process spends on compiling kernels, or on loading them."""

import time
from collections import Counter
from threading import Lock, get_ident

from numba.core import event

COMPILER_LOCK_EVENT = "numba:compiler_lock"


class CompileTimer(event.Listener):
    """Adds up the seconds during which any thread holds Numba's compiler lock, or waits for it.

    Unlike Numba's own `TimingListener`, it can be read while a thread is still compiling.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._depths: Counter[int] = Counter()  # How often each thread has taken Numba's lock.
        self._busy_since = 0.0
        self._earlier_seconds = 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            if not self._depths.total():
                return self._earlier_seconds
            return self._earlier_seconds + time.perf_counter() - self._busy_since

    def on_start(self, started: event.Event) -> None:
        with self._lock:
            if not self._depths.total():
                self._busy_since = time.perf_counter()
            self._depths[get_ident()] += 1

    def on_end(self, ended: event.Event) -> None:
        with self._lock:
            if not self._depths[get_ident()]:  # The thread took the lock before the timer began.
                return
            self._depths[get_ident()] -= 1
            if not self._depths.total():
                self._earlier_seconds += time.perf_counter() - self._busy_since
