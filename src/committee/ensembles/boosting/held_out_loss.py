"""Follow the loss of held-out rows along a boosting path, and test its fall against chance."""

import numpy as np

from committee.engine.grow.leafwise.losses import CustomLoss
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.runtime.arrays import Floats
from committee.ensembles.boosting.early_stopping import unit_of_tol
from committee.ensembles.boosting.rare_class import best_shift, needs_shift

_N_BLOCKS = 12
# Predictions that know nothing explain about one row's share of the variance, however heavy the
# tails. By Markov's inequality, they seldom explain that of so many rows.
_DECISIVE_ROWS = 50


class HeldOutLoss:
    """The mean loss of the held-out rows, at the start and after each step of their scores."""

    def __init__(self, predictions: RawPredictions) -> None:
        self._predictions = predictions
        self._shifts_intercept = needs_shift(predictions)
        self.losses: list[float] = []
        self.shifts: list[float] = []
        self._measure()
        self._has_loss = not np.isnan(self.losses[0])
        if not self._has_loss:
            self.losses = [0.0]
        self._first_scores = self._best_scores = predictions.data.raw + self.shifts[0]

    def add(self, step: Floats) -> None:
        """Add a step of shape (n_outputs, n_rows) to the scores."""
        if self._has_loss:
            self._predictions.add(step)
            self._measure()
        else:
            self.losses.append(self.losses[-1] + self._integrate_gradient(step))
            self.shifts.append(0.0)
            self._predictions.add(step)
        if self.losses[-1] < np.nanmin(self.losses[:-1]):
            self._best_scores = self._predictions.data.raw + self.shifts[-1]

    def best_position(self, tol: float) -> int:
        """The first position whose loss is within `tol` of the lowest."""
        lowest = float(np.nanmin(self.losses))
        is_regression = self._predictions.loss.task == "regression"
        margin = tol * unit_of_tol(lowest, self.losses[0] if is_regression else None)
        return int(np.argmax(np.array(self.losses) <= lowest + margin))

    def z_score(self) -> float:
        """By how many standard errors the best scores beat the first ones.

        This is Wilcoxon's signed-rank test on blocks of rows, so that a few wild targets cannot
        hide what all other rows gain. It is infinite if a user's function gives no loss, or if
        the fall is too large for chance.
        """
        if not self._has_loss or self._is_decisive():
            return np.inf
        n_blocks = min(_N_BLOCKS, len(self._predictions.data.y))
        falls = np.array([self._fall(slice(first, None, n_blocks)) for first in range(n_blocks)])
        ranks = 1 + np.abs(falls).argsort(kind="stable").argsort()
        return float(np.sign(np.nan_to_num(falls)) @ ranks / np.sqrt(ranks @ ranks))

    def _is_decisive(self) -> bool:
        """Whether a regression explains so much variance that it may come from a few rows."""
        loss, data = self._predictions.loss, self._predictions.data
        if loss.task != "regression" or isinstance(loss, CustomLoss):
            return False
        shares = np.ones(len(data.y)) if data.weight is None else data.weight
        shares = shares / shares.sum()
        scores = np.vstack([self._first_scores, self._best_scores])
        with np.errstate(over="ignore", invalid="ignore"):
            errors = data.y - (np.exp(scores) if loss.has_log_scale else scores)
            errors -= np.average(errors, axis=1, weights=shares, keepdims=True)
            before, after = np.average(np.square(errors), axis=1, weights=shares)
            n_effective_rows = 1 / np.square(shares).sum()
            return bool(n_effective_rows * (before - after) > _DECISIVE_ROWS * before)

    def _fall(self, rows: slice) -> float:
        """The total loss of these rows at the first scores, less that at the best."""
        loss, data = self._predictions.loss, self._predictions.data
        weight = None if data.weight is None else data.weight[rows]
        block = RawPredictions(loss, data.y[rows], weight, self._first_scores[:, rows].T)
        first_loss = block.mean_loss()
        block.data.raw[:] = self._best_scores[:, rows]
        return block.total_weight * (first_loss - block.mean_loss())

    def _measure(self) -> None:
        if self._shifts_intercept:
            shift, loss = best_shift(self._predictions)
        else:
            shift, loss = 0.0, self._predictions.mean_loss()
        self.shifts.append(shift)
        self.losses.append(loss)

    def _integrate_gradient(self, step: Floats) -> float:
        """About how much a step changes the mean loss, by the gradient at its midpoint."""
        loss, data = self._predictions.loss, self._predictions.data
        assert isinstance(loss, CustomLoss)
        gradient, _, _ = loss.call(data.y, data.raw + step / 2, data.weight)
        return float(np.average((gradient.T * step).sum(axis=0), weights=data.weight))
