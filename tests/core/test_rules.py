import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from committee.core.rules import links, weighted_median
from committee.core.rules.weighted_median import WeightedMedian
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.task import REGRESSION
from committee.learners.external.members import EstimatorMembers


class Column:
    """A member that predicts the one column that it is given."""

    def predict(self, X):
        return X[:, 0]


def columns_as_members(X):
    n = X.shape[1]
    members = EstimatorMembers((Column(),) * n, tuple(np.arange(n)[:, None]), n, REGRESSION)
    return members, Table(Schema.of(X), X)


def test_a_sum_places_members_by_class_and_stages_by_round():
    rng = np.random.default_rng(0)
    X, weights, base = rng.normal(size=(9, 6)), rng.random(6), rng.random(3)
    rule = WeightedSum(weights, base, "softmax", False, np.arange(6, dtype="i4") % 3, 3)
    rounds = base + np.cumsum((X * weights).reshape(9, 2, 3), axis=1)
    expected = softmax(rounds, axis=2).swapaxes(0, 1)
    assert_allclose(list(rule.staged(*columns_as_members(X))), expected)
    assert_allclose(rule.predict(*columns_as_members(X), 1), expected[-1])


def test_links_keep_tiny_probabilities():
    assert_allclose(links.logistic(np.array([[100.0]])), [[np.exp(-100), 1]])
    assert_allclose(links.softmax(np.array([[900.0, 1000]])), [[np.exp(-100), 1]])


@pytest.mark.parametrize("n_members", [1, 2, 7, 8, 9])
def test_the_median_is_the_weighted_quantile(n_members, monkeypatch):
    monkeypatch.setattr(weighted_median, "_MAX_HELD_PREDICTIONS", 40)
    rng = np.random.default_rng(n_members)
    X, weights = rng.integers(6, size=(50, n_members)) * 1.0, rng.integers(1, 4, n_members) * 1.0
    expected = [
        np.quantile(X[:, :n], 0.5, 1, method="inverted_cdf", weights=weights[:n], keepdims=True)
        for n in range(1, n_members + 1)
    ]
    rule = WeightedMedian(weights)
    assert_array_equal(list(rule.staged(*columns_as_members(X))), expected)
    assert_array_equal(rule.predict(*columns_as_members(X), 1), expected[-1])
