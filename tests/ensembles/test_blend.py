import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import log_loss

from committee.ensembles.stacking.blend import BlendClassifier, BlendRegressor


@pytest.mark.parametrize(("n_rows", "n_classes"), [(100, 2), (100, 10), (2000, 60)])
def test_it_follows_the_member_that_knows_the_true_probabilities(n_rows, n_classes):
    rng = np.random.default_rng(0)
    scores = 3 * rng.normal(size=(n_rows + 4000, n_classes)) - np.linspace(0, 4, n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    noises = [0, 3, 30]
    members = [softmax(scores + each * rng.normal(size=scores.shape), axis=1) for each in noises]
    X = np.hstack([each[:, 1:] if n_classes == 2 else each for each in members])
    blend = BlendClassifier(("predict_proba",) * 3).fit(X[n_rows - 1 :: -1], y[n_rows - 1 :: -1])
    losses = [
        log_loss(y[n_rows:], each[n_rows:], labels=np.arange(n_classes))
        for each in (blend.predict_proba(X), members[0])
    ]
    assert losses[0] < 1.15 * losses[1]
    assert blend.weights_.argmax() == 0


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_bare_scores_are_calibrated_whatever_their_unit(unit):
    rng = np.random.default_rng(0)
    odds = rng.normal(size=(20_000, 1)) * 2
    y = odds[:, 0] + rng.logistic(size=20_000) > 0
    blend = BlendClassifier(("decision_function",)).fit(odds * unit, y)
    assert_allclose(blend.decision_function(np.array([[-2], [1]]) * unit), [-2, 1], atol=0.1)


def test_members_that_each_see_a_part_are_added_up():
    parts = np.random.default_rng(0).normal(size=(200_000, 2))
    blend = BlendRegressor(("regression",) * 2).fit(parts, parts.sum(axis=1) + 7)
    assert_allclose(blend.predict([[1.0, 2.0]]), [10], atol=0.02)


def test_passed_columns_of_any_kind_have_an_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"member": 0.0, "soil": rng.choice(["clay", "sand"], 5000), "still": 0.1})
    X["area"] = rng.normal(1e9, 1, 5000)
    y = 2.0 * (X["soil"] == "sand") + (X["area"] - 1e9)
    blend = BlendRegressor(("regression",)).fit(X, y)
    later = pd.DataFrame({"member": 0.0, "soil": ["sand", "peat"], "area": [1e9 + 1, np.nan]})
    assert_allclose(blend.predict(later.assign(still=9)), [3, 1], atol=0.1)


def test_a_member_that_gives_nan_is_refused():
    with pytest.raises(ValueError, match="predicts NaN"):
        BlendRegressor(("regression",)).fit([[np.nan], [1.0]], [0, 1])
