"""Corrections for weights that let a few rows of a rare class count as much as all the others.

The trees soon fit those few rows, and then give the class's new rows too low a score. The weighted
validation loss rises for that reason alone, while the order of the rows is still improving. So the
heavy rows get more L2, and early stopping judges each round at its best intercept.
"""

import numpy as np
from scipy.special import expit

from committee.engine.grow.leafwise.losses import BinomialLoss
from committee.engine.grow.leafwise.objective import RawPredictions

_ORDINARY_WEIGHT_RATIO = 2.0  # A class's rows may weigh so many times the mean, and not be heavy.
_SHIFT_PRIOR_VARIANCE = 4.0  # In squared log odds. It holds the shift where few rows decide it.
_MAX_NEWTON_STEPS = 8
_MAX_NEWTON_STEP = 1.0
_SHIFT_TOLERANCE = 0.01


def excess_class_weight(predictions: RawPredictions) -> float:
    """How much more than an ordinary row the heaviest class's rows weigh on average, or 0."""
    y, weight = predictions.data.y, predictions.data.weight
    if weight is None or predictions.loss.task == "regression":
        return 0.0
    class_means = np.bincount(y, weight) / np.bincount(y).clip(1)
    return max(0.0, float(class_means.max() - _ORDINARY_WEIGHT_RATIO * weight.mean()))


def needs_shift(validation: RawPredictions) -> bool:
    """Whether these rows are judged by the log loss of two classes, of which one is heavy."""
    return isinstance(validation.loss, BinomialLoss) and excess_class_weight(validation) > 0


def best_shift(validation: RawPredictions) -> tuple[float, float]:
    """The constant to add to the log odds that gives the lowest log loss, and that loss."""
    y, weight, [raw] = validation.data.y, validation.data.weight, validation.data.raw
    # The prior counts against rows of the heavy class, since they are the fewer.
    ridge = excess_class_weight(validation) / validation.total_weight / _SHIFT_PRIOR_VARIANCE
    shift = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        probability = expit(raw + shift)
        gradient = np.average(probability - y, weights=weight) + ridge * shift
        hessian = np.average(probability * (1 - probability), weights=weight) + ridge
        step = float(np.clip(gradient / hessian, -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP))
        shift -= step
        if abs(step) < _SHIFT_TOLERANCE:
            break
    losses = np.logaddexp(0, (1 - 2 * y) * (raw + shift))
    return shift, float(np.average(losses, weights=weight))
