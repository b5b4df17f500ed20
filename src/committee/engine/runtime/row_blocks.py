"""Sums of floats that do not depend on the number of threads.

Threads divide the rows in whole blocks. Each block's sum is stored apart, and these are added in
order, so the rounding is always the same.
"""

import numpy as np
from numba.extending import register_jitable

from committee.engine.runtime.arrays import Floats, ceil_div
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import inline
from committee.engine.runtime.team import team_size

ROW_BLOCK = 512


def make_block_sums(n_rows: int, n_sums: int) -> Floats:
    """Zeros of shape (n_blocks, n_sums), for each block's part of several sums."""
    return np.zeros((ceil_div(n_rows, ROW_BLOCK), n_sums))


@register_jitable  # Both Python and kernels call it.
def row_range(n_rows: int, part: int, n_parts: int) -> tuple[int, int]:
    """The start and stop of one of `n_parts` nearly equal ranges of whole blocks."""
    n_blocks = ceil_div(n_rows, ROW_BLOCK)
    first_block = n_blocks * part // n_parts
    stop_block = n_blocks * (part + 1) // n_parts
    return first_block * ROW_BLOCK, min(stop_block * ROW_BLOCK, n_rows)


@inline
def thread_rows(barrier: Barrier, thread: int, n_rows: int) -> tuple[int, int]:
    """The start and stop of the rows that one thread of a team works on."""
    return row_range(n_rows, thread, team_size(barrier))


@inline
def sum_blocks(block_sums: Floats, column: int) -> float:
    """Add up one column of `block_sums`, in order."""
    total = 0.0
    for block in range(len(block_sums)):
        total += block_sums[block, column]
    return total


@inline
def team_sum(barrier: Barrier, block_sums: Floats, column: int) -> float:
    """As `sum_blocks`, after waiting until every thread has written its blocks."""
    wait(barrier, team_size(barrier))
    return sum_blocks(block_sums, column)
