"""A member that was fitted once for each fold, and predicts by the mean of those models."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils.metaestimators import available_if

from committee.core.base import Classifier, Ensemble, Regressor, flatten
from committee.core.rules.weighted_sum import mean_rule
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.meta_features import meta_features
from committee.learners.external.members import EstimatorMembers


class FoldAverageRegressor(Regressor, Ensemble):
    """The mean of fold models' values."""


def _models_have_scores(average: "FoldAverageClassifier") -> bool:
    """A dummy stands in where a fold held one class, and `meta_features` gives it scores."""
    return all(
        hasattr(model, "decision_function") or isinstance(model, DummyClassifier)
        for model in average.members_
    )


class FoldAverageClassifier(Classifier, Ensemble):
    """The mean of fold models' probabilities (or votes) and scores."""

    @available_if(_models_have_scores)
    def decision_function(self, X: TableLike) -> Floats:
        table = self._table(X)
        scores = (
            meta_features(model, "decision_function", table, self.task_) for model in self.members_
        )
        return flatten(sum(scores, start=np.zeros(1)) / len(self.members_))


def average_fold_models(models: Sequence[BaseEstimator], data: Dataset) -> BaseEstimator:
    """One fitted estimator in place of the models that a member gave on the folds of `data`."""
    if len(models) == 1:
        return models[0]
    average: Ensemble
    if is_classifier(models[0]):
        average = FoldAverageClassifier()
        target = data.target
    else:
        average = FoldAverageRegressor()
        # In a stack of classifiers, a regressor's values are class codes.
        target = Target(data.target.values.reshape(data.n_rows, -1))
    average._record(data.table.schema, target)
    average.members_ = EstimatorMembers.of(models, data.table, target)
    average.rule_ = mean_rule(np.full(len(models), 1 / len(models)), target)
    return average
