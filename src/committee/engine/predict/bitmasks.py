"""Evaluate every condition of a model on a block of rows, as bitmasks of the rows that meet it.

A bitmask is one vector of eight int64, and row `r` has a bit in lane `r % 8`. Each lane is four
16-bit fields, and the rows from `32 k` to `32 k + 31` have bit `k` of the vector's 32 fields. So
the leaf numbers of 32 rows can be assembled from bitmasks by shifts alone, a number in each field.
"""

from typing import NamedTuple

import numpy as np

from committee.engine.binning.mapper import transform
from committee.engine.histogram.build import clear
from committee.engine.predict.bitvector_model import (
    BLOCK_ROWS,
    FIRST_THRESHOLD,
    LEAF_BITS,
    BitvectorModel,
)
from committee.engine.runtime.arrays import Codes, Floats, Integers, Record
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import as_int32, device_function, inline, signed, unsigned
from committee.engine.runtime.matrix import Matrix, read_column
from committee.engine.runtime.simd import broadcast, load, store, where
from committee.engine.runtime.vector_type import LANES

FIELDS_PER_LANE = 64 // LEAF_BITS
FIELDS_PER_VECTOR = LANES * FIELDS_PER_LANE

_MAX_COMPARED_THRESHOLDS = 48  # With more in a feature, binning is quicker than comparing.
_THRESHOLDS_PER_PASS = 4

# Row `r` is in lane `r & _LANE_MASK` of the vector of rows with number `r >> _LANE_SHIFT`.
_LANE_SHIFT = 3
_LANE_MASK = LANES - 1

# For each vector of eight rows, the bit that they have in their lanes.
_VECTORS = np.arange(BLOCK_ROWS // LANES, dtype=np.int64)
_ROW_BITS = 1 << (LEAF_BITS * (_VECTORS % FIELDS_PER_LANE) + _VECTORS // FIELDS_PER_LANE)


class ConditionWorkspace(NamedTuple):
    """The conditions' bitmasks for one block of rows, and scratch space to compute them."""

    bitmasks: Integers  # Shape (n_bitmasks * LANES,).
    bitmask_of: Codes  # Shape (n_conditions,): the number of each condition's bitmask.
    feature_values: Floats  # Shape (BLOCK_ROWS,): the values of one feature.
    codes: Codes  # Shape (BLOCK_ROWS,): each row's bin code, or the bitmask to mark it in.


@inline
def field_of(row: int) -> int:
    """The position of a row's field, in consecutive vectors of 16-bit fields."""
    first_in_lane = (row & -FIELDS_PER_VECTOR) + FIELDS_PER_LANE * (row & _LANE_MASK)
    return first_in_lane + ((row >> _LANE_SHIFT) & (FIELDS_PER_LANE - 1))


@device_function
def evaluate_conditions(
    model: BitvectorModel,
    matrix: Matrix,
    first_row: int,
    n_rows: int,
    workspace: ConditionWorkspace,
) -> None:
    """Fill the workspace's `bitmasks` and `bitmask_of`, for `n_rows` rows from `first_row` on."""
    values = workspace.feature_values[:n_rows]
    clear(workspace.bitmasks, 0, LANES)
    for feature in model.categorical_features:
        read_column(matrix, feature.column, first_row, values)
        _evaluate_sets(model, feature, n_rows, workspace)
    for index, feature in enumerate(model.numeric_features):
        read_column(matrix, feature.column, first_row, values)
        if feature.n_conditions <= _MAX_COMPARED_THRESHOLDS:
            first_edge = model.mapper.columns[index].first_edge
            thresholds = model.mapper.edges[first_edge:][: feature.n_conditions]
            _evaluate_by_comparison(thresholds, feature, n_rows, workspace)
        else:
            transform(model.mapper, index, values, workspace.codes)
            _evaluate_by_bin(feature, n_rows, workspace)


@inline
def _mark_rows(bitmask_of_row: Codes, bitmasks: Integers) -> None:
    """Set each row's bit in the bitmask that is given for it."""
    for row in range(len(bitmask_of_row)):
        offset = unsigned(bitmask_of_row[row] * LANES + (row & _LANE_MASK))
        bitmasks[offset] |= load_item(_ROW_BITS, row >> _LANE_SHIFT)


@inline
def _evaluate_sets(
    model: BitvectorModel, feature: Record, n_rows: int, workspace: ConditionWorkspace
) -> None:
    """Make a bitmask for each category, and then their union for each set."""
    bitmasks = workspace.bitmasks
    values = workspace.feature_values
    codes = workspace.codes
    n_categories = feature.n_categories
    first_category = feature.first_bitmask + 1
    first_set = first_category + n_categories
    clear(bitmasks, feature.first_bitmask * LANES, first_set * LANES)
    for row in range(n_rows):
        # Missing values, and categories above those of the sets, go to the feature's first bitmask.
        category = as_int32(values[row] if 0 <= values[row] < n_categories else -1.0)
        codes[row] = first_category + category
    _mark_rows(codes[:n_rows], bitmasks)
    for index in range(feature.n_conditions):
        condition = feature.first_condition + index
        rows = broadcast(0)
        for code in model.categories[
            model.set_offsets[condition] : model.set_offsets[condition + 1]
        ]:
            rows |= load(bitmasks, (first_category + code) * LANES)
        store(bitmasks, (first_set + index) * LANES, rows)
        workspace.bitmask_of[condition] = first_set + index


@inline
def _evaluate_by_comparison(
    thresholds: Floats, feature: Record, n_rows: int, workspace: ConditionWorkspace
) -> None:
    """Compare every row with every threshold, four thresholds in one pass over the rows."""
    bitmasks = workspace.bitmasks
    values = workspace.feature_values
    missing = broadcast(0)
    for row in range(0, n_rows, LANES):
        is_present = load(values, row) == load(values, row)
        missing |= where(is_present, 0, load_item(_ROW_BITS, row >> _LANE_SHIFT))
    store(bitmasks, feature.first_bitmask * LANES, missing)
    last = len(thresholds) - 1
    for index in range(0, len(thresholds), _THRESHOLDS_PER_PASS):
        threshold_0 = thresholds[index]
        threshold_1 = thresholds[min(index + 1, last)]
        threshold_2 = thresholds[min(index + 2, last)]
        threshold_3 = thresholds[min(index + 3, last)]
        rows_0 = rows_1 = rows_2 = rows_3 = broadcast(0)
        for row in range(0, n_rows, LANES):
            value = load(values, row)
            bit = load_item(_ROW_BITS, row >> _LANE_SHIFT)
            rows_0 = where(value > threshold_0, rows_0 | bit, rows_0)
            rows_1 = where(value > threshold_1, rows_1 | bit, rows_1)
            rows_2 = where(value > threshold_2, rows_2 | bit, rows_2)
            rows_3 = where(value > threshold_3, rows_3 | bit, rows_3)
        for offset, rows in enumerate((rows_0, rows_1, rows_2, rows_3)):
            store(bitmasks, (feature.first_bitmask + 1 + index + offset) * LANES, rows)
    bitmask_of = workspace.bitmask_of[feature.first_condition + FIRST_THRESHOLD :]
    for index in range(len(thresholds)):
        bitmask_of[index] = feature.first_bitmask + 1 + index


@inline
def _evaluate_by_bin(feature: Record, n_rows: int, workspace: ConditionWorkspace) -> None:
    """Give each bin code that occurs a bitmask, of the rows with that code or a higher one.

    A code that does not occur shares the bitmask of the next one that does, or an empty one.
    """
    bitmasks = workspace.bitmasks
    codes = workspace.codes[:n_rows]
    n_codes = FIRST_THRESHOLD + feature.n_conditions
    bitmask_of = workspace.bitmask_of[feature.first_condition :][:n_codes]

    # At first `bitmask_of` only flags the codes that occur. Missing values always get a bitmask.
    for code in range(len(bitmask_of)):
        bitmask_of[code] = 0
    bitmask_of[0] = 1
    for code in codes:
        bitmask_of[code] = 1
    first = last = feature.first_bitmask
    for code in range(len(bitmask_of)):
        occurs = signed(bitmask_of[code])
        bitmask_of[code] = last
        last += occurs

    clear(bitmasks, first * LANES, (last + 1) * LANES)
    for row in range(n_rows):
        codes[row] = bitmask_of[codes[row]]
    _mark_rows(codes, bitmasks)
    rows = broadcast(0)
    for bitmask in range(last - 1, first, -1):
        rows |= load(bitmasks, bitmask * LANES)
        store(bitmasks, bitmask * LANES, rows)
