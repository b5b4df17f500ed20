"""Send the samples down the best split, and compute each leaf's value."""

import numpy as np

from committee.engine.binning.bins import Bins, count_below, read_codes
from committee.engine.binning.edges import midpoint
from committee.engine.grow.stump.histograms import N_QUANTISATION_SUMS, addends_of
from committee.engine.grow.stump.records import (
    AFTER_ROUTING,
    LEAF_VALUES,
    LEFT,
    MISSING,
    N_LEAVES,
    OWN,
    RIGHT,
    StumpContext,
    StumpTrainingSet,
)
from committee.engine.runtime.arrays import Codes, Floats, Record
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.row_blocks import ROW_BLOCK, sum_blocks, thread_rows
from committee.engine.runtime.simd import (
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
from committee.engine.runtime.vector_type import LANES

# The leaf values have a lane for each leaf, then one for the root, and then each leaf's weight.
_ROOT_LANE = N_LEAVES
FIRST_WEIGHT_LANE = N_LEAVES + 1


@device_function
def fit_leaves(
    barrier: Barrier, thread: int, context: StumpContext, training: StumpTrainingSet, mean: float
) -> None:
    """Write the thread's threshold and leaf values, and the predictions for its samples."""
    best_splits = context.threads.best_splits
    best = best_splits[thread, OWN]
    codes = context.threads.scratch[thread]
    block_sums = context.shared.block_sums
    start, stop = thread_rows(barrier, thread, len(training.y))
    best.last_left = 0
    best.first_right = NO_CODE
    for first in range(start, stop, ROW_BLOCK):
        size = min(ROW_BLOCK, stop - first)
        min_left_code = _read_split_codes(context.ranks, best, first, codes[:size])
        sums = block_sums[first // ROW_BLOCK, N_QUANTISATION_SUMS:]
        _sum_block(training, mean, first, size, codes, min_left_code, best, sums)

    best_splits[thread, AFTER_ROUTING] = best
    wait(barrier, team_size(barrier))
    for other in range(team_size(barrier)):
        best.last_left = max(best.last_left, best_splits[other, AFTER_ROUTING].last_left)
        best.first_right = min(best.first_right, best_splits[other, AFTER_ROUTING].first_right)
    _place_threshold(context.ranks, best)
    values = context.threads.statistics[thread, LEAF_VALUES]
    left, right, missing = _write_leaf_values(training.is_classifier, mean, block_sums, values)

    for first in range(start, stop, ROW_BLOCK):
        size = min(ROW_BLOCK, stop - first)
        min_left_code = _read_split_codes(context.ranks, best, first, codes[:size])
        for index in range(0, size, LANES):
            code = load(codes, index)
            present = where((code >= min_left_code) & (code <= best.threshold_code), left, right)
            store(context.shared.predictions, first + index, where(code == 0, missing, present))


@inline
def _read_split_codes(ranks: Bins, best: Record, first: int, codes: Codes) -> int:
    """Read a block of the split feature's codes, and return the lowest code that goes left.

    If there is no split, every sample gets a code that goes left.
    """
    if best.feature < 0:
        for index in range(len(codes)):
            codes[index] = best.threshold_code
        return best.threshold_code
    read_codes(ranks, best.feature, first, codes)
    return best.threshold_code if ranks.columns[best.feature].categorical else 1


@inline
def _sum_block(
    training: StumpTrainingSet,
    mean: float,
    first: int,
    size: int,
    codes: Codes,
    min_left_code: int,
    best: Record,
    sums: Floats,
) -> None:
    """Sum a block's statistics by leaf, unquantised, and update `last_left` and `first_right`."""
    max_left_code = best.threshold_code
    last_left = broadcast(best.last_left)
    first_right = broadcast(best.first_right)
    for index in range(0, size, LANES):
        has_weight = load_masked(training.sample_weight, first + index) > 0.0
        code = where(has_weight, load(codes, index), 0)
        last_left = maximum(last_left, where(code <= max_left_code, code, 0))
        first_right = minimum(first_right, where(code > max_left_code, code, NO_CODE))
    best.last_left = reduce_max(last_left)
    best.first_right = reduce_min(first_right)

    for number in range(len(sums) // N_LEAVES):
        left = right = missing = broadcast(0.0)
        for index in range(0, size, LANES):
            y = load_masked(training.y, first + index)
            weight = load_masked(training.sample_weight, first + index)
            addends = addends_of(training.is_classifier, number, y, weight * (y - mean), weight)
            code = load(codes, index)
            goes_right = (code > max_left_code) | ((code < min_left_code) & (code > 0))
            left += where((code >= min_left_code) & (code <= max_left_code), addends, 0.0)
            right += where(goes_right, addends, 0.0)
            missing += where(code == 0, addends, 0.0)
        sums[N_LEAVES * number + LEFT] = reduce_sum(left)
        sums[N_LEAVES * number + RIGHT] = reduce_sum(right)
        sums[N_LEAVES * number + MISSING] = reduce_sum(missing)


@inline
def _place_threshold(ranks: Bins, best: Record) -> None:
    """Put the threshold midway between the nearest samples that have weight.

    Its code moves with it, past any samples that have no weight.
    """
    best.threshold = np.inf
    if best.feature < 0 or ranks.columns[best.feature].categorical:
        return
    column = ranks.columns[best.feature]
    edges = ranks.edges[column.first_edge :][: column.n_codes - 1]
    best.threshold_code = len(edges)
    if best.first_right != NO_CODE:
        best.threshold = midpoint(edges[best.last_left - 1], edges[best.first_right - 1])
        best.threshold_code = count_below(edges, np.nextafter(best.threshold, np.inf))


@inline
def _write_leaf_values(
    is_classifier: bool, mean: float, block_sums: Floats, values: Floats
) -> tuple[float, float, float]:
    """Write `values[output, leaf]`, and return each leaf's predicted class or value.

    A value is a class's probability or the target's mean. An empty leaf gets that of the root. The
    leaves' weights are written to the first row, from FIRST_WEIGHT_LANE on.
    """
    for number in range(len(values)):
        for leaf in range(N_LEAVES):
            column = N_QUANTISATION_SUMS + N_LEAVES * number + leaf
            values[number, leaf] = sum_blocks(block_sums, column)
        values[number, _ROOT_LANE] = (
            values[number, LEFT] + values[number, RIGHT] + values[number, MISSING]
        )
    # The weight is the sum of all classes or, in regression, the second statistic.
    weights = broadcast(0.0)
    for number in range(0 if is_classifier else 1, len(values)):
        weights += load(values[number], 0)

    predictions = broadcast(0.0)
    max_value = broadcast(-1.0)
    for output in range(len(values) if is_classifier else 1):
        value = load(values[output], 0) / weights
        value = where(weights > 0.0, value, extract_lane(value, _ROOT_LANE)) + mean
        store(values[output], 0, value)
        if is_classifier:
            predictions = where(value > max_value, float(output), predictions)
        else:
            predictions = value
        max_value = maximum(value, max_value)
    for leaf in range(N_LEAVES):
        values[0, FIRST_WEIGHT_LANE + leaf] = extract_lane(weights, leaf)
    return (
        extract_lane(predictions, LEFT),
        extract_lane(predictions, RIGHT),
        extract_lane(predictions, MISSING),
    )
