"""Calibrate probabilities on held-out predictions that already exist, with no refitting."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin

from committee.analysis.comparison import CrossValidation
from committee.analysis.problem import Fold, Problem
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.metrics import log_loss, score
from committee.core.rules import softmax
from committee.engine.runtime.arrays import Floats


@dataclass(frozen=True)
class TemperatureScaling:
    """Probabilities in proportion to (p + floor) ** power. The likeliest class stays so."""

    power: float = 1.0
    floor: float = 1e-6  # gives some probability to a class that no member voted for

    @classmethod
    def fit(cls, y: NDArray[Any], predicted: Floats, weight: Floats | None) -> Self:
        def loss(logs: Floats) -> float:
            return log_loss(y, cls(*np.exp(logs)).apply(predicted), weight)

        found = minimize(loss, np.log([1, 1e-3]), bounds=np.log([(0.05, 20), (1e-6, 1)]))
        return cls(*np.exp(found.x).tolist())

    def apply(self, predicted: Floats) -> Floats:
        return softmax(self.power * np.log(predicted + self.floor))


class Calibrated(ClassifierMixin, BaseEstimator):
    """A classifier whose probabilities are tempered in a way that was found beforehand."""

    def __init__(self, estimator: Any, tempering: TemperatureScaling) -> None:
        self.estimator = estimator
        self.tempering = tempering

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator.classes_

    def predict(self, X: Any) -> NDArray[Any]:
        return self.estimator.predict(X)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        return self.tempering.apply(self.estimator.predict_proba(X))


def calibrate(
    trial: CrossValidation, problem: Problem, folds: list[Fold]
) -> tuple[TemperatureScaling, CrossValidation]:
    """The tempering for all held-out rows, and scores of rows that their tempering did not see."""
    rows = np.concatenate([test for _, test in folds])
    held_out, predicted = problem.take(rows), np.vstack(trial.predicted)

    def fit_on(chosen: NDArray[np.bool_]) -> TemperatureScaling:
        weight = None if held_out.weight is None else held_out.weight[chosen]
        return TemperatureScaling.fit(held_out.y[chosen], predicted[chosen], weight)

    units = rows if held_out.groups is None else held_out.groups
    half = np.unique(units, return_inverse=True)[1] % 2 == 1
    if not half.any():
        raise ValueError("Calibration needs at least 2 held-out rows or groups.")
    tempered = np.where(
        half[:, None], fit_on(~half).apply(predicted), fit_on(half).apply(predicted)
    )
    parts = np.split(tempered, np.cumsum([len(test) for _, test in folds])[:-1])
    tests = (problem.take(test) for _, test in folds)
    scores = [score(test.y, part, test.weight) for test, part in zip(tests, parts, strict=True)]
    return fit_on(half | ~half), CrossValidation(f"{trial.name}, calibrated", scores)
