"""The rule of bagging, voting and boosting: a weighted sum of outputs, through a link."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from committee.core.contracts import Members
from committee.core.metrics import predicted_classes
from committee.core.rules.base import MemberEffects, Rule, SubsetPredictor
from committee.core.rules.calibration import ScoreCalibration
from committee.core.rules.links import LINEAR_LINKS, LINKS
from committee.data.records import FieldsOnly
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import RandomStateLike
from committee.engine.runtime.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class WeightedSum(FieldsOnly, Rule):
    """link(base + the sum of each member's output times its weight)."""

    weights: Floats  # There is one for each member.
    base: Floats  # There is one for each column of the sum.
    link: str = "identity"
    votes: bool = False
    # The column of the sum that each member corrects. None means that members fill all columns.
    first_columns: NDArray[np.int32] | None = None
    members_per_round: int = 1
    calibration: ScoreCalibration | None = None  # It takes the place of the link.

    @cached_property
    def starts(self) -> NDArray[np.int32]:
        """The column of the sum at which each member's output starts."""
        if self.first_columns is None:
            return np.zeros(len(self.weights), np.int32)
        return self.first_columns

    @property
    def members_predict(self) -> bool:
        return self.first_columns is None

    @property
    def is_mean(self) -> bool:
        return self.members_predict and self.link in LINEAR_LINKS and not self.is_calibrated

    @property
    def is_calibrated(self) -> bool:
        return self.calibration is not None

    def member_weights(self) -> Floats:
        return self.weights

    def as_weighted_sum(self) -> Self:
        return self

    def raw(self, members: Members, table: Table, n_threads: int) -> Floats:
        total = self._initial_sum(table)
        members.add_outputs(table, total, self.weights, self.starts, self.votes, n_threads)
        return total

    def apply_link(self, raw: Floats) -> Floats:
        """The prediction from these raw scores."""
        return LINKS[self.link](raw) if self.calibration is None else self.calibration.apply(raw)

    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        return self.apply_link(self.raw(members, table, n_threads))

    def staged_raw(self, members: Members, table: Table) -> Iterator[Floats]:
        """The sum before the link, after each round."""
        total = self._initial_sum(table)
        for index, output in enumerate(self.outputs(members, table)):
            start = self.starts[index]
            total[:, start : start + output.shape[1]] += self.weights[index] * output
            if (index + 1) % self.members_per_round == 0:
                yield total.copy()

    def staged(
        self, members: Members, table: Table, training: Table | None = None
    ) -> Iterator[Floats]:
        sums = self.staged_raw(members, table)
        if not self.is_mean:
            return map(self.apply_link, sums)
        return map(self._mean, sums, self.weights.cumsum())

    def subset(self, positions: Indices, training: Table | None = None) -> Self:
        weights = self.weights[positions]
        return replace(
            self,
            weights=weights / weights.sum() if self.is_mean else weights,
            first_columns=None if self.first_columns is None else self.first_columns[positions],
        )

    def subset_predictor(
        self, members: Members, table: Table, training: Table | None = None
    ) -> SubsetPredictor:
        if not self.is_mean:
            return super().subset_predictor(members, table, training)
        terms = np.stack(list(self._terms(members, table)))
        return lambda kept: self._mean(terms[kept].sum(axis=0), self.weights[kept].sum())

    def leave_one_out(
        self, members: Members, table: Table, n_threads: int, training: Table | None = None
    ) -> Iterator[Floats]:
        if self.is_mean and np.ptp(self.weights) > 0:
            # Subtracting a member that has nearly all the weight would leave only rounding error.
            return super().leave_one_out(members, table, n_threads, training)
        total = self.raw(members, table, n_threads)
        rests = (total - term for term in self._terms(members, table))
        if self.is_mean:
            return map(self._mean, rests, 1 - self.weights)
        return map(self.apply_link, rests)

    def round_predictions(self, members: Members, table: Table) -> Iterator[Floats]:
        """A round that only corrects a score predicts by the base plus its own step."""
        if self.members_predict:
            return self.outputs(members, table)
        return (self.apply_link(self.base + term) for term in self._terms(members, table))

    def round_classes(self, members: Members, table: Table) -> Iterator[Indices]:
        if self.members_predict:
            return super().round_classes(members, table)
        return (predicted_classes(LINKS[self.link](term)) for term in self._terms(members, table))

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
        """A member's share of a sum is its own term."""
        n_rows, n_members, width = outputs.shape
        terms = np.zeros((n_rows, n_members, len(self.base)))
        columns = self.starts[:, None] + np.arange(width)
        terms[:, np.arange(n_members)[:, None], columns] = outputs * self.weights[:, None]
        return MemberEffects(terms, self.base, is_exact=True)

    def _initial_sum(self, table: Table) -> Floats:
        total = np.empty((table.n_rows, len(self.base)))
        total[:] = self.base
        return total

    def _terms(self, members: Members, table: Table) -> Iterator[Floats]:
        """What each round adds to the sum."""
        outputs = self.outputs(members, table)
        for weights in self.weights.reshape(-1, self.members_per_round):
            yield np.hstack(list(islice(outputs, len(weights)))) * weights

    def _mean(self, total: Floats, weight: float) -> Floats:
        """The mean of some members, from their terms. Members with no weight predict NaN."""
        return LINKS[self.link](total / (weight or np.nan))


def mean_rule(weights: Floats, target: Target, votes: bool = False) -> WeightedSum:
    """The mean of members' values, probabilities or votes, by weights that sum to one."""
    link = "shares" if target.task.is_classification else "identity"
    return WeightedSum(weights, np.zeros(target.n_outputs), link, votes)
