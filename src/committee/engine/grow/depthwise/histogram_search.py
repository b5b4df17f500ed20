"""Search one column of a node through a histogram of its own range.

Bins are drawn afresh in each node, from the ranks that occur there, so they grow finer as nodes
shrink. Bin 0 holds the missing values.
"""

from typing import Any

import numpy as np

from committee.engine.binning.bins import Bins
from committee.engine.grow.depthwise.entries import fill_entries
from committee.engine.grow.depthwise.random_cuts import draw_cuts
from committee.engine.grow.depthwise.records import DepthwiseParameters, Room
from committee.engine.grow.depthwise.scan import clear, scan, stride_for
from committee.engine.grow.depthwise.set_search import search_sets
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import bit_length, load_item, popcount, trailing_zeros
from committee.engine.runtime.jit import device_function, inline, signed, unsigned
from committee.engine.runtime.partition import NO_CODE, pad_codes
from committee.engine.runtime.simd import (
    LANES,
    Vector,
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

_THIN_LEVELS = 8  # With fewer rows a category, the codes' own order is tried as well.

MOST_COPIED = 2048  # bins, over all copies of a histogram


@inline
def search_histogram(
    bins: Bins,
    room: Room,
    rules: DepthwiseParameters,
    feature: int,
    as_sets: bool,
    sign: float,
    n_entries: int,
) -> None:
    """Search the column in `room.codes`: all the node's rows, or if `n_entries` is fewer, those."""
    node = room.node[0]
    count = min(n_entries + 1, node.n_rows)
    lowest, highest, gaps = _extremes(room.codes, count)
    if highest == 0 or (lowest == highest and not gaps):
        node.constant |= (feature < 63) << (feature & 63)
        return
    drawn, threshold, last = 0, np.nan, highest
    if rules.random_cuts and not as_sets:  # Its two sides pose as neighbouring codes.
        drawn, threshold = _draw_cut(bins, room, feature, lowest, highest, gaps)
        lowest, highest = drawn, min(highest, drawn + 1)
        for first in range(0, count * (n_entries < node.n_rows), LANES):
            own = load(room.codes, first)
            store(room.codes, first, where(own == 0, 0, minimum(maximum(own, lowest), highest)))
    shift = 0 if as_sets else _coarseness(room, rules.max_bins, highest - lowest)
    if drawn and n_entries == node.n_rows:
        n_bins, compact = highest - lowest + 1, False
        _sum_sides(room, drawn)
    else:
        n_bins, compact = _make_histogram(room, count, n_entries, lowest, highest, shift)
    stride = stride_for(n_bins)
    if as_sets:
        n_levels = search_sets(room, rules, feature, lowest, n_bins, stride, compact, gaps)
        if rules.random_cuts or _THIN_LEVELS * n_levels <= node.n_rows:
            return
    cut = scan(node, room.planes, room.cells, stride, 1, n_bins, gaps, feature, sign, 0.0)
    if cut:
        node.cut = lowest - 1 + ((signed(room.offsets[cut]) if compact else cut) << shift)
        node.cut, node.threshold = last if cut == n_bins else node.cut, threshold


@device_function
def _draw_cut(
    bins: Bins, room: Room, feature: int, low: int, high: int, gaps: bool
) -> tuple[int, float]:
    features, has_gaps, key = broadcast(feature), broadcast(gaps) != 0, room.node[0].key
    cuts, thresholds = draw_cuts(
        bins.edges,
        room.ladders,
        features,
        broadcast(low),
        broadcast(high),
        has_gaps,
        key,
        room.keys[:0],
    )
    return extract_lane(cuts, 0), extract_lane(thresholds, 0)


@inline
def _sum_sides(room: Room, cut: int) -> None:
    """The histogram of a single cut needs no stores: missing, left and right."""
    lanes = lane_indices()
    for number in range(room.node[0].n_planes):
        plane, missing, left = room.planes[number], broadcast(0.0), broadcast(0.0)
        first_amount, stop = plane.amounts, plane.stop
        for row in range(plane.first, stop, LANES):
            amounts = where(lanes < stop - row, load(room.amounts, first_amount + row), 0.0)
            codes = load(room.codes, row)
            missing += where(codes == 0, amounts, 0.0)
            left += where((codes > 0) & (codes <= cut), amounts, 0.0)
        sums = where(lanes == 0, reduce_sum(missing), where(lanes == 1, reduce_sum(left), 0.0))
        store(room.cells, number * LANES, where(lanes == 2, plane.total - reduce_sum(sums), sums))


@inline
def _make_histogram(
    room: Room, count: int, n_entries: int, lowest: int, highest: int, shift: int
) -> tuple[int, bool]:
    """Returns the number of bins, and whether empty ones were left out."""
    node, n_bins = room.node[0], ((highest - lowest) >> shift) + 1
    stride, sparse = stride_for(n_bins), n_entries < node.n_rows
    # An addition to a cell waits for the one before, so many rows take turns at several copies.
    n_copies = 8 if count >= 16 * node.n_planes * stride and stride <= 64 else 4
    if sparse or count < 2 * node.n_planes * stride or n_copies * stride > MOST_COPIED:
        n_copies = 1
    _place(room.codes, count, lowest, shift, (lane_indices() & n_copies - 1) * stride, room.places)
    compact = n_bins > 2 * count + 32
    if compact:
        n_bins = _close_gaps(
            room.places[:count], n_bins, room.marks, room.marks_before, room.offsets
        )
        stride = stride_for(n_bins)
    if sparse:
        clear(room.cells, node.n_planes * stride)
        fill_entries(
            node,
            room.planes,
            room.amounts,
            room.entries[:n_entries],
            room.places,
            room.cells,
            stride,
        )
    else:
        _fill(room, stride, n_copies)
    return n_bins, compact


@inline
def _extremes(codes: Codes, count: int) -> tuple[int, int, bool]:
    """The lowest and highest code of a present value, and whether any is missing."""
    pad_codes(codes, count)
    lowest, highest, gaps = broadcast(NO_CODE), broadcast(0), broadcast(0) != 0
    for first in range(0, count, LANES):
        own = load(codes, first)
        lowest, highest = minimum(lowest, where(own == 0, NO_CODE, own)), maximum(highest, own)
        gaps |= own == 0
    return reduce_min(lowest), reduce_max(highest), to_bitmask(gaps) != 0


@inline
def _coarseness(room: Room, max_bins: int, span: int) -> int:
    """How many low bits of the ranks to drop."""
    node = room.node[0]
    capacity = min(node.most_bins, max_bins, 2 * node.n_rows) if max_bins else node.most_bins
    if not max_bins and 2 * node.n_rows + 32 <= capacity:
        return 0
    shift = max(0, bit_length(span) - bit_length(capacity))
    return shift + (span >> shift >= capacity)


@inline
def _place(
    codes: Codes, count: int, lowest: int, shift: int, copies: Vector, places: Codes
) -> None:
    for first in range(0, count, LANES):
        own = load(codes, first)
        store(places, first, where(own == 0, 0, ((own - lowest) >> shift) + 1) + copies)


@device_function
def _close_gaps(places: Codes, n_bins: int, marks: Any, marks_before: Codes, offsets: Codes) -> int:
    """Number the occupied bins from 1, in time that hardly depends on how many are empty."""
    summary, n_occupied = marks[len(marks_before) :], 0
    marks[0] = summary[0] = 1
    for place in places:
        marks[place >> 6] |= 1 << (place & 63)
        summary[place >> 12] |= 1 << (place >> 6 & 63)
    for group in range((n_bins >> 12) + 1):
        words, summary[group] = summary[group], 0
        while words:
            word = unsigned(64 * group + trailing_zeros(words))
            marks_before[word] = n_occupied
            n_occupied += popcount(marks[word])
            words &= words - 1
    for index in range(len(places)):
        place = places[index]
        earlier = marks[place >> 6] & (1 << (place & 63)) - 1
        places[index] = marks_before[place >> 6] + popcount(earlier)
        offsets[places[index]] = place
    marks[0] = 0
    for place in offsets[1:n_occupied]:
        marks[place >> 6] = 0
    return n_occupied - 1


@inline
def _fill(room: Room, stride: int, n_copies: int) -> None:
    """Sum each plane by bin. Planes are filled in twos, a pair of cells an instruction."""
    node, pairs, amounts, places = room.node[0], room.pairs, room.amounts, room.places
    for number in range(0, node.n_planes, 2):
        one, other = room.planes[number], room.planes[min(number + 1, node.n_planes - 1)]
        clear(pairs, 2 * stride * n_copies)
        if node.weight_plane:  # The planes have the same rows.
            first, second = one.amounts, other.amounts
            for row in range(node.n_rows):
                cell = 2 * load_item(places, row)
                pair = make_pair(load_item(amounts, first + row), load_item(amounts, second + row))
                store(pairs, cell, load_pair(pairs, cell) + pair)
        else:
            for half in range(min(2, node.n_planes - number)):
                plane = room.planes[unsigned(number + half)]
                first = plane.amounts
                for row in range(plane.first, plane.stop):
                    pairs[unsigned(2 * load_item(places, row) + half)] += load_item(
                        amounts, first + row
                    )
        for cell in range(0, stride, LANES):
            firsts, seconds = load_pairs(pairs, 2 * cell)
            for copy in range(1, n_copies):
                more_firsts, more_seconds = load_pairs(pairs, 2 * (copy * stride + cell))
                firsts, seconds = firsts + more_firsts, seconds + more_seconds
            store(room.cells, number * stride + cell, firsts)
            store(room.cells, (number + 1) * stride + cell, seconds)
