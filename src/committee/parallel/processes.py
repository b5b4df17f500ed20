"""Worker processes that relieve threads of foreign fits, many of which hold the GIL.

Nothing waits for them. They take seconds to start, and until then the threads do all the work.
"""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, wait
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from io import BytesIO
from itertools import chain, count, pairwise
from multiprocessing import Pipe, parent_process
from pathlib import Path
from threading import Lock, Thread, Timer, main_thread
from types import FunctionType
from typing import Any
from weakref import ref

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor
from sklearn import config_context, get_config

from committee.engine.runtime.sampling import BootstrapSampler
from committee.engine.runtime.threads import map_in_order, stop_if_cancelled

_IDLE_SECONDS = 300  # after which a process ends
_KEEP_SECONDS = 2.0  # after which an idle process drops the table
_MOST_BRIEF_JOBS = 16  # in a batch

_keys = count()
_kept: dict[int, Any] = {}  # in a worker: the latest work, by its key


def may_start_processes() -> bool:
    """Not in a worker, nor once Python is on its way out."""
    return parent_process() is None and main_thread().is_alive()


class _Pool:
    def __init__(self, n_processes: int) -> None:
        self._owner, self._lifeline = os.getpid(), Pipe(duplex=False)
        self.executor = ProcessPoolExecutor(
            n_processes, timeout=_IDLE_SECONDS, initializer=_wake, initargs=self._lifeline[:1]
        )
        self.started, self._last_used = self.executor.submit(int), time.monotonic()
        # At exit, loky would wait for processes to finish starting. `atexit` comes after that.
        threading._register_atexit(_end_if_alive, ref(self))  # type: ignore[attr-defined]

    def is_ready(self) -> bool:
        """Processes that have ended for want of work start again meanwhile."""
        idle_since, self._last_used = self._last_used, time.monotonic()
        if self._last_used - idle_since > _IDLE_SECONDS:
            self.started = self.executor.submit(int)
        return self.started.done()

    def end(self) -> None:
        if self._owner == os.getpid():
            _pool.cache_clear()
            self.executor.shutdown(wait=False, kill_workers=True)


def _end_if_alive(pool: ref[_Pool]) -> None:
    if alive := pool():
        alive.end()


def _end_with(lifeline: Any) -> None:
    """Its other end closes with the process that holds it, also if that is killed."""
    with suppress(EOFError):
        lifeline.recv()
    os._exit(0)


def _wake(lifeline: Any) -> None:
    """Load what a job will need, which takes longer than many a fit."""
    Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    import_module("committee.learners.external.estimators")
    import_module("sklearn.ensemble")  # and with it, the usual members
    BootstrapSampler(1).draw(1, 0)


@lru_cache(maxsize=1)
def _pool(n_processes: int, owner: int) -> _Pool:
    """A forked child, as another `owner`, cannot use its parent's."""
    return _Pool(n_processes)


def map_with_processes(
    work: Callable[[int], Any], n_jobs: int, n_workers: int, n_threads: int, are_brief: bool
) -> Iterator[Any]:
    """Yield `work(0)`, `work(1)`... of this process and of others, `n_workers` at a time."""
    batches = _batches(n_jobs, n_workers, _MOST_BRIEF_JOBS if are_brief else 1)
    relay = _Relay(work, _pool(n_threads - 1, os.getpid()))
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


def _is_installed(module: str) -> bool:
    """Whether another process, importing it afresh, can be taken to get the same code."""
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    is_known = module.partition(".")[0] in ("committee", *sys.stdlib_module_names)
    is_packaged = "site-packages" in folders or "dist-packages" in folders
    return module != "__main__" and (is_known or is_packaged)


class _Packer(cloudpickle.Pickler):
    """Refuses the user's own code. It would miss later edits there, and come back as a copy."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type | FunctionType) and not _is_installed(item.__module__):
            raise pickle.PicklingError(f"{item!r} is not from an installed package.")
        return super().reducer_override(item)


class _Relay:
    """Runs one batch at a time here, and hands the others on."""

    def __init__(self, work: Callable[[int], Any], pool: _Pool) -> None:
        self._work, self._pool, self._key, self._config = work, pool, next(_keys), get_config()
        self._here, self._packing, self._packed, self._has_failed = Lock(), Lock(), b"", False
        self._shown: dict[Any, Any] = {}  # the warnings that are to be shown only once

    def run(self, batch: Sequence[int]) -> list[Any]:
        if self._here.acquire(blocking=False):
            try:
                return self._run_here(batch)
            finally:
                self._here.release()
        try:
            is_ready = not self._has_failed and self._pool.is_ready()
            answer = self._run_there(batch) if is_ready else None
        except Exception as error:
            stop_if_cancelled()
            # What cannot be pickled can still be fitted, and a member's own error will recur.
            self._has_failed, answer = True, None
            if isinstance(error, BrokenExecutor):
                _pool.cache_clear()
        if answer is None:
            return self._run_here(batch)
        results, heard = answer
        for message, category, file, line in heard:
            warnings.warn_explicit(message, category, file, line, _module_at(file), self._shown)
        return results

    def _run_here(self, batch: Sequence[int]) -> list[Any]:
        with config_context(**self._config):
            return [self._work(job) for job in batch]

    def _run_there(self, batch: Sequence[int]) -> tuple[list[Any], list[Any]]:
        """The table is sent only to a process that proves to lack it."""
        with self._packing:
            is_first = not self._packed
            if is_first:
                _Packer(file := BytesIO()).dump((self._work, self._config))
                self._packed = file.getvalue()
        return (None if is_first else self._ask(batch, b"")) or self._ask(batch, self._packed)

    def _ask(self, batch: Sequence[int], packed: bytes) -> Any:
        future = self._pool.executor.submit(_run, self._key, packed, batch)
        try:
            while not wait([future], timeout=0.1).done:
                stop_if_cancelled()
        except BaseException:  # Ctrl-C: the fit that is under way may take hours.
            self._pool.end()
            raise
        return future.result()


@cache
def _module_at(file: str) -> str:
    """Filters match a warning by its module's name, which a recorded one lacks."""
    files = {
        name: getattr(each, "__dict__", {}).get("__file__")
        for name, each in sys.modules.copy().items()
    }
    return next((name for name in files if files[name] == file), file)


def _run(key: int, packed: bytes, batch: Sequence[int]) -> tuple[list[Any], list[Any]] | None:
    """None if this process needs the `packed` work, and was not given it."""
    kept = _kept.pop(key, None)
    _kept.clear()
    if kept:
        work, config, timer = kept
        timer.cancel()
    elif packed:
        work, config = pickle.loads(packed)
    else:
        return None
    with config_context(**config), warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        results = [work(job) for job in batch]
    timer = Timer(_KEEP_SECONDS, _kept.pop, (key, None))
    timer.daemon, _kept[key] = True, (work, config, timer)
    timer.start()
    return results, [(each.message, each.category, each.filename, each.lineno) for each in heard]
