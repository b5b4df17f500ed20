"""The few estimators of scikit-learn that export: linear models, constants and their pipelines."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from committee.core.view import unfrozen
from committee.data.schema import Schema
from committee.derived.transformer import DerivedFeatures
from committee.interop.onnx.derived import derived_table
from committee.interop.onnx.graph import apply
from committee.interop.onnx.linear import DesignMatrix
from committee.interop.onnx.predictions import Converter, GraphPredictions, scores_by_class
from committee.interop.onnx.refusal import cannot_export
from committee.interop.onnx.table import GraphTable
from committee.learners.dense.linear import LinearInput
from committee.learners.external.estimators import member_output, task_of

# Classes must match exactly, since a subclass may predict in any way.
LINEAR_MODELS = (
    linear_model.ElasticNet,
    linear_model.Lasso,
    linear_model.LinearRegression,
    linear_model.LogisticRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    svm.LinearSVC,
    svm.LinearSVR,
)
_RANDOM_STRATEGIES = ("stratified", "uniform")


def convert_dummy(
    estimator: DummyClassifier | DummyRegressor, X: GraphTable, where: str
) -> GraphPredictions:
    if estimator.strategy in _RANDOM_STRATEGIES:
        raise cannot_export(estimator, where)
    row = member_output(estimator, np.zeros((1, 1)), task_of(estimator))
    n_rows = apply("Shape", X.columns[0].matrix.tensor, end=1)
    shape = apply("Concat", n_rows, [1], axis=0)
    return GraphPredictions.of(estimator, apply("Expand", row, shape))


def convert_linear(estimator: BaseEstimator, X: GraphTable, where: str) -> GraphPredictions:
    return _linear_predictions(estimator, _numeric_design(estimator, X))


def convert_pipeline(
    pipeline: Pipeline, X: GraphTable, where: str, convert: Converter
) -> GraphPredictions:
    """`convert` is for the last step. Only a linear model can follow a one-hot encoding."""
    transformed: GraphTable | DesignMatrix = X
    for name, step in pipeline.steps[:-1]:
        if step in (None, "passthrough"):
            continue
        if type(step) not in _TRANSFORMERS or isinstance(transformed, DesignMatrix):
            raise cannot_export(step, f"step {name!r} of {where}", instead="StandardScaler")
        transformed = _TRANSFORMERS[type(step)](step, transformed)
    last_step = unfrozen(pipeline[-1])
    if isinstance(transformed, GraphTable):
        return convert(last_step, transformed, where)
    if type(last_step) not in LINEAR_MODELS:
        raise cannot_export(last_step, where)
    return _linear_predictions(last_step, transformed)


def _linear_predictions(estimator: BaseEstimator, design: DesignMatrix) -> GraphPredictions:
    coefficients = (
        estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
    )
    scores = design.times(np.atleast_2d(coefficients)) + np.asarray(estimator.intercept_, float)
    task = task_of(estimator)
    if task.is_regression:
        return GraphPredictions.of(estimator, scores)
    probabilities = scores.logistic() if task.n_classes == 2 else scores.softmax()
    predicted_class = scores_by_class(scores, task.n_classes).argmax()
    return GraphPredictions(estimator, probabilities, predicted_class, scores)


def _numeric_design(estimator: BaseEstimator, X: GraphTable) -> DesignMatrix:
    """The columns that a scikit-learn estimator was fitted on, all read as numbers."""
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    n_columns = estimator.n_features_in_
    schema = Schema(names or None, n_columns, encoders=(None,) * n_columns)
    return DesignMatrix(X.numbers(schema), n_columns)


def _linear_input(step: LinearInput, X: GraphTable) -> GraphTable | DesignMatrix:
    design = DesignMatrix.standardised(step.standardiser_, X.numbers(step.schema_), step.schema_)
    return design if design.categories else GraphTable.of(design.numbers, design.n_numbers)


def _standard_scaler(step: StandardScaler, X: GraphTable) -> GraphTable:
    design = _numeric_design(step, X)
    numbers = design.numbers
    if step.with_mean:
        numbers -= step.mean_.astype(np.float64)
    if step.with_std:
        numbers /= step.scale_.astype(np.float64)
    return GraphTable.of(numbers, design.n_numbers)


_TRANSFORMERS: dict[type, Callable[..., GraphTable | DesignMatrix]] = {
    DerivedFeatures: derived_table,
    LinearInput: _linear_input,
    StandardScaler: _standard_scaler,
}
