"""Compute a node's statistics, and what each of its samples adds to them."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.depthwise.records import DepthwiseTrainingSet
from committee.engine.runtime.arrays import Codes, Floats, Record, Records
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.simd import broadcast, gather, reduce_sum, store
from committee.engine.runtime.vector_type import LANES


@inline
def compute_statistics(
    training: DepthwiseTrainingSet,
    samples: Codes,
    node: Record,
    statistics: Records,
    addends: Floats,
) -> bool:
    """Fill `statistics` and `addends` for a node's samples, and return whether it is impure."""
    node.n_samples = len(samples)
    node.weight_statistic = 0
    node.count_statistic = 0
    node.target_shift = 0.0
    weight = training.sample_weight
    if len(training.labels):
        is_impure = _sum_classes(training.labels, weight, samples, node, statistics, addends)
    else:
        is_impure = _sum_targets(training.targets, weight, samples, node, statistics, addends)
    if is_impure and node.min_samples_leaf > 1:
        node.count_statistic = node.n_statistics
        node.n_statistics += 1
        first_addend = len(addends) - LANES - len(samples)
        count = statistics[node.count_statistic]
        _set_statistic(count, 0, len(samples), first_addend, float(len(samples)))
        for index in range(first_addend, first_addend + len(samples)):
            addends[unsigned(index)] = 1.0
    return is_impure


@inline
def _set_statistic(
    statistic: Record, start: int, stop: int, first_addend: int, total: float
) -> None:
    statistic.start = start
    statistic.stop = stop
    statistic.first_addend = first_addend
    statistic.total = total


@inline
def _sum_classes(
    labels: NDArray[np.int32],
    sample_weight: Floats,
    samples: Codes,
    node: Record,
    statistics: Records,
    addends: Floats,
) -> bool:
    """Make a statistic of each run of samples with one label. Return whether there are several."""
    index = 0
    n_classes = 0
    node.weight = 0.0
    while index < len(samples):
        start = index
        label = labels[samples[index]]
        total = 0.0
        lane_totals = broadcast(0.0)
        # The samples are sorted by class, so if the last of eight has the label, then all have.
        while (
            index + LANES <= len(samples) and labels[load_item(samples, index + LANES - 1)] == label
        ):
            weights = gather(sample_weight, samples, index)
            store(addends, index, weights)
            lane_totals = lane_totals + weights
            index = index + LANES
        while index < len(samples) and labels[samples[unsigned(index)]] == label:
            weight = sample_weight[samples[unsigned(index)]]
            addends[unsigned(index)] = weight
            total += weight
            index += 1
        total += reduce_sum(lane_totals)
        _set_statistic(statistics[n_classes], start, index, 0, total)
        statistics[n_classes].label = label
        node.weight += total
        n_classes += 1
    node.n_outputs = node.n_statistics = n_classes
    return n_classes > 1


@inline
def _sum_targets(
    targets: Floats,
    sample_weight: Floats,
    samples: Codes,
    node: Record,
    statistics: Records,
    addends: Floats,
) -> bool:
    """Make a statistic of each target and one of the weight. Return whether any target varies.

    For squared error, targets are centred on the node's mean, so that a large mean cannot drown
    their differences in rounding.
    """
    n_samples = len(samples)
    n_targets: int = targets.shape[1]
    is_impure = False
    node.impurity = 0.0
    for target in range(n_targets):
        first_addend = (target + 1) * n_samples
        origin = targets[samples[0], target]
        node_weight = 0.0
        total = 0.0
        varies = False
        for index in range(n_samples):
            weight = sample_weight[samples[index]]
            difference = targets[samples[index], target] - origin
            addends[index] = weight
            addends[unsigned(first_addend + index)] = difference
            node_weight = node_weight + weight
            total = total + weight * difference
            varies = varies | (difference != 0)
        node.weight = node_weight
        statistics[target].target_mean = origin
        is_impure = is_impure | varies
        if not varies and n_targets == 1:
            break

        mean = statistics[target].target_mean = origin + total / node_weight
        node.target_shift = 0.0 if node.logarithmic else mean
        shifted_origin = origin - node.target_shift
        total = 0.0
        squares = 0.0
        for index in range(n_samples):
            shifted = load_item(addends, first_addend + index) + shifted_origin
            addends[unsigned(first_addend + index)] = addend = addends[index] * shifted
            total = total + addend
            squares = squares + addend * shifted
        # The Poisson impurity only scales a penalty, so its second-order approximation will do.
        node.impurity += (squares / mean - total) / 2 if node.logarithmic else squares
        _set_statistic(statistics[target], 0, n_samples, first_addend, total)
    _set_statistic(statistics[n_targets], 0, n_samples, 0, node.weight)
    node.n_outputs = n_targets
    node.weight_statistic = n_targets
    node.n_statistics = n_targets + 1
    return is_impure
