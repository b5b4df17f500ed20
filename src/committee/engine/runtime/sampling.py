"""Draw rows with replacement, as counts, in time linear in the rows and the draws."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import inline, kernel
from committee.engine.runtime.random import mix, uniform

Counts = NDArray[np.int32]


class BootstrapSampler:
    """`n_items` to draw from, in proportion to `chances` or else all alike.

    >>> BootstrapSampler(3, np.array([1.0, 0.0, 3.0])).draw(100_000, seed=0).round(-3).tolist()
    [25000, 0, 75000]
    """

    def __init__(self, n_items: int, chances: Floats | None = None) -> None:
        if n_items < 1 or not (chances is None or _are_chances(chances, n_items)):
            raise ValueError("Rows can be drawn only by finite, non-negative weights, one a row.")
        self._n_items = n_items
        size = 0 if chances is None else n_items
        self._ends, self._guide = np.empty(size), np.zeros(size + 2, np.int32)
        if chances is not None:
            _lay_out(chances / chances.max(), self._ends, self._guide)

    def draw(self, size: int, seed: int) -> Counts:
        """How often each item comes up in `size` draws."""
        return self.draw_many(size, np.array([seed]))[0]

    def draw_many(self, size: int, seeds: NDArray[np.integer]) -> Counts:
        """A row of counts for each seed."""
        counts = np.zeros((len(seeds), self._n_items), np.int32)
        _draw_many(seeds.astype(np.int64), int(size), self._ends, self._guide, counts)
        return counts


def _are_chances(chances: Floats, n_items: int) -> bool:
    return chances.shape == (n_items,) and bool(chances.min() >= 0 and 0 < chances.max() < np.inf)


@kernel
def _lay_out(chances: Floats, ends: Floats, guide: Counts) -> None:
    """Lay the items end to end, and count those that end before each of some equal slices.

    A search for a point then starts an item or two from its answer (Chen and Asau's method).
    """
    length = 0.0
    for item in range(len(chances)):
        length += chances[item]
        ends[item] = length
    scale = len(ends) / length
    for end in ends:
        guide[np.uint64(int(end * scale) + 1)] += 1
    before = 0
    for part in range(len(guide)):
        before += guide[part]
        guide[part] = before


@kernel
def _draw_many(
    seeds: NDArray[np.int64], size: int, ends: Floats, guide: Counts, counts: Counts
) -> None:
    for index, seed in enumerate(seeds):
        _draw(seed, size, ends, guide, counts[index])


@inline
def _draw(seed: int, size: int, ends: Floats, guide: Counts, counts: Counts) -> None:
    length = ends[-1] if len(ends) else float(len(counts))
    scale = len(counts) / length
    key = mix(seed, -2)  # unrelated to what the member makes of the same seed
    for turn in range(size):
        point = uniform(key, turn) * length
        item = np.uint32(int(point * scale))
        if len(ends):
            item = np.uint32(guide[item])
            for _ in range(2):  # Nearly always enough, and no branch to mispredict.
                item = np.uint32(item + (ends[item] <= point))
            while ends[item] <= point:
                item = np.uint32(item + 1)
        counts[item] += 1


@kernel
def add_out_of_bag(counts: Counts, outputs: Floats, total: Floats, n_added: Counts) -> None:
    """Add one row of `outputs` to each row of `total` that was drawn 0 times, and count it."""
    position = 0
    for row in range(len(counts)):
        if counts[row] == 0 and position < len(outputs):
            for column in range(total.shape[1]):
                total[row, column] += outputs[position, column]
            n_added[row] += 1
            position += 1
