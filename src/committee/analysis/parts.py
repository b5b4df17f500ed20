"""Any fitted model of ours, seen as members and a rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator

from committee.analysis.calibration import Calibrated
from committee.core.base import Model
from committee.core.rules import LINKS, WeightedSum
from committee.data.table import Table
from committee.data.targets import one_hot
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.learners.external.estimators import member_output


def unwrapped(model: Any) -> Any:
    """The estimator inside any `FrozenEstimator`."""
    return unwrapped(model.estimator) if isinstance(model, FrozenEstimator) else model


@dataclass(frozen=True, eq=False)
class EnsembleView:
    """A model's members and rule. A member that is an ensemble can be opened in its turn.

    >>> from committee import GradientBoostingClassifier
    >>> X, y = [[0], [1], [2]] * 30, ["ash", "elm", "oak"] * 30
    >>> parts = EnsembleView.of(GradientBoostingClassifier(n_estimators=2).fit(X, y))
    >>> len(parts), parts.n_rounds, parts.members_predict, parts.names[4]
    (6, 2, False, '1 elm')
    """

    model: Any
    members: Any  # protocol.Members
    rule: Any  # a WeightedSum, a WeightedMedian or a FittedCombiner
    classes: NDArray[Any] | None
    is_calibrated: bool = False  # `model` is then the one inside, before its calibration

    @classmethod
    def of(cls, model: Any) -> Self:
        model = unwrapped(model)
        if isinstance(model, Calibrated):
            return replace(cls.of(model.estimator), is_calibrated=True)
        if not isinstance(model, Model):
            raise TypeError(
                f"Expected a fitted estimator from committee, not {type(model).__name__}. From a "
                "pipeline or a search, pass the last step or best_estimator_."
            )
        model._check_fitted()
        rule = model.rule_
        if hasattr(model, "_is_hard"):  # a vote may be switched after it is fitted
            rule = replace(rule, votes=model._is_hard())
        return cls(model, model.members_, rule, getattr(model, "classes_", None))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def n_threads(self) -> int:
        return self.model._n_threads()

    @property
    def members_per_round(self) -> int:
        """More than 1 where a booster grows a member for each class."""
        return getattr(self.rule, "members_per_round", 1)

    @property
    def n_rounds(self) -> int:
        return len(self) // self.members_per_round

    @property
    def members_predict(self) -> bool:
        """Whether a member alone predicts the target. A gradient's only corrects a score."""
        return getattr(self.rule, "first_columns", None) is None

    @property
    def names(self) -> list[str]:
        """The user's names, or else positions; with a member a class, the round and the class."""
        if hasattr(self.model, "member_names_"):
            return list(self.model.member_names_)
        if self.members_per_round == 1 or self.classes is None:
            return [str(index) for index in range(len(self))]
        return [f"{index} {label}" for index in range(self.n_rounds) for label in self.classes]

    @property
    def weights(self) -> Floats:
        """Each member's say. Of fitted combiners only ours states one; others count all alike."""
        if not isinstance(self.rule, FittedCombiner):
            return self.rule.weights
        if isinstance(self.rule.estimator, Model) and not self.rule.estimator.members_:
            return self.rule.estimator.weights_
        return np.full(len(self), 1 / len(self))

    def table(self, X: Any) -> Table:
        """X, read as the training table was."""
        return self.model._table(X)

    def predict(self, table: Table) -> Floats:
        """Rows by classes or targets: probabilities (for a hard vote, its shares), or values."""
        return self.rule.predict(self.members, table, self.n_threads)

    def outputs(self, table: Table) -> Iterator[Floats]:
        """What each member says, in turn, before its weight.

        Where `members_predict`, that is rows by the model's classes (probabilities, or votes where
        the rule counts votes) or targets. Otherwise it is one column of scores.
        """
        if not isinstance(self.rule, FittedCombiner):
            return self.members.outputs(table, getattr(self.rule, "votes", False))
        return (self._stacked_output(member, table) for member in self.members)

    def terms(self, table: Table) -> Iterator[Floats]:
        """Each member's term of a `WeightedSum`, as wide as the sum."""
        outputs = zip(self.outputs(table), self.rule.weights, self.rule.starts, strict=True)
        for output, weight, start in outputs:
            term = np.zeros((table.n_rows, len(self.rule.base)))
            term[:, start : start + output.shape[1]] = weight * output
            yield term

    def staged(self, table: Table) -> Iterator[Floats]:
        """Like `predict`, by the members of the rounds so far."""
        if isinstance(self.rule, FittedCombiner):
            raise ValueError("A fitted combiner needs all its members, so a stack has no rounds.")
        if not (isinstance(self.rule, WeightedSum) and self.is_mean):
            return self.rule.staged(self.members, table)
        sums = zip(self.rule.staged_raw(self.members, table), self.weights.cumsum(), strict=True)
        return (LINKS[self.rule.link](raw / so_far) for raw, so_far in sums)

    @property
    def is_mean(self) -> bool:
        """Whether the prediction is a weighted mean of the members' outputs."""
        return self.members_predict and getattr(self.rule, "link", "") in ("identity", "shares")

    def _stacked_output(self, member: Any, table: Table) -> Floats:
        if self.classes is None or not is_regressor(member):
            return member_output(member, table, self.classes)
        nearest = member_output(member, table, None)[:, 0].round().clip(0, len(self.classes) - 1)
        return one_hot(nearest, len(self.classes))
