"""The losses that a blend of values can minimise. Members' errors are rows by members."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from committee.core.robust import weighted_quantile, winsorise
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.fold_layout import FoldLayout
from committee.ensembles.stacking.pooling import CorrectionInputs, LinearCorrection

# Under squared error, no more rows are taken for wild than both of these allow.
_MAX_WILD_ROWS = 5
_MAX_WILD_SHARE = 0.01

# Absolute error is minimised by iteratively reweighted least squares.
_N_REWEIGHTINGS = 6
_MIN_ERROR_OVER_MEDIAN = 0.2  # Smaller errors count as this, so that no weight is huge.
_MIN_ERROR_OVER_MEAN = 1e-3  # This floor holds where most errors are zero.


class WeightedMean(NamedTuple):
    weights: Floats  # The members' weights sum to one.
    counts: Floats  # They were learned under these, in which no wild row or outlying fold decides.


class ValueLoss(ABC):
    """A loss of errors, with the ways to minimise it."""

    def best_mean(self, errors: Floats, counts: Floats, folds: FoldLayout) -> WeightedMean:
        """The mean of members that should have the least loss on new rows."""
        errors = in_unit_range(errors)
        counts = self._without_wild_rows(errors, counts)
        fold_counts = folds.reweight(counts, self.of_errors(errors).T)
        if folds.is_forward:
            errors = self._without_shared_bias(errors, counts, folds)
        trusted = folds.trusted_members(errors.T, self.of_errors, counts, fold_counts)
        weights = np.zeros(errors.shape[1])
        weights[trusted] = self._member_weights(errors[:, trusted], fold_counts)
        return WeightedMean(weights, fold_counts)

    def _without_shared_bias(self, errors: Floats, counts: Floats, folds: FoldLayout) -> Floats:
        """Else a level that was new to every member would favour whichever happened to be high."""
        centred = errors.copy()
        for entries in folds.entries_by_fold(counts):
            biases = [self._best_constant(each, counts[entries]) for each in errors[entries].T]
            centred[entries] -= np.clip(0, min(biases), max(biases))
        return centred

    def _without_wild_rows(self, errors: Floats, counts: Floats) -> Floats:
        """The counts, lowered for any row that would decide the result alone."""
        return counts

    @abstractmethod
    def of_errors(self, errors: Floats) -> Floats:
        """The loss of each error."""

    @abstractmethod
    def _best_constant(self, values: Floats, counts: Floats) -> float: ...

    @abstractmethod
    def _member_weights(self, errors: Floats, counts: Floats) -> Floats:
        """Weights, summing to one, of the mean of members that has the least loss."""

    @abstractmethod
    def correction(
        self, inputs: CorrectionInputs, residuals: Floats, counts: Floats
    ) -> LinearCorrection:
        """The linear function of the inputs that leaves the least loss of the residuals."""


class SquaredError(ValueLoss):
    def of_errors(self, errors: Floats) -> Floats:
        return np.square(errors)

    def _best_constant(self, values: Floats, counts: Floats) -> float:
        return float(np.average(values, weights=counts))

    def _without_wild_rows(self, errors: Floats, counts: Floats) -> Floats:
        """A row is wild if even its least loss exceeds that of all ordinary rows together."""
        losses = np.square(errors)
        least = losses.min(axis=1)
        wild_share = min(_MAX_WILD_SHARE, _MAX_WILD_ROWS / counts.sum())
        is_ordinary = least <= weighted_quantile(least, counts, 1 - wild_share)
        limit = ((counts * is_ordinary) @ losses).min()
        return counts * (limit / np.maximum(least, limit)) if limit > 0 else counts

    def _member_weights(self, errors: Floats, counts: Floats) -> Floats:
        return pooling.least_squares_weights(errors, counts)

    def correction(
        self, inputs: CorrectionInputs, residuals: Floats, counts: Floats
    ) -> LinearCorrection:
        return pooling.fit_linear_correction(inputs, residuals, counts)


class AbsoluteError(ValueLoss):
    def of_errors(self, errors: Floats) -> Floats:
        return np.abs(errors)

    def _best_constant(self, values: Floats, counts: Floats) -> float:
        return weighted_quantile(values, counts, 0.5)

    def _member_weights(self, errors: Floats, counts: Floats) -> Floats:
        """It starts from the best member, which wild targets cannot mislead as they do a mean."""
        weights = np.zeros(errors.shape[1])
        weights[(counts @ np.abs(errors)).argmin()] = 1
        sizes = np.abs(errors @ weights)
        # The prior is measured against the usual error, which wild targets must not inflate.
        usual = np.average(winsorise(sizes, counts), weights=counts)
        if usual == 0:
            return pooling.least_squares_weights(errors, counts)
        floor = _error_floor(sizes, counts)
        for _ in range(_N_REWEIGHTINGS):
            divisors = np.sqrt(np.maximum(np.abs(errors @ weights), floor))
            weights = pooling.least_squares_weights(errors / divisors[:, None], counts, usual)
        return weights

    def correction(
        self, inputs: CorrectionInputs, residuals: Floats, counts: Floats
    ) -> LinearCorrection:
        # Only the sign of a large residual matters, and its size would inflate the priors.
        residuals = winsorise(residuals, counts)
        floor = _error_floor(np.abs(residuals), counts)
        correction = LinearCorrection.none(inputs)
        if floor == 0:
            return correction
        for _ in range(_N_REWEIGHTINGS):
            factors = floor / np.maximum(np.abs(residuals - correction.predict(inputs)), floor)
            factors /= np.average(factors, weights=counts)
            correction = pooling.fit_linear_correction(inputs, residuals, counts * factors)
        return correction


VALUE_LOSSES = {"squared_error": SquaredError(), "absolute_error": AbsoluteError()}


def in_unit_range(errors: Floats) -> Floats:
    """The errors over the largest, so that their powers do not overflow."""
    return errors / (np.abs(errors).max() or 1.0)


def _error_floor(sizes: Floats, counts: Floats) -> float:
    median = weighted_quantile(sizes, counts, 0.5)
    mean = float(np.average(winsorise(sizes, counts), weights=counts))
    return max(_MIN_ERROR_OVER_MEDIAN * median, _MIN_ERROR_OVER_MEAN * mean)
