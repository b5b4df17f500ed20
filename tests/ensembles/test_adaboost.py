import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

from committee import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier


def classes(n_classes, n_rows=300, seed=0, **settings):
    return make_classification(
        n_rows, 8, n_informative=5, n_classes=n_classes, random_state=seed, **settings
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("member", [tree.DecisionTreeClassifier(max_depth=1), None])
def test_samme_matches_scikit_learn(n_classes, member):
    X, y = classes(n_classes)
    X, weight = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, len(y))
    theirs = member or tree.DecisionTreeClassifier(max_depth=1, criterion="entropy")
    settings = {"n_estimators": 25, "learning_rate": 0.7, "random_state": 0}
    expected = ensemble.AdaBoostClassifier(theirs, **settings).fit(X, y, weight)
    model = AdaBoostClassifier(member, **settings).fit(X, y, weight)
    assert_allclose(model.estimator_errors_, expected.estimator_errors_, rtol=1e-9)
    assert_allclose(model.estimator_weights_, expected.estimator_weights_, rtol=1e-9)
    assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-9)
    assert_allclose(list(model.staged_score(X, y)), list(expected.staged_score(X, y)))


def test_m1_follows_the_paper():
    X, y = classes(3)
    member = DecisionTreeClassifier(max_depth=3)
    model = AdaBoostClassifier(member, 15, algorithm="M1", probabilities="raw", random_state=0)
    model.fit(X, y)
    weight, votes = np.ones(len(y)), np.zeros((len(y), 3))
    for fitted, alpha in zip(model.estimators_, model.estimator_weights_, strict=True):
        wrong = fitted.predict(X) != y
        assert alpha == pytest.approx(np.log(weight[~wrong].sum() / weight[wrong].sum()))
        weight *= np.exp(alpha * wrong)
        votes += alpha * np.eye(3)[fitted.predict(X)]
    assert model.n_estimators_ == 15
    assert_allclose(model.decision_function(X), votes)
    assert_allclose(model.predict_proba(X), softmax(votes, axis=1))


def test_probabilities_beat_those_of_scikit_learn():
    X, y = classes(4, 2000, class_sep=2.0)
    settings = {"estimator": tree.DecisionTreeClassifier(max_depth=2), "random_state": 0}
    ours, theirs = (
        log_loss(y[1000:], kind(**settings).fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert ours < 0.6 * theirs


def test_a_weak_first_member_is_kept_with_a_warning():
    X, y = classes(6)
    with pytest.warns(UserWarning, match="algorithm='SAMME'"):
        model = AdaBoostClassifier(algorithm="M1", probabilities="raw").fit(X, y)
    assert (model.stop_reason_, model.n_estimators_) == ("error_too_high", 1)
    assert model.stop_error_ > 0.5
    assert model.estimator_weights_[0] > 0
    assert_allclose(model.predict_proba(X), model.estimators_[0].predict_proba(X))


def test_an_error_of_one_half_stops_and_its_member_is_dropped():
    y = np.arange(30) % 3 == 0
    model = AdaBoostClassifier(DummyClassifier()).fit(np.zeros((30, 1)), y)
    assert (model.stop_reason_, model.n_estimators_) == ("error_too_high", 1)
    assert model.stop_error_ == pytest.approx(0.5)


def test_a_perfect_member_is_kept_in_a_later_round():
    X, y = np.arange(20.0)[:, None] ** 2 / 40, np.arange(20) >= 4
    model = AdaBoostClassifier(LogisticRegression(), 500).fit(X, y)
    assert (model.stop_reason_, model.stop_error_) == ("perfect", 0)
    assert model.n_estimators_ > 1
    assert model.estimator_weights_[-1] == pytest.approx(np.log(1e6 - 1))


def test_missing_one_row_in_two_million_is_not_perfect():
    X, y = np.zeros((2_000_000, 1), np.float32), np.zeros(2_000_000, np.int8)
    y[0] = 1
    assert AdaBoostClassifier(DummyClassifier(), 1).fit(X, y).stop_reason_ is None


def test_redrawing_goes_on_for_more_rounds():
    X, y = classes(3)
    member = DecisionTreeClassifier(max_depth=2)
    model = AdaBoostClassifier(member, 60, algorithm="M1", resample=True)
    for seed in range(3):
        once = model.set_params(max_redraws=0, random_state=seed).fit(X, y).estimator_errors_
        again = model.set_params(max_redraws=10).fit(X, y).estimator_errors_
        assert len(again) > len(once)
        assert_array_equal(again[: len(once)], once)
        assert again.max() < 0.5


def test_each_redraw_has_a_fresh_seed_and_their_number_is_bounded():
    seeds = []

    class Contrary(ClassifierMixin, BaseEstimator):
        def __init__(self, random_state=None):
            self.random_state = random_state

        def fit(self, X, y):
            seeds.append(self.random_state)
            return self

        def predict(self, X):
            return 1 - X[:, 0]

    y = np.arange(40) % 2
    model = AdaBoostClassifier(Contrary(), max_redraws=4, probabilities="raw", random_state=0)
    with pytest.warns(UserWarning, match="first member's error, 1,"):
        model.fit(y[:, None], y)
    assert len(seeds) == len(set(seeds)) == 5


def test_a_member_without_weights_gets_resamples():
    X, y = classes(2)
    model = AdaBoostClassifier(KNeighborsClassifier(), 15, random_state=0).fit(X, y)
    assert model.resampled_
    assert model.score(X, y) > 0.99 > KNeighborsClassifier().fit(X, y).score(X, y)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        model.set_params(resample=False).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_thousands_of_rounds_neither_overflow_nor_stall():
    X = np.random.default_rng(0).integers(0, 8, (200, 2)).astype(float)
    y = X.sum(axis=1) > 7
    model = AdaBoostClassifier(n_estimators=3000, probabilities="raw").fit(X, y)
    assert model.n_estimators_ == 3000
    assert_allclose(model.predict_proba(X)[:, 1], y, atol=1e-12)


@pytest.mark.parametrize("resample", [True, False])
@pytest.mark.parametrize(
    ("loss", "formula"),
    [("linear", lambda r: r), ("square", lambda r: r**2), ("exponential", lambda r: 1 - np.e**-r)],
)
def test_r2_follows_the_paper(loss, formula, resample):
    X, y = make_friedman1(200, random_state=0)
    model = AdaBoostRegressor(None, 12, learning_rate=0.8, loss=loss, resample=resample)
    model.set_params(random_state=0).fit(X, y)
    predictions = np.array([member.predict(X) for member in model.estimators_])
    weight, alphas = np.ones(len(y)), []
    for distance in np.abs(predictions - y):
        losses = formula(distance / distance.max())
        error = np.average(losses, weights=weight)
        beta = error / (1 - error)
        alphas.append(0.8 * np.log(1 / beta))
        weight *= beta ** (0.8 * (1 - losses))
    assert_allclose(model.estimator_weights_, alphas)
    median = np.quantile(predictions, 0.5, axis=0, weights=alphas, method="inverted_cdf")
    assert_allclose(model.predict(X), median)


def test_r2_is_as_accurate_as_that_of_scikit_learn():
    X, y = make_friedman1(800, noise=1.0, random_state=0)
    ours, theirs = np.array(
        [
            [
                kind(n_estimators=20, random_state=seed)
                .fit(X[:300], y[:300])
                .score(X[300:], y[300:])
                for seed in range(15)
            ]
            for kind in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
        ]
    )
    assert abs(ours.mean() - theirs.mean()) < 3 * np.hypot(ours.std(), theirs.std()) / 15**0.5


def test_r2_sees_a_perfect_fit_through_rounding():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = AdaBoostRegressor(LinearRegression(), random_state=0).fit(X, X @ [0.1, 0.7] + 1e6)
    assert (model.stop_reason_, model.n_estimators_) == ("perfect", 1)


@pytest.mark.parametrize("model", [AdaBoostClassifier(resample=True), AdaBoostRegressor()])
def test_rows_of_weight_zero_might_as_well_be_absent(model):
    X, y = classes(2)
    kept = np.arange(len(y)) % 3 > 0
    model = clone(model).set_params(n_estimators=10, random_state=0)
    expected = clone(model).fit(X[kept], y[kept])
    model.fit(X, np.where(kept, y, 1 - y), kept)
    assert_allclose(model.estimator_errors_, expected.estimator_errors_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AdaBoostClassifier(algorithm="SAMME.R"), "algorithm must be one of"),
        (AdaBoostClassifier(LinearRegression()), "scikit-learn classifier"),
        (AdaBoostClassifier(LogisticRegression), "an instance"),
        (AdaBoostClassifier(learning_rate=0), "learning_rate"),
        (AdaBoostClassifier(max_redraws=-1), "max_redraws"),
        (AdaBoostRegressor(loss="huber"), "loss must be one of"),
        (AdaBoostRegressor(resample="yes"), "resample"),
        (AdaBoostRegressor(n_estimators=0), "n_estimators"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*classes(2))
