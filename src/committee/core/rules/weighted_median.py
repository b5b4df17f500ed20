"""The rule of AdaBoost.R2: the weighted median of the members' predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from committee.core.contracts import Members
from committee.core.rules.base import MemberEffects, Rule
from committee.core.shapley import Permutations
from committee.data.table import Table
from committee.data.types import RandomStateLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.shap.median import median_effects

_MAX_HELD_PREDICTIONS = 2**22
_MAX_MEMBERS_FOR_EXACT_EFFECTS = 8


@dataclass(frozen=True, eq=False)
class WeightedMedian(Rule):
    """The lowest prediction that has half of the members' weight at or below it."""

    weights: Floats

    def member_weights(self) -> Floats:
        return self.weights

    def subset(self, positions: Indices, training: Table | None = None) -> Self:
        return type(self)(self.weights[positions])

    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        step = max(1, _MAX_HELD_PREDICTIONS // len(self.weights))
        if table.n_rows <= step:
            return self.combine(self._predictions(members, table))
        blocks = np.split(np.arange(table.n_rows), range(step, table.n_rows, step))
        return np.vstack([self.predict(members, table.take(rows), n_threads) for rows in blocks])

    def combine(self, predictions: Floats) -> Floats:
        """The median of each row of members' predictions."""
        order = np.argsort(predictions, axis=1)
        below = np.cumsum(self.weights[order], axis=1)
        middle = np.argmax(below >= 0.5 * below[:, -1:], axis=1, keepdims=True)
        return np.take_along_axis(predictions, np.take_along_axis(order, middle, 1), 1)

    def staged(
        self, members: Members, table: Table, training: Table | None = None
    ) -> Iterator[Floats]:
        """The prediction after each round.

        Each row's predictions are sorted once. A round then adds its weight to a Fenwick tree over
        that order and descends to the half, so all rounds together cost no more than the sort.
        """
        predictions = self._predictions(members, table)
        order = np.argsort(predictions, axis=1)
        ranks = np.argsort(order, axis=1)
        rows = np.arange(table.n_rows)
        depth = (len(self.weights) - 1).bit_length()
        sums = np.zeros((table.n_rows, 2**depth + 1))  # The last node takes what overflows.
        for index, half in enumerate(0.5 * np.cumsum(self.weights)):
            node = ranks[:, index] + 1
            for _ in range(depth):
                sums[rows, node] += self.weights[index]
                node = np.minimum(node + (node & -node), 2**depth)
            rank = np.zeros_like(rows)
            below = np.zeros(table.n_rows)
            for bit in reversed(range(depth)):
                reached = below + sums[rows, rank + 2**bit]
                is_short = reached < half
                rank = np.where(is_short, rank + 2**bit, rank)
                below = np.where(is_short, reached, below)
            yield predictions[rows, order[rows, rank]][:, None]

    def leave_one_out(
        self, members: Members, table: Table, n_threads: int, training: Table | None = None
    ) -> Iterator[Floats]:
        """Rows are sorted once. Leaving a member out only moves the half that is searched for."""
        predictions = self._predictions(members, table)
        rows = np.arange(table.n_rows)
        order = np.argsort(predictions, axis=1)
        shares = self.weights / self.weights.sum()
        # Adding the row's number makes the sums rise through all rows, so one search serves all.
        below = (np.cumsum(shares[order], axis=1) + rows[:, None]).ravel()
        for rank, share in zip(np.argsort(order, axis=1).T, shares, strict=True):
            before = np.searchsorted(below, rows + (1 - share) / 2) - rows * len(shares)
            after = np.searchsorted(below, rows + (1 + share) / 2) - rows * len(shares)
            middle = np.where(before < rank, before, np.maximum(after, rank + 1))
            yield predictions[rows, order[rows, middle]][:, None]

    def contributions(
        self,
        members: Members,
        table: Table,
        outputs: Floats,
        *,
        n_samples: int,
        random_state: RandomStateLike,
        n_threads: int,
    ) -> MemberEffects:
        """Shapley values, where an absent member has no weight and no members at all predict 0."""
        predictions = outputs[..., 0]
        # The kernel indexes by this count, so it is not taken from weights that a file gave.
        n_members = predictions.shape[1]
        is_exact = n_members <= _MAX_MEMBERS_FOR_EXACT_EFFECTS
        if is_exact:
            orders = np.array(list(permutations(range(n_members))))
        else:
            orders = Permutations.drawn(n_members, n_samples, random_state).orders
        medians = self.combine(predictions)[:, 0]
        values = median_effects(predictions, self.weights, medians, orders, n_threads)
        return MemberEffects(values[..., None], np.zeros(1), is_exact)

    def _predictions(self, members: Members, table: Table) -> Floats:
        return np.hstack(list(members.outputs(table)))
