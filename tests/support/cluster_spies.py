"""Members and probes that run on Dask's workers, which must be able to import them."""

import os
import time
from pathlib import Path

import joblib
from sklearn.base import BaseEstimator, RegressorMixin

from committee.core.base import Model

_received = []


def count_received_bytes():
    """From now on, add up every message that this process reads."""
    from distributed.comm import tcp

    read = tcp.from_frames

    def counting(frames, *others, **options):
        _received.append(sum(memoryview(frame).nbytes for frame in frames))
        return read(frames, *others, **options)

    tcp.from_frames = counting


def take_received_bytes():
    total = sum(_received)
    _received.clear()
    return total


class Witness(RegressorMixin, BaseEstimator):
    """Notes where it was fitted, and on what. It signs into `folder` and waits for `n_awaited`."""

    def __init__(self, folder=None, n_awaited=0):
        self.folder, self.n_awaited = folder, n_awaited

    def fit(self, X, y, sample_weight=None):
        self.process_, self.n_threads_ = os.getpid(), Model()._n_threads()
        self.rows_, self.weight_ = X, sample_weight
        if self.folder:
            Path(self.folder, str(os.getpid())).touch()
            for _ in range(3000):
                if len(os.listdir(self.folder)) >= self.n_awaited:
                    break
                time.sleep(0.01)
        return self

    def predict(self, X):
        return [float(os.getpid())] * len(X)


def fit_as_joblib_would(model, X, y):
    with joblib.parallel_config("dask"):
        return os.getpid(), model.fit(X, y)


def busy_threads(dask_worker):
    return len(dask_worker.active_threads)


def refuse(partition):
    raise RuntimeError("A partition was read.")


def wait_until(holds):
    for _ in range(600):
        if holds():
            return
        time.sleep(0.05)
    raise AssertionError("It never came to hold.")
