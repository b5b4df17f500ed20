"""Any fitted ensemble, seen as members and a rule. Analysis and export see models only so."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import sklearn  # Its pipeline is slow to import, so it loads on first use.
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from committee.core.contracts import HeldOutPredictions, Members, OutOfBagPredictor
from committee.core.rules.base import Rule
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.types import Labels, TableLike
from committee.engine.runtime.arrays import Floats, Indices

if TYPE_CHECKING:
    from committee.core.base import Ensemble


class HasMembers(ABC):
    """An ensemble, or something that holds one, such as the model that `committee fit` saves."""

    @abstractmethod
    def _view(self) -> "EnsembleView":
        """Raises NotFittedError before a fit."""

    @abstractmethod
    def _with_members(self, positions: Indices, training: Table | None) -> "HasMembers":
        """A copy with only these members, which are whole rounds in rising order."""


class FirstStep(ABC):
    """A transformer with which a scikit-learn pipeline can be viewed as an ensemble."""

    @abstractmethod
    def _followed_by(self, estimator: BaseEstimator) -> HasMembers:
        """One model, of this step's columns, from the step and the fitted rest of its pipeline."""


def _joined(model: BaseEstimator) -> BaseEstimator:
    """A pipeline that begins with a `FirstStep` as one model, and any other model as it is."""
    if isinstance(model, HasMembers) or type(model) is not sklearn.pipeline.Pipeline:
        return model
    first = unfrozen(model[0])
    if len(model) == 1 or not isinstance(first, FirstStep) or not hasattr(model, "predict"):
        return model
    return first._followed_by(unfrozen(model[1]) if len(model) == 2 else model[1:])


def unfrozen(model: BaseEstimator) -> BaseEstimator:
    """The estimator inside any `FrozenEstimator`."""
    return unfrozen(model.estimator) if isinstance(model, FrozenEstimator) else model


def is_our_class(cls: type) -> bool:
    return cls.__module__.startswith("committee.")


def _overridden_prediction(model: HasMembers) -> str | None:
    """The name of a method of prediction that a user's subclass has replaced, if there is one."""
    for base in type(model).__mro__:
        if is_our_class(base):
            break
        for method in ("predict", "predict_proba", "decision_function"):
            if method in vars(base):
                return method
    return None


@dataclass(frozen=True, eq=False)
class EnsembleView:
    """A model's members and rule. A member that is an ensemble can be viewed in its turn.

    >>> from committee import GradientBoostingClassifier
    >>> X, y = [[0], [1], [2]] * 30, ["ash", "elm", "oak"] * 30
    >>> view = EnsembleView.of(GradientBoostingClassifier(n_estimators=2).fit(X, y))
    >>> view.n_members, view.n_rounds, view.rule.members_predict, view.member_names()[4]
    (6, 2, False, '1 elm')
    """

    owner: HasMembers  # It is the ensemble itself, or what holds it.
    model: "Ensemble"
    rule: Rule
    labels: Labels  # The classes as the training data spelled them, such as "01" for the class 1.
    # What the owner does to the ensemble's probabilities. `predict` leaves it out.
    calibration: Callable[[Floats], Floats] | None = None

    @staticmethod
    def of(model: BaseEstimator) -> "EnsembleView":
        model = _joined(unfrozen(model))
        if not isinstance(model, HasMembers):
            raise TypeError(
                f"Expected a fitted estimator from committee, not {type(model).__name__}. From a "
                "pipeline or a search, pass the last step or best_estimator_."
            )
        if method := _overridden_prediction(model):
            raise TypeError(
                f"{type(model).__name__} has its own {method}, so its members and their rule do "
                "not give its predictions. Analyse a vote that has it as its only member."
            )
        return model._view()

    @property
    def members(self) -> Members:
        return self.model.members_

    @property
    def schema(self) -> Schema:
        return self.model.schema_

    @property
    def task(self) -> Task:
        return self.model.task_

    @property
    def n_members(self) -> int:
        return len(self.members)

    @property
    def n_rounds(self) -> int:
        return self.n_members // self.rule.members_per_round

    @property
    def n_threads(self) -> int:
        return self.model._n_threads()

    @property
    def is_calibrated(self) -> bool:
        return self.calibration is not None

    @property
    def has_probabilities(self) -> bool:
        """False for a regressor and for a hard vote."""
        return hasattr(self.model, "predict_proba")

    @property
    def has_named_members(self) -> bool:
        """Whether the members are few, of different kinds, and named by the user."""
        return self.model._member_names() is not None

    def member_names(self, labels: Labels | None = None) -> list[str]:
        """The user's names or positions. With a member for each class: the round and the class."""
        if (names := self.model._member_names()) is not None:
            return list(names)
        if self.rule.members_per_round == 1:
            return [str(index) for index in range(self.n_members)]
        labels = self.task.classes if labels is None else labels
        return [f"{index} {label}" for index in range(self.n_rounds) for label in labels]

    def round_names(self) -> list[str]:
        if self.rule.members_per_round == 1:
            return self.member_names()
        return [str(index) for index in range(self.n_rounds)]

    def round_weights(self) -> Floats:
        return self.rule.member_weights()[:: self.rule.members_per_round]

    def read(self, X: TableLike) -> Table:
        """X, read as the training table was."""
        return self.model._table(X)

    def read_training_table(self, X_train: TableLike | None) -> Table | None:
        """The table given to `fit`, if the user passed it and the rule has a use for it."""
        if X_train is None or not self.rule.needs_training_table:
            return None
        return self.read(X_train)

    def predict(self, table: Table) -> Floats:
        """Rows by classes or targets: probabilities (for a hard vote, its shares), or values."""
        return self.rule.predict(self.members, table, self.n_threads)

    def raw(self, table: Table) -> Floats:
        """The score before the rule's link."""
        return self.rule.raw(self.members, table, self.n_threads)

    def outputs(self, table: Table) -> Iterator[Floats]:
        """Each member's output in turn, before its weight."""
        return self.rule.outputs(self.members, table)

    def round_predictions(self, table: Table) -> Iterator[Floats]:
        """What each round would predict alone."""
        return self.rule.round_predictions(self.members, table)

    def round_classes(self, table: Table) -> Iterator[Indices]:
        """The class that each round favours."""
        return self.rule.round_classes(self.members, table)

    def staged(self, table: Table, training: Table | None = None) -> Iterator[Floats]:
        """The prediction of the first round, of the first two, and so on."""
        return self.rule.staged(self.members, table, training)

    def leave_one_out(self, table: Table, training: Table | None = None) -> Iterator[Floats]:
        """The prediction without each round in turn; NaN where that leaves nothing to predict."""
        if self.rule.members_predict and self.n_members == 1:
            return iter([np.full((table.n_rows, 1), np.nan)])
        return self.rule.leave_one_out(self.members, table, self.n_threads, training)

    def with_rounds(self, rounds: Sequence[int], training: Table | None = None) -> HasMembers:
        """A copy of the owner that has only these rounds, given in rising order."""
        if len(rounds) == self.n_rounds:
            return copy(self.owner)
        by_round = np.arange(self.n_members).reshape(self.n_rounds, -1)
        return self.owner._with_members(by_round[list(rounds)].ravel(), training)

    def was_fitted_on(self, target: Target) -> bool:
        """Whether the model is known to have learned this very target. Not every model can tell."""
        return self.model._was_fitted_on(target)

    def may_be_training_table(self, data: Dataset) -> bool:
        """False if the model is known to have learned other rows, or these in another order."""
        return all(fingerprint.is_of(data) for fingerprint in self.model.fingerprints_)

    def held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        """Predictions from the model's own bags or folds, if `data` is its training data."""
        return self.model._held_out_predictions(data) if self.may_be_training_table(data) else None

    def out_of_bag_predictor(self, data: Dataset) -> OutOfBagPredictor | None:
        """None unless the members were drawn from these rows, and left some out."""
        return self.model._out_of_bag_predictor(data)
