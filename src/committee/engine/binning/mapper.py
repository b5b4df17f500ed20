"""Numbers to codes: 0 for NaN, otherwise one more than the count of a column's edges below.

An even grid over each column's range says which edges a value can lie among, so that most columns
need one comparison a value, not a whole binary search.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.intrinsics import bit_length
from committee.engine.runtime.jit import as_code, as_int32, device_function, inline, kernel, signed

_SLOTS_PER_EDGE, _MANY_SLOTS = 8, 4096  # Long rulers get a slot an edge.
_RULER = np.dtype(
    [
        ("origin", "f8"),
        ("slots_per_unit", "f8"),
        ("first_slot", "i8"),
        ("n_slots", "i8"),
        ("first_edge", "i8"),
        ("n_edges", "i8"),
        ("first_step", "i8"),  # of the binary search that follows the grid
    ]
)


class Rulers(NamedTuple):
    """One ruler a column. Values beyond a ruler's last edge get that edge's code."""

    columns: NDArray[Any]
    edges: NDArray[np.float64]  # ascending within a column, which has at least one
    slots: NDArray[np.uint32]  # edges that lie in earlier slots

    @classmethod
    def of(cls, edges: NDArray[np.float64], n_edges: NDArray[np.int64]) -> "Rulers":
        columns = np.zeros(len(n_edges), _RULER)
        n_slots = np.minimum(_SLOTS_PER_EDGE * n_edges, np.maximum(n_edges, _MANY_SLOTS))
        columns["n_edges"], columns["first_edge"] = n_edges, np.cumsum(n_edges) - n_edges
        columns["n_slots"], columns["first_slot"] = n_slots, np.cumsum(n_slots) - n_slots
        rulers = cls(columns, edges, np.zeros(n_slots.sum(), np.uint32))
        _draw_grids(rulers)
        return rulers


@inline
def _slot(origin: float, slots_per_unit: float, last_slot: float, value: float) -> int:
    place = (value - origin) * slots_per_unit
    place = place if place > 0 else 0.0
    return as_int32(place if place < last_slot else last_slot)


@kernel
def _draw_grids(rulers: Rulers) -> None:
    for ruler in rulers.columns:
        edges = rulers.edges[ruler.first_edge :][: ruler.n_edges]
        slots = rulers.slots[ruler.first_slot :][: ruler.n_slots]
        # The outermost edges are left out of the range: they may be infinite, or far outliers.
        low, high = edges[min(1, len(edges) - 1)], edges[max(0, len(edges) - 2)]
        ruler.origin, ruler.slots_per_unit = low, 1.0
        if low < high and 0 < (len(slots) - 4) / (high - low) < np.inf:
            ruler.slots_per_unit = (len(slots) - 4) / (high - low)
            ruler.origin = low - 2 / ruler.slots_per_unit
        for edge in edges[:-1]:
            slots[_slot(ruler.origin, ruler.slots_per_unit, len(slots) - 1.0, edge)] += 1
        before, crowd = 0, 0
        for slot in range(len(slots)):
            inside = signed(slots[slot])
            slots[slot], before, crowd = before, before + inside, max(crowd, inside)
        ruler.first_step = (1 << bit_length(crowd)) >> 1


@device_function
def measure(rulers: Rulers, column: int, values: Any, codes: NDArray[np.uint32]) -> None:
    """Write each value's code. One pass a step keeps many searches in flight."""
    ruler = rulers.columns[column]
    edges, slots = rulers.edges[ruler.first_edge :], rulers.slots[ruler.first_slot :]
    origin, slots_per_unit, last_slot = ruler.origin, ruler.slots_per_unit, ruler.n_slots - 1.0
    last_edge = as_code(ruler.n_edges - 1)
    for index in range(len(values)):
        codes[index] = _slot(origin, slots_per_unit, last_slot, values[index])
    for index in range(len(values)):
        codes[index] = slots[codes[index]]
    stride = as_code(ruler.first_step)
    while stride:
        for index in range(len(values)):
            probe = min(as_code(codes[index] + stride - 1), last_edge)
            codes[index] += stride * (values[index] > edges[probe])
        stride = as_code(stride >> 1)
    for index in range(len(values)):
        codes[index] = (min(codes[index], last_edge) + 1) * (values[index] == values[index])
