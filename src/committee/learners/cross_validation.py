"""Fit any estimator to some rows and predict others: the one step behind every held-out score."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from committee.core.splitters import Fold
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.learners.external.estimators import fit_member, row_arguments

Predict = Callable[[BaseEstimator, Table], Floats]


class FoldFit(NamedTuple):
    model: BaseEstimator
    predicted: Floats  # It is empty where there were no rows to test on.
    seconds: float


def fit_dataset(
    estimator: BaseEstimator, data: Dataset, fit_params: Mapping[str, object] | None = None
) -> BaseEstimator:
    """Fit the estimator itself. By default it gets the weights, and any groups and times it takes.

    `fit_params`, such as those that metadata routing chose, are passed in place of all three.
    """
    if fit_params is None:
        fit_params = row_arguments(estimator, data.weight, data.groups)
        if data.times is not None and has_fit_parameter(estimator, "times"):
            fit_params["times"] = data.times
    return fit_member(estimator, data.table, data.target, **fit_params)


def fit_fold(
    estimator: BaseEstimator,
    train: Dataset,
    test: Table | None,
    predict: Predict,
    fit_params: Mapping[str, object] | None = None,
) -> FoldFit:
    """Fit the estimator itself, as `fit_dataset` does, and predict the test rows."""
    started = time.perf_counter()
    model = fit_dataset(estimator, train, fit_params)
    predicted = np.empty((0, 0)) if test is None else predict(model, test)
    return FoldFit(model, predicted, time.perf_counter() - started)


def predict_folds(
    estimator: BaseEstimator, data: Dataset, folds: Sequence[Fold], predict: Predict
) -> Floats:
    """The predictions of a clone for each fold, in the order of `tested_rows(folds)`."""
    fits = (
        fit_fold(clone(estimator), data.take(fold.train), data.table.take(fold.test), predict)
        for fold in folds
    )
    return np.vstack([fit.predicted for fit in fits])
