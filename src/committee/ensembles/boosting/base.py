"""The public methods of models that grew round by round."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from committee.core.base import Classifier, Ensemble, Regressor, as_decision, flatten
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.types import Labels, TableLike
from committee.engine.runtime.arrays import Floats
from committee.ensembles.boosting.calibration import calibrate_scores


class BoostedClassifier(Classifier, Ensemble):
    """A classifier whose `WeightedSum` grew round by round."""

    rule_: WeightedSum

    @lazy_on_dask
    def decision_function(self, X: TableLike) -> Floats:
        """Raw scores of shape (n_samples, n_classes), or the log odds if there are two classes."""
        table = self._table(X)
        return as_decision(self.rule_.raw(self.members_, table, self._n_threads()))

    def staged_decision_function(self, X: TableLike) -> Iterator[Floats]:
        """`decision_function` after each round."""
        table = self._table(X)
        return map(as_decision, self.rule_.staged_raw(self.members_, table))

    def staged_predict_proba(self, X: TableLike) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        table = self._table(X)
        return self.rule_.staged(self.members_, table)

    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """`predict` after each round."""
        return (self.classes_[each.argmax(axis=1)] for each in self.staged_predict_proba(X))


class CalibratedBoostedClassifier(BoostedClassifier):
    """AdaBoost and LogitBoost, whose raw scores are too sure to serve as probabilities."""

    probabilities: str

    def _calibrate(self, data: Dataset) -> None:
        """Give the fitted rule its calibration, unless the user wants the textbook's numbers."""
        if self.probabilities == "calibrated" and self.task_.n_classes > 1:
            calibration = calibrate_scores(self._view(), data, self._fit_copy)
            self.rule_ = replace(self.rule_, calibration=calibration)

    def _fit_copy(self, data: Dataset) -> EnsembleView | None:
        """A model like this one on fewer rows, or None if they are too few for it or its member."""
        data = replace(data, target=data.target.without_absent_classes())
        if data.task.n_classes < 2:
            return None
        other = copy(self).set_callbacks()
        other.n_estimators = self.n_estimators_
        other.verbose = 0
        other._record_task(data.target)
        try:
            other._boost_without_stopping(data)
        except ValueError:  # A member such as k nearest neighbours may need more rows than these.
            return None
        return other._view()

    @abstractmethod
    def _boost_without_stopping(self, data: Dataset) -> None:
        """Set `members_` and an uncalibrated `rule_`, with no early stopping and no warning."""


class BoostedRegressor(Regressor, Ensemble):
    """A regressor whose rule grew round by round."""

    def staged_predict(self, X: TableLike) -> Iterator[Floats]:
        """`predict` after each round."""
        table = self._table(X)
        return map(flatten, self.rule_.staged(self.members_, table))
