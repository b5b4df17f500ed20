"""Find the best set of categories in one column's histogram."""

from typing import Any

import numpy as np

from committee.engine.grow.depthwise.records import DepthwiseParameters, Room
from committee.engine.grow.depthwise.scan import clear, scan, stride_for
from committee.engine.histogram.category_order import MAX_RANKS, rank_categories
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.random import random_below, uniform
from committee.engine.runtime.simd import LANES, broadcast, lane_indices, load, reduce_sum, where

# Ordering finds 2 / pi variances of gain in pure noise for each category, and the split then loses
# as much again on new rows. The first few are free: a column of numbers finds as much by chance.
_CHANCE_GAIN, _FREE_LEVELS = 4 / np.pi, 5
_BOOTSTRAP_SHARE = 0.79  # of its distinct rows that a bootstrap is worth; that much is allowed for
RANKED_STRIDE = MAX_RANKS + LANES


@inline
def search_sets(
    room: Room,
    rules: DepthwiseParameters,
    feature: int,
    lowest: int,
    n_bins: int,
    stride: int,
    compact: bool,
    gaps: bool,
) -> int:
    """Search the categories in the order of their means, and return how many there are."""
    node, cells = room.node[0], room.cells
    n_levels = _key_levels(room, feature, n_bins, stride, rules.random_cuts)
    last = rank_categories(room.level_keys, n_levels, room.level_ranks)
    ranked = cells[node.n_planes * stride :]
    ranked_stride = stride_for(last)
    clear(ranked, node.n_planes * ranked_stride)
    for plane in range(node.n_planes):
        source, target = cells[plane * stride :], ranked[plane * ranked_stride :]
        target[0] = source[0]
        for level in range(n_levels):
            target[room.level_ranks[level]] += source[room.level_bins[level]]
    first = 1
    if rules.random_cuts and last > 1:
        first = 1 + random_below(last - 1, node.key, -1 - feature)
        last = first + 1
    penalty = 0.0 if rules.random_cuts else _penalty(node, room.planes, room.amounts, n_levels)
    cut = scan(node, room.planes, ranked, ranked_stride, first, last, gaps, feature, 0.0, penalty)
    if cut:
        for level in range(n_levels):
            place = room.level_bins[level]
            room.listed[node.n_listed] = lowest - 2 + (room.offsets[place] if compact else place)
            node.n_listed += (room.level_ranks[level] <= cut) == node.missing_right
    return n_levels


@inline
def _ordering_plane(node: Any) -> int:
    return random_below(node.n_values, node.key, 1 << 40)


@inline
def _penalty(node: Any, planes: Any, amounts: Floats, n_levels: int) -> float:
    """What a set must gain beyond a cut. With a category a row, that is more than it can."""
    if n_levels <= _FREE_LEVELS:
        return 0.0
    impurity, share = node.impurity, planes[_ordering_plane(node)].total / node.weight
    if not node.weight_plane and 0 < share < 1:  # Only one class is told from the rest.
        entropy = (
            -share * np.log(share) - (1 - share) * np.log1p(-share) if node.logarithmic else 0.0
        )
        impurity = node.weight * (entropy if node.logarithmic else 2 * share * (1 - share))
    return _CHANCE_GAIN * (n_levels - _FREE_LEVELS) * impurity / _effective_rows(node, amounts)


@inline
def _effective_rows(node: Any, weights: Floats) -> float:
    """Uneven weights make fewer rows count, and so more gain is found by chance."""
    squares, scale = broadcast(0.0), 1 / node.weight
    for row in range(0, node.n_rows, LANES):
        shares = where(lane_indices() < node.n_rows - row, load(weights, row) * scale, 0.0)
        squares += shares * shares
    return min(node.n_rows, 1 / (_BOOTSTRAP_SHARE * reduce_sum(squares)))


@inline
def _key_levels(room: Room, feature: int, n_bins: int, stride: int, at_random: bool) -> int:
    """List the occupied bins, each with its mean in one class or target drawn for the node."""
    node, n_levels = room.node[0], 0
    chosen = _ordering_plane(node) * stride
    first_weight = node.weight_plane if node.weight_plane else 0
    for place in range(1, n_bins + 1):
        weight = 0.0
        for plane in range(first_weight, first_weight + 1 if first_weight else node.n_values):
            weight += room.cells[unsigned(plane * stride + place)]
        key = room.cells[unsigned(chosen + place)] / weight
        room.level_keys[n_levels] = uniform(node.key + feature, place) if at_random else key
        room.level_bins[n_levels] = place
        n_levels += weight > 0
    return n_levels
