"""Any table as a dense matrix of well-scaled numbers, for the members that are not trees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from committee.data.table import Table
from committee.data.types import NumericMatrix
from committee.engine.runtime.arrays import Floats, Floats32, Indices
from committee.learners.dense.embeddings import PositionEncoder

MAX_INPUTS = 384  # More inputs than this are projected on `N_COMPONENTS` principal components.
N_COMPONENTS = 128
MAX_SPARSE_COLUMNS = 2000  # Of a sparse table, the columns with the most stored values are read.
MAX_DENSE_COLUMNS = 5000  # Of a wider dense table, a random sample of the columns is read.
MAX_ONE_HOT = 200  # It counts the categories of all columns. The rarest are left out.
MAX_PIECES = 192  # It counts the pieces of all columns.
SOFT_CLIP = 4.0  # Large standardised values approach this limit smoothly.
HARD_CLIP = 1e6  # Values are first clipped to this, so that their squares fit single precision.
# Inputs are rounded to multiples of this before they are projected. See `_rounded_for_exact_sums`.
PROJECTION_STEP = 2.0**-16

# The encoder learns from a sample within both of these limits.
_MAX_SAMPLED_ROWS = 10_000
MAX_SAMPLED_VALUES = 1_500_000
_VALUES_AT_ONCE = 250_000
_WINSORISE_ONE_IN = 100  # One value in so many is clipped at each end of a column.
_BINARY_SCALE = 0.5  # This is the standard deviation of a balanced column of 0 and 1.
_MIN_PIECE_WIDTH = 1e-6
_SUBSPACE_ITERATIONS = 2
_MAX_CENTRED_INPUT = 2 * SOFT_CLIP
_MAX_EXACT_INTEGER = 2.0**52  # A float64 holds every integer up to twice this.


@dataclass(frozen=True, eq=False)
class DenseEncoder:
    """Standardised numbers, missing-value indicators, one-hot categories, and linear pieces.

    The pieces are a piecewise-linear encoding: each rises from -0.5 to 0.5 between two quantiles of
    a column. They let a smooth model bend where the rows are dense, as a tree does.

    >>> import pandas as pd
    >>> from committee.data.schema import Schema
    >>> X = pd.DataFrame({"area": [1, 3, None, 1, 3, None], "soil": ["clay", "sand"] * 3})
    >>> table = Table(Schema.of(X), X)
    >>> DenseEncoder.of(table, 0, np.random.default_rng(0)).transform(table)[:3].round().tolist()
    [[-1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 1.0, 0.0]]
    """

    columns: Indices  # The table's columns that are read. Other positions count among these.
    # The numeric columns that vary, with the centre and scale of each.
    numeric: Indices
    centres: Floats
    scales: Floats
    with_missing: Indices  # The columns that get a missing-value indicator.
    # The column and the category code of each one-hot input.
    categories: Indices
    codes: Floats
    # For each piece: its position in `numeric`, where it starts to rise, and how steeply.
    piece_columns: Indices
    knots: Floats32
    slopes: Floats32
    # The projection, if there are more than `MAX_INPUTS` inputs.
    means: Floats32 | None = None
    components: NDArray[np.floating] | None = None  # Older files have them in float32.
    # For a network with embeddings, the inputs end with positions, which are never projected.
    positions: PositionEncoder | None = None

    @classmethod
    def of(
        cls, table: Table, n_pieces: int, rng: np.random.Generator, *, embeds: bool = False
    ) -> Self:
        """Learn from a sample of the rows, with at most `n_pieces` pieces for each column.

        If it `embeds`, positions take the place of the pieces, and of the one-hot inputs of the
        columns with many categories.
        """
        columns = _columns_to_read(table.numbers, rng)
        max_rows = min(_MAX_SAMPLED_ROWS, MAX_SAMPLED_VALUES // len(columns))
        rows = sample_rows(table.n_rows, max_rows, rng)
        sample = _dense_sample(table.numbers, rows, columns).astype(np.float64)

        is_categorical = table.schema.n_levels[columns] > 0
        numeric = np.flatnonzero(~is_categorical)
        centres, scales = _centres_and_scales(sample[:, numeric])
        varies = scales > 0
        numeric = numeric[varies]
        centres = centres[varies]
        scales = scales[varies]

        n_missing = np.isnan(sample).sum(axis=0)
        with_missing = np.flatnonzero((n_missing > 1) & (n_missing < len(sample)))
        standardised = _standardise(sample[:, numeric], centres, scales)
        one_hot_columns = np.flatnonzero(is_categorical)
        positions = None
        if embeds:
            positions = PositionEncoder.of(table, columns, standardised, n_pieces)
            n_pieces = 0
        if positions is not None:
            one_hot_columns = np.setdiff1d(one_hot_columns, positions.categorical)
        categories, codes = _common_categories(sample, one_hot_columns)
        n_pieces = min(n_pieces, MAX_PIECES // max(len(numeric), 1))
        piece_columns, knots, slopes = _linear_pieces(standardised, n_pieces)
        encoder = cls(
            columns=columns,
            numeric=numeric,
            centres=centres,
            scales=scales,
            with_missing=with_missing,
            categories=categories,
            codes=codes,
            piece_columns=piece_columns,
            knots=knots,
            slopes=slopes,
        )
        if len(numeric) + len(with_missing) + len(codes) <= MAX_INPUTS:
            return replace(encoder, positions=positions)
        inputs = encoder._encode(sample)
        means = inputs.mean(axis=0)
        components = _rounded_for_exact_sums(_principal_components(inputs - means, rng))
        return replace(encoder, means=means, components=components, positions=positions)

    @property
    def projects_exactly(self) -> bool:
        """Whether there is a projection that has no rounding error."""
        return self.components is not None and self.components.dtype == np.float64

    def transform(self, table: Table) -> Floats32:
        """The inputs: a row for each of the table's, and at least one column."""
        numbers = table.numbers
        if not isinstance(numbers, np.ndarray):
            numbers = numbers.tocsr()
            # Choosing sparse columns takes time for every column of the table, so it is done once.
            if len(self.columns) < numbers.shape[1]:
                numbers = numbers[:, self.columns]
        step = max(1, _VALUES_AT_ONCE // len(self.columns))
        batches = (numbers[start : start + step] for start in range(0, table.n_rows, step))
        return np.vstack([self._encode(_dense_columns(batch, self.columns)) for batch in batches])

    def _encode(self, values: NDArray[np.floating]) -> Floats32:
        standardised = _standardise(values.take(self.numeric, axis=1), self.centres, self.scales)
        rises = (standardised.take(self.piece_columns, axis=1) - self.knots) * self.slopes
        pieces = rises.clip(0, 1) - 0.5
        is_missing = np.isnan(values.take(self.with_missing, axis=1))
        one_hot = values.take(self.categories, axis=1) == self.codes
        inputs = np.hstack([standardised, is_missing, one_hot, pieces], dtype=np.float32)
        if self.means is not None and self.components is not None:
            inputs -= self.means
            if self.projects_exactly:
                inputs = np.rint(inputs / PROJECTION_STEP) * PROJECTION_STEP
            inputs = (inputs @ self.components).astype(np.float32, copy=False)
        if self.positions is not None:
            inputs = np.hstack([inputs, self.positions.transform(values, standardised)])
        return inputs if inputs.shape[1] else np.zeros((len(inputs), 1), np.float32)


def sample_rows(n_rows: int, max_rows: int, rng: np.random.Generator) -> Indices:
    """All positions, or `max_rows` of them at random, in rising order."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, max_rows, replace=False))


def _columns_to_read(numbers: NumericMatrix, rng: np.random.Generator) -> Indices:
    if isinstance(numbers, np.ndarray):
        return sample_rows(numbers.shape[1], MAX_DENSE_COLUMNS, rng)
    n_stored = np.bincount(numbers.tocsr().indices, minlength=numbers.shape[1])
    return np.sort(np.argsort(-n_stored, kind="stable")[:MAX_SPARSE_COLUMNS])


def _dense_sample(numbers: NumericMatrix, rows: Indices, columns: Indices) -> NDArray[np.floating]:
    if isinstance(numbers, np.ndarray) and len(columns) < numbers.shape[1]:
        return numbers[np.ix_(rows, columns)]
    return _dense_columns(numbers[rows], columns)


def _dense_columns(numbers: NumericMatrix, columns: Indices) -> NDArray[np.floating]:
    if len(columns) < numbers.shape[1]:
        numbers = numbers[:, columns]
    return numbers if isinstance(numbers, np.ndarray) else numbers.toarray()


def _centres_and_scales(values: Floats) -> tuple[Floats, Floats]:
    """Each column's winsorised mean and standard deviation.

    A binary column is scaled as if it were balanced, or its rare value would become huge.
    """
    is_finite = np.isfinite(values)
    counts = np.maximum(is_finite.sum(axis=0), 1)
    columns = np.arange(values.shape[1])
    ordered = np.nan_to_num(np.sort(np.where(is_finite, values, np.nan), axis=0))
    n_clipped = counts // _WINSORISE_ONE_IN
    low = ordered[n_clipped, columns]
    high = ordered[counts - 1 - n_clipped, columns]
    whole_range = ordered[counts - 1, columns] - ordered[0, columns]
    span = np.where(high > low, high - low, whole_range)

    # The moments are taken on a scale from 0 to 1, where no square can overflow.
    unit = np.where(is_finite, values.clip(low, high) - low, 0) / np.where(span > 0, span, 1)
    means = unit.sum(axis=0) / counts
    deviations = np.sqrt(np.maximum(np.square(unit).sum(axis=0) / counts - means**2, 0))
    is_binary = ((unit == 0) | (unit == 1)).all(axis=0)
    return low + span * means, span * np.where(is_binary, _BINARY_SCALE, deviations)


def _standardise(values: NDArray[np.floating], centres: Floats, scales: Floats) -> Floats32:
    """Z-scores that are softly clipped, and 0 for missing values."""
    with np.errstate(over="ignore"):
        scores = ((values - centres) / scales).astype(np.float32).clip(-HARD_CLIP, HARD_CLIP)
    scores[np.isnan(scores)] = 0
    return scores / np.sqrt(1 + np.square(scores / SOFT_CLIP))


def _common_categories(values: Floats, columns: Indices) -> tuple[Indices, Floats]:
    """The column and code of each category to encode, with the most evenly dividing first."""
    found = [np.empty((0, 3))]
    for column in columns:
        codes, counts = np.unique_counts(values[~np.isnan(values[:, column]), column])
        found.append(np.column_stack([np.full(len(codes), column), codes, counts]))
    all_columns, all_codes, all_counts = np.vstack(found).T
    minority = np.minimum(all_counts, len(values) - all_counts)
    n_chosen = min(MAX_ONE_HOT, (minority > 1).sum())
    chosen = np.argsort(-minority, kind="stable")[:n_chosen]
    return all_columns[chosen].astype(np.intp), all_codes[chosen]


def _linear_pieces(standardised: Floats32, n_pieces: int) -> tuple[Indices, Floats32, Floats32]:
    """The column, first knot and slope of each piece. One piece alone would add nothing."""
    found = [np.empty((0, 3))]
    if n_pieces > 1:
        quantiles = np.linspace(0, 1, n_pieces + 1)
        for column, values in enumerate(standardised.T):
            knots = np.unique(np.quantile(values, quantiles, method="nearest"))
            if len(knots) > 2:
                slopes = 1 / np.maximum(np.diff(knots), _MIN_PIECE_WIDTH)
                found.append(np.column_stack([np.full(len(slopes), column), knots[:-1], slopes]))
    columns, knots, slopes = np.vstack(found).T
    return columns.astype(np.intp), knots.astype(np.float32), slopes.astype(np.float32)


def _principal_components(centred: Floats32, rng: np.random.Generator) -> Floats32:
    """A basis near the leading principal components, by subspace iteration."""
    basis = rng.standard_normal((centred.shape[1], N_COMPONENTS), np.float32)
    for _ in range(_SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    scores = centred @ basis
    rotation = np.linalg.eigh(scores.T @ scores).eigenvectors
    return basis @ rotation / np.float32(np.sqrt(np.square(scores).mean()) or 1)


def _rounded_for_exact_sums(components: Floats32) -> Floats:
    """The components as multiples of a power of two, so that a projection has no rounding error.

    Every partial sum is then an integer number of one unit, and float64 holds it exactly. So the
    order of addition, which differs between one row, a batch and an ONNX runtime, changes no bit.
    That matters to an oblique booster, which compares the sums with thresholds.
    """
    wide = components.astype(np.float64)
    max_sum = _MAX_CENTRED_INPUT / PROJECTION_STEP * np.abs(wide).sum(axis=0).max()
    step = 2.0 ** np.ceil(np.log2(max_sum / _MAX_EXACT_INTEGER))
    return np.rint(wide / step) * step
