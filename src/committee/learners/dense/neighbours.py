"""Nearest neighbours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.core.base import Classifier, Regressor
from committee.data.types import (
    RandomStateLike,
)
from committee.engine.runtime.arrays import Floats32
from committee.learners.dense.base import DenseData, DenseModel
from committee.learners.dense.distances import squared_distances

# Squared distances within this relative and absolute tolerance count as equal.
TIE_TOLERANCE = 1e-4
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
    """The training rows, of which the `size` nearest predict each new row."""

    # Distances are computed in the type of the points. It is float64, so that rounding error does
    # not decide which rows are neighbours. Older files have float32.
    points: NDArray[np.floating]
    targets: Floats32
    weight: Floats32
    size: int
    classifies: bool

    def scores(self, inputs: Floats32) -> Floats32:
        n_batches = min(len(inputs), 1 + len(inputs) * len(self.points) // _PAIRS_AT_ONCE)
        means = np.vstack([self._means(batch) for batch in np.array_split(inputs, n_batches)])
        return np.log(means + LABEL_SMOOTHING / means.shape[1]) if self.classifies else means

    def _means(self, inputs: Floats32) -> Floats32:
        distances = squared_distances(inputs.astype(self.points.dtype), self.points)
        radius = np.partition(distances, self.size - 1, axis=1)[:, self.size - 1, None]
        # Rows as far as the last neighbour count too, so neither their order nor rounding decides.
        rows, neighbours = np.nonzero(distances <= radius * (1 + TIE_TOLERANCE) + TIE_TOLERANCE)
        divisors = distances[rows, neighbours] + RELATIVE_OFFSET * radius[rows, 0] + ABSOLUTE_OFFSET
        used, positions = np.unique(neighbours, return_inverse=True)
        weights = sparse.csr_array(
            (self.weight[neighbours] / divisors, (rows, positions)), (len(inputs), len(used))
        )
        # Rounding to float32 keeps classes tied, in whatever order their weights were added.
        return (weights @ self.targets[used] / weights.sum(axis=1)[:, None]).astype(np.float32)


class _Neighbours(DenseModel[Neighbourhood]):
    """The mean target of the nearest rows, weighted by their inverse squared distance."""

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, data: DenseData, previous: Neighbourhood | None) -> Neighbourhood:
        rows = np.flatnonzero(data.weight > 0)
        return Neighbourhood(
            points=data.inputs[rows].astype(np.float64),
            targets=data.targets[rows],
            weight=data.weight[rows],
            size=min(self.n_neighbors, len(rows)),
            classifies=data.is_classification,
        )


class NeighboursClassifier(Classifier, _Neighbours):
    """The classes' shares among the nearest rows."""


class NeighboursRegressor(Regressor, _Neighbours):
    """The mean of the nearest rows."""
