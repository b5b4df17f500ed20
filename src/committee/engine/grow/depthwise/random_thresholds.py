"""The thresholds of extremely randomised trees, for eight features at once.

A threshold is drawn uniformly between a feature's least and greatest value in the node, and its
code must then be found among the feature's edges. With very many edges, the binary search visits
only evenly spaced *skip points*, which stay in cache. Where a node spans many of those, the code is
drawn uniformly between the two that enclose the threshold.
"""

import numpy as np

from committee.engine.runtime.arrays import Codes, Floats, Integers, Records
from committee.engine.runtime.intrinsics import bit_length, unlikely
from committee.engine.runtime.jit import inline
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.random import uniform_lanes
from committee.engine.runtime.simd import (
    gather_at,
    load,
    maximum,
    minimum,
    reduce_max,
    to_bitmask,
    where,
)
from committee.engine.runtime.simd_math import to_floats, to_integers
from committee.engine.runtime.vector_type import LANES, Vector

AT_EDGE = -np.inf  # As a threshold, this stands for the value of the highest code on the left.

_N_SKIP_POINTS = 512
_MIN_SKIP_POINTS_SPANNED = 16  # A node that spans fewer is searched exactly.
_MAX_EDGES_IN_CACHE = 1 << 18  # A table with no more edges needs no skip points.


def make_skip_index(columns: Records) -> Integers:
    """For each column, the edge before its first, and the number of codes between skip points."""
    spacing = np.ones(len(columns), np.int64)
    if columns["n_codes"].sum() > _MAX_EDGES_IN_CACHE:
        # An odd spacing keeps the skip points from evicting each other from the cache.
        spacing = (columns["n_codes"] // _N_SKIP_POINTS) | 1
    return np.column_stack([columns["first_edge"] - 1, spacing])


@inline
def draw_thresholds(
    edges: Floats,
    skip_index: Integers,
    features: Vector,
    min_code: Vector,
    max_code: Vector,
    has_missing: Vector,
    key: int,
    batch_codes: Codes,
) -> tuple[Vector, Vector]:
    """Draw each feature's threshold. Return the highest codes on the left, and the thresholds.

    `batch_codes` are the node's codes by lane, or empty. If a feature has missing values, one draw
    in eight separates them from all the others.
    """
    edge_offsets = gather_at(skip_index, 2 * features)
    spacing = gather_at(skip_index, 2 * features + 1)
    min_value = gather_at(edges, edge_offsets + min_code)
    max_value = gather_at(edges, edge_offsets + max_code)
    share = uniform_lanes(key, features)
    threshold = min_value * (1.0 - share) + max_value * share
    # This fails if the range is infinite or tiny. The code is then drawn from the whole range.
    is_between = (min_value < threshold) & (threshold < max_value)
    code, stop = _find_codes(
        edges, edge_offsets, min_code, max_code, spacing, threshold, batch_codes
    )
    if unlikely(to_bitmask(where(is_between, stop - code > 1, min_code < max_code)) != 0):
        code = where(is_between, code, min_code)
        stop = where(is_between, stop, max_code)
        threshold = where(is_between, where(stop - code > 1, AT_EDGE, threshold), np.nan)
        code += _floor(uniform_lanes(~key, features) * to_floats(stop - code))
    # Three low bits of the share serve as a second random number.
    one_in_eight = (to_integers(share * 2.0**20) & 7) == 0
    all_present_left = (min_code == max_code) | (has_missing & one_in_eight)
    return where(all_present_left, max_code, code), where(all_present_left, np.inf, threshold)


@inline
def _floor(numbers: Vector) -> Vector:
    nearest = to_integers(numbers)
    return where(to_floats(nearest) > numbers, nearest - 1, nearest)


@inline
def _find_codes(
    edges: Floats,
    edge_offsets: Vector,
    min_code: Vector,
    max_code: Vector,
    spacing: Vector,
    threshold: Vector,
    batch_codes: Codes,
) -> tuple[Vector, Vector]:
    """The start and stop of a range of codes that holds the highest one within the threshold."""
    below = min_code
    above = max_code
    if to_bitmask(spacing > 1):
        spacing = where(max_code - min_code >= _MIN_SKIP_POINTS_SPANNED * spacing, spacing, 1)
        below = _floor(to_floats(min_code) / to_floats(spacing))
        above = _floor(to_floats(max_code - 1) / to_floats(spacing)) + 1
    n_steps = bit_length(reduce_max(maximum(above - below - 1, 0)))
    # The values of a few samples can be fetched all at once, which is faster than a search.
    if 0 < len(batch_codes) <= 2 * n_steps * LANES:
        last_left = min_code
        for start in range(0, len(batch_codes), LANES):
            codes = minimum(maximum(load(batch_codes, start), min_code), max_code)
            goes_left = gather_at(edges, edge_offsets + codes) <= threshold
            last_left = maximum(last_left, where(goes_left, codes, 0))
        return last_left, last_left + 1
    for _ in range(n_steps):
        middle = (below + above) >> 1
        # The masks let the compiler multiply in 32 bits, which is faster.
        code = maximum((middle & NO_CODE) * (spacing & NO_CODE), 1)
        is_left = (middle == below) | (gather_at(edges, edge_offsets + code) <= threshold)
        below = where(is_left, middle, below)
        above = where(is_left, above, middle)
    return maximum(below * spacing, min_code), minimum(above * spacing, max_code)
