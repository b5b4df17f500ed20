import numpy as np
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from support.samples import unfitted
from support.tables import sample_table

from committee import DecisionTreeClassifier
from committee.analysis import bias_variance, bootstrap_error


def test_632_plus_sees_through_a_model_that_memorises_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), rng.integers(2, size=600)
    result = bootstrap_error(DecisionTreeClassifier(), X, y, 40)
    assert result.apparent == 0
    assert result.e632 == pytest.approx(0.316, abs=0.03)  # Efron and Tibshirani's own example
    assert result.e632_plus == pytest.approx(0.5, abs=0.04)
    assert result.interval[0] < 0.5 < result.interval[1]


def test_estimates_for_a_linear_model_match_theory_and_intervals_cover():
    covered, estimates = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(80, 4))
        y = X.sum(axis=1) + rng.normal(size=80)
        line = LinearRegression().fit(X, y)
        result = bootstrap_error(LinearRegression(), X, y, 20)
        true = np.sqrt(1 + line.intercept_**2 + np.square(line.coef_ - 1).sum())
        covered.append(result.interval[0] < true < result.interval[1])
        estimates.append(result.e632_plus - true)
    assert np.mean(covered) >= 0.9
    assert abs(np.mean(estimates)) < 0.04


@pytest.mark.parametrize("loss", ["rmse", "mae", "error", "log_loss"])
def test_no_information_is_the_mean_over_all_pairs(loss):
    X, y = sample_table("regression" if loss in ("rmse", "mae") else "multiclass", 60)
    X, model = X[["a"]], LinearRegression() if y.dtype == float else LogisticRegression()
    predicted = model.fit(X, y).predict(X)[:, None]
    expected = {
        "rmse": lambda: np.mean((predicted - y) ** 2) ** 0.5,
        "mae": lambda: np.mean(abs(predicted - y)),
        "error": lambda: np.mean(predicted != y),
        "log_loss": lambda: -np.log(model.predict_proba(X))[:, model.classes_.searchsorted(y)],
    }[loss]()
    result = bootstrap_error(model, X, y, 3, loss=loss)
    assert result.no_information == pytest.approx(np.mean(expected), rel=1e-4)


def test_groups_keep_similar_rows_from_flattering_the_estimate():
    rng = np.random.default_rng(0)
    groups = np.arange(150).repeat(5)
    X, y = sparse.csr_array(rng.normal(size=(150, 2))[groups]), rng.integers(2, size=150)[groups]
    X.data += rng.normal(scale=1e-4, size=X.nnz)
    assert bootstrap_error(DecisionTreeClassifier(), X, y, 10).out_of_bag < 0.1
    assert bootstrap_error(DecisionTreeClassifier(), X, y, 10, groups=groups).out_of_bag > 0.4


def test_a_nested_ensemble_gives_the_same_estimate_on_any_threads():
    model, (X, y) = unfitted("binary", "vote"), sample_table("binary")
    one, two = (bootstrap_error(model, X, y, 4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.e632_plus == two.e632_plus
    test_error = 1 - model.fit(X, y).score(*sample_table("binary", 2000, seed=1))
    assert one.e632_plus == pytest.approx(test_error, abs=0.06)  # Two standard errors of 200 rows.


def test_a_mean_of_m_rows_has_a_variance_of_one_in_m():
    y = np.random.default_rng(0).normal(size=2000)
    result = bias_variance(DummyRegressor(), y[:, None], y, 600, train_size=5)
    assert result.variance == pytest.approx(y.var() / 5, rel=0.15)
    assert result.bias == pytest.approx(y.var(), rel=0.02)


def test_a_coin_has_the_variance_of_a_coin_even_in_few_rounds():
    X, y = np.zeros((40_000, 1)), np.arange(40_000) % 2
    result = bias_variance(DummyClassifier(strategy="uniform"), X, y, 8)
    assert result == pytest.approx((0.5, 0.25, 0.25), abs=0.01)


def test_domingos_bias_is_the_error_of_the_commonest_prediction():
    X, y = np.zeros((500, 1)), np.arange(500) < 100
    guess = DummyClassifier(strategy="stratified")
    result = bias_variance(guess, X, y, 150, method="domingos")
    assert result == pytest.approx((0.32, 0.2, 0.2), abs=0.015)
    with pytest.raises(ValueError, match="method must be"):
        bias_variance(DummyRegressor(), X, y, method="domingos")
