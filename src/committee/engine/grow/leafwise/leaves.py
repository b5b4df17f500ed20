"""Split a leaf, or finish it."""

from typing import Any

from committee.engine.binning.bins import Bins, count_below, gather_codes
from committee.engine.grow.leafwise.categories import rank_lane
from committee.engine.grow.leafwise.records import Desk, Harvest, LeafwiseParameters, Lens, rows_in
from committee.engine.grow.leafwise.search import bounded_value
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.runtime.arrays import Codes, Integers
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.partition import partition, partition_by_code
from committee.engine.runtime.random import mix_key
from committee.engine.tree.category_sets import write_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, link_child


@device_function
def write_split(
    bins: Bins,
    layout: HistogramLayout,
    histogram: Integers,
    rules: LeafwiseParameters,
    desk: Desk,
    lens: Lens,
    harvest: Harvest,
) -> None:
    """Add the split of `family[0]` to the tree, and note each code's side."""
    seat, scale, parent, sides = desk.seat[0], desk.scale[0], desk.family[0], desk.sides
    column, group = bins.columns[parent.feature], layout.lane_groups[parent.group]
    edges = bins.edges[column.first_edge :]
    test = parent.feature << FLAG_BITS | parent.missing_right
    for code in range(column.n_codes):
        sides[code] = parent.missing_right if column.categorical else code > parent.cut
    sides[0] = parent.missing_right
    if column.categorical:
        n_levels, _ = rank_lane(
            histogram[group.start :], group.n_bins, parent.lane, rules, scale, lens
        )
        n_listed, codes = 0, lens.level_codes
        for level in range(n_levels):
            code = codes[level]
            sides[code] = lens.level_ranks[level] > parent.cut
            codes[n_listed] = edges[code - 1]
            n_listed += sides[code] != parent.missing_right
        test, threshold = test | IS_SET, float(seat.n_words)
        if not seat.rank:
            seat.n_words = write_set(harvest.sets[seat.tree], seat.n_words, codes[:n_listed])
    else:
        threshold = edges[min(parent.cut, column.n_codes - 1) - 1]
    if not seat.rank:
        split = harvest.splits[seat.tree, seat.n_splits]
        split.test, split.threshold = test, threshold
        split.left_share = rows_in(parent.left_packed, scale) / rows_in(parent.packed, scale)
        gain = parent.priority * scale.per_hessian / scale.per_gradient / scale.per_gradient
        harvest.gains[seat.tree, seat.n_splits] = gain
        link_child(harvest.splits[seat.tree], parent.number, seat.n_splits)


@device_function
def make_children(bins: Bins, desk: Desk, sign: float) -> None:
    """Divide the rows and sums of `family[0]` between `family[1]` and `family[2]`."""
    seat, scale, family = desk.seat[0], desk.scale[0], desk.family
    for side in range(2):
        family[1 + side] = family[0]
        child = family[1 + side]
        child.depth, child.number = child.depth + 1, 2 * seat.n_splits + 1 + side
        child.key, child.slot, child.priority = mix_key(child.key, side), -1, 0.0
    parent, left, right = family[0], family[1], family[2]
    seat.n_splits += 1
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.packed, right.packed = parent.left_packed, parent.packed - parent.left_packed
    n_left = _divide(bins, parent.feature, desk.rows[parent.start : parent.stop], desk)
    left.stop = right.start = parent.start + n_left
    n_left = _divide(bins, parent.feature, desk.rows[parent.other_start : parent.other_stop], desk)
    left.other_stop = right.other_start = parent.other_start + n_left
    if sign:
        boundary = bounded_value(parent, left.gradient, left.packed, scale) / 2
        boundary += bounded_value(parent, right.gradient, right.packed, scale) / 2
        low, high = (left, right) if sign > 0 else (right, left)
        low.highest = high.lowest = boundary


@device_function
def _divide(bins: Bins, feature: int, rows: Codes, desk: Desk) -> int:
    column, codes, sides = bins.columns[feature], desk.codes[: len(rows)], desk.sides
    if column.width == 1:
        return partition_by_code(rows, bins.codes8[column.start :], sides, desk.spill)
    gather_codes(bins, feature, rows, codes)
    for index in range(len(codes)):
        codes[index] = sides[codes[index]]
    return partition(rows, codes, desk.spill)


@device_function
def finish_leaf(
    leaf: Any, rules: LeafwiseParameters, desk: Desk, harvest: Harvest, scores: Any
) -> None:
    """Give a leaf its value, and add that to the scores of this thread's rows."""
    seat, scale = desk.seat[0], desk.scale[0]
    number, unit = seat.n_leaves, scale.per_hessian / scale.per_gradient
    seat.n_leaves += 1
    value = bounded_value(leaf, leaf.gradient, leaf.packed, scale) * unit if leaf.packed else 0.0
    value = rules.learning_rate * min(max(value, -rules.max_step), rules.max_step)
    if not seat.rank:
        harvest.values[seat.tree, number] = value
        link_child(harvest.splits[seat.tree], leaf.number, ~number)
    for start, stop, mark in (
        (leaf.start, leaf.stop, number),
        (leaf.other_start, leaf.other_stop, ~number),
    ):
        rows = desk.rows[start:stop]
        rows = rows[count_below(rows, seat.start) : count_below(rows, seat.stop)]
        if rules.deferred:
            for row in rows:
                harvest.row_leaves[row] = mark
        else:
            for row in rows:
                scores[row] += value
    release(leaf, desk)


@inline
def release(leaf: Any, desk: Desk) -> None:
    """Free a leaf's histogram."""
    seat = desk.seat[0]
    if leaf.slot >= 0:
        desk.free_slots[seat.n_free], leaf.slot = leaf.slot, -1
        seat.n_free += 1


@device_function
def take_slot(desk: Desk) -> int:
    """A free histogram; if there is none, that of a leaf unlikely to be split soon."""
    seat = desk.seat[0]
    place = seat.n_pending
    while not seat.n_free:
        place -= 1
        release(desk.leaves[place], desk)
    seat.n_free -= 1
    return desk.free_slots[seat.n_free]
