"""Run one function, which holds the data, for many jobs on the workers of a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, Self
from uuid import uuid4

from distributed import get_worker
from numba.core import event
from sklearn import config_context, get_config

from committee.engine.runtime.threads import cancelled_by
from committee.parallel.budget import granting
from committee.parallel.payload import Payload

_TASKS_AHEAD = 8  # for each thread; results wait on the workers until their turn
_MOST_SENDINGS = 4


class Crew:
    """The workers behind joblib's Dask `backend`. Each gets `work` once, and keeps it until exit.

    joblib itself would send `work` with every task, or lose it for good with a worker.
    """

    def __init__(self, backend: Any, work: Callable[[Any], Any]) -> None:
        self._backend, self._client = backend, backend.client
        self._parcel, self._n_sendings = Payload(work), 0
        self.warm_up_seconds = 0.0  # of the last `map`, spent on imports and on compiling

    def __enter__(self) -> Self:
        self._send()
        return self

    def __exit__(self, *_: object) -> None:
        for future in (*self._keepers, self._work):
            future.release()

    def map(self, jobs: Sequence[Any], in_batches: bool = False) -> Iterator[Any]:
        """Yield `work(job)` for each job in order. Brief ones should go `in_batches`."""
        size = max(1, len(jobs) // (4 * self.n_threads)) if in_batches else 1
        batches = deque(jobs[first : first + size] for first in range(0, len(jobs), size))
        n_rivals, sent = -(-len(batches) // self._n_workers), deque[Any]()
        self.warm_up_seconds = 0.0
        try:
            while batches:
                try:
                    while len(sent) < min(len(batches), _TASKS_AHEAD * self.n_threads):
                        sent.append(self._submit(batches[len(sent)], n_rivals))
                    results, seconds = sent[0].result()
                except CancelledError:  # Every worker that held the data has died.
                    if self._n_sendings == _MOST_SENDINGS:
                        raise
                    sent.clear()
                    self._send()
                    continue
                batches.popleft()
                sent.popleft().release()
                self.warm_up_seconds = max(self.warm_up_seconds, seconds)
                yield from results.open()
        finally:
            for future in sent:
                future.release()

    def _send(self) -> None:
        self._n_sendings += 1
        self.n_threads = self._backend.effective_n_jobs(-1)  # It waits for a first worker.
        self._n_workers = len(self._client.nthreads())
        self._work = self._client.scatter(self._parcel, broadcast=True, hash=False)
        # Dask drops the copies that no task waits for. No worker has the resource to run these.
        self._keepers = self._client.map(
            id, [self._work] * self._n_workers, pure=False, resources={"committee-never": 1}
        )

    def _submit(self, batch: Sequence[Any], n_rivals: int) -> Any:
        options = self._backend.submit_kwargs | {"key": f"committee-fit-{uuid4().hex}"}
        order = Payload((batch, get_config()))
        return self._client.submit(_run, self._work, order, n_rivals, **options)


def _run(work: Payload, order: Payload, n_rivals: int) -> tuple[Payload, float]:
    """`n_rivals` tasks divide a worker's threads between them."""
    n_threads, started = get_worker().state.nthreads, time.perf_counter()
    with granting(n_threads):  # The others wait for this.
        function, (jobs, config) = work.open(), order.open()
    waits = [time.perf_counter() - started]
    with (
        config_context(**config),
        granting(max(1, n_threads // n_rivals)),
        cancelled_by(_Cancelled()),  # type: ignore[arg-type]
        event.install_timer("numba:compiler_lock", waits.append),
    ):
        results = Payload([function(job) for job in jobs])
    return results, sum(waits)


class _Cancelled:
    """Set once nobody wants the running task's result. Dask itself lets such a task run on."""

    def __init__(self) -> None:
        worker = get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return self._task.state == "cancelled"
