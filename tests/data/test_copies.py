import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from committee.data.copies import copy_codes, row_hashes
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target

GRID = np.array(list(itertools.product(*map(range, (4, 4, 4, 3, 3, 3)))))


def hashes(X):
    return row_hashes(Table.unshared(X))


def copies(X, y):
    target = Target.of_numbers(y) if y.dtype.kind == "f" else Target.of_labels(y)
    return copy_codes(Table.unshared(X), target)


def in_order_of_appearance(labels):
    return pd.factorize(labels)[0]


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.asfortranarray,
        sparse.csr_array,
        sparse.csc_matrix,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_hashes_are_the_same_in_every_container(convert):
    X = np.random.default_rng(0).integers(-2, 3, (60, 5)) / 2
    X[::7, 1] = np.nan
    np.testing.assert_array_equal(hashes(convert(X)), hashes(X))


def test_hashes_are_equal_only_where_rows_are():
    assert len(set(hashes(GRID))) == len(GRID)
    assert len(set(hashes(np.vstack([np.eye(300), -np.eye(300)])))) == 600
    assert len(set(hashes(np.array([[0.0, np.nan], [-0.0, -np.nan]])))) == 1


def test_categories_are_hashed_by_value_and_alike_on_every_machine():
    frame = pd.DataFrame({"a": ["x", "y", None], "b": [1, 2, 3]})
    expected = [11828122806296684984, 8422236642954324287, 12766416754731190479]
    assert row_hashes(Table(Schema.of(frame), frame)).tolist() == expected
    assert hashes(frame[1:]).tolist() == expected[1:]
    assert hashes(pl.from_pandas(frame)).tolist() == expected


@pytest.mark.parametrize(
    "X",
    [["a", "b", "a"], [{"a": 1}, {"a": 2}, {"a": 1}], np.eye(4).reshape(2, 2, 4)[[0, 1, 0]]],
)
def test_rows_that_only_external_members_read_are_hashed(X):
    first, second, third = row_hashes(Table(Schema(None, 0, ()), X))
    assert first == third != second


@pytest.mark.parametrize("seed", range(12))
def test_resampled_rows_are_copies(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(60, 400)
    continuous = rng.normal(size=(n_rows, 1 + seed % 3))
    X = np.hstack([continuous, rng.integers(0, 3, (n_rows, seed % 4))])
    y = rng.normal(size=n_rows) if seed % 2 else rng.integers(0, 3, n_rows)
    rows = rng.integers(0, n_rows, n_rows * rng.choice([1, 2, 12]))
    found = copies(sparse.csr_array(X[rows]) if seed > 8 else X[rows], y[rows])
    np.testing.assert_array_equal(found, in_order_of_appearance(rows))


def test_copies_stay_copies_when_a_few_labels_differ():
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(300), 2)
    y = (rng.random(300) < 0.5)[rows] ^ (rng.random(600) < 0.05)
    np.testing.assert_array_equal(copies(rng.normal(size=(300, 3))[rows], y), rows)


@pytest.mark.parametrize("n_rows", [300, 2000, 20_000])
@pytest.mark.parametrize("noise", [0, 2])
def test_matches_by_chance_are_no_copies(n_rows, noise):
    rng = np.random.default_rng(n_rows)
    X = GRID[rng.integers(0, len(GRID), n_rows)]
    y = X.sum(axis=1) + noise * rng.normal(size=n_rows)
    one_hot = pd.get_dummies(pd.DataFrame(X).astype(str))
    for table, target in itertools.product([X, one_hot, X[:, :2]], [y, y > 7]):
        assert copies(table, target) is None


def test_repeated_measurements_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))[rng.integers(0, 50, 1000)]
    y = X[:, 0] + rng.normal(size=1000)
    assert copies(X, y) is None
    assert copies(X, y > 0) is None


def test_the_levels_of_a_single_column_are_no_copies():
    codes = np.random.default_rng(0).integers(0, 200, 600)
    assert copies(pd.DataFrame({"shop": codes.astype(str)}), codes % 2) is None


def test_a_discrete_table_that_is_written_twice_has_copies():
    found = copies(np.tile(GRID, (2, 1)), np.tile(GRID.sum(axis=1) > 7, 2))
    np.testing.assert_array_equal(found, np.tile(np.arange(len(GRID)), 2))


def test_a_continuous_target_shows_the_copies_among_real_repeats():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 500, 500)
    found = copies(rng.integers(0, 3, (500, 2))[rows], rng.normal(size=500)[rows])
    np.testing.assert_array_equal(found, in_order_of_appearance(rows))


def test_units_join_groups_that_share_a_copy():
    X = np.random.default_rng(0).normal(size=(100, 2))
    target = Target.of_numbers(X[:, 0])
    assert Dataset(Table.unshared(X), target).split_units is None
    rows = np.r_[:95, :5]
    groups = np.arange(100) // 5
    data = Dataset(Table.unshared(X[rows]), target.take(rows), groups=groups)
    np.testing.assert_array_equal(data.split_units, groups % 19)
