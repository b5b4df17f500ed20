"""Make lists of rows, and partition them between the two children of a split.

A partition is stable and has no branches. Left rows are compacted in place, and right rows go to a
`scratch` array, from which they are copied back behind the left ones.
"""

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import load_item, popcount
from committee.engine.runtime.jit import device_function, inline, unsigned
from committee.engine.runtime.simd import (
    broadcast,
    copy_permuted,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    where,
)
from committee.engine.runtime.vector_type import ALL_LANES, LANES

NO_CODE = 0xFFFFFFFF

# For each bitmask, the permutation that puts the marked lanes first and keeps their order.
_IS_MARKED = (np.arange(1 << LANES)[:, None] >> np.arange(LANES)) & 1 == 1
_MARKED_FIRST = np.argsort(~_IS_MARKED, kind="stable").astype(np.uint32)


def order_by_class(labels: NDArray[np.int32], n_classes: int) -> Codes:
    """The rows, sorted by class and ascending within each class."""
    narrow = labels.astype(np.min_scalar_type(n_classes))  # NumPy sorts these in linear time.
    return np.argsort(narrow, kind="stable").astype(np.uint32)


@device_function
def list_weighted_rows(order: Codes, weight: NDArray[np.number], rows: Codes) -> int:
    """Copy the rows of `order` that have a positive weight, and return how many there are.

    `rows` needs one spare item.
    """
    count = 0
    for row in order:
        rows[unsigned(count)] = row
        count += weight[row] > 0
    return count


@inline
def pad_codes(codes: Codes, count: int) -> None:
    """Repeat the first code after the last, so that the final vector holds no stale code."""
    store(codes, count, broadcast(codes[0]))


@inline
def route_by_threshold(
    codes: Codes, count: int, threshold: int, missing_right: int, goes_right: Codes
) -> tuple[int, int]:
    """Set `goes_right` to 0 or 1 for each of the padded codes.

    Returns the highest code on the left, or 0, and the lowest code on the right, or NO_CODE.
    """
    last_left = broadcast(0)
    first_right = broadcast(NO_CODE)
    for start in range(0, count, LANES):
        code = load(codes, start)
        last_left = maximum(last_left, where(code <= threshold, code, 0))
        first_right = minimum(first_right, where(code > threshold, code, NO_CODE))
        store(goes_right, start, where(code == 0, missing_right, where(code > threshold, 1, 0)))
    return reduce_max(last_left), reduce_min(first_right)


@inline
def partition(rows: Codes, goes_right: Codes, scratch: Codes) -> int:
    """Move the rows whose item of `goes_right` is 1 to the end, and count the others."""
    n_right = 0
    vector_stop = len(rows) & -LANES
    for start in range(0, vector_stop, LANES):
        mask = to_bitmask(load(goes_right, start) != 0)
        n_right = _partition_vector(rows, start, mask, n_right, scratch)
    for index in range(vector_stop, len(rows)):
        n_right = _partition_row(rows, index, load_item(goes_right, index), n_right, scratch)
    return _append_right_rows(rows, n_right, scratch)


@inline
def partition_by_code(
    rows: Codes, codes: NDArray[np.unsignedinteger], sides: NDArray[np.uint8], scratch: Codes
) -> int:
    """As `partition`, where a row goes right if `sides[codes[row]]` is 1."""
    n_right = 0
    vector_stop = len(rows) & -LANES
    for start in range(0, vector_stop, LANES):
        mask = 0
        for lane in range(LANES - 1, -1, -1):
            mask = 2 * mask + sides[codes[load_item(rows, start + lane)]]
        n_right = _partition_vector(rows, start, mask, n_right, scratch)
    for index in range(vector_stop, len(rows)):
        side = sides[codes[load_item(rows, index)]]
        n_right = _partition_row(rows, index, side, n_right, scratch)
    return _append_right_rows(rows, n_right, scratch)


@inline
def copy_marked(rows: Codes, start: int, mask: int, target: Codes, offset: int) -> None:
    """Of the eight rows from `start` on, copy those whose bit is set to `target[offset:]`.

    All eight items of the target are overwritten.
    """
    copy_permuted(rows, start, _MARKED_FIRST, mask, target, offset)


@inline
def _partition_vector(rows: Codes, start: int, mask: int, n_right: int, scratch: Codes) -> int:
    """Partition eight rows, and return the new number of right rows."""
    copy_marked(rows, start, mask, scratch, n_right)
    copy_marked(rows, start, mask ^ ALL_LANES, rows, start - n_right)
    return n_right + popcount(mask)


@inline
def _partition_row(rows: Codes, index: int, side: int, n_right: int, scratch: Codes) -> int:
    """Write the row to both sides. Only its own side advances, so the other overwrites it."""
    row = load_item(rows, index)
    rows[unsigned(index - n_right)] = row
    scratch[unsigned(n_right)] = row
    return n_right + side


@inline
def _append_right_rows(rows: Codes, n_right: int, scratch: Codes) -> int:
    """Copy the right rows behind the left ones, and return the number of left rows."""
    n_left = len(rows) - n_right
    vector_stop = n_right & -LANES
    for start in range(0, vector_stop, LANES):
        store(rows, n_left + start, load(scratch, start))
    for index in range(vector_stop, n_right):
        rows[unsigned(n_left + index)] = load_item(scratch, index)
    return n_left
