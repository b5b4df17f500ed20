"""Distances between rows of dense matrices."""

import numpy as np
from numpy.typing import NDArray


def squared_distances(
    these: NDArray[np.floating], those: NDArray[np.floating]
) -> NDArray[np.floating]:
    """The squared Euclidean distance from each of `these` rows to each of `those`."""
    distances = (-2 * these) @ those.T
    distances += np.square(those).sum(axis=1)
    distances += np.square(these).sum(axis=1)[:, None]
    return np.maximum(distances, 0, out=distances)
