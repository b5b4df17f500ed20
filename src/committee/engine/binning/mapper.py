"""Map numbers to bin codes: 0 for NaN, otherwise 1 plus the count of the column's edges below.

An even grid of *slots* covers each column's range, and says which edges a value can lie among. So
most columns need one comparison for each value, not a whole binary search.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats, Integers, Records
from committee.engine.runtime.intrinsics import bit_length
from committee.engine.runtime.jit import (
    as_int32,
    as_uint32,
    device_function,
    inline,
    kernel,
    signed,
)

_SLOTS_PER_EDGE = 8
_MAX_SLOTS = 4096  # A column with more edges than this gets one slot for each edge.
_MARGIN_SLOTS = 2  # A grid has so many at each end, beyond the range that it covers.
_GRID = np.dtype(
    [
        ("origin", "f8"),
        ("slots_per_unit", "f8"),
        ("first_slot", "i8"),
        ("n_slots", "i8"),
        ("first_edge", "i8"),
        ("n_edges", "i8"),
        ("first_step", "i8"),  # The first step of the binary search among one slot's edges.
    ]
)


class BinMapper(NamedTuple):
    """The edges of all columns, with their grids. A value above the last edge gets its code."""

    columns: Records  # One _GRID for each.
    edges: Floats  # They ascend within a column, and each column has at least one.
    slots: Codes  # For each slot, the number of its column's edges that lie in earlier slots.

    @classmethod
    def from_edges(cls, edges: Floats, n_edges: Integers) -> Self:
        """Make a mapper from the concatenated edges and each column's number of them."""
        n_slots = np.minimum(_SLOTS_PER_EDGE * n_edges, np.maximum(n_edges, _MAX_SLOTS))
        columns = np.zeros(len(n_edges), _GRID)
        columns["n_edges"] = n_edges
        columns["first_edge"] = np.cumsum(n_edges) - n_edges
        columns["n_slots"] = n_slots
        columns["first_slot"] = np.cumsum(n_slots) - n_slots
        mapper = cls(columns, edges, np.zeros(n_slots.sum(), np.uint32))
        _build_grids(mapper)
        return mapper


@inline
def _slot_of(origin: float, slots_per_unit: float, last_slot: float, value: float) -> int:
    """The slot of a value, clipped to the grid. NaN gets slot 0."""
    position = (value - origin) * slots_per_unit
    position = position if position > 0 else 0.0
    return as_int32(position if position < last_slot else last_slot)


@kernel
def _build_grids(mapper: BinMapper) -> None:
    for grid in mapper.columns:
        edges = mapper.edges[grid.first_edge :][: grid.n_edges]
        slots = mapper.slots[grid.first_slot :][: grid.n_slots]
        # The outermost edges are left out of the range: they may be infinite, or far outliers.
        low = edges[min(1, len(edges) - 1)]
        high = edges[max(0, len(edges) - 2)]
        n_inner_slots = len(slots) - 2 * _MARGIN_SLOTS
        grid.origin = low
        grid.slots_per_unit = 1.0
        if low < high and 0 < n_inner_slots / (high - low) < np.inf:
            grid.slots_per_unit = n_inner_slots / (high - low)
            grid.origin = low - _MARGIN_SLOTS / grid.slots_per_unit
        for edge in edges[:-1]:
            slots[_slot_of(grid.origin, grid.slots_per_unit, len(slots) - 1.0, edge)] += 1
        n_before = 0
        max_in_slot = 0
        for slot in range(len(slots)):
            n_in_slot = signed(slots[slot])
            slots[slot] = n_before
            n_before += n_in_slot
            max_in_slot = max(max_in_slot, n_in_slot)
        grid.first_step = (1 << bit_length(max_in_slot)) >> 1


@device_function
def transform(mapper: BinMapper, column: int, values: NDArray[np.floating], codes: Codes) -> None:
    """Write the code of each of a column's values.

    Each step is a pass over all the values, so that the processor overlaps many searches.
    """
    grid = mapper.columns[column]
    edges = mapper.edges[grid.first_edge :]
    slots = mapper.slots[grid.first_slot :]
    origin = grid.origin
    slots_per_unit = grid.slots_per_unit
    last_slot = grid.n_slots - 1.0
    last_edge = as_uint32(grid.n_edges - 1)
    for index in range(len(values)):
        codes[index] = _slot_of(origin, slots_per_unit, last_slot, values[index])
    for index in range(len(values)):
        codes[index] = slots[codes[index]]
    step = as_uint32(grid.first_step)
    while step:
        for index in range(len(values)):
            probe = min(as_uint32(codes[index] + step - 1), last_edge)
            codes[index] += step * (values[index] > edges[probe])
        step = as_uint32(step >> 1)
    for index in range(len(values)):
        is_present = values[index] == values[index]
        codes[index] = (min(codes[index], last_edge) + 1) * is_present
