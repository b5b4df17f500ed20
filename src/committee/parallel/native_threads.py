"""Limits on the thread pools of BLAS and OpenMP."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController


def _libraries(user_api: str) -> list[LibController]:
    loaded = _find_libraries(len(sys.modules))
    return [library for library in loaded if library.user_api == user_api]


@lru_cache(maxsize=1)
def _find_libraries(n_modules: int) -> list[LibController]:
    """The search takes milliseconds, so it is repeated only after an import."""
    return list(ThreadpoolController().lib_controllers)


@cache
def _first_openmp() -> LibController | None:
    return next(iter(_libraries("openmp")), None)


def openmp_limit() -> int | None:
    """The calling thread's OpenMP limit, which `threadpool_limits` sets. None without OpenMP."""
    library = _first_openmp()
    return None if library is None else library.num_threads


@contextmanager
def limit_openmp(n_threads: int) -> Iterator[None]:
    """Lower the calling thread's OpenMP limit in this block. A lower limit stays as it is."""
    with ExitStack() as restore:
        for library in _libraries("openmp"):
            before = library.num_threads
            if before > n_threads:
                library.set_num_threads(n_threads)
                restore.callback(library.set_num_threads, before)
        yield


class _BlasLimits:
    """The limits that are in force. BLAS has one pool for the process, so the lowest applies."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._limits: list[int] = []
        self._originals: dict[str, int] = {}  # The libraries' own thread counts, by their paths.

    @contextmanager
    def limit(self, n_threads: int) -> Iterator[None]:
        """Lower the limit of BLAS in this block. Blocks on different threads may overlap."""
        try:
            with self._lock:
                self._limits.append(n_threads)
                self._apply()
            yield
        finally:
            with self._lock:
                self._limits.remove(n_threads)
                self._apply()

    def _apply(self) -> None:
        for library in _libraries("blas"):
            current = library.num_threads
            # A count above the recorded one means that the user's own limit has ended since.
            original = max(self._originals.get(library.filepath, current), current)
            self._originals[library.filepath] = original
            wanted = min([original, *self._limits])
            if wanted != current:
                _set_from_any_thread(library, wanted)
        if not self._limits:
            self._originals.clear()


def _set_from_any_thread(library: LibController, n_threads: int) -> None:
    """Set a library's thread count, and leave other threads free to set it too.

    Since threadpoolctl 3.8, the first thread to set OpenBLAS's count controls it, and calls from
    other threads are ignored until that control is cleared.
    """
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread(force=True)
        library.set_num_threads(n_threads)
        library.clear_controlling_thread()
    else:
        library.set_num_threads(n_threads)


limit_blas = _BlasLimits().limit
