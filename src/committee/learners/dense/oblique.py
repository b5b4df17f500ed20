"""Boosting with oblique splits, made on sums and differences of pairs of inputs."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from committee.core.base import Classifier, Regressor
from committee.data.types import (
    RandomStateLike,
)
from committee.engine.runtime.arrays import Floats, Floats32, Indices
from committee.learners.dense.base import DenseData, DenseModel

MAX_PAIRS = 24
LOG_EPSILON = 1e-12  # This is added to a probability, so that its logarithm is finite.
_SAMPLED_ROWS = 5000
_NORM_EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class ObliqueBooster:
    """A booster that was fitted to the inputs, and to the sum and difference of each pair."""

    pairs: Indices  # Shape (2, n_pairs): positions among the inputs.
    booster: BaseEstimator

    def add_pairs(self, inputs: Floats32) -> Floats32:
        first, second = (inputs.take(side, axis=1) for side in self.pairs)
        return np.hstack([inputs, first + second, first - second])

    def scores(self, inputs: Floats32) -> Floats:
        if self.booster.task_.is_classification:
            return np.log(self.booster.predict_proba(self.add_pairs(inputs)) + LOG_EPSILON)
        return self.booster.predict(self.add_pairs(inputs))[:, None]


def _correlated_pairs(inputs: Floats32) -> Indices:
    """The most correlated inputs, whose difference is hard to see for splits along the axes."""
    sample = inputs[:: 1 + len(inputs) // _SAMPLED_ROWS]
    n_distinct = 1 + (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0)
    non_binary = np.flatnonzero(n_distinct > 2)
    centred = sample[:, non_binary] - sample[:, non_binary].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + _NORM_EPSILON
    pairs = np.array(np.triu_indices(len(non_binary), 1))
    strongest = np.argsort(-np.abs(centred.T @ centred)[*pairs], kind="stable")[:MAX_PAIRS]
    return non_binary[pairs[:, strongest]]


class _Oblique(DenseModel[ObliqueBooster]):
    """A booster on the scaled inputs, and on sums and differences of the most correlated ones."""

    def __init__(
        self,
        booster: BaseEstimator,
        *,
        n_estimators: int = 100,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.booster = booster
        self.n_estimators = n_estimators
        self.warm_start = warm_start
        self.random_state = random_state

    def _fits_median(self) -> bool:
        return self.booster.get_params().get("loss") in ("absolute_error", "quantile")

    def _centres_target(self) -> bool:
        return self.booster.get_params().get("loss") != "poisson"

    def _learn(self, data: DenseData, previous: ObliqueBooster | None) -> ObliqueBooster:
        booster = copy(previous.booster) if previous else clone(self.booster)
        booster.set_params(n_estimators=self.n_estimators, warm_start=True, random_state=data.seed)
        pairs = previous.pairs if previous else _correlated_pairs(data.inputs)
        function = ObliqueBooster(pairs, booster)
        y = data.targets.argmax(axis=1) if data.is_classification else data.targets[:, 0]
        weight = data.weight if np.ptp(data.weight) else None
        booster.fit(function.add_pairs(data.inputs), y, weight)
        return function


class ObliqueClassifier(Classifier, _Oblique):
    """Oblique boosting of classes."""


class ObliqueRegressor(Regressor, _Oblique):
    """Oblique boosting of values."""
