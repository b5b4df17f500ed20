"""Find a leaf's best split in its histogram, eight features at a time.

The *score* of a node is gradient ** 2 / (hessian + l2), and a split's gain is its children's scores
less its parent's. Everything here is in the quantised units of `state.SCALE`.
"""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.leafwise.categories import rank_lane_group
from committee.engine.grow.leafwise.state import (
    BEYOND_LAST_BIN,
    LeafwiseParameters,
    LeafwiseSearchScratch,
    count_rows,
)
from committee.engine.histogram.layout import BIN_STRIDE, HistogramLayout
from committee.engine.runtime.arrays import Floats, Integers, Record
from committee.engine.runtime.intrinsics import trailing_zeros
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.random import uniform
from committee.engine.runtime.simd import (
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
from committee.engine.runtime.vector_type import LANES, Vector

_MIN_RELATIVE_GAIN = 1e-13  # A smaller fraction of the parent's score is rounding error.
# A leaf's random numbers 0 and 1 are its children's keys. Those from here on draw the features,
# and the negative ones draw the thresholds.
_FIRST_FEATURE_DRAW = 2


@inline
def bounded_value(
    leaf: Record, sum_negative_gradient: int, hessian_and_count: int, scale: Record
) -> float:
    """The Newton step for these sums, clipped to the leaf's bounds."""
    value = sum_negative_gradient / ((hessian_and_count >> scale.count_bits) + scale.l2)
    return min(max(value, leaf.lower_bound), leaf.upper_bound)


@inline
def is_better_split(gain: float, feature: int, leaf: Record) -> bool:
    """Whether a split beats the leaf's best so far. The lower feature wins a tie."""
    return gain > leaf.priority or (gain == leaf.priority and feature < leaf.feature)


@device_function
def draw_features(leaf: Record, n_wanted: int, is_drawn: NDArray[np.uint8]) -> None:
    """Draw features by selection sampling. Every thread of a team draws the same ones."""
    for feature in range(len(is_drawn)):
        n_remaining = len(is_drawn) - feature
        draw = uniform(leaf.key, _FIRST_FEATURE_DRAW + feature)
        is_drawn[feature] = draw * n_remaining < n_wanted
        n_wanted -= is_drawn[feature]


@device_function
def search_lane_group(
    layout: HistogramLayout,
    group_index: int,
    histogram: Integers,
    leaf: Record,
    is_drawn: NDArray[np.uint8],
    parameters: LeafwiseParameters,
    scale: Record,
    scratch: LeafwiseSearchScratch,
) -> None:
    """Improve the leaf's best split with the features of one lane group.

    The lowest feature wins a tie, and then the lowest threshold.
    """
    group = layout.lane_groups[group_index]
    features = layout.features[group_index]
    cells = histogram[group.start :]
    n_bins = group.n_bins

    min_left_rows = broadcast(float(parameters.min_leaf_rows))
    if parameters.random_thresholds or parameters.max_features < len(is_drawn):
        n_rows = count_rows(leaf.hessian_and_count, scale)
        _set_min_left_rows(features, leaf, parameters, n_rows, is_drawn, scratch.lanes)
        min_left_rows = load(scratch.lanes, 0)
        if not to_bitmask(min_left_rows < np.inf):
            return
    if group.skips_bins and _is_nearly_constant(
        layout, group_index, cells, leaf, parameters, scale
    ):
        return
    penalty = broadcast(0.0)
    if group.categorical:
        n_bins = rank_lane_group(cells, n_bins, features, parameters, scale, scratch)
        cells = scratch.ranked_cells
        penalty = load(scratch.lanes, LANES)
    is_constrained = len(scratch.monotonic_signs) > 0
    signs = load(scratch.monotonic_signs, group_index * LANES) if is_constrained else broadcast(0.0)

    # This form of the score also holds for a value that was clipped to its bounds.
    value = bounded_value(leaf, leaf.sum_negative_gradient, leaf.hessian_and_count, scale)
    hessian = (leaf.hessian_and_count >> scale.count_bits) + scale.l2
    parent_score = value * (2 * leaf.sum_negative_gradient - value * hessian)
    min_gain = max(scale.min_gain, _MIN_RELATIVE_GAIN * abs(parent_score))

    # The first scan sends missing values right. If there are any, a second sends them left.
    missing_gradient, missing = load_pairs(cells, 0)
    n_scans = 2 if to_bitmask(missing != 0) else 1
    for missing_left in range(n_scans):
        start = (missing_gradient, missing) if missing_left else (broadcast(0), broadcast(0))
        # Each branch passes a constant, so that the usual loop is compiled without the extras.
        if is_constrained or parameters.random_thresholds:
            best = _scan(cells, n_bins, start, leaf, parameters, scale, min_left_rows, signs, True)
        else:
            best = _scan(cells, n_bins, start, leaf, parameters, scale, min_left_rows, signs, False)
        scores, threshold_bins, left_gradient, left_hessian_and_count = best
        gains = round_for_ties(scores - parent_score - penalty)
        candidates = to_bitmask(
            (gains >= leaf.priority) & (gains > min_gain) & (min_left_rows < np.inf)
        )
        while candidates:
            lane = trailing_zeros(candidates)
            candidates &= candidates - 1  # This clears the lowest bit.
            if is_better_split(extract_lane(gains, lane), features[lane], leaf):
                leaf.priority = extract_lane(gains, lane)
                leaf.feature = features[lane]
                leaf.lane_group = group_index
                leaf.lane = lane
                leaf.threshold_bin = extract_lane(threshold_bins, lane)
                leaf.left_sum_negative_gradient = extract_lane(left_gradient, lane)
                leaf.left_hessian_and_count = extract_lane(left_hessian_and_count, lane)
                _set_missing_side(leaf, extract_lane(missing, lane), missing_left, scale)


@inline
def _set_missing_side(leaf: Record, missing: int, missing_left: int, scale: Record) -> None:
    """Say where the leaf's split sends missing values, whose `hessian_and_count` is `missing`."""
    leaf.missing_right = 1 - missing_left
    if not missing:
        # The leaf has none, so those of new rows will go where most rows went.
        n_left = count_rows(leaf.left_hessian_and_count, scale)
        leaf.missing_right = 2 * n_left < count_rows(leaf.hessian_and_count, scale)
    elif leaf.left_hessian_and_count + missing == leaf.hessian_and_count and not missing_left:
        # Only missing values go right, so any other value goes left, however large it is.
        leaf.threshold_bin = BEYOND_LAST_BIN


@inline
def _is_nearly_constant(
    layout: HistogramLayout,
    group_index: int,
    cells: Integers,
    leaf: Record,
    parameters: LeafwiseParameters,
    scale: Record,
) -> bool:
    """Whether no feature has enough rows for a leaf outside its most frequent bin."""
    for lane in range(LANES):
        code = layout.skipped_bins[group_index, lane]
        if code >= 0:
            in_other_bins = leaf.hessian_and_count - cells[code * BIN_STRIDE + 2 * lane + 1]
            if count_rows(in_other_bins, scale) >= parameters.min_leaf_rows:
                return False
    return True


@inline
def _set_min_left_rows(
    features: Integers,
    leaf: Record,
    parameters: LeafwiseParameters,
    n_rows: int,
    is_drawn: NDArray[np.uint8],
    min_left_rows: Floats,
) -> None:
    """Set how many rows each lane must send left. Infinity rules out a feature that is not drawn.

    A random threshold is the first that sends a random number of rows left.
    """
    for lane in range(LANES):
        feature = features[lane]
        minimum_rows = float(parameters.min_leaf_rows)
        if parameters.random_thresholds:
            minimum_rows += uniform(leaf.key, -1 - feature) * (n_rows - 2 * minimum_rows)
        min_left_rows[lane] = minimum_rows if is_drawn[feature] and feature >= 0 else np.inf


@inline
def _scan(
    cells: Integers,
    n_bins: int,
    start: tuple[Vector, Vector],
    leaf: Record,
    parameters: LeafwiseParameters,
    scale: Record,
    min_left_rows: Vector,
    signs: Vector,
    is_general: bool,
) -> tuple[Vector, Vector, Vector, Vector]:
    """Move the bins to the left side one by one, from the pair of sums in `start`.

    Returns each lane's best sum of the children's scores, its threshold bin and its left pair.
    Only with `is_general` does it heed monotonic constraints and random thresholds.
    """
    count_bits = scale.count_bits
    l2 = scale.l2
    total_gradient = float(leaf.sum_negative_gradient)
    total_hessian = (leaf.hessian_and_count >> count_bits) + 2 * l2  # Each child adds `l2`.
    max_left_rows = count_rows(leaf.hessian_and_count, scale) - parameters.min_leaf_rows
    min_hessian = scale.min_hessian + l2

    sum_negative_gradient, hessian_and_count = start
    best_gradient, best_hessian_count = start
    best_score = broadcast(-np.inf)
    best_bin = broadcast(0)
    # The left side reaches this sum where it has all the values, and the right the missing ones.
    # Such a split says nothing about the order of values, so it breaks no monotonic constraint.
    _, missing = load_pairs(cells, 0)
    all_values = where(hessian_and_count == 0, leaf.hessian_and_count - missing, broadcast(-1))
    for code in range(1, n_bins):
        bin_gradient, bin_hessian_count = load_pairs(cells, code * BIN_STRIDE)
        sum_negative_gradient += bin_gradient
        hessian_and_count += bin_hessian_count
        n_left = count_rows(hessian_and_count, scale)
        left = to_floats(sum_negative_gradient)
        left_hessian = to_floats(hessian_and_count >> count_bits) + l2
        right = total_gradient - left
        right_hessian = total_hessian - left_hessian
        is_allowed = (n_left >= parameters.min_leaf_rows) & (n_left <= max_left_rows)
        is_allowed &= minimum(left_hessian, right_hessian) >= min_hessian
        if is_general:
            lower, upper = leaf.lower_bound, leaf.upper_bound
            left_value = minimum(maximum(left / left_hessian, lower), upper)
            right_value = minimum(maximum(right / right_hessian, lower), upper)
            is_in_order = signs * (right_value - left_value) >= 0.0
            is_allowed &= is_in_order | (hessian_and_count == all_values)
            score = left_value * (left + left - left_value * left_hessian)
            score += right_value * (right + right - right_value * right_hessian)
        else:
            # The two fractions are put over one denominator, since division is slow.
            score = left * left * right_hessian + right * right * left_hessian
            score = score / (left_hessian * right_hessian)
        score = where(is_allowed, score, -np.inf)
        is_better = score > best_score
        if is_general and parameters.random_thresholds:
            # The threshold moves on until the left side has the number of rows that was drawn.
            has_too_few = to_floats(count_rows(best_hessian_count, scale)) < min_left_rows
            is_better = is_allowed & (bin_hessian_count != 0) & (has_too_few | (best_bin == 0))
        if is_general:
            best_score = where(is_better, score, best_score)
        else:
            best_score = maximum(score, best_score)
        best_bin = where(is_better, code, best_bin)
        best_gradient = where(is_better, sum_negative_gradient, best_gradient)
        best_hessian_count = where(is_better, hessian_and_count, best_hessian_count)
    return best_score, best_bin, best_gradient, best_hessian_count
