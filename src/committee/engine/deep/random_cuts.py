"""The cuts of extremely randomised trees, for eight columns at once."""

import numpy as np

from committee.engine.arrays import Codes, Floats
from committee.engine.chance import uniform_lanes
from committee.engine.native import bit_length, inline
from committee.engine.vector_math import to_floats, to_integers
from committee.engine.vectors import LANES, Vector, larger, largest, load, look_up, smaller, where


@inline
def draw_cuts(
    edges: Floats, firsts: Vector, low: Vector, high: Vector, gaps: Vector, key: int, keys: Codes
) -> tuple[Vector, Vector]:
    """Draw thresholds evenly between the values of two codes, and return a cut with each.

    `firsts` are the columns' first edges, and `keys` the node's codes, rows by lanes, if at hand.
    With missing values, one draw in eight sets them against all the others.
    """
    least, most = look_up(edges, firsts + low - 1), look_up(edges, firsts + high - 1)
    share = uniform_lanes(key, firsts)
    threshold = least * (1.0 - share) + most * share
    cut = _last_code_below(edges, firsts - 1, low, high, threshold, keys)
    inside = (least < threshold) & (threshold < most)  # An infinite or tiny range has no inside.
    by_rank = smaller(low + to_integers(share * to_floats(high - low) - 0.5), high - 1)
    cut, threshold = where(inside, cut, by_rank), where(inside, threshold, np.nan)
    all_present = (low == high) | gaps & (to_integers(share * 2.0**20) & 7 == 0)
    return where(all_present, high, cut), where(all_present, np.inf, threshold)


@inline
def _last_code_below(
    edges: Floats, origins: Vector, low: Vector, high: Vector, threshold: Vector, keys: Codes
) -> Vector:
    """In a small node it is quicker to try the rows' own codes, whose loads do not wait in turn."""
    n_steps = bit_length(largest(larger(high - low - 1, 0)))
    if 0 < len(keys) <= 2 * n_steps * LANES:
        cut = low
        for first in range(0, len(keys), LANES):
            own = smaller(larger(load(keys, first), low), high)
            cut = larger(cut, where(look_up(edges, origins + own) <= threshold, own, 0))
        return cut
    for _ in range(n_steps):
        middle = (low + high) >> 1
        below = look_up(edges, origins + middle) <= threshold
        low, high = where(below, middle, low), where(below, high, middle)
    return low
