"""Limits on the thread pools of BLAS and OpenMP."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds; only an import can add one."""
    return ThreadpoolController()


@contextmanager
def limit_threads(user_api: str, n_threads: int) -> Iterator[None]:
    """Lower the libraries' thread counts meanwhile. A lower limit of the user's stays."""
    with ExitStack() as restore:
        for library in _libraries(len(sys.modules)).lib_controllers:
            if library.user_api == user_api and (before := library.num_threads) > n_threads:
                library.set_num_threads(n_threads)
                restore.callback(library.set_num_threads, before)
        yield


class _SharedLimit:
    """The limit of BLAS. Callers overlap, so only the last to leave may restore it."""

    def __init__(self) -> None:
        self._lock, self._n_callers, self._restore = Lock(), 0, ExitStack()

    @contextmanager
    def limit(self, n_threads: int) -> Iterator[None]:
        with self._lock:
            self._restore.enter_context(limit_threads("blas", n_threads))
            self._n_callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_callers -= 1
                if self._n_callers == 0:
                    self._restore.close()


limit_blas = _SharedLimit().limit
