"""Score candidate splits from the sums of the statistics on their left.

A *score* is like scikit-learn's proxy impurity improvement: the children's summed impurity,
negated, without the terms that all splits of the node share. The higher, the better.
"""

import numpy as np

from committee.engine.runtime.arrays import Floats, Record, Records
from committee.engine.runtime.intrinsics import load_item, unlikely
from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import broadcast, extract_lane, load, maximum, minimum, where
from committee.engine.runtime.simd_math import log, round_for_ties
from committee.engine.runtime.vector_type import Vector

MIN_SIDE_SHARE = 1e-15  # A side with less of the node's sum than this is lost in rounding.
_OFFSET_PER_IMPURITY = 1 / 1024
_WEIGHT_TOLERANCE = 1e-9  # Two sides whose weights are this close count as equally heavy.


@inline
def _score_term(logarithmic: bool, total: Vector) -> Vector:
    """What the sum of one class or target adds to a side's score."""
    return total * log(total) if logarithmic else total * total


@inline
def score_unsplit(node: Record, statistics: Records) -> None:
    """Set the node's `unsplit_score` and `score_offset`, and in classification its `impurity`."""
    terms = broadcast(0.0)
    total = 0.0
    for statistic in statistics[: node.n_outputs]:
        terms += _score_term(node.logarithmic != 0, broadcast(statistic.total))
        total += statistic.total
    if node.logarithmic:
        node.unsplit_score = extract_lane(terms - total * log(broadcast(node.weight)), 0)
        node.score_offset = total - node.unsplit_score
    else:
        node.unsplit_score = extract_lane(terms, 0) / node.weight
        node.score_offset = 0.0
    if not node.weight_statistic:
        score = node.unsplit_score
        node.impurity = -score if node.logarithmic else node.weight - score
    elif not node.logarithmic:
        node.score_offset = node.impurity * _OFFSET_PER_IMPURITY


@inline
def score_splits(
    node: Record,
    statistics: Records,
    left_sums: Floats,
    start: int,
    stride: int,
    constraints: Vector,
) -> Vector:
    """Score eight splits, whose left sums of statistic `s` are at `left_sums[start + s * stride]`.

    A split scores -inf if a side is too small, or if it breaks its monotonic constraint.
    """
    logarithmic = node.logarithmic != 0
    left_terms = right_terms = left_total = right_total = left = right = broadcast(0.0)
    for output in range(node.n_outputs):
        left = load(left_sums, start + output * stride)
        right = statistics[output].total - left
        left_terms += _score_term(logarithmic, left)
        right_terms += _score_term(logarithmic, right)
        left_total = left_total + left
        right_total = right_total + right
    if node.weight_statistic:
        weight = load(left_sums, start + node.weight_statistic * stride)
    else:
        weight = left_total
    # A side whose weight is lost in rounding must not cause a division by zero.
    min_weight = node.weight * MIN_SIDE_SHARE
    left_weight = maximum(weight, min_weight)
    right_weight = maximum(node.weight - weight, min_weight)

    if logarithmic:
        scores = left_terms - left_total * log(left_weight)
        scores += right_terms - right_total * log(right_weight)
        if node.weight_statistic:  # A Poisson mean of zero has no likelihood.
            min_total = (left_total + right_total) * MIN_SIDE_SHARE
            scores = where(minimum(left_total, right_total) > min_total, scores, -np.inf)
    else:
        scores = left_terms * right_weight + right_terms * left_weight
        scores = scores / (left_weight * right_weight)

    allowed = minimum(left_weight, right_weight) >= node.min_weight_leaf
    if unlikely(node.count_statistic != 0):
        n_left = load(left_sums, start + node.count_statistic * stride)
        allowed &= minimum(n_left, node.n_samples - n_left) >= node.min_samples_leaf
    if unlikely(node.is_constrained != 0):
        # Constraints apply to the last class or target, whose sums the loop left behind.
        left_mean = left / left_weight + node.target_shift
        right_mean = right / right_weight + node.target_shift
        obeys = constraints * (right_mean - left_mean) >= 0.0
        obeys &= minimum(left_mean, right_mean) >= node.lower_bound
        obeys &= maximum(left_mean, right_mean) <= node.upper_bound
        allowed &= obeys | (constraints == 0.0)
    return where(allowed, round_for_ties(scores + node.score_offset), -np.inf)


@inline
def record_best_split(
    node: Record, feature: int, score: float, left_sums: Floats, start: int, stride: int
) -> None:
    """Make a split the node's best, with no category set and missing values on the heavier side.

    Its sums are laid out as for `score_splits`. The caller sets the threshold code or the set.
    """
    left_weight = load_item(left_sums, start + node.weight_statistic * stride)
    if not node.weight_statistic:  # That was the first class's weight, so add the others'.
        for output in range(1, node.n_outputs):
            left_weight += load_item(left_sums, start + output * stride)
    node.left_output_sum = load_item(left_sums, start + (node.n_outputs - 1) * stride)
    node.left_weight = left_weight
    node.penalised_score = score
    node.score = score
    node.feature = feature
    node.n_set_categories = 0
    node.threshold = np.nan
    node.missing_right = left_weight * (2 - _WEIGHT_TOLERANCE) <= node.weight
