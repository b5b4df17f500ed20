"""The executor that runs tasks on the workers of a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from threading import Event
from typing import NamedTuple, Self
from uuid import uuid4
from weakref import WeakValueDictionary

import dask
import joblib
from distributed import Client, Future, Semaphore, get_client, get_worker, secede
from numba.core import event
from sklearn import config_context, get_config

from committee.engine.runtime.arrays import ceil_div
from committee.engine.runtime.threads import cancelled_by
from committee.parallel.budget import thread_budget
from committee.parallel.payload import Payload
from committee.parallel.tasks import Executor, Item, Result, run_limited

_BATCHES_PER_THREAD = 4  # Short tasks are grouped into this many, to even out the threads' loads.
_MAX_PENDING_PER_THREAD = 8  # Results wait in the workers' memory until their turn.
_MAX_SCATTERS = 4

# On a worker: the event that cancels each call of `map` that has a batch running there.
_cancel_events: WeakValueDictionary[str, Event] = WeakValueDictionary()


class _MapCall(NamedTuple):
    """What all the batches of one call of `map` have in common."""

    name: str
    config: dict[str, object]  # The caller's scikit-learn settings.
    threads_by_worker: dict[str, int]
    batches_per_worker: int


class DaskExecutor(Executor[Item, Result]):
    """Sends `work` to each worker once, and keeps it there until the `with` block ends.

    joblib's own Dask backend would send it with every task, or lose it for good with a worker.
    """

    is_remote = True

    def __init__(self, work: Callable[[Item], Result], in_batches: bool = False) -> None:
        self._payload = Payload(work)
        self._in_batches = in_batches
        self._n_scatters = 0

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._client = cleanup.enter_context(_joblib_client())
            self._copies = cleanup.enter_context(ExitStack())
            self._scatter()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def map(self, tasks: Sequence[Item]) -> Generator[Result]:
        size = 1
        if self._in_batches:
            size = max(1, len(tasks) // (_BATCHES_PER_THREAD * self.n_threads))
        batches = deque(tasks[start : start + size] for start in range(0, len(tasks), size))
        batches_per_worker = ceil_div(len(batches), len(self._threads_by_worker))
        name = uuid4().hex
        pending: deque[Future] = deque()
        self.warm_up_seconds = 0.0
        try:
            while batches:
                call = _MapCall(name, get_config(), self._threads_by_worker, batches_per_worker)
                n_wanted = min(len(batches), _MAX_PENDING_PER_THREAD * self.n_threads)
                try:
                    while len(pending) < n_wanted:
                        pending.append(self._submit(batches[len(pending)], call))
                    results, warm_up_seconds = pending[0].result()
                except CancelledError:  # Every worker that held the data has died.
                    if self._n_scatters == _MAX_SCATTERS:
                        raise
                    pending.clear()
                    self._scatter()
                    continue
                batches.popleft()
                pending.popleft().release()
                self.warm_up_seconds = max(self.warm_up_seconds, warm_up_seconds)
                yield from results.open()
        finally:
            self._cancel(pending, name)

    def _scatter(self) -> None:
        self._copies.close()
        self._n_scatters += 1
        self.n_threads = joblib.effective_n_jobs(-1)  # This waits for a first worker.
        self._work = self._client.scatter(self._payload, broadcast=True, hash=False)
        self._copies.callback(self._work.release)
        self._threads_by_worker = self._client.nthreads()
        self._copies.enter_context(_kept_on(self._client, self._work, [*self._threads_by_worker]))

    def _submit(self, batch: Sequence[Item], call: _MapCall) -> Future:
        key = f"committee-fit-{uuid4().hex}"
        return self._client.submit(_run_batch, self._work, Payload(batch), Payload(call), key=key)

    def _cancel(self, pending: Sequence[Future], name: str) -> None:
        """Dask drops the batches that have not started. The others have to be told."""
        is_running = not all(future.done() for future in pending)
        for future in pending:
            future.release()
        if is_running and self._client.status == "running":
            self._client.run(_set_cancelled, name, on_error="ignore")


def is_on_worker() -> bool:
    """Whether the calling thread is running a Dask task."""
    try:
        get_worker()
    except ValueError:
        return False
    return True


@contextmanager
def _joblib_client() -> Iterator[Client]:
    """A client of the cluster that joblib uses, which need not be Dask's current one."""
    current = None
    with suppress(ValueError):
        current = get_client()
    while (addresses := _ask_joblibs_cluster()) is None:
        if current is not None and sum(current.nthreads().values()) == 1:
            yield current
            return
        if joblib.effective_n_jobs(-1) <= 1:  # Otherwise a worker has just joined, so ask again.
            raise ValueError(
                "joblib's Dask cluster has at most one thread, and its client is not Dask's "
                "current one. Add a worker, or fit inside `with client.as_current():`."
            )
    worker, scheduler = addresses
    if current is not None and worker in current.nthreads():
        yield current
        return
    client = Client(scheduler, set_as_default=False)
    try:
        yield client
    finally:
        client.close()


def _ask_joblibs_cluster() -> tuple[str, str] | None:
    """A worker's and the scheduler's address. None if joblib finds one thread, and stays local."""
    (addresses,) = joblib.Parallel(n_jobs=-1)([joblib.delayed(_worker_and_scheduler)()])
    return addresses


def _worker_and_scheduler() -> tuple[str, str] | None:
    if not is_on_worker():
        return None
    return get_worker().address, get_worker().scheduler.address


@contextmanager
def _kept_on(client: Client, data: Future, workers: Sequence[str]) -> Iterator[None]:
    """Keep a copy of `data` on each worker in this block.

    Dask's memory manager drops the copies that no task needs. So each worker gets a task that
    needs the data and waits for a semaphore, whose lease also ends if this process is killed.
    """
    with client.as_current():
        semaphore = Semaphore(max_leases=1)
    with semaphore:
        # If these tasks took the resources that the user asks for, no fit could have them.
        with dask.annotate(resources={}):
            holders = [
                client.submit(_hold, data, semaphore, workers=[worker], pure=False)
                for worker in workers
            ]
        try:
            yield
        finally:
            for holder in holders:
                holder.release()


def _hold(data: object, semaphore: Semaphore) -> None:
    secede()  # A task that only waits should not take one of the worker's threads.
    with semaphore:
        pass


def _run_batch(
    work: Payload[Callable[[Item], Result]], batch: Payload[Sequence[Item]], call: Payload[_MapCall]
) -> tuple[Payload[list[Result]], float]:
    """Return the batch's results, and the seconds spent on unpacking, importing and compiling."""
    started = time.perf_counter()
    name, config, threads_by_worker, batches_per_worker = call.open()
    cancelled = _cancel_events.setdefault(name, Event())
    # A worker that has joined since the data was sent is taken to be like the smallest.
    n_threads = threads_by_worker.get(get_worker().address, min(threads_by_worker.values()))
    with thread_budget(n_threads):  # The worker's other batches wait for this, so it has them all.
        function = work.open()
        tasks = batch.open()
    warm_ups = [time.perf_counter() - started]
    share = max(1, n_threads // batches_per_worker)
    with (
        config_context(**config),
        cancelled_by(cancelled),
        event.install_timer("numba:compiler_lock", warm_ups.append),
    ):
        results = Payload([run_limited(function, share, task) for task in tasks])
    return results, sum(warm_ups)


def _set_cancelled(name: str) -> None:
    if (cancelled := _cancel_events.get(name)) is not None:
        cancelled.set()
