"""The members that are not trees, against scikit-learn and plain formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from committee.data.schema import Schema
from committee.data.table import Table
from committee.learners.dense import kernel_ridge
from committee.learners.dense.inputs import N_COMPONENTS, DenseEncoder
from committee.learners.dense.kernel_ridge import KernelRidgeRegressor
from committee.learners.dense.neighbours import NeighboursClassifier
from committee.learners.dense.network import NetworkClassifier, NetworkRegressor


def inputs_of(X, X_new=None, n_pieces=4):
    schema = Schema.of(X)
    encoder = DenseEncoder.of(Table(schema, X), n_pieces, np.random.default_rng(0))
    return encoder.transform(Table(schema, X if X_new is None else X_new))


def test_inputs_ignore_the_offset_scale_and_container():
    X = np.random.default_rng(0).normal(size=(300, 3))
    assert_allclose(inputs_of(1.7e9 + X), inputs_of(X), atol=1e-4)
    assert_allclose(inputs_of(1e200 * X), inputs_of(X), atol=1e-4)
    assert_array_equal(inputs_of(sparse.csc_array(X)), inputs_of(X))


def test_an_outlier_does_not_flatten_the_other_rows_and_inputs_stay_bounded():
    x = np.random.default_rng(0).normal(size=500)
    x[0] = 1e12
    X = pd.DataFrame({"x": x, "empty": np.nan, "same": 1.0, "soil": ["clay", "sand"] * 250})
    assert inputs_of(X)[1:, 0].std() > 0.8
    X_new = X[:3].assign(x=[np.inf, np.nan, -1e308], soil="peat")
    assert (np.abs(inputs_of(X, X_new)) <= 4.001).all()


def test_a_wide_table_keeps_its_leading_directions():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(300, 5))
    inputs = inputs_of(factors @ rng.normal(size=(5, 500)) + rng.normal(size=(300, 500)))
    assert inputs.shape == (300, N_COMPONENTS)
    fitted = inputs @ np.linalg.lstsq(inputs, factors - factors.mean(axis=0))[0]
    assert (fitted - factors).std(axis=0).max() < 0.15


def test_without_hidden_layers_it_is_weighted_logistic_regression():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(600, 3)), rng.random(600)
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    weight[y == 0] *= 3
    model = NetworkClassifier((), n_cycles=6, learning_rate=0.02, weight_decay=0, random_state=0)
    inputs = inputs_of(X, n_pieces=0)
    expected = LogisticRegression().fit(inputs, y, 1e4 * weight).predict_proba(inputs)
    assert_allclose(model.fit(X, y, weight).predict_proba(X), expected, atol=0.02)


@pytest.mark.parametrize(
    ("kind", "parameter"), [(NetworkRegressor, "n_cycles"), (KernelRidgeRegressor, "n_passes")]
)
def test_stages_give_the_same_bits_as_one_fit(kind, parameter):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, staged = np.sin(X[:, 0]), kind(warm_start=True, random_state=0)
    for count in (1, 2, 3):
        staged.set_params(**{parameter: count}).fit(X, y)
    whole = kind(**{parameter: 3}, random_state=0).fit(X, y)
    assert_array_equal(staged.predict(X), whole.predict(X))


@pytest.mark.parametrize(
    ("kernel", "distance"), [("laplace", "euclidean"), ("gauss", "sqeuclidean")]
)
def test_one_cluster_is_kernel_ridge_regression(kernel, distance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * rng.normal(size=150)
    model = KernelRidgeRegressor(kernel, n_passes=1, random_state=0).fit(X, y)
    points = model.predictor_.function.points
    gram = np.exp(-np.sqrt(cdist(points, points, distance) ** 2 + 1e-4 * (kernel == "laplace")))
    errors = [
        y.mean()
        + gram @ np.linalg.solve(gram + ridge * np.eye(150), y - y.mean())
        - model.predict(X)
        for ridge in kernel_ridge._PENALTIES
    ]
    assert np.abs(errors).max(axis=1).min() < 0.01


@pytest.mark.parametrize("rotates", [False, True])
def test_clusters_cover_a_long_table_and_passes_find_the_column_that_matters(rotates):
    X = np.random.default_rng(0).normal(size=(2500, 8))
    y, errors = np.sin(3 * X[:, 0]), []
    model = KernelRidgeRegressor(rotates=rotates, warm_start=True, random_state=0)
    for n_passes in (1, 2):
        model.set_params(n_passes=n_passes).fit(X[:2000], y[:2000])
        errors.append(1 - model.score(X[2000:], y[2000:]))
    assert len(model.predictor_.function.centres) > 1
    assert errors[1] < min(0.05, errors[0] / 3)


def test_a_warm_start_refuses_layers_that_the_kernel_would_overrun():
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = NetworkRegressor((3,), n_cycles=1, warm_start=True).fit(X, X[:, 0])
    layers = model.predictor_.function
    object.__setattr__(layers, "parameters", layers.parameters[:-1])
    with pytest.raises(ValueError, match="layers of the first fit"):
        model.set_params(n_cycles=2).fit(X, X[:, 0])


def test_one_neighbour_gives_the_label_of_the_nearest_row():
    rng = np.random.default_rng(0)
    X, X_new, y = rng.normal(size=(80, 2)), rng.normal(size=(40, 2)), rng.integers(3, size=80)
    nearest = cdist(inputs_of(X, X_new, 0), inputs_of(X, None, 0)).argmin(axis=1)
    assert_array_equal(NeighboursClassifier(1).fit(X, y).predict(X_new), y[nearest])


def test_neighbours_that_are_equally_far_all_count():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(400, 3)).astype(float), rng.integers(2, size=400)
    is_equal = (X[:, None] == X).all(axis=2)
    shares = is_equal @ y / is_equal.sum(axis=1)
    found = NeighboursClassifier(5).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(found, (shares + 0.01) / 1.02, atol=1e-3)
