"""Distances between rows of dense matrices."""

import numpy as np

from committee.engine.runtime.arrays import Floats32


def squared_distances(these: Floats32, those: Floats32) -> Floats32:
    """The squared Euclidean distance from each of `these` rows to each of `those`."""
    distances = these @ (-2 * those.T)
    distances += np.square(those).sum(axis=1)
    distances += np.square(these).sum(axis=1)[:, None]
    return np.maximum(distances, 0, out=distances)
