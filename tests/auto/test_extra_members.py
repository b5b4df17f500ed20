import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor
from support.estimators import output
from support.tables import sample_table

import committee
from committee import CommitteeClassifier, CommitteeRegressor, analysis
from committee.auto.budget import Deadline

ONE = {"stages": {"boosting": 1}}


class Slow(RegressorMixin, BaseEstimator):
    now = 0.0

    def __init__(self, seconds=0.0, value=0.0):
        self.seconds = seconds
        self.value = value

    def fit(self, X, y):
        Slow.now += self.seconds
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


def test_a_pipeline_gets_the_frame_and_the_shared_folds_and_wins_its_weight():
    X, y = sample_table("regression")
    X["b"] = X["b"].fillna(0)
    columns = make_column_transformer(
        (PolynomialFeatures(), ["a", "b"]), (OneHotEncoder(), ["kind"])
    )
    pipeline = make_pipeline(columns, Ridge())
    model = CommitteeRegressor(extra_members=[("mine", pipeline)], recipe=ONE, cv=3).fit(X, y)
    folds = [(train, test) for train, test, _ in model.held_out_]
    errors = cross_val_predict(pipeline, X, y, cv=folds) - y
    assert model.leaderboard_.loc["mine", "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert model.leaderboard_.loc["mine", "weight"] > 0.7
    assert model.recipe_["stages"] == {"boosting": 1, "mine": 1}
    assert not hasattr(pipeline[-1], "coef_")
    for found in (
        analysis.feature_contributions(model, X[:2], X[:4], n_samples=4),
        analysis.member_contributions(model, X[:2]),
    ):
        assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:2]))
    assert clone(model.stack_).set_params(cv=2).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("member", [LogisticRegression(), LinearSVC()])
def test_a_classifier_is_replayed_saved_and_loaded(member, tmp_path):
    X, y = sample_table("multiclass", 90, numeric=True)
    model = CommitteeClassifier(extra_members=[("mine", member)], recipe=ONE, cv=2).fit(X, y)
    assert "mine" in model.leaderboard_.index
    committee.save(model, tmp_path / "model")
    loaded = committee.load(tmp_path / "model")
    replayed = clone(loaded).set_params(recipe=model.recipe_).fit(X, y)
    for other in (loaded, replayed):
        assert_array_equal(output(other, X), output(model, X))


def test_a_random_member_is_seeded_and_a_search_gets_the_groups():
    X, y = sample_table("regression", 90, numeric=True)
    tuned = GridSearchCV(ExtraTreeRegressor(), {"max_depth": [3]}, cv=GroupKFold(2))
    model = CommitteeRegressor(extra_members=[("mine", tuned)], recipe=ONE, cv=2)
    first, second = (
        clone(model).set_params(n_jobs=n_jobs).fit(X, y, groups=np.arange(90) % 9).leaderboard_
        for n_jobs in (1, 2)
    )
    pd.testing.assert_series_equal(first["rmse"], second["rmse"])


def test_a_member_too_slow_for_the_budget_is_given_up_after_one_fold(monkeypatch):
    X, y = sample_table("regression", 60)
    monkeypatch.setattr(Slow, "now", 0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: Slow.now)
    monkeypatch.setattr(Deadline, "affords", lambda *_: False)
    extras = [("slow", Slow(0.09)), ("quick", Slow(0.001))]
    model = CommitteeRegressor(extra_members=extras, time_budget=0.2, cv=3, n_jobs=1)
    with pytest.warns(UserWarning, match="'slow' was left out"):
        model.fit(X, y)
    assert Slow.now == pytest.approx(0.093)
    assert (model.recipe_["stages"]["slow"], model.recipe_["stages"]["quick"]) == (0, 1)
    replayed = clone(model).set_params(time_budget=None, recipe=model.recipe_).fit(X, y)
    assert_array_equal(replayed.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        (Ridge(), "list of"),
        ([Ridge()], "list of"),
        ([("mine", Ridge)], "'mine' must be a scikit-learn regressor"),
        ([("mine", LogisticRegression())], "'mine' must be a scikit-learn regressor"),
        ([("boosting", Ridge())], "named 'boosting'"),
        ([("cv", Ridge())], "named 'cv'"),
        ([("mine", Ridge()), ("mine", Ridge())], "named 'mine'"),
        ([("mine", LinearRegression())], "'mine' failed with ValueError: could not convert"),
        ([("mine", Slow(value=np.nan))], "'mine' failed .* NaN"),
    ],
)
def test_a_bad_member_is_named(extras, message):
    with pytest.raises(ValueError, match=message):
        CommitteeRegressor(extra_members=extras, cv=2).fit(*sample_table("regression", 40))


def test_a_member_must_take_the_weights_and_must_not_have_seen_the_rows():
    X, y = sample_table("regression", 100, numeric=True)
    with pytest.raises(ValueError, match=r"'near' failed .* sample weights"):
        CommitteeRegressor(extra_members=[("near", KNeighborsRegressor())]).fit(X, y, 1 + y**2)
    seen = FrozenEstimator(committee.DecisionTreeRegressor().fit(X, y))
    with pytest.raises(ValueError, match="fitted on these rows"):
        CommitteeRegressor(extra_members=[("seen", seen)]).fit(X, y)
