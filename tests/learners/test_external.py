import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

from committee import AdaBoostClassifier, BaggingRegressor, RandomForestClassifier
from committee.core.contracts import Draw
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.learners.external.learner import ExternalLearner

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 3)), columns=list("abc"))
Y = X["a"].to_numpy() + RNG.normal(size=90)
LABELS = np.array(["ash", "elm", "oak"])[np.digitize(Y, [-0.5, 0.5])]
COUNTS = RNG.integers(3, size=90)
TABLE = Table(Schema.of(X), X)


def fit(estimator, target, draws, n_threads=1, **options):
    learner = ExternalLearner(estimator, TABLE, n_threads)
    fitted = list(learner.fit_many(target, draws, **options))
    return learner.collect([each.member for each in fitted]), [each.output for each in fitted]


@pytest.mark.parametrize(
    "estimator", [Ridge(9), KNeighborsRegressor(), make_pipeline(StandardScaler(), Ridge(9))]
)
def test_counts_are_repeated_rows(estimator):
    draw = Draw(0, COUNTS, columns=np.array([2, 0]))
    members, (out_of_bag,) = fit(estimator, Target.of_numbers(Y), [draw], out_of_bag=True)
    rows, subset = np.repeat(np.arange(90), COUNTS), X[["c", "a"]]
    expected = clone(estimator).fit(subset.iloc[rows], Y[rows]).predict(subset)[:, None]
    assert_allclose(next(members.outputs(TABLE)), expected)
    assert_allclose(out_of_bag, expected[COUNTS == 0])
    assert members[0].n_features_in_ == 2


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_end_of_a_pipeline(routing):
    weight = 1.0 + COUNTS
    with config_context(enable_metadata_routing=routing):
        ridge = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
        learner = ExternalLearner(make_pipeline(ridge), TABLE, 1)
        fitted = learner.fit_one(Target.of_numbers(Y), Draw(0, weight=weight))
    assert_allclose(fitted.output, Ridge().fit(X, Y, weight).predict(X))


def test_weights_are_never_dropped():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        fit(KNeighborsRegressor(), Target.of_numbers(Y), [Draw(0, weight=1.0 + COUNTS)])


def test_absent_classes_keep_their_columns():
    kept = LABELS != "elm"
    draws = [Draw(0, 1 * kept), Draw(0, 1 * (LABELS == "elm"))]
    two, one = fit(LogisticRegression(), Target.of_labels(LABELS), draws)[0].outputs(TABLE)
    assert_allclose(
        two[:, [0, 2]], LogisticRegression().fit(X[kept], LABELS[kept]).predict_proba(X)
    )
    assert not two[:, 1].any()
    assert (one == [0, 1, 0]).all()


def test_a_member_without_probabilities_votes():
    members, _ = fit(RidgeClassifier(), Target.of_labels(LABELS), [Draw(0)])
    labels = RidgeClassifier().fit(X, LABELS).predict(X)
    assert_array_equal(next(members.outputs(TABLE)), labels[:, None] == np.unique(LABELS))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_nested_seeds_decide_whatever_runs_the_fits(backend):
    estimator, draws = make_pipeline(ExtraTreeRegressor(max_depth=2)), [Draw(1), Draw(2), Draw(1)]
    serial = list(fit(estimator, Target.of_numbers(Y), draws)[0].outputs(TABLE))
    with joblib.parallel_config(backend):
        members, _ = fit(estimator, Target.of_numbers(Y), draws, 2)
    assert_array_equal(list(members.outputs(TABLE)), serial)
    assert_array_equal(serial[0], serial[2])
    assert (serial[0] != serial[1]).any()


def test_liblinear_keeps_its_seed_on_threads(monkeypatch):
    monkeypatch.setattr("committee.learners.external.threads.is_small", lambda table: False)
    svm, target = LinearSVC(dual=True, C=5, tol=1e-2, max_iter=10**5), Target.of_labels(LABELS)
    members, _ = fit(svm, target, [Draw(1)] * 12, 2)
    assert_array_equal([member.coef_ for member in members], [members[0].coef_] * 12)


def test_a_boosted_forests_fraction_is_one_of_the_rows():
    X = np.random.default_rng(0).normal(size=(200, 2))
    booster = AdaBoostClassifier(
        RandomForestClassifier(2, max_depth=2, max_samples=0.5), n_estimators=3
    )
    for forest in booster.fit(X, X.prod(axis=1) > 0):
        assert len(forest.estimators_samples_[0]) in (99, 100)


def test_clones_of_a_pipeline_do_not_write_to_one_frozen_step():
    X = np.random.default_rng(0).normal(size=(60, 3))
    frozen = FrozenEstimator(StandardScaler().fit(X))
    bag = BaggingRegressor(make_pipeline(frozen, Ridge()), 3).fit(X, X[:, 0])
    steps = [member[0] for member in bag.estimators_]
    assert len({id(step) for step in (frozen, *steps)}) == 4
    assert all(step.estimator is frozen.estimator for step in steps)
