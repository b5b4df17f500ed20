"""Predictions that move in one direction, and predictions that are never negative."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from support.serving import serve
from support.tables import sample_table

import committee
from committee import CommitteeClassifier, CommitteeRegressor, analysis
from committee.ensembles.stacking.blend import BlendRegressor

SIGNS = {"a": 1, "b": -1}
TREES = {"stages": {"boosting": 3, "random boosting": 2, "extra trees": 1, "forest": 1}}


def assert_monotone(model, X):
    grid = np.linspace(-4, 4, 41)
    for column, sign in SIGNS.items():
        rows = X.iloc[np.repeat(np.arange(30), len(grid))].assign(**{column: np.tile(grid, 30)})
        is_classifier = hasattr(model, "predict_proba")
        values = model.predict_proba(rows)[:, 1] if is_classifier else model.predict(rows)
        steps = sign * np.diff(values.reshape(30, -1))
        assert steps.min() >= -1e-12
        assert column == "b" or steps.max() > 0


@pytest.mark.parametrize(
    ("task", "parameters"),
    [
        ("binary", {}),
        ("binary", {"metric": "f1_macro", "recipe": TREES}),
        ("regression", {"recipe": TREES}),
        ("regression", {"metric": "quantile", "recipe": TREES}),
    ],
)
def test_the_blend_is_monotone_where_the_data_are_not(task, parameters):
    X, y = sample_table(task, 150)
    estimator_class = CommitteeRegressor if task == "regression" else CommitteeClassifier
    model = estimator_class(monotonic_cst=SIGNS, cv=2, **parameters).fit(X, y)
    assert_monotone(model, sample_table(task, 30, seed=1)[0])


def test_a_blend_never_reverses_a_member():
    y = np.random.default_rng(0).normal(size=5000)
    blend = BlendRegressor().fit(-y[:, None], y)
    assert np.diff(blend.predict([[0.0], [1.0]])) >= 0


def test_an_extra_member_gets_the_constraints():
    X, y = sample_table("regression", 150, numeric=True)
    extras = [("mine", HistGradientBoostingRegressor(max_iter=10))]
    recipe = {"stages": {"mine": 1}}
    model = CommitteeRegressor(monotonic_cst=SIGNS, extra_members=extras, recipe=recipe, cv=2)
    assert_monotone(model.fit(X, y), X)


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("regression", {"extra_members": [("mine", Ridge())]}, "'mine' has no parameter"),
        (
            "regression",
            {"extra_members": [("mine", HistGradientBoostingRegressor(monotonic_cst={"a": 1}))]},
            "'mine' has a monotonic_cst that lacks",
        ),
        ("regression", {"recipe": {"stages": {"kernel": 1}}}, "names 'kernel'"),
        ("multiclass", {}, "two classes"),
    ],
)
def test_what_cannot_be_monotone_is_refused(task, parameters, message):
    estimator_class = CommitteeRegressor if task == "regression" else CommitteeClassifier
    with pytest.raises(ValueError, match=message):
        estimator_class(monotonic_cst=SIGNS, **parameters).fit(*sample_table(task, 40))


@pytest.mark.parametrize("stages", [{"linear": 2}, {"additive boosting": 5}])
def test_a_target_that_was_never_negative_is_never_predicted_so(stages, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    y = (X["a"] + X["b"]).clip(0).to_numpy()
    model = CommitteeRegressor(recipe={"stages": stages}, cv=2)
    assert model.fit(X, y - 1e-9).predict(X).min() < -0.01
    predicted = model.fit(X, y).predict(X)
    assert predicted.min() == 0
    assert min(fold.predicted.min() for fold in model.held_out_) == 0

    committee.save(model, tmp_path / "model")
    assert_array_equal(committee.load(tmp_path / "model").predict(X), predicted)
    served = serve(committee.to_onnx(model), X)[0].ravel()
    assert served.min() == 0
    assert_allclose(served, predicted, atol=1e-4)
    rows = predicted.argsort()[[0, 1, -1]]
    for found in (
        analysis.feature_contributions(model, X.iloc[rows]),
        analysis.feature_contributions(model, X.iloc[rows], X[:20]),
        analysis.member_contributions(model, X.iloc[rows]),
    ):
        assert_allclose(found.values.sum(axis=1) + found.base_values, predicted[rows], atol=1e-6)


def test_a_floor_that_is_not_reached_leaves_the_values_of_trees_exact():
    X, y = sample_table("regression", 100)
    model = CommitteeRegressor(recipe={"stages": {"boosting": 1}}, cv=2)
    floored, free = (
        analysis.feature_contributions(model.fit(X, y + shift), X[:1]) for shift in (100, -100)
    )
    assert floored.is_exact
    assert_allclose(floored.values, free.values, atol=1e-4)
