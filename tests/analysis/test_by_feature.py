import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support.estimators import output_on
from support.samples import EACH_STRUCTURE, SAMPLES, fitted, unfitted
from support.shapley_references import brute_force, expected_by_cover
from support.tables import sample_table

import committee
from committee.analysis import feature_contributions, member_contributions
from committee.core import shapley

ESTIMATED = {
    ("binary", "vote with bayes"),
    ("binary", "passthrough"),
    ("multiclass", "hard vote"),
    ("multiclass", "stack with svm"),
    ("regression", "bagged neighbours"),
    ("regression", "adaboost"),
    ("regression", "stack"),
}


def by_definition(scale, model, row, background):
    def coalition_value(present):
        row_values = {row.columns[column]: row.iloc[0, column] for column in present}
        return output_on(scale, model, background.assign(**row_values)).mean(axis=0)

    return brute_force(coalition_value, row.shape[1])


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_values_against_a_background_match_brute_force(sample):
    """Exactly for sums of trees; else to a tenth of the values' size."""
    model, (X, _) = sample.model, sample.table()
    rows, background = X[:3], X[100:110]
    result = feature_contributions(model, rows, background)
    expected = np.array(
        [by_definition(result.scale, model, X[i:][:1], background) for i in range(3)]
    )
    assert result.is_exact == ((sample.task, sample.name) not in ESTIMATED)
    assert result.names == list(X.columns)
    tolerance = 1e-12 if result.is_exact else 0.1
    assert np.linalg.norm(result.values - expected) <= tolerance * np.linalg.norm(expected)
    np.testing.assert_allclose(result.outputs, output_on(result.scale, model, rows), atol=1e-11)


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_values_add_up_without_a_background_and_match_columns_by_name(sample):
    model, (X, _) = sample.model, sample.table()
    result = feature_contributions(model, X.iloc[:12, ::-1], n_samples=5)
    np.testing.assert_allclose(result.outputs, output_on(result.scale, model, X[:12]), atol=1e-11)
    same = feature_contributions(model, X[:12], n_samples=5)
    np.testing.assert_array_equal(result.values, same.values)


@pytest.mark.parametrize("name", ["stack of trees", "adaboost"])
def test_estimates_on_ten_columns_are_within_a_twentieth(name):
    X, y = load_diabetes(return_X_y=True)
    model = unfitted("regression", name)
    if name == "stack of trees":  # With an external member, the values are no longer exact.
        model.set_params(estimators=[*model.estimators, ("linear", LinearRegression())], refit=True)
    model.fit(X[:300], y[:300])

    def coalition_value(present):
        return model.predict(np.where(np.isin(range(10), list(present)), X[300], X[:64])).mean()

    expected, result = (
        brute_force(coalition_value, 10),
        feature_contributions(model, X[300:301], X[:64]),
    )
    assert np.linalg.norm(result.values[0] - expected) < 0.05 * np.linalg.norm(expected)


def test_a_forest_follows_its_training_rows():
    forest = fitted("multiclass", "forest")
    X, _ = sample_table("multiclass")
    trees, row = forest.members_.trees, forest._table(X[:1]).numbers[0]

    def coalition_value(present):
        return np.mean(
            [expected_by_cover(trees[i], row, present) for i in range(len(forest))], axis=0
        )

    result = feature_contributions(forest, X[:1])
    np.testing.assert_allclose(result.values[0], brute_force(coalition_value, 4), atol=1e-12)
    tree = fitted("regression", "tree")
    X, y = sample_table("regression")
    assert feature_contributions(tree, X[:1]).base_values[0] == pytest.approx(y.mean(), abs=1e-6)


def awkward_models():
    X, y = sample_table("multiclass", 120, numeric=True)
    values = sample_table("regression", 120, numeric=True)[1]
    forest = committee.RandomForestClassifier(3, random_state=0)
    options = {"n_estimators": 12, "random_state": 0}
    yield "absent classes", committee.BaggingClassifier(forest, max_samples=3, **options), X, y
    booster = committee.GradientBoostingRegressor(n_estimators=3, min_samples_leaf=3)
    copies = committee.BaggingRegressor(booster, bootstrap_features=True, **options)
    yield "repeated columns", copies, X.set_axis(range(4), axis=1), values
    frozen = FrozenEstimator(committee.DecisionTreeRegressor().fit(X[["kind", "a"]], values))
    yield "fitted member", committee.VotingRegressor([("old", frozen), ("new", booster)]), X, values
    counts = committee.GradientBoostingRegressor(loss="poisson", n_estimators=4)
    yield "counts", counts, X, np.abs(values)
    yield "two targets", committee.RandomForestRegressor(**options), X, np.c_[values, -(values**2)]
    yield "no split", committee.DecisionTreeRegressor(), X, np.full(120, 7.0)


@pytest.mark.parametrize("case", list(awkward_models()), ids=lambda case: case[0])
def test_awkward_sums_of_trees_stay_exact(case):
    _, model, X, y = case
    result = feature_contributions(model.fit(X, y), X[:1], X[5:9])

    def coalition_value(present):
        mixed = X[5:9].copy()
        mixed.iloc[:, list(present)] = X.iloc[[0] * 4, list(present)].to_numpy()
        return output_on(result.scale, model, mixed).mean(axis=0)

    assert result.is_exact
    np.testing.assert_allclose(result.values[0], brute_force(coalition_value, 4), atol=1e-12)
    for each in (feature_contributions(model, X), member_contributions(model, X)):
        np.testing.assert_allclose(each.outputs, output_on(each.scale, model, X), atol=1e-11)


@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix, pd.DataFrame, pl.DataFrame])
def test_estimates_of_a_linear_model_are_its_terms_in_any_container_and_batch(
    container, monkeypatch
):
    monkeypatch.setattr(shapley, "_MAX_BATCH_CASES", 100)
    X, y = sample_table("regression", 60, numeric=True)
    X = X.to_numpy()
    vote = committee.VotingRegressor([("line", Ridge())]).fit(container(X), y)
    result = feature_contributions(vote, container(X[:5]), container(X[20:27]), n_samples=20)
    expected = (X[:5] - X[20:27].mean(axis=0)) * vote.estimators_[0].coef_
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_text_reaches_external_members_as_it_is(dtype):
    X, y = sample_table("regression", 100)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]))
    vote = committee.VotingRegressor([("line", make_pipeline(encoder, LinearRegression()))])
    rows, background = (part.astype({"kind": dtype}) for part in (X[:1], X))
    result = feature_contributions(vote.fit(background, y), rows, background)
    expected = vote.predict(rows)[0] - y.mean()
    np.testing.assert_allclose(result.values[0], [0, 0, expected, 0], atol=1e-5)


def test_one_row_of_an_estimate_needs_a_background():
    model = fitted("multiclass", "stack with svm")
    X, _ = sample_table("multiclass", numeric=True)
    with pytest.raises(ValueError, match="background"):
        feature_contributions(model, X[:1])


@pytest.mark.parametrize(
    ("task", "name"),
    [("multiclass", "forest"), ("binary", "boosting"), ("multiclass", "stack with svm")],
)
@pytest.mark.parametrize("explain", [feature_contributions, member_contributions])
def test_conversion_to_shap(task, name, explain):
    pytest.importorskip("shap")
    sample = SAMPLES[task, name]
    model, (X, _) = sample.model, sample.table()
    result = explain(model, X[:4])
    converted = result.to_shap()
    assert converted.shape == result.values.shape
    assert list(converted[2].feature_names) == result.names
    np.testing.assert_array_equal(converted[2].values, result.values[2])
    np.testing.assert_array_equal(converted[2].base_values, result.base_values[2])
