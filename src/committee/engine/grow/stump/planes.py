"""Turn the rows into integers, and sum them by bin."""

from typing import Any

from committee.engine.grow.stump.records import Job, Sample, Units
from committee.engine.histogram.build import (
    SUM_BITS,
    add_to_planes,
    clear,
    restore_skipped,
    scale_for,
)
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.row_blocks import BLOCK, own_rows, sum_blocks, team_sum
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    absolute,
    larger,
    load_within,
    spread,
    store,
    store_pairs,
    total,
    where,
)
from committee.engine.runtime.simd_math import to_integers
from committee.engine.runtime.team import Gate

WEIGHT, AMOUNT, MAGNITUDE, N_UNIT_SUMS = range(4)


@device_function
def choose_units(gate: Gate, thread: int, sample: Sample, sums: Floats) -> Units:
    """Scale by the sum of magnitudes, so that no subset's sum can overflow."""
    classify, y, weight = sample
    start, stop = own_rows(gate, thread, len(y))
    for first in range(start, stop, BLOCK):
        weights = amounts = spread(0.0)
        for row in range(first, min(first + BLOCK, stop), LANES):
            weights += load_within(weight, row)
            if not classify:
                amounts += load_within(weight, row) * (load_within(y, row) - y[0])
        sums[first // BLOCK, WEIGHT], sums[first // BLOCK, AMOUNT] = total(weights), total(amounts)
    whole = team_sum(gate, sums, WEIGHT)
    if classify:
        return Units(0.0, 0.0, scale_for(whole, SUM_BITS))
    mean = y[0] + sum_blocks(sums, AMOUNT) / whole
    for first in range(start, stop, BLOCK):
        magnitudes = spread(0.0)
        for row in range(first, min(first + BLOCK, stop), LANES):
            magnitudes += load_within(weight, row) * absolute(load_within(y, row) - mean)
        sums[first // BLOCK, MAGNITUDE] = total(magnitudes)
    magnitude = team_sum(gate, sums, MAGNITUDE)
    return Units(mean, scale_for(magnitude, SUM_BITS), scale_for(whole, SUM_BITS))


@inline
def as_integers(classify: bool, units: Units, y: Vector, weight: Vector) -> tuple[Vector, Vector]:
    """Rows' amounts and weights. However light a row is, it counts."""
    scaled = where(weight > 0.0, larger(to_integers(weight * units.per_weight), 1), 0)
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
def fill_planes(gate: Gate, thread: int, job: Job, sample: Sample, units: Units) -> None:
    """Sum this thread's rows into its own planes."""
    desks = job.desks
    planes, pairs, chosen = desks.planes[thread], desks.pairs[thread], desks.codes[thread]
    start, stop = own_rows(gate, thread, len(sample.y))
    for panel in job.layout.panels:
        for plane in range(len(planes)):
            clear(planes[plane], panel.first, panel.stop)
        for first in range(start, stop, BLOCK):
            size = min(BLOCK, stop - first)
            _write_pairs(sample, units, first, size, pairs, chosen)
            add_to_planes(panel, job.lists, first, pairs, chosen[:size], planes)
        for plane in range(len(planes)):
            amount, weight = planes[plane, panel.first], planes[plane, panel.first + 1]
            for number in range(panel.first_group, panel.stop_group):
                restore_skipped(job.layout, number, amount, weight, planes[plane])


@inline
def _write_pairs(
    sample: Sample, units: Units, first: int, size: int, pairs: Any, chosen: Any
) -> None:
    """Made anew for each panel, which costs less than fetching them from memory."""
    for index in range(0, size, LANES):
        y, weight = load_within(sample.y, first + index), load_within(sample.weight, first + index)
        amount, scaled = as_integers(sample.classify, units, y, weight)
        store_pairs(pairs, 2 * index, amount, scaled)
        store(chosen, index, to_integers(y) if sample.classify else where(amount < 0, 1, 0))
