"""What simple models reach on the same rows."""

from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from committee.analysis.linear import linear_model
from committee.analysis.truth import Truth
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.engine.runtime.arrays import Floats
from committee.learners.external.estimators import fit_member, member_output, row_arguments
from committee.learners.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor

N_FOLDS = 5


def baseline_predictions(table: Table, truth: Truth) -> dict[str, Floats]:
    """The best constant and, given enough rows and some columns, two cross-validated models."""
    said = truth.values if truth.classes is None else one_hot(truth.values, len(truth.classes))
    constant = {"A constant guess": np.tile(truth.weight @ said, (table.n_rows, 1))}
    if table.n_rows < 2 * N_FOLDS or not table.schema.n_columns:
        return constant
    classifies = truth.classes is not None
    tree = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    estimators = {
        "A linear model": linear_model(classifies),
        "One tree": tree(min_samples_leaf=int(np.sqrt(table.n_rows) / 2), random_state=0),
    }
    found = {name: _held_out(each, table, truth) for name, each in estimators.items()}
    return found | constant


def _held_out(estimator: Any, table: Table, truth: Truth) -> Floats:
    target, n_unknown = Target(truth.values), 0
    if truth.classes is not None:  # labels that the model lacks are a class, which is then left off
        target, n_unknown = Target(truth.values + 1, np.arange(len(truth.classes) + 1)), 1
    predicted, weight = np.empty((table.n_rows, target.n_outputs)), truth.weight * table.n_rows
    for train, test in KFold(N_FOLDS, shuffle=True, random_state=0).split(weight):
        extras = row_arguments(estimator, weight[train], None)
        model = fit_member(estimator, table.take(train).source, target.take(train), **extras)
        predicted[test] = member_output(model, table.take(test).source, target.classes)
    return predicted[:, n_unknown:]
