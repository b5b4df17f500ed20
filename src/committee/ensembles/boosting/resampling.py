"""The rows that a member of AdaBoost or LogitBoost learns from."""

import numpy as np

from committee.core.contracts import Draw
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.sampling import BootstrapSampler


def weighted_draw(seed: int, weight: Floats, resample: bool) -> Draw:
    """A booster's rows: all of them with their weights, or a bootstrap in proportion to those."""
    if not resample:
        return Draw(seed, weight=weight)
    return Draw(
        seed, counts=BootstrapSampler(len(weight), weight).draw(int(np.count_nonzero(weight)), seed)
    )
