"""The levels of a key, and their statistics out of fold."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from committee.core.splitters import shuffled_folds
from committee.data.dataset import Dataset
from committee.engine.derived.keys import EMPTY, add_hashes, find_keys, insert_keys, sum_out_of_fold
from committee.engine.runtime.arrays import Floats, Indices, Integers

N_FOLDS = 30
SMOOTHING = 5.0  # A level's mean is shrunk as if it had so many more rows, of the overall mean.
_MIN_SLOTS_PER_KEY = 2


def hash_values(values: Floats, feature: int) -> Integers:
    """A hash of each value of a feature. A row's key is the sum of those of the key's features."""
    hashes = np.zeros(len(values), np.int64)
    add_hashes(np.array(values, np.float64), feature, hashes)
    return hashes


def add_up(hashes: Iterable[Integers]) -> Integers:
    first, *others = hashes
    keys = first.copy()
    for each in others:
        keys += each
    return keys


class Levels(NamedTuple):
    """The distinct keys of some rows, numbered in order of appearance."""

    codes: Indices
    n_levels: int
    slots: Integers

    @classmethod
    def of(cls, keys: Integers) -> Self:
        n_slots = 1 << (_MIN_SLOTS_PER_KEY * len(keys)).bit_length()
        slots = np.full((n_slots, 2), EMPTY, np.int64)
        codes = np.empty(len(keys), np.intp)
        n_levels = insert_keys(np.array(keys, np.int64), slots, codes)
        return cls(codes, n_levels, slots)

    def find(self, keys: Integers) -> Indices:
        """The code of each of these keys, or -1 for a new one."""
        codes = np.empty(len(keys), np.intp)
        find_keys(keys, self.slots, codes)
        return codes


class LevelValues(NamedTuple):
    """One statistic of a key."""

    by_row: Floats  # Each training row's value, from the other folds alone.
    by_level: Floats  # The values from all rows. One more, the last, is for a new level.


class Folds(NamedTuple):
    """A division of the training rows, which keeps groups and copies whole."""

    of_row: Indices
    rows: Indices  # The rows of one fold after another.
    starts: Indices
    weight: Floats  # Its mean is 1.

    @classmethod
    def of(cls, data: Dataset, units: Indices | None, seed: int) -> Self:
        """`units` are numbered from 0, as in `Dataset.split_units`."""
        tests = [fold.test for fold in shuffled_folds(N_FOLDS, data.target, units, seed)]
        of_row = np.empty(data.n_rows, np.intp)
        for fold, rows in enumerate(tests):
            of_row[rows] = fold
        starts = np.cumsum([0, *map(len, tests)])
        return cls(of_row, np.concatenate(tests), starts, data.weight_shares * data.n_rows)

    def sums(self, levels: Levels, terms: Floats) -> LevelValues:
        by_row = np.empty(len(terms))
        by_level = np.zeros(levels.n_levels + 1)
        sum_out_of_fold(terms, levels.codes, self.rows, self.starts, by_level, by_row)
        return LevelValues(by_row, by_level)

    def ordered_sums(self, levels: Levels, terms: Floats) -> LevelValues:
        """As `sums`, but a row gets only those of the folds before its own."""
        by_row = np.empty(len(terms))
        by_level = np.zeros(levels.n_levels + 1)
        for rows in np.split(self.rows, self.starts[1:-1]):
            codes = levels.codes[rows]
            by_row[rows] = by_level[codes]
            np.add.at(by_level, codes, terms[rows])
        return LevelValues(by_row, by_level)

    def counts(self, levels: Levels) -> LevelValues:
        """The weight of each level. Out of fold it is scaled up to that of all the folds."""
        counts = self.sums(levels, self.weight)
        n_folds = len(self.starts) - 1
        return LevelValues(counts.by_row * (n_folds / (n_folds - 1)), counts.by_level)

    def means(self, levels: Levels, values: Floats, *, ordered: bool = False) -> LevelValues:
        """The smoothed mean of the finite values at each level.

        Means of the target must be `ordered`, as in CatBoost. Within a level, the mean of all
        other folds is low just where a fold's own targets are high, and trees learn to read that.
        """
        add = self.ordered_sums if ordered else self.sums
        is_finite = np.isfinite(values)
        weight = self.weight * is_finite
        terms = weight * np.where(is_finite, values, 0)
        totals = add(levels, terms)
        counts = add(levels, weight)
        mean_by_row, mean = self._overall_means(terms, weight)
        return LevelValues(
            by_row=(totals.by_row + SMOOTHING * mean_by_row) / (counts.by_row + SMOOTHING),
            by_level=(totals.by_level + SMOOTHING * mean) / (counts.by_level + SMOOTHING),
        )

    def _overall_means(self, terms: Floats, weight: Floats) -> tuple[Floats, float]:
        """The mean of the other folds for each row, and the mean of all rows."""
        totals = np.bincount(self.of_row, terms)
        counts = np.bincount(self.of_row, weight)
        is_other = ~np.eye(len(totals), dtype=bool)
        tiny = np.finfo(np.float64).tiny
        by_fold = (is_other * totals).sum(axis=1) / ((is_other * counts).sum(axis=1) + tiny)
        return by_fold[self.of_row], totals.sum() / (counts.sum() + tiny)
