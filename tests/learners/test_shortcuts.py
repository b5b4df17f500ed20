import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from committee import AdaBoostRegressor, BaggingRegressor
from committee.learners.external.shortcuts import ARRAY_ESTIMATORS

ARRAY = np.random.default_rng(0).normal(size=(100, 3))
FRAME, Y = pd.DataFrame(ARRAY, columns=["a", "b", "c"]), ARRAY.sum(axis=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [BaggingRegressor, AdaBoostRegressor])
def test_a_frame_of_numbers_is_read_once_and_still_by_name(kind):
    model = kind(make_pipeline(StandardScaler(), Ridge()), n_estimators=3, random_state=0)
    expected = model.fit(ARRAY, Y).predict(ARRAY)
    assert_allclose(model.fit(FRAME, Y).predict(FRAME[["c", "a", "b"]]), expected)
    assert not hasattr(model[0], "feature_names_in_")


def test_members_that_may_need_the_frame_get_it():
    picker = make_pipeline(make_column_transformer((StandardScaler(), ["b"])), Ridge())
    assert list(BaggingRegressor(picker, 2).fit(FRAME, Y)[0].feature_names_in_) == list(FRAME)
    with pytest.raises(ValueError, match="could not convert string"):
        BaggingRegressor(Ridge(), 2).fit(FRAME.assign(soil="clay"), Y)


@pytest.mark.parametrize("module", ARRAY_ESTIMATORS)
def test_the_listed_estimators_are_public(module):
    removed_in_1_10 = {"PassiveAggressiveClassifier", "PassiveAggressiveRegressor"}
    assert ARRAY_ESTIMATORS[module] - removed_in_1_10 <= set(import_module(module).__all__)


def test_a_subclass_gets_the_frame_even_under_the_name_of_its_base():
    subclass = type("Ridge", (Ridge,), {"__module__": Ridge.__module__})
    assert list(BaggingRegressor(subclass(), 1).fit(FRAME, Y)[0].feature_names_in_) == list(FRAME)


def test_recognising_a_member_imports_no_other_estimators():
    script = """
import sys, pandas as pd
from sklearn.naive_bayes import GaussianNB
from committee import BaggingClassifier
X = pd.DataFrame({"area": [1.0, 2.0, 3.0, 4.0]})
BaggingClassifier(GaussianNB(), 2, bootstrap=False).fit(X, [0, 0, 1, 1]).predict(X)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn.linear_model", "sklearn.svm", "sklearn.tree"}.intersection(loaded)


def test_trees_predict_and_raise_as_they_do_alone():
    model = BaggingRegressor(DecisionTreeRegressor(), 1, random_state=0).fit(ARRAY, Y)
    for X in ARRAY, np.asfortranarray(ARRAY), ARRAY[::-2], np.where(ARRAY > 1, np.nan, ARRAY):
        assert_array_equal(model.predict(X), model[0].predict(X))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(ARRAY * np.inf)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_members_compute_as_they_do_on_the_frame(dtype):
    X, member = (FRAME * 9).round().astype(dtype), make_pipeline(StandardScaler(), Ridge())
    model = BaggingRegressor(member, 2, bootstrap=False).fit(X, Y)
    assert_allclose(model.predict(X), member.fit(X, Y).predict(X), rtol=1e-10)


def test_a_member_that_scales_in_place_does_not_reach_the_others():
    X = (FRAME * 9).astype(np.int64)
    found, expected = (
        BaggingRegressor(make_pipeline(StandardScaler(copy=copy), Ridge()), random_state=0)
        .fit(X, Y)
        .predict(X)
        for copy in (False, True)
    )
    assert_allclose(found, expected)


@pytest.mark.skipif(
    not hasattr(DecisionTreeRegressor(), "categorical_features"), reason="new in scikit-learn 1.10"
)
def test_a_tree_keeps_its_categories():
    ids = 2.0**30 + np.arange(100) % 4  # all one float32
    for X, chosen in (pd.DataFrame({"id": ids}), ["id"]), (ids[:, None], [0]):
        model = BaggingRegressor(DecisionTreeRegressor(categorical_features=chosen), 1)
        assert_array_equal(model.set_params(bootstrap=False).fit(X, ids % 2).predict(X), ids % 2)
