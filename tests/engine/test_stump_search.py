"""The stump, which searches inside only some bins, against a search of every threshold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import xlogy
from support.random_columns import make_labels, make_signal, make_table
from support.references import impurity

from committee import (
    AdaBoostClassifier,
    DecisionStumpClassifier,
    DecisionStumpRegressor,
    LogitBoostClassifier,
)


def min_impurity(criterion, values, Y, weight, categorical):
    """The least impurity of any split of one feature, from sums in extended precision."""
    present = ~np.isnan(values)
    if not present.any():
        return impurity(criterion, Y, weight)
    distinct, codes = np.unique_inverse(values[present])
    addends = (weight[:, None] * np.column_stack([np.ones(len(Y)), Y]))[present]
    by_value = np.zeros((len(distinct), addends.shape[1]), np.longdouble)
    np.add.at(by_value, codes, addends)
    left = by_value if categorical else by_value.cumsum(axis=0)

    def score(sums):
        sums = sums.astype(float)
        means = sums[:, 1:] / np.maximum(sums[:, :1], 1e-9)
        terms = (
            xlogy(sums[:, 1:], means.clip(1e-300))
            if criterion == "entropy"
            else sums[:, 1:] * means
        )
        return terms.sum(axis=1)

    total = by_value.sum(axis=0, keepdims=True)
    gain = (score(left) + score(total - left) - score(total)).max()
    return sum(impurity(criterion, Y[rows], weight[rows]) for rows in (present, ~present)) - gain


def assert_exact(X, signal, n_classes, weight, categorical=(), to_input=np.asarray):
    y = make_labels(signal, n_classes) if n_classes else signal
    Y, criterion = (np.eye(n_classes)[y], "entropy") if n_classes else (y[:, None], "squared_error")
    estimator_class = DecisionStumpClassifier if n_classes else DecisionStumpRegressor
    stump = estimator_class(categorical_features=list(categorical) or "from_dtype").fit(
        to_input(X), y, weight
    )
    X, Y, weight = X[weight > 0], Y[weight > 0], weight[weight > 0]
    leaves = stump.apply(X)
    leaf_masks = [leaves == leaf for leaf in np.unique(leaves)]
    best = min(min_impurity(criterion, x, Y, weight, i in categorical) for i, x in enumerate(X.T))
    found = sum(impurity(criterion, Y[rows], weight[rows]) for rows in leaf_masks)
    assert found == pytest.approx(best, rel=1e-8, abs=1e-9)
    predictions = stump.predict_proba(X) if n_classes else stump.predict(X)[:, None]
    for rows in leaf_masks:
        assert_allclose(predictions[rows][0], np.average(Y[rows], 0, weight[rows]), atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("n_rows", [10, 257, 6000])
@pytest.mark.parametrize("seed", range(4))
def test_the_split_is_the_best_of_any_feature(seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    X = make_table(rng, n_rows, gaps=0.1 * (seed % 2))
    weight = rng.lognormal(sigma=seed, size=n_rows) * (rng.random(n_rows) > 0.1 * seed)
    assert_exact(X, make_signal(rng, X), n_classes, weight)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("seed", range(12))
def test_in_pure_noise_no_bin_hides_a_better_threshold(seed, n_classes):
    rng = np.random.default_rng(seed)
    n_rows = 70_000 if seed == 0 else 4000
    X = make_table(rng, n_rows, ["normal", "timestamps", "zero_heavy"], gaps=0.02 * (seed % 2))
    assert_exact(
        X, rng.standard_t(2, n_rows), n_classes, rng.lognormal(sigma=seed % 4, size=n_rows)
    )


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("n_categories", [2, 12, 300, 5000])
def test_one_category_is_split_from_the_rest(n_categories, n_classes):
    rng = np.random.default_rng(n_categories)
    X = rng.integers([n_categories, 7, 3], size=(8000, 3)).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    assert_exact(X, rng.normal(size=8000), n_classes, rng.lognormal(size=8000), categorical=(0, 1))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("to_input", [np.asarray, sparse.csr_array])
def test_wide_tables_of_mostly_zeros(to_input, n_classes):
    rng = np.random.default_rng(0)
    X = make_table(rng, 4000, ["zero_heavy", "zero_heavy", "flag"] * 20 + ["normal"], gaps=0.01)
    assert_exact(X, rng.normal(size=4000), n_classes, rng.lognormal(size=4000), to_input=to_input)


@pytest.mark.parametrize("estimator_class", [AdaBoostClassifier, LogitBoostClassifier])
@pytest.mark.usefixtures("many_cores")
def test_threads_change_no_bit(estimator_class):
    rng = np.random.default_rng(0)
    X = make_table(rng, 50_000, ["normal", "digits", "zero_heavy"] * 28, gaps=0.05)
    y = make_labels(X[:, 1] + X[:, 3] + rng.normal(size=len(X)), 3)
    models = [estimator_class(n_estimators=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 3, 5)]
    for model in models[1:]:
        assert_array_equal(model.decision_function(X), models[0].decision_function(X))


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("seed", range(4))
def test_coarse_features_beside_an_exact_one_with_more_bins(seed, n_classes):
    """Of 2,500 rows, a feature of 280 values stays exact while the others get 200 bins."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(2500, 2)), rng.integers(280, size=2500)])
    is_missing = rng.random(2500) < 0.5
    X[is_missing, 0] = np.nan
    estimator_class = DecisionStumpClassifier if n_classes else DecisionStumpRegressor
    stump = estimator_class().fit(X, is_missing.astype(int))
    assert_allclose(stump.predict(X), is_missing, atol=1e-12)
    assert_exact(X, 3.0 * is_missing + rng.normal(size=2500), n_classes, np.ones(2500))
