"""Nearest neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from committee.core.base import Classifier, Regressor
from committee.engine.runtime.arrays import Floats32
from committee.learners.dense.base import DenseBatch, DenseModel
from committee.learners.dense.distances import squared_distances

TIE = 1e-4  # Squared distances that differ by less, in proportion or outright, are the same.
# A neighbour's weight is inversely proportional to its squared distance plus two offsets, which
# keep an exact match from taking all the weight. The first is a share of the last neighbour's
# squared distance.
RELATIVE_OFFSET = 0.05
ABSOLUTE_OFFSET = 1e-3
# This much probability is spread evenly over the classes, so that no class is impossible.
LABEL_SMOOTHING = 0.02
_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    points: Floats32
    targets: Floats32
    weight: Floats32
    size: int
    classifies: bool

    def scores(self, block: Floats32) -> Floats32:
        n_parts = min(len(block), 1 + len(block) * len(self.points) // _PAIRS_AT_ONCE)
        means = np.vstack([*map(self._means, np.array_split(block, n_parts))])
        return np.log(means + LABEL_SMOOTHING / means.shape[1]) if self.classifies else means

    def _means(self, block: Floats32) -> Floats32:
        distances = squared_distances(block, self.points)
        reach = np.partition(distances, self.size - 1, axis=1)[:, self.size - 1, None]
        # Rows as far as the last count too, so that neither their order nor rounding decides.
        rows, near = np.nonzero(distances <= reach * (1 + TIE) + TIE)
        say = self.weight[near] / (
            distances[rows, near] + RELATIVE_OFFSET * reach[rows, 0] + ABSOLUTE_OFFSET
        )
        shares = sparse.csr_array((say, (rows, near)), distances.shape)
        return shares @ self.targets / shares.sum(axis=1)[:, None]


class _Neighbours(DenseModel):
    """The nearest rows' mean, in which the nearer count for more."""

    def __init__(
        self, n_neighbors: int = 10, *, warm_start: bool = False, random_state: Any = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, lesson: DenseBatch, past: Any) -> Neighbourhood:
        points, targets, weight = (each[lesson.weight > 0] for each in lesson[:3])
        size = min(self.n_neighbors, len(points))
        return Neighbourhood(points, targets, weight, size, lesson.classifies)


class NeighboursClassifier(Classifier, _Neighbours):
    """The classes' shares among the nearest rows."""


class NeighboursRegressor(Regressor, _Neighbours):
    """The mean of the nearest rows."""
