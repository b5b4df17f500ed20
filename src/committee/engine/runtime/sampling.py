"""Draw rows with replacement, as counts, in time linear in the rows and the draws."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.jit import inline, kernel
from committee.engine.runtime.random import mix_key, uniform

Counts = NDArray[np.int32]

# A member derives its own keys from the same seed, but never with this counter.
_BOOTSTRAP_COUNTER = -2


class BootstrapSampler:
    """Draws from `n_items` items, in proportion to the weights `chances` or else uniformly.

    >>> BootstrapSampler(3, np.array([1.0, 0.0, 3.0])).draw(100_000, seed=0).round(-3).tolist()
    [25000, 0, 75000]
    """

    def __init__(self, n_items: int, chances: Floats | None = None) -> None:
        if n_items < 1 or (chances is not None and not _are_valid_weights(chances, n_items)):
            raise ValueError("Rows can be drawn only by finite, non-negative weights, one a row.")
        self._n_items = n_items
        n_weights = 0 if chances is None else n_items
        self._cumulative = np.empty(n_weights)
        self._guide = np.zeros(n_weights + 2, np.int32)
        if chances is not None:
            _build_guide_table(chances / chances.max(), self._cumulative, self._guide)

    def draw(self, size: int, seed: int) -> Counts:
        """How often each item comes up in `size` draws."""
        return self.draw_many(size, np.array([seed]))[0]

    def draw_many(self, size: int, seeds: NDArray[np.integer]) -> Counts:
        """As `draw`, with a row of counts for each seed."""
        counts = np.zeros((len(seeds), self._n_items), np.int32)
        _draw_many(seeds.astype(np.int64), int(size), self._cumulative, self._guide, counts)
        return counts


def _are_valid_weights(weights: Floats, n_items: int) -> bool:
    return weights.shape == (n_items,) and bool(weights.min() >= 0 and 0 < weights.max() < np.inf)


@kernel
def _build_guide_table(weights: Floats, cumulative: Floats, guide: Counts) -> None:
    """Fill `cumulative` with the running sum of the weights, and `guide` with an index into it.

    The total weight is divided into equal intervals, and `guide` counts the items that end before
    each. A search then starts an item or two from its result (Chen and Asau's method).
    """
    total = 0.0
    for item in range(len(weights)):
        total += weights[item]
        cumulative[item] = total
    scale = len(cumulative) / total
    for end in cumulative:
        guide[np.uint64(int(end * scale) + 1)] += 1
    n_before = 0
    for interval in range(len(guide)):
        n_before += guide[interval]
        guide[interval] = n_before


@kernel
def _draw_many(
    seeds: Integers, size: int, cumulative: Floats, guide: Counts, counts: Counts
) -> None:
    for index, seed in enumerate(seeds):
        _draw(seed, size, cumulative, guide, counts[index])


@inline
def _draw(seed: int, size: int, cumulative: Floats, guide: Counts, counts: Counts) -> None:
    """Add `size` draws to `counts`. They are uniform if `cumulative` is empty."""
    total = cumulative[-1] if len(cumulative) else float(len(counts))
    scale = len(counts) / total
    key = mix_key(seed, _BOOTSTRAP_COUNTER)
    for draw in range(size):
        point = uniform(key, draw) * total
        item = np.uint32(int(point * scale))
        if len(cumulative):
            item = np.uint32(guide[item])
            for _ in range(2):  # Two steps are nearly always enough, and they need no branch.
                item = np.uint32(item + (cumulative[item] <= point))
            while cumulative[item] <= point:
                item = np.uint32(item + 1)
        counts[item] += 1


@kernel
def add_out_of_bag(counts: Counts, outputs: Floats, total: Floats, n_added: Counts) -> None:
    """Add a member's outputs to `total` at the rows that it did not draw, and count them.

    `outputs` has a row for each zero in `counts`, in order.
    """
    position = 0
    for row in range(len(counts)):
        if counts[row] == 0 and position < len(outputs):
            for column in range(total.shape[1]):
                total[row, column] += outputs[position, column]
            n_added[row] += 1
            position += 1
