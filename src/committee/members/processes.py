"""Worker processes that relieve threads of foreign fits, many of which hold the GIL.

Nothing waits for them. They take seconds to start, and until then the threads do all the work.
"""

import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, wait
from functools import lru_cache
from importlib import import_module
from itertools import chain, pairwise
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor
from joblib.parallel import LokyBackend, get_active_backend
from sklearn import config_context, get_config

from committee.engine.sampling import Urn
from committee.engine.threads import map_in_order, stop_if_abandoned

_IDLE_SECONDS = 300  # after which a process ends
_MOST_BRIEF_JOBS = 16  # in a batch


def may_start_processes() -> bool:
    """Not in a worker, nor where the user has asked joblib for something else."""
    return parent_process() is None and isinstance(get_active_backend()[0], LokyBackend)


class _Pool:
    def __init__(self, n_processes: int) -> None:
        self.executor = ProcessPoolExecutor(n_processes, timeout=_IDLE_SECONDS, initializer=_wake)
        self.started = self.executor.submit(int)


def _wake() -> None:
    """Load what a job will need, which takes longer than many a fit."""
    import_module("committee.members.foreign")
    import_module("sklearn.ensemble")  # and with it, the usual members
    Urn(1).draw(1, 0)


@lru_cache(maxsize=1)
def _pool(n_processes: int, owner: int) -> _Pool:
    """A forked child, as another `owner`, cannot use its parent's."""
    return _Pool(n_processes)


def map_with_processes(
    work: Callable[[int], Any], n_jobs: int, n_workers: int, n_threads: int, are_brief: bool
) -> Iterator[Any]:
    """Yield `work(0)`, `work(1)`... of this process and of others, `n_workers` at a time."""
    batches = _batches(n_jobs, n_workers, _MOST_BRIEF_JOBS if are_brief else 1)
    with TemporaryDirectory(prefix="committee-") as folder:
        relay = _Relay(work, _pool(n_threads - 1, os.getpid()), Path(folder, "work"))
        yield from chain.from_iterable(map_in_order(relay.run, batches, n_workers))


def _batches(n_jobs: int, n_workers: int, most: int) -> list[range]:
    """Few, as each costs a round trip. Single jobs at the end let all workers finish together.

    >>> [len(each) for each in _batches(20, 2, 16)]
    [8, 8, 1, 1, 1, 1]
    """
    size = max(1, min(4 * n_jobs // (5 * n_workers), most))
    n_batched = n_jobs - n_jobs % (size * n_workers)
    firsts = [*range(0, n_batched, size), *range(n_batched, n_jobs + 1)]
    return [range(*ends) for ends in pairwise(firsts)]


class _Relay:
    """Runs one batch at a time here, and hands the others on. The data goes by a file."""

    def __init__(self, work: Callable[[int], Any], pool: _Pool, path: Path) -> None:
        self._work, self._pool, self._path, self._config = work, pool, path, get_config()
        self._here, self._writing, self._has_failed = Lock(), Lock(), False
        self._shown: dict[Any, Any] = {}  # the warnings that are to be shown only once

    def run(self, batch: Sequence[int]) -> list[Any]:
        if self._here.acquire(blocking=False):
            try:
                return self._run_here(batch)
            finally:
                self._here.release()
        if self._has_failed or not self._pool.started.done():
            return self._run_here(batch)
        try:
            results, heard = self._run_there(batch)
        except Exception as error:
            stop_if_abandoned()
            # What cannot be pickled can still be fitted, and a member's own error will recur.
            self._has_failed = True
            if isinstance(error, BrokenExecutor):
                _pool.cache_clear()
            return self._run_here(batch)
        for message, category, file, line in heard:
            warnings.warn_explicit(message, category, file, line, registry=self._shown)
        return results

    def _run_here(self, batch: Sequence[int]) -> list[Any]:
        with config_context(**self._config):
            return [self._work(job) for job in batch]

    def _run_there(self, batch: Sequence[int]) -> tuple[list[Any], list[Any]]:
        with self._writing:
            if not self._path.exists():
                with self._path.open("wb") as file:
                    cloudpickle.dump((self._work, self._config), file)
        future = self._pool.executor.submit(_run, self._path, batch)
        try:
            while not wait([future], timeout=0.1).done:
                stop_if_abandoned()
        except BaseException:  # Ctrl-C: the fit that is under way may take hours.
            _pool.cache_clear()
            self._pool.executor.shutdown(wait=False, kill_workers=True)
            raise
        return future.result()


@lru_cache(maxsize=1)
def _read(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _run(path: Path, batch: Sequence[int]) -> tuple[list[Any], list[Any]]:
    work, config = _read(path)
    with config_context(**config), warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        results = [work(job) for job in batch]
    return results, [(each.message, each.category, each.filename, each.lineno) for each in heard]
