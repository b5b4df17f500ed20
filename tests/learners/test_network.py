"""Networks with embeddings, shared-weight ensembles and Muon, against plain formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax
from sklearn.base import clone
from support.serving import serve

import committee
from committee.data.table import Table
from committee.engine.network.backpropagation import run_steps
from committee.engine.network.state import (
    ABSOLUTE,
    LOG_LOSS,
    SQUARED,
    OptimiserState,
    Settings,
    Steps,
)
from committee.learners.dense import embeddings
from committee.learners.dense.embeddings import Embeddings
from committee.learners.dense.layers import Layers
from committee.learners.dense.network import (
    NEWTON_SCHULZ,
    NetworkClassifier,
    NetworkRegressor,
    make_workspace,
)

N_ROWS = 6
OPTIONS = {
    "n_pieces": 8,
    "embedding_size": 3,
    "ensemble_size": 3,
    "optimiser": "muon",
    "learning_rate": 0.02,
    "dropout": 0.1,
    "random_state": 0,
}


def random_problem(ensemble_size, embeds):
    """A network in float64, and a batch. Two numbers and a category are embedded."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(N_ROWS, 3))
    embedded = None
    if embeds:
        embedded = Embeddings(rng.normal(size=(11, 2)), np.array([0, 4, 7, 11]), n_numeric=2)
        positions = [[0, 3, 0.5, 1, 2.25, 2.75], [2, 0.25, 1.5, 0, 1, 0.75], [0, 3, 1, 1, 3, 0]]
        inputs = np.column_stack([inputs, *positions])
    widths = np.array([9 if embeds else 3, 5, 4, 2])
    parameters = rng.normal(0, 0.5, (widths[:-1] + 1) @ widths[1:])
    scales = [rng.normal(size=(ensemble_size, width)) for width in widths[:-1] if ensemble_size]
    layers = Layers(tuple(widths), parameters, 0, tuple(scales), embedded)
    return layers, inputs, np.eye(2)[rng.integers(2, size=N_ROWS)], rng.random(N_ROWS)


def one_step(layers, inputs, targets, weight, loss=SQUARED, rate=0, muon_rate=0):
    single = np.float32
    parameters = layers.flattened()
    state = OptimiserState(parameters, *np.zeros((3, len(parameters)), single))
    offsets = np.zeros((1, len(layers.widths)), np.intp)
    steps = Steps(np.arange(N_ROWS)[None], single([rate]), offsets, np.ones(100, single))
    settings = Settings(loss, *single([0, 0, 1, 1, muon_rate]), NEWTON_SCHULZ)
    space = make_workspace(layers.layout(), N_ROWS)
    batch = single(inputs), single(targets), single(weight)
    run_steps(*batch, state, layers.layout(), space, steps, settings)
    return state


def scores_in_turn(layers, inputs):
    """Each row's scores from the member whose turn it is."""
    scores = layers.scores(inputs)
    for member in range(layers.ensemble_size):
        alone = replace(layers, scales=tuple(each[[member]] for each in layers.scales))
        rows = slice(member, None, layers.ensemble_size)
        scores[rows] = alone.scores(inputs[rows])
    return scores


@pytest.mark.parametrize("loss", [SQUARED, ABSOLUTE, LOG_LOSS])
@pytest.mark.parametrize("ensemble_size", [0, 3])
@pytest.mark.parametrize("embeds", [False, True])
def test_the_gradient_is_that_of_finite_differences(loss, ensemble_size, embeds):
    layers, inputs, targets, weight = random_problem(ensemble_size, embeds)

    def total(parameters):
        scores = scores_in_turn(layers.with_flattened(parameters, 0), inputs)
        if loss == LOG_LOSS:
            return weight @ (-targets * log_softmax(scores, axis=1)).sum(axis=1)
        errors = scores - targets
        return weight @ (errors**2 / 2 if loss == SQUARED else np.abs(errors)).sum(axis=1)

    parameters = layers.flattened().astype(float)
    nudges = 1e-6 * np.eye(len(parameters))
    expected = [(total(parameters + each) - total(parameters - each)) / 2e-6 for each in nudges]
    found = one_step(layers, inputs, targets, weight, loss).gradient
    assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_muon_keeps_the_singular_vectors_and_applies_its_polynomials_to_the_singular_values():
    layers, *batch = random_problem(0, False)  # One hidden layer is wide, and the other tall.
    state = one_step(layers, *batch, rate=1, muon_rate=0.5)
    gradients = layers.with_flattened(state.gradient, 0).matrices()
    changes = layers.with_flattened(layers.flattened() - state.parameters, 0).matrices()
    for (gradient, _), (change, _) in zip(gradients[:-1], changes[:-1], strict=True):
        left, values, right = np.linalg.svd(gradient, full_matrices=False)
        values /= np.linalg.norm(values)
        for factors in NEWTON_SCHULZ:
            values = factors @ [values, values**3, values**5]
        expected = 0.5 * np.sqrt(max(gradient.shape)) * (left * values) @ right
        assert_allclose(change, expected, atol=2e-3)


def test_a_number_is_embedded_by_a_linear_layer_on_its_pieces():
    parameters = np.random.default_rng(0).normal(size=(5, 2))
    positions = np.linspace(0, 4, 13)[:, None]
    pieces = (positions - np.arange(4)).clip(0, 1) - 0.5
    found = Embeddings(parameters, np.array([0, 5]), n_numeric=1).embed(positions)
    assert_allclose(found, parameters[0] + pieces @ parameters[1:])


def shops(n_rows, seed=0, n_shops=30):
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n_rows)
    X = pd.DataFrame(
        {
            "price": rng.normal(size=n_rows),
            "floor": rng.integers(4, size=n_rows).astype(float),
            "shop": [f"shop {each}" for each in shop],
            "soil": rng.choice(["clay", "sand"], n_rows),
        }
    )
    y = np.sin(3 * X["price"].to_numpy()) + np.sin(shop**2)
    X.loc[::37, ["price", "shop"]] = np.nan
    return X, y


@pytest.mark.parametrize("hidden", [(), (32, 32)])
def test_embeddings_learn_a_curve_and_hundreds_of_categories(hidden):
    X, y = shops(6000, n_shops=600)
    options = OPTIONS | {"n_pieces": 24, "ensemble_size": 3 if hidden else 0}
    model = NetworkRegressor(hidden, n_cycles=3, **options).fit(X[:5000], y[:5000])
    assert model.score(X[5000:], y[5000:]) > 0.85


def test_rare_and_new_categories_share_a_vector_and_the_vectors_are_bounded(monkeypatch):
    monkeypatch.setattr(embeddings, "MAX_CATEGORY_VECTORS", 5)
    X = pd.DataFrame({"shop": np.repeat(list("abcdefghijklmn"), np.arange(1, 15))})
    model = NetworkRegressor((4,), n_cycles=1, **OPTIONS).fit(X, np.arange(len(X)))
    X_new = pd.DataFrame({"shop": ["a", "i", "new", None, "j", "k", "l", "m", "n"]})
    positions = model.predictor_.encoder.transform(Table(model.schema_, X_new))[:, -1]
    assert_array_equal(positions[:4], 0)
    assert sorted(positions[4:]) == [1, 2, 3, 4, 5]


def test_a_network_with_embeddings_follows_the_weights():
    X, y = shops(800)
    X_twice = pd.concat([X, X])
    weight = np.repeat([1, 0], len(X))
    model = NetworkRegressor((32,), **OPTIONS).fit(X_twice, np.r_[y, -y], weight)
    assert model.score(X, y) > 0.7


def test_stages_give_the_same_bits_as_one_fit_even_through_a_file(tmp_path):
    X, y = shops(200)
    staged = NetworkClassifier((8, 8), n_cycles=1, warm_start=True, **OPTIONS).fit(X, y > 0)
    committee.save(staged, tmp_path / "model.committee")
    staged = committee.load(tmp_path / "model.committee").set_params(n_cycles=3).fit(X, y > 0)
    assert_array_equal(staged.predict_proba(X), clone(staged).fit(X, y > 0).predict_proba(X))


@pytest.mark.parametrize("change", [{"ensemble_size": 2}, {"embedding_size": 4}])
def test_a_warm_start_refuses_another_shape(change):
    X, y = shops(100)
    model = NetworkRegressor((4,), n_cycles=1, warm_start=True, **OPTIONS).fit(X, y)
    with pytest.raises(ValueError, match="layers of the first fit"):
        model.set_params(n_cycles=2, **change).fit(X, y)


def test_a_warm_start_refuses_positions_that_the_kernel_would_overrun():
    X, y = shops(100)
    model = NetworkRegressor((4,), n_cycles=1, warm_start=True, **OPTIONS).fit(X, y)
    model.predictor_.encoder.positions.knots[:] = np.nan
    with pytest.raises(ValueError, match="layers of the first fit"):
        model.set_params(n_cycles=2).fit(X, y)


@pytest.mark.parametrize("columns", [["price", "floor", "shop", "soil"], ["shop"], ["soil"]])
@pytest.mark.parametrize("hidden", [(), (8, 8)])
def test_the_export_predicts_as_the_network_does(columns, hidden):
    X, y = shops(200)
    X = X.fillna({"shop": "shop 0"})  # The shop is then all that one of the networks reads.
    model = NetworkClassifier(hidden, n_cycles=2, **OPTIONS).fit(X[columns], y.round())
    X_new = shops(100, seed=1, n_shops=40)[0]
    X_new.loc[1:2, "price"] = [1e30, -1e30]
    served = serve(committee.to_onnx(model), X_new[columns])[-1]
    assert_allclose(served, model.predict_proba(X_new[columns]), atol=1e-5)


def test_the_categories_of_a_wide_table_are_embedded_beside_its_projection():
    X, y = shops(80, n_shops=15)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 400))).add_prefix("x")
    X = pd.concat([noise, X], axis=1)
    model = NetworkRegressor((8,), n_cycles=1, **OPTIONS).fit(X, y)
    assert model.predictor_.function.widths[0] == 128 + 3
    assert_allclose(serve(committee.to_onnx(model), X)[-1], model.predict(X), atol=1e-5)


def test_a_sparse_table_gives_the_network_of_the_dense_one():
    X = np.random.default_rng(0).normal(size=(100, 4)).clip(0)
    model = NetworkRegressor((8,), n_cycles=1, **OPTIONS)
    expected = model.fit(X, X[:, 0]).predict(X)
    assert_array_equal(model.fit(sparse.csr_array(X), X[:, 0]).predict(X), expected)


def test_every_member_trains_on_a_table_with_fewer_rows_than_members():
    X, y = np.array([[0.0], [1.0]]), np.array([0.0, 1.0])
    model = NetworkRegressor((8,), **OPTIONS).fit(X, y)
    assert_allclose(model.predict(X), y, atol=0.1)
