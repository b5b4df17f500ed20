"""Learned embeddings: a vector for each category, and for each of some quantiles of a number.

A value's *position* counts the vectors of its feature. A category's position is whole. A number's
lies between those of two knots, and its embedding is interpolated between their vectors.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Floats32, Indices

MIN_EMBEDDED_LEVELS = 12  # A feature with fewer categories is one-hot encoded.
# Of more categorical features than this, those with the most categories are embedded. Of more
# numbers, none is.
MAX_EMBEDDED_FEATURES = 128
MAX_CATEGORY_VECTORS = 50_000  # Every step updates them all. The rarest categories are left out.
_MIN_CATEGORY_ROWS = 2
_MIN_KNOTS = 3  # Two knots would add nothing to the number itself.
_MIN_KNOT_DISTANCE = 1e-6
# These are the standard deviations of the random start: of a category's vector, and of a number's
# whole rise. A larger start is noise that a small table cannot unlearn.
_CATEGORY_DEVIATION = 0.1
_RISE_DEVIATION = 0.2


def starts_of(sizes: list[int] | Indices) -> Indices:
    """Where each of some consecutive parts begins, and then where the last one ends."""
    return np.cumsum([0, *sizes], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class PositionEncoder:
    """Finds the positions of the embedded features' values: first numbers, then categories.

    Position 0 of a categorical feature stands for every rare, new or missing category.
    """

    numeric: Indices  # These count the standardised numbers.
    knots: Floats32  # Those of each number in turn, rising.
    knot_starts: Indices
    categorical: Indices  # These count the features that are read.
    codes: Floats  # For each categorical feature in turn, the rising codes that have a vector.
    code_starts: Indices

    @classmethod
    def of(
        cls, table: Table, features: Indices, standardised: Floats32, n_pieces: int
    ) -> Self | None:
        """Learn from `features` of the table, and from a sample of their standardised numbers.

        It is None if nothing is worth embedding.
        """
        knots = _quantile_knots(standardised, n_pieces)
        codes = _common_codes(table, features)
        if not knots and not codes:
            return None
        return cls(
            numeric=np.array(list(knots), np.intp),
            knots=np.concatenate([np.empty(0, np.float32), *knots.values()]),
            knot_starts=starts_of([len(each) for each in knots.values()]),
            categorical=np.array(list(codes), np.intp),
            codes=np.concatenate([np.empty(0), *codes.values()]),
            code_starts=starts_of([len(each) for each in codes.values()]),
        )

    def knots_by_feature(self) -> list[Floats32]:
        return [self.knots[start:stop] for start, stop in pairwise(self.knot_starts)]

    def codes_by_feature(self) -> list[Floats]:
        return [self.codes[start:stop] for start, stop in pairwise(self.code_starts)]

    def transform(self, values: NDArray[np.floating], standardised: Floats32) -> Floats32:
        """Rows by embedded features."""
        positions = [
            np.interp(standardised[:, column], knots, np.arange(len(knots)))
            for column, knots in zip(self.numeric, self.knots_by_feature(), strict=True)
        ]
        for column, codes in zip(self.categorical, self.codes_by_feature(), strict=True):
            found = np.searchsorted(codes, values[:, column]).clip(max=len(codes) - 1)
            positions.append(np.where(codes[found] == values[:, column], found + 1, 0))
        return np.array(positions, np.float32).T


def _quantile_knots(standardised: Floats32, n_pieces: int) -> dict[int, Floats32]:
    """The distinct ones among evenly spaced quantiles, for each number that is embedded."""
    if standardised.shape[1] > MAX_EMBEDDED_FEATURES:
        return {}
    ranks = np.linspace(0, len(standardised) - 1, n_pieces + 1).round().astype(np.intp)
    found = {}
    for column, values in enumerate(standardised.T):
        quantiles = np.sort(values)[ranks]
        knots = quantiles[np.diff(quantiles, prepend=-np.inf) > _MIN_KNOT_DISTANCE]
        if len(knots) >= _MIN_KNOTS:
            found[column] = knots
    return found


def _common_codes(table: Table, features: Indices) -> dict[int, Floats]:
    """The codes that get a vector, by the position in `features` of each embedded feature."""
    n_levels = table.schema.n_levels[features]
    largest = np.sort(np.argsort(-n_levels, kind="stable")[:MAX_EMBEDDED_FEATURES])
    counts = {}
    for column in largest[n_levels[largest] >= MIN_EMBEDDED_LEVELS]:
        codes = table.numbers[:, features[column]]
        counts[int(column)] = np.bincount(codes[codes >= 0].astype(np.intp))
    all_counts = np.sort(np.concatenate([np.empty(0, np.intp), *counts.values()]))
    min_rows = _MIN_CATEGORY_ROWS
    if len(all_counts) > MAX_CATEGORY_VECTORS:
        min_rows = max(min_rows, all_counts[-MAX_CATEGORY_VECTORS - 1] + 1)
    common = {column: np.flatnonzero(each >= min_rows) for column, each in counts.items()}
    return {column: each.astype(np.float64) for column, each in common.items() if len(each)}


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The vectors of all embedded features.

    The parameters of a category are its vector. Those of a number are the mean of its first and
    last vectors, and then the rise from each knot to the next, so that neighbours learn together.
    """

    parameters: Floats32  # A row for each vector.
    starts: Indices  # The first row of each feature, and then the number of rows.
    n_numeric: int  # The numbers come first.

    @classmethod
    def initial(cls, encoder: PositionEncoder, size: int, rng: np.random.Generator) -> Self:
        """Each number starts as a random walk of the same spread, and each category near 0."""
        deviations = [
            np.r_[0, np.full(len(knots) - 1, _RISE_DEVIATION / np.sqrt(len(knots) - 1))]
            for knots in encoder.knots_by_feature()
        ]
        n_numeric = len(deviations)
        deviations += [
            np.r_[0, np.full(len(codes), _CATEGORY_DEVIATION)]
            for codes in encoder.codes_by_feature()
        ]
        starts = starts_of([len(each) for each in deviations])
        parameters = rng.normal(0, np.concatenate(deviations)[:, None], (starts[-1], size))
        return cls(parameters.astype(np.float32), starts, n_numeric)

    @property
    def n_features(self) -> int:
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        return self.parameters.shape[1]

    def vectors(self) -> Floats32:
        """The embedding at each whole position, and a spare row to interpolate towards."""
        vectors = np.vstack([self.parameters, self.parameters[-1]])
        for start, stop in pairwise(self.starts[: self.n_numeric + 1]):
            rises = self.parameters[start + 1 : stop]
            vectors[start:stop] = self.parameters[start:stop].cumsum(axis=0) - rises.sum(axis=0) / 2
        return vectors

    def embed(self, inputs: Floats32) -> Floats32:
        """The inputs, with their embeddings in place of the positions that they end with."""
        plain, positions = np.hsplit(inputs, [-self.n_features])
        whole = np.floor(positions)
        rows = whole.astype(np.intp) + self.starts[:-1]
        vectors = self.vectors()
        below = vectors.take(rows, axis=0)
        embedded = below + (vectors.take(rows + 1, axis=0) - below) * (positions - whole)[..., None]
        return np.hstack([plain, embedded.reshape(-1, self.n_features * self.size)])
