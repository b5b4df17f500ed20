"""Each member's effect on a weighted median, as the members are removed in given orders."""

import numpy as np

from committee.engine.runtime.arrays import Floats, Indices, Integers
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.threads import map_in_order, row_ranges

_COST_PER_REMOVAL = 3  # This is in the steps that `row_ranges` counts.
_TIE_TOLERANCE = 1e-13  # Without it, rounding would break ties between equal weights.


def median_effects(
    predictions: Floats, weights: Floats, medians: Floats, orders: Indices, n_threads: int
) -> Floats:
    """Shape (n_rows, n_members): how far the median falls when a member is removed, on average.

    `predictions` are the members', in the same shape, and `medians` their weighted medians.
    Each row of `orders` is a permutation of the members. The median of no members counts as 0.
    """
    n_rows, n_members = predictions.shape
    if weights.shape != (n_members,):
        raise ValueError("The model is damaged: its members do not match their weights.")
    effects = np.empty((n_rows, n_members))
    orders = np.ascontiguousarray(orders, np.int64)

    def explain_range(bounds: tuple[int, int]) -> None:
        rows = slice(*bounds)
        own = predictions[rows]
        ascending = np.argsort(own, axis=1)
        sums = np.zeros(own.shape)
        _add_effects(
            values=np.ascontiguousarray(np.take_along_axis(own, ascending, axis=1)),
            weights=np.ascontiguousarray(weights[ascending]),
            ranks=np.ascontiguousarray(np.argsort(ascending, axis=1)),
            medians=medians[rows].copy(),
            orders=orders,
            links=np.empty((2, n_members + 2), np.int64),
            sums=sums,
        )
        effects[rows] = sums / len(orders)

    ranges = row_ranges(n_rows, _COST_PER_REMOVAL * orders.size, n_threads)
    list(map_in_order(explain_range, ranges, min(n_threads, len(ranges))))
    return effects


@kernel
def _add_effects(
    values: Floats,
    weights: Floats,
    ranks: Indices,
    medians: Floats,
    orders: Integers,
    links: Integers,
    sums: Floats,
) -> None:
    """Add each member's effect in each order to `sums`.

    Each row of `values` and `weights` is sorted by value, and `ranks` has each member's position
    there. The remaining members form a doubly linked list, along which a removal moves the median
    only a little. `links` is scratch space for it, with spare items at -1 and at `n_members`.
    """
    n_members = values.shape[1]
    before = links[0]
    after = links[1]
    for row in range(len(values)):
        weight = weights[row]
        for order in orders:
            total = 0.0
            for rank in range(n_members):
                before[rank] = rank - 1
                after[rank] = rank + 1
                total += weight[rank]
            median = medians[row]
            middle = 0  # This is the median's rank, which the first removal finds.
            below = 0.0  # This is the remaining weight before `middle`.
            tolerance = _TIE_TOLERANCE * total
            for member in order[:-1]:
                rank = ranks[row, member]
                total -= weight[rank]
                below -= weight[rank] * (rank < middle)  # A branch here would mispredict.
                lower = before[rank]
                higher = after[rank]
                after[lower] = higher
                before[higher] = lower
                if rank == middle and higher < n_members:
                    middle = higher
                elif rank == middle:
                    middle = lower
                    below -= weight[middle]
                half = total / 2 - tolerance
                while before[middle] >= 0 and below >= half:
                    middle = before[middle]
                    below -= weight[middle]
                while after[middle] < n_members and below + weight[middle] < half:
                    below += weight[middle]
                    middle = after[middle]
                sums[row, member] += median - values[row, middle]
                median = values[row, middle]
            sums[row, order[-1]] += median
