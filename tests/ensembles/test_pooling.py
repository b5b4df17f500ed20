import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from committee.ensembles.stacking import pooling

N = 40_000
ONES = np.ones(N)


@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_independent_errors_are_weighted_by_their_precision(unit):
    spread = np.array([1.0, 2, 3])
    errors = np.random.default_rng(0).normal(size=(N, 3)) * spread * unit
    expected = spread**-2 / np.sum(spread**-2)
    assert_allclose(pooling.least_squares_weights(errors, ONES), expected, atol=0.01)


def test_a_flawless_member_takes_all_and_flawless_ones_share():
    errors = np.column_stack([np.zeros(9), np.arange(9.0)])
    assert_allclose(pooling.least_squares_weights(errors, np.ones(9)), [1, 0], atol=1e-9)
    assert_allclose(pooling.least_squares_weights(0 * errors, np.ones(9)), [0.5, 0.5])


def draw_classes(probabilities, rng):
    return (rng.random(N) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0).astype(np.int32)


def test_a_mixtures_weights_are_recovered():
    rng = np.random.default_rng(0)
    members, weights = softmax(3 * rng.normal(size=(3, 4, N)), axis=1), [0.7, 0.3, 0]
    codes = draw_classes(np.tensordot(weights, members, 1), rng)
    found = pooling.mixture_weights(members[:, codes, np.arange(N)], ONES)
    assert_allclose(found, weights, atol=0.02)


def test_a_softmax_model_is_recovered_and_no_factor_is_negative():
    rng = np.random.default_rng(0)
    scores, column = rng.normal(size=(3, 3, N)), rng.normal(size=(N, 1))
    linear = np.array([[0.5, -1], [0, 0], [-0.5, 1]])
    total = np.tensordot([2, 0.5, -0.1], scores, 1) + linear[:, :1] + linear[:, 1:] * column.T
    codes = draw_classes(softmax(total, axis=0), rng)
    factors, found = pooling.fit_softmax(
        scores,
        codes,
        ONES,
        prior_mean=np.ones(3),
        prior_precision=np.ones(3),
        has_linear_term=True,
        columns=column,
    )
    assert_allclose(factors, [2, 0.5, 0], atol=0.05)
    assert_allclose(found, linear, atol=0.05)
