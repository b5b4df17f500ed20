"""Calibrate probabilities on held-out predictions that already exist, with no refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from committee.analysis.comparison import CrossValidation
from committee.core.metrics import log_loss
from committee.core.rules.links import softmax
from committee.core.splitters import Fold, odd_half, tested_rows, units_of
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Mask

_INITIAL_POWER = 1
_INITIAL_FLOOR = 1e-3
_POWER_BOUNDS = (0.05, 20)
_FLOOR_BOUNDS = (1e-6, 1)


@dataclass(frozen=True)
class TemperatureScaling:
    """Probabilities in proportion to (p + floor) ** power. The likeliest class stays the same."""

    power: float = 1.0  # This is the inverse of the temperature.
    floor: float = 1e-6  # It gives some probability to a class that no member voted for.

    @classmethod
    def fit(cls, target: Target, predicted: Floats, weight: Floats | None) -> Self:
        """Minimise the log loss. Both parameters are searched on a logarithmic scale."""

        def loss(log_parameters: Floats) -> float:
            power, floor = np.exp(log_parameters)
            return log_loss(target, cls(power, floor).apply(predicted), weight)

        start = np.log([_INITIAL_POWER, _INITIAL_FLOOR])
        result = minimize(loss, start, bounds=np.log([_POWER_BOUNDS, _FLOOR_BOUNDS]))
        power, floor = np.exp(result.x).tolist()
        return cls(power, floor)

    def apply(self, predicted: Floats) -> Floats:
        return softmax(self.power * np.log(predicted + self.floor))


def calibrate(
    result: CrossValidation, data: Dataset, folds: Sequence[Fold]
) -> tuple[TemperatureScaling, CrossValidation]:
    """The scaling that fits all held-out rows, and the scores after calibration.

    For the scores, each half of the rows is calibrated by a scaling fitted to the other half.
    """
    rows = tested_rows(folds)
    held_out = data.take(rows)
    predicted = np.vstack(result.predicted)

    def fit_on(is_in_half: Mask) -> TemperatureScaling:
        half = held_out.take(is_in_half)
        return TemperatureScaling.fit(half.target, predicted[is_in_half], half.weight)

    is_odd = odd_half(units_of(rows, data))
    if not is_odd.any():
        raise ValueError("Calibration needs at least 2 held-out rows or groups.")
    calibrated = np.where(
        is_odd[:, None], fit_on(~is_odd).apply(predicted), fit_on(is_odd).apply(predicted)
    )
    by_fold = np.split(calibrated, np.cumsum([len(fold.test) for fold in folds])[:-1])
    after = CrossValidation(f"{result.name}, calibrated")
    for fold, probabilities in zip(folds, by_fold, strict=True):
        after.add_fold(data.take(fold.test), probabilities)
    return TemperatureScaling.fit(held_out.target, predicted, held_out.weight), after
