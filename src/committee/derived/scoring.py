"""How much of the residuals a candidate explains, as a z-score that noise keeps near 0."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from committee.derived.derivation import divide
from committee.derived.formulas import Arithmetic, Formula
from committee.derived.levels import SMOOTHING, Folds, Levels, add_up, hash_values
from committee.derived.residuals import Residuals
from committee.engine.derived.combinations import (
    ADD,
    DIVIDE,
    MULTIPLY,
    N_BINS,
    NONE,
    SUBTRACT,
    Workspace,
    fill_histograms,
)
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.threads import map_in_order

OPERATOR_CODES = {"-": SUBTRACT, "/": DIVIDE, "*": MULTIPLY, "+": ADD}
_FIRST_OPERAND_ALONE = np.array([[0, NONE, 0, NONE, 0]])
_COMBINATIONS_AT_ONCE = 256
_RESOLUTIONS = (4, 8, N_BINS)  # A smooth effect stands out in few bins, and a sharp one in many.
_RIDGE = 2.0  # Each bin's variance gains that of so many average rows.


class Fit(Protocol):
    """A candidate's fit to the residuals."""

    @property
    def score(self) -> float: ...

    def explained(self) -> Floats:
        """The part of the residuals that it explains, in units of each one's variance."""


class _StepFit(NamedTuple):
    """A constant for each bin of the candidate's values."""

    score: float
    histogram: Floats
    bins: NDArray[np.int32]

    def explained(self) -> Floats:
        return (self.histogram[..., 0] / (self.histogram[..., 1] + _RIDGE))[:, self.bins]


class _LineFit(NamedTuple):
    """A multiple of the mean residual of the other rows at the same level of a key."""

    score: float
    slope: float
    means: Floats

    def explained(self) -> Floats:
        return self.slope * self.means


class Scorer:
    """Scores formulas on a shuffled sample. They name features by their rows in `values`."""

    def __init__(self, values: Floats, residuals: Residuals, folds: Folds, n_threads: int) -> None:
        self.values = values
        self.n_rows = values.shape[1]
        self.n_outputs = len(residuals.values)
        self._hashes = [hash_values(each, feature) for feature, each in enumerate(values)]
        self._initial = residuals.values
        self._remaining = residuals.values.copy()
        self._variances = residuals.variances
        self._outputs = residuals.outputs
        self._folds = folds
        self._n_threads = n_threads

    def levels(self, key: Sequence[int]) -> Levels:
        return Levels.of(add_up(self._hashes[feature] for feature in key))

    def remove(self, fit: Fit, share: float) -> None:
        """Take away a share of what a candidate explains, so that its like score less."""
        self._remaining -= share * self._variances * fit.explained()

    def restart_means(self) -> None:
        """Let the means of keys be those of the residuals that now remain."""
        self._initial = self._remaining.copy()

    def scores(self, formulas: Sequence[Formula]) -> Floats:
        scores = map_in_order(lambda formula: self.fit(formula).score, formulas, self._n_threads)
        return np.fromiter(scores, np.float64)

    def combination_scores(self, combinations: Indices, n_rows: int) -> Floats:
        """The scores of arithmetic in the engine's form, on the first rows."""

        def score_batch(start: int) -> Floats:
            batch = combinations[start : start + _COMBINATIONS_AT_ONCE]
            return _histogram_scores(self._histograms(self.values, batch, Workspace.of(n_rows)))

        starts = range(0, len(combinations), _COMBINATIONS_AT_ONCE)
        return np.concatenate([[], *map_in_order(score_batch, starts, self._n_threads)])

    def fit(self, formula: Formula) -> Fit:
        if isinstance(formula, Arithmetic):
            return self._fit_steps(self.values, as_combination(formula)[None])
        levels = self.levels(formula.key)
        if formula.kind == "target":
            return self._fit_line(levels)
        if formula.kind == "count":
            values = self._folds.counts(levels).by_row
        else:
            numbers = self.values[formula.source]
            with np.errstate(over="ignore", invalid="ignore"):
                values = divide(numbers, self._folds.means(levels, numbers).by_row)
        return self._fit_steps(values[None], _FIRST_OPERAND_ALONE)

    def target_mean_score(self, key: Sequence[int]) -> float:
        """The score of the very feature that a key gives. `fit` scores its means of residuals."""
        levels = self.levels(key)
        means = np.array(
            [self._folds.means(levels, each, ordered=True).by_row for each in self._outputs]
        )
        means -= np.average(means, axis=1, weights=self._folds.weight)[:, None]
        variance = (self._variances * means**2).sum()
        return (self._initial * means).sum() / np.sqrt(variance) if variance else 0.0

    def _histograms(self, operands: Floats, combinations: Indices, space: Workspace) -> Floats:
        histograms = np.zeros((len(combinations), self.n_outputs, N_BINS + 1, 2))
        fill_histograms(operands, combinations, self._remaining, self._variances, space, histograms)
        return histograms

    def _fit_steps(self, operands: Floats, combination: Indices) -> _StepFit:
        space = Workspace.of(self.n_rows)
        histograms = self._histograms(operands, combination, space)
        return _StepFit(_histogram_scores(histograms)[0], histograms[0], space.bins)

    def _fit_line(self, levels: Levels) -> _LineFit:
        counts = self._folds.sums(levels, self._folds.weight).by_row + SMOOTHING
        means = np.array([self._folds.sums(levels, each).by_row for each in self._initial]) / counts
        covariance = (self._remaining * means).sum()
        variance = (self._variances * means**2).sum()
        if not variance:
            return _LineFit(0.0, 0.0, means)
        # Each pair of rows enters the covariance twice, which doubles its variance.
        return _LineFit(covariance / np.sqrt(2 * variance), covariance / variance, means)


def as_combination(formula: Arithmetic) -> Indices:
    """The formula in the engine's form."""
    combination = _FIRST_OPERAND_ALONE[0].copy()
    combination[0::2][: len(formula.operands)] = formula.operands
    for step, operator in enumerate(formula.operators):
        combination[1 + 2 * step] = OPERATOR_CODES[operator]
    return combination


def as_formula(combination: Indices) -> Arithmetic:
    symbols = {code: symbol for symbol, code in OPERATOR_CODES.items()}
    operators = tuple(symbols[code] for code in combination[1::2].tolist() if code != NONE)
    return Arithmetic(tuple(combination[0::2][: len(operators) + 1].tolist()), operators)


def _histogram_scores(histograms: Floats) -> Floats:
    """The z-score of each histogram's gain, which follows a chi-squared law where it is noise."""
    scores = []
    for n_bins in _RESOLUTIONS:
        starts = np.arange(0, N_BINS + 1, N_BINS // n_bins)
        sums, variances = np.moveaxis(np.add.reduceat(histograms, starts, axis=2), -1, 0)
        gain = (sums**2 / (variances + _RIDGE)).sum(axis=(1, 2))
        degrees = np.maximum((variances / (variances + _RIDGE)).sum(axis=(1, 2)), 1)
        scores.append(np.sqrt(2 * gain) - np.sqrt(2 * degrees - 1))  # Fisher's approximation.
    return np.max(scores, axis=0)
