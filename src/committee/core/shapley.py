"""Shapley values of any game: exact from all coalitions, or estimated from permutations.

A coalition is a subset of the players, and its *worth* is what the model predicts with only those
players present. `AllCoalitions` and `Permutations` number the coalitions whose worth they need.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import comb

from committee.core.parameters import draw_seeds
from committee.data.types import (
    RandomStateLike,
)
from committee.engine.runtime.arrays import Floats, Indices, Mask

# These bound the memory of one call of `worth`. A case is one row under one coalition.
_MAX_BATCH_VALUES = 2**21
_MAX_BATCH_CASES = 2**16


@dataclass(frozen=True, eq=False)
class AllCoalitions:
    """Every coalition, for exact values. Its number has a bit set for each player in it."""

    n_players: int

    def __len__(self) -> int:
        return 1 << self.n_players

    def present(self, coalitions: Indices) -> Mask:
        """Coalitions by players: whether each player is in each of these coalitions."""
        return ((coalitions[:, None] >> np.arange(self.n_players)) & 1) == 1

    def attribute(self, worths: Floats) -> tuple[Floats, Floats]:
        """The two results of `shapley_values`, from worths as rows by coalitions by outputs."""
        present = self.present(np.arange(len(self)))
        n_others = present.sum(axis=1, keepdims=True) - present
        signed_weights = np.where(present, 1, -1) / (
            self.n_players * comb(self.n_players - 1, n_others)
        )
        return signed_weights.T @ (worths - worths[:, :1]), worths[:, 0]


@dataclass(frozen=True, eq=False)
class Permutations:
    """Permutations of the players, each giving the coalitions of its first 0, 1, 2... players.

    Along each one, the marginal contributions add up to the full coalition's gain over the empty.
    """

    orders: Indices  # Permutations by players.

    @classmethod
    def drawn(cls, n_players: int, n_pairs: int, random_state: RandomStateLike) -> "Permutations":
        """Random orders, each followed by its reverse, which makes pairwise interactions exact."""
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        forward = rng.permuted(np.tile(np.arange(n_players), (n_pairs, 1)), axis=1)
        return cls(np.hstack([forward, forward[:, ::-1]]).reshape(-1, n_players))

    @property
    def n_players(self) -> int:
        return self.orders.shape[1]

    @cached_property
    def _ranks(self) -> Indices:
        """The place of each player in each order."""
        return np.argsort(self.orders, axis=1)

    def __len__(self) -> int:
        return len(self.orders) * (self.n_players + 1)

    def pair_of(self, coalitions: Indices) -> Indices:
        """The number of the pair, an order and its reverse, that each coalition belongs to."""
        return coalitions // (2 * (self.n_players + 1))

    def present(self, coalitions: Indices) -> Mask:
        """Coalitions by players: whether each player is in each of these coalitions."""
        order, n_present = np.divmod(coalitions, self.n_players + 1)
        return self._ranks[order] < n_present[:, None]

    def attribute(self, worths: Floats) -> tuple[Floats, Floats]:
        """The two results of `shapley_values`, from worths as rows by coalitions by outputs."""
        steps = worths.reshape(len(worths), len(self.orders), self.n_players + 1, -1)
        gains = np.take_along_axis(np.diff(steps, axis=2), self._ranks[None, :, :, None], axis=2)
        return gains.mean(axis=1), steps[:, :, 0].mean(axis=1)


def shapley_values(
    worth: Callable[[Indices, Indices], Floats],
    coalitions: AllCoalitions | Permutations,
    n_rows: int,
    values_per_case: int,
) -> tuple[Floats, Floats]:
    """The values as rows by players by outputs, and the empty coalition's worth for each row.

    `worth` takes a row and a coalition for each case, and holds about `values_per_case` for each.
    """
    n_coalitions = len(coalitions)
    batch_size = min(_MAX_BATCH_CASES, max(1, _MAX_BATCH_VALUES // values_per_case))
    rows_at_once = max(1, batch_size // n_coalitions)
    results = []
    for start in range(0, n_rows, rows_at_once):
        stop = min(start + rows_at_once, n_rows)
        cases = np.arange(start * n_coalitions, stop * n_coalitions)
        batches = np.split(cases, range(batch_size, len(cases), batch_size))
        worths = np.vstack(
            [worth(batch // n_coalitions, batch % n_coalitions) for batch in batches]
        )
        results.append(coalitions.attribute(worths.reshape(stop - start, n_coalitions, -1)))
    values, bases = zip(*results, strict=True)
    return np.concatenate(values), np.concatenate(bases)
