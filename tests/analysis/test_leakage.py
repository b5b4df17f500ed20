"""No held-out result may rest on rows that the model has seen, or skip the rows that weigh most."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.estimators import NAMES, build

import committee as c
from committee import analysis
from committee.analysis.arguments import read_arguments
from committee.core.leakage import has_seen
from committee.reporting.page import report


def smooth(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 2 * X[:, 0] + rng.normal(size=n_rows)


def with_heavy_rows(n_rows, seed):
    """A tenth of the rows have most of the weight, more noise, and a column of their own."""
    X, y = smooth(n_rows, seed)
    rng = np.random.default_rng([seed, 1])
    is_heavy = rng.random(n_rows) < 0.1
    y = y + is_heavy * (6 * X[:, 1] + 4 * rng.normal(size=n_rows))
    return np.column_stack([X, is_heavy]), y, np.where(is_heavy, 100.0, 1.0)


def sees(model, X, y, sample_weight=None):
    return has_seen(model, read_arguments(model, X, y, sample_weight)[1])


def booster():
    return c.GradientBoostingRegressor(n_estimators=20, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        c.RandomForestRegressor(60),
        c.ExtraTreesRegressor(60, bootstrap=True),
        c.BaggingRegressor(n_estimators=60, bootstrap=False, max_samples=0.5),
        booster(),
        c.AdaBoostRegressor(n_estimators=5),
        c.StackingRegressor([("ridge", Ridge()), ("forest", c.RandomForestRegressor(5))]),
        c.VotingRegressor([("ridge", Ridge()), ("forest", c.RandomForestRegressor(5))]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_intervals_cover_their_share_of_the_weight(model):
    covered = []
    for seed in range(3):
        X, y, weight = with_heavy_rows(1000, seed)
        X_new, y_new, weight_new = with_heavy_rows(4000, seed + 10)
        fitted = clone(model).set_params(random_state=seed).fit(X, y, weight)
        found = analysis.conformal(fitted, X, y, sample_weight=weight)
        lower, upper = found.intervals(X_new, 0.8).T
        covered.append(np.average((lower <= y_new) & (y_new <= upper), weights=weight_new))
    # Some 300 heavy rows set the limits, which gives a standard error of 0.025.
    assert np.mean(covered) == pytest.approx(0.8, abs=0.075)


def test_heavy_rows_are_scored_out_of_bag_and_the_model_stays_the_same():
    X, y, weight = with_heavy_rows(2000, 0)
    X_new, y_new, weight_new = with_heavy_rows(8000, 1)
    plain = c.RandomForestRegressor(40, random_state=0).fit(X, y, weight)
    scored = clone(plain).set_params(oob_score=True, n_jobs=1).fit(X, y, weight)

    assert_array_equal(scored.predict(X_new), plain.predict(X_new))
    assert np.isfinite(scored.oob_prediction_).all()
    assert scored.oob_score_ == pytest.approx(plain.score(X_new, y_new, weight_new), abs=0.1)
    view, data = read_arguments(plain, X, y)
    assert_allclose(
        view.out_of_bag_predictor(data).predict(data.table)[:, 0], scored.oob_prediction_
    )
    importance = analysis.permutation_importance(plain, X, y, 2, sample_weight=weight)["importance"]
    assert importance.argmax() == 1
    assert importance.iloc[2] < 0.1 * importance.iloc[1]


@pytest.mark.parametrize(
    "options", [{"class_weight": "balanced"}, {"bootstrap": "balanced", "max_samples": 2000}]
)
def test_a_rare_class_is_scored_out_of_bag(options):
    def rare(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(n_rows) < 0.04
        return rng.normal(size=(n_rows, 3)) + 1.5 * y[:, None], y

    model = c.RandomForestClassifier(40, oob_score=balanced_accuracy_score, random_state=0)
    model.set_params(**options).fit(*rare(2000, 0))
    X_new, y_new = rare(8000, 1)
    expected = balanced_accuracy_score(y_new, model.predict(X_new))
    assert model.oob_score_ == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize(
    "metric", [mean_absolute_error, lambda y_true, y_pred: np.abs(y_true - y_pred).mean()]
)
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_metric_of_the_user_is_weighted(metric, scale):
    X, y, weight = with_heavy_rows(400, 0)
    model = c.RandomForestRegressor(30, oob_score=metric, random_state=0).fit(X, y, scale * weight)
    expected = mean_absolute_error(y, model.oob_prediction_, sample_weight=weight)
    assert model.oob_score_ == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("n_copies", [2, 8])
def test_a_row_is_not_out_of_a_bag_that_holds_its_copy(n_copies, has_groups):
    X, noise = smooth(200, 0)[0], smooth(200, 1)[1]
    X, y = np.tile(X, (n_copies, 1)), np.tile(noise, n_copies)
    groups = np.arange(len(y)) if has_groups else None
    model = c.RandomForestRegressor(80, oob_score=True, random_state=0).fit(X, y, groups=groups)

    assert -0.5 < model.oob_score_ < 0.05
    assert r2_score(y, model.oob_prediction_) == pytest.approx(model.oob_score_)
    assert analysis.conformal(model, X, y).errors.limit(0.9) > 1.5 * noise.std()
    assert analysis.permutation_importance(model, X, y, 1)["importance"].max() < 0.1 * noise.std()


def test_bootstrap_estimates_draw_copies_together():
    X, coin = np.tile(smooth(200, 0)[0], (4, 1)), np.tile(smooth(200, 1)[1] > 0, 4)
    tree = c.DecisionTreeClassifier()
    assert analysis.bootstrap_error(tree, X, coin, 20).out_of_bag == pytest.approx(0.5, abs=0.08)
    assert analysis.bias_variance(tree, X, coin, 20).error == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("Committee")])
def test_every_model_knows_its_training_rows(name, tmp_path):
    X, y = smooth(240, 0)
    X = pd.DataFrame(X, columns=list("abc"))
    # Both halves then have the same labels in the same order.
    y = np.arange(240) // 80 if name.endswith("Classifier") else np.repeat(y[::2], 2)
    c.save(build(name).fit(X[::2], y[::2]), tmp_path / "model")
    model = c.load(tmp_path / "model")

    assert sees(model, X[::2], y[::2])
    assert sees(model, X[::2][::-1][list("cba")], y[::2][::-1])
    assert sees(model, X[:60], y[:60])
    assert not sees(model, X[1::2], y[1::2])


def test_training_rows_are_refused_for_calibration_and_noticed_in_pruning():
    X, y = smooth(6000, 0)
    model = booster().fit(X[:5000], y[:5000])
    assert len(model.fingerprints_[0].hashes) <= 1024
    with pytest.raises(ValueError, match="needs new rows"):
        analysis.conformal(model, X[4800:], y[4800:], cv="prefit")
    with pytest.warns(UserWarning, match="fitted on"):
        analysis.prune(model, X[:300], y[:300])
    assert analysis.conformal(model, X[5000:], y[5000:], cv="prefit").source == "new rows"


def test_rows_of_weight_zero_are_not_training_rows_and_those_of_a_warm_start_are():
    X, y = smooth(300, 0)
    model = c.RandomForestRegressor(2, warm_start=True).fit(X[:200], y[:200], np.arange(200) < 100)
    model.set_params(n_estimators=3).fit(X[200:], y[200:])
    thirds = [sees(model, X[rows], y[rows]) for rows in np.split(np.arange(300), 3)]
    assert thirds == [True, False, True]


def test_training_rows_are_known_in_a_table_of_copies():
    X, y = smooth(600, 0)
    model = c.DecisionStumpRegressor().fit(np.tile(X[:500], (6, 1)), np.tile(y[:500], 6))
    assert sees(model, X[:100], y[:100])
    assert not sees(model, X[500:], y[500:])


@pytest.mark.parametrize("n_levels", [2, 5, 12, 40])
@pytest.mark.parametrize(("n_rows", "n_new"), [(300, 300), (5000, 100), (200, 3000)])
def test_real_repeats_are_not_taken_for_training_rows(n_levels, n_rows, n_new):
    rng = np.random.default_rng(0)
    X = rng.integers(n_levels, size=(n_rows + n_new, 3))
    y = rng.random(len(X)) < 0.3
    model = c.DecisionStumpClassifier().fit(X[:n_rows], y[:n_rows])
    assert not sees(model, X[n_rows:], y[n_rows:])
    assert sees(model, X[:n_rows], y[:n_rows])


def test_other_rows_with_the_same_labels_are_not_predicted_from_the_bags_or_folds():
    y = np.repeat([0, 1], 100)
    X = smooth(200, 0)[0] + y[:, None]
    forest = c.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    assert not analysis.permutation_importance(forest, X[1::2], y[1::2]).attrs["out_of_bag"]
    stack = c.StackingClassifier([("stump", c.DecisionStumpClassifier())]).fit(X[::2], y[::2])
    view, data = read_arguments(stack, X[1::2], y[1::2])
    assert view.held_out_predictions(data) is None


@pytest.mark.parametrize(
    "around",
    [
        lambda member: c.VotingRegressor([("frozen", FrozenEstimator(member))]),
        lambda member: c.StackingRegressor([("fitted", member)], cv="prefit"),
        lambda member: c.StackingRegressor(
            [("bag", c.BaggingRegressor(make_pipeline(FrozenEstimator(member)), 2))]
        ),
    ],
)
def test_a_fitted_member_cannot_be_tested_on_its_own_rows(around):
    X, y = smooth(200, 0)
    model = around(booster().fit(X, y)).fit(X, y)
    for cv in (None, 3, "prefit"):
        with pytest.raises(ValueError, match="fitted on"):
            analysis.conformal(model, X, y, cv=cv)
    for resample in (analysis.bootstrap_error, analysis.bias_variance):
        with pytest.raises(ValueError, match="frozen or prefit"):
            resample(model, X, y)


def test_frozen_members_are_fine_on_other_rows():
    X, y = smooth(200, 0)
    vote = c.VotingRegressor([("frozen", FrozenEstimator(booster().fit(*smooth(200, 1))))])
    for cv in (3, "prefit"):
        analysis.conformal(vote.fit(X, y), X, y, cv=cv)
    analysis.bias_variance(
        make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge()), X, y, 4
    )
    with pytest.warns(UserWarning, match="not known"):
        analysis.bias_variance(FrozenEstimator(Ridge().fit(X, y)), X, y, 4)


def test_a_bag_of_a_frozen_member_has_no_rows_out_of_bag():
    X, y = smooth(200, 0)
    with pytest.raises(ValueError, match="frozen or prefit"):
        c.BaggingRegressor(FrozenEstimator(booster().fit(X, y)), oob_score=True).fit(X, y)


def test_a_bag_takes_the_weights_that_its_member_requests():
    X, y, weight = with_heavy_rows(100, 0)
    with config_context(enable_metadata_routing=True):
        bag = c.BaggingRegressor(Ridge().set_fit_request(sample_weight=True), 3, random_state=0)
        bag.set_score_request(sample_weight=False)
        folds = [(np.arange(100), np.arange(100))]
        result = cross_validate(bag, X, y, params={"sample_weight": weight}, cv=folds)
        assert result["test_score"][0] == bag.fit(X, y, weight).score(X, y)


class WeightSpy(Ridge):
    def fit(self, X, y, sample_weight=None):
        self.given_ = (len(X), sample_weight)
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_member_that_declines_weights_gets_none(bootstrap):
    X, y, weight = with_heavy_rows(100, 0)
    with config_context(enable_metadata_routing=True):
        member = WeightSpy().set_fit_request(sample_weight=False)
        bag = c.BaggingRegressor(member, 2, bootstrap=bootstrap).fit(X, y, weight)
    assert [each.given_ for each in bag] == [(100, None)] * 2


def test_a_member_gets_the_weights_that_it_requests_by_an_alias():
    X, y = smooth(100, 0)
    with config_context(enable_metadata_routing=True):
        member = WeightSpy().set_fit_request(sample_weight="own")
        bag = c.BaggingRegressor(member, 1).fit(X, y, own=np.arange(100.0))
    assert_array_equal(bag[0].given_[1], bag.estimators_samples_[0])


def test_the_report_notices_the_training_rows_of_a_booster(tmp_path):
    X, y = smooth(100, 0)
    page = report(booster().fit(X, y), X[::-1], y[::-1], tmp_path / "report.html")
    assert "rows that the model was fitted on" in page.read_text("utf-8")
