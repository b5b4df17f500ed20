"""The cuts of extremely randomised trees, for eight columns at once.

A threshold is drawn evenly between a node's least and greatest value, and must then be found among
the column's edges. A long column is searched at evenly spaced *rungs*, which stay in cache. Where
a node spans many of them, its cut is drawn by rank between the two that hold the threshold.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats
from committee.engine.runtime.intrinsics import bit_length, unlikely
from committee.engine.runtime.jit import inline
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.random import uniform_lanes
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    gather_at,
    load,
    maximum,
    minimum,
    reduce_max,
    to_bitmask,
    where,
)
from committee.engine.runtime.simd_math import to_floats, to_integers

AT_EDGE = -np.inf  # as a threshold: the value of the cut's own code
_RUNGS, _FEWEST_SPANNED = 512, 16
_CACHED_EDGES = 1 << 18  # of a table that needs no rungs


def ladders_of(columns: NDArray[Any]) -> NDArray[np.int64]:
    """For each column, the edge before its first, and the codes from rung to rung."""
    is_long = columns["n_codes"].sum() > _CACHED_EDGES
    spacing = columns["n_codes"] // _RUNGS * is_long | 1  # Odd, or they would clash in the cache.
    return np.column_stack([columns["first_edge"] - 1, spacing])


@inline
def draw_cuts(
    edges: Floats,
    ladders: Any,
    features: Vector,
    low: Vector,
    high: Vector,
    gaps: Vector,
    key: int,
    keys: Codes,
) -> tuple[Vector, Vector]:
    """A cut and a threshold between two codes. `keys` are the node's codes by lane, if at hand.

    With missing values, one draw in eight sets them against all the others.
    """
    origins, spacing = gather_at(ladders, 2 * features), gather_at(ladders, 2 * features + 1)
    least, most = gather_at(edges, origins + low), gather_at(edges, origins + high)
    share = uniform_lanes(key, features)
    threshold = least * (1.0 - share) + most * share
    inside = (least < threshold) & (threshold < most)  # An infinite or tiny range has no inside.
    cut, stop = _bracket(edges, origins, low, high, spacing, threshold, keys)
    if unlikely(to_bitmask(where(inside, stop - cut > 1, low < high)) != 0):
        cut, stop = where(inside, cut, low), where(inside, stop, high)
        threshold = where(inside, where(stop - cut > 1, AT_EDGE, threshold), np.nan)
        cut += _floor(uniform_lanes(~key, features) * to_floats(stop - cut))
    all_present = (low == high) | gaps & (to_integers(share * 2.0**20) & 7 == 0)
    return where(all_present, high, cut), where(all_present, np.inf, threshold)


@inline
def _floor(numbers: Vector) -> Vector:
    nearest = to_integers(numbers)
    return where(to_floats(nearest) > numbers, nearest - 1, nearest)


@inline
def _bracket(
    edges: Floats,
    origins: Vector,
    low: Vector,
    high: Vector,
    spacing: Vector,
    threshold: Vector,
    keys: Codes,
) -> tuple[Vector, Vector]:
    """The range of cuts that the threshold may stand for."""
    below, above = low, high
    if to_bitmask(spacing > 1):
        spacing = where(high - low >= _FEWEST_SPANNED * spacing, spacing, 1)
        below = _floor(to_floats(low) / to_floats(spacing))
        above = _floor(to_floats(high - 1) / to_floats(spacing)) + 1
    n_steps = bit_length(reduce_max(maximum(above - below - 1, 0)))
    if 0 < len(keys) <= 2 * n_steps * LANES:  # A few rows' own values are fetched all at once.
        cut = low
        for first in range(0, len(keys), LANES):
            own = minimum(maximum(load(keys, first), low), high)
            cut = maximum(cut, where(gather_at(edges, origins + own) <= threshold, own, 0))
        return cut, cut + 1
    for _ in range(n_steps):
        middle = (below + above) >> 1
        code = maximum((middle & NO_CODE) * (spacing & NO_CODE), 1)  # 32 bits multiply sooner.
        passed = (middle == below) | (gather_at(edges, origins + code) <= threshold)
        below, above = where(passed, middle, below), where(passed, above, middle)
    return maximum(below * spacing, low), minimum(above * spacing, high)
