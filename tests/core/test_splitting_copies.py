from dataclasses import replace

import numpy as np
import pytest
from sklearn import model_selection

from committee.core.splitters import make_folds, shuffled_folds, validation_split
from committee.core.splitters import tested_rows as rows_tested
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target

SOURCES = {
    "twice": np.tile(np.arange(150), 2),
    "adjacent": np.repeat(np.arange(100), 3),
    "resampled": np.random.default_rng(0).integers(0, 300, 300),
}
PARTITIONS = [
    None,
    3,
    model_selection.KFold(4),
    model_selection.StratifiedKFold(4, shuffle=True, random_state=0),
    model_selection.LeaveOneOut(),
]
OTHERS = [0.3, model_selection.ShuffleSplit(3, random_state=0), model_selection.TimeSeriesSplit(3)]


def dataset(source):
    X = np.random.default_rng(1).normal(size=(300, 3))[source]
    return Dataset(Table.unshared(X), Target.of_labels(X[:, 0] > 0))


def assert_apart(folds, labels):
    assert folds
    for train, test in folds:
        assert len(train)
        assert len(test)
        assert not set(labels[train]) & set(labels[test])


@pytest.fixture(params=SOURCES)
def source(request):
    return SOURCES[request.param]


@pytest.mark.parametrize("cv", PARTITIONS + OTHERS, ids=str)
def test_no_fold_trains_on_a_copy_of_a_test_row(source, cv):
    assert_apart(make_folds(cv, dataset(source), 0), source)


@pytest.mark.parametrize("cv", PARTITIONS, ids=str)
def test_folds_still_test_each_row_once_and_train_on_all_others(source, cv):
    folds = make_folds(cv, dataset(source), 0)
    assert sorted(rows_tested(folds)) == list(range(300))
    assert all(len(train) + len(test) == 300 for train, test in folds)


@pytest.mark.parametrize("n_groups", [6, 280])
@pytest.mark.parametrize("cv", [3, model_selection.GroupKFold(3)], ids=str)
def test_groups_and_copies_both_stay_apart(source, cv, n_groups):
    groups = np.random.default_rng(2).integers(0, n_groups, 300)
    data = replace(dataset(source), groups=groups)
    folds = [*make_folds(cv, data, 0), validation_split(data, 0.2, 0)]
    assert len(folds) == 4
    assert_apart(folds, source)
    assert_apart(folds, groups)


def test_time_still_runs_forward(source):
    folds = make_folds(4, replace(dataset(source), times=np.arange(300)), 0)
    assert_apart(folds, source)
    assert all(train.max() < test.min() for train, test in folds)


def test_early_stopping_holds_out_all_copies_of_a_row(source):
    train, test = validation_split(dataset(source), 0.2, 0)
    assert_apart([(train, test)], source)
    assert len(train) + len(test) == 300


def test_rows_that_the_user_names_are_used_as_given():
    (fold,) = make_folds([(np.arange(200), np.arange(200, 300))], dataset(SOURCES["twice"]), 0)
    assert fold.train.tolist() == list(range(200))


def test_without_copies_each_row_is_dealt_out_alone():
    data = dataset(np.arange(300))
    np.testing.assert_equal(make_folds(5, data, 3), shuffled_folds(5, data.target, None, 3))
