"""The public methods of models that grew round by round."""

from collections.abc import Iterator

from committee.core.base import Classifier, Ensemble, Regressor, as_decision, flatten
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.types import Labels, TableLike
from committee.engine.runtime.arrays import Floats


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


class BoostedRegressor(Regressor, Ensemble):
    """A regressor whose rule grew round by round."""

    def staged_predict(self, X: TableLike) -> Iterator[Floats]:
        """`predict` after each round."""
        table = self._table(X)
        return map(flatten, self.rule_.staged(self.members_, table))
