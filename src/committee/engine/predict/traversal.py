"""Scoring by walking down the trees: for deep trees, and for few rows.

Near the root, many rows share each split and are divided as lists, eight rows an instruction.
Where they have thinned out, each becomes a *walker*: one integer that holds its split, its place
in `ends` and its row. In `ends` a row leaves twice its last split, plus 1 if it went right; or -1
in a tree without splits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.intrinsics import load_item, popcount, prefetch
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.partition import copy_marked
from committee.engine.runtime.simd import LANES, gather_strided, load, store, to_bitmask
from committee.engine.tree.category_sets import contains_lanes
from committee.engine.tree.splits import (
    FLAG_BITS,
    IS_SET,
    MISSING_RIGHT,
    child_of,
    goes_right_categorical,
    goes_right_numeric,
)

_WALKERS = 1024  # under way at once
_CROWD = 48  # rows that are worth sending down a tree as a list
_BITS = 16  # for a row, and for a place
_MASK = (1 << _BITS) - 1
_BLOCK_CELLS = 1 << 22


class Block(NamedTuple):
    """Some rows, read where they lie: a walk needs few of a wide table's cells."""

    cells: NDArray[np.floating]
    row_stride: int
    column_stride: int
    n_rows: int


class Room(NamedTuple):
    walkers: NDArray[np.int64]  # those at cuts, and those at sets
    ends: NDArray[np.int64]
    lists: NDArray[np.uint32]  # Rows that find no room here become walkers.
    stack: NDArray[np.int64]  # a split and its list's start and size
    block_rows: int


def make_room(n_rows: int, n_columns: int) -> Room:
    n_blocks = -(-n_rows // min(max(_BLOCK_CELLS // n_columns, 512), _MASK))
    size = -(-n_rows // n_blocks)
    return Room(
        np.empty((2, _WALKERS + 136), np.int64),  # Rows 4 kB apart would clash in the cache.
        np.empty(max(size, _WALKERS), np.int64),
        np.zeros(8 * (size + LANES), np.uint32),
        np.empty((size + 2, 3), np.int64),
        size,
    )


@kernel
def walk(
    splits: Any,
    sets: Any,
    starts: Any,
    values: Any,
    weights: Any,
    first_columns: Any,
    cells: NDArray[np.floating],
    strides: tuple[int, int],
    start: int,
    stop: int,
    total: NDArray[np.float64],
    nodes: NDArray[np.int32],
    room: Room,
) -> None:
    """Add the trees' weighted values to `total`, or, given `nodes`, write the leaves' numbers."""
    for first in range(start, stop, room.block_rows):
        n_rows = min(room.block_rows, stop - first)
        block = Block(cells[first * strides[0] :], strides[0], strides[1], n_rows)
        for index in range(len(room.lists) * (first > start)):  # Stale rows must be this block's.
            room.lists[index] = 0
        at_once = _WALKERS // n_rows if n_rows < _CROWD else 1
        for first_tree in range(0, len(starts) - 1, at_once):
            group = starts[first_tree : first_tree + at_once + 1]
            if at_once > 1:
                _send_walkers(splits, sets, group, block, room)
            else:
                _send_lists(splits, sets, group, block, room)
            for member in range(len(group) - 1):
                tree, ends = first_tree + member, room.ends[member * n_rows :][:n_rows]
                if len(nodes):
                    for row in range(n_rows):
                        nodes[first + row, tree] = max(ends[row] + 1 - 2 * starts[tree, 0], 0)
                else:
                    own = values[starts[tree, 1] :]
                    _find_values(splits, own, ends)
                    add_leaves(own, ends, weights[tree], total[first:], first_columns[tree])


@inline
def _value(block: Block, test: int, row: int) -> float:
    place = (test >> FLAG_BITS) * block.column_stride + row * block.row_stride
    return np.float64(load_item(block.cells, place))


@inline
def _walker(at: int, place: Any, row: Any) -> Any:
    return (at << _BITS | place) << _BITS | row


@inline
def _send_walkers(splits: Any, sets: Any, starts: Any, block: Block, room: Room) -> None:
    """Send a few rows down several trees together."""
    n_rows, count = block.n_rows, 0
    for tree in range(len(starts) - 1):
        for row in range(n_rows):
            room.ends[unsigned(tree * n_rows + row)] = -1
            room.walkers[0, unsigned(count + row)] = _walker(
                starts[tree, 0], tree * n_rows + row, row
            )
        count += n_rows * (starts[tree + 1, 0] > starts[tree, 0])
    _descend(splits, sets, starts, block, count, room)


@device_function
def _send_lists(splits: Any, sets: Any, starts: Any, block: Block, room: Room) -> None:
    """Send many rows down one tree.

    A list's left part stays where it is. Its right part goes behind it, and is taken next, so
    there is always free room behind the list in hand.
    """
    lists, stack, ends, count = room.lists, room.stack, room.ends, 0
    n_rows = block.n_rows
    for row in range(n_rows):
        lists[row], ends[row] = row, -1
    stack[0, 0], stack[0, 1], stack[0, 2] = starts[0, 0], 0, n_rows
    depth = signed(starts[1, 0] > starts[0, 0])
    while depth:
        depth -= 1
        at = stack[unsigned(depth), 0]
        start = stack[unsigned(depth), 1]
        size = stack[unsigned(depth), 2]
        behind = start + (size + LANES - 1 & -LANES)
        if size > LANES and behind + size + LANES <= len(lists):
            n_right = _divide(
                splits[unsigned(at)], sets, starts[0, 2], block, lists, start, size, behind
            )
            for side in range(2):
                child = child_of(splits, at, side)
                first, n_own = (behind, n_right) if side else (start, size - n_right)
                prefetch(splits, at + child)
                entry = stack[unsigned(depth)]
                entry[0], entry[1], entry[2] = at + child, first, n_own
                depth += (child > 0) & (n_own > 0)
                for index in range(first, first + n_own * (child < 0)):
                    ends[load_item(lists, index)] = 2 * at + side
            size = 0
        for first in range(0, size, LANES):
            rows = load(lists, start + first)
            store(room.walkers, count, _walker(at, rows, rows))
            count += min(LANES, size - first)
            if count > _WALKERS - LANES:
                _descend(splits, sets, starts, block, count, room)
                count = 0
    _descend(splits, sets, starts, block, count, room)


@inline
def _divide(
    split: Any,
    sets: Any,
    first_set: int,
    block: Block,
    lists: Any,
    start: int,
    size: int,
    behind: int,
) -> int:
    """Divide a list, and return how many rows go right."""
    column, n_right = (split.test >> FLAG_BITS) * block.column_stride, 0
    threshold, test = split.threshold, split.test
    for first in range(start, start + size, LANES):
        if block.row_stride == 1:  # The same call again, without eight multiplications.
            values = gather_strided(block.cells, column, 1, lists, first)
        else:
            values = gather_strided(block.cells, column, block.row_stride, lists, first)
        if test & IS_SET:
            marks = contains_lanes(sets, first_set + int(threshold), values) ^ 255 * (
                test & MISSING_RIGHT
            )
        elif test & MISSING_RIGHT:
            marks = to_bitmask(values <= threshold) ^ 255
        else:
            marks = to_bitmask(values > threshold)
        marks &= (1 << min(start + size - first, LANES)) - 1
        copy_marked(lists, first, marks, lists, behind + n_right)
        copy_marked(lists, first, marks ^ 255, lists, first - n_right)
        n_right += popcount(marks)
    return n_right


@device_function
def _descend(splits: Any, sets: Any, starts: Any, block: Block, count: int, room: Room) -> None:
    """Move all walkers a level at a time: their cache misses overlap, and nothing branches."""
    at_cuts = room.walkers[0]
    at_sets = room.walkers[1]
    ends = room.ends
    per_row = 1 / block.n_rows
    while count:
        moving, waiting = unsigned(0), unsigned(0)
        if len(sets):  # The two kinds of split are sorted apart, since a branch would mispredict.
            for index in range(count):
                walker = at_cuts[index]
                at_cuts[unsigned(index) - waiting] = at_sets[waiting] = walker
                waiting += unsigned(splits[unsigned(walker >> 2 * _BITS)].test & IS_SET != 0)
        for index in range(count - signed(waiting)):
            walker = at_cuts[index]
            split = splits[unsigned(walker >> 2 * _BITS)]
            right = goes_right_numeric(split, _value(block, split.test, walker & _MASK))
            moving = _move(splits, walker, right, at_cuts, moving, ends)
        for index in range(signed(waiting)):
            walker = at_sets[index]
            split = splits[unsigned(walker >> 2 * _BITS)]
            tree = int(((walker >> _BITS & _MASK) + 0.5) * per_row)
            value = _value(block, split.test, walker & _MASK)
            right = goes_right_categorical(split, value, sets, starts[unsigned(tree), 2])
            moving = _move(splits, walker, right, at_cuts, moving, ends)
        count = signed(moving)


@inline
def _move(splits: Any, walker: int, right: bool, walkers: Any, count: Any, ends: Any) -> Any:
    at = walker >> 2 * _BITS
    child = child_of(splits, at, right)
    prefetch(splits, at + child)
    ends[walker >> _BITS & _MASK] = 2 * at + right
    walkers[count] = walker + (child << 2 * _BITS)
    return count + unsigned(child > 0)


@inline
def _find_values(splits: Any, values: Any, ends: Any) -> None:
    """Replace each row's end by its row in the tree's values."""
    has_splits = ends[0] >= 0
    for row in range(len(ends)):
        ends[row] = ~child_of(splits, ends[row] >> 1, ends[row] & 1) if has_splits else 0
        prefetch(values, ends[row] * values.shape[1])


@device_function
def add_leaves(values: Any, places: Any, weight: float, total: Any, first_column: int) -> None:
    """Add to each row of `total` the weighted row of `values` at its place."""
    width = values.shape[1]
    if width == 1:  # The same call again, so that each loop is compiled for its width.
        _add_leaves(values, places, weight, total, first_column, 1)
    elif width == 2:
        _add_leaves(values, places, weight, total, first_column, 2)
    elif width == 3:
        _add_leaves(values, places, weight, total, first_column, 3)
    else:
        _add_leaves(values, places, weight, total, first_column, width)


@inline
def _add_leaves(
    values: Any, places: Any, weight: float, total: Any, first_column: int, width: int
) -> None:
    for row in range(len(places)):
        first = places[row] * width
        for output in range(width):
            total[row, unsigned(first_column + output)] += weight * load_item(
                values, first + output
            )
