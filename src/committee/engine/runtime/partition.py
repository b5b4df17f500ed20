"""Make and divide lists of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import count_ones, item
from committee.engine.runtime.jit import device_function, inline, unsigned
from committee.engine.runtime.simd import (
    LANES,
    copy_picked,
    larger,
    largest,
    load,
    smaller,
    smallest,
    spread,
    store,
    truth_bits,
    where,
)

NO_CODE = 0xFFFFFFFF
# For each byte of marks, the marked lanes in order and then the others.
_MARKED_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(
    np.uint32
)


def order_by_class(labels: NDArray[np.int32], n_classes: int) -> Codes:
    """Rows by class, then ascending. NumPy sorts narrow integers in linear time."""
    return np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable").astype(np.uint32)


@device_function
def list_weighted(order: Codes, weight: Any, rows: Codes) -> int:
    """Copy the rows that have weight, and return how many. `rows` needs one spare item."""
    count = 0
    for row in order:
        rows[unsigned(count)] = row
        count += weight[row] > 0
    return count


@inline
def pad(codes: Codes, count: int) -> None:
    """Repeat the first code after the last, so that whole vectors hold nothing foreign."""
    store(codes, count, spread(codes[0]))


@inline
def route_by_cut(
    codes: Codes, count: int, cut: int, missing_right: int, rightward: Codes
) -> tuple[int, int]:
    """Mark the padded codes that go right. Returns the nearest on each side, or NO_CODE."""
    last_left, first_right = spread(0), spread(NO_CODE)
    for first in range(0, count, LANES):
        own = load(codes, first)
        last_left = larger(last_left, where(own <= cut, own, 0))
        first_right = smaller(first_right, where(own > cut, own, NO_CODE))
        store(rightward, first, where(own == 0, missing_right, where(own > cut, 1, 0)))
    return largest(last_left), smallest(first_right)


@inline
def partition(rows: Codes, rightward: Codes, spill: Codes) -> int:
    """Put the marked rows last, in their order, and return how many are left of them."""
    n_right, whole = 0, len(rows) & -LANES
    for first in range(0, whole, LANES):
        n_right = _deal_eight(rows, first, truth_bits(load(rightward, first) != 0), n_right, spill)
    for index in range(whole, len(rows)):
        n_right = _deal_one(rows, index, item(rightward, index), n_right, spill)
    return _gather_spilled(rows, n_right, spill)


@inline
def partition_by_code(rows: Codes, codes: Any, sides: Any, spill: Codes) -> int:
    """As `partition`, where a row's mark is `sides[codes[row]]`."""
    n_right, whole = 0, len(rows) & -LANES
    for first in range(0, whole, LANES):
        marks = 0
        for lane in range(LANES - 1, -1, -1):
            marks = 2 * marks + sides[codes[item(rows, first + lane)]]
        n_right = _deal_eight(rows, first, marks, n_right, spill)
    for index in range(whole, len(rows)):
        n_right = _deal_one(rows, index, sides[codes[item(rows, index)]], n_right, spill)
    return _gather_spilled(rows, n_right, spill)


@inline
def copy_marked(rows: Codes, first: int, marks: int, target: Codes, place: int) -> None:
    """Copy those of eight rows whose bit is set. All eight places are overwritten."""
    copy_picked(rows, first, _MARKED_FIRST, marks, target, place)


@inline
def _deal_eight(rows: Codes, first: int, marks: int, n_right: int, spill: Codes) -> int:
    """Rows are written to both sides and each side advances by its own, so there is no branch."""
    copy_marked(rows, first, marks, spill, n_right)
    copy_marked(rows, first, marks ^ 255, rows, first - n_right)
    return n_right + count_ones(marks)


@inline
def _deal_one(rows: Codes, index: int, mark: int, n_right: int, spill: Codes) -> int:
    rows[unsigned(index - n_right)] = spill[unsigned(n_right)] = item(rows, index)
    return n_right + mark


@inline
def _gather_spilled(rows: Codes, n_right: int, spill: Codes) -> int:
    n_left = len(rows) - n_right
    for first in range(0, n_right & -LANES, LANES):
        store(rows, n_left + first, load(spill, first))
    for index in range(n_right & -LANES, n_right):
        rows[unsigned(n_left + index)] = item(spill, index)
    return n_left
