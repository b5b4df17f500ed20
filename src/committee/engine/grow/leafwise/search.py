"""Find a leaf's best split in its histogram, eight columns at a time."""

from typing import Any

import numpy as np

from committee.engine.grow.leafwise.categories import rank_group
from committee.engine.grow.leafwise.records import LeafwiseParameters, Lens, rows_in
from committee.engine.histogram.layout import BIN_STRIDE, HistogramLayout
from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.intrinsics import trailing_zeros
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.random import uniform
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    broadcast,
    extract_lane,
    load,
    load_pairs,
    maximum,
    minimum,
    to_bitmask,
    where,
)
from committee.engine.runtime.simd_math import round_for_ties, to_floats


@inline
def bounded_value(leaf: Any, gradient: int, packed: int, scale: Any) -> float:
    """Newton's step in the units of pairs, within the leaf's bounds."""
    value = gradient / ((packed >> scale.count_bits) + scale.l2)
    return min(max(value, leaf.lowest), leaf.highest)


@device_function
def draw_columns(leaf: Any, n_tried: int, tried: Any) -> None:
    """Selection sampling: each thread of a crew draws the same columns."""
    for feature in range(len(tried)):
        tried[feature] = uniform(leaf.key, 2 + feature) * (len(tried) - feature) < n_tried
        n_tried -= tried[feature]


@device_function
def search_group(
    layout: HistogramLayout,
    number: int,
    histogram: Integers,
    leaf: Any,
    tried: Any,
    rules: LeafwiseParameters,
    scale: Any,
    lens: Lens,
) -> None:
    """Improve the leaf's split with one group's columns. The lowest column and cut win ties."""
    group, features = layout.lane_groups[number], layout.features[number]
    cells, height = histogram[group.start :], group.n_bins
    need, penalty = broadcast(float(rules.min_leaf_rows)), broadcast(0.0)
    if rules.random_cuts or rules.n_tried < len(tried):
        _restrict(features, leaf, rules, rows_in(leaf.packed, scale), tried, lens.lanes)
        need = load(lens.lanes, 0)
        if not to_bitmask(need < np.inf):
            return
    if group.skips_bins and _nearly_constant(layout, number, cells, leaf, rules, scale):
        return
    if group.categorical:
        height = rank_group(cells, height, features, rules, scale, lens)
        cells, penalty = lens.ranked, load(lens.lanes, LANES)
    signs = load(lens.signs, number * LANES) if len(lens.signs) else broadcast(0.0)
    value = bounded_value(leaf, leaf.gradient, leaf.packed, scale)
    unsplit = value * (2 * leaf.gradient - value * ((leaf.packed >> scale.count_bits) + scale.l2))
    floor = max(scale.min_gain, 1e-13 * abs(unsplit))
    missing_gradient, missing = load_pairs(cells, 0)
    for missing_left in range(1 + (to_bitmask(missing != 0) != 0)):
        start = (missing_gradient, missing) if missing_left else (broadcast(0), broadcast(0))
        if len(lens.signs) or rules.random_cuts:
            found = _scan(cells, height, start, leaf, rules, scale, need, signs, True)
        else:  # The same call again, so that the usual loop is compiled without the extras.
            found = _scan(cells, height, start, leaf, rules, scale, need, signs, False)
        scores, cuts, left_gradient, left_packed = found
        gains = round_for_ties(scores - unsplit - penalty)
        winners = to_bitmask((gains >= leaf.priority) & (gains > floor) & (need < np.inf))
        while winners:
            lane = trailing_zeros(winners)
            winners &= winners - 1
            if beats(extract_lane(gains, lane), features[lane], leaf):
                leaf.priority, leaf.feature = extract_lane(gains, lane), features[lane]
                leaf.group, leaf.lane, leaf.cut = number, lane, extract_lane(cuts, lane)
                leaf.left_gradient = extract_lane(left_gradient, lane)
                leaf.left_packed = extract_lane(left_packed, lane)
                _direct_missing(leaf, extract_lane(missing, lane), missing_left, scale)


@inline
def _direct_missing(leaf: Any, missing: int, missing_left: int, scale: Any) -> None:
    leaf.missing_right = 1 - missing_left
    if not missing:  # They will go where most rows went.
        leaf.missing_right = 2 * rows_in(leaf.left_packed, scale) < rows_in(leaf.packed, scale)
    elif leaf.left_packed + missing == leaf.packed and not missing_left:
        leaf.cut = 1 << 31  # Present against missing, whatever the value.


@inline
def _nearly_constant(
    layout: HistogramLayout,
    number: int,
    cells: Integers,
    leaf: Any,
    rules: LeafwiseParameters,
    scale: Any,
) -> bool:
    """Whether no column has enough rows for a leaf outside its commonest bin."""
    for lane in range(LANES):
        code = layout.skipped_bins[number, lane]
        if (
            code >= 0
            and rows_in(leaf.packed - cells[code * BIN_STRIDE + 2 * lane + 1], scale)
            >= rules.min_leaf_rows
        ):
            return False
    return True


@inline
def beats(gain: float, feature: int, leaf: Any) -> bool:
    return gain > leaf.priority or (gain == leaf.priority and feature < leaf.feature)


@inline
def _restrict(
    features: Any, leaf: Any, rules: LeafwiseParameters, n_rows: int, tried: Any, need: Any
) -> None:
    """Rule out the columns not drawn. A random cut is the first beyond a random share of rows."""
    for lane in range(LANES):
        least, feature = float(rules.min_leaf_rows), features[lane]
        if rules.random_cuts:
            least += uniform(leaf.key, -1 - feature) * (n_rows - 2 * least)
        need[lane] = least if tried[feature] and feature >= 0 else np.inf


@inline
def _scan(
    cells: Integers,
    height: int,
    start: tuple[Vector, Vector],
    leaf: Any,
    rules: LeafwiseParameters,
    scale: Any,
    need: Vector,
    signs: Vector,
    general: bool,
) -> tuple[Vector, Vector, Vector, Vector]:
    """Each lane's best score, with its cut and its left sums."""
    bits, l2, (gradient, packed) = scale.count_bits, scale.l2, start
    all_gradient, all_hessian = float(leaf.gradient), (leaf.packed >> bits) + 2 * l2
    most_rows = rows_in(leaf.packed, scale) - rules.min_leaf_rows
    least_hessian = scale.min_hessian + l2
    best, best_cut, best_gradient, best_packed = broadcast(-np.inf), broadcast(0), gradient, packed
    for cut in range(1, height):
        more_gradient, more_packed = load_pairs(cells, cut * BIN_STRIDE)
        gradient, packed = gradient + more_gradient, packed + more_packed
        count = rows_in(packed, scale)
        left, left_hessian = to_floats(gradient), to_floats(packed >> bits) + l2
        right, right_hessian = all_gradient - left, all_hessian - left_hessian
        allowed = (count >= rules.min_leaf_rows) & (count <= most_rows)
        allowed &= minimum(left_hessian, right_hessian) >= least_hessian
        if general:
            left_value = minimum(maximum(left / left_hessian, leaf.lowest), leaf.highest)
            right_value = minimum(maximum(right / right_hessian, leaf.lowest), leaf.highest)
            allowed &= signs * (right_value - left_value) >= 0.0
            scores = left_value * (left + left - left_value * left_hessian)
            scores += right_value * (right + right - right_value * right_hessian)
        else:
            scores = left * left * right_hessian + right * right * left_hessian
            scores = scores / (left_hessian * right_hessian)
        scores = where(allowed, scores, -np.inf)
        better = scores > best
        if general and rules.random_cuts:  # Move on until the left has the rows that were drawn.
            short = to_floats(rows_in(best_packed, scale)) < need
            better = allowed & (more_packed != 0) & (short | (best_cut == 0))
        best = where(better, scores, best) if general else maximum(scores, best)
        best_cut = where(better, cut, best_cut)
        best_gradient = where(better, gradient, best_gradient)
        best_packed = where(better, packed, best_packed)
    return best, best_cut, best_gradient, best_packed
