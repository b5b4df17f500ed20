"""The engine in other threads and processes."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import committee
from committee.engine.runtime.team import Team

NAMES = ["GradientBoostingRegressor", "RandomForestRegressor", "ExtraTreesRegressor"]
NAMES += ["BaggingRegressor", "AdaBoostRegressor", "LogitBoostClassifier"]


def fit_and_predict(n_jobs=2):
    X = np.random.default_rng(0).normal(size=(8000, 4))
    y = (X[:, 0] + np.sin(3 * X[:, 1]) > 0).astype(int)
    models = [
        getattr(committee, name)(n_estimators=4, n_jobs=n_jobs, random_state=0) for name in NAMES
    ]
    return np.array([model.fit(X, y).predict(X) for model in models])


@pytest.fixture(scope="module")
def expected():
    return fit_and_predict(n_jobs=1)


@pytest.mark.usefixtures("many_cores")
def test_concurrent_callers_with_any_threads_get_the_same_bits(expected):
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fit_and_predict, [2, 3, 5])), [expected] * 3)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_after_threads_in_the_parent(expected):
    fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict).get(timeout=300), expected)


def fit_a_stump():
    return committee.DecisionStumpRegressor().fit([[1], [2], [4]], [10, 20, 60]).predict([[0], [5]])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_inside_a_team_does_not_wait_for_its_workers():
    with Team() as team:
        team.resize(2)
        fit_a_stump()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fit_a_stump).get(timeout=60), [15, 60])


def test_a_second_process_compiles_nothing(expected, tmp_path):
    script = f"""
import runpy, numpy
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    numpy.save({str(tmp_path / "out.npy")!r}, runpy.run_path({__file__!r})["fit_and_predict"]())
print([str(each.data["dispatcher"]) for _, each in compiled.buffer])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "[]"
    assert_array_equal(np.load(tmp_path / "out.npy"), expected)
