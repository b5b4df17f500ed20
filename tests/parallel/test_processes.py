import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import CancelledError

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context, get_config
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVR

from committee import BaggingRegressor, StackingRegressor
from committee.engine.runtime.threads import cancelled_by
from committee.parallel import executor as jobs
from committee.parallel import processes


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


@pytest.fixture
def any_code_may_go(monkeypatch):
    monkeypatch.setattr(processes, "_is_installed", lambda module: True)


def run(work, n_jobs=2):
    return list(processes.map_with_processes(work, n_jobs, 2, 2, are_brief=False))


@pytest.mark.parametrize("kind", ["bag", "stack"])
def test_processes_change_no_bit(remote_batches, kind):
    X, member = np.random.default_rng(0).normal(size=(200, 3)), LinearSVR(max_iter=10**5)
    model = BaggingRegressor(member) if kind == "bag" else StackingRegressor([("line", member)])
    expected = model.set_params(random_state=0).fit(X, X[:, 0] ** 3).predict(X)
    with joblib.parallel_config("threading"):
        model.set_params(n_jobs=2).fit(X, X[:, 0] ** 3)
    with joblib.parallel_config("loky"):
        assert not jobs._has_default_backend()
    assert not remote_batches
    assert_array_equal(model.fit(X, X[:, 0] ** 3).predict(X), expected)
    assert remote_batches


def test_settings_go_there_and_warnings_come_back(any_code_may_go):
    def work(job):
        warnings.warn(f"from {os.getpid()}", stacklevel=1)
        return job, os.getpid(), get_config()["working_memory"]

    with config_context(working_memory=77), pytest.warns(UserWarning, match="from") as heard:
        order, places, settings = zip(*run(work), strict=True)
    assert (order, settings, len(set(places))) == ((0, 1), (77, 77), 2)
    assert {str(each.message) for each in heard} == {f"from {place}" for place in places}


def test_what_cannot_be_pickled_runs_here(any_code_may_go):
    lock = threading.Lock()
    assert run(lambda _: (lock.locked(), os.getpid()), 4) == [(False, os.getpid())] * 4


def test_an_abandoned_job_ends_with_its_process(any_code_may_go):
    caller, pool = os.getpid(), processes._pool(1, os.getpid())
    signal = threading.Event()
    threading.Timer(0.2, signal.set).start()
    with cancelled_by(signal), pytest.raises(CancelledError):
        run(lambda _: os.getpid() == caller or time.sleep(600))
    assert processes._pool(1, caller) is not pool


def test_the_users_own_code_stays_here(remote_batches):
    X, step = np.eye(9), FunctionTransformer(lambda X: 2 * X)
    model = BaggingRegressor(make_pipeline(step, LinearSVR()), n_jobs=2).fit(X, np.arange(9))
    assert not remote_batches
    assert all(member[0].func is step.func for member in model)


def test_a_filter_by_module_holds_for_warnings_from_there(remote_batches):
    X = np.random.default_rng(0).normal(size=(200, 3))
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", module="sklearn.svm")
        BaggingRegressor(LinearSVR(max_iter=1), n_jobs=2).fit(X, X[:, 0])
    assert remote_batches
    assert not heard


def test_the_table_is_never_on_disk_and_is_soon_dropped(any_code_may_go, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run(lambda _: os.listdir(tmp_path)) == [[], []]
    executor, deadline = processes._pool(1, os.getpid()).executor, time.monotonic() + 60
    while executor.submit(lambda: len(processes._kept)).result():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_process_asks_for_work_that_it_lacks(monkeypatch):
    monkeypatch.setattr(processes, "_kept", {})
    assert processes._run(0, b"", [-1]) is None
    assert processes._run(0, pickle.dumps((abs, {})), [-1]) == ([1], [])
    assert processes._run(0, b"", [-2]) == ([2], [])
    assert processes._run(1, b"", [-2]) is None


@pytest.mark.parametrize("ending", ["pass", "pool.started.result(); os._exit(0)"])
def test_a_busy_process_ends_with_the_script(ending):
    script = f"""
import os, time
from committee.members import processes
pool = processes._pool(1, os.getpid())
pool.executor.submit(time.sleep, 200)
{ending}
"""
    # The output stays open for as long as any process of the script's lives.
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, timeout=100)
