"""The few estimators of scikit-learn that export: linear models, constants and their pipelines."""

from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.preprocessing import StandardScaler

from committee.data.schema import Schema
from committee.interop.onnx.columns import Columns
from committee.interop.onnx.graph import apply, beside, logistic, softmax
from committee.interop.onnx.linear import Design
from committee.interop.onnx.predictions import GraphPredictions
from committee.learners.dense.linear import LinearInput
from committee.learners.external.estimators import member_output, task_of

# Exact types, since a subclass may predict in any way.
LINEAR = (
    linear_model.ElasticNet,
    linear_model.Lasso,
    linear_model.LinearRegression,
    linear_model.LogisticRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    svm.LinearSVC,
    svm.LinearSVR,
)


def is_constant(estimator: Any) -> bool:
    is_dummy = type(estimator) in (DummyClassifier, DummyRegressor)
    return is_dummy and estimator.strategy not in ("stratified", "uniform")


def constant(estimator: Any, X: Columns) -> GraphPredictions:
    row = member_output(estimator, np.zeros((1, 1)), task_of(estimator))
    shape = apply("Concat", apply("Shape", X.columns[0].block.value, end=1), [1], axis=0)
    return GraphPredictions.of(estimator, apply("Expand", row, shape))


def prepared(step: Any, X: Columns) -> Columns | Design | None:
    """What a step of a pipeline makes of X; None if it does not export."""
    if type(step) is LinearInput:
        schema = step.schema_
        design = Design.standardised(step.standardiser_, X.numbers(schema), schema.n_levels)
        return design if design.categories else Columns.of(design.numbers, design.n_numbers)
    if type(step) is not StandardScaler:
        return None
    numbers, width, _ = _plain(step, X)
    numbers = numbers - step.mean_.astype(np.float64) if step.with_mean else numbers
    return Columns.of(numbers / step.scale_.astype(np.float64) if step.with_std else numbers, width)


def linear(estimator: Any, X: Columns | Design) -> GraphPredictions:
    design = X if isinstance(X, Design) else _plain(estimator, X)
    coefficients = estimator.coef_
    coefficients = coefficients.toarray() if hasattr(coefficients, "toarray") else coefficients
    scores = design.times(np.atleast_2d(coefficients)) + np.asarray(estimator.intercept_, float)
    if not hasattr(estimator, "classes_"):
        return GraphPredictions.of(estimator, scores)
    if len(estimator.classes_) == 2:
        return GraphPredictions(
            estimator, logistic(scores), beside(0.0 - scores, scores).argmax(), scores
        )
    return GraphPredictions(estimator, softmax(scores), scores.argmax(), scores)


def _plain(estimator: Any, X: Columns) -> Design:
    names, width = tuple(getattr(estimator, "feature_names_in_", ())), estimator.n_features_in_
    return Design(X.numbers(Schema(names or None, width, (None,) * width)), width)
