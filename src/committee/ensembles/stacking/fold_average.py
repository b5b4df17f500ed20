"""A member that was fitted once for each fold, and predicts by the mean of those models."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from committee.core.base import Classifier, Ensemble, Regressor, flatten
from committee.core.rules.weighted_sum import mean_rule
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.meta_features import (
    meta_features,
)
from committee.learners.external.members import ExternalMembers


class FoldAverage(Ensemble):
    """The models that one member gave on the folds, answering as one by their mean."""

    @classmethod
    def of(cls, models: Sequence[Any], table: Table, target: Target) -> Self:
        average, count = cls(), len(models)
        if is_regressor(average):  # also of class codes
            target = Target(target.values.reshape(table.n_rows, -1))
        average._record(table.schema, target)
        average.members_ = ExternalMembers.of(models, table, target)
        average.rule_ = mean_rule(np.full(count, 1 / count), target)
        return average


class FoldAverageRegressor(Regressor, FoldAverage):
    """The mean of fold models' values."""


class FoldAverageClassifier(Classifier, FoldAverage):
    """The mean of fold models' probabilities (or votes) and scores."""

    def decision_function(self, X: Any) -> Floats:
        table = self._table(X)
        scores = (
            meta_features(each, "decision_function", table, self.task_) for each in self.members_
        )
        return flatten(sum(scores, start=np.zeros(1)) / len(self.members_))
