"""Order a feature's categories, so that the best subset is found as a threshold on their ranks."""

import numpy as np

from committee.engine.runtime.arrays import Codes, Floats
from committee.engine.runtime.jit import as_int32, device_function, signed
from committee.engine.runtime.simd import broadcast, load, store, where
from committee.engine.runtime.simd_math import round_for_ties
from committee.engine.runtime.vector_type import LANES

MAX_RANKS = 128
_MAX_EXACTLY_RANKED = 64


@device_function
def rank_categories(keys: Floats, n_categories: int, ranks: Codes) -> int:
    """Rank the categories by their keys, from 1, and return the highest rank.

    Equal keys get equal ranks. Both arrays need padding, and the keys are rounded in place.

    Nothing is sorted, since sorting mispredicts a branch at each step. A few keys are each compared
    with all the others. Many keys are bucketed on an even scale, which merges only near neighbours.
    """
    for start in range(0, n_categories, LANES):
        store(keys, start, round_for_ties(load(keys, start)))
    low = np.inf
    high = -np.inf
    for key in keys[:n_categories]:
        low = min(low, key)
        high = max(high, key)

    if n_categories <= _MAX_EXACTLY_RANKED:
        for start in range(0, n_categories, LANES):
            own_keys = load(keys, start)
            rank = broadcast(1)
            for other in keys[:n_categories]:
                rank = where(own_keys > other, rank + 1, rank)
            store(ranks, start, rank)
    elif 0 < MAX_RANKS / (high - low) < np.inf:
        scale = (MAX_RANKS - 0.5) / (high - low)
        for category in range(n_categories):
            ranks[category] = 1 + as_int32((keys[category] - low) * scale)
    else:  # The keys are all equal, or their range is infinite.
        for start in range(0, n_categories, LANES):
            store(ranks, start, broadcast(1))

    highest = 0
    for rank in ranks[:n_categories]:
        highest = max(highest, signed(rank))
    return highest
