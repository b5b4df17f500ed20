import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from committee import BaggingClassifier, BaggingRegressor, DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

X, LABELS = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
VALUES = X[:, 0] + np.sin(3 * X[:, 1])
MODES = [
    {},
    {"max_samples": 1.5},
    {"max_samples": 0.6, "bootstrap": False},
    {"max_samples": 70, "max_features": 3},
    {"max_features": 0.9, "bootstrap_features": True},
]


def refitted(model, y):
    """Each member's rows and columns, with a member fitted to a plain copy of them."""
    for rows, columns in zip(model.estimators_samples_, model.estimators_features_, strict=True):
        yield rows, columns, clone(model.estimator).fit(X[np.ix_(rows, columns)], y[rows])


def mean_out_of_bag(outputs, bags):
    outputs = np.array(outputs)
    for output, rows in zip(outputs, bags, strict=True):
        output[rows] = np.nan
    return np.ma.masked_invalid(outputs).mean(axis=0).filled(np.nan)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("member", [Ridge(), KNeighborsRegressor(1)])
def test_regression_is_the_mean_of_members_fitted_to_the_stated_draws(member, mode):
    model = BaggingRegressor(member, 4, oob_score=True, random_state=0, **mode).fit(X, VALUES)
    outputs = [each.predict(X[:, columns]) for _, columns, each in refitted(model, VALUES)]
    assert_allclose(model.predict(X), np.mean(outputs, axis=0))

    expected = mean_out_of_bag(outputs, model.estimators_samples_)
    scored = ~np.isnan(expected)
    assert 0 < scored.sum() < len(X)
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(r2_score(VALUES[scored], expected[scored]))


@pytest.mark.parametrize("mode", [*MODES, {"bootstrap": "balanced"}])
@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("member", [GaussianNB(), DecisionTreeClassifier(max_depth=3)])
def test_votes_and_out_of_bag_votes(member, voting, mode):
    model = BaggingClassifier(member, 5, voting=voting, oob_score=True, random_state=0, **mode)
    model.fit(X, np.array(["ash", "elm", "oak"])[LABELS])
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    outputs = [each.predict_proba(X[:, columns]) for each, columns in pairs]
    if voting == "hard":
        outputs = [np.eye(3)[each.argmax(axis=1)] for each in outputs]
    assert_allclose(model.predict_proba(X), np.mean(outputs, axis=0))

    expected = mean_out_of_bag(outputs, model.estimators_samples_)
    scored = ~np.isnan(expected[:, 0])
    assert_allclose(model.oob_decision_function_, expected)
    likeliest = model.oob_decision_function_[scored].argmax(axis=1)
    assert model.oob_score_ == accuracy_score(LABELS[scored], likeliest)


def test_no_probability_exceeds_one():
    model = BaggingClassifier(n_estimators=100, random_state=0).fit(X, LABELS)
    assert model.predict_proba(X).max() == 1


def test_decision_function_is_the_members_mean():
    model = BaggingClassifier(RidgeClassifier(), 4, max_features=4, random_state=0).fit(X, LABELS)
    scores = [each.decision_function(X[:, columns]) for _, columns, each in refitted(model, LABELS)]
    assert_allclose(model.decision_function(X), np.mean(scores, axis=0))
    assert not hasattr(BaggingClassifier(), "decision_function")


def test_a_pipeline_picks_columns_by_name():
    frame = pd.DataFrame({"area": X[:, 0], "soil": np.where(X[:, 1] > 0, "clay", "sand")})
    y = 3 * frame["area"] + 5 * (frame["soil"] == "sand")
    encode = make_column_transformer((OneHotEncoder(), ["soil"]), ("passthrough", ["area"]))
    model = BaggingRegressor(make_pipeline(encode, LinearRegression()), oob_score=True)
    assert_allclose(model.fit(frame, y).predict(frame), y)
    assert model.oob_score_ == pytest.approx(1)


@pytest.mark.parametrize("mode", [{}, {"bootstrap": "balanced"}, MODES[2]])
def test_groups_keep_the_out_of_bag_score_honest(mode):
    rng = np.random.default_rng(0)
    groups = np.arange(1500) % 300
    twins, coin = rng.normal(size=(300, 4))[groups], rng.integers(2, size=300)[groups]
    twins += rng.normal(scale=1e-3, size=twins.shape)
    model = BaggingClassifier(n_estimators=20, oob_score=True, random_state=0, **mode)
    assert model.fit(twins, coin).oob_score_ > 0.95
    assert model.fit(twins, coin, groups=groups).oob_score_ == pytest.approx(0.5, abs=0.1)


def test_the_out_of_bag_score_is_weighted_or_the_users_own():
    weight = np.arange(150) % 3
    y = np.where(weight > 0, VALUES, 1e9)
    model = BaggingRegressor(n_estimators=40, oob_score=True, random_state=0).fit(X, y, weight)
    predicted = model.oob_prediction_
    assert model.oob_score_ == pytest.approx(r2_score(y, predicted, sample_weight=weight))
    model.set_params(oob_score=mean_absolute_error).fit(X, y, weight)
    assert model.oob_score_ == pytest.approx(np.average(np.abs(y - predicted), weights=weight))


def test_rows_in_every_bag_are_announced():
    with pytest.warns(UserWarning, match="in every bag"):
        BaggingRegressor(n_estimators=2, oob_score=True).fit(X, VALUES)


@pytest.mark.parametrize("member", [None, Ridge()])
def test_a_warm_start_ends_where_one_fit_does(member):
    cold = BaggingRegressor(member, 9, max_features=4, oob_score=True, random_state=0)
    warm = clone(cold).set_params(n_estimators=4, warm_start=True, oob_score=False).fit(X, VALUES)
    warm.set_params(n_estimators=9, oob_score=True).fit(X, VALUES)
    assert_array_equal(warm.predict(X), cold.fit(X, VALUES).predict(X))
    assert_array_equal(warm.estimators_samples_, cold.estimators_samples_)
    assert_allclose(warm.oob_prediction_, cold.oob_prediction_)

    with pytest.raises(ValueError, match="fewer than the 9 members"):
        warm.set_params(n_estimators=8).fit(X, VALUES)
    with pytest.raises(ValueError, match="in the same order"):
        warm.set_params(n_estimators=10).fit(X[::-1], VALUES[::-1])
    warm.set_params(oob_score=False).fit(X[:50], VALUES[:50])
    assert [len(rows) for rows in warm.estimators_samples_] == [150] * 9 + [50]
    assert not hasattr(warm, "oob_score_")
    with pytest.warns(UserWarning, match="adds no members"):
        warm.fit(X, VALUES)


@pytest.mark.parametrize("member", [None, Ridge()])
def test_several_targets(member):
    table, y = make_friedman1(200, random_state=0)
    model = BaggingRegressor(member, 20, oob_score=True, random_state=0)
    model.fit(table, np.column_stack([y, 5 - 2 * y]))
    for predicted in (model.predict(table), model.oob_prediction_):
        assert_allclose(predicted[:, 1], 5 - 2 * predicted[:, 0])


class RecordingRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y, groups=None, tag=None):
        self.y_, self.groups_, self.tag_ = y, groups, tag
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_metadata_reaches_the_members_for_their_own_rows():
    rows = np.arange(150)
    for member in BaggingRegressor(RecordingRegressor()).fit(X, rows, groups=rows // 5).estimators_:
        assert_array_equal(member.groups_, member.y_ // 5)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(RecordingRegressor()).fit(X, rows, tag=-rows)
    with config_context(enable_metadata_routing=True):
        model = BaggingRegressor(RecordingRegressor().set_fit_request(tag="label"))
        for member in model.fit(X, rows, label=-rows).estimators_:
            assert_array_equal(member.tag_, -member.y_)
        with pytest.raises(TypeError, match="unexpected argument"):
            BaggingRegressor().fit(X, rows, label=rows)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BaggingClassifier(bootstrap=False, oob_score=True), "rows that a member leaves out"),
        (BaggingClassifier(bootstrap=False, max_samples=151), "151 of only 150"),
        (BaggingClassifier(max_samples=0), "max_samples"),
        (BaggingClassifier(max_features=7), "max_features"),
        (BaggingClassifier(voting="mean"), "voting"),
        (BaggingClassifier(oob_score="yes"), "oob_score"),
        (BaggingRegressor(bootstrap="balanced"), "bootstrap"),
        (BaggingRegressor(GaussianNB()), "scikit-learn regressor"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, LABELS)


@pytest.mark.parametrize("names", [list("abcdef"), None, "polars"])
def test_a_frames_column_may_be_drawn_twice(names):
    frame = pl.DataFrame(X) if names == "polars" else pd.DataFrame(X, columns=names)
    model = BaggingRegressor(Ridge(), 4, bootstrap_features=True, random_state=0)
    assert_allclose(model.fit(frame, VALUES).predict(frame), model.fit(X, VALUES).predict(X))
