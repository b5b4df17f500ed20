"""Pipelines that begin with `DerivedFeatures`, and the committee's members that hold one."""

from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.combinations import awkward_firms, firms
from support.estimators import build, output, output_on
from support.serving import serve

import committee
from committee import DerivedFeatures, analysis
from committee.data.schema import Schema
from committee.data.table import Table
from committee.derived import transformer
from committee.derived.estimators import DerivedClassifier, DerivedRegressor

LAST_STEPS = {
    "booster": lambda: [build("GradientBoostingClassifier", n_estimators=10)],
    "bagging": lambda: [build("BaggingRegressor", max_features=0.7)],
    "stack": lambda: [build("StackingRegressor")],
    "passthrough": lambda: [build("StackingClassifier", passthrough=True)],
    "linear": lambda: [StandardScaler(), LogisticRegression()],
    "ridge": lambda: [Ridge()],
}


def rows_for(model, **arguments):
    X, y = firms(**arguments)
    return X, y > 0 if is_classifier(model) else y


@pytest.fixture(scope="module", params=LAST_STEPS)
def pipeline(request):
    model = make_pipeline(DerivedFeatures(random_state=0), *LAST_STEPS[request.param]())
    return model.fit(*rows_for(model))


def new_rows(pipeline):
    """The linear models take no missing numbers."""
    X = awkward_firms()
    return X if hasattr(pipeline[-1], "members_") else X.dropna(subset=["assets", "client"])


def test_a_pipeline_saves_and_loads_with_no_trust(pipeline, tmp_path):
    committee.save(pipeline, tmp_path / "model")
    X = new_rows(pipeline)
    assert_array_equal(output(committee.load(tmp_path / "model"), X), output(pipeline, X))


def test_a_pipeline_exports(pipeline):
    X = new_rows(pipeline)
    assert_allclose(serve(committee.to_onnx(pipeline), X)[-1], output(pipeline, X), 1e-9, 1e-12)


def test_a_pipeline_of_an_array_exports():
    X, y = firms()
    X = X.iloc[:, :4].to_numpy()
    model = make_pipeline(DerivedFeatures(random_state=0), build("GradientBoostingRegressor"))
    model.fit(X, y)
    assert_allclose(serve(committee.to_onnx(model), X)[0], model.predict(X))


def test_explanations_credit_the_users_columns_and_add_up(pipeline):
    X, y = rows_for(pipeline, n_rows=200, seed=1)
    by_column = analysis.feature_contributions(pipeline, X[:10], X, n_samples=8)
    assert by_column.names == list(X)
    expected = output_on(by_column.scale, pipeline, X[:10])
    assert_allclose(by_column.outputs, expected, atol=1e-9)
    assert np.abs(by_column.values).sum(axis=0).argmin(axis=0).max() == 2
    assert_allclose(analysis.member_contributions(pipeline, X[:10]).outputs, expected, atol=1e-9)
    importance = analysis.permutation_importance(pipeline, X, y, n_repeats=1)["importance"]
    assert importance.idxmin() == "noise"


def test_held_out_errors_come_from_fitting_the_screen_again(monkeypatch):
    X, y = firms(600)
    model = make_pipeline(DerivedFeatures(random_state=0), build("RandomForestRegressor"))
    model.fit(X, y)
    with pytest.raises(ValueError, match="needs new rows"):
        analysis.conformal(model, X, y, cv="prefit")
    screens = count_screens(monkeypatch)
    analysis.conformal(model, X, y, cv=2)
    assert screens == [300, 300]


def test_a_pipeline_is_pruned_and_reported(tmp_path):
    model = make_pipeline(DerivedFeatures(random_state=0), build("RandomForestRegressor"))
    model.fit(*firms())
    X, y = firms(200, seed=1)
    smaller = analysis.prune(model, X, y, 2)
    assert len(smaller.estimators_) <= 2
    expected = np.mean([member.predict(X) for member in smaller.estimators_], axis=0)
    assert_allclose(smaller.predict(X), expected)
    assert_allclose(serve(committee.to_onnx(smaller), X)[0], expected)
    assert "client" in committee.report(model, X, y, tmp_path / "page.html").read_text()


def count_screens(monkeypatch):
    """A list that gains the number of rows of each table that is screened."""
    sizes = []
    screen = transformer.screen

    def counting(data, *arguments):
        sizes.append(data.n_rows)
        return screen(data, *arguments)

    monkeypatch.setattr(transformer, "screen", counting)
    return sizes


def member(**parameters):
    booster = build("GradientBoostingRegressor")
    return DerivedRegressor(booster, DerivedFeatures(random_state=0), **parameters)


def test_a_member_predicts_as_the_pipeline_does(tmp_path):
    X, y = firms()
    y = np.digitize(y, [-1, 1])
    steps = DerivedFeatures(random_state=0), build("GradientBoostingClassifier")
    model = DerivedClassifier(steps[1], steps[0]).fit(X, y)
    X_new = awkward_firms()
    expected = make_pipeline(*steps).fit(X, y).predict_proba(X_new)
    assert_array_equal(model.predict_proba(X_new), expected)
    committee.save(model, tmp_path / "model")
    loaded = committee.load(tmp_path / "model")
    assert_allclose(serve(committee.to_onnx(loaded), X_new)[1], expected)


@pytest.mark.parametrize("is_shared", [False, True])
def test_stages_give_the_whole_fit_and_screen_once(is_shared, monkeypatch):
    X, y = firms()
    expected = member(n_estimators=8).fit(X, y).predict(X)
    screens = count_screens(monkeypatch)
    table = Table(Schema.of(X), X) if is_shared else X
    first = member(n_estimators=3, warm_start=True).fit(table, y)
    early = first.predict(X)
    assert_allclose(copy(first).set_params(n_estimators=8).fit(table, y).predict(X), expected)
    assert_array_equal(first.predict(X), early)
    assert len(screens) == 1


def test_members_share_a_derivation_only_of_the_same_data(monkeypatch):
    X, y = firms(600)
    table = Table(Schema.of(X), X)
    screens = count_screens(monkeypatch)
    first = member(random_state=1).fit(table, y)
    assert member(random_state=2).fit(table, y).transformer_ is first.transformer_
    clone(first).fit(table, -y)
    clone(first).fit(table, y, sample_weight=np.arange(1, 601))
    clone(first).fit(table, y, groups=np.arange(600) // 2)
    assert len(screens) == 4


def test_a_member_is_monotone_in_a_constrained_column():
    X, y = firms()
    model = member(n_estimators=20, monotonic_cst={"debt": 1}).fit(X, y)
    curves = [model.predict(X[:50].assign(debt=debt)) for debt in np.geomspace(0.01, 100, 20)]
    assert np.diff(curves, axis=0).min() >= 0
    assert np.ptp(curves, axis=0).max() > 0


def test_the_committee_gives_its_member_the_groups():
    X, y = firms(1000)
    model = committee.CommitteeRegressor(recipe={"stages": {"derived boosting": 1}}, cv=2)

    def uses_client(**fit_params):
        fold_model = model.fit(X, y, **fit_params).estimators_[0].estimators_[0]
        return "mean target by client" in fold_model.transformer_.derived_names_

    assert uses_client()
    assert not uses_client(groups=X["client"])
