import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from committee import DecisionStumpRegressor, DecisionTreeRegressor, LogitBoostClassifier


def classes(n_classes, n_rows=300, **settings):
    return make_classification(
        n_rows, 8, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0, **settings
    )


def by_the_paper(member, X, y, weight, n_rounds, shrinkage):
    """The probabilities after each round: a fit for every class, then centring."""
    one_hot = np.eye(y.max() + 1)[y]
    scores, n_classes = np.zeros_like(one_hot), one_hot.shape[1]
    for _ in range(n_rounds):
        p = softmax(scores, axis=1)
        z = np.where(one_hot == 1, np.minimum(1 / p, 3), np.maximum(-1 / (1 - p), -3))
        w = weight[:, None] * (one_hot - p) / z
        w *= weight.sum() / w.sum(axis=0)
        f = np.transpose(
            [clone(member).fit(X, z[:, k], w[:, k]).predict(X) for k in range(n_classes)]
        )
        scores += shrinkage * (n_classes - 1) / n_classes * (f - f.mean(axis=1, keepdims=True))
        yield softmax(scores, axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("member", [DecisionStumpRegressor(), Ridge(alpha=100.0)])
def test_every_round_follows_the_paper(member, n_classes):
    X, y = classes(n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 4, len(y))
    model = LogitBoostClassifier(member, 8, learning_rate=0.6, probabilities="raw")
    model.fit(X, y, weight)
    expected = list(by_the_paper(member, X, y, weight, 8, 0.6))
    assert_allclose(list(model.staged_predict_proba(X)), expected, atol=1e-9)
    assert_allclose(model.predict_proba(X), expected[-1], atol=1e-9)
    assert_allclose(model.train_score_, [log_loss(y, p, sample_weight=weight) for p in expected])


def test_over_linear_members_it_converges_to_logistic_regression():
    X, y = classes(2, flip_y=0.2)
    model = LogitBoostClassifier(LinearRegression(), 60).fit(X, y)
    residual = y - expit(model.decision_function(X))
    assert_allclose(residual @ np.column_stack([X, np.ones(len(y))]), 0, atol=1e-6)  # the gradient


def test_a_member_without_weights_gets_resamples():
    X, y = classes(3)
    model = LogitBoostClassifier(KNeighborsRegressor(20), 10, learning_rate=0.3, random_state=0)
    assert model.fit(X, y).train_score_[-1] < 0.5 * model.train_score_[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_early_stopping_keeps_the_best_round(n_classes):
    X, y = classes(n_classes, 400, flip_y=0.2)
    validation = {"X_val": X[200:], "y_val": y[200:], "sample_weight_val": 1.0 + y[200:]}
    full = LogitBoostClassifier(n_estimators=80, probabilities="raw")
    full.fit(X[:200], y[:200], **validation)
    losses = [
        log_loss(y[200:], p, sample_weight=1.0 + y[200:])
        for p in full.staged_predict_proba(X[200:])
    ]
    assert_allclose(full.validation_score_, losses)

    model = clone(full).set_params(n_iter_no_change=20, tol=0).fit(X[:200], y[:200], **validation)
    assert model.n_estimators_ == np.argmin(losses) + 1 == len(model.validation_score_) - 20
    assert_allclose(model.predict_proba(X), list(full.staged_predict_proba(X))[np.argmin(losses)])


def test_groups_keep_early_stopping_honest():
    rng = np.random.default_rng(0)
    groups = np.arange(1000) % 200
    X, y = rng.normal(size=(200, 5))[groups], rng.integers(2, size=200)[groups]
    X += rng.normal(scale=1e-3, size=X.shape)  # Exact copies stay together even without groups.
    model = LogitBoostClassifier(DecisionTreeRegressor(max_depth=5), 30, learning_rate=0.3)
    model.set_params(n_iter_no_change=5, validation_fraction=0.3, random_state=0)
    assert model.fit(X, y).validation_score_.min() < 0.3
    assert model.fit(X, y, groups=groups).validation_score_.min() > 0.6


def test_a_pipeline_routes_its_transformed_validation_rows():
    X, y = classes(2)
    model = LogitBoostClassifier(n_estimators=5)
    expected = clone(model).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).validation_score_
    with config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("boost", model)]
        Pipeline(steps, transform_input=["X_val"]).fit(
            X[:200], y[:200], X_val=X[200:], y_val=y[200:]
        )
    assert_allclose(model.validation_score_, expected)


@pytest.mark.filterwarnings("error")
def test_thousands_of_rounds_on_separable_classes():
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    model = LogitBoostClassifier(n_estimators=1500, probabilities="raw").fit(X, y)
    assert_allclose(model.predict_proba(X), np.eye(3)[y], atol=1e-12)


def test_late_rounds_on_noise_add_little_importance():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    y = (X[:, 2] > 0) ^ (np.arange(2000) % 20 == 0)
    importances = LogitBoostClassifier().fit(X, y).feature_importances_
    assert importances[2] > 0.9
    assert importances.sum() == pytest.approx(1)


def test_one_class_is_refused_by_name():
    with pytest.raises(ValueError, match="only one class"):
        LogitBoostClassifier().fit([[1.0], [2.0]], ["oak", "oak"])


def test_labels_come_back_as_given():
    X, y = np.arange(30.0)[:, None], np.repeat(["oak", "ash", "elm"], 10)
    assert_array_equal(LogitBoostClassifier().fit(X, y).predict(X), y)
