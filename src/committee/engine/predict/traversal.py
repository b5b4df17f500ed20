"""Traversal: take each row from the root of each tree to a leaf. It is for deep trees or few rows.

Near the root many rows share each split, so they are kept as lists and partitioned eight at a time.
Where a list has become short, each row goes on as a *cursor*. That is one integer, which packs the
row's current split, its position in `last_edges`, and the row itself.

A row's *last edge* is twice the index of its last split, plus 1 if it went right there.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from committee.engine.predict.weighted_trees import WeightedTrees
from committee.engine.runtime.arrays import Codes, Floats, Integers, Record, Records, ceil_div
from committee.engine.runtime.intrinsics import load_item, popcount, prefetch
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.partition import copy_marked
from committee.engine.runtime.simd import gather_strided, load, store, to_bitmask
from committee.engine.runtime.vector_type import ALL_LANES, LANES, Vector
from committee.engine.tree.category_sets import contains_lanes
from committee.engine.tree.splits import (
    FLAG_BITS,
    IS_SET,
    MISSING_RIGHT,
    child_of,
    goes_right_categorical,
    goes_right_numeric,
)
from committee.engine.tree.trees import FIRST_SET, FIRST_SPLIT, FIRST_VALUE

_IntOrVector = TypeVar("_IntOrVector", int, Vector)

_MAX_CURSORS = 1024  # So many are advanced together.
_CURSOR_PADDING = 136  # Two arrays of cursors that are a multiple of 4 kB apart clash in the cache.
_ROW_BITS = 16  # A cursor has so many bits for its row, and as many for its position.
_ROW_MASK = (1 << _ROW_BITS) - 1
_SPLIT_SHIFT = 2 * _ROW_BITS

_MAX_BLOCK_VALUES = 1 << 22  # It limits a block's rows times columns, except in very wide tables.
_MIN_BLOCK_ROWS = 512
_MIN_ROWS_FOR_LISTS = 48  # A block with fewer rows uses cursors from the root on.
_LIST_SPACE_PER_ROW = 8

_NO_EDGE = -1  # This is the last edge in a tree without splits.
_SPLIT, _START, _SIZE = range(3)  # These are the columns of `TraversalWorkspace.stack`.


class StridedRows(NamedTuple):
    """A block of rows, read in place, since a traversal needs few of a wide table's values."""

    values: NDArray[np.floating]  # The flat table, from the block's first row on.
    row_stride: int  # Strides count items.
    column_stride: int
    n_rows: int


class TraversalWorkspace(NamedTuple):
    """Scratch space for one block of rows."""

    # Shape (2, _MAX_CURSORS + padding): all cursors, and those set aside for a categorical split.
    cursors: Integers
    last_edges: Integers  # An item for each row, in each of the trees that are traversed together.
    row_lists: Codes  # The pending nodes' lists. A list with no space to split becomes cursors.
    stack: Integers  # Shape (block_rows + 2, 3): a pending split, and its list's start and size.
    block_rows: int  # No block has more rows.


def make_workspace(n_rows: int, n_columns: int) -> TraversalWorkspace:
    """A workspace to traverse `n_rows` rows in blocks of nearly equal size."""
    block_rows = n_rows
    if n_rows > _MIN_BLOCK_ROWS:
        max_block_rows = min(max(_MAX_BLOCK_VALUES // n_columns, _MIN_BLOCK_ROWS), _ROW_MASK)
        block_rows = ceil_div(n_rows, ceil_div(n_rows, max_block_rows))
    cursors = np.empty((2, _MAX_CURSORS + _CURSOR_PADDING), np.int64)
    last_edges = np.empty(max(block_rows, _MAX_CURSORS), np.int64)
    row_lists = np.zeros(_LIST_SPACE_PER_ROW * (block_rows + LANES), np.uint32)
    stack = np.empty((block_rows + 2, 3), np.int64)
    return TraversalWorkspace(cursors, last_edges, row_lists, stack, block_rows)


@kernel
def traverse_trees(
    trees: WeightedTrees,
    table: NDArray[np.floating],
    row_stride: int,
    column_stride: int,
    start: int,
    stop: int,
    total: Floats,
    nodes: NDArray[np.int32],
    workspace: TraversalWorkspace,
) -> None:
    """Predict the rows from `start` to `stop` of a flat table.

    If `nodes` is empty, the trees' weighted values are added to `total`. Otherwise the node numbers
    of the leaves are written to `nodes`.
    """
    splits, sets, starts, values, weights, first_columns = trees
    for first_row in range(start, stop, workspace.block_rows):
        n_rows = min(workspace.block_rows, stop - first_row)
        block = StridedRows(table[first_row * row_stride :], row_stride, column_stride, n_rows)
        if first_row > start:
            # Vectors read stale rows past a list's end, and those must lie within this block.
            for index in range(len(workspace.row_lists)):
                workspace.row_lists[index] = 0
        batch_size = _MAX_CURSORS // n_rows if n_rows < _MIN_ROWS_FOR_LISTS else 1
        for first_tree in range(0, len(starts) - 1, batch_size):
            batch_starts = starts[first_tree : first_tree + batch_size + 1]
            if batch_size > 1:
                _traverse_with_cursors(splits, sets, batch_starts, block, workspace)
            else:
                _traverse_with_lists(splits, sets, batch_starts, block, workspace)
            for position in range(len(batch_starts) - 1):
                tree = first_tree + position
                last_edges = workspace.last_edges[position * n_rows :][:n_rows]
                if len(nodes):
                    for row in range(n_rows):
                        node = last_edges[row] + 1 - 2 * starts[tree, FIRST_SPLIT]
                        nodes[first_row + row, tree] = max(node, 0)
                else:
                    tree_values = values[starts[tree, FIRST_VALUE] :]
                    _convert_to_value_rows(splits, tree_values, last_edges)
                    block_total = total[first_row:]
                    column = first_columns[tree]
                    add_leaf_values(tree_values, last_edges, weights[tree], block_total, column)


@inline
def _tested_value(block: StridedRows, test: int, row: int) -> float:
    """A row's value of the feature in a split's `test`."""
    offset = (test >> FLAG_BITS) * block.column_stride + row * block.row_stride
    return np.float64(load_item(block.values, offset))


@inline
def _pack_cursor(split_index: int, position: _IntOrVector, row: _IntOrVector) -> _IntOrVector:
    return (split_index << _ROW_BITS | position) << _ROW_BITS | row


@inline
def _traverse_with_cursors(
    splits: Records,
    sets: Codes,
    starts: Integers,
    block: StridedRows,
    workspace: TraversalWorkspace,
) -> None:
    """Find the last edges of a few rows in several trees together."""
    n_rows = block.n_rows
    n_cursors = 0
    for tree in range(len(starts) - 1):
        for row in range(n_rows):
            position = tree * n_rows + row
            workspace.last_edges[unsigned(position)] = _NO_EDGE
            cursor = _pack_cursor(starts[tree, FIRST_SPLIT], position, row)
            workspace.cursors[0, unsigned(n_cursors + row)] = cursor
        if starts[tree + 1, FIRST_SPLIT] > starts[tree, FIRST_SPLIT]:
            n_cursors += n_rows
    _advance_to_leaves(splits, sets, starts, block, n_cursors, workspace)


@device_function
def _traverse_with_lists(
    splits: Records,
    sets: Codes,
    starts: Integers,
    block: StridedRows,
    workspace: TraversalWorkspace,
) -> None:
    """Find the last edges of many rows in one tree.

    A list's left part stays where it is. Its right part goes behind it and is taken next, so the
    space behind the current list is always free.
    """
    row_lists = workspace.row_lists
    stack = workspace.stack
    last_edges = workspace.last_edges
    for row in range(block.n_rows):
        row_lists[row] = row
        last_edges[row] = _NO_EDGE
    stack[0, _SPLIT] = starts[0, FIRST_SPLIT]
    stack[0, _START] = 0
    stack[0, _SIZE] = block.n_rows
    n_pending = signed(starts[1, FIRST_SPLIT] > starts[0, FIRST_SPLIT])
    n_cursors = 0
    while n_pending:
        n_pending -= 1
        split_index = stack[unsigned(n_pending), _SPLIT]
        start = stack[unsigned(n_pending), _START]
        size = stack[unsigned(n_pending), _SIZE]
        right_start = start + ((size + LANES - 1) & -LANES)
        if size > LANES and right_start + size + LANES <= len(row_lists):
            split = splits[unsigned(split_index)]
            n_right = _partition_list(
                split, sets, starts[0, FIRST_SET], block, row_lists, start, size, right_start
            )
            for side in range(2):
                child = child_of(splits, split_index, side)
                child_start = right_start if side else start
                child_size = n_right if side else size - n_right
                prefetch(splits, split_index + child)
                # The entry is always written, but kept only for a split that has rows.
                entry = stack[unsigned(n_pending)]
                entry[_SPLIT] = split_index + child
                entry[_START] = child_start
                entry[_SIZE] = child_size
                n_pending += (child > 0) & (child_size > 0)
                if child < 0:
                    for index in range(child_start, child_start + child_size):
                        last_edges[load_item(row_lists, index)] = 2 * split_index + side
        else:
            for offset in range(0, size, LANES):
                rows = load(row_lists, start + offset)
                store(workspace.cursors, n_cursors, _pack_cursor(split_index, rows, rows))
                n_cursors += min(LANES, size - offset)
                if n_cursors > _MAX_CURSORS - LANES:
                    _advance_to_leaves(splits, sets, starts, block, n_cursors, workspace)
                    n_cursors = 0
    _advance_to_leaves(splits, sets, starts, block, n_cursors, workspace)


@inline
def _partition_list(
    split: Record,
    sets: Codes,
    first_set: int,
    block: StridedRows,
    row_lists: Codes,
    start: int,
    size: int,
    right_start: int,
) -> int:
    """Move a list's right rows to `right_start`, compact its left rows, and count the right."""
    test = split.test
    threshold = split.threshold
    column_start = (test >> FLAG_BITS) * block.column_stride
    n_right = 0
    for first in range(start, start + size, LANES):
        if block.row_stride == 1:  # A constant stride saves eight multiplications.
            values = gather_strided(block.values, column_start, 1, row_lists, first)
        else:
            values = gather_strided(block.values, column_start, block.row_stride, row_lists, first)
        if test & IS_SET:
            in_set = contains_lanes(sets, first_set + int(threshold), values)
            goes_right = in_set ^ (ALL_LANES if test & MISSING_RIGHT else 0)
        elif test & MISSING_RIGHT:
            goes_right = to_bitmask(values <= threshold) ^ ALL_LANES
        else:
            goes_right = to_bitmask(values > threshold)
        goes_right &= (1 << min(start + size - first, LANES)) - 1  # Lanes past the end are dropped.
        copy_marked(row_lists, first, goes_right, row_lists, right_start + n_right)
        copy_marked(row_lists, first, goes_right ^ ALL_LANES, row_lists, first - n_right)
        n_right += popcount(goes_right)
    return n_right


@device_function
def _advance_to_leaves(
    splits: Records,
    sets: Codes,
    starts: Integers,
    block: StridedRows,
    n_cursors: int,
    workspace: TraversalWorkspace,
) -> None:
    """Advance all cursors a level at a time, so that cache misses overlap and nothing branches."""
    cursors = workspace.cursors[0]
    categorical_cursors = workspace.cursors[1]
    last_edges = workspace.last_edges
    inverse_n_rows = 1 / block.n_rows
    while n_cursors:
        n_active = unsigned(0)
        n_categorical = unsigned(0)
        if len(sets):  # The two kinds of split are sorted apart, since a branch would mispredict.
            for index in range(n_cursors):
                cursor = cursors[index]
                cursors[unsigned(index) - n_categorical] = cursor
                categorical_cursors[n_categorical] = cursor
                split = splits[unsigned(cursor >> _SPLIT_SHIFT)]
                n_categorical += unsigned(split.test & IS_SET != 0)
        for index in range(n_cursors - signed(n_categorical)):
            cursor = cursors[index]
            split = splits[unsigned(cursor >> _SPLIT_SHIFT)]
            right = goes_right_numeric(split, _tested_value(block, split.test, cursor & _ROW_MASK))
            n_active = _advance(splits, cursor, right, cursors, n_active, last_edges)
        for index in range(signed(n_categorical)):
            cursor = categorical_cursors[index]
            split = splits[unsigned(cursor >> _SPLIT_SHIFT)]
            position = (cursor >> _ROW_BITS) & _ROW_MASK
            tree = int((position + 0.5) * inverse_n_rows)  # It is `position // n_rows`, but faster.
            value = _tested_value(block, split.test, cursor & _ROW_MASK)
            right = goes_right_categorical(split, value, sets, starts[unsigned(tree), FIRST_SET])
            n_active = _advance(splits, cursor, right, cursors, n_active, last_edges)
        n_cursors = signed(n_active)


@inline
def _advance(
    splits: Records,
    cursor: int,
    right: bool,
    cursors: Integers,
    n_active: int,
    last_edges: Integers,
) -> int:
    """Move a cursor to a child, and return `n_active`, plus 1 unless the child is a leaf."""
    split_index = cursor >> _SPLIT_SHIFT
    child = child_of(splits, split_index, right)
    prefetch(splits, split_index + child)
    last_edges[(cursor >> _ROW_BITS) & _ROW_MASK] = 2 * split_index + right
    cursors[n_active] = cursor + (child << _SPLIT_SHIFT)
    return n_active + unsigned(child > 0)


@inline
def _convert_to_value_rows(splits: Records, values: Floats, last_edges: Integers) -> None:
    """Replace each last edge by its leaf's row in the tree's `values`."""
    has_splits = last_edges[0] >= 0
    for row in range(len(last_edges)):
        edge = last_edges[row]
        value_row = ~child_of(splits, edge >> 1, edge & 1) if has_splits else 0
        last_edges[row] = value_row
        prefetch(values, value_row * values.shape[1])


@device_function
def add_leaf_values(
    values: Floats, value_rows: Integers, weight: float, total: Floats, first_column: int
) -> None:
    """Add `weight * values[value_rows]` to the columns of `total` from `first_column` on."""
    n_outputs = values.shape[1]
    # Each branch passes a constant, so that the inlined loop is compiled for that case.
    if n_outputs == 1:
        _add_leaf_values(values, value_rows, weight, total, first_column, 1)
    elif n_outputs == 2:
        _add_leaf_values(values, value_rows, weight, total, first_column, 2)
    elif n_outputs == 3:
        _add_leaf_values(values, value_rows, weight, total, first_column, 3)
    else:
        _add_leaf_values(values, value_rows, weight, total, first_column, n_outputs)


@inline
def _add_leaf_values(
    values: Floats,
    value_rows: Integers,
    weight: float,
    total: Floats,
    first_column: int,
    n_outputs: int,
) -> None:
    for row in range(len(value_rows)):
        first = value_rows[row] * n_outputs
        for output in range(n_outputs):
            value = load_item(values, first + output)
            total[row, unsigned(first_column + output)] += weight * value
