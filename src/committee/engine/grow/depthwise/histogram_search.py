"""Search one feature of a node, through a histogram of each statistic.

The bins are laid out afresh in each node, over the range of codes that occur there, so they grow
finer as nodes shrink. Bin 0 holds the missing values.
"""

import numpy as np

from committee.engine.binning.bins import Bins
from committee.engine.grow.depthwise.category_search import search_categories
from committee.engine.grow.depthwise.random_thresholds import draw_thresholds
from committee.engine.grow.depthwise.records import (
    N_TRACKED_FEATURES,
    DepthwiseParameters,
    DepthwiseWorkspace,
)
from committee.engine.grow.depthwise.scan import clear_sums, scan_histograms, stride_for
from committee.engine.grow.depthwise.sparse_entries import add_entries
from committee.engine.runtime.arrays import Codes, Integers, Record
from committee.engine.runtime.intrinsics import bit_length, load_item, popcount, trailing_zeros
from committee.engine.runtime.jit import device_function, inline, signed, unsigned
from committee.engine.runtime.partition import NO_CODE, pad_codes
from committee.engine.runtime.simd import (
    broadcast,
    extract_lane,
    lane_indices,
    load,
    load_pair,
    load_pairs,
    make_pair,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    store,
    to_bitmask,
    where,
)
from committee.engine.runtime.vector_type import LANES, Vector

MAX_COPIED_BINS = 2048  # All the copies of a histogram together have at most so many bins.
SPARE_BINS = 32  # Empty bins are dropped if there are over two bins per sample and so many more.

_MIN_SAMPLES_PER_CATEGORY = 8  # With fewer, the order of the codes is tried as well as sets.
_MAX_STRIDE_FOR_8_COPIES = 64
_WORD_SHIFT = 6  # A word has 2 ** 6 bits.
_BIT_IN_WORD = 63


@inline
def search_histogram(
    bins: Bins,
    workspace: DepthwiseWorkspace,
    parameters: DepthwiseParameters,
    feature: int,
    as_sets: bool,
    constraint: float,
    n_entries: int,
) -> None:
    """Search the feature whose codes are in `workspace.codes`.

    If `n_entries` is less than the node's samples, they are those that `gather_entries` wrote.
    """
    node = workspace.node[0]
    n_codes = min(n_entries + 1, node.n_samples)
    min_code, max_code, has_missing = _code_range(workspace.codes, n_codes)
    if max_code == 0 or (min_code == max_code and not has_missing):
        node.constant_features |= (feature < N_TRACKED_FEATURES) << (feature & _BIT_IN_WORD)
        return

    drawn_code = 0
    threshold = np.nan
    last_code = max_code
    if parameters.has_random_thresholds and not as_sets:
        drawn_code, threshold = _draw_threshold(
            bins, workspace, feature, min_code, max_code, has_missing
        )
        # The two sides of the threshold are treated as two neighbouring codes.
        min_code = drawn_code
        max_code = min(max_code, drawn_code + 1)
        if n_entries < node.n_samples:
            for start in range(0, n_codes, LANES):
                codes = load(workspace.codes, start)
                clipped = minimum(maximum(codes, min_code), max_code)
                store(workspace.codes, start, where(codes == 0, 0, clipped))

    shift = 0 if as_sets else _bin_shift(node, parameters.max_bins, max_code - min_code)
    if drawn_code and n_entries == node.n_samples:
        n_bins = max_code - min_code + 1
        is_compacted = False
        _sum_sides(workspace, drawn_code)
    else:
        n_bins, is_compacted = _build_histograms(
            workspace, n_codes, n_entries, min_code, max_code, shift
        )
    stride = stride_for(n_bins)
    if as_sets:
        n_categories = search_categories(
            workspace, parameters, feature, min_code, n_bins, stride, is_compacted, has_missing
        )
        if (
            parameters.has_random_thresholds
            or _MIN_SAMPLES_PER_CATEGORY * n_categories <= node.n_samples
        ):
            return

    last_left = scan_histograms(
        node,
        workspace.statistics,
        workspace.sums,
        stride,
        first_bin=1,
        last_bin=n_bins,
        has_missing=has_missing,
        feature=feature,
        constraint=constraint,
        penalty=0.0,
    )
    if last_left:
        original_bin = signed(workspace.original_bins[last_left]) if is_compacted else last_left
        code = min_code - 1 + (original_bin << shift)
        node.threshold_code = last_code if last_left == n_bins else code
        node.threshold = threshold


@inline
def _code_range(codes: Codes, n_codes: int) -> tuple[int, int, bool]:
    """The lowest and highest code of a present value, and whether any value is missing."""
    pad_codes(codes, n_codes)
    min_code = broadcast(NO_CODE)
    max_code = broadcast(0)
    has_missing = broadcast(0) != 0
    for start in range(0, n_codes, LANES):
        code = load(codes, start)
        min_code = minimum(min_code, where(code == 0, NO_CODE, code))
        max_code = maximum(max_code, code)
        has_missing |= code == 0
    return reduce_min(min_code), reduce_max(max_code), to_bitmask(has_missing) != 0


@device_function
def _draw_threshold(
    bins: Bins,
    workspace: DepthwiseWorkspace,
    feature: int,
    min_code: int,
    max_code: int,
    has_missing: bool,
) -> tuple[int, float]:
    """As `draw_thresholds`, for a single feature."""
    codes, thresholds = draw_thresholds(
        bins.edges,
        workspace.skip_index,
        features=broadcast(feature),
        min_code=broadcast(min_code),
        max_code=broadcast(max_code),
        has_missing=broadcast(has_missing) != 0,
        key=workspace.node[0].key,
        batch_codes=workspace.batch_codes[:0],
    )
    return extract_lane(codes, 0), extract_lane(thresholds, 0)


@inline
def _bin_shift(node: Record, max_bins: int, span: int) -> int:
    """How many low bits of the codes to drop, so that a span of them fits the bins allowed."""
    capacity = node.bin_capacity
    if max_bins:
        capacity = min(capacity, max_bins, 2 * node.n_samples)
    elif 2 * node.n_samples + SPARE_BINS <= capacity:
        return 0  # Any span fits once its empty bins are dropped.
    shift = max(0, bit_length(span) - bit_length(capacity))
    return shift + ((span >> shift) >= capacity)


@inline
def _sum_sides(workspace: DepthwiseWorkspace, threshold_code: int) -> None:
    """Build histograms of three bins, which stay in registers: missing, left and right."""
    lanes = lane_indices()
    for number in range(workspace.node[0].n_statistics):
        statistic = workspace.statistics[number]
        first_addend = statistic.first_addend
        stop = statistic.stop
        missing = broadcast(0.0)
        left = broadcast(0.0)
        for start in range(statistic.start, stop, LANES):
            addends = load(workspace.addends, first_addend + start)
            addends = where(lanes < stop - start, addends, 0.0)
            codes = load(workspace.codes, start)
            missing += where(codes == 0, addends, 0.0)
            left += where((codes > 0) & (codes <= threshold_code), addends, 0.0)
        sums = where(lanes == 0, reduce_sum(missing), where(lanes == 1, reduce_sum(left), 0.0))
        right = statistic.total - reduce_sum(sums)
        store(workspace.sums, number * LANES, where(lanes == 2, right, sums))


@inline
def _build_histograms(
    workspace: DepthwiseWorkspace,
    n_codes: int,
    n_entries: int,
    min_code: int,
    max_code: int,
    shift: int,
) -> tuple[int, bool]:
    """Fill `workspace.sums`. Return the number of bins, and whether empty ones were dropped."""
    node = workspace.node[0]
    n_bins = ((max_code - min_code) >> shift) + 1
    stride = stride_for(n_bins)
    is_sparse = n_entries < node.n_samples
    # An addition to a bin waits for the one before, so samples take turns at several copies of the
    # histograms, if there are enough samples to repay clearing and merging them.
    n_sums = node.n_statistics * stride
    n_copies = 8 if n_codes >= 16 * n_sums and stride <= _MAX_STRIDE_FOR_8_COPIES else 4
    if is_sparse or n_codes < 2 * n_sums or n_copies * stride > MAX_COPIED_BINS:
        n_copies = 1
    copy_offsets = (lane_indices() & (n_copies - 1)) * stride
    _assign_bins(workspace.codes, n_codes, min_code, shift, copy_offsets, workspace.sample_bins)

    is_compacted = n_bins > 2 * n_codes + SPARE_BINS
    if is_compacted:
        n_bins = _drop_empty_bins(
            workspace.sample_bins[:n_codes],
            n_bins,
            workspace.occupied_bits,
            workspace.n_occupied_before,
            workspace.original_bins,
        )
        stride = stride_for(n_bins)
    if is_sparse:
        clear_sums(workspace.sums, node.n_statistics * stride)
        add_entries(
            node,
            workspace.statistics,
            workspace.addends,
            positions=workspace.entry_positions[:n_entries],
            entry_bins=workspace.sample_bins,
            sums=workspace.sums,
            stride=stride,
        )
    else:
        _add_samples(workspace, stride, n_copies)
    return n_bins, is_compacted


@inline
def _assign_bins(
    codes: Codes, n_codes: int, min_code: int, shift: int, copy_offsets: Vector, sample_bins: Codes
) -> None:
    """Write each code's bin, plus the offset of the copy of the histogram that it adds to."""
    for start in range(0, n_codes, LANES):
        code = load(codes, start)
        bin_index = where(code == 0, 0, ((code - min_code) >> shift) + 1)
        store(sample_bins, start, bin_index + copy_offsets)


@device_function
def _drop_empty_bins(
    sample_bins: Codes,
    n_bins: int,
    occupied_bits: Integers,
    n_occupied_before: Codes,
    original_bins: Codes,
) -> int:
    """Renumber the occupied bins from 1, and return how many there are.

    A second level of bits marks the words that are not zero, so the time hardly depends on the
    number of empty bins.
    """
    occupied_words = occupied_bits[len(n_occupied_before) :]
    occupied_bits[0] = occupied_words[0] = 1  # The bin of the missing values keeps its number.
    for bin_index in sample_bins:
        word_index = bin_index >> _WORD_SHIFT
        occupied_bits[word_index] |= 1 << (bin_index & _BIT_IN_WORD)
        occupied_words[word_index >> _WORD_SHIFT] |= 1 << (word_index & _BIT_IN_WORD)

    n_occupied = 0
    for group in range((n_bins >> (2 * _WORD_SHIFT)) + 1):
        words = occupied_words[group]
        occupied_words[group] = 0
        while words:
            word = unsigned((group << _WORD_SHIFT) + trailing_zeros(words))
            n_occupied_before[word] = n_occupied
            n_occupied += popcount(occupied_bits[word])
            words &= words - 1

    for index in range(len(sample_bins)):
        bin_index = sample_bins[index]
        word_index = bin_index >> _WORD_SHIFT
        earlier_bits = occupied_bits[word_index] & ((1 << (bin_index & _BIT_IN_WORD)) - 1)
        sample_bins[index] = n_occupied_before[word_index] + popcount(earlier_bits)
        original_bins[sample_bins[index]] = bin_index
    occupied_bits[0] = 0
    for bin_index in original_bins[1:n_occupied]:
        occupied_bits[bin_index >> _WORD_SHIFT] = 0
    return n_occupied - 1


@inline
def _add_samples(workspace: DepthwiseWorkspace, stride: int, n_copies: int) -> None:
    """Sum each statistic by bin. They are taken in twos, so that one instruction adds to both."""
    node = workspace.node[0]
    cells = workspace.cells
    addends = workspace.addends
    sample_bins = workspace.sample_bins
    for number in range(0, node.n_statistics, 2):
        clear_sums(cells, 2 * stride * n_copies)
        if node.weight_statistic:  # In regression, every sample adds to both statistics.
            one = workspace.statistics[number].first_addend
            other = workspace.statistics[min(number + 1, node.n_statistics - 1)].first_addend
            for index in range(node.n_samples):
                cell = 2 * load_item(sample_bins, index)
                pair = make_pair(load_item(addends, one + index), load_item(addends, other + index))
                store(cells, cell, load_pair(cells, cell) + pair)
        else:
            for half in range(min(2, node.n_statistics - number)):
                statistic = workspace.statistics[unsigned(number + half)]
                first_addend = statistic.first_addend
                for index in range(statistic.start, statistic.stop):
                    offset = unsigned(2 * load_item(sample_bins, index) + half)
                    cells[offset] += load_item(addends, first_addend + index)
        # Merge the copies, and separate the two statistics.
        for start in range(0, stride, LANES):
            firsts, seconds = load_pairs(cells, 2 * start)
            for copy in range(1, n_copies):
                more_firsts, more_seconds = load_pairs(cells, 2 * (copy * stride + start))
                firsts = firsts + more_firsts
                seconds = seconds + more_seconds
            store(workspace.sums, number * stride + start, firsts)
            store(workspace.sums, (number + 1) * stride + start, seconds)
