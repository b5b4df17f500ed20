"""Shapley values of any game: from all coalitions, or from some orders of joining."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from committee.core.parameters import draw_seeds
from committee.engine.runtime.arrays import Floats, Indices

_CELLS = 1 << 21  # asked of a model, or kept, at a time
_MOST_CASES = 1 << 16


@dataclass(frozen=True, eq=False)
class AllCoalitions:
    """A coalition's number has a bit for each player in it."""

    n_players: int

    def __len__(self) -> int:
        return 1 << self.n_players

    def present(self, coalitions: Indices) -> NDArray[np.bool_]:
        return coalitions[:, None] >> np.arange(self.n_players) & 1 == 1

    def divide(self, worths: Floats) -> tuple[Floats, Floats]:
        """From rows by coalitions by outputs, the players' values and the worth of nobody."""
        present = self.present(np.arange(len(self)))
        n_others = present.sum(axis=1, keepdims=True) - present
        credit = np.where(present, 1, -1) / (self.n_players * comb(self.n_players - 1, n_others))
        return credit.T @ (worths - worths[:, :1]), worths[:, 0]


@dataclass(frozen=True, eq=False)
class Orders:
    """Each order's coalitions in turn, from nobody to all. Its gains add up to the whole."""

    orders: Indices

    @classmethod
    def drawn(cls, n_players: int, n_pairs: int, random_state: Any) -> "Orders":
        """Each order is followed by its reverse, which makes effects of pairs of players exact."""
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        forward = rng.permuted(np.tile(np.arange(n_players), (n_pairs, 1)), axis=1)
        return cls(np.hstack([forward, forward[:, ::-1]]).reshape(-1, n_players))

    @property
    def n_players(self) -> int:
        return self.orders.shape[1]

    @cached_property
    def _turns(self) -> Indices:
        return np.argsort(self.orders, axis=1)

    def __len__(self) -> int:
        return len(self.orders) * (self.n_players + 1)

    def pair_of(self, coalitions: Indices) -> Indices:
        return coalitions // (2 * (self.n_players + 1))

    def present(self, coalitions: Indices) -> NDArray[np.bool_]:
        order, n_present = np.divmod(coalitions, self.n_players + 1)
        return self._turns[order] < n_present[:, None]

    def divide(self, worths: Floats) -> tuple[Floats, Floats]:
        steps = worths.reshape(len(worths), len(self.orders), self.n_players + 1, -1)
        gains = np.take_along_axis(np.diff(steps, axis=2), self._turns[None, :, :, None], axis=2)
        return gains.mean(axis=1), steps[:, :, 0].mean(axis=1)


def shapley_values(
    worth: Callable[[Indices, Indices], Floats],
    coalitions: AllCoalitions | Orders,
    n_rows: int,
    n_cells: int,
) -> tuple[Floats, Floats]:
    """Rows by players by outputs, and each row's worth of nobody.

    `worth` takes cases, each a row and a coalition, and needs about `n_cells` of memory for each.
    """
    n_cases = min(_MOST_CASES, max(1, _CELLS // n_cells))
    n_together, divided = max(1, n_cases // len(coalitions)), []
    for first in range(0, n_rows, n_together):
        cases = np.arange(
            first * len(coalitions), min(first + n_together, n_rows) * len(coalitions)
        )
        batches = np.split(cases, range(n_cases, len(cases), n_cases))
        worths = np.vstack([worth(*np.divmod(batch, len(coalitions))) for batch in batches])
        divided.append(coalitions.divide(worths.reshape(-1, len(coalitions), worths.shape[1])))
    values, bases = zip(*divided, strict=True)
    return np.concatenate(values), np.concatenate(bases)
