import os
import threading
import time
import warnings
from concurrent.futures import CancelledError

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context, get_config
from sklearn.svm import LinearSVR

from committee import BaggingRegressor, StackingRegressor
from committee.engine.threads import abandoned_with
from committee.members import processes


@pytest.fixture(autouse=True)
def remote_batches(monkeypatch):
    """With a process that is ready, and a caller that leaves it something to do."""
    processes._pool(1, os.getpid()).started.result()
    batches, handed_on = [], threading.Event()
    here, there = processes._Relay._run_here, processes._Relay._run_there

    def run_here(relay, batch):
        assert handed_on.wait(60)
        return here(relay, batch)

    def run_there(relay, batch):
        handed_on.set()
        results = there(relay, batch)
        batches.append(batch)
        return results

    monkeypatch.setattr(processes._Relay, "_run_here", run_here)
    monkeypatch.setattr(processes._Relay, "_run_there", run_there)
    return batches


def run(work, n_jobs=2):
    return list(processes.map_with_processes(work, n_jobs, 2, 2, are_brief=False))


@pytest.mark.parametrize("kind", ["bag", "stack"])
def test_processes_change_no_bit(remote_batches, kind):
    X, member = np.random.default_rng(0).normal(size=(200, 3)), LinearSVR(max_iter=10**5)
    model = BaggingRegressor(member) if kind == "bag" else StackingRegressor([("line", member)])
    expected = model.set_params(random_state=0).fit(X, X[:, 0] ** 3).predict(X)
    with joblib.parallel_config("threading"):
        model.set_params(n_jobs=2).fit(X, X[:, 0] ** 3)
    assert not remote_batches
    assert_array_equal(model.fit(X, X[:, 0] ** 3).predict(X), expected)
    assert remote_batches


def test_settings_go_there_and_warnings_come_back():
    def work(job):
        warnings.warn(f"from {os.getpid()}", stacklevel=1)
        return job, os.getpid(), get_config()["working_memory"]

    with config_context(working_memory=77), pytest.warns(UserWarning, match="from") as heard:
        jobs, places, settings = zip(*run(work), strict=True)
    assert (jobs, settings, len(set(places))) == ((0, 1), (77, 77), 2)
    assert {str(each.message) for each in heard} == {f"from {place}" for place in places}


def test_what_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    assert run(lambda _: (lock.locked(), os.getpid()), 4) == [(False, os.getpid())] * 4


def test_an_abandoned_job_ends_with_its_process():
    caller, pool = os.getpid(), processes._pool(1, os.getpid())
    signal = threading.Event()
    threading.Timer(0.2, signal.set).start()
    with abandoned_with(signal), pytest.raises(CancelledError):
        run(lambda _: os.getpid() == caller or time.sleep(600))
    assert processes._pool(1, caller) is not pool
