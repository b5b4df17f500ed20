"""Every estimator in scikit-learn's own checks, and inside its tools."""

import inspect
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.estimators import NAMES, build, output, with_raw_probabilities

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def expected_failures(model):
    """scikit-learn's bagging, forests and AdaBoost fail the same two checks."""
    resampling = "Bagging", "RandomForest", "AdaBoost", "LogitBoost", "Committee"
    if not type(model).__name__.startswith(resampling):
        return {}
    reason = "Draws and folds of weighted and of repeated rows agree only on average."
    return dict.fromkeys(WEIGHT_CHECKS, reason)


@parametrize_with_checks([build(name) for name in NAMES], expected_failed_checks=expected_failures)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [with_raw_probabilities(build(name)) for name in ("AdaBoostClassifier", "LogitBoostClassifier")]
)
def test_boosters_that_hold_out_no_rows_pass_every_check(estimator, check, monkeypatch):
    if check.func.__name__ in WEIGHT_CHECKS:
        # These tables leave some classes exactly tied, so that rounding would pick the label.
        def predict(model, X):
            return model.classes_[model.predict_proba(X).round(9).argmax(axis=1)]

        monkeypatch.setattr(type(estimator), "predict", predict)
    check(estimator)


@pytest.fixture(params=NAMES)
def model(request):
    return build(request.param)


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def table_for(model, library=pd):
    """Only `signal` matters; the other columns have missing values and strings."""
    rng = np.random.default_rng(0)
    noise, signal = rng.normal(size=(2, 150))
    noise[::7] = np.nan
    soil = rng.choice(["clay", "sand", "peat"], 150).tolist()
    y = np.where(signal > 0, "high", "low") if is_classifier(model) else signal + 2 * (signal > 0)
    return library.DataFrame({"noise": noise, "signal": signal, "soil": soil}), y


def request_weights(model):
    for _, member in getattr(model, "estimators", []):
        request_weights(member)
    return model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_weights_are_passed_through_a_search_and_cross_validation(model, routing, library):
    X, y = table_for(model, library)
    weight = 1.0 + np.arange(150) % 4
    model = request_weights(model) if routing else model
    alone = clone(model).fit(X[75:], y[75:], sample_weight=weight[75:])
    score = alone.score(X[:75], y[:75], sample_weight=weight[:75] if routing else None)
    expected = output(alone.fit(X, y, sample_weight=weight), X)
    pipeline = Pipeline([("first", FunctionTransformer()), ("last", model)])
    params = {"sample_weight" if routing else "last__sample_weight": weight}
    assert cross_val_score(pipeline, X, y, cv=KFold(2), params=params)[0] == pytest.approx(score)
    name, value = min(model.get_params(deep=False).items())
    search = GridSearchCV(pipeline, {f"last__{name}": [value]}, cv=2, error_score="raise")
    assert_allclose(output(search.fit(X, y, **params), X), expected)


# permutation_importance hands the model a polars frame as a bare array.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_inspection_and_calibration_find_the_signal(model, routing, library):
    X, y = table_for(model, library)
    model.fit(X, y)
    assert permutation_importance(model, X, y, n_repeats=1).importances_mean.argmax() == 1
    if library is pd:  # scikit-learn's function takes no polars frame, whatever the model.
        assert np.ptp(partial_dependence(model, X, [1], grid_resolution=3)["average"]) > 0.5
    if is_classifier(model):
        assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.9


def test_the_frame_library_column_order_and_pickling_change_no_bit(model):
    X, y = table_for(model)
    expected = output(clone(model).fit(X, y), X)
    copy = pickle.loads(pickle.dumps(model.fit(*table_for(model, pl))))
    assert_array_equal(output(copy, X[X.columns[::-1]]), expected)
    assert_array_equal(output(copy.fit(X, y), X), expected)
    assert copy.feature_names_in_.tolist() == ["noise", "signal", "soil"]


def test_the_docstring_lists_every_parameter_and_has_an_example(model):
    text = inspect.getdoc(type(model))
    section = re.split(r"^\w[\w ]*\n-+\n", text, flags=re.MULTILINE)[1]
    listed = ", ".join(re.findall(r"^(\w[\w, ]*) : ", section, re.MULTILINE)).split(", ")
    assert sorted(listed) == sorted(model.get_params(deep=False))
    assert "\nExamples\n--------\n>>> " in text
