"""Send the rows down the best split, and give each branch its value."""

from typing import Any

import numpy as np

from committee.engine.binning.bins import Bins, count_below, read_codes
from committee.engine.binning.edges import midpoint
from committee.engine.grow.stump.planes import N_UNIT_SUMS, in_channel
from committee.engine.grow.stump.records import (
    AFTER_ROWS,
    LEFT,
    MISSING,
    OWN,
    RIGHT,
    VALUES,
    Job,
    Sample,
)
from committee.engine.runtime.arrays import Codes, Floats
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.row_blocks import ROW_BLOCK, sum_blocks, thread_rows
from committee.engine.runtime.simd import (
    LANES,
    broadcast,
    extract_lane,
    load,
    load_masked,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    store,
    where,
)
from committee.engine.runtime.team import team_size

ALL, WEIGHTS = 3, 4  # lanes of `values`, after one for each branch


@device_function
def branch_out(barrier: Barrier, thread: int, job: Job, sample: Sample, mean: float) -> None:
    """Write the threshold to the thread's best split, the values to its desk, and the output."""
    bests, codes, values = job.desks.bests, job.desks.codes[thread], job.desks.lines[thread, VALUES]
    best, sums = bests[thread, OWN], job.search.block_sums
    start, stop = thread_rows(barrier, thread, len(sample.y))
    best.last_left, best.first_right = 0, NO_CODE
    for first in range(start, stop, ROW_BLOCK):
        size = min(ROW_BLOCK, stop - first)
        lowest = _read(job.ranks, best, first, codes[:size])
        _sum_block(
            sample, mean, first, size, codes, lowest, best, sums[first // ROW_BLOCK, N_UNIT_SUMS:]
        )
    bests[thread, AFTER_ROWS] = best
    wait(barrier, team_size(barrier))
    for other in range(team_size(barrier)):
        best.last_left = max(best.last_left, bests[other, AFTER_ROWS].last_left)
        best.first_right = min(best.first_right, bests[other, AFTER_ROWS].first_right)
    _place_threshold(job.ranks, best)
    left, right, missing = _settle_values(sample.classify, mean, sums, values)
    for first in range(start, stop, ROW_BLOCK):
        size = min(ROW_BLOCK, stop - first)
        lowest = _read(job.ranks, best, first, codes[:size])
        for index in range(0, size, LANES):
            own = load(codes, index)
            present = where((own >= lowest) & (own <= best.cut), left, right)
            store(job.search.output, first + index, where(own == 0, missing, present))


@inline
def _read(ranks: Bins, best: Any, first: int, codes: Codes) -> int:
    """Read some rows' codes, and return the lowest that goes left. Without a split, all do."""
    if best.feature < 0:
        for index in range(len(codes)):
            codes[index] = best.cut
        return best.cut
    read_codes(ranks, best.feature, first, codes)
    return best.cut if ranks.columns[best.feature].categorical else 1


@inline
def _sum_block(
    sample: Sample,
    mean: float,
    first: int,
    size: int,
    codes: Codes,
    lowest: int,
    best: Any,
    sums: Floats,
) -> None:
    """Sum each channel by branch, in floats, and find the nearest rows that have weight."""
    cut, last_left, first_right = best.cut, broadcast(best.last_left), broadcast(best.first_right)
    for index in range(0, size, LANES):
        own = where(load_masked(sample.weight, first + index) > 0.0, load(codes, index), 0)
        last_left = maximum(last_left, where(own <= cut, own, 0))
        first_right = minimum(first_right, where(own > cut, own, NO_CODE))
    best.last_left, best.first_right = reduce_max(last_left), reduce_min(first_right)
    for channel in range(len(sums) // 3):
        left = right = missing = broadcast(0.0)
        for index in range(0, size, LANES):
            y = load_masked(sample.y, first + index)
            weight = load_masked(sample.weight, first + index)
            amount = in_channel(sample.classify, channel, y, weight * (y - mean), weight)
            own = load(codes, index)
            left += where((own >= lowest) & (own <= cut), amount, 0.0)
            right += where((own > cut) | (own < lowest) & (own > 0), amount, 0.0)
            missing += where(own == 0, amount, 0.0)
        sums[3 * channel + LEFT] = reduce_sum(left)
        sums[3 * channel + RIGHT] = reduce_sum(right)
        sums[3 * channel + MISSING] = reduce_sum(missing)


@inline
def _place_threshold(ranks: Bins, best: Any) -> None:
    """Midway between rows that have weight. The cut moves with it, past those that have none."""
    best.threshold = np.inf
    if best.feature < 0 or ranks.columns[best.feature].categorical:
        return
    column = ranks.columns[best.feature]
    edges = ranks.edges[column.first_edge :][: column.n_codes - 1]
    best.cut = len(edges)
    if best.first_right != NO_CODE:
        best.threshold = midpoint(edges[best.last_left - 1], edges[best.first_right - 1])
        best.cut = count_below(edges, np.nextafter(best.threshold, np.inf))


@inline
def _settle_values(
    classify: bool, mean: float, sums: Floats, values: Floats
) -> tuple[float, float, float]:
    """Write `values[channel, branch]`: class shares, or the mean. An empty branch has all rows'.

    Each branch's weight follows in the first line. Returns each branch's class or mean.
    """
    for channel in range(len(values)):
        for branch in range(3):
            values[channel, branch] = sum_blocks(sums, N_UNIT_SUMS + 3 * channel + branch)
        values[channel, ALL] = (
            values[channel, LEFT] + values[channel, RIGHT] + values[channel, MISSING]
        )
    weights = broadcast(0.0)
    for channel in range(0 if classify else 1, len(values)):
        weights += load(values[channel], 0)
    verdicts, likeliest = broadcast(0.0), broadcast(-1.0)
    for channel in range(len(values) if classify else 1):
        shares = load(values[channel], 0) / weights
        shares = where(weights > 0.0, shares, extract_lane(shares, ALL)) + mean
        store(values[channel], 0, shares)
        verdicts = where(shares > likeliest, float(channel), verdicts) if classify else shares
        likeliest = maximum(shares, likeliest)
    for branch in range(3):
        values[0, WEIGHTS + branch] = extract_lane(weights, branch)
    return (
        extract_lane(verdicts, LEFT),
        extract_lane(verdicts, RIGHT),
        extract_lane(verdicts, MISSING),
    )
