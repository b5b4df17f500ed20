"""SHAP values of many trees are computed in batches, between which Ctrl-C is heeded."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from committee import GradientBoostingClassifier
from committee.analysis.explain.by_feature import feature_contributions
from committee.engine.shap import values


@pytest.mark.parametrize("has_background", [False, True])
def test_batches_of_trees_change_no_bit(has_background, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-0.5, 0.5])
    model = GradientBoostingClassifier(n_estimators=4, random_state=0).fit(X, y)
    background = X[:70] if has_background else None
    expected = feature_contributions(model, X[:20], background).values
    monkeypatch.setattr(values, "_SPLITS_PER_CALL", 10)
    assert_array_equal(feature_contributions(model, X[:20], background).values, expected)
