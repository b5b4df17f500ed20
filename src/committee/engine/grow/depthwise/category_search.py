"""Find the best set of categories in one feature's histograms."""

import numpy as np

from committee.engine.grow.depthwise.records import DepthwiseParameters, DepthwiseWorkspace
from committee.engine.grow.depthwise.scan import clear_sums, scan_histograms, stride_for
from committee.engine.histogram.category_order import MAX_RANKS, rank_categories
from committee.engine.runtime.arrays import Floats, Record, Records
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.random import random_below, uniform
from committee.engine.runtime.simd import broadcast, lane_indices, load, reduce_sum, where
from committee.engine.runtime.vector_type import LANES

MAX_RANKED_STRIDE = MAX_RANKS + LANES

# In pure noise, ordering finds a gain of 2 / pi variances for each category, and the split then
# loses as much again on new samples.
_NOISE_GAIN = 4 / np.pi
_FREE_CATEGORIES = 5  # So many have no penalty, since a numeric feature finds as much by chance.
# A bootstrap is worth this share of its distinct samples. So much unevenness is not penalised.
_BOOTSTRAP_SHARE = 0.79
_ORDERING_COUNTER = 1 << 40  # No feature uses this counter of a node's random numbers.


@inline
def search_categories(
    workspace: DepthwiseWorkspace,
    parameters: DepthwiseParameters,
    feature: int,
    min_code: int,
    n_bins: int,
    stride: int,
    is_compacted: bool,
    has_missing: bool,
) -> int:
    """Try each threshold in the order of the categories' means. Return the number of categories.

    With random thresholds, the order is random too, and only one threshold is tried.
    """
    node = workspace.node[0]
    statistics = workspace.statistics
    ranks = workspace.category_ranks
    n_categories = _list_categories(
        workspace, feature, n_bins, stride, parameters.has_random_thresholds
    )
    last_rank = rank_categories(workspace.category_keys, n_categories, ranks)

    # The histograms by rank go behind those by code.
    ranked_sums = workspace.sums[node.n_statistics * stride :]
    ranked_stride = stride_for(last_rank)
    clear_sums(ranked_sums, node.n_statistics * ranked_stride)
    for number in range(node.n_statistics):
        by_code = workspace.sums[number * stride :]
        by_rank = ranked_sums[number * ranked_stride :]
        by_rank[0] = by_code[0]
        for index in range(n_categories):
            by_rank[ranks[index]] += by_code[workspace.category_bins[index]]

    first_rank = 1
    if parameters.has_random_thresholds and last_rank > 1:
        first_rank = 1 + random_below(last_rank - 1, node.key, -1 - feature)
        last_rank = first_rank + 1
    penalty = 0.0
    if not parameters.has_random_thresholds:
        penalty = _set_penalty(node, statistics, workspace.addends, n_categories)
    last_left_rank = scan_histograms(
        node,
        statistics,
        ranked_sums,
        stride=ranked_stride,
        first_bin=first_rank,
        last_bin=last_rank,
        has_missing=has_missing,
        feature=feature,
        constraint=0.0,
        penalty=penalty,
    )
    if last_left_rank:
        for index in range(n_categories):
            bin_index = workspace.category_bins[index]
            original_bin = workspace.original_bins[bin_index] if is_compacted else bin_index
            # Bin 1 holds `min_code`, and a category is its code less 1.
            workspace.category_set[node.n_set_categories] = min_code - 2 + original_bin
            # It stays in the set only if it goes opposite to the missing values.
            node.n_set_categories += (ranks[index] <= last_left_rank) == node.missing_right
    return n_categories


@inline
def _ordering_statistic(node: Record) -> int:
    """The class or target by whose mean the node orders categories. It is drawn at random."""
    return random_below(node.n_outputs, node.key, _ORDERING_COUNTER)


@inline
def _set_penalty(node: Record, statistics: Records, weights: Floats, n_categories: int) -> float:
    """How much more than a threshold a set must gain. With a category per sample, it cannot."""
    if n_categories <= _FREE_CATEGORIES:
        return 0.0
    impurity = node.impurity
    share = statistics[_ordering_statistic(node)].total / node.weight
    if not node.weight_statistic and 0 < share < 1:  # The order tells only one class from the rest.
        if node.logarithmic:
            impurity = node.weight * (-share * np.log(share) - (1 - share) * np.log1p(-share))
        else:
            impurity = node.weight * (2 * share * (1 - share))
    n_penalised = n_categories - _FREE_CATEGORIES
    return _NOISE_GAIN * n_penalised * impurity / _effective_sample_size(node, weights)


@inline
def _effective_sample_size(node: Record, weights: Floats) -> float:
    """Kish's effective sample size. Uneven weights lower it, so more gain is found by chance."""
    squares = broadcast(0.0)
    scale = 1 / node.weight
    for start in range(0, node.n_samples, LANES):
        shares = where(lane_indices() < node.n_samples - start, load(weights, start) * scale, 0.0)
        squares += shares * shares
    return min(node.n_samples, 1 / (_BOOTSTRAP_SHARE * reduce_sum(squares)))


@inline
def _list_categories(
    workspace: DepthwiseWorkspace, feature: int, n_bins: int, stride: int, at_random: bool
) -> int:
    """List the occupied bins with the keys to order them by, and return how many there are."""
    node = workspace.node[0]
    ordering_start = _ordering_statistic(node) * stride
    # A bin's weight is one statistic in regression, and the sum of all classes otherwise.
    first_weight = node.weight_statistic
    stop_weight = first_weight + 1 if first_weight else node.n_outputs
    n_categories = 0
    for bin_index in range(1, n_bins + 1):
        weight = 0.0
        for number in range(first_weight, stop_weight):
            weight += workspace.sums[unsigned(number * stride + bin_index)]
        mean = workspace.sums[unsigned(ordering_start + bin_index)] / weight
        key = uniform(node.key + feature, bin_index) if at_random else mean
        workspace.category_keys[n_categories] = key
        workspace.category_bins[n_categories] = bin_index
        n_categories += weight > 0
    return n_categories
