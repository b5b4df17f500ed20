"""Threads divide rows in whole blocks, and floats are added up a block at a time.

So the number of threads changes no sum.
"""

import numpy as np

from committee.engine.arrays import Floats
from committee.engine.native import inline
from committee.engine.team import Gate, meet, size_of

BLOCK = 512


def room_for_sums(n_rows: int, n_sums: int) -> Floats:
    """Blocks by sums."""
    return np.zeros((-(-n_rows // BLOCK), n_sums))


@inline
def own_rows(gate: Gate, thread: int, n_rows: int) -> tuple[int, int]:
    """Where a thread's rows start and stop."""
    n_blocks, size = -(-n_rows // BLOCK), size_of(gate)
    return n_blocks * thread // size * BLOCK, min(n_blocks * (thread + 1) // size * BLOCK, n_rows)


@inline
def sum_blocks(sums: Floats, which: int) -> float:
    result = 0.0
    for block in range(len(sums)):
        result += sums[block, which]
    return result


@inline
def team_sum(gate: Gate, sums: Floats, which: int) -> float:
    """The sum, once every thread has written its blocks' parts."""
    meet(gate, size_of(gate))
    return sum_blocks(sums, which)
