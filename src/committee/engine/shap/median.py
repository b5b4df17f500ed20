"""Each member's effect on a weighted median, as members leave it in given orders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.threads import map_in_order, row_ranges


def median_effects(
    said: Floats, weights: Floats, medians: Floats, orders: NDArray[np.intp], n_threads: int
) -> Floats:
    """Rows by members: the mean fall in the median as a member leaves. That of no member is 0."""
    n_rows, n_members = said.shape
    if weights.shape != (n_members,):
        raise ValueError("The model is damaged: its members do not match their weights.")
    effects, orders = np.empty(said.shape), np.ascontiguousarray(orders, np.int64)

    def explain(bounds: tuple[int, int]) -> None:
        rows = slice(*bounds)
        rising = np.argsort(said[rows], axis=1)
        ranks = np.ascontiguousarray(np.argsort(rising, axis=1))
        values = np.ascontiguousarray(np.take_along_axis(said[rows], rising, axis=1))
        links, sums = np.empty((2, n_members + 2), np.int64), np.zeros(ranks.shape)
        sorted_weights = np.ascontiguousarray(weights[rising])
        _add_effects(values, sorted_weights, ranks, medians[rows].copy(), orders, links, sums)
        effects[rows] = sums / len(orders)

    tasks = row_ranges(n_rows, 3 * orders.size, n_threads)
    list(map_in_order(explain, tasks, min(n_threads, len(tasks))))
    return effects


@kernel
def _add_effects(
    values: Floats, weights: Floats, ranks: Any, medians: Floats, orders: Any, links: Any, sums: Any
) -> None:
    """Those who remain are a linked list in rising order, along which the median moves a little."""
    n_members, before, after = values.shape[1], links[0], links[1]  # Index -1 is a spare cell.
    for row in range(len(values)):
        weight = weights[row]
        for order in orders:
            total = 0.0
            for rank in range(n_members):
                before[rank], after[rank], total = rank - 1, rank + 1, total + weight[rank]
            middle, below, median = 0, 0.0, medians[row]  # below: the weight before the middle
            slack = 1e-13 * total  # or rounding would break ties between equal weights
            for member in order[:-1]:
                rank = ranks[row, member]
                total -= weight[rank]
                below -= weight[rank] * (rank < middle)
                after[before[rank]], before[after[rank]] = after[rank], before[rank]
                if rank == middle and after[rank] < n_members:
                    middle = after[rank]
                elif rank == middle:
                    middle = before[rank]
                    below -= weight[middle]
                while before[middle] >= 0 and below >= total / 2 - slack:
                    middle = before[middle]
                    below -= weight[middle]
                while after[middle] < n_members and below + weight[middle] < total / 2 - slack:
                    middle, below = after[middle], below + weight[middle]
                sums[row, member] += median - values[row, middle]
                median = values[row, middle]
            sums[row, order[-1]] += median
