"""The public methods of models that grew round by round."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from committee.core.base import Classifier, Ensemble, Regressor, as_decision, flatten
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.rules.weighted_sum import WeightedSum
from committee.engine.runtime.arrays import Floats


class BoostedClassifier(Classifier, Ensemble):
    """A classifier whose `WeightedSum` grew round by round."""

    rule_: WeightedSum

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores before the link: one a class, or for two classes the second's lead."""
        table = self._table(X)
        return as_decision(self.rule_.raw(self.members_, table, self._n_threads()))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """`decision_function` after each round."""
        table = self._table(X)
        return map(as_decision, self.rule_.staged_raw(self.members_, table))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        table = self._table(X)
        return self.rule_.staged(self.members_, table)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return (self.classes_[each.argmax(axis=1)] for each in self.staged_predict_proba(X))


class BoostedRegressor(Regressor, Ensemble):
    """A regressor whose rule grew round by round."""

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        table = self._table(X)
        return map(flatten, self.rule_.staged(self.members_, table))
