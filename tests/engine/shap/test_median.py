"""Members' effects on a weighted median against Shapley values from all coalitions."""

from itertools import permutations

import numpy as np
import pytest
from support.shapley_references import brute_force

from committee.engine.shap.median import median_effects


def median(values, weights):
    return min(v for v in values if 2 * weights[values <= v].sum() >= weights.sum())


@pytest.mark.parametrize("n_members", range(1, 7))
@pytest.mark.parametrize("has_ties", [False, True])
def test_all_orders_give_the_shapley_values(n_members, has_ties):
    rng = np.random.default_rng(n_members)
    predictions = rng.normal(size=(5, n_members)).round(0 if has_ties else 9)
    weights = rng.integers(1, 3, n_members) if has_ties else rng.exponential(size=n_members)
    medians = np.array([median(row, weights) for row in predictions])
    orders = np.array(list(permutations(range(n_members))))
    effects = median_effects(predictions, weights / 10, medians, orders, 2)
    for row, found in zip(predictions, effects, strict=True):

        def coalition_value(coalition, row=row):
            return median(row[list(coalition)], weights[list(coalition)]) if coalition else 0

        np.testing.assert_allclose(found, brute_force(coalition_value, n_members), atol=1e-12)
