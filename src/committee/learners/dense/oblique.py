"""Boosting that can also cut diagonally."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from committee.core.base import Classifier, Regressor
from committee.engine.runtime.arrays import Floats32, Indices
from committee.learners.dense.base import DenseBatch, DenseModel

MOST_PAIRS = 24
LOG_EPSILON = 1e-12  # This is added to a probability, so that its logarithm is finite.
_SAMPLED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class ObliqueBooster:
    pairs: Indices  # two rows of inputs
    booster: Any

    def widened(self, block: Floats32) -> Floats32:
        first, second = (block.take(side, axis=1) for side in self.pairs)
        return np.hstack([block, first + second, first - second])

    def scores(self, block: Floats32) -> Any:
        if self.booster.task_.is_classification:
            return np.log(self.booster.predict_proba(self.widened(block)) + LOG_EPSILON)
        return self.booster.predict(self.widened(block))[:, None]


def _correlated_pairs(block: Floats32) -> Indices:
    """Two columns that move together hide their difference from cuts along the axes."""
    sample = block[:: 1 + len(block) // _SAMPLED_ROWS]
    graded = np.flatnonzero((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) > 1)
    centred = sample[:, graded] - sample[:, graded].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-12
    pairs = np.array(np.triu_indices(len(graded), 1))
    strongest = np.argsort(-np.abs(centred.T @ centred)[*pairs], kind="stable")[:MOST_PAIRS]
    return graded[pairs[:, strongest]]


class _Oblique(DenseModel):
    """A booster on the scaled inputs, and on sums and differences of the most correlated ones."""

    def __init__(
        self,
        booster: Any,
        *,
        n_estimators: int = 100,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.booster = booster
        self.n_estimators = n_estimators
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, lesson: DenseBatch, past: ObliqueBooster | None) -> ObliqueBooster:
        booster = copy(past.booster) if past else clone(self.booster)
        booster.set_params(
            n_estimators=self.n_estimators, warm_start=True, random_state=lesson.seed
        )
        function = ObliqueBooster(past.pairs if past else _correlated_pairs(lesson.block), booster)
        y = lesson.targets.argmax(axis=1) if lesson.classifies else lesson.targets[:, 0]
        weight = lesson.weight if np.ptp(lesson.weight) else None
        booster.fit(function.widened(lesson.block), y, weight)
        return function


class ObliqueClassifier(Classifier, _Oblique):
    """Oblique boosting of classes."""


class ObliqueRegressor(Regressor, _Oblique):
    """Oblique boosting of values."""
