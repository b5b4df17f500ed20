"""A parameter that fits must also save, and load with no `trusted`."""

import datetime
import enum
from collections import OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection as splitters
from sklearn.base import clone
from storage.archives import reloaded, rewrite
from support.released_files import LABELS, X, build, output

import committee
from committee import load, save
from committee.storage.values import VALUE_TYPES

Split = namedtuple("Split", "train test")
Choice = enum.StrEnum("Choice", {"SQRT": "sqrt", "BALANCED": "balanced", "LOG": "log_loss"})
Count = enum.IntEnum("Count", "ONE TWO THREE")
ROWS = np.arange(len(X))
SPLITS = [(ROWS[:45], ROWS[45:]), (ROWS[45:], ROWS[:45])]
BIT_GENERATORS = ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"]

FOREST = {
    "categorical_features": [
        X.columns[2:],
        X.columns[2:].array,
        X.columns[2:].values,
        pd.RangeIndex(2, 3),
        pd.CategoricalIndex(["year"]),
        X.dtypes == np.int64,
        pl.Series(["year"]),
        range(2, 3),
        deque([2]),
    ],
    "random_state": [
        *(np.random.Generator(getattr(np.random, name)(1)) for name in BIT_GENERATORS),
        np.random.RandomState(1),
        np.random.RandomState(np.random.PCG64(1)),
        np.uint8(1),
    ],
    "class_weight": [
        OrderedDict(low=2),
        defaultdict(float, low=2),
        MappingProxyType({"low": 2}),
        {np.str_("low"): Decimal(2)},
        Choice.BALANCED,
    ],
    "max_features": [Choice.SQRT, Count.TWO, Fraction(1, 2), np.float32(0.5)],
}
STACK = {
    "cv": [
        SPLITS,
        [Split(*each) for each in SPLITS],
        [(pd.Index(train), range(test[0], test[-1] + 1)) for train, test in SPLITS],
        splitters.PredefinedSplit(ROWS % 2),
        splitters.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        splitters.RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=0),
        splitters.StratifiedShuffleSplit(2, random_state=0),
    ]
}
BOOSTING = {"learning_rate": [Fraction(1, 4)], "loss": [Choice.LOG], "n_estimators": [Count.THREE]}
VOTE = {"weights": [pd.Series([1, 2, 3]), range(1, 4), pd.Series([1, 2, 3], dtype="Int64")]}
KINDS = {"RandomForest": FOREST, "Stacking": STACK, "GradientBoosting": BOOSTING, "Voting": VOTE}
CASES = [
    pytest.param(kind, {name: value}, id=f"{name}={type(value).__name__}")
    for kind, parameters in KINDS.items()
    for name, values in parameters.items()
    for value in values
]


@pytest.mark.parametrize(("kind", "parameters"), CASES)
def test_a_loaded_parameter_means_what_it_meant(kind, parameters, tmp_path):
    model = build(f"{kind}Classifier").set_params(**parameters).fit(X, LABELS)
    copy = reloaded(model, tmp_path)
    np.testing.assert_array_equal(output(copy), output(model))
    refitted = clone(copy).fit(X, LABELS)
    np.testing.assert_array_equal(output(refitted), output(model.fit(X, LABELS)))


@pytest.mark.parametrize(
    "splits",
    [lambda: (each for each in SPLITS), lambda: zip(*SPLITS, strict=True), lambda: iter(SPLITS)],
)
def test_splits_that_the_fit_used_up_do_not_stop_a_save(splits, tmp_path):
    model = build("StackingClassifier").set_params(cv=splits()).fit(X, LABELS)
    np.testing.assert_array_equal(output(reloaded(model, tmp_path)), output(model))


@pytest.mark.parametrize(
    "value",
    [
        # The order in which a set prints differs between processes, so it cannot name the test.
        pytest.param({1, "a", (2, 3)}, id="set"),
        frozenset({1}),
        b"\x00\xff",
        range(9, 0, -2),
        datetime.date(2024, 2, 29),
        Decimal("0.10"),
        np.dtype(np.float32),
        np.dtype(object),
        np.dtype([("a", "<i2"), ("b", "<U3")]),
    ],
    ids=repr,
)
def test_a_value_keeps_its_type(value, tmp_path):
    copy = reloaded(committee.BaggingRegressor(max_samples=value), tmp_path).max_samples
    assert (type(copy), copy) == (type(value), value)


def test_a_random_state_keeps_the_variate_that_it_drew_in_advance(tmp_path):
    state = np.random.RandomState(0)
    state.normal()
    copy = reloaded(committee.BaggingRegressor(random_state=state), tmp_path)
    assert copy.random_state.normal(size=3).tolist() == state.normal(size=3).tolist()


def test_a_position_outside_a_generators_buffer_is_refused():
    twister, philox = np.random.MT19937(0).state, np.random.Philox(0).state
    twister["state"]["pos"] = 10**6
    philox["buffer_pos"] = -1
    for state in (twister, philox):
        with pytest.raises(ValueError, match="out of range"):
            VALUE_TYPES["generator"].build(state)


def test_a_huge_range_is_refused(tmp_path):
    save(committee.BaggingRegressor(max_samples=range(3)), path := tmp_path / "model")
    rewrite(path, lambda manifest: manifest["objects"][0].update(arguments=[0, 2**40, 1]))
    with pytest.raises(ValueError, match="objects"):
        load(path)
