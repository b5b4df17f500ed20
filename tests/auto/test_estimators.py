import json
import pickle
import time
from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import KFold
from support.estimators import output
from support.tables import sample_table

import committee
from committee import CommitteeClassifier, CommitteeRegressor, analysis
from committee.auto.candidate import TableShape
from committee.auto.folds import FoldFitter
from committee.auto.portfolio import portfolio
from committee.auto.trials import Trial

SHAPE = TableShape(n_rows=100, n_columns=4, values_per_row=4, n_levels=0, n_classes=2)
ALL = {"stages": {candidate.name: 1 for candidate in portfolio(SHAPE)}}
FEW = {"stages": {"boosting": 2, "extra trees": 1, "linear": 2, "kernel": 1}}


def committee_for(task, **parameters):
    return (CommitteeRegressor if task == "regression" else CommitteeClassifier)(**parameters)


@cache
def fitted(task):
    X, y = sample_table(task, 300)
    return committee_for(task, cv=3).fit(X, y), X, y


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_it_beats_boosting_on_new_rows_and_drops_members(task):
    model, X, y = fitted(task)
    new, y_true = sample_table(task, 3000, seed=1)
    booster = (
        committee.GradientBoostingRegressor
        if task == "regression"
        else committee.GradientBoostingClassifier
    )()
    assert model.score(new, y_true) > booster.fit(X, y).score(new, y_true)
    weights = model.leaderboard_["weight"].drop("(committee)")
    assert weights.sum() == pytest.approx(1)
    assert set(weights.index[weights > 0]) <= set(model.member_names_) < set(weights.index)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_threads_and_a_replay_change_no_bit(task, many_cores):
    model, X, y = fitted(task)
    again = clone(model).set_params(n_jobs=1).fit(X, y)
    recipe = json.loads(json.dumps(model.recipe_))
    replayed = clone(model).set_params(recipe=recipe, random_state=None, n_jobs=7).fit(X, y)
    assert again.recipe_ == recipe
    assert_array_equal(output(again, X), output(model, X))
    assert_array_equal(output(replayed, X), output(model, X))


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("name", ALL["stages"])
def test_every_member_saves_and_loads_without_trust(task, name, tmp_path):
    X, y = sample_table(task, 80)
    model = committee_for(task, recipe={"stages": {name: 1}}, cv=2).fit(X, y)
    committee.save(model, tmp_path / "model")
    for copy in (committee.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(output(copy, X), output(model, X))
        pd.testing.assert_frame_equal(copy.leaderboard_, model.leaderboard_)


def test_its_own_score_finds_nothing_in_noise():
    rng, scores = np.random.default_rng(0), []
    for _ in range(4):
        X, y = rng.normal(size=(60, 5)), np.arange(60) % 2
        model = CommitteeClassifier(recipe=ALL, cv=4).fit(X, y)
        _, tests, predicted = map(np.concatenate, zip(*model.held_out_, strict=True))
        scores.append(model.leaderboard_.loc["(committee)", "log_loss"])
        assert scores[-1] == pytest.approx(log_loss(y[tests], predicted))
    assert np.mean(scores) > 0.97 * np.log(2)


def test_groups_keep_related_rows_from_flattering_the_score():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 4))[groups], rng.normal(size=60)[groups]
    X += rng.normal(scale=1e-4, size=X.shape)  # Exact copies stay together even without groups.
    model = CommitteeRegressor(recipe=FEW, cv=4)
    assert model.fit(X, y).leaderboard_["rmse"].iloc[0] < 0.4 * y.std()
    assert model.fit(X, y, groups=groups).leaderboard_["rmse"].iloc[0] > 0.85 * y.std()


@pytest.mark.parametrize("n_folds", [1, 4])
def test_with_times_it_is_scored_on_later_rows_and_learns_from_the_latest(n_folds):
    days = np.random.default_rng(0).permutation(300)
    times, y = np.datetime64("2020-01-01") + days, 5.0 * (days >= 280) + days % 2
    X = np.column_stack([days, days % 2])
    model = CommitteeRegressor(recipe={"stages": {"extra trees": 1}, "n_folds": n_folds})
    model.fit(X, y, times=times)
    assert model.held_out_
    assert all(days[train].max() < days[test].min() for train, test, _ in model.held_out_)
    assert model.estimators_[0].predict([[290, 0]])[0] == pytest.approx(5, abs=0.5)


def test_rows_of_weight_zero_are_ignored():
    X, y = sample_table("regression")
    weight = np.arange(200) % 3.0
    model = CommitteeRegressor(recipe=ALL, cv=KFold(2))
    expected = model.fit(X, y, weight).predict(X)
    assert_allclose(model.fit(X, np.where(weight > 0, y, 1e3), weight).predict(X), expected)


def test_mae_aims_at_the_median_and_rmse_at_the_mean():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), rng.exponential(size=1500)
    for metric, centre in [("mae", np.log(2)), ("rmse", 1)]:
        model = CommitteeRegressor(metric=metric, recipe=FEW, cv=3).fit(X, y)
        assert model.predict(X).mean() == pytest.approx(centre, abs=0.1)


def test_balanced_accuracy_finds_the_rare_class_and_auc_is_the_usual_one():
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.05
    X = rng.normal(size=(1000, 2)) + y[:, None]
    model = CommitteeClassifier(recipe=FEW, cv=3)
    new = rng.normal(size=(500, 2)) + 1
    plain = recall_score([True] * 500, model.fit(X, y).predict(new))
    model.set_params(metric="balanced_accuracy").fit(X, y)
    assert recall_score([True] * 500, model.predict(new)) > plain + 0.3
    _, tests, predicted = map(
        np.concatenate, zip(*model.set_params(metric="roc_auc").fit(X, y).held_out_, strict=True)
    )
    assert model.leaderboard_["roc_auc"].iloc[0] == pytest.approx(
        roc_auc_score(y[tests], predicted[:, 1])
    )


def test_sparse_input_a_lone_class_and_useless_columns():
    X, y = sparse.random_array((60, 2500), density=0.01, rng=0).tocsr(), np.arange(60) % 2
    y[0] = 2
    for given in (X, np.full((60, 2), np.nan)):
        predicted = CommitteeClassifier(recipe=ALL, cv=2).fit(given, y).predict_proba(given)
        assert predicted.shape == (60, 3)
        assert_allclose(predicted.sum(axis=1), 1)


def test_a_constant_target_is_predicted():
    X, _ = sample_table("regression", 50)
    assert_allclose(CommitteeRegressor().fit(X, np.full(50, 7.0)).predict(X), 7)


@pytest.mark.parametrize("slowness", [1, 30])
def test_a_budget_is_kept_on_a_slow_clock_and_its_recipe_replays(monkeypatch, slowness):
    X, y = sample_table("binary", 300)
    now = [0.0]
    advance = Trial.advance

    def slowly(trial, *arguments):
        cost = trial.cost()
        advance(trial, *arguments)
        now[0] += slowness * cost

    monkeypatch.setattr(Trial, "advance", slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    model = CommitteeClassifier(time_budget=0.4 * slowness, cv=3, n_jobs=1).fit(X, y)
    assert 0.2 * slowness < now[0] <= 0.4 * slowness
    replayed = clone(model).set_params(time_budget=None, recipe=model.recipe_).fit(X, y)
    assert_array_equal(replayed.predict_proba(X), model.predict_proba(X))


def test_a_budget_too_short_for_the_table_gives_one_member_on_fewer_rows():
    X, y = sample_table("binary", 5000)
    model = CommitteeClassifier(time_budget=1e-4).fit(X, y)
    assert model.recipe_["stages"] == {"boosting": 1}
    assert model.recipe_["most_rows"] < 1000
    assert model.score(X, y) > 0.7


def test_an_interrupt_leaves_the_committee_so_far(monkeypatch):
    X, y = sample_table("regression")
    calls = count()
    fit = FoldFitter.fit

    def interrupted(fitter, request):
        if next(calls) == 10:
            raise KeyboardInterrupt
        return fit(fitter, request)

    monkeypatch.setattr(FoldFitter, "fit", interrupted)
    model = CommitteeRegressor(cv=3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert sum(model.recipe_["stages"].values()) == 3
    replayed = CommitteeRegressor(cv=3, recipe=model.recipe_).fit(X, y)
    assert_array_equal(replayed.predict(X), model.predict(X))


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_analysis_opens_it(task):
    model, X, y = fitted(task)
    found = analysis.member_contributions(model, X[:3])
    assert_allclose(found.values.sum(axis=1) + found.base_values, output(model, X[:3]), atol=1e-9)
    assert len(analysis.member_importance(model, *sample_table(task, 100, seed=1))) == len(
        model.members_
    )
    assert_allclose(output(model.stack_, X), output(model, X))
    assert clone(model.stack_).set_params(cv=2).fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"time_budget": 0}, {}, "time_budget must be"),
        ({"metric": "rmse"}, {}, "metric must be one of"),
        ({"recipe": FEW, "time_budget": 1}, {}, "Set time_budget=None"),
        ({"recipe": {"boosting": 1}}, {}, "recipe must be"),
        ({"recipe": {"stages": {"magic": 1}}}, {}, "names 'magic'"),
        ({"recipe": {"stages": {"kernel": 99}}}, {}, "stages of 'kernel'"),
        ({}, {"times": [1, 2]}, "one time a row"),
        ({}, {"times": ["May"] * 40}, "no text"),
        ({"cv": KFold()}, {"times": np.arange(40)}, "With times, cv"),
    ],
)
def test_bad_input_is_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        CommitteeClassifier(**parameters).fit(*sample_table("binary", 40), **arguments)
