"""Turn the rows into integers, and sum them by bin."""

from typing import Any

from committee.engine.grow.stump.records import Job, Sample, Units
from committee.engine.histogram.build import (
    SUM_BITS,
    add_to_class_histograms,
    clear,
    restore_skipped_bins,
    scale_for,
)
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.barrier import Barrier
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.row_blocks import ROW_BLOCK, sum_blocks, team_sum, thread_rows
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    absolute,
    broadcast,
    load_masked,
    maximum,
    reduce_sum,
    store,
    store_pairs,
    where,
)
from committee.engine.runtime.simd_math import to_integers

WEIGHT, AMOUNT, MAGNITUDE, N_UNIT_SUMS = range(4)


@device_function
def choose_units(barrier: Barrier, thread: int, sample: Sample, sums: Floats) -> Units:
    """Scale by the sum of magnitudes, so that no subset's sum can overflow."""
    classify, y, weight = sample
    start, stop = thread_rows(barrier, thread, len(y))
    for first in range(start, stop, ROW_BLOCK):
        weights = amounts = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            weights += load_masked(weight, row)
            if not classify:
                amounts += load_masked(weight, row) * (load_masked(y, row) - y[0])
        sums[first // ROW_BLOCK, WEIGHT], sums[first // ROW_BLOCK, AMOUNT] = (
            reduce_sum(weights),
            reduce_sum(amounts),
        )
    whole = team_sum(barrier, sums, WEIGHT)
    if classify:
        return Units(0.0, 0.0, scale_for(whole, SUM_BITS))
    mean = y[0] + sum_blocks(sums, AMOUNT) / whole
    for first in range(start, stop, ROW_BLOCK):
        magnitudes = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            magnitudes += load_masked(weight, row) * absolute(load_masked(y, row) - mean)
        sums[first // ROW_BLOCK, MAGNITUDE] = reduce_sum(magnitudes)
    magnitude = team_sum(barrier, sums, MAGNITUDE)
    return Units(mean, scale_for(magnitude, SUM_BITS), scale_for(whole, SUM_BITS))


@inline
def as_integers(classify: bool, units: Units, y: Vector, weight: Vector) -> tuple[Vector, Vector]:
    """Rows' amounts and weights. However light a row is, it counts."""
    scaled = where(weight > 0.0, maximum(to_integers(weight * units.per_weight), 1), 0)
    if classify:
        return scaled, scaled
    return to_integers(weight * (y - units.mean) * units.per_amount), scaled


@inline
def in_channel(classify: bool, channel: int, y: Vector, amount: Vector, weight: Vector) -> Vector:
    """What rows add to a channel."""
    if classify:
        return where(y == float(channel), weight, 0.0)
    return weight if channel else amount


@device_function
def fill_planes(barrier: Barrier, thread: int, job: Job, sample: Sample, units: Units) -> None:
    """Sum this thread's rows into its own planes."""
    desks = job.desks
    planes, pairs, chosen = desks.planes[thread], desks.pairs[thread], desks.codes[thread]
    start, stop = thread_rows(barrier, thread, len(sample.y))
    for feature_group in job.layout.feature_groups:
        for plane in range(len(planes)):
            clear(planes[plane], feature_group.start, feature_group.stop)
        for first in range(start, stop, ROW_BLOCK):
            size = min(ROW_BLOCK, stop - first)
            _write_pairs(sample, units, first, size, pairs, chosen)
            add_to_class_histograms(feature_group, job.lists, first, pairs, chosen[:size], planes)
        for plane in range(len(planes)):
            amount, weight = (
                planes[plane, feature_group.start],
                planes[plane, feature_group.start + 1],
            )
            for number in range(feature_group.first_lane_group, feature_group.stop_lane_group):
                restore_skipped_bins(job.layout, number, amount, weight, planes[plane])


@inline
def _write_pairs(
    sample: Sample, units: Units, first: int, size: int, pairs: Any, chosen: Any
) -> None:
    """Made anew for each panel, which costs less than fetching them from memory."""
    for index in range(0, size, LANES):
        y, weight = load_masked(sample.y, first + index), load_masked(sample.weight, first + index)
        amount, scaled = as_integers(sample.classify, units, y, weight)
        store_pairs(pairs, 2 * index, amount, scaled)
        store(chosen, index, to_integers(y) if sample.classify else where(amount < 0, 1, 0))
