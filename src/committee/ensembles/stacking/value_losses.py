"""The losses that a blend of values can minimise. Predictions and errors are rows by members."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from committee.core.metrics import pinball_losses, poisson_deviances
from committee.core.parameters import check_choice, check_number
from committee.core.robust import weighted_quantile, winsorise
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.fold_layout import FoldLayout
from committee.ensembles.stacking.pooling import CorrectionInputs, LinearCorrection

# Under squared error, no more rows are taken for wild than both of these allow.
_MAX_WILD_ROWS = 5
_MAX_WILD_SHARE = 0.01

# The other losses are minimised by iteratively reweighted least squares.
_N_REWEIGHTINGS = 6
_MIN_ERROR_OVER_MEDIAN = 0.2  # Smaller errors count as this, so that no weight is huge.
_MIN_ERROR_OVER_MEAN = 1e-3  # This floor holds where most errors are zero.

# A prediction of zero has an infinite Poisson deviance. So none is below this share of the mean
# target, or of the smallest positive one if that is less.
_MIN_POISSON_SHARE = 1e-3


class WeightedMean(NamedTuple):
    weights: Floats  # The members' weights sum to one.
    counts: Floats  # They were learned under these, in which no wild row or outlying fold decides.


class ValueLoss(ABC):
    """A loss of predicted values, with the ways to minimise it."""

    is_robust = False  # Whether a wild target adds the same to the loss of every usual prediction.

    def check_targets(self, y: Floats) -> None:
        """Raise an error if the loss is not defined for these targets."""
        return

    def min_prediction(self, y: Floats) -> float | None:
        """The lowest value that may be predicted under this loss, if there is one."""
        return None

    def calibrate(self, predicted: Floats, y: Floats, counts: Floats) -> Floats:
        """One member's predictions, corrected as far as is needed to compare it with others."""
        return predicted

    def shift(self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout) -> float:
        """What is added to predictions whether or not a further correction proves to help."""
        return 0.0

    @abstractmethod
    def of_rows(self, predicted: Floats, y: Floats) -> Floats:
        """The loss of each prediction."""

    def gains(self, before: Floats, after: Floats, y: Floats) -> Floats:
        """How much each row's loss falls from one prediction to another, in any unit."""
        return self.of_rows(before, y) - self.of_rows(after, y)

    @abstractmethod
    def best_mean(
        self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout
    ) -> WeightedMean:
        """The mean of members that should have the least loss on new rows."""

    @abstractmethod
    def correction(self, inputs: CorrectionInputs, y: Floats, counts: Floats) -> LinearCorrection:
        """The linear function of the inputs to add to their mean, for the least loss."""


class ErrorLoss(ValueLoss):
    """A loss that depends only on the error, which is the prediction minus the target."""

    def of_rows(self, predicted: Floats, y: Floats) -> Floats:
        return self.of_errors(predicted - y)

    def gains(self, before: Floats, after: Floats, y: Floats) -> Floats:
        loss_before, loss_after = self.of_errors(_in_unit_range(np.stack([before, after]) - y))
        return loss_before - loss_after

    def best_mean(
        self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout
    ) -> WeightedMean:
        errors = _in_unit_range(predicted - y[:, None])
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


class SquaredError(ErrorLoss):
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

    def correction(self, inputs: CorrectionInputs, y: Floats, counts: Floats) -> LinearCorrection:
        return pooling.fit_linear_correction(inputs, y - inputs.mean, counts)


class AbsoluteError(ErrorLoss):
    is_robust = True

    def of_errors(self, errors: Floats) -> Floats:
        return np.abs(errors)

    def _slopes(self, errors: Floats) -> Floats:
        """The loss of each error over its size."""
        return np.ones(len(errors))

    def _best_constant(self, values: Floats, counts: Floats) -> float:
        return weighted_quantile(values, counts, 0.5)

    def _member_weights(self, errors: Floats, counts: Floats) -> Floats:
        """It starts from the best member, which wild targets cannot mislead as they do a mean."""
        weights = np.zeros(errors.shape[1])
        weights[(counts @ self.of_errors(errors)).argmin()] = 1
        # The prior is measured against the usual loss, which wild targets must not inflate.
        usual = np.average(winsorise(self.of_errors(errors @ weights), counts), weights=counts)
        if usual == 0:
            return pooling.least_squares_weights(errors, counts)
        floor = _error_floor(np.abs(errors @ weights), counts)
        for _ in range(_N_REWEIGHTINGS):
            blended = errors @ weights
            divisors = np.sqrt(np.maximum(np.abs(blended), floor) / self._slopes(blended))
            weights = pooling.least_squares_weights(errors / divisors[:, None], counts, usual)
        return weights

    def correction(self, inputs: CorrectionInputs, y: Floats, counts: Floats) -> LinearCorrection:
        # Only the sign of a large residual matters, and its size would inflate the priors.
        residuals = winsorise(y - inputs.mean, counts)
        floor = _error_floor(np.abs(residuals), counts)
        correction = LinearCorrection.none(inputs)
        if floor == 0:
            return correction
        for _ in range(_N_REWEIGHTINGS):
            errors = correction.predict(inputs) - residuals
            factors = self._slopes(errors) * floor / np.maximum(np.abs(errors), floor)
            factors /= np.average(factors, weights=counts)
            correction = pooling.fit_linear_correction(inputs, residuals, counts * factors)
        return correction


@dataclass(frozen=True)
class QuantileLoss(AbsoluteError):
    """The pinball loss. A member that predicts the centre can serve too, once it is shifted."""

    alpha: float

    def of_errors(self, errors: Floats) -> Floats:
        return pinball_losses(errors, self.alpha)

    def _slopes(self, errors: Floats) -> Floats:
        return np.where(errors < 0, self.alpha, 1 - self.alpha)

    def _best_constant(self, values: Floats, counts: Floats) -> float:
        return weighted_quantile(values, counts, 1 - self.alpha)

    def calibrate(self, predicted: Floats, y: Floats, counts: Floats) -> Floats:
        return predicted - self._best_constant(predicted - y, counts)

    def shift(self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout) -> float:
        """The step to the quantile. In forward folds it is no longer than that from the median.

        Any more is a change of level, which the members that predict have already learned.
        """
        errors = predicted - y
        if not folds.is_forward:
            return -self._best_constant(errors, counts)
        shifts = []
        for entries in folds.entries_by_fold(counts):
            needed = -self._best_constant(errors[entries], counts[entries])
            from_median = needed + weighted_quantile(errors[entries], counts[entries], 0.5)
            shifts.append(np.median([0, needed, from_median]))
        return float(np.median(shifts))

    def best_mean(
        self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout
    ) -> WeightedMean:
        shifts = [self.shift(each, y, counts, folds) for each in predicted.T]
        return super().best_mean(predicted + shifts, y, counts, folds)

    def correction(self, inputs: CorrectionInputs, y: Floats, counts: Floats) -> LinearCorrection:
        """Reweighting only approaches the quantile, so the intercept is then set exactly."""
        correction = super().correction(inputs, y, counts)
        if not inputs.moves_level:
            return correction
        bias = self._best_constant(inputs.mean + correction.predict(inputs) - y, counts)
        return correction._replace(intercept=correction.intercept - bias)


class PoissonDeviance(ValueLoss):
    """A loss for counts and rates. Its correction is a factor, which keeps small rates small."""

    def check_targets(self, y: Floats) -> None:
        if y.min() < 0 or not y.any():
            raise ValueError(
                "The Poisson deviance needs targets that are never negative and not all zero, but "
                f"y runs from {y.min():g} to {y.max():g}."
            )

    def min_prediction(self, y: Floats) -> float:
        return _MIN_POISSON_SHARE * float(y[y > 0].min(initial=y.mean() or 1.0))

    def of_rows(self, predicted: Floats, y: Floats) -> Floats:
        return poisson_deviances(y, np.maximum(predicted, self.min_prediction(y)))

    def best_mean(
        self, predicted: Floats, y: Floats, counts: Floats, folds: FoldLayout
    ) -> WeightedMean:
        fold_counts = folds.reweight(counts, self.of_rows(predicted.T, y))
        trusted = folds.trusted_members(
            predicted.T, lambda each: self.of_rows(each, y), counts, fold_counts
        )
        weights = np.zeros(predicted.shape[1])
        weights[trusted] = self._member_weights(predicted[:, trusted], y, fold_counts)
        return WeightedMean(weights, fold_counts)

    def _member_weights(self, predicted: Floats, y: Floats, counts: Floats) -> Floats:
        """It starts from the best member, and each step is halved until it lowers the loss."""
        weights = np.zeros(predicted.shape[1])
        weights[(self.of_rows(predicted.T, y) @ counts).argmin()] = 1
        errors = predicted - y[:, None]
        for _ in range(_N_REWEIGHTINGS):
            variances = np.maximum(predicted @ weights, self.min_prediction(y))
            proposed = pooling.least_squares_weights(errors / np.sqrt(variances)[:, None], counts)
            loss = counts @ self.of_rows(predicted @ weights, y)
            for halvings in range(_N_REWEIGHTINGS):
                moved = weights + (proposed - weights) / 2**halvings
                if counts @ self.of_rows(predicted @ moved, y) < loss:
                    weights = moved
                    break
        return weights

    def correction(self, inputs: CorrectionInputs, y: Floats, counts: Floats) -> LinearCorrection:
        if inputs.columns is not None:
            raise ValueError(
                "Under loss='poisson' the default final estimator reads no columns. Set "
                "passthrough=False, or give a final_estimator."
            )
        correction = LinearCorrection.none(inputs)
        total = counts @ inputs.mean.clip(0)
        if not (inputs.moves_level and total > 0):
            return correction
        return correction._replace(extra_slope=counts @ y / total - 1)


def make_value_loss(name: str, alpha: float) -> ValueLoss:
    """The loss that gradient boosting calls by this name. `alpha` is the level of a quantile."""
    losses = {
        "squared_error": SquaredError(),
        "absolute_error": AbsoluteError(),
        "quantile": QuantileLoss(alpha),
        "poisson": PoissonDeviance(),
    }
    check_choice("loss", name, tuple(losses))
    check_number("alpha", alpha, 0, 1, closed="neither")
    return losses[name]


def _in_unit_range(errors: Floats) -> Floats:
    """The errors over the largest, so that their powers do not overflow."""
    return errors / (np.abs(errors).max() or 1.0)


def _error_floor(sizes: Floats, counts: Floats) -> float:
    median = weighted_quantile(sizes, counts, 0.5)
    mean = float(np.average(winsorise(sizes, counts), weights=counts))
    return max(_MIN_ERROR_OVER_MEDIAN * median, _MIN_ERROR_OVER_MEAN * mean)
