"""Threads divide rows in whole blocks, and floats are added up a block at a time.

So the number of threads changes no sum.
"""

import numpy as np

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import inline
from committee.engine.runtime.team import Gate, meet, size_of

BLOCK = 512


def room_for_sums(n_rows: int, n_sums: int) -> Floats:
    """Blocks by sums."""
    return np.zeros((-(-n_rows // BLOCK), n_sums))


@inline
def part_of_rows(n_rows: int, part: int, n_parts: int) -> tuple[int, int]:
    """Where one of several even parts starts and stops. Python calls it as `.py_func`."""
    n_blocks = -(-n_rows // BLOCK)
    start, stop = n_blocks * part // n_parts, n_blocks * (part + 1) // n_parts
    return start * BLOCK, min(stop * BLOCK, n_rows)


@inline
def own_rows(gate: Gate, thread: int, n_rows: int) -> tuple[int, int]:
    """Where a thread's rows start and stop."""
    return part_of_rows(n_rows, thread, size_of(gate))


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
