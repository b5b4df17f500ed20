import _thread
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
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVR
from threadpoolctl import threadpool_info

import committee
from committee.engine.runtime.threads import cancelled_by, stop_if_cancelled
from committee.learners.external.threads import sharing_threads
from committee.parallel.budget import count_threads, thread_budget
from committee.parallel.executor import Workload, run_tasks

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] ** 3


def native_threads():
    return [library["num_threads"] for library in threadpool_info()]


def process_recorder():
    """A member that notes where it was fitted. Its class is local, so it is pickled by value."""

    class ProcessRecorder(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            self.process_ = os.getpid()
            return super().fit(X, y, sample_weight)

    return ProcessRecorder()


@pytest.mark.parametrize("n_tasks", [0, 1, 7])
@pytest.mark.parametrize("workload", Workload)
def test_results_come_in_order_under_the_callers_settings(workload, n_tasks):
    def work(task):
        time.sleep(0.01)  # Long enough to leave the calling thread.
        return task, get_config()["working_memory"]

    with config_context(working_memory=77):
        results = list(run_tasks(work, range(n_tasks), 2, workload))
    assert results == [(task, 77) for task in range(n_tasks)]


@pytest.mark.parametrize("workload", Workload)
def test_a_tasks_error_reaches_the_caller(workload):
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(lambda task: 1 / task, [2, 1, 0, 1], 2, workload))


@pytest.mark.parametrize("workload", Workload)
def test_stopping_early_gives_no_warning(workload):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = run_tasks(time.sleep, [0.01] * 50, 2, workload)
        next(results)
        results.close()
    assert not caught


@pytest.mark.parametrize(
    ("workload", "n_tasks", "n_threads", "share"),
    [
        (Workload.FITS, 5, 2, 1),
        (Workload.FITS, 2, 4, 2),
        (Workload.FITS, 3, 1, 1),
        (Workload.MULTITHREADED_FITS, 5, 2, 2),
    ],
)
def test_tasks_divide_the_budget(workload, n_tasks, n_threads, share):
    def work(_):
        return count_threads(99), max(native_threads())

    before = native_threads()
    ours, native = zip(*run_tasks(work, range(n_tasks), n_threads, workload), strict=True)
    assert set(ours) == {share}
    assert max(native) <= share
    assert native_threads() == before


def test_only_short_fits_stay_on_the_calling_thread():
    def work(_):
        time.sleep(0.01)
        return threading.get_ident()

    first, *others = run_tasks(work, range(4), 2, Workload.SHORT_FITS)
    assert first == threading.get_ident()
    assert first not in others


def test_fits_inside_a_cancelled_task_stop_too():
    cancelled = threading.Event()

    def work(_):
        cancelled.set()
        stop_if_cancelled()

    with cancelled_by(cancelled), pytest.raises(CancelledError):
        list(run_tasks(work, range(4), 2, Workload.FITS))


@pytest.mark.parametrize(
    ("n_jobs", "config", "uses_processes"),
    [
        (None, {}, False),
        (1, {}, False),
        (2, {}, True),
        (2, {"backend": "threading"}, False),
        (2, {"require": "sharedmem"}, False),
        (None, {"backend": "loky", "n_jobs": 2}, True),
    ],
)
def test_external_members_get_processes_only_on_request(n_jobs, config, uses_processes):
    member = process_recorder()
    with joblib.parallel_config(**config):
        bag = committee.BaggingRegressor(member, 4, n_jobs=n_jobs).fit(X, Y)
    assert {each.process_ != os.getpid() for each in bag} == {uses_processes}
    assert {type(each) for each in bag} == {type(member)}


def test_a_vote_with_a_member_of_ours_stays_on_threads():
    members = [
        ("ours", committee.RandomForestRegressor(2, n_jobs=1)),
        ("other", process_recorder()),
    ]
    vote = committee.VotingRegressor(members, n_jobs=2).fit(X, Y)
    assert vote.estimators_[1].process_ == os.getpid()


@pytest.mark.parametrize("kind", ["bag", "stack"])
def test_processes_change_no_bit(kind):
    member = LinearSVR(max_iter=10**5)
    if kind == "bag":
        model = committee.BaggingRegressor(member, random_state=0)
    else:
        model = committee.StackingRegressor([("linear", member)], random_state=0)
    expected = model.set_params(n_jobs=1).fit(X, Y).predict(X)
    assert_array_equal(model.set_params(n_jobs=2).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(("min_seconds", "n_here"), [(0, 1), (np.inf, 16)])
def test_many_short_fits_start_no_process(monkeypatch, min_seconds, n_here):
    monkeypatch.setattr(
        "committee.parallel.joblib_executor._MIN_SECONDS_FOR_PROCESSES", min_seconds
    )
    results = run_tasks(lambda task: (task, os.getpid()), range(16), 2, Workload.GIL_BOUND_FITS)
    order, processes = zip(*results, strict=True)
    assert order == tuple(range(16))
    assert processes.count(os.getpid()) == n_here


def test_what_cannot_be_pickled_runs_in_this_process():
    lock = threading.Lock()
    results = run_tasks(
        lambda _: (lock.locked(), os.getpid()), range(4), 2, Workload.GIL_BOUND_FITS
    )
    assert list(results) == [(False, os.getpid())] * 4


@pytest.mark.usefixtures("sigint_raises")
@pytest.mark.parametrize("kind", ["GradientBoostingRegressor", "RandomForestRegressor"])
def test_ctrl_c_in_a_stack_stops_the_members_on_other_threads(kind):
    X = np.random.default_rng(0).normal(size=(10_000, 6))
    ensemble = getattr(committee, kind)
    ensemble(n_estimators=1).fit(X, X[:, 0])  # Compiling cannot be interrupted.
    started = threading.Event()
    ended = threading.Event()
    errors = []

    class Endless(ensemble):
        def fit(self, X, y):
            started.set()
            try:
                return super().fit(X, y)
            except Exception as error:
                errors.append(type(error).__name__)
                raise
            finally:
                ended.set()

    class Interrupter(DummyRegressor):
        def fit(self, X, y):
            started.wait()
            _thread.interrupt_main()
            ended.wait()
            return super().fit(X, y)

    members = [("endless", Endless(n_estimators=100_000, max_depth=3)), ("key", Interrupter())]
    with pytest.raises(KeyboardInterrupt):
        committee.StackingRegressor(members, n_jobs=2).fit(X, X[:, 0])
    ended.wait()
    assert errors == ["CancelledError"]


@pytest.mark.usefixtures("sigint_raises")
@pytest.mark.skipif(os.name != "posix", reason="Signal 0 probes a process only on POSIX.")
def test_ctrl_c_ends_a_busy_worker_process():
    def work(seconds):
        time.sleep(seconds)
        return os.getpid()

    results = run_tasks(work, [0, 600, 600], 2, Workload.GIL_BOUND_FITS)
    worker = next(results)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        next(results)
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_a_members_own_threads_are_held_only_while_it_fits():
    forest = RandomForestRegressor(n_jobs=8)
    with thread_budget(2), sharing_threads(make_pipeline(forest)):
        assert forest.n_jobs == 2
    assert forest.n_jobs == 8
