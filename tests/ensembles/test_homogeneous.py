"""What holds for bagging, forests, AdaBoost and LogitBoost alike."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support.estimators import with_raw_probabilities

import committee

NAMES = [
    f"{family}{kind}"
    for family in ("Bagging", "RandomForest", "ExtraTrees", "AdaBoost")
    for kind in ("Classifier", "Regressor")
] + ["LogitBoostClassifier"]


@pytest.fixture(params=NAMES)
def model(request):
    return getattr(committee, request.param)(n_estimators=8, random_state=0)


def table_for(model):
    """Only `signal` matters; the other columns bring missing values and text."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=300), "signal": rng.normal(size=300)})
    X["soil"] = rng.choice(["clay", "sand", "peat"], 300)
    X.loc[::7, "noise"] = np.nan
    y = X["signal"].to_numpy() + 0.3 * rng.normal(size=300)
    return X, np.where(y > 0, "high", "low") if is_classifier(model) else y


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


class StopAfterThree(FitCallback):
    def __init__(self):
        self.outputs = []

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.outputs.append(output(fitted_estimator, X))
        return len(self.outputs) == 3


def test_a_callback_sees_each_round_and_can_stop_the_fit(model):
    with_raw_probabilities(model)  # The calibration is fitted after the last round.
    X, y = table_for(model)
    expected = [output(clone(model).set_params(n_estimators=n).fit(X, y), X) for n in (1, 2, 3, 3)]
    callback = StopAfterThree()
    model.set_callbacks(callback).fit(X, y)
    assert_array_equal(callback.outputs, expected)
    assert_array_equal(output(model, X), expected[-1])
    assert getattr(model, "stop_reason_", "callback") == "callback"


def test_threads_frames_and_pickles_change_no_bit(model, many_cores):
    X, y = table_for(model)
    expected = output(clone(model).set_params(n_jobs=1).fit(X, y), X)
    model.set_params(n_jobs=3).fit(pl.from_pandas(X), y)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X[X.columns[::-1]]), expected)


def test_a_saved_model_is_the_same(model, tmp_path):
    X, y = table_for(model)
    committee.save(model.fit(X, y, 1.0 + X.index % 2), tmp_path / "model")
    loaded = committee.load(tmp_path / "model")
    assert_array_equal(output(loaded, X), output(model, X))
    assert_array_equal(*(getattr(each, "estimators_samples_", 0) for each in (loaded, model)))


def test_it_is_a_sequence_of_its_members(model):
    X, y = table_for(model)
    assert model
    members = list(model.fit(X, y))
    assert len(members) == len(model) == 8
    assert_array_equal(model[-1].predict(X), members[-1].predict(X))


def test_a_second_fit_forgets_the_first(model):
    X, y = table_for(model)
    expected = output(clone(model).fit(X, y), X)
    assert_array_equal(output(model.fit(X[["noise"]][:99], y[:99]).fit(X, y), X), expected)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_it_through_a_search_over_a_pipeline(model, routing):
    X, y = table_for(model)
    weight = 1.0 + np.arange(300) % 4
    expected = output(clone(model).fit(X, y, weight), X)
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), model)
        step = pipeline.steps[-1][0]
        search = GridSearchCV(pipeline, {f"{step}__n_estimators": [8]}, cv=2, error_score="raise")
        search.fit(X, y, **{"sample_weight" if routing else f"{step}__sample_weight": weight})
        assert_allclose(output(search, X), expected)


def test_routed_groups_need_no_request(model):
    X, y = table_for(model)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=GroupKFold(2), params={"groups": X.index // 3})
    assert scores.min() > 0.7


def test_every_kind_of_inspection_finds_the_signal(model):
    X, y = table_for(model)
    model.fit(X, y)
    assert model.feature_importances_.argmax() == 1
    assert permutation_importance(model, X, y, n_repeats=1).importances_mean.argmax() == 1
    curve = partial_dependence(model, X, ["signal"], grid_resolution=3)["average"][0]
    assert np.ptp(curve) > 0.5
    if is_classifier(model):
        assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.8
