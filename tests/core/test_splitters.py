from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from committee.core.splitters import make_folds, shuffled_folds
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target

SORTED = Target.of_labels(np.repeat([0, 1, 2], [70, 28, 2]))
SORTED_ROWS = Dataset(Table.unshared(np.zeros((100, 1))), SORTED)


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_shuffled_stratified_and_cover_each_row_once(seed):
    folds = make_folds(None, SORTED_ROWS, seed)
    assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), np.arange(100))
    counts = np.array([np.bincount(SORTED.values[fold.test], minlength=3) for fold in folds])
    assert np.ptp(counts, axis=0).max() == 1
    assert_array_equal(np.setdiff1d(np.arange(100), folds[0].test), folds[0].train)
    assert set(folds[0].test) != set(make_folds(None, SORTED_ROWS, 9)[0].test)


def test_a_holdout_takes_its_share_of_each_class():
    (fold,) = make_folds(0.3, SORTED_ROWS, 0)
    assert len(fold.test) == 30
    assert np.abs(np.bincount(SORTED.values[fold.test], minlength=3) - [21, 8.4, 0.6]).max() < 1


@pytest.mark.parametrize("cv", [4, 0.25])
def test_groups_stay_whole(cv):
    groups = np.random.default_rng(0).choice(list("abcdefghijkl"), 100)
    for train, test in make_folds(cv, replace(SORTED_ROWS, groups=groups), 0):
        assert len(set(groups[test]) - set(groups[train])) == len(set(groups[test])) == 3


def test_a_tiny_table_gets_fewer_folds():
    assert len(shuffled_folds(5, Target.of_numbers([1, 2, 3]), None, 0)) == 3


@pytest.mark.parametrize("cv", [1, 0.0, 1.0, True, "kfold", [], [([0], [])]])
def test_bad_cv(cv):
    with pytest.raises(ValueError, match="cv"):
        make_folds(cv, SORTED_ROWS, 0)
