"""The rows that a member of AdaBoost or LogitBoost learns from."""

import numpy as np

from committee.core.contracts import Draw
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.sampling import BootstrapSampler


def weighted_draw(seed: int, weight: Floats, resample: bool) -> Draw:
    """All rows with their weights or, with `resample`, a bootstrap in proportion to the weights."""
    if not resample:
        return Draw(seed, weight=weight)
    n_draws = int(np.count_nonzero(weight))
    return Draw(seed, counts=BootstrapSampler(len(weight), weight).draw(n_draws, seed))
