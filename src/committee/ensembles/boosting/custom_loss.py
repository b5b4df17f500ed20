"""A user's regression loss, whose initial score and scale are found by calling it."""

from functools import cache

import numpy as np
from scipy.optimize import brentq

from committee.engine.grow.leafwise.losses import (
    CustomLoss,
    LossFunction,
    SquaredErrorLoss,
    Targets,
)
from committee.engine.runtime.arrays import Floats

_TOLERANCE = 1e-12  # Relative to the gradients' magnitudes, or to the interval that is searched.
_MAX_BRACKET_STEPS = 40
# Under a log link, multiplying y by a factor adds about its logarithm to the best score. No other
# usual link does so for two factors. They are whole numbers, so that counts remain counts.
_PROBE_FACTORS = (2, 8)
_PROBE_MARGIN = 0.25


class CustomRegressionLoss(CustomLoss):
    """A user's function, which does not say whether its raw score is a mean or a logarithm."""

    def __init__(self, function: LossFunction, y: Targets, weight: Floats | None) -> None:
        """`y` and `weight` are those of the training rows."""
        super().__init__(function, SquaredErrorLoss())
        self._score = self._find_best_constant(y, weight)
        self._has_log_link = self._probe_log_link(y, weight)
        _, hessian = self._derivatives_at(self._score, y)
        self.min_leaf_hessian *= float(np.average(hessian, weights=weight))

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return np.array([self._score])

    @property
    def has_log_scale(self) -> bool:
        return self._has_log_link

    def _derivatives_at(self, score: float, y: Targets) -> tuple[Floats, Floats]:
        """Each row's gradient and hessian at a constant score, which may be far from a good one."""
        with np.errstate(all="ignore"):
            gradient, hessian, _ = self.call(y, np.full((1, len(y)), score), None)
        return gradient, hessian

    def _imbalance(self, score: float, y: Targets, weight: Floats | None) -> float:
        """The sum of the gradients over that of their magnitudes, or NaN if one is not finite.

        It lies between -1 and 1 in any unit, and is 0 at the best constant.
        """
        gradient, _ = self._derivatives_at(score, y)
        with np.errstate(all="ignore"):
            magnitude = np.average(np.abs(gradient), weights=weight)
            return float(np.average(gradient, weights=weight) / magnitude) if magnitude else 0.0

    def _find_best_constant(self, y: Targets, weight: Floats | None) -> float:
        """The score at which the gradients add up to zero, or the mean of y if there is none."""

        @cache
        def imbalance(score: float) -> float:
            value = self._imbalance(score, y, weight)
            return 0.0 if abs(value) < _TOLERANCE else value

        mean = float(np.average(y, weights=weight))
        if imbalance(mean) == 0:
            return mean
        # Each guess has a first step in its own unit: that of y, or that of a logarithm.
        steps = {mean: float(np.average(np.abs(y - mean), weights=weight)) or 1.0}
        steps.setdefault(float(np.log(mean)) if mean > 0 else 0.0, 1.0)
        guesses = [score for score in steps if np.isfinite(imbalance(score))]
        if not guesses:
            return mean
        near = min(guesses, key=lambda score: abs(imbalance(score)))
        if imbalance(near) == 0:
            return near

        step = -steps[near] if imbalance(near) > 0 else steps[near]
        for _ in range(_MAX_BRACKET_STEPS):
            far = near + step
            if np.isnan(imbalance(far)):  # The function overflows there, or is not defined.
                step /= 2
            elif imbalance(near) * imbalance(far) > 0:
                near = far
                step *= 2
            else:
                return float(brentq(imbalance, near, far, xtol=_TOLERANCE * abs(step), disp=False))
        return mean

    def _probe_log_link(self, y: Targets, weight: Floats | None) -> bool:
        """Whether the best constant moves with the logarithm of the targets' scale."""
        if y.min() < 0:
            return False
        for factor in _PROBE_FACTORS:
            lower = self._score + (1 - _PROBE_MARGIN) * np.log(factor)
            upper = self._score + (1 + _PROBE_MARGIN) * np.log(factor)
            scaled = factor * y
            try:
                below = self._imbalance(lower, scaled, weight)
                if not below < 0 < self._imbalance(upper, scaled, weight):
                    return False
            except (ValueError, LookupError, AssertionError):
                return False  # The function refuses targets other than its own.
        return True
