"""Find the rows that are copies of one another, and tell them from real repeats.

A copy is one observation that was written down twice, as by a join or by resampling. A real
repeat is a second observation with the same values, as is common in a few discrete columns. New
rows repeat in that way too, so a split must be free to separate real repeats.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from committee.data.hashing import Hashes, comparable_numbers, hash_rows
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import NumericMatrix
from committee.engine.runtime.arrays import Floats, Indices, Mask

_N_SCREENING_COLUMNS = 4
_MIN_COPIES = 3  # Fewer may be a coincidence that no estimate of chance foresees.
_MIN_DISTINCT_ROWS = 20  # Fewer are too few to judge by, or to divide into folds.

_N_COLUMN_BLOCKS = 4
_MAX_FALSE_DISCOVERY_RATE = 0.25
# Where chance explains nearly all repeated rows, the others are the errors of its estimate.
_MIN_UNEXPLAINED_SHARE = 1 / 3
# Copies may differ in y, as after a correction, up to this share as often as any two rows do.
_MAX_RELATIVE_DISAGREEMENT = 0.5
# Discrete columns whose rows occur this often on average have shown all their combinations.
_SATURATED_MEAN_COUNT = 8
_SATURATED_RECURRING_SHARE = 0.95

# The values of a continuous column lie on no grid: its usual step is many times its smallest.
_MIN_CONTINUOUS_STEP_RATIO = 10
_MAX_INSPECTED_ROWS = 1000
_MAX_INSPECTED_COLUMNS = 200

# A row is common if it occurs so often, and makes up such a share of the table or of all copies.
_MIN_COMMON_ROW_COUNT = 10
_COMMON_SHARE_OF_ROWS = 0.05
_COMMON_SHARE_OF_COPIES = 0.2

# Independent draws give at least as many triples of equal rows as Poisson counts do. Far fewer
# show that rows were written twice, which says nothing of new rows.
_MIN_SHARE_OF_EXPECTED_TRIPLES = 0.25


def row_hashes(table: Table) -> Hashes:
    """A hash of each row's exact values, whatever the process, machine, container or dtype.

    >>> hashes = row_hashes(Table.unshared([[1, "oak"], [2, "ash"], [1.0, "oak"]]))
    >>> (hashes == hashes[0]).tolist()
    [True, False, True]
    """
    return hash_rows(*comparable_numbers(table))


def copy_codes(table: Table, target: Target) -> Indices | None:
    """A code that each row shares with its copies alone. None if there are no copies.

    >>> X = np.random.default_rng(0).normal(size=(50, 2))[[*range(50), 0, 0, 7]]
    >>> copy_codes(Table.unshared(X), Target.of_numbers(X[:, 0]))[-5:].tolist()
    [48, 49, 0, 0, 7]
    >>> copy_codes(Table.unshared(X > 0), Target.of_labels(X[:, 0] > 0)) is None
    True
    """
    if table.n_rows < _MIN_DISTINCT_ROWS + _MIN_COPIES:
        return None
    schema, numbers = comparable_numbers(table)
    if not _may_repeat(numbers):
        return None
    x_codes = _codes(hash_rows(schema, numbers))
    if not _has_repeats(x_codes):
        return None
    if target.task.is_classification and _is_lookup_table(x_codes, target):
        return None
    y = target.values.reshape(table.n_rows, -1).astype(np.float64)
    y_codes = _codes(hash_rows(Schema.layout_of(y), y))
    xy_codes = _pair_codes(x_codes, y_codes)
    distinct = numbers[_first_rows(x_codes)]
    units = np.arange(table.n_rows)
    if _can_show_copies(schema, distinct, table.n_rows):
        is_copied = _improbable_repeats(_expected_matches(distinct, x_codes), np.bincount(x_codes))
        if is_copied.any() and _agree_on_y(is_copied, x_codes, y_codes, xy_codes):
            units = _merge(units, x_codes, is_copied)
        else:
            units = _whole_table_copies(xy_codes)
    if target.task.is_regression and not _has_repeats(units):
        units = _merge(units, xy_codes, _improbable_ties_in_y(x_codes, y_codes, xy_codes))
    units = _without_common_rows(units)
    return _codes(units) if _has_repeats(units) else None


def _without_common_rows(units: Indices) -> Indices:
    """The units, with one of its own for each occurrence of a common row.

    New data will hold a common row too, such as one of missing values alone. Held out whole, it
    would decide its fold's loss, and nothing that a model learns could lower it.
    """
    counts = np.bincount(units)
    limit = min(
        _COMMON_SHARE_OF_ROWS * len(units), _COMMON_SHARE_OF_COPIES * counts[counts > 1].sum()
    )
    is_common = counts[units] >= max(limit, _MIN_COMMON_ROW_COUNT)
    return np.where(is_common, len(counts) + np.arange(len(units)), units)


def recurring_rows(copies: Indices, groups: Indices | None) -> Mask:
    """The rows that have a copy in another group, if the copies look as sampling would make them.

    Their share is Good and Turing's estimate of how many new rows will repeat one of these.

    >>> recurring_rows(np.array([0, 1, 1, 1, 2, 3]), None).tolist()
    [False, True, True, True, False, False]
    >>> recurring_rows(np.array([0, 1, 2, 0, 1, 2]), None).any().item()
    False
    """
    draws = copies if groups is None else copies[_first_rows(_pair_codes(copies, groups))]
    counts = np.bincount(draws)
    n_pairs = counts @ (counts - 1.0)
    n_triples = counts @ ((counts - 1.0) * (counts - 2.0))
    is_sampled = n_triples * len(draws) >= _MIN_SHARE_OF_EXPECTED_TRIPLES * n_pairs**2
    return (counts[copies] > 1) & is_sampled & (np.gcd.reduce(counts) == 1)


def is_saturated(copies: Indices, groups: Indices | None) -> bool:
    """Whether the rows look like many draws from a short list, so that few new ones will differ.

    >>> draws = np.random.default_rng(0).integers(50, size=1000)
    >>> is_saturated(draws, None), is_saturated(draws[:100], None), is_saturated(draws, draws)
    (True, False, False)
    """
    if len(copies) < _SATURATED_MEAN_COUNT * (copies.max() + 1):
        return False
    return bool(recurring_rows(copies, groups).mean() >= _SATURATED_RECURRING_SHARE)


def _codes(values: Hashes | Indices) -> Indices:
    """The distinct values, numbered from 0 in order of appearance."""
    return pd.factorize(values)[0]


def _pair_codes(first: Indices, second: Indices) -> Indices:
    return _codes(first * (second.max() + 1) + second)


def _first_rows(codes: Indices) -> Indices:
    """The first row of each code, given codes in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _has_repeats(codes: Indices) -> bool:
    return len(codes) - int(np.count_nonzero(np.bincount(codes))) >= _MIN_COPIES


def _merge(units: Indices, codes: Indices, is_merged: Mask) -> Indices:
    """The units, with one new unit for the rows of each code that `is_merged`."""
    return np.where(is_merged[codes], len(units) + codes, units)


def _may_repeat(numbers: NumericMatrix) -> bool:
    """A quick look at a few columns, which shows of most tables that all their rows differ."""
    if sparse.issparse(numbers):
        return True
    step = max(numbers.shape[1] // _N_SCREENING_COLUMNS, 1)
    few = numbers[:, ::step]
    hashes = np.sort(hash_rows(Schema.layout_of(few), few))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1])) >= _MIN_COPIES


def _is_lookup_table(x_codes: Indices, target: Target) -> bool:
    """Whether most rows are of classes that have one distinct row.

    Such a class can only be met again as a repeat, and a fold without its copies never learns it.
    """
    labels = target.values.astype(np.intp)
    n_distinct = np.bincount(labels[_first_rows(_pair_codes(x_codes, labels))])
    return bool((n_distinct[labels] == 1).mean() > 0.5)


def _can_show_copies(schema: Schema, distinct: NumericMatrix, n_rows: int) -> bool:
    """Whether the columns leave room for so many other rows that a repeat could be a surprise."""
    n_distinct = distinct.shape[0]
    if n_distinct < _MIN_DISTINCT_ROWS:
        return False
    if n_rows < _SATURATED_MEAN_COUNT * n_distinct and len(_varying_columns(distinct)) > 1:
        return True
    columns = np.setdiff1d(_varying_columns(distinct), list(schema.codes))
    sample = distinct[:_MAX_INSPECTED_ROWS][:, columns[:_MAX_INSPECTED_COLUMNS]]
    dense = sample if isinstance(sample, np.ndarray) else sample.toarray()
    return any(map(_is_continuous, dense.T))


def _varying_columns(numbers: NumericMatrix) -> Indices:
    if sparse.issparse(numbers):
        return np.unique(numbers.nonzero()[1])
    is_same = (numbers == numbers[0]) | (np.isnan(numbers) & np.isnan(numbers[0]))
    return np.flatnonzero(~is_same.all(axis=0))


def _is_continuous(column: Floats) -> bool:
    steps = np.diff(np.unique(column[np.isfinite(column)]))
    if len(steps) + 1 < _MIN_DISTINCT_ROWS:
        return False
    return bool(np.median(steps) >= _MIN_CONTINUOUS_STEP_RATIO * steps.min())


def _expected_matches(distinct: NumericMatrix, x_codes: Indices) -> Floats:
    """For each distinct row, how many other rows would equal it by chance.

    The columns are cut into two sides that are taken to be independent. That allows for dependence
    within a side, as among one-hot columns. Of several cuts, the one that expects the most counts.
    """
    counts = np.bincount(x_codes)
    blocks = np.array_split(_varying_columns(distinct), _N_COLUMN_BLOCKS)
    parts = (distinct[:, columns] for columns in blocks if len(columns))
    # Each block has its own odd factor, so that equal values in two blocks hash differently.
    hashes = [
        hash_rows(Schema.layout_of(part), part) * np.uint64(2 * index + 1)
        for index, part in enumerate(parts)
    ]
    prefixes = np.cumsum(hashes, axis=0)
    expected = np.zeros(len(counts))
    for left in prefixes[:-1]:
        n_left = _n_others_sharing(_codes(left), counts)
        n_right = _n_others_sharing(_codes(prefixes[-1] - left), counts)
        expected = np.maximum(expected, n_left * n_right / len(x_codes))
    return expected


def _n_others_sharing(codes: Indices, counts: Indices) -> Floats:
    """For each distinct row, how many rows have its code, apart from its own `counts`."""
    return (np.bincount(codes, weights=counts)[codes] - counts).astype(np.float64)


def _improbable_repeats(expected: Floats, counts: Indices) -> Mask:
    """The distinct rows that repeat though few matches were `expected`.

    As in Benjamini and Hochberg's procedure, the threshold is the highest below which chance
    accounts for only a small share of the repeats.
    """
    is_repeated = counts > 1
    _, ranks = np.unique(expected, return_inverse=True)
    n_by_chance = np.bincount(ranks, weights=-np.expm1(-expected)).cumsum()
    n_seen = np.bincount(ranks, weights=is_repeated).cumsum()
    passing = np.flatnonzero(n_by_chance <= _MAX_FALSE_DISCOVERY_RATE * n_seen)
    is_improbable = is_repeated & (ranks <= passing.max(initial=-1))
    if not is_improbable.any():
        return is_improbable
    share_of_distinct = is_improbable.sum() / is_repeated.sum()
    share_of_repeats = np.average(is_improbable, weights=counts - 1)
    return is_improbable & (max(share_of_distinct, share_of_repeats) >= _MIN_UNEXPLAINED_SHARE)


def _agree_on_y(is_copied: Mask, x_codes: Indices, y_codes: Indices, xy_codes: Indices) -> bool:
    """Whether these sets of equal rows agree on y as copies would.

    They are judged all together. To keep only the sets that agree would leave those that disagree
    to be split, and their test labels would then be the opposite of their training labels.
    """
    is_mixed = np.bincount(x_codes[_first_rows(xy_codes)]) > 1
    disagreement = is_mixed[is_copied].mean()
    gini_impurity = 1 - np.square(np.bincount(y_codes) / len(y_codes)).sum()
    return bool(disagreement <= _MAX_RELATIVE_DISAGREEMENT * gini_impurity)


def _whole_table_copies(xy_codes: Indices) -> Indices:
    """Units of k equal rows if every row's count is a multiple of k, as in k copies of a table."""
    n_times = np.gcd.reduce(np.bincount(xy_codes))
    units = np.empty_like(xy_codes)
    units[np.argsort(xy_codes, kind="stable")] = np.arange(len(xy_codes)) // n_times
    return units


def _improbable_ties_in_y(x_codes: Indices, y_codes: Indices, xy_codes: Indices) -> Mask:
    """The copies among real repeats, which give themselves away by sharing a continuous y."""
    first = _first_rows(xy_codes)
    counts = np.bincount(xy_codes)
    n_same_x = _n_others_sharing(x_codes[first], counts)
    n_same_y = _n_others_sharing(y_codes[first], counts)
    # A y that most of the equal rows have may simply follow from X.
    expected = np.where(n_same_x < counts, np.inf, n_same_x * n_same_y / len(xy_codes))
    return _improbable_repeats(expected, counts)
