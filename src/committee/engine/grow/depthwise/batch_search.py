"""Search eight columns of a small node at once, one in each lane.

Most of a full tree's nodes are small, and there a search costs what its loops cost to start and
stop; a batch pays that once. Candidates are laid out in *lines*: a cut for each lane in
`Room.cuts`, and its left sums in `Room.cells`, by plane and lane.
"""

from typing import Any

import numpy as np

from committee.engine.binning.bins import Bins
from committee.engine.grow.depthwise.criteria import keep_best, score_cuts
from committee.engine.grow.depthwise.random_cuts import draw_cuts
from committee.engine.grow.depthwise.records import FEW_ROWS, DepthwiseParameters, Room
from committee.engine.runtime.intrinsics import bit_length, load_item, trailing_zeros
from committee.engine.runtime.jit import inline, signed, unsigned
from committee.engine.runtime.partition import NO_CODE
from committee.engine.runtime.simd import (
    LANES,
    Vector,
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

MOST_LINES = 128


@inline
def line_bits(n_rows: int, max_bins: int) -> int:
    """A batch has at most 2 ** this many bins a column: about as many as the node has rows."""
    return min(
        max(bit_length(n_rows) - 1, 5), bit_length(min(max_bins or MOST_LINES, MOST_LINES)) - 1
    )


@inline
def search_batch(bins: Bins, room: Room, rules: DepthwiseParameters, n_lanes: int) -> None:
    """Search the columns gathered in `room.keys`."""
    node, keys = room.node[0], room.keys
    lowest, highest, least = _extremes(keys, node.n_rows)
    gathered = lane_indices() < n_lanes
    used = gathered & (least < highest)
    gaps = used & (least == 0)
    node.constant |= reduce_sum(
        where(gathered & (least == highest), column_bit(load(room.batch, 0)), 0)
    )
    if not to_bitmask(used):
        return
    binned = node.n_rows > FEW_ROWS and not rules.random_cuts
    n_lines, cuts = node.n_rows, keys
    if rules.random_cuts:
        _draw_line(bins, room, lowest, highest, used, gaps)
        n_lines, cuts = 1, room.cuts
    elif binned:
        span = where(used, highest - lowest, 0)
        n_lines, cuts = _bin_lines(room, n_lanes, lowest, span, used, rules.max_bins), room.cuts
    for missing_right in range(1 + (to_bitmask(gaps) != 0)):
        if rules.random_cuts:
            _compare_with_line(room, load(cuts, 0), missing_right)
        elif not binned:
            _compare_rows(room, cuts, n_lines, missing_right)
        elif missing_right:
            _take_off_missing(node, room.cells, n_lines)
        # With the missing values on the right, all the present ones may go left.
        limit = where(gaps, NO_CODE, 0) if missing_right else where(used, highest, 0)
        _keep_best_line(
            room, cuts, n_lines, limit, to_bitmask(gaps), missing_right, rules.random_cuts
        )


@inline
def _extremes(keys: Any, n_rows: int) -> tuple[Vector, Vector, Vector]:
    """Each lane's lowest code of a present value, its highest code, and its lowest of all."""
    lowest, highest, least = broadcast(NO_CODE), broadcast(0), broadcast(NO_CODE)
    for row in range(0, n_rows, 2):  # Each step waits for the last, so it takes two rows.
        one, other = load(keys, row * LANES), load(keys, min(row + 1, n_rows - 1) * LANES)
        lowest = minimum(lowest, minimum(one - 1 & NO_CODE, other - 1 & NO_CODE))
        highest, least = maximum(highest, maximum(one, other)), minimum(least, minimum(one, other))
    return lowest + 1, highest, least


@inline
def _compare_with_line(room: Room, cuts: Vector, missing_right: int) -> None:
    """Take the left sums of one line, two rows at a time."""
    # In 32 bits, taking 1 off puts the missing values beyond all others.
    shift, limit = signed(missing_right), cuts - missing_right
    for number in range(room.node[0].n_planes):
        plane, odd = room.planes[number], room.planes[number].stop - 1
        first, sums = plane.first, broadcast(0.0)
        for row in range(first, odd, 2):
            sums += _left_of(room, plane, row, shift, limit) + _left_of(
                room, plane, row + 1, shift, limit
            )
        last = _left_of(room, plane, odd, shift, limit)
        store(room.cells, number * LANES, sums + last * (odd - first + 1 & 1))


@inline
def _left_of(room: Room, plane: Any, row: int, shift: int, limit: Vector) -> Vector:
    codes = load(room.keys, row * LANES) - shift & NO_CODE
    return where(codes <= limit, load_item(room.amounts, plane.amounts + row), 0.0)


@inline
def column_bit(feature: Vector) -> Vector:
    return where(feature < 63, broadcast(1) << (feature & 63), 0)


@inline
def _keep_best_line(
    room: Room, cuts: Any, n_lines: int, limit: Vector, gaps: int, missing_right: int, drawn: bool
) -> None:
    """Ties go to the first lane from a random one on, then to the lowest cut."""
    node, signs, best = room.node[0], load(room.signs, 0), broadcast(-np.inf)
    line_size = node.n_planes * LANES
    for line in range(n_lines):
        cut = load(cuts, line * LANES)
        scores = score_cuts(node, room.planes, room.cells, line * line_size, LANES, signs)
        scores = where((cut < limit) & (cut > 0), scores, -np.inf)
        store(room.scores, line * LANES, scores)
        best = maximum(scores, best)
    if reduce_max(best) > node.merit:
        turn, lowest = node.key & LANES - 1, broadcast(1 << 62)
        lane = (
            turn + trailing_zeros(to_bitmask(best == reduce_max(best)) * 0x101 >> turn) & LANES - 1
        )
        for line in range(n_lines):
            tied = load(room.scores, line * LANES) == best
            lowest = minimum(lowest, where(tied, load(cuts, line * LANES) << 16 | line, 1 << 62))
        found = extract_lane(lowest, lane)
        first = (found & 0xFFFF) * line_size + lane
        keep_best(node, load_item(room.batch, lane), reduce_max(best), room.cells, first, LANES)
        node.cut = found >> 16
        if gaps >> lane & 1:
            node.missing_right = missing_right
        if drawn:
            node.threshold = room.thresholds[lane]


@inline
def _compare_rows(room: Room, cuts: Any, n_lines: int, missing_right: int) -> None:
    """Take left sums by comparing every row with four lines at a time. It needs no sorting."""
    node = room.node[0]
    line_size = node.n_planes * LANES
    for line in range(0, n_lines, 4):
        cut_0, cut_1 = load(cuts, line * LANES), load(cuts, (line + 1) * LANES)
        cut_2, cut_3 = load(cuts, (line + 2) * LANES), load(cuts, (line + 3) * LANES)
        for number in range(node.n_planes):
            plane = room.planes[number]
            sum_0 = sum_1 = sum_2 = sum_3 = broadcast(0.0)
            for row in range(plane.first, plane.stop):
                amount = load_item(room.amounts, plane.amounts + row)
                codes = load(room.keys, row * LANES)
                codes = where(codes == 0, NO_CODE * missing_right, codes)
                sum_0 += where(codes <= cut_0, amount, 0.0)
                sum_1 += where(codes <= cut_1, amount, 0.0)
                sum_2 += where(codes <= cut_2, amount, 0.0)
                sum_3 += where(codes <= cut_3, amount, 0.0)
            first = line * line_size + number * LANES
            store(room.cells, first, sum_0)
            store(room.cells, first + line_size, sum_1)
            store(room.cells, first + 2 * line_size, sum_2)
            store(room.cells, first + 3 * line_size, sum_3)


@inline
def _bin_lines(
    room: Room, n_lanes: int, lowest: Vector, span: Vector, used: Vector, max_bins: int
) -> int:
    """Take left sums through histograms, whose first line holds the missing values."""
    node, keys, cells = room.node[0], room.keys, room.cells
    span_bits, line_size = (to_bits(to_floats(span)) >> 52) - 1022, node.n_planes * LANES
    shift = maximum(span_bits - line_bits(node.n_rows, max_bins), 0)
    n_lines = reduce_max(span >> shift) + 2
    for first in range(0, n_lines * line_size, LANES):
        store(cells, first, broadcast(0.0))
    for row in range(node.n_rows):
        codes = load(keys, row * LANES)
        line = where(used & (codes > 0), ((codes - lowest) >> shift) + 1, 0)
        store(keys, row * LANES, (line & 511) * (line_size & NO_CODE) + lane_indices())
    for number in range(node.n_planes):
        plane, first_cell = room.planes[number], number * LANES
        for row in range(plane.first, plane.stop):
            amount = load_item(room.amounts, plane.amounts + row)
            for half in range(row * LANES, row * LANES + n_lanes, LANES // 2):
                for lane in range(LANES // 2):
                    cells[unsigned(first_cell + load_item(keys, half + lane))] += amount
    for number in range(node.n_planes):
        left = broadcast(0.0)
        for first in range(number * LANES, n_lines * line_size, line_size):
            left += load(cells, first)
            store(cells, first, left)
    for line in range(n_lines):
        store(room.cuts, line * LANES, lowest - 1 + (broadcast(line) << shift))
    store(room.cuts, 0, broadcast(0))
    return n_lines


@inline
def _take_off_missing(node: Any, cells: Any, n_lines: int) -> None:
    line_size = node.n_planes * LANES
    for number in range(node.n_planes):
        missing = load(cells, number * LANES)
        for first in range(number * LANES, n_lines * line_size, line_size):
            store(cells, first, load(cells, first) - missing)


@inline
def _draw_line(
    bins: Bins, room: Room, lowest: Vector, highest: Vector, used: Vector, gaps: Vector
) -> None:
    node, features = room.node[0], where(used, load(room.batch, 0), 0)
    low, high = where(used, lowest, 1), where(used, highest, 1)
    keys = room.keys[: node.n_rows * LANES]
    cuts, thresholds = draw_cuts(
        bins.edges, room.ladders, features, low, high, gaps, node.key, keys
    )
    store(room.cuts, 0, cuts)
    store(room.thresholds, 0, thresholds)
