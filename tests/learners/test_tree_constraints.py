"""Missing values have no place in the order of a constrained column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import committee

MODELS = [
    ("DecisionTreeRegressor", {}),
    ("DecisionTreeRegressor", {"max_leaf_nodes": 60}),
    ("RandomForestRegressor", {"n_estimators": 10}),
    ("ExtraTreesRegressor", {"n_estimators": 10}),
]


def make(name, **parameters):
    return getattr(committee, name)(random_state=0, **parameters)


@pytest.mark.parametrize(("name", "parameters"), MODELS)
@pytest.mark.parametrize("missing_target", [-5, 0.5, 5])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_rows", [200, 1500])
def test_missing_values_may_lie_anywhere(name, parameters, missing_target, sign, n_rows):
    rng = np.random.default_rng(0)
    x = rng.random(n_rows)
    is_missing = rng.random(n_rows) < 0.2
    X = sign * np.where(is_missing, np.nan, x)[:, None]
    model = make(name, monotonic_cst=[sign], **parameters)
    model.fit(X, np.where(is_missing, missing_target, x))
    found = model.predict(sign * np.array([[np.nan], [0.0], [0.3], [1.0]]))
    assert_allclose(found[0], missing_target, atol=0.05)
    # Bounds refuse many random thresholds, so those trees are coarse even with nothing missing.
    assert_allclose(found[1:], [0, 0.3, 1], atol=0.25 if name == "ExtraTreesRegressor" else 0.1)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_missing_values_may_be_the_least_likely_class(container):
    x = np.repeat([np.nan, 0.0, 1.0], [20, 400, 20])
    y = np.concatenate([np.zeros(20), np.resize([0, 1], 400), np.ones(20)])
    model = make("DecisionTreeClassifier", monotonic_cst=[1]).fit(container(x[:, None]), y)
    assert_allclose(model.predict_proba([[np.nan], [0.0], [1.0]])[:, 1], [0, 0.5, 1])


def test_missing_values_lose_the_bounds_of_their_own_column():
    rng = np.random.default_rng(0)
    x, other = rng.random((2, 1000))
    is_missing = rng.random(1000) < 0.05
    X = np.column_stack([np.where(is_missing, np.nan, x), other > 0.5])
    y = np.where(is_missing, other > 0.5, x > 0.5) * 10.0
    model = make("DecisionTreeRegressor", monotonic_cst=[1, 0]).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize(
    "parameters", [{}, {"ccp_alpha": 0.02}, {"max_leaf_nodes": 25}, {"max_bins": 32}]
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_constraints_hold_whichever_other_values_are_missing(parameters, splitter):
    signs = [1, -1, 1, 0]
    grid = np.linspace(-3, 3, 40)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 4))
        is_missing = rng.random(X.shape) < 0.25
        y = np.where(is_missing, 3 * X[:, ::-1] + rng.normal(0, 2, 4), X * signs).sum(axis=1)
        X[is_missing] = np.nan
        model = make("DecisionTreeRegressor", monotonic_cst=signs, splitter=splitter, **parameters)
        model.fit(X, y + rng.normal(size=400))
        for column in range(3):
            rows = np.repeat(X, len(grid), axis=0)
            rows[:, column] = np.tile(grid, len(X))
            steps = np.diff(model.predict(rows).reshape(len(X), -1), axis=1)
            assert (signs[column] * steps).min() >= -1e-6
