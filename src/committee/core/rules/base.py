"""What predicting, explaining and pruning may ask of any rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from committee.core.contracts import Members
from committee.core.metrics import predicted_classes
from committee.data.table import Table
from committee.data.types import RandomStateLike
from committee.engine.runtime.arrays import Floats, Indices

if TYPE_CHECKING:
    from committee.core.rules.weighted_sum import WeightedSum

SubsetPredictor = Callable[[Indices], Floats]  # It takes members' positions, in rising order.


class MemberEffects(NamedTuple):
    """`base + values.sum(axis=1)` is the rule's raw score."""

    values: Floats  # Rows by members by outputs.
    base: Floats
    is_exact: bool


class Rule(ABC):
    """Combines the outputs of members. A prediction is rows by classes, or rows by targets.

    A *round* is one member or, in a booster that grows a member for each class, all of those.
    `training` is the table given to `fit`, which a rule needs only if `needs_training_table`.
    """

    link: str = "identity"  # The key in `LINKS` of the function from `raw` to `predict`.
    votes: bool = False  # Whether a member gives 1 to its predicted class, and 0 to the others.
    members_per_round: int = 1

    @property
    def members_predict(self) -> bool:
        """Whether a member alone predicts the target. In gradient boosting it corrects a score."""
        return True

    @property
    def is_mean(self) -> bool:
        """Whether the prediction is a weighted mean of the members' outputs."""
        return False

    @property
    def is_calibrated(self) -> bool:
        """Whether the prediction is a calibration of the raw score, and not the link of it."""
        return False

    @property
    def needs_training_table(self) -> bool:
        return False

    @abstractmethod
    def member_weights(self) -> Floats:
        """How much each member counts."""

    @abstractmethod
    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        """Probabilities, or regression values."""

    @abstractmethod
    def subset(self, positions: Indices, training: Table | None = None) -> Self:
        """The rule for the members at these positions alone."""

    @abstractmethod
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
        """Each member's share of the raw score. `outputs` is rows by members by columns.

        Where exact values would take too long, they are estimated from `n_samples` random orders.
        """

    def raw(self, members: Members, table: Table, n_threads: int) -> Floats:
        """The score before the link."""
        return self.predict(members, table, n_threads)

    def outputs(self, members: Members, table: Table) -> Iterator[Floats]:
        """Each member's output in turn, before its weight."""
        return members.outputs(table, self.votes)

    def round_predictions(self, members: Members, table: Table) -> Iterator[Floats]:
        """What each round would predict alone."""
        return self.outputs(members, table)

    def round_classes(self, members: Members, table: Table) -> Iterator[Indices]:
        """The class that each round favours."""
        return map(predicted_classes, self.outputs(members, table))

    def subset_predictor(
        self, members: Members, table: Table, training: Table | None = None
    ) -> SubsetPredictor:
        """A function that predicts the table by any of the members."""
        return lambda kept: self.subset(kept, training).predict(members.take(kept), table, 1)

    def staged(
        self, members: Members, table: Table, training: Table | None = None
    ) -> Iterator[Floats]:
        """The prediction of the first round, of the first two, and so on."""
        predict = self.subset_predictor(members, table, training)
        return (predict(np.arange(count + 1)) for count in range(len(members)))

    def leave_one_out(
        self, members: Members, table: Table, n_threads: int, training: Table | None = None
    ) -> Iterator[Floats]:
        """The prediction without the first round, without the second, and so on."""
        predict = self.subset_predictor(members, table, training)
        positions = np.arange(len(members))
        return (predict(np.delete(positions, position)) for position in positions)

    def as_weighted_sum(self) -> "WeightedSum | None":
        """The same rule as a sum of the members' outputs, if it is one before its link."""
        return None

    def sum_before_floor(self) -> "WeightedSum | None":
        """As `as_weighted_sum`, but ignoring any lowest value to which the rule raises its sum."""
        return self.as_weighted_sum()
