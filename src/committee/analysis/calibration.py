"""Calibrate probabilities on held-out predictions that already exist, with no refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from committee.analysis.comparison import CrossValidation
from committee.core.metrics import log_loss, usual_scores
from committee.core.rules.links import softmax
from committee.core.splitters import Fold, odd_half, tested_rows
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Mask


@dataclass(frozen=True)
class TemperatureScaling:
    """Probabilities in proportion to (p + floor) ** power. The likeliest class stays so."""

    power: float = 1.0
    floor: float = 1e-6  # gives some probability to a class that no member voted for

    @classmethod
    def fit(cls, target: Target, predicted: Floats, weight: Floats | None) -> Self:
        def loss(logs: Floats) -> float:
            return log_loss(target, cls(*np.exp(logs)).apply(predicted), weight)

        found = minimize(loss, np.log([1, 1e-3]), bounds=np.log([(0.05, 20), (1e-6, 1)]))
        return cls(*np.exp(found.x).tolist())

    def apply(self, predicted: Floats) -> Floats:
        return softmax(self.power * np.log(predicted + self.floor))


def calibrate(
    result: CrossValidation, data: Dataset, folds: Sequence[Fold]
) -> tuple[TemperatureScaling, CrossValidation]:
    """The scaling that suits all held-out rows, and scores of rows that their scaling never saw."""
    rows = tested_rows(folds)
    held_out = data.take(rows)
    predicted = np.vstack(result.predicted)

    def fit_on(chosen: Mask) -> TemperatureScaling:
        part = held_out.take(chosen)
        return TemperatureScaling.fit(part.target, predicted[chosen], part.weight)

    is_odd = odd_half(rows if held_out.groups is None else held_out.groups)
    if not is_odd.any():
        raise ValueError("Calibration needs at least 2 held-out rows or groups.")
    calibrated = np.where(
        is_odd[:, None], fit_on(~is_odd).apply(predicted), fit_on(is_odd).apply(predicted)
    )
    by_fold = np.split(calibrated, np.cumsum([len(fold.test) for fold in folds])[:-1])
    tests = (data.take(fold.test) for fold in folds)
    scores = [
        usual_scores(test.target, own, test.weight)
        for test, own in zip(tests, by_fold, strict=True)
    ]
    scaling = TemperatureScaling.fit(held_out.target, predicted, held_out.weight)
    return scaling, CrossValidation(f"{result.name}, calibrated", scores)
