"""The predictions of simple models, which the report compares the model with."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from committee.analysis.linear import linear_model
from committee.core.splitters import make_folds, tested_rows
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats
from committee.learners.cross_validation import predict_folds
from committee.learners.external.estimators import member_output
from committee.learners.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor

N_FOLDS = 5
# With more columns times outputs, the baselines would take most of the report's time.
_MAX_COEFFICIENTS = 50_000


def baseline_predictions(data: Dataset) -> dict[str, Floats]:
    """The best constant and, on a table of a suitable size, two cross-validated models.

    They learn from these same rows, because the model's training rows are not available.
    """
    mean = data.weight_shares @ data.target.as_outputs()
    constant = {"A constant guess": np.tile(mean, (data.n_rows, 1))}
    n_coefficients = data.table.schema.n_columns * data.target.n_outputs
    if data.n_rows < 2 * N_FOLDS or not 0 < n_coefficients <= _MAX_COEFFICIENTS:
        return constant
    is_classification = data.task.is_classification
    tree_class = DecisionTreeClassifier if is_classification else DecisionTreeRegressor
    estimators = {
        "A linear model": linear_model(is_classification),
        "One tree": tree_class(min_samples_leaf=int(np.sqrt(data.n_rows) / 2), random_state=0),
    }
    return {name: _out_of_fold(each, data) for name, each in estimators.items()} | constant


def _out_of_fold(estimator: BaseEstimator, data: Dataset) -> Floats:
    target = data.target
    if data.task.is_classification:
        # The code -1, of labels that the model lacks, becomes one more class at the end.
        n_codes = data.task.n_classes + 1
        target = Target(target.values % n_codes, Task.classification(np.arange(n_codes)))
    weighted = Dataset(Table.unshared(data.table.source), target, data.weight_shares * data.n_rows)
    folds = make_folds(N_FOLDS, weighted, seed=0)
    predicted = np.empty((data.n_rows, target.n_outputs))
    predict = partial(member_output, task=target.task)
    predicted[tested_rows(folds)] = predict_folds(estimator, weighted, folds, predict)
    return predicted[:, : data.target.n_outputs]
