"""The default combiners of a stack."""

from itertools import pairwise

import numpy as np

from committee.ensembles.stacking.blend import (
    BlendClassifier,
    BlendRegressor,
    ProbabilityPool,
    meta_feature_widths,
)
from committee.interop.onnx.graph import Tensor, add_all, apply, hstack
from committee.interop.onnx.linear import DesignMatrix
from committee.interop.onnx.predictions import GraphPredictions, decision_scores, scores_by_class
from committee.interop.onnx.table import GraphTable


def convert_value_pool(model: BlendRegressor, X: GraphTable, where: str) -> GraphPredictions:
    pool = model.predictor_
    table = X.numbers(model.schema_)
    values = table.take(range(len(pool.weights))) @ pool.weights[:, None] + pool.intercept
    if pool.standardiser is not None:
        design = DesignMatrix.standardised(pool.standardiser, table, model.schema_)
        values += design.times(pool.coefficients[None])
    if pool.min_value is not None:
        values = apply("Max", values, pool.min_value)
    return GraphPredictions.of(model, values)


def convert_probability_pool(model: BlendClassifier, X: GraphTable, where: str) -> GraphPredictions:
    pool = model.predictor_
    table = X.numbers(model.schema_)
    spans = pairwise(np.cumsum([0, *meta_feature_widths(pool.kinds, pool.n_classes)]))
    members = []
    for index, (start, stop) in enumerate(spans):
        scores = _member_scores(pool, pool.kinds[index], table.take(range(start, stop)))
        members.append((scores * pool.inverse_temperatures[index]).softmax())
    mixture = add_all(member * share for member, share in zip(members, pool.mixture, strict=True))
    raw = add_all(
        apply("Log", probabilities + pool.floor) * factor
        for probabilities, factor in zip([mixture, *members], pool.factors, strict=True)
    )
    raw += pool.coefficients[:, 0]
    if pool.standardiser is not None:
        design = DesignMatrix.standardised(pool.standardiser, table, model.schema_)
        raw += design.times(pool.coefficients[:, 1:])
    return GraphPredictions.of(model, raw.softmax(), decision_scores(raw, pool.n_classes))


def _member_scores(pool: ProbabilityPool, method: str, columns: Tensor) -> Tensor:
    """One member's meta-features on the scale of log probabilities, as rows by classes."""
    if method == "predict_proba":
        probabilities = hstack(1.0 - columns, columns) if pool.n_classes == 2 else columns
        return apply("Log", apply("Max", probabilities, 0.0) + pool.floor)
    if method == "decision_function":
        return scores_by_class(columns, pool.n_classes)
    if method == "predict":
        return columns.cast(np.int64).one_hot(pool.n_classes)
    # The member is a regressor of class codes, so the nearest code gets the highest score.
    codes = np.arange(pool.n_classes, dtype=np.float64)
    return (columns * 2.0 - codes) * codes
