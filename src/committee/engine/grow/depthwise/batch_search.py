"""Search a *batch* of eight features of a small node at once, one in each SIMD lane.

Most nodes of a full tree are small, and there a search costs little more than starting and stopping
its loops. A batch pays for that once. A *candidate* here is one threshold code for each lane, and
its left sums are in `workspace.sums`, with the shape (n_candidates, n_statistics, LANES).

The candidates are the samples' own codes in a tiny node, and the ends of bins in a larger one. With
random thresholds, there is only one.
"""

import numpy as np

from committee.engine.binning.bins import Bins
from committee.engine.grow.depthwise.criterion import record_best_split, score_splits
from committee.engine.grow.depthwise.random_thresholds import draw_thresholds
from committee.engine.grow.depthwise.records import (
    MAX_PAIRWISE_SAMPLES,
    N_TRACKED_FEATURES,
    DepthwiseParameters,
    DepthwiseWorkspace,
)
from committee.engine.runtime.arrays import Codes, Floats, Record
from committee.engine.runtime.intrinsics import bit_length, load_item, trailing_zeros
from committee.engine.runtime.jit import inline, signed, unsigned
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.simd import (
    broadcast,
    extract_lane,
    lane_indices,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    store,
    to_bitmask,
    to_bits,
    where,
)
from committee.engine.runtime.simd_math import to_floats
from committee.engine.runtime.vector_type import LANES, Vector

MAX_BATCH_BINS = 128
CANDIDATES_PER_PASS = 4  # `_sum_pairwise` is unrolled for so many, and may read past the last.

# A constraint may refuse a random threshold, which would leave missing values in one leaf with the
# others. So a third pass tries the split that only parts them.
_PARTING_PASS = 2
_MIN_BIN_BITS = 5
_CANDIDATE_BITS = 16  # A candidate's index fits in so many bits.
_CANDIDATE_MASK = (1 << _CANDIDATE_BITS) - 1
_NO_CANDIDATE = 1 << 62
_BIN_MASK = 511  # It covers every bin of a batch.
_REPEAT_BITMASK = (1 << LANES) + 1  # Multiplying a bitmask of lanes by this writes it twice.
_MANTISSA_BITS = 52
_EXPONENT_OF_HALF = 1022  # The biased exponent of the float 0.5.


@inline
def batch_bin_bits(n_samples: int, max_bins: int) -> int:
    """The log2 of a feature's most bins in a batch, which are about as many as the samples."""
    max_bits = bit_length(min(max_bins or MAX_BATCH_BINS, MAX_BATCH_BINS)) - 1
    return min(max(bit_length(n_samples) - 1, _MIN_BIN_BITS), max_bits)


@inline
def search_batch(
    bins: Bins, workspace: DepthwiseWorkspace, parameters: DepthwiseParameters, n_lanes: int
) -> None:
    """Search the features in the first `n_lanes` lanes of `workspace.batch_codes`."""
    node = workspace.node[0]
    is_random = parameters.has_random_thresholds
    min_code, max_code, min_with_missing = _code_ranges(workspace.batch_codes, node.n_samples)
    is_filled = lane_indices() < n_lanes
    varies = is_filled & (min_with_missing < max_code)
    has_missing = varies & (min_with_missing == 0)
    is_constant = is_filled & (min_with_missing == max_code)
    feature_bits = _feature_bits(load(workspace.batch_features, 0))
    node.constant_features |= reduce_sum(where(is_constant, feature_bits, 0))
    if not to_bitmask(varies):
        return

    is_binned = node.n_samples > MAX_PAIRWISE_SAMPLES and not is_random
    n_candidates = node.n_samples
    candidates = workspace.batch_codes
    if is_random:
        _draw_candidate(bins, workspace, min_code, max_code, varies, has_missing)
        n_candidates = 1
        candidates = workspace.candidate_codes
    elif is_binned:
        span = where(varies, max_code - min_code, 0)
        n_candidates = _sum_by_bin(workspace, n_lanes, min_code, span, varies, parameters.max_bins)
        candidates = workspace.candidate_codes

    missing_lanes = to_bitmask(has_missing)
    n_passes = 2 if missing_lanes else 1  # The missing values go left, and then right.
    if is_random and missing_lanes and to_bitmask(_constrained(workspace, has_missing)):
        n_passes = _PARTING_PASS + 1
    for search_pass in range(n_passes):
        missing_right = min(search_pass, 1)
        if search_pass == _PARTING_PASS:
            has_missing = _constrained(workspace, has_missing)
            store(candidates, 0, max_code)
            store(workspace.batch_thresholds, 0, broadcast(np.inf))
        if is_random:
            _sum_one_candidate(workspace, load(candidates, 0), missing_right)
        elif not is_binned:
            _sum_pairwise(workspace, candidates, n_candidates, missing_right)
        elif missing_right:
            _subtract_missing(node, workspace.sums, n_candidates)
        # With the missing values on the right, all the present ones may go left.
        stop_code = where(has_missing, NO_CODE, 0) if missing_right else where(varies, max_code, 0)
        _record_best_candidate(
            workspace,
            candidates,
            n_candidates,
            stop_code=stop_code,
            max_code=max_code,
            missing_lanes=missing_lanes,
            missing_right=missing_right,
            is_random=is_random,
        )


@inline
def _constrained(workspace: DepthwiseWorkspace, lanes: Vector) -> Vector:
    """Those of the lanes whose features have a monotonic constraint."""
    return lanes & (load(workspace.batch_constraints, 0) != 0.0)


@inline
def _code_ranges(codes: Codes, n_samples: int) -> tuple[Vector, Vector, Vector]:
    """Each lane's lowest code of a present value, its highest code, and its lowest code of all."""
    before_min = broadcast(NO_CODE)
    max_code = broadcast(0)
    min_with_missing = broadcast(NO_CODE)
    for index in range(0, n_samples, 2):  # Each step waits for the last, so it takes two samples.
        one = load(codes, index * LANES)
        other = load(codes, min(index + 1, n_samples - 1) * LANES)
        # In 32 bits, subtracting 1 puts the missing values above all others.
        before_min = minimum(before_min, minimum((one - 1) & NO_CODE, (other - 1) & NO_CODE))
        max_code = maximum(max_code, maximum(one, other))
        min_with_missing = minimum(min_with_missing, minimum(one, other))
    return before_min + 1, max_code, min_with_missing


@inline
def _feature_bits(features: Vector) -> Vector:
    """Each feature's bit in `constant_features`, or 0 if it has none."""
    return where(features < N_TRACKED_FEATURES, broadcast(1) << (features & 63), 0)


@inline
def _draw_candidate(
    bins: Bins,
    workspace: DepthwiseWorkspace,
    min_code: Vector,
    max_code: Vector,
    varies: Vector,
    has_missing: Vector,
) -> None:
    """Draw one threshold for each lane. Unused lanes get codes that are safe to look up."""
    node = workspace.node[0]
    codes, thresholds = draw_thresholds(
        bins.edges,
        workspace.skip_index,
        features=where(varies, load(workspace.batch_features, 0), 0),
        min_code=where(varies, min_code, 1),
        max_code=where(varies, max_code, 1),
        has_missing=has_missing,
        key=node.key,
        batch_codes=workspace.batch_codes[: node.n_samples * LANES],
    )
    store(workspace.candidate_codes, 0, codes)
    store(workspace.batch_thresholds, 0, thresholds)


@inline
def _sum_one_candidate(
    workspace: DepthwiseWorkspace, candidate: Vector, missing_right: int
) -> None:
    """Compute the left sums of a single candidate, two samples at a time."""
    # In 32 bits, subtracting 1 puts the missing values above all others.
    decrement = signed(missing_right)
    limit = candidate - missing_right
    for number in range(workspace.node[0].n_statistics):
        statistic = workspace.statistics[number]
        start = statistic.start
        last = statistic.stop - 1
        left = broadcast(0.0)
        for index in range(start, last, 2):
            one = _addend_if_left(workspace, statistic, index, decrement, limit)
            other = _addend_if_left(workspace, statistic, index + 1, decrement, limit)
            left += one + other
        # The last sample is left over if their number is odd. A product avoids a branch.
        left_over = _addend_if_left(workspace, statistic, last, decrement, limit)
        store(workspace.sums, number * LANES, left + left_over * ((last - start + 1) & 1))


@inline
def _addend_if_left(
    workspace: DepthwiseWorkspace, statistic: Record, index: int, decrement: int, limit: Vector
) -> Vector:
    """One sample's addend in the lanes where it goes left, and 0 in the others."""
    codes = (load(workspace.batch_codes, index * LANES) - decrement) & NO_CODE
    return where(codes <= limit, load_item(workspace.addends, statistic.first_addend + index), 0.0)


@inline
def _sum_pairwise(
    workspace: DepthwiseWorkspace, candidates: Codes, n_candidates: int, missing_right: int
) -> None:
    """Compute left sums by comparing every sample with every candidate, which needs no sorting."""
    node = workspace.node[0]
    stride = node.n_statistics * LANES
    for candidate in range(0, n_candidates, CANDIDATES_PER_PASS):
        limit_0 = load(candidates, candidate * LANES)
        limit_1 = load(candidates, (candidate + 1) * LANES)
        limit_2 = load(candidates, (candidate + 2) * LANES)
        limit_3 = load(candidates, (candidate + 3) * LANES)
        for number in range(node.n_statistics):
            statistic = workspace.statistics[number]
            left_0 = left_1 = left_2 = left_3 = broadcast(0.0)
            for index in range(statistic.start, statistic.stop):
                addend = load_item(workspace.addends, statistic.first_addend + index)
                codes = load(workspace.batch_codes, index * LANES)
                codes = where(codes == 0, NO_CODE * missing_right, codes)
                left_0 += where(codes <= limit_0, addend, 0.0)
                left_1 += where(codes <= limit_1, addend, 0.0)
                left_2 += where(codes <= limit_2, addend, 0.0)
                left_3 += where(codes <= limit_3, addend, 0.0)
            start = candidate * stride + number * LANES
            store(workspace.sums, start, left_0)
            store(workspace.sums, start + stride, left_1)
            store(workspace.sums, start + 2 * stride, left_2)
            store(workspace.sums, start + 3 * stride, left_3)


@inline
def _sum_by_bin(
    workspace: DepthwiseWorkspace,
    n_lanes: int,
    min_code: Vector,
    span: Vector,
    varies: Vector,
    max_bins: int,
) -> int:
    """Compute left sums from histograms, with a candidate for each bin. Return how many there are.

    Bin 0 holds the missing values. `batch_codes` is overwritten with offsets in the histograms.
    """
    node = workspace.node[0]
    batch_codes = workspace.batch_codes
    sums = workspace.sums
    stride = node.n_statistics * LANES
    # The exponent of an integer as a float gives its bit length.
    span_bits = (to_bits(to_floats(span)) >> _MANTISSA_BITS) - _EXPONENT_OF_HALF
    shift = maximum(span_bits - batch_bin_bits(node.n_samples, max_bins), 0)
    n_bins = reduce_max(span >> shift) + 2
    for start in range(0, n_bins * stride, LANES):
        store(sums, start, broadcast(0.0))
    for index in range(node.n_samples):
        codes = load(batch_codes, index * LANES)
        sample_bins = where(varies & (codes > 0), ((codes - min_code) >> shift) + 1, 0)
        # The masks let the compiler multiply in 32 bits, which is faster.
        offsets = (sample_bins & _BIN_MASK) * (stride & NO_CODE) + lane_indices()
        store(batch_codes, index * LANES, offsets)

    for number in range(node.n_statistics):
        statistic = workspace.statistics[number]
        first_sum = number * LANES
        for index in range(statistic.start, statistic.stop):
            addend = load_item(workspace.addends, statistic.first_addend + index)
            # Lanes are taken four at a time, so a batch that is half empty costs half.
            for half in range(index * LANES, index * LANES + n_lanes, LANES // 2):
                for lane in range(LANES // 2):
                    sums[unsigned(first_sum + load_item(batch_codes, half + lane))] += addend

    for number in range(node.n_statistics):
        left = broadcast(0.0)
        for start in range(number * LANES, n_bins * stride, stride):
            left += load(sums, start)
            store(sums, start, left)
    for bin_index in range(n_bins):
        last_codes = min_code - 1 + (broadcast(bin_index) << shift)
        store(workspace.candidate_codes, bin_index * LANES, last_codes)
    store(workspace.candidate_codes, 0, broadcast(0))
    return n_bins


@inline
def _subtract_missing(node: Record, sums: Floats, n_candidates: int) -> None:
    """Move the missing values to the right, in the left sums from `_sum_by_bin`."""
    stride = node.n_statistics * LANES
    for number in range(node.n_statistics):
        missing = load(sums, number * LANES)
        for start in range(number * LANES, n_candidates * stride, stride):
            store(sums, start, load(sums, start) - missing)


@inline
def _record_best_candidate(
    workspace: DepthwiseWorkspace,
    candidates: Codes,
    n_candidates: int,
    stop_code: Vector,
    max_code: Vector,
    missing_lanes: int,
    missing_right: int,
    is_random: bool,
) -> None:
    """Score the codes below `stop_code`, and record the best if it beats the node's best split.

    Ties go to the first lane from a random one on, and then to the lowest threshold.
    """
    node = workspace.node[0]
    sums = workspace.sums
    signs = load(workspace.batch_constraints, 0)
    stride = node.n_statistics * LANES
    best_scores = broadcast(-np.inf)
    for candidate in range(n_candidates):
        codes = load(candidates, candidate * LANES)
        start = candidate * stride
        # Missing values have no place in the order, so parting them from the rest is free.
        constraints = where(codes < max_code, signs, 0.0)
        scores = score_splits(node, workspace.statistics, sums, start, LANES, constraints)
        scores = where((codes < stop_code) & (codes > 0), scores, -np.inf)
        store(workspace.candidate_scores, candidate * LANES, scores)
        best_scores = maximum(scores, best_scores)
    best_score = reduce_max(best_scores)
    if best_score > node.penalised_score:
        first_lane = node.key & (LANES - 1)
        rotated_ties = (to_bitmask(best_scores == best_score) * _REPEAT_BITMASK) >> first_lane
        lane = (first_lane + trailing_zeros(rotated_ties)) & (LANES - 1)
        # Each code is packed above its candidate's index, so that one minimum finds both.
        lowest = broadcast(_NO_CANDIDATE)
        for candidate in range(n_candidates):
            is_tied = load(workspace.candidate_scores, candidate * LANES) == best_scores
            packed = (load(candidates, candidate * LANES) << _CANDIDATE_BITS) | candidate
            lowest = minimum(lowest, where(is_tied, packed, _NO_CANDIDATE))
        winner = extract_lane(lowest, lane)
        feature = load_item(workspace.batch_features, lane)
        winner_start = (winner & _CANDIDATE_MASK) * stride + lane
        record_best_split(node, feature, best_score, sums, winner_start, LANES)
        node.threshold_code = winner >> _CANDIDATE_BITS
        if (missing_lanes >> lane) & 1:
            node.missing_right = missing_right
        if is_random:
            node.threshold = workspace.batch_thresholds[lane]
