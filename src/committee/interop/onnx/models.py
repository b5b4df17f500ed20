"""Any estimator as a graph, by its members and its rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from committee.core.base import Classifier, SingleModel, is_ours
from committee.core.metrics import TIE_DECIMALS
from committee.core.rules.base import Rule
from committee.core.rules.weighted_median import WeightedMedian
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView, unfrozen
from committee.data.task import REGRESSION
from committee.ensembles.stacking.blend import (
    BlendClassifier,
    BlendRegressor,
    ProbabilityPool,
    ValuePool,
)
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.fold_average import FoldAverageClassifier
from committee.ensembles.stacking.meta_features import distinct_from
from committee.interop.onnx import dense, external
from committee.interop.onnx.columns import Columns
from committee.interop.onnx.graph import (
    Value,
    apply,
    beside,
    logistic,
    look_up,
    smallest,
    softmax,
    total,
)
from committee.interop.onnx.linear import pooled_scores, pooled_values
from committee.interop.onnx.predictions import GraphPredictions, as_scores
from committee.interop.onnx.trees import tree_sum, tree_values
from committee.learners.dense.base import DenseModel, DensePredictor
from committee.pipeline import TrainedPipeline

_ESTIMATORS = "one of committee's estimators or a linear model"

LINKS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda raw: raw,
    "shares": lambda raw: raw / raw.reduce("Sum"),
    "softmax": softmax,
    "logistic": logistic,
    "exp": partial(apply, "Exp"),
}


def convert(estimator: Any, X: Any, where: str = "the model") -> GraphPredictions:
    """What a fitted estimator says of X. `where` names it if it has to be refused."""
    estimator = unfrozen(estimator)
    if type(estimator) in external.LINEAR:
        return external.linear(estimator, X)
    if not isinstance(X, Columns):
        raise _refusal(estimator, where)
    if external.is_constant(estimator):
        return external.constant(estimator, X)
    if type(estimator) is Pipeline:
        return _pipeline(estimator, X, where)
    if not is_ours(estimator):
        raise _refusal(estimator, where)
    if isinstance(estimator, SingleModel):
        return _PREDICTORS[type(estimator.predictor_)](estimator, X, where)
    view = EnsembleView.of(estimator)
    predictions = _RULES[type(view.rule)](view, view.rule, X, where)
    if isinstance(estimator, TrainedPipeline) and (scaling := estimator.calibration):
        output = softmax(apply("Log", predictions.output + scaling.floor) * scaling.power)
        return GraphPredictions(estimator, output, predictions.winner)
    return predictions


def _refusal(estimator: Any, where: str, instead: str = _ESTIMATORS) -> TypeError:
    return TypeError(
        f"Cannot export {where}: {type(estimator).__name__} has no ONNX form here. Replace it with "
        f"{instead}, or keep the model with committee.save."
    )


def _pipeline(pipeline: Pipeline, X: Any, where: str) -> GraphPredictions:
    for name, step in pipeline.steps[:-1]:
        if step not in (None, "passthrough"):
            X = external.prepared(step, X) if isinstance(X, Columns) else None
            if X is None:
                raise _refusal(step, f"step {name!r} of {where}", "StandardScaler")
    return convert(pipeline[-1], X, where)


def _members(view: EnsembleView, X: Columns, where: str) -> list[GraphPredictions]:
    """Members that are estimators of their own."""
    X = X.matching(view.schema)
    return [
        convert(member, X.take(view.members.columns_of(index)), f"member {name!r} of {where}")
        for index, (member, name) in enumerate(zip(view.members, view.member_names(), strict=True))
    ]


def _weighted_sum(
    view: EnsembleView, rule: WeightedSum, X: Columns, where: str
) -> GraphPredictions:
    model, scores = view.model, None
    if (trees := view.members.as_trees(rule.votes)) is not None:
        raw = tree_sum(trees, X.numbers(model.schema_), rule)
    else:
        members = _members(view, X, where)
        raw = _sum_of_members(view, rule, members)
        if isinstance(model, FoldAverageClassifier):
            each = (member.answer("decision_function", view.task) for member in members)
            scores = total(each) / float(len(members))
    output = LINKS[rule.link](raw)
    if isinstance(model, Classifier) and model._rounds_ties:
        return GraphPredictions(model, output, apply("Round", output * 10.0**TIE_DECIMALS).argmax())
    return GraphPredictions.of(model, output, scores or as_scores(raw, len(rule.base)))


def _sum_of_members(
    view: EnsembleView, rule: WeightedSum, members: list[GraphPredictions]
) -> Value:
    # The members of LogitBoost are regressors, whatever the ensemble's task.
    task = view.task if rule.members_predict else REGRESSION
    terms = [
        member.member_output(task, rule.votes) * weight
        for member, weight in zip(members, rule.weights, strict=True)
    ]
    step = view.rule.members_per_round  # a member a class, or else each member fills all columns
    return beside(*(total(terms[first::step]) for first in range(step))) + rule.base


def _weighted_median(
    view: EnsembleView, rule: WeightedMedian, X: Columns, where: str
) -> GraphPredictions:
    if (trees := view.members.as_trees()) is not None:
        values = tree_values(trees, X.numbers(view.schema))
    else:
        values = beside(*(member.output for member in _members(view, X, where)))
    ascending, order = smallest(values, view.n_members)
    below = apply("CumSum", look_up(rule.weights, order), 1)
    middle = apply("GreaterOrEqual", below, below.take([-1]) * 0.5).cast(np.int32).argmax()
    return GraphPredictions.of(view.model, apply("GatherElements", ascending, middle, axis=1))


def _stack(view: EnsembleView, rule: FittedCombiner, X: Columns, where: str) -> GraphPredictions:
    members = _members(view, X, where)
    asked = zip(members, rule.methods, strict=True)
    answers = beside(*(member.answer(method, rule.task) for member, method in asked))
    features = Columns.of(answers, len(rule.names))
    if rule.passthrough:
        X = X.matching(view.schema)
        names = X.names and (*distinct_from(rule.names, X.names), *X.names)
        features = Columns(features.columns + X.columns, names)
    combiner = convert(rule.estimator, features, f"the final_estimator of {where}")
    output = combiner.member_output(rule.task)
    if rule.task.is_regression:
        return GraphPredictions.of(view.model, output)
    scores = combiner.answer("decision_function", rule.task)
    return GraphPredictions(view.model, output, combiner.codes(rule.task), scores)


def _probability_pool(model: BlendClassifier, X: Columns, where: str) -> GraphPredictions:
    pool = model.predictor_
    raw = pooled_scores(pool, X.numbers(model.schema_), model.schema_.n_levels)
    return GraphPredictions.of(model, softmax(raw), as_scores(raw, pool.n_classes))


def _value_pool(model: BlendRegressor, X: Columns, where: str) -> GraphPredictions:
    values = pooled_values(model.predictor_, X.numbers(model.schema_), model.schema_.n_levels)
    return GraphPredictions.of(model, values)


def _dense(model: DenseModel, X: Columns, where: str) -> GraphPredictions:
    output = dense.output(model.predictor_, X.numbers(model.schema_), partial(convert, where=where))
    return GraphPredictions.of(model, output)


# A new rule or predictor needs an entry in one of these two tables.
_RULES: dict[type[Rule], Callable[..., GraphPredictions]] = {
    WeightedSum: _weighted_sum,
    WeightedMedian: _weighted_median,
    FittedCombiner: _stack,
}
_PREDICTORS: dict[type, Callable[..., GraphPredictions]] = {
    ProbabilityPool: _probability_pool,
    ValuePool: _value_pool,
    DensePredictor: _dense,
}
