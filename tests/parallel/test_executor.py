import _thread
import threading
import time

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

import committee
from committee.learners.external.threads import sharing_threads
from committee.parallel.budget import count_threads, thread_budget
from committee.parallel.executor import Workload, run_tasks


def native_threads():
    return [library["num_threads"] for library in threadpool_info()]


@pytest.mark.parametrize(("n_jobs", "n_threads", "share"), [(5, 2, 1), (2, 4, 2), (3, 1, 1)])
def test_jobs_divide_the_budget(n_jobs, n_threads, share):
    before = native_threads()
    seen = list(
        run_tasks(
            lambda n: (n, count_threads(99), max(native_threads())),
            range(n_jobs),
            n_threads,
            Workload.FITS,
        )
    )
    assert [each[:2] for each in seen] == [(n, share) for n in range(n_jobs)]
    assert max(each[2] for each in seen) <= share
    assert native_threads() == before


def test_only_brief_jobs_stay_on_the_calling_thread():
    def work(_):
        time.sleep(0.01)
        return threading.get_ident()

    first, *others = run_tasks(work, range(4), 2, Workload.SHORT_FITS)
    assert first == threading.get_ident()
    assert first not in others


@pytest.mark.parametrize("kind", ["GradientBoostingRegressor", "RandomForestRegressor"])
def test_ctrl_c_in_a_stack_stops_the_members_on_other_threads(kind):
    X = np.random.default_rng(0).normal(size=(10_000, 6))
    ensemble = getattr(committee, kind)
    ensemble(n_estimators=1).fit(X, X[:, 0])  # Compiling cannot be interrupted.
    started, ended, errors = threading.Event(), threading.Event(), []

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


def test_overlapping_callers_restore_the_limits():
    before = native_threads()
    first, second = (
        run_tasks(int, range(2), 1, Workload.FITS),
        run_tasks(int, range(2), 1, Workload.FITS),
    )
    assert [next(first), next(second), *first, *second] == [0, 0, 1, 1]
    assert native_threads() == before


def test_a_members_own_threads_are_held_only_while_it_fits():
    forest = RandomForestRegressor(n_jobs=8)
    with thread_budget(2), sharing_threads(make_pipeline(forest)):
        assert forest.n_jobs == 2
    assert forest.n_jobs == 8
