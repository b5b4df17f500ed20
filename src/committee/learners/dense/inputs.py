"""Any table as a dense block of well-scaled numbers, for the members that are not trees."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.data.table import Table
from committee.engine.runtime.arrays import Floats32, Indices

MOST_INPUTS = 384  # more are projected on their principal components
N_COMPONENTS = 128
MOST_COLUMNS = 2000  # of a sparse table: the fullest
MOST_FLAGS = 200  # for categories: the commonest
MOST_PIECES = 192
_SAMPLED_CELLS = 1_500_000
_CELLS_AT_ONCE = 250_000
SOFT_CLIP = 4.0  # Large standardised values approach this limit smoothly.
FARTHEST = SOFT_CLIP
HARD_CLIP = 1e6  # Values are first clipped to this, so that their squares fit single precision.


@dataclass(frozen=True, eq=False)
class DenseEncoder:
    """Standardised numbers, flags for gaps and categories, and ramps between quantiles.

    Ramps let a smooth model bend where the rows are dense, as a tree does.

    >>> import pandas as pd
    >>> from committee.data.schema import Schema
    >>> X = pd.DataFrame({"area": [1, 3, None, 1, 3, None], "soil": ["clay", "sand"] * 3})
    >>> table = Table(Schema.of(X), X)
    >>> DenseEncoder.of(table, 0, np.random.default_rng(0)).block(table)[:3].round().tolist()
    [[-1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 1.0, 0.0]]
    """

    columns: Indices  # of the table; the other positions count among these
    numeric: Indices
    centres: NDArray[np.float64]
    scales: NDArray[np.float64]
    with_missing: Indices
    categories: Indices  # one a flag
    codes: NDArray[np.float64]  # one a flag
    piece_columns: Indices  # one a ramp, among the numbers
    knots: Floats32
    slopes: Floats32
    means: Floats32 | None = None
    components: Floats32 | None = None

    @classmethod
    def of(cls, table: Table, n_pieces: int, rng: np.random.Generator) -> Self:
        """Learn from a sample of the rows, with at most `n_pieces` ramps a column."""
        columns = _fullest_columns(table.numbers)
        rows = sample_rows(table.n_rows, min(10_000, _SAMPLED_CELLS // len(columns)), rng)
        cells = _dense(table.numbers[rows], columns).astype(np.float64)
        is_category = table.schema.n_levels[columns] > 0
        numbers = np.flatnonzero(~is_category)
        centres, scales = _centres_and_scales(cells[:, numbers])
        numbers, centres, scales = (each[scales > 0] for each in (numbers, centres, scales))
        n_gaps = np.isnan(cells).sum(axis=0)
        gaps = np.flatnonzero((n_gaps > 1) & (n_gaps < len(cells)))
        flags = _common_levels(cells, np.flatnonzero(is_category))
        n_pieces = min(n_pieces, MOST_PIECES // max(len(numbers), 1))
        ramps = _ramps(_standardised(cells[:, numbers], centres, scales), n_pieces)
        inputs = cls(columns, numbers, centres, scales, gaps, *flags, *ramps)
        if len(numbers) + len(gaps) + len(inputs.codes) <= MOST_INPUTS:
            return inputs
        block = inputs._of_cells(cells)
        means = block.mean(axis=0)
        return replace(inputs, means=means, components=_components(block - means, rng))

    def block(self, table: Table) -> Floats32:
        """A row for each of the table's, and at least one column."""
        numbers, step = table.numbers, max(1, _CELLS_AT_ONCE // len(self.columns))
        numbers = numbers.tocsr() if sparse.issparse(numbers) else numbers
        parts = (numbers[start : start + step] for start in range(0, table.n_rows, step))
        return np.vstack([self._of_cells(_dense(part, self.columns)) for part in parts])

    def _of_cells(self, cells: NDArray[Any]) -> Floats32:
        numbers = _standardised(cells.take(self.numeric, axis=1), self.centres, self.scales)
        ramps = ((numbers.take(self.piece_columns, axis=1) - self.knots) * self.slopes).clip(
            0, 1
        ) - 0.5
        gaps = np.isnan(cells.take(self.with_missing, axis=1))
        flags = cells.take(self.categories, axis=1) == self.codes
        block = np.hstack([numbers, gaps, flags, ramps], dtype=np.float32)
        if self.means is not None and self.components is not None:
            return (block - self.means) @ self.components
        return block if block.shape[1] else np.zeros((len(block), 1), np.float32)


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Indices:
    """All positions, or `most` of them at random, in order."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def _fullest_columns(numbers: Any) -> Indices:
    if not sparse.issparse(numbers):
        return np.arange(numbers.shape[1])
    counts = np.bincount(numbers.tocsr().indices, minlength=numbers.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[:MOST_COLUMNS])


def _dense(numbers: Any, columns: Indices) -> NDArray[Any]:
    if len(columns) < numbers.shape[1]:
        numbers = numbers[:, columns]
    return numbers.toarray() if sparse.issparse(numbers) else numbers


def _centres_and_scales(cells: NDArray[np.float64]) -> tuple[Any, Any]:
    """Means and deviations without the outer hundredths. A rare flag is not blown up."""
    is_known = np.isfinite(cells)
    counts, columns = np.maximum(is_known.sum(axis=0), 1), np.arange(cells.shape[1])
    ordered = np.nan_to_num(np.sort(np.where(is_known, cells, np.nan), axis=0))
    least, low, high, most = (
        ordered[place, columns]
        for place in (0, counts // 100, counts - 1 - counts // 100, counts - 1)
    )
    span = np.where(high > low, high - low, most - least)
    shares = np.where(is_known, cells.clip(low, high) - low, 0) / np.where(span > 0, span, 1)
    means = shares.sum(axis=0) / counts
    deviations = np.sqrt(np.maximum(np.square(shares).sum(axis=0) / counts - means**2, 0))
    is_flag = ((shares == 0) | (shares == 1)).all(axis=0)
    return low + span * means, span * np.where(is_flag, 0.5, deviations)


def _standardised(cells: NDArray[Any], centres: Any, scales: Any) -> Floats32:
    with np.errstate(over="ignore"):
        values = ((cells - centres) / scales).astype(np.float32).clip(-HARD_CLIP, HARD_CLIP)
    values[np.isnan(values)] = 0
    return values / np.sqrt(1 + np.square(values / SOFT_CLIP))


def _common_levels(cells: NDArray[np.float64], columns: Indices) -> tuple[Any, Any]:
    found = [np.empty((0, 3))]
    for column in columns:
        codes, counts = np.unique_counts(cells[~np.isnan(cells[:, column]), column])
        found.append(np.column_stack([np.full(len(codes), column), codes, counts]))
    levels = np.vstack(found)
    rarity = np.minimum(levels[:, 2], len(cells) - levels[:, 2])
    chosen = np.argsort(-rarity, kind="stable")[: min(MOST_FLAGS, (rarity > 1).sum())]
    return levels[chosen, 0].astype(np.intp), levels[chosen, 1]


def _ramps(numbers: Floats32, n_pieces: int) -> tuple[Any, Any, Any]:
    found = [np.empty((0, 3))]
    for column, values in enumerate(numbers.T if n_pieces > 1 else ()):
        knots = np.unique(np.quantile(values, np.linspace(0, 1, n_pieces + 1), method="nearest"))
        if len(knots) > 2:
            slopes = 1 / np.maximum(np.diff(knots), 1e-6)
            found.append(np.column_stack([np.full(len(slopes), column), knots[:-1], slopes]))
    columns, feet, slopes = np.vstack(found).T
    return columns.astype(np.intp), feet.astype(np.float32), slopes.astype(np.float32)


def _components(centred: Floats32, rng: np.random.Generator) -> Floats32:
    """A basis near the leading principal components, by subspace iteration."""
    basis = rng.standard_normal((centred.shape[1], N_COMPONENTS), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    rotation = np.linalg.eigh(scores.T @ scores)[1]
    return basis @ rotation / np.float32(np.sqrt(np.square(scores).mean()) or 1)
