"""Bit-vector evaluation: apply every split to all the rows of a block, with one bit for each row.

A split takes a few vector instructions for a block of 512 rows, however few of them reach it.
That beats traversal unless a tree has many thousands of splits.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.predict.bitmasks import (
    FIELDS_PER_LANE,
    FIELDS_PER_VECTOR,
    ConditionWorkspace,
    evaluate_conditions,
    field_of,
)
from committee.engine.predict.bitvector_model import BLOCK_ROWS, LEAF_BITS, BitvectorModel
from committee.engine.predict.traversal import add_leaf_values
from committee.engine.predict.weighted_trees import WeightedTrees
from committee.engine.runtime.arrays import Floats, Integers, Records
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import aligned, inline, kernel
from committee.engine.runtime.matrix import Matrix
from committee.engine.runtime.simd import broadcast, gather, load, store
from committee.engine.runtime.vector_type import LANES
from committee.engine.tree.trees import FIRST_SPLIT, FIRST_VALUE

_LOWEST_BIT_OF_FIELDS = 0x0001_0001_0001_0001
_MAX_GATHERED_OUTPUTS = 2  # Trees with more outputs are added row by row, not by vector gathers.


class LeafWorkspace(NamedTuple):
    """Scratch space for the leaves of one block. *By field* is the order of `field_of`."""

    leaf_bitmasks: Integers  # Shape ((max_leaves + 1) * LANES,): the rows in each leaf.
    # Shape (LEAF_BITS * LANES,): for each binary digit, the rows whose leaf's number has a 1 there.
    digit_bitmasks: Integers
    row_leaves: NDArray[np.uint16]  # Shape (BLOCK_ROWS,), by field: each row's leaf.
    value_rows: Integers  # Shape (BLOCK_ROWS,): where each row's leaf is in the tree's values.
    weighted_values: Floats  # Shape (BLOCK_ROWS,): one output of each leaf, times the weight.
    # Shape (n_outputs, BLOCK_ROWS), by field: the block's totals. It is empty unless the trees are
    # small and have few outputs.
    sums: Floats


def make_workspaces(
    model: BitvectorModel, n_tree_outputs: int, n_outputs: int
) -> tuple[ConditionWorkspace, LeafWorkspace]:
    """Both workspaces, mostly cut from one array, since allocation outlasts work on few rows."""
    uses_sums = n_tree_outputs <= _MAX_GATHERED_OUTPUTS and model.max_leaves <= BLOCK_ROWS
    n_sums = n_outputs if uses_sums else 0
    sizes = (
        model.n_bitmasks * LANES,
        (model.max_leaves + 1) * LANES,
        LEAF_BITS * LANES,
        BLOCK_ROWS // FIELDS_PER_LANE,
        BLOCK_ROWS,
        (2 + n_sums) * BLOCK_ROWS,  # These are `feature_values`, `weighted_values` and `sums`.
    )
    offsets = [0, *accumulate(sizes)]
    memory = aligned(offsets[-1], np.int64, np.empty)
    parts = [memory[start:stop] for start, stop in pairwise(offsets)]
    bitmasks, leaf_bitmasks, digit_bitmasks, row_leaves, value_rows, rest = parts
    floats = rest.view(np.float64).reshape(-1, BLOCK_ROWS)
    feature_values, weighted_values, sums = floats[0], floats[1], floats[2:]
    feature_values.fill(0)  # Whole vectors of them are read, also beyond the last row.
    bitmask_of = np.empty(model.n_conditions, np.uint32)
    codes = np.empty(BLOCK_ROWS, np.uint32)
    conditions = ConditionWorkspace(bitmasks, bitmask_of, feature_values, codes)
    leaves = LeafWorkspace(
        leaf_bitmasks, digit_bitmasks, row_leaves.view(np.uint16), value_rows, weighted_values, sums
    )
    return conditions, leaves


@kernel
def evaluate_trees(
    model: BitvectorModel,
    trees: WeightedTrees,
    matrix: Matrix,
    start: int,
    stop: int,
    total: Floats,
    conditions: ConditionWorkspace,
    leaves: LeafWorkspace,
) -> None:
    """Add the trees' weighted values to `total`, for the rows from `start` to `stop`."""
    starts = trees.starts
    sums = leaves.sums
    for first_row in range(start, stop, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, stop - first_row)
        n_fields = (n_rows + FIELDS_PER_VECTOR - 1) & -FIELDS_PER_VECTOR  # It fills whole vectors.
        block_total = total[first_row:]
        evaluate_conditions(model, matrix, first_row, n_rows, conditions)
        for output in range(len(sums)):
            for row in range(n_fields):
                sums[output, field_of(row)] = block_total[min(row, n_rows - 1), output]
        for tree in range(len(starts) - 1):
            first_split = starts[tree, FIRST_SPLIT]
            splits = model.splits[first_split : starts[tree + 1, FIRST_SPLIT]]
            n_leaves = len(splits) + 1
            _apply_splits(splits, conditions, leaves.leaf_bitmasks)
            _find_row_leaves(n_leaves, n_fields, leaves)
            value_rows = model.value_rows[first_split + tree :][:n_leaves]
            values = trees.values[starts[tree, FIRST_VALUE] :]
            weight = trees.weights[tree]
            column = trees.first_columns[tree]
            if len(sums):
                _add_to_sums(values, value_rows, weight, n_fields, leaves, sums[column:])
            else:
                for row in range(n_rows):
                    leaf = load_item(leaves.row_leaves, field_of(row))
                    leaves.value_rows[row] = load_item(value_rows, leaf)
                add_leaf_values(values, leaves.value_rows[:n_rows], weight, block_total, column)
        for output in range(len(sums)):
            for row in range(n_rows):
                block_total[row, output] = sums[output, field_of(row)]


@inline
def _apply_splits(splits: Records, conditions: ConditionWorkspace, leaf_bitmasks: Integers) -> None:
    """Compute the bitmask of each leaf of one tree, starting with every row in leaf 0."""
    store(leaf_bitmasks, 0, broadcast(-1))
    for index in range(len(splits)):
        split = splits[index]
        is_met = load(conditions.bitmasks, conditions.bitmask_of[split.condition] * LANES)
        is_met |= load(conditions.bitmasks, split.missing_bitmask * LANES)
        offset = split.leaf * LANES
        rows = load(leaf_bitmasks, offset)
        moved = rows & is_met
        store(leaf_bitmasks, (index + 1) * LANES, moved)
        store(leaf_bitmasks, offset, rows ^ moved)


@inline
def _find_row_leaves(n_leaves: int, n_fields: int, workspace: LeafWorkspace) -> None:
    """Turn the bitmask of each leaf into the leaf number of each row.

    The rows in odd leaves are those whose lowest binary digit is 1. Merging the leaves in pairs
    then drops that digit, and the next one is found in the same way.
    """
    bitmasks = workspace.leaf_bitmasks
    n_digits = 0
    while n_leaves > 1:
        store(bitmasks, n_leaves * LANES, broadcast(0))  # It completes the last pair.
        n_leaves = (n_leaves + 1) >> 1
        in_odd_leaves = broadcast(0)
        for offset in range(0, n_leaves * LANES, LANES):
            odd = load(bitmasks, 2 * offset + LANES)
            store(bitmasks, offset, load(bitmasks, 2 * offset) | odd)
            in_odd_leaves |= odd
        store(workspace.digit_bitmasks, n_digits * LANES, in_odd_leaves)
        n_digits += 1
    for vector in range(n_fields // FIELDS_PER_VECTOR):
        fields = broadcast(0)
        for digit in range(n_digits):
            bits = load(workspace.digit_bitmasks, digit * LANES) >> vector
            fields |= (bits & _LOWEST_BIT_OF_FIELDS) << digit
        store(workspace.row_leaves.view(np.int64), vector * LANES, fields)


@inline
def _add_to_sums(
    values: Floats,
    value_rows: NDArray[np.int32],
    weight: float,
    n_fields: int,
    workspace: LeafWorkspace,
    sums: Floats,
) -> None:
    """Add one tree's weighted values to `sums`, gathering them for eight rows at a time."""
    for output in range(values.shape[1]):
        for leaf in range(len(value_rows)):
            value = load_item(values, value_rows[leaf] * values.shape[1] + output)
            workspace.weighted_values[leaf] = weight * value
        for field in range(0, n_fields, LANES):
            gathered = gather(workspace.weighted_values, workspace.row_leaves, field)
            offset = output * BLOCK_ROWS + field
            store(sums, offset, load(sums, offset) + gathered)
