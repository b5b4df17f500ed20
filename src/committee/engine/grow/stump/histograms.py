"""Quantise the samples' weights and targets, and sum them by bin.

Sums of integers are exact, so they do not depend on how the threads divide the samples.
"""

from committee.engine.grow.stump.records import StumpContext, StumpQuantisation, StumpTrainingSet
from committee.engine.histogram.build import (
    SUM_BITS,
    add_to_class_histograms,
    clear,
    restore_skipped_bins,
    scale_for,
)
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.barrier import Barrier
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.row_blocks import ROW_BLOCK, sum_blocks, team_sum, thread_rows
from committee.engine.runtime.simd import (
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
from committee.engine.runtime.vector_type import LANES, Vector

# These are the first columns of `block_sums`.
_WEIGHT_SUM, _TARGET_SUM, _DEVIATION_SUM, N_QUANTISATION_SUMS = range(4)


@device_function
def choose_quantisation(
    barrier: Barrier, thread: int, training: StumpTrainingSet, block_sums: Floats
) -> StumpQuantisation:
    """Choose the scales from the sums of magnitudes, so that no subset's sum can overflow."""
    is_classifier, y, weight = training
    start, stop = thread_rows(barrier, thread, len(y))
    for first in range(start, stop, ROW_BLOCK):
        weights = targets = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            weights += load_masked(weight, row)
            if not is_classifier:
                targets += load_masked(weight, row) * (load_masked(y, row) - y[0])
        block_sums[first // ROW_BLOCK, _WEIGHT_SUM] = reduce_sum(weights)
        block_sums[first // ROW_BLOCK, _TARGET_SUM] = reduce_sum(targets)
    total_weight = team_sum(barrier, block_sums, _WEIGHT_SUM)
    weight_scale = scale_for(total_weight, SUM_BITS)
    if is_classifier:
        return StumpQuantisation(0.0, 0.0, weight_scale)

    mean = y[0] + sum_blocks(block_sums, _TARGET_SUM) / total_weight
    for first in range(start, stop, ROW_BLOCK):
        deviations = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            deviations += load_masked(weight, row) * absolute(load_masked(y, row) - mean)
        block_sums[first // ROW_BLOCK, _DEVIATION_SUM] = reduce_sum(deviations)
    total_deviation = team_sum(barrier, block_sums, _DEVIATION_SUM)
    return StumpQuantisation(mean, scale_for(total_deviation, SUM_BITS), weight_scale)


@inline
def quantise(
    is_classifier: bool, quantisation: StumpQuantisation, y: Vector, weight: Vector
) -> tuple[Vector, Vector]:
    """Eight samples' weighted targets and weights, as integers. A positive weight stays positive.

    In classification, both are the weights.
    """
    scaled = where(weight > 0.0, maximum(to_integers(weight * quantisation.weight_scale), 1), 0)
    if is_classifier:
        return scaled, scaled
    return to_integers(weight * (y - quantisation.mean) * quantisation.target_scale), scaled


@inline
def addends_of(
    is_classifier: bool, statistic: int, y: Vector, weighted_target: Vector, weight: Vector
) -> Vector:
    """What eight samples add to one statistic."""
    if is_classifier:
        return where(y == float(statistic), weight, 0.0)
    return weight if statistic else weighted_target


@device_function
def build_histograms(
    barrier: Barrier,
    thread: int,
    context: StumpContext,
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
) -> None:
    """Sum this thread's samples into its own histograms."""
    histograms = context.threads.histograms[thread]
    pairs = context.threads.pairs[thread]
    destinations = context.threads.scratch[thread]
    start, stop = thread_rows(barrier, thread, len(training.y))
    for group in context.layout.feature_groups:
        for number in range(len(histograms)):
            clear(histograms[number], group.start, group.stop)
        for first in range(start, stop, ROW_BLOCK):
            size = min(ROW_BLOCK, stop - first)
            # Computing these again for each feature group is faster than reading them from memory.
            _write_pairs(training, quantisation, first, size, pairs, destinations)
            add_to_class_histograms(
                group, context.rowwise_bins, first, pairs, destinations[:size], histograms
            )
        for number in range(len(histograms)):
            target_sum = histograms[number, group.start]
            weight_sum = histograms[number, group.start + 1]
            for lane_group in range(group.first_lane_group, group.stop_lane_group):
                restore_skipped_bins(
                    context.layout, lane_group, target_sum, weight_sum, histograms[number]
                )


@inline
def _write_pairs(
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
    first: int,
    size: int,
    pairs: Integers,
    destinations: Codes,
) -> None:
    """For a block of samples, write each one's pair and the histogram that it is added to."""
    for index in range(0, size, LANES):
        y = load_masked(training.y, first + index)
        weight = load_masked(training.sample_weight, first + index)
        scaled_target, scaled_weight = quantise(training.is_classifier, quantisation, y, weight)
        store_pairs(pairs, 2 * index, scaled_target, scaled_weight)
        histogram = to_integers(y) if training.is_classifier else where(scaled_target < 0, 1, 0)
        store(destinations, index, histogram)
