"""Limits on the thread pools of BLAS and OpenMP."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, lru_cache
from itertools import filterfalse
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


def limit_openmp(n_threads: int) -> AbstractContextManager[None]:
    """Lower the calling thread's OpenMP limit in this block. A lower limit stays as it is."""
    return _limit_this_thread(_libraries("openmp"), n_threads)


@contextmanager
def limit_blas(n_threads: int) -> Iterator[None]:
    """Lower the limit of BLAS in this block. Blocks on different threads may overlap."""
    thread_local = filter(_has_thread_local_limit, _libraries("blas"))
    with _limit_this_thread(thread_local, n_threads), _process_limits.limit(n_threads):
        yield


def _has_thread_local_limit(blas: LibController) -> bool:
    """The OpenBLAS of NumPy's and SciPy's wheels has one limit for the whole process."""
    if blas.internal_api == "mkl":  # Older versions of threadpoolctl set MKL's global limit.
        return "MKL_Set_Num_Threads_Local" in blas.check_symbols
    return blas.internal_api == "openblas" and blas.threading_layer == "openmp"


@contextmanager
def _limit_this_thread(libraries: Iterable[LibController], n_threads: int) -> Iterator[None]:
    with ExitStack() as restore:
        for library in libraries:
            before = library.num_threads
            if before > n_threads:
                library.set_num_threads(n_threads)
                restore.callback(library.set_num_threads, before)
        yield


class _ProcessLimits:
    """The limits in force on a BLAS that has one pool for all threads. The lowest applies."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._limits: list[int] = []
        self._originals: dict[str, int] = {}  # The libraries' own thread counts, by their paths.

    @contextmanager
    def limit(self, n_threads: int) -> Iterator[None]:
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
        for library in filterfalse(_has_thread_local_limit, _libraries("blas")):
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


_process_limits = _ProcessLimits()
