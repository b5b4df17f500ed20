"""Find the stump's best split: scan the histograms, then refine the bins that might beat it."""

import numpy as np

from committee.engine.binning.bins import read_codes
from committee.engine.grow.stump.coarse_bins import LAST_OF_RANK
from committee.engine.grow.stump.criterion import score_sides, upper_bound
from committee.engine.grow.stump.histograms import addends_of, quantise
from committee.engine.grow.stump.records import (
    AFTER_REFINING,
    AFTER_SCAN,
    LEFT_SUMS,
    OWN,
    PRESENT_SUMS,
    SUMS_BEFORE_BIN,
    StumpContext,
    StumpQuantisation,
    StumpTrainingSet,
)
from committee.engine.histogram.build import add_lane_group
from committee.engine.histogram.layout import BIN_STRIDE
from committee.engine.runtime.arrays import Codes, Floats, Integers, Record, Records
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.intrinsics import load_item, prefetch, trailing_zeros
from committee.engine.runtime.jit import device_function, inline, signed
from committee.engine.runtime.simd import (
    absolute,
    broadcast,
    extract_lane,
    gather,
    lane_indices,
    load,
    load_pairs,
    prefix_sum,
    reduce_max,
    store,
    to_bitmask,
    where,
)
from committee.engine.runtime.simd_math import round_for_ties, to_floats
from committee.engine.runtime.team import team_size
from committee.engine.runtime.vector_type import LANES, Vector

_CHUNK_ROWS = 128  # So many of a bin's samples are prefetched together.
_BOUND_MARGIN = 1e-9  # Bounds are raised by this share, so that rounding cannot hide a split.


@inline
def find_best_split(
    barrier: Barrier,
    thread: int,
    context: StumpContext,
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
) -> None:
    """Leave the best of all splits in every thread's own BEST_SPLIT."""
    lane_groups = context.layout.lane_groups
    histograms = context.threads.histograms
    best_splits = context.threads.best_splits
    best = best_splits[thread, OWN]
    best.score = -np.inf
    best.feature = -1
    best.threshold_code = 1
    for group in range(thread, len(lane_groups), team_size(barrier)):
        for other in range(1, team_size(barrier)):
            for number in range(histograms.shape[1]):
                add_lane_group(lane_groups[group], histograms[other, number], histograms[0, number])
        _scan_lane_group(training.is_classifier, context, thread, group)
    _share_best_split(barrier, thread, best_splits, AFTER_SCAN)
    for group in range(len(lane_groups)):
        _refine_lane_group(barrier, thread, context, training, quantisation, group)
    _share_best_split(barrier, thread, best_splits, AFTER_REFINING)


@inline
def _keep_if_better(best: Record, score: float, feature: int, code: int) -> None:
    """Update the best split. The first feature wins ties, and then the lowest threshold."""
    if score > best.score or (
        score == best.score and (feature, code) < (best.feature, best.threshold_code)
    ):
        best.score = score
        best.feature = feature
        best.threshold_code = code


@inline
def _share_best_split(barrier: Barrier, thread: int, best_splits: Records, step: int) -> None:
    """Give every thread the best split that any has found."""
    best_splits[thread, step] = best_splits[thread, OWN]
    wait(barrier, team_size(barrier))
    for other in range(team_size(barrier)):
        split = best_splits[other, step]
        _keep_if_better(best_splits[thread, OWN], split.score, split.feature, split.threshold_code)


@inline
def _add_bin(is_classifier: bool, histograms: Integers, cell: int, sums: Floats) -> None:
    """Add one bin of eight features to `sums`, of shape (n_statistics, LANES)."""
    for number in range(len(histograms)):
        first_sum, weight = load_pairs(histograms[number], cell)
        start = number * LANES if is_classifier else 0
        store(sums, start, load(sums, start) + to_floats(first_sum))
        if not is_classifier:
            store(sums, LANES, load(sums, LANES) + to_floats(weight))


@inline
def _copy_scaled(source: Floats, factor: float, out: Floats) -> None:
    """Copy sums with the factor 1, or clear them with 0."""
    for start in range(0, out.size, LANES):
        store(out, start, load(source, start) * factor)


@inline
def _lanes_in_use(context: StumpContext, group: int) -> tuple[int, int]:
    """Bitmasks of a lane group's allowed features, and of those among them with coarse bins."""
    allowed_lanes = coarse_lanes = 0
    for lane, feature in enumerate(context.layout.features[group]):
        if feature >= 0 and context.shared.is_allowed[feature]:
            allowed_lanes |= 1 << lane
            coarse_lanes |= (context.coarse_index.slots[feature] >= 0) << lane
    return allowed_lanes, coarse_lanes


@device_function
def _score_missing(
    is_classifier: bool, histograms: Integers, lane_group: Record, missing: Floats, present: Floats
) -> tuple[Vector, Vector]:
    """Fill the `missing` and `present` sums. Return the base scores and the missing weights."""
    for start in range(0, present.size, LANES):
        store(present, start, broadcast(0.0))
        store(missing, start, broadcast(0.0))
    for bin_index in range(1, lane_group.n_bins):
        _add_bin(is_classifier, histograms, lane_group.start + bin_index * BIN_STRIDE, present)
    _add_bin(is_classifier, histograms, lane_group.start, missing)
    base_score, missing_weight, _ = score_sides(is_classifier, missing, missing)
    if is_classifier:  # Keep scores away from zero, where `round_for_ties` would not hide noise.
        base_score -= missing_weight
        for start in range(0, present.size, LANES):
            base_score -= load(present, start)
    return base_score, missing_weight


@device_function
def _scan_lane_group(is_classifier: bool, context: StumpContext, thread: int, group: int) -> None:
    """Try the threshold after each bin, or each category alone, and bound each coarse bin."""
    shared = context.shared
    index = context.coarse_index
    histograms = context.threads.histograms[0]
    lane_group = context.layout.lane_groups[group]
    features = context.layout.features[group]
    best = context.threads.best_splits[thread, OWN]
    present = shared.present_sums[group]
    left = context.threads.statistics[thread, LEFT_SUMS]
    before = context.threads.statistics[thread, SUMS_BEFORE_BIN]
    base_score, missing_weight = _score_missing(
        is_classifier, histograms, lane_group, left, present
    )
    store(shared.base_scores, group * LANES, base_score)
    allowed_lanes, coarse_lanes = _lanes_in_use(context, group)
    if not allowed_lanes:
        return
    for bin_index in range(1, lane_group.n_bins):
        cell = lane_group.start + bin_index * BIN_STRIDE
        # The first bin has nothing before it, and a category goes left by itself.
        _copy_scaled(left, 0.0 if bin_index == 1 or lane_group.categorical else 1.0, before)
        _copy_scaled(before, 1.0, left)
        _add_bin(is_classifier, histograms, cell, left)
        scores, left_weight, right_weight = score_sides(is_classifier, left, present)
        scores = round_for_ties(scores + base_score)
        separates = (left_weight > 0.0) & (right_weight + missing_weight > 0.0)
        better_lanes = allowed_lanes & to_bitmask((scores >= best.score) & separates)
        while better_lanes:
            lane = trailing_zeros(better_lanes)
            better_lanes &= better_lanes - 1
            slot = index.slots[features[lane]]
            code = index.last_ranks[slot, bin_index] if slot >= 0 else bin_index
            _keep_if_better(best, extract_lane(scores, lane), features[lane], code)
        if coarse_lanes:
            bound = upper_bound(is_classifier, histograms, cell, before, left, present) + base_score
            store(shared.upper_bounds, cell // 2, bound + _BOUND_MARGIN * absolute(bound))


@device_function
def _refine_lane_group(
    barrier: Barrier,
    thread: int,
    context: StumpContext,
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
    group: int,
) -> None:
    """Search inside each coarse bin whose upper bound reaches the best score.

    Such bins tend to be adjacent, so the threads take turns at the bins.
    """
    lane_group = context.layout.lane_groups[group]
    index = context.coarse_index
    best = context.threads.best_splits[thread, OWN]
    _, coarse_lanes = _lanes_in_use(context, group)
    before = context.threads.statistics[thread, SUMS_BEFORE_BIN]
    _copy_scaled(before, 0.0, before)
    if not coarse_lanes:
        return
    last_summed_bin = 0
    for bin_index in range(1 + thread, lane_group.n_bins, team_size(barrier)):
        bounds = load(context.shared.upper_bounds, (lane_group.start + bin_index * BIN_STRIDE) // 2)
        promising_lanes = coarse_lanes & to_bitmask(bounds >= best.score)
        while promising_lanes:
            lane = trailing_zeros(promising_lanes)
            promising_lanes &= promising_lanes - 1
            slot = index.slots[context.layout.features[group, lane]]
            if index.last_ranks[slot, bin_index] - index.last_ranks[slot, bin_index - 1] < 2:
                continue  # A bin of one value has no threshold inside it.
            for earlier_bin in range(last_summed_bin + 1, bin_index):
                cell = lane_group.start + earlier_bin * BIN_STRIDE
                _add_bin(training.is_classifier, context.threads.histograms[0], cell, before)
            last_summed_bin = bin_index - 1
            start = index.bin_starts[slot, bin_index]
            stop = index.bin_starts[slot, bin_index + 1]
            samples = index.sorted_rows[slot, start:stop]
            _search_bin(context, thread, training, quantisation, group, lane, samples)


@inline
def _search_bin(
    context: StumpContext,
    thread: int,
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
    group: int,
    lane: int,
    samples: Codes,
) -> None:
    """Try the threshold after each value in one feature's bin. Here the lanes are eight samples."""
    statistics = context.threads.statistics[thread]
    best = context.threads.best_splits[thread, OWN]
    # This holds a chunk's rows, the same with their LAST_OF_RANK bits, and one rank at the end.
    scratch = context.threads.scratch[thread]
    left = statistics[LEFT_SUMS]
    present = statistics[PRESENT_SUMS]
    base_score = context.shared.base_scores[group, lane]
    for number in range(len(left)):
        store(left[number], 0, broadcast(statistics[SUMS_BEFORE_BIN, number, lane]))
        store(present[number], 0, broadcast(context.shared.present_sums[group, number, lane]))

    for chunk in range(0, len(samples), _CHUNK_ROWS):
        size = min(_CHUNK_ROWS, len(samples) - chunk)
        for index in range((size + LANES - 1) & -LANES):  # The last row pads the last vector.
            marked = scratch[_CHUNK_ROWS + index] = load_item(samples, chunk + min(index, size - 1))
            row = scratch[index] = marked & (LAST_OF_RANK - 1)
            prefetch(training.y, row)
            prefetch(training.sample_weight, row)
        for start in range(0, size, LANES):
            _add_samples(training, quantisation, scratch, start, left)
            scores, left_weight, right_weight = score_sides(training.is_classifier, left, present)
            # The scan has already tried the threshold after the bin's last sample.
            is_candidate = lane_indices() + chunk + start < len(samples) - 1
            is_candidate &= (left_weight > 0.0) & (right_weight > 0.0)
            is_candidate &= load(scratch, _CHUNK_ROWS + start) >= LAST_OF_RANK
            scores = where(is_candidate, round_for_ties(scores + base_score), -np.inf)
            if to_bitmask(is_candidate & (scores >= best.score)):
                best_score = reduce_max(scores)
                row = scratch[start + trailing_zeros(to_bitmask(scores == best_score))]
                feature = context.layout.features[group, lane]
                rank = scratch[-1:]
                read_codes(context.ranks, feature, signed(row), rank)
                _keep_if_better(best, best_score, feature, rank[0])


@inline
def _add_samples(
    training: StumpTrainingSet,
    quantisation: StumpQuantisation,
    samples: Codes,
    start: int,
    left_sums: Floats,
) -> None:
    """Continue the left sums from their last lane, with one more sample in each lane."""
    is_classifier = training.is_classifier
    y = gather(training.y, samples, start)
    weight = gather(training.sample_weight, samples, start)
    scaled_target, scaled_weight = quantise(is_classifier, quantisation, y, weight)
    for number in range(len(left_sums)):
        addends = addends_of(
            is_classifier, number, y, to_floats(scaled_target), to_floats(scaled_weight)
        )
        so_far = extract_lane(load(left_sums, number * LANES), LANES - 1)
        store(left_sums, number * LANES, prefix_sum(addends) + so_far)
