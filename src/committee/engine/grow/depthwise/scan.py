"""Find the best cut in one column's histogram: planes by bins, bin 0 for missing values."""

from typing import Any

import numpy as np

from committee.engine.grow.depthwise.criteria import keep_best, score_cuts
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.simd import (
    LANES,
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


@inline
def stride_for(n_bins: int) -> int:
    return (n_bins + LANES) & -LANES


@inline
def clear(cells: Floats, size: int) -> None:
    for first in range(0, size, LANES):
        store(cells, first, broadcast(0.0))


@device_function
def scan(
    node: Any,
    planes: Any,
    cells: Floats,
    stride: int,
    first: int,
    last: int,
    gaps: bool,
    feature: int,
    sign: float,
    penalty: float,
) -> int:
    """Try cuts after the bins from `first` to `last`, and return the bin if one is the best so far.

    The lowest wins ties. The last bin is a candidate only with the missing values on the right.
    The cells are left as running sums.
    """
    found = 0
    for plane in range(node.n_planes):
        carry = broadcast(0.0)
        for cell in range(plane * stride, (plane + 1) * stride, LANES):
            sums = prefix_sum(load(cells, cell))
            store(cells, cell, sums + carry)
            carry += extract_lane(sums, LANES - 1)
    for side in range(1 + gaps):
        for plane in range(node.n_planes * side):
            missing = cells[plane * stride]
            for cell in range(plane * stride, (plane + 1) * stride, LANES):
                store(cells, cell, load(cells, cell) - missing)
        best, best_cut = broadcast(-np.inf), broadcast(0)
        for start in range(0, last + side, LANES):
            cut = lane_indices() + start
            scores = score_cuts(node, planes, cells, start, stride, broadcast(sign))
            scores = where((cut >= first) & (cut < last + side), scores, -np.inf)
            best, best_cut = maximum(scores, best), where(scores > best, cut, best_cut)
        if reduce_max(best) - penalty > node.merit:
            found = reduce_min(where(best == reduce_max(best), best_cut, last))
            keep_best(node, feature, reduce_max(best), cells, found, stride)
            node.merit -= penalty
            if gaps:
                node.missing_right = side
    return found
