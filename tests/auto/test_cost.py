"""What the search charges to its budget, and what it expects to keep in memory."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from sklearn.base import clone
from support.tables import sample_table

from committee import CommitteeClassifier, CommitteeRegressor
from committee.auto import candidate, folds
from committee.auto.candidate import TableShape
from committee.auto.compile_timer import COMPILER_LOCK_EVENT, CompileTimer
from committee.auto.folds import FoldFitter
from committee.auto.portfolio import portfolio
from committee.auto.trials import Trial
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.parallel.thread_executor import ThreadExecutor


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    return now


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


@pytest.mark.parametrize("place", ["this thread", "another thread", "a worker", "a local worker"])
def test_a_fit_that_compiles_gets_the_stages_of_one_that_does_not(monkeypatch, now, place):
    advance = Trial.advance
    fit = FoldFitter.fit
    compile_seconds = [0]

    def compile_here():
        with event.trigger_event(COMPILER_LOCK_EVENT):
            now[0] += compile_seconds[0]

    def compile_and_fit(fitter, request):
        if request.fold == 0:
            if place == "a worker":
                now[0] += compile_seconds[0]
            elif place == "this thread":
                compile_here()
            else:
                on_another_thread(compile_here)
            if "worker" in place:
                monkeypatch.setattr(ThreadExecutor, "warm_up_seconds", compile_seconds[0])
        return fit(fitter, request)

    def advance_at_nominal_speed(trial, check_time):
        cost = trial.cost()
        advance(trial, check_time)
        now[0] += cost

    monkeypatch.setattr(Trial, "advance", advance_at_nominal_speed)
    monkeypatch.setattr(FoldFitter, "fit", compile_and_fit)
    model = CommitteeRegressor(time_budget=0.08, cv=2, n_jobs=1)
    X, y = sample_table("regression", 100)
    later = model.fit(X, y).recipe_
    compile_seconds[0] = 16
    assert model.fit(X, y).recipe_ == later
    assert len(later["stages"]) > 2


def test_threads_that_wait_for_the_same_compilation_count_once(now):
    timer = CompileTimer()
    with event.install_listener(COMPILER_LOCK_EVENT, timer), ThreadPoolExecutor(1) as other:
        event.start_event(COMPILER_LOCK_EVENT)
        now[0] = 1
        other.submit(event.start_event, COMPILER_LOCK_EVENT).result()
        now[0] = 3
        assert timer.seconds == 3
        event.end_event(COMPILER_LOCK_EVENT)
        now[0] = 4
        other.submit(event.end_event, COMPILER_LOCK_EVENT).result()
        now[0] = 9
    assert timer.seconds == 4


def shape_of(X, y):
    return TableShape.of(Dataset(Table(Schema.of(X), X), Target.of_labels(y)))


@pytest.mark.parametrize(("n_columns", "n_classes"), [(5, 300), (6000, 2)])
@pytest.mark.parametrize("name", ["extra trees", "forest", "network", "kernel", "neighbours"])
def test_a_model_is_about_as_large_as_expected(name, n_columns, n_classes):
    y = np.arange(max(3 * n_classes, 40)) % n_classes
    X = np.random.default_rng(0).normal(size=(len(y), n_columns))
    member = next(each for each in portfolio(shape_of(X, y)) if each.name == name)
    model = clone(member.estimator).set_params(random_state=0)
    model.set_params(**{member.parameter: member.values[0]}).fit(X, y)
    assert len(pickle.dumps(model)) < 2 * member.n_bytes(0, len(y)) + 100_000


def test_the_search_keeps_no_more_than_its_memory(monkeypatch):
    y = np.arange(400) % 40
    X = np.random.default_rng(0).normal(size=(400, 3)) + y[:, None]
    monkeypatch.setattr(candidate, "_BASE_MEMORY_BYTES", 5e6)
    model = CommitteeClassifier(cv=2).fit(X, y)
    n_stages = model.recipe_["stages"].values()
    assert len(n_stages) > 1
    assert sum(n + 6 for n in n_stages) * model.out_of_fold_.answers[0].nbytes < 5e6


def test_many_classes_are_scored_on_a_sample_of_each_fold(monkeypatch):
    y = np.arange(400) % 40
    X = np.random.default_rng(0).normal(size=(400, 3)) + y[:, None]
    weight = np.arange(400) % 3
    monkeypatch.setattr(folds, "_MAX_TESTED_OUTPUTS", 4000)
    model = CommitteeClassifier(cv=4, recipe={"stages": {"neighbours": 1}}).fit(X, y, weight)
    assert sum(fold.predicted.size for fold in model.held_out_) == 4000
    for train, test, predicted in model.held_out_:
        assert len(train) == 300
        assert weight[test].all()
        assert not np.isin(test, train).any()
        assert np.abs(predicted.argmax(axis=1) - y[test]).mean() < 2


def test_only_the_levels_that_boosting_searches_add_to_its_cost():
    def first_cost(n_levels):
        X = pd.DataFrame({"user": pd.Categorical(np.arange(20_000) % n_levels)})
        return portfolio(shape_of(X, np.arange(20_000) % 2))[0].cost(0, 20_000)

    assert first_cost(10_000) == first_cost(10) < first_cost(2000) / 2
