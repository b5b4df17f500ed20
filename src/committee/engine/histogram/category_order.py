"""Put a column's categories in order, so that the best set is one cut along that order."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.jit import as_int32, device_function, signed
from committee.engine.runtime.simd import LANES, load, spread, store, where
from committee.engine.runtime.simd_math import blur

MOST_RANKS = 128
_COMPARE_ALL = 64


@device_function
def rank_levels(keys: NDArray[np.float64], n_levels: int, ranks: NDArray[np.uint32]) -> int:
    """Rank the keys from 1, equal keys alike, and return the highest rank. Arrays need padding.

    Nothing is sorted, since sorting mispredicts a branch at each step. A few keys are compared all
    with all; many are spread over an even scale, which merges only near neighbours.
    """
    low, high, last = np.inf, -np.inf, 0
    for first in range(0, n_levels, LANES):
        store(keys, first, blur(load(keys, first)))
    for key in keys[:n_levels]:
        low, high = min(low, key), max(high, key)
    if n_levels <= _COMPARE_ALL or not 0 < MOST_RANKS / (high - low) < np.inf:
        for first in range(0, n_levels, LANES):
            own, rank = load(keys, first), spread(1)
            for other in keys[: n_levels * (n_levels <= _COMPARE_ALL)]:
                rank = where(own > other, rank + 1, rank)
            store(ranks, first, rank)
    else:
        scale = (MOST_RANKS - 0.5) / (high - low)
        for level in range(n_levels):
            ranks[level] = 1 + as_int32((keys[level] - low) * scale)
    for rank in ranks[:n_levels]:
        last = max(last, signed(rank))
    return last
