"""Gradient boosting at its fixed defaults, on tables, targets and weights that are hard."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import average_precision_score, log_loss, mean_tweedie_deviance
from sklearn.utils import compute_sample_weight
from support.references import goes_right, visit

from committee import GradientBoostingClassifier, GradientBoostingRegressor
from committee.analysis import feature_contributions

fixed_classifier = partial(GradientBoostingClassifier, n_estimators=100)
fixed_regressor = partial(GradientBoostingRegressor, n_estimators=100)


def normal_columns(n_rows, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n_rows, n_columns))


def log_link_loss(power):
    """The Tweedie loss as a user would write it, less the terms that depend on y alone."""

    def function(y, raw):
        first, second = y * np.exp((1 - power) * raw), np.exp((2 - power) * raw)
        return second - first, (2 - power) * second + (power - 1) * first

    return function


# Small tables


@pytest.mark.parametrize("n_rows", [4, 10, 39, 70])
def test_a_small_table_is_learned(n_rows):
    X = np.arange(float(n_rows))[:, None]
    assert fixed_regressor().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.95
    labels = X[:, 0] >= n_rows // 2
    assert fixed_classifier().fit(X, labels).score(X, labels) == 1


def test_the_limits_that_a_user_sets_are_obeyed_on_a_small_table():
    rng, X = normal_columns(39)
    y = rng.normal(size=39)
    assert np.ptp(fixed_regressor(min_samples_leaf=20).fit(X, X[:, 0]).predict(X)) == 0
    assert fixed_regressor(min_samples_leaf=1).fit(X, y).score(X, y) > 0.999
    assert np.ptp(fixed_regressor(min_impurity_decrease=1).fit(X, y).predict(X)) == 0


@pytest.mark.parametrize("n_rows", [60, 100, 120])
@pytest.mark.parametrize("is_binary", [True, False])
def test_an_interaction_without_main_effects_is_learned_from_a_small_table(n_rows, is_binary):
    scores = []
    for seed in range(5):
        _, X = normal_columns(600, 2, seed)
        X = np.sign(X) if is_binary else X
        y = X[:, 0] * X[:, 1] > 0
        model = fixed_classifier().fit(X[:n_rows], y[:n_rows])
        scores.append(model.score(X[n_rows:], y[n_rows:]))
    assert np.median(scores) > 0.9


def test_one_outlier_does_not_make_a_small_tables_model_constant():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(20, 1))
        y = np.append(60, 10 * X[1:, 0] + rng.normal(size=19))
        assert np.ptp(fixed_regressor().fit(X, y).predict(X)) > 5


@pytest.mark.parametrize("n_rows", [20, 50, 120])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_from_a_little_noise_stay_near_a_constant_guess(n_rows, n_classes):
    losses = []
    for seed in range(5):
        _, X = normal_columns(600, seed=seed)
        y = np.arange(600) % n_classes
        model = fixed_classifier().fit(X[:n_rows], y[:n_rows])
        losses.append(log_loss(y[n_rows:], model.predict_proba(X[n_rows:])))
    # Trees that can find an interaction in so few rows also fit some of their noise.
    assert np.mean(losses) < {2: 1.2, 3: 1.4}[n_classes] * np.log(n_classes)


# Tied targets


@pytest.mark.parametrize(
    ("loss", "alpha"),
    [
        ("quantile", 0.1),
        ("quantile", 0.5),
        ("quantile", 0.9),
        ("absolute_error", 0.5),
        ("huber", 0.5),
        ("huber", 0.9),
    ],
)
@pytest.mark.parametrize("share", [0.16, 0.85])
def test_tied_targets_do_not_stall_the_fit(loss, alpha, share):
    X = (np.random.default_rng(1).random((3000, 3)) < share).astype(float)
    y = X @ [7, -4, 1.5]
    model = fixed_regressor(loss=loss, alpha=alpha).fit(X, y)
    _, cells, counts = np.unique(y, return_inverse=True, return_counts=True)
    is_common = counts[cells] >= 40
    assert_allclose(model.predict(X[is_common]), y[is_common], atol=0.1)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_wild_targets_among_tied_ones_are_ignored(loss):
    rng, X = normal_columns(1500)
    y = np.round(3 * X[:, 0])
    wild = np.where(rng.random(1500) < 0.03, 1e9, y)
    assert fixed_regressor(loss=loss).fit(X, wild).score(X, y) > 0.95


# Missing values and weights


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("when_missing", [-5, 0.3, 5])
def test_missing_values_have_no_place_in_a_monotonic_order(loss, sign, when_missing):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(1500) < 0.2, np.nan, rng.random(1500))
    y = np.where(np.isnan(x), when_missing, sign * x)
    model = fixed_regressor(loss=loss, monotonic_cst=[sign]).fit(x[:, None], y)
    errors = np.abs(model.predict(x[:, None]) - y)
    assert errors[np.isnan(x)].max() < 0.01
    assert errors.mean() < 0.02
    if loss == "squared_error":  # Signs alone may not tell missing values from their neighbours.
        assert errors.max() < 0.05
    assert (sign * np.diff(model.predict(np.linspace(-1, 2, 500)[:, None])) >= 0).all()


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson"])
def test_the_shares_of_splits_are_of_weight(loss):
    rng, X = normal_columns(600)
    y, weight = np.exp(X[:, 0]), np.where(X[:, 0] > 0, 9, 1) * rng.lognormal(size=600)
    # Validation rows make the buffer of trees be used again in each round.
    model = fixed_regressor(loss=loss, n_estimators=3).fit(X, y, weight, X_val=X, y_val=y)
    for index in range(3):
        tree = model.estimators_.trees[index]
        assert tree.weight == pytest.approx(weight.sum())
        for _, rows, split, _ in visit(tree, X):
            if split is not None:
                goes_left = ~goes_right(tree, split, X[rows])
                expected = np.average(goes_left, weights=weight[rows])
                assert split["left_share"] == pytest.approx(expected)


@pytest.mark.parametrize("heavy", [9, 1e12])
def test_the_base_value_of_shap_is_the_weighted_mean_score(heavy):
    rng, X = normal_columns(600)
    y, weight = X[:, 0] + rng.normal(size=600) > 0, np.where(X[:, 1] + X[:, 0] > 0, heavy, 1)
    model = fixed_classifier(n_estimators=10).fit(X, y, weight)
    contributions = feature_contributions(model, X[:5])
    expected = np.average(model.decision_function(X), weights=weight)
    assert_allclose(contributions.base_values, expected, atol=1e-6)
    assert np.isfinite(contributions.values).all()


# Units


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson", "gamma"])
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_unit_of_y_does_not_change_where_the_fit_stops(loss, scale):
    rng, X = normal_columns(600)
    y = np.ceil(rng.gamma(4, np.exp(X[:, 0])))
    model = fixed_regressor(loss=loss, n_iter_no_change=5, tol=1e-3, random_state=0)
    scaled = clone(model).fit(X, y * scale)
    assert scaled.n_estimators_ == model.fit(X, y).n_estimators_ > 10
    assert_allclose(scaled.predict(X) / scale, model.predict(X), rtol=1e-6)


def test_neither_a_wild_target_nor_a_poor_start_ends_the_fit_early():
    _, X = normal_columns(600)
    y = X[:, 0]
    model = fixed_regressor(loss="absolute_error", n_iter_no_change=3)
    assert model.fit(X, y, X_val=X, y_val=np.append(1e10, y[1:])).score(X, y) > 0.95
    model.set_params(loss="squared_error", init="zero", learning_rate=0.3)
    assert model.fit(X, y + 1e6, X_val=X, y_val=y + 1e6).score(X, y + 1e6) > 0.95


@pytest.mark.parametrize("n_rows", [60, 600])
@pytest.mark.parametrize("kind", ["equal", "counts", "real"])
@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_the_unit_of_the_weights_changes_no_probability(n_rows, kind, scale):
    rng, X = normal_columns(n_rows)
    y = X[:, 0] + rng.normal(size=n_rows) > 0
    weight = {
        "equal": np.ones(n_rows),
        "counts": rng.integers(1, 5, n_rows),
        "real": rng.lognormal(size=n_rows),
    }[kind]
    model = fixed_classifier(n_estimators=20)
    expected = model.fit(X, y, weight).predict_proba(X)
    assert_allclose(model.fit(X, y, weight * scale).predict_proba(X), expected)


# Log links


@pytest.mark.parametrize("power", [1, 2])
def test_rare_counts_and_skewed_amounts_beat_a_constant(power):
    rng, X = normal_columns(24_000)
    mean = 0.03 * np.exp(0.6 * X[:, 0])
    y, n_rows = (rng.poisson(mean), 4000) if power == 1 else (rng.gamma(0.3, mean), 1000)
    model = fixed_regressor(loss="poisson" if power == 1 else "gamma")
    predictions = model.fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:])
    constant = np.full_like(predictions, y[:n_rows].mean())
    ours, baseline = (
        mean_tweedie_deviance(y[n_rows:], each, power=power) for each in (predictions, constant)
    )
    assert ours < 0.99 * baseline


@pytest.mark.parametrize("n_rows", [60, 100, 300])
@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2)])
def test_a_skew_that_is_signal_is_learned_as_well_as_without_l2(loss, power, n_rows):
    ratios = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(2000, 3))
        mean = np.exp(8 * X[:, 0] * X[:, 1])
        y = rng.poisson(mean) if loss == "poisson" else rng.gamma(5, mean)
        deviances = []
        for l2 in (None, 0):
            model = fixed_regressor(loss=loss, l2_regularization=l2)
            predictions = model.fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:])
            deviances.append(mean_tweedie_deviance(y[n_rows:], predictions, power=power))
        ratios.append(deviances[0] / deviances[1])
    assert np.mean(ratios) < 1.5


def test_an_interaction_in_rare_counts_is_learned():
    rng, X = normal_columns(4000, 2)
    X, differ = np.sign(X), X[:, 0] * X[:, 1] < 0
    y = rng.poisson(np.where(differ, 0.15, 0.005))
    predictions = fixed_regressor(loss="poisson").fit(X, y).predict(X)
    assert predictions[differ].min() > 2 * predictions[~differ].max()


@pytest.mark.parametrize("heavy", [1.0, 1.3e6])
def test_a_light_leaf_far_above_the_mean_reaches_its_target(heavy):
    flag = np.arange(2000) < 40
    y, weight = np.where(flag, 500.0, 0.01), np.where(flag, 1.0, heavy)
    model = fixed_regressor(loss="poisson").fit(flag[:, None], y, weight)
    stages = np.ravel(list(model.staged_predict([[1.0]])))
    assert 490 < stages[-1] <= stages.max() < 510


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("gamma", 2)])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e5])
def test_a_users_log_link_gives_the_model_of_the_named_loss(name, power, scale):
    rng, X = normal_columns(500)
    y, weight = scale * rng.gamma(0.5, np.exp(X[:, 0])), rng.lognormal(size=500)
    named = fixed_regressor(loss=name, n_estimators=10).fit(X, y, weight)
    own = clone(named).set_params(loss=log_link_loss(power)).fit(X, y, weight)
    assert_allclose(np.exp(own.predict(X)), named.predict(X), rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 100, 1e5])
def test_a_users_tweedie_loss_with_an_offset_finds_the_mean(scale):
    rng, X = normal_columns(3000)
    mean, log_exposure = np.exp(X[:, 0]), rng.uniform(-3, 0, 3000)
    y = scale * rng.gamma(rng.poisson(mean * np.exp(log_exposure)))
    model = fixed_regressor(loss=lambda y, raw: log_link_loss(1.5)(y, raw + log_exposure))
    errors = model.fit(X, y).predict(X) - np.log(scale * mean)
    assert np.abs(errors).mean() < 0.45  # Without L2 it is 1.9.


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_users_loss_starts_from_its_own_best_constant(scale):
    rng, X = normal_columns(501)
    y = scale * rng.lognormal(size=501)
    model = fixed_regressor(loss=lambda y, raw: ((raw > y) - 0.9, 1), learning_rate=0)
    assert_allclose(model.fit(X, y).predict(X), np.quantile(y, 0.9), rtol=1e-6)


# A heavy rare class


def rare_class(n_rows, seed):
    rng, X = normal_columns(n_rows, seed=seed)
    return X, (X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=n_rows) > 3).astype(int)


def test_balanced_early_stopping_ranks_about_as_well_as_a_long_fit():
    X_test, y_test = rare_class(10_000, 9)
    losses_of_precision = []
    for seed in range(3):
        long = fixed_classifier(class_weight="balanced", n_estimators=150, random_state=0)
        stopped = clone(long).set_params(n_iter_no_change=10)
        (X, y), (X_val, y_val) = rare_class(4000, seed), rare_class(1000, seed + 3)
        best, found = (
            average_precision_score(
                y_test, model.fit(X, y, X_val=X_val, y_val=y_val).decision_function(X_test)
            )
            for model in (long, stopped)
        )
        losses_of_precision.append(best - found)
        weight = compute_sample_weight("balanced", y_val)
        expected = log_loss(y_val, stopped.predict_proba(X_val), sample_weight=weight)
        assert stopped.validation_score_.min() == pytest.approx(expected)
    assert np.mean(losses_of_precision) < 0.04


def test_a_warm_start_goes_on_from_the_intercept_that_was_trained():
    X, y = rare_class(2000, 0)
    whole = fixed_classifier(class_weight="balanced", n_iter_no_change=5, random_state=0)
    model = clone(whole).set_params(warm_start=True)
    for n_estimators in 3, 3, 9, 100:
        model.set_params(n_estimators=n_estimators).fit(X, y)
    assert_array_equal(model.predict_proba(X), whole.fit(X, y).predict_proba(X))
