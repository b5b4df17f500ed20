import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from committee import RandomForestRegressor, StackingClassifier, StackingRegressor

IRIS, CODES = load_iris(return_X_y=True)
LABELS = np.array(["ash", "elm", "oak"])[CODES]
CLASSIFIERS = [
    ("svm", SVC()),
    ("bayes", GaussianNB()),
    ("tree", DecisionTreeClassifier(random_state=0)),
]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * RNG.normal(size=120)
REGRESSORS = [("line", Ridge()), ("near", KNeighborsRegressor(3))]
FOLDS = KFold(3, shuffle=True, random_state=0)


def predictions(members, rows):
    return np.column_stack([member.predict(rows) for member in members])


def fitted(rows):
    return [clone(member).fit(X[rows], Y[rows]) for _, member in REGRESSORS]


@pytest.mark.parametrize("first_row", [0, 50], ids=["three classes", "two"])
@pytest.mark.parametrize("stack_method", ["auto", "predict"])
@pytest.mark.parametrize("passthrough", [False, True])
def test_it_matches_scikit_learn(first_row, stack_method, passthrough):
    X, y, weight = IRIS[first_row:], LABELS[first_row:], 1.0 + np.arange(first_row, 150) % 3
    options = {"cv": FOLDS, "stack_method": stack_method, "passthrough": passthrough}
    ours, theirs = (
        stack(CLASSIFIERS, RidgeClassifier(), **options).fit(X, y, sample_weight=weight)
        for stack in (StackingClassifier, ensemble.StackingClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert not hasattr(ours, "predict_proba")


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)]
)
@pytest.mark.parametrize("refit", [True, False])
def test_any_splitter_with_members_refitted_or_averaged(cv, refit):
    splits = list(cv.split(X))
    held = np.vstack([predictions(fitted(train), X[test]) for train, test in splits])
    final_estimator = LinearRegression().fit(held, np.concatenate([Y[test] for _, test in splits]))
    parts = [slice(None)] if refit else [train for train, _ in splits]
    expected = final_estimator.predict(
        np.mean([predictions(fitted(rows), X) for rows in parts], axis=0)
    )
    stack = StackingRegressor(REGRESSORS, LinearRegression(), cv=cv, refit=refit).fit(X, Y)
    assert_allclose(stack.predict(X), expected)


def test_a_holdout_is_prefit_members_and_the_other_rows():
    stack = StackingRegressor(REGRESSORS, cv=0.3).fit(X, Y)
    held = stack.out_of_fold_.rows
    members = list(zip(dict(REGRESSORS), fitted(np.setdiff1d(np.arange(120), held)), strict=True))
    by_hand = StackingRegressor(members, cv="prefit").fit(X[held], Y[held])
    assert len(held) == 36
    assert_allclose(stack.predict(X), by_hand.predict(X))
    assert_allclose(stack.leaderboard()["rmse"], by_hand.leaderboard()["rmse"])


@pytest.mark.parametrize("cv", [None, 0.3, GroupKFold(3)])
@pytest.mark.parametrize("routing", [False, True])
def test_no_group_leaks_at_any_level(cv, routing):
    groups = np.tile(np.arange(40), 3)
    inner = StackingRegressor([("memory", KNeighborsRegressor(1))])
    stack = StackingRegressor([("memory", KNeighborsRegressor(1)), ("inner", inner)], cv=cv)
    with config_context(enable_metadata_routing=routing):
        stack.fit(X[groups], Y[groups], groups=groups)
    for level in (stack, stack.named_estimators_.inner):
        record = level.out_of_fold_
        assert (record.answers[0] != record.target.values).all()


def test_groups_reach_a_members_own_search():
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1]}, cv=GroupKFold(2))
    groups = np.tile(np.arange(40), 3)
    stack = StackingRegressor([("search", search)]).fit(X[groups], Y[groups], groups=groups)
    assert stack.estimators_[0].best_score_ < 0.9


def test_routed_groups_and_weights_reach_the_stack_in_cross_validation():
    groups, weight = np.arange(120) // 4, 1.0 + np.arange(120) % 3
    with config_context(enable_metadata_routing=True):
        member = Ridge(20).set_fit_request(sample_weight="trust")
        stack = StackingRegressor([("line", member)], cv=GroupKFold(2))
        params = {"groups": groups, "trust": weight}
        results = cross_validate(
            stack, X, Y, cv=GroupKFold(2), params=params, return_estimator=True
        )
    train, _ = next(GroupKFold(2).split(X, Y, groups))
    expected = Ridge(20).fit(X[train], Y[train], weight[train])
    assert_allclose(results["estimator"][0].estimators_[0].coef_, expected.coef_)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("kept", [slice(49, 150), slice(49, 100)], ids=["of three", "of two"])
def test_a_class_missing_from_a_fold_shifts_no_other(refit, kept):
    X, y = IRIS[kept], LABELS[kept]
    members = [*CLASSIFIERS, ("codes", Ridge())]
    stack = StackingClassifier(members, refit=refit).fit(X, y)
    assert stack.classes_[0] == "ash"
    assert stack.score(X[1:], y[1:]) > 0.9
    assert_allclose(stack.predict_proba(X).sum(axis=1), 1)


def test_the_leaderboard_scores_the_final_estimator_on_rows_that_it_did_not_see():
    memory = KNeighborsRegressor(1)
    stack = StackingRegressor(REGRESSORS, memory, cv=FOLDS).fit(X, Y)
    held = [cross_val_predict(member, X, Y, cv=FOLDS) for _, member in REGRESSORS]
    held.append(cross_val_predict(memory, np.column_stack(held), Y, cv=FOLDS))
    assert_allclose(
        stack.leaderboard()["rmse"], [root_mean_squared_error(Y, each) for each in held]
    )


def test_a_classifiers_leaderboard():
    board = StackingClassifier(CLASSIFIERS, cv=FOLDS).fit(IRIS, LABELS).leaderboard()
    held = cross_val_predict(GaussianNB(), IRIS, LABELS, cv=FOLDS, method="predict_proba")
    assert board.loc["bayes", "log_loss"] == pytest.approx(log_loss(LABELS, held))
    assert board.loc["bayes", "accuracy"] == np.mean(held.argmax(axis=1) == CODES)
    assert np.isnan(board.loc["svm", "log_loss"])


def test_a_time_series_final_estimator_is_scored_on_later_rows_only():
    record = StackingRegressor(REGRESSORS, cv=TimeSeriesSplit(3)).fit(X, Y).out_of_fold_
    spans = [(record.rows[train].max(), record.rows[test].min()) for train, test in record.splits()]
    assert spans == [(59, 60), (89, 90)]


@pytest.mark.parametrize("passthrough", [False, True])
def test_another_final_estimator_needs_no_member_fitted_again(passthrough):
    stack = StackingRegressor(REGRESSORS, passthrough=passthrough).fit(X, Y)
    before = stack.predict(X)
    other = stack.with_final_estimator(Ridge(3), X if passthrough else None)
    assert other.estimators_[0] is stack.estimators_[0]
    assert_allclose(other.predict(X), clone(other).fit(X, Y).predict(X))
    assert_array_equal(stack.predict(X), before)
    if passthrough:
        with pytest.raises(ValueError, match="pass the X given to fit"):
            stack.leaderboard()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_pass_through_by_name(frame):
    soil = np.random.default_rng(1).choice(["clay", "sand"], 120).tolist()
    columns = {"soil": soil, "area": X[:, 0]}
    y = X[:, 0] + 5 * (np.array(soil) == "sand")
    member = make_pipeline(make_column_transformer(("passthrough", ["area"])), LinearRegression())
    steps = [(OneHotEncoder(), ["soil"]), ("passthrough", ["area"])]
    final_estimator = make_pipeline(make_column_transformer(*steps), LinearRegression())
    stack = StackingRegressor([("area", member)], final_estimator, passthrough=True).fit(
        frame(columns), y
    )
    assert_allclose(stack.predict(frame(dict(reversed(columns.items())))), y, atol=1e-9)
    assert stack.with_final_estimator(None, frame(columns)).score(frame(columns), y) > 0.8


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_seed_decides_whatever_runs_the_fits(backend):
    stack = StackingRegressor([("a", ExtraTreeRegressor()), ("b", ExtraTreeRegressor())], n_jobs=1)
    expected = stack.fit(X, Y).transform(X + 0.3)
    with joblib.parallel_config(backend):
        copy = pickle.loads(pickle.dumps(stack.set_params(n_jobs=2).fit(X, Y)))
    assert_array_equal(copy.transform(X + 0.3), expected)
    assert (expected[:, 0] != expected[:, 1]).any()


def test_our_members_predict_as_if_fitted_to_each_fold_alone():
    frame = pd.DataFrame({"soil": np.where(X[:, 1] > 0, "clay", "sand"), "area": X[:, 0]})
    forest = RandomForestRegressor(5, random_state=0)
    stack = StackingRegressor([("forest", forest)], cv=FOLDS).fit(frame, Y)
    expected = cross_val_predict(forest, frame, Y, cv=FOLDS)
    assert_array_equal(stack.out_of_fold_.answers[0][:, 0], expected)


def test_rows_of_weight_zero_are_ignored():
    weight = 1.0 * (np.arange(120) % 3 > 0)
    stack = StackingRegressor([("a", Ridge()), ("b", Ridge(50))])
    expected = stack.fit(X, Y, weight).predict(X)
    assert_allclose(stack.fit(X, np.where(weight, Y, 1e6), weight).predict(X), expected)


def test_weights_are_never_dropped():
    with pytest.raises(TypeError, match="KNeighborsRegressor does not support sample weights"):
        StackingRegressor(REGRESSORS).fit(X, Y, np.ones(120))


def test_the_default_final_estimator_refuses_pairwise_scores():
    members = [("svm", SVC(decision_function_shape="ovo"))]
    y = np.arange(120) % 4
    with pytest.raises(ValueError, match="'svm' gives 6"):
        StackingClassifier(members).fit(X, y)
    assert StackingClassifier(members, LogisticRegression()).fit(X, y).transform(X).shape == (
        120,
        6,
    )


def test_levels_that_pass_columns_through_may_share_their_members_names():
    values = np.random.default_rng(0).normal(size=(60, 2))
    frame, y = pd.DataFrame(values, columns=["a", "b"]), values[:, 0] ** 2
    upper = StackingRegressor([("line", Ridge())], passthrough=True)
    stack = StackingRegressor([("line", Ridge())], upper, passthrough=True)
    expected = stack.fit(values, y).predict(values)
    np.testing.assert_allclose(stack.fit(frame, y).predict(frame), expected)
    upper = stack.final_estimator_
    assert list(upper.transform(stack.transform(frame))) == upper.get_feature_names_out().tolist()


def test_a_fold_without_weight_is_named_as_the_cause():
    X = np.arange(20.0)[:, None]
    with pytest.raises(ValueError, match="A fold has no row of positive sample_weight"):
        StackingRegressor([("line", Ridge())], cv=KFold(2)).fit(X, X[:, 0], X[:, 0] < 10)
