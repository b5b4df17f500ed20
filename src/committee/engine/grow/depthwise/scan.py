"""Find the best threshold in one feature's histograms.

They have the shape (n_statistics, stride), and bin 0 holds the missing values.
"""

import numpy as np

from committee.engine.grow.depthwise.criterion import record_best_split, score_splits
from committee.engine.runtime.arrays import Floats, Record, Records
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.simd import (
    broadcast,
    extract_lane,
    lane_indices,
    load,
    maximum,
    prefix_sum,
    reduce_max,
    reduce_min,
    store,
    where,
)
from committee.engine.runtime.vector_type import LANES


@inline
def stride_for(n_bins: int) -> int:
    """The length of a histogram with so many bins and the missing one, in whole vectors."""
    return (n_bins + LANES) & -LANES


@inline
def clear_sums(sums: Floats, size: int) -> None:
    for start in range(0, size, LANES):
        store(sums, start, broadcast(0.0))


@device_function
def scan_histograms(
    node: Record,
    statistics: Records,
    sums: Floats,
    stride: int,
    first_bin: int,
    last_bin: int,
    has_missing: bool,
    feature: int,
    constraint: float,
    penalty: float,
) -> int:
    """Try a threshold after each bin from `first_bin` to `last_bin`. The lowest wins ties.

    If one beats the node's best split, record it and return its last left bin, or else return 0.
    The last bin is a candidate only with the missing values on the right. The histograms are left
    as cumulative sums.
    """
    for number in range(node.n_statistics):
        carry = broadcast(0.0)
        for start in range(number * stride, (number + 1) * stride, LANES):
            cumulative = prefix_sum(load(sums, start))
            store(sums, start, cumulative + carry)
            carry += extract_lane(cumulative, LANES - 1)

    last_left_bin = 0
    for missing_right in range(2 if has_missing else 1):
        if missing_right:
            for number in range(node.n_statistics):
                missing = sums[number * stride]
                for start in range(number * stride, (number + 1) * stride, LANES):
                    store(sums, start, load(sums, start) - missing)
        stop_bin = last_bin + missing_right
        best_scores = broadcast(-np.inf)
        best_bins = broadcast(0)
        for start in range(0, stop_bin, LANES):
            candidates = lane_indices() + start
            # Missing values have no place in the order, so parting them from the rest is free.
            constraints = where(candidates < last_bin, broadcast(constraint), 0.0)
            scores = score_splits(node, statistics, sums, start, stride, constraints)
            scores = where((candidates >= first_bin) & (candidates < stop_bin), scores, -np.inf)
            best_bins = where(scores > best_scores, candidates, best_bins)
            best_scores = maximum(scores, best_scores)
        best_score = reduce_max(best_scores)
        if best_score - penalty > node.penalised_score:
            last_left_bin = reduce_min(where(best_scores == best_score, best_bins, last_bin))
            record_best_split(node, feature, best_score, sums, last_left_bin, stride)
            node.penalised_score -= penalty
            if has_missing:
                node.missing_right = missing_right
    return last_left_bin
