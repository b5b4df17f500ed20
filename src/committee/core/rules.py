"""How members' outputs become an ensemble's: a weighted sum or a weighted median.

A rule's result has a row for each table row, and a column for each class or regression target.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from committee.core.contracts import Members
from committee.data.records import FieldsOnly
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats

_MEDIAN_CELLS = 2**22  # members' predictions held at a time


class Rule(Protocol):
    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        """Probabilities, or regression values."""


def softmax(raw: Floats) -> Floats:
    shares = raw - raw.max(axis=1, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def logistic(raw: Floats) -> Floats:
    """One column of log odds as two probabilities, each exact however small."""
    both = np.empty((len(raw), 2))
    both[:, 0] = raw[:, 0]
    np.negative(raw[:, 0], out=both[:, 1])
    np.exp(np.minimum(both, 709.0, out=both), out=both)  # NumPy's is vectorised; expit's is not.
    both += 1.0
    return np.reciprocal(both, out=both)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "shares": lambda raw: raw / raw.sum(axis=1, keepdims=True),  # a mean may round to above 1
    "softmax": softmax,
    "logistic": logistic,
    "exp": np.exp,
}


@dataclass(frozen=True, eq=False)
class WeightedSum(FieldsOnly):
    """link(base + the sum of each member's output times its weight)."""

    weights: Floats  # one a member
    base: Floats  # one a column of the sum
    link: str = "identity"  # a key of LINKS
    votes: bool = False  # a member gives 1 to the class it predicts, not its probabilities
    first_columns: NDArray[np.int32] | None = None  # where each member's output starts; None: 0
    members_per_round: int = 1

    @cached_property
    def starts(self) -> NDArray[np.int32]:
        """Each member's first column."""
        if self.first_columns is None:
            return np.zeros(len(self.weights), np.int32)
        return self.first_columns

    def raw(self, members: Members, table: Table, n_threads: int) -> Floats:
        """The sum before the link."""
        total = self._start(table)
        members.add_outputs(table, total, self.weights, self.starts, self.votes, n_threads)
        return total

    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        return LINKS[self.link](self.raw(members, table, n_threads))

    def staged_raw(self, members: Members, table: Table) -> Iterator[Floats]:
        """The sum before the link, after each round."""
        total = self._start(table)
        for index, output in enumerate(members.outputs(table, self.votes)):
            start = self.starts[index]
            total[:, start : start + output.shape[1]] += self.weights[index] * output
            if (index + 1) % self.members_per_round == 0:
                yield total.copy()

    def staged(self, members: Members, table: Table) -> Iterator[Floats]:
        """The prediction after each round."""
        return map(LINKS[self.link], self.staged_raw(members, table))

    def _start(self, table: Table) -> Floats:
        total = np.empty((table.n_rows, len(self.base)))
        total[:] = self.base
        return total


def mean_rule(weights: Floats, target: Target, votes: bool = False) -> WeightedSum:
    """The mean of members' values, probabilities or votes, by weights that sum to one."""
    link = "identity" if target.classes is None else "shares"
    return WeightedSum(weights, np.zeros(target.n_outputs), link, votes)


@dataclass(frozen=True, eq=False)
class WeightedMedian:
    """The lowest prediction that has half of the members' weight at or below it."""

    weights: Floats

    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        step = max(1, _MEDIAN_CELLS // len(self.weights))
        if table.n_rows <= step:
            return self.combine(np.hstack(list(members.outputs(table))))
        blocks = np.split(np.arange(table.n_rows), range(step, table.n_rows, step))
        return np.vstack([self.predict(members, table.take(rows), n_threads) for rows in blocks])

    def combine(self, predictions: Floats) -> Floats:
        """The median of each row of members' predictions."""
        order = np.argsort(predictions, axis=1)
        below = np.cumsum(self.weights[order], axis=1)
        middle = np.argmax(below >= 0.5 * below[:, -1:], axis=1, keepdims=True)
        return np.take_along_axis(predictions, np.take_along_axis(order, middle, 1), 1)

    def staged(self, members: Members, table: Table) -> Iterator[Floats]:
        """The prediction after each round.

        Each row's predictions are sorted once. A round then adds its weight to a Fenwick tree over
        that order and descends to the half, so all rounds together cost no more than the sort.
        """
        predictions = np.hstack(list(members.outputs(table)))
        order = np.argsort(predictions, axis=1)
        ranks, rows = np.argsort(order, axis=1), np.arange(table.n_rows)
        depth = (len(self.weights) - 1).bit_length()
        sums = np.zeros((table.n_rows, 2**depth + 1))  # the last cell takes what overflows
        for index, half in enumerate(0.5 * np.cumsum(self.weights)):
            cell = ranks[:, index] + 1
            for _ in range(depth):
                sums[rows, cell] += self.weights[index]
                cell = np.minimum(cell + (cell & -cell), 2**depth)
            rank, below = np.zeros_like(rows), np.zeros(table.n_rows)
            for bit in reversed(range(depth)):
                reached = below + sums[rows, rank + 2**bit]
                is_short = reached < half
                rank, below = rank + is_short * 2**bit, np.where(is_short, reached, below)
            yield predictions[rows, order[rows, rank]][:, None]
