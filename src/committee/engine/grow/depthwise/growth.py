"""Grow trees: search a node, divide its rows, and queue its children."""

from typing import Any

import numpy as np

from committee.engine.binning.bins import Bins, gather_codes
from committee.engine.binning.edges import midpoint
from committee.engine.grow.depthwise.criteria import describe
from committee.engine.grow.depthwise.node_search import search_node
from committee.engine.grow.depthwise.random_cuts import AT_EDGE
from committee.engine.grow.depthwise.records import (
    DepthwiseParameters,
    Grove,
    Growing,
    Lot,
    Room,
    Sample,
)
from committee.engine.grow.heap import heap_pop, heap_push
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import unlikely
from committee.engine.runtime.jit import device_function, inline, kernel, unsigned
from committee.engine.runtime.partition import (
    NO_CODE,
    list_weighted_rows,
    pad_codes,
    partition,
    route_by_threshold,
)
from committee.engine.runtime.random import mix_key
from committee.engine.tree.category_sets import write_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, link_child

_WORK_PER_CALL = 30_000_000  # cells searched: a few tenths of a second at most


@kernel
def grow_trees(bins: Bins, lot: Lot, rules: DepthwiseParameters, room: Room, grove: Grove) -> bool:
    """Grow some more of a lot of trees, and say whether all are finished.

    It stops early to let Python see Ctrl-C, or enlarge `values` or `sets`.
    """
    progress = grove.progress[0]
    progress.work = 0
    while progress.tree < len(lot.seeds):
        if not (progress.n_values or progress.n_pending):
            _begin_tree(lot, rules, room, grove)
        weight, rows = lot.weights[progress.tree], room.rows[: progress.n_rows]
        sample = Sample(
            rows, weight, lot.labels, lot.targets, room.features, lot.by_row, lot.monotone
        )
        first = grove.starts[progress.tree]
        splits = grove.splits[first[0] :]
        values = grove.values[first[1] :]
        sets = grove.sets[first[2] :]
        tree = Growing(
            grove.progress, grove.pending, splits, grove.gains, values, sets, grove.pure_values
        )
        if not _grow(bins, sample, rules, room, tree):
            return False
        _end_tree(grove)
    return True


@device_function
def _begin_tree(lot: Lot, rules: DepthwiseParameters, room: Room, grove: Grove) -> None:
    """List the tree's rows, and pose as the parent of its root."""
    progress, node, parent = grove.progress[0], room.node[0], grove.pending[-2]
    progress.n_rows = list_weighted_rows(lot.order, lot.weights[progress.tree], room.rows)
    progress.min_gain = rules.min_gain * lot.total_weights[progress.tree]
    node.min_leaf_weight = rules.min_leaf_share * lot.total_weights[progress.tree]
    node.min_leaf_rows, node.logarithmic = rules.min_leaf_rows, rules.logarithmic
    node.constrained = len(lot.monotone) > 0
    for place in range(len(room.features)):
        room.features[place] = lot.columns[min(progress.tree, len(lot.columns) - 1), place]
    for label in range(len(grove.pure_values)):
        grove.pure_values[label] = -1
    parent.start, parent.middle, parent.depth, parent.constant = 0, progress.n_rows, -1, 0
    parent.lowest, parent.highest, parent.boundary = -np.inf, np.inf, np.nan
    parent.key = lot.seeds[progress.tree]


@device_function
def _end_tree(grove: Grove) -> None:
    progress, gain = grove.progress[0], 0.0
    first, stop = grove.starts[progress.tree], grove.starts[progress.tree + 1]
    stop[0] = first[0] + progress.n_splits
    stop[1] = first[1] + progress.n_values
    stop[2] = first[2] + progress.n_words
    for index in range(progress.n_splits):
        gain += grove.gains[index]
    for index in range(progress.n_splits):
        grove.gain_shares[first[0] + index] = grove.gains[index] / gain if gain else 0.0
    grove.tree_gains[progress.tree] = gain
    progress.tree = progress.tree + 1
    progress.n_splits = 0
    progress.n_values = 0
    progress.n_words = 0


@inline
def _grow(
    bins: Bins, sample: Sample, rules: DepthwiseParameters, room: Room, tree: Growing
) -> bool:
    """Make the next pending split and search its children, until the tree is finished."""
    progress, node, parent = tree.progress[0], room.node[0], tree.pending[-2]
    while progress.n_pending or not progress.n_values:
        no_words = len(tree.sets) - progress.n_words < 2 * (len(room.sides) // 32 + 2)
        if progress.work > _WORK_PER_CALL or no_words or len(tree.values) - progress.n_values < 2:
            return False
        first_number = _make_pending_split(tree, rules.max_splits) if progress.n_pending else 0
        full = rules.max_splits > 0 and progress.n_splits == rules.max_splits
        for side in range(2 if first_number else 1):
            start, stop = (parent.middle, parent.stop) if side else (parent.start, parent.middle)
            rows, number = sample.rows[start:stop], first_number + side
            _inherit(node, parent, side, sample.monotone)
            mixed = describe(sample, rows, node, room.planes, room.amounts)
            if (
                mixed
                and len(rows) >= rules.min_split_rows
                and parent.depth + 1 < rules.max_depth
                and not full
            ):
                search_node(bins, sample, rules, room, rows)
                progress.work += len(rows) * rules.n_tried + 100
            gain = max(node.score - node.offset - node.unsplit, 0.0)
            splits = node.merit > -np.inf and gain >= progress.min_gain
            if rules.max_splits or not splits:  # A pending node is a leaf if the tree fills first.
                link_child(tree.splits, number, ~_write_leaf(tree, node, room.planes))
            if splits:
                child = tree.pending[unsigned(progress.n_pending)]
                child.start, child.middle, child.stop, child.number = start, start, stop, number
                child.depth, child.priority = parent.depth + 1, gain
                _divide(bins, room, tree, rows, child)
                if rules.max_splits:
                    heap_push(tree.pending, progress.n_pending)
                progress.n_pending += 1
        progress.n_pending *= not full
    return True


@inline
def _make_pending_split(tree: Growing, max_splits: int) -> int:
    """Add the next split to the tree, move it to `pending[-2]`, and return its left node."""
    progress = tree.progress[0]
    progress.n_pending -= 1
    if max_splits:
        heap_pop(tree.pending, progress.n_pending)
    tree.pending[-2] = tree.pending[unsigned(progress.n_pending)]
    parent, index = tree.pending[-2], progress.n_splits
    split, tree.gains[unsigned(index)] = tree.splits[unsigned(index)], parent.priority
    split.threshold, split.test, split.left_share = parent.threshold, parent.test, parent.left_share
    link_child(tree.splits, parent.number, index)
    progress.n_splits += 1
    return 2 * index + 1


@inline
def _inherit(node: Any, parent: Any, side: int, monotone: Any) -> None:
    node.key, node.lowest, node.highest = mix_key(parent.key, side), parent.lowest, parent.highest
    node.constant, node.merit = parent.constant, -np.inf
    if len(monotone) and parent.boundary == parent.boundary:
        rises = monotone[parent.test >> FLAG_BITS] * (2 * side - 1)
        if rises > 0:
            node.lowest = parent.boundary
        elif rises < 0:
            node.highest = parent.boundary


@inline
def _divide(bins: Bins, room: Room, tree: Growing, rows: Codes, pending: Any) -> None:
    """Carry out the node's best split, and record it."""
    node, progress = room.node[0], tree.progress[0]
    codes, rightward = room.codes[: len(rows)], room.places
    gather_codes(bins, node.feature, rows, codes)
    pending.test = node.feature << FLAG_BITS | node.missing_right
    if node.n_listed:
        listed = room.listed[: node.n_listed]
        pending.test, pending.threshold = pending.test | IS_SET, progress.n_words
        progress.n_words = write_set(tree.sets, progress.n_words, listed)
        _route_by_set(codes, listed, node.missing_right, room.sides, rightward)
    else:
        pad_codes(room.codes, len(rows))
        last_left, first_right = route_by_threshold(
            room.codes, len(rows), node.cut, node.missing_right, rightward
        )
        values = bins.edges[bins.columns[node.feature].first_edge :]
        pending.threshold = node.threshold
        if first_right == NO_CODE:
            pending.threshold = np.inf
        elif node.threshold == AT_EDGE:
            pending.threshold = values[node.cut - 1]
        elif node.threshold != node.threshold:
            pending.threshold = midpoint(values[last_left - 1], values[first_right - 1])
    pending.middle += partition(rows, rightward, room.codes)
    pending.key, pending.lowest, pending.highest = node.key, node.lowest, node.highest
    pending.constant = node.constant
    pending.left_share = node.left_weight / node.weight
    if unlikely(node.constrained != 0):
        right_value = room.planes[node.n_values - 1].total - node.left_value
        right_mean = right_value / max(node.weight - node.left_weight, node.weight * 1e-15)
        pending.boundary = node.centre + (node.left_value / node.left_weight + right_mean) / 2


@inline
def _route_by_set(
    codes: Codes, listed: Codes, missing_right: int, sides: Any, rightward: Codes
) -> None:
    for level in listed:
        sides[level + 1] = 1
    for index in range(len(codes)):
        rightward[index] = sides[codes[index]] ^ missing_right
    for level in listed:
        sides[level + 1] = 0


@inline
def _write_leaf(tree: Growing, node: Any, planes: Any) -> int:
    """Return the leaf's row in `values`. Pure leaves of a class share theirs."""
    progress = tree.progress[0]
    pure = not node.weight_plane and node.n_values == 1 and not node.constrained
    place = tree.pure_values[planes[0].label] if pure else -1
    if place < 0:
        place, value = progress.n_values, tree.values[progress.n_values]
        progress.n_values += 1
        if pure:
            tree.pure_values[planes[0].label] = place
        for output in range(len(value)):
            value[output] = planes[output].mean if node.weight_plane else 0.0
        for plane in planes[: 0 if node.weight_plane else node.n_values]:
            value[plane.label] = plane.total / node.weight
        if node.constrained:
            value[-1] = min(max(value[-1], node.lowest), node.highest)
            if len(value) == 2:
                value[0] = 1 - value[1]
    return place
