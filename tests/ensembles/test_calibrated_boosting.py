"""AdaBoost's and LogitBoost's default probabilities are honest, and change no label."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier as ScikitLearnTree

from committee import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    LogitBoostClassifier,
)
from committee.analysis import member_contributions

MODELS = {
    "stumps": AdaBoostClassifier(random_state=0),
    "deep trees": AdaBoostClassifier(DecisionTreeClassifier(max_depth=6), 30, random_state=0),
    "external": AdaBoostClassifier(ScikitLearnTree(max_depth=3), 15, random_state=0),
    "logitboost": LogitBoostClassifier(random_state=0),
    "deep logitboost": LogitBoostClassifier(DecisionTreeRegressor(max_depth=4), 20, random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def table(n_rows, n_classes=2, noise=0.2, seed=0):
    """Training rows, and 3,000 more to test on."""
    X, y = make_classification(
        n_rows + 3000, 10, n_informative=5, n_classes=n_classes, flip_y=noise, random_state=seed
    )
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def constant_loss(y, y_test):
    return log_loss(y_test, np.tile(np.bincount(y) / len(y), (len(y_test), 1)))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [150, 3000])
def test_they_beat_a_constant_guess_with_the_same_labels(model, n_rows, n_classes):
    X, y, X_test, y_test = table(n_rows, n_classes)
    raw = clone(model).set_params(probabilities="raw").fit(X, y)
    probabilities = model.fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, probabilities) < constant_loss(y, y_test)
    assert log_loss(y_test, probabilities) < 1.03 * log_loss(y_test, raw.predict_proba(X_test))
    assert_array_equal(model.decision_function(X_test), raw.decision_function(X_test))
    assert_array_equal(probabilities.argmax(axis=1), raw.predict(X_test))
    assert_array_equal(model.predict(X_test), raw.predict(X_test))


@pytest.mark.parametrize("seed", range(3))
def test_on_noise_they_are_a_constant_guess(model, seed):
    X, y, X_test, y_test = table(400, noise=1.0, seed=seed)
    assert log_loss(y_test, model.fit(X, y).predict_proba(X_test)) < 1.03 * constant_loss(y, y_test)


def test_they_keep_the_order_of_the_scores(model):
    X, y, X_test, y_test = table(500)
    model.fit(X, y)
    by_score = roc_auc_score(y_test, model.decision_function(X_test))
    by_probability = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    assert by_probability == pytest.approx(by_score, abs=1e-4)


def test_copies_of_rows_do_not_make_them_sure(model):
    X, y, X_test, y_test = table(150, noise=0.5)
    model.fit(np.tile(X, (6, 1)), np.tile(y, 6))
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.02 * constant_loss(y, y_test)


def test_groups_stay_whole_in_the_held_out_half():
    """Each group has its own label and its own place, so only a leak could predict anything."""
    rng = np.random.default_rng(0)
    groups = np.arange(800) // 8
    X = rng.normal(size=(100, 5))[groups] + rng.normal(scale=0.01, size=(800, 5))
    y = rng.integers(2, size=100)[groups]
    model = clone(MODELS["deep trees"]).fit(X, y, groups=groups)
    assert np.abs(model.predict_proba(rng.normal(size=(500, 5))) - 0.5).mean() < 0.15


def test_a_member_that_needs_more_than_half_the_rows_still_fits():
    X, y, X_test, _ = table(12)
    model = AdaBoostClassifier(KNeighborsClassifier(9), 3, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X_test).sum(axis=1), 1)


def test_explanations_say_that_they_precede_the_calibration():
    X, y, _, _ = table(200)
    for probabilities, expected in ("calibrated", True), ("raw", False):
        model = AdaBoostClassifier(n_estimators=5, probabilities=probabilities).fit(X, y)
        assert member_contributions(model, X[:2]).before_calibration is expected


@pytest.mark.parametrize("member", [ExtraTreesClassifier(30), LogisticRegression()], ids=repr)
def test_a_lone_member_keeps_its_ranking(member):
    X, y, X_test, y_test = table(600)
    model = AdaBoostClassifier(member, 1, random_state=0).fit(X, y)
    probabilities = model.predict_proba(X_test)
    own = model.estimators_[0].predict_proba(X_test)
    expected = roc_auc_score(y_test, own[:, 1])
    assert roc_auc_score(y_test, probabilities[:, 1]) == pytest.approx(expected, abs=1e-3)
    assert log_loss(y_test, probabilities) < 1.03 * log_loss(y_test, own)
    assert_allclose(next(model.staged_predict_proba(X_test)), probabilities)
