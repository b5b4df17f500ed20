import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.random_columns import make_labels, make_signal

from committee import BaggingRegressor, DecisionStumpClassifier, DecisionStumpRegressor


@pytest.mark.parametrize("seed", range(3))
def test_without_missing_values_it_is_the_tree_of_depth_one(seed):
    rng = np.random.default_rng(seed)
    X, probe = rng.normal(size=(2, 2000, 5)).astype(np.float32)
    y, weight = make_signal(rng, X), rng.lognormal(size=2000)
    expected = DecisionTreeRegressor(max_depth=1).fit(X, y, weight)
    stump = DecisionStumpRegressor().fit(X, y, weight)
    assert_allclose(stump.predict(probe), expected.predict(probe))
    assert_array_equal(stump.feature_importances_, expected.feature_importances_)
    labels = make_labels(y, 3)
    expected = DecisionTreeClassifier(max_depth=1, criterion="entropy").fit(X, labels, weight)
    stump = DecisionStumpClassifier().fit(X, labels, weight)
    assert_allclose(stump.predict_proba(probe), expected.predict_proba(probe))


def test_missing_values_have_a_third_branch():
    stump = DecisionStumpRegressor().fit(pd.DataFrame({"age": [1, 3, None]}), [10, 20, 60])
    assert stump.to_text().splitlines() == [
        "age is present",
        "|   age <= 2: 10",
        "|   age > 2: 20",
        "age is missing: 60",
    ]


def test_missing_values_and_categories_that_training_lacked_get_the_overall_mean():
    X = pd.DataFrame({"soil": ["clay", "sand", "peat", "peat"]})
    stump = DecisionStumpRegressor().fit(X, [1, 9, 1, 1])
    later = pd.DataFrame({"soil": ["sand", "clay", "loam", None]})
    assert stump.predict(later).tolist() == [9, 1, 3, 3]


def test_the_first_column_and_the_lowest_threshold_win_ties():
    X = np.arange(4.0)[:, None].repeat(11, axis=1)
    assert "x0 <= 0.5" in DecisionStumpClassifier().fit(X, [0, 1, 1, 0]).to_text()


def test_in_an_ensemble_it_keeps_to_its_rows_and_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6))
    y = make_signal(rng, X)
    model = BaggingRegressor(DecisionStumpRegressor(), 8, max_features=2, random_state=0).fit(X, y)
    for member, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        alone = DecisionStumpRegressor().fit(X[rows][:, columns], y[rows])
        assert_allclose(member.predict(X[:, columns]), alone.predict(X[:, columns]))


@pytest.mark.parametrize(("weight", "scale"), [(1e200, 1e200), (1e-200, 1e-200), (1e-310, 1.0)])
def test_weights_and_targets_may_be_of_any_size_together(weight, scale):
    X, y = np.arange(6.0)[:, None], np.array([1, 1, 1, 1, 3, 3]) * scale
    stump = DecisionStumpRegressor().fit(X, y, np.full(6, weight))
    np.testing.assert_allclose(stump.predict(X), y, rtol=1e-12)
