"""Any estimator as a graph, by its members and its rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from committee.analysis.calibration import Calibrated
from committee.analysis.parts import EnsembleView, unwrapped
from committee.core.base import reads_tables
from committee.core.rules import WeightedMedian, WeightedSum
from committee.ensembles.stacking.blend import ProbabilityPool, ValuePool
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.fold_average import FoldAverageClassifier
from committee.ensembles.stacking.meta_features import distinct_from
from committee.ensembles.stacking.voting import VotingClassifier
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
from committee.learners.dense.base import DensePredictor
from committee.learners.trees.members import TreeMembers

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
    estimator = unwrapped(estimator)
    if type(estimator) in external.LINEAR:
        return external.linear(estimator, X)
    if not isinstance(X, Columns):
        raise _refusal(estimator, where)
    if external.is_constant(estimator):
        return external.constant(estimator, X)
    if type(estimator) is Pipeline:
        return _pipeline(estimator, X, where)
    if type(estimator) is Calibrated:
        inner, tempering = convert(estimator.estimator, X, where), estimator.tempering
        output = softmax(apply("Log", inner.output + tempering.floor) * tempering.power)
        return GraphPredictions(estimator, output, inner.winner)
    if not reads_tables(estimator) or type(EnsembleView.of(estimator).rule) not in _RULES:
        raise _refusal(estimator, where)
    parts = EnsembleView.of(estimator)
    return _RULES[type(parts.rule)](parts, X, where)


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


def _members(parts: EnsembleView, X: Columns, where: str) -> list[GraphPredictions]:
    """Members that are estimators of their own."""
    X = X.matching(parts.model.schema_)
    members = zip(parts.members, parts.members.columns, parts.names, strict=True)
    return [
        convert(member, X.take(columns), f"member {name!r} of {where}")
        for member, columns, name in members
    ]


def _weighted_sum(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    model, rule, scores = parts.model, parts.rule, None
    if isinstance(parts.members, TreeMembers):
        trees = parts.members.voters if rule.votes else parts.members.trees
        raw = tree_sum(trees, X.numbers(model.schema_), rule)
    else:
        members = _members(parts, X, where)
        raw = _sum_of_members(parts, members)
        if isinstance(model, FoldAverageClassifier):
            each = (member.answer("decision_function", parts.classes) for member in members)
            scores = total(each) / float(len(members))
    output = LINKS[rule.link](raw)
    if isinstance(model, VotingClassifier):  # it rounds, so that equal shares tie
        return GraphPredictions(model, output, apply("Round", output * 1e14).argmax())
    return GraphPredictions.of(model, output, scores or as_scores(raw, len(rule.base)))


def _sum_of_members(parts: EnsembleView, members: list[GraphPredictions]) -> Value:
    rule = parts.rule
    terms = [
        member.member_output(parts.members.classes, rule.votes) * weight
        for member, weight in zip(members, rule.weights, strict=True)
    ]
    step = parts.members_per_round  # a member a class, or else each member fills all columns
    return beside(*(total(terms[first::step]) for first in range(step))) + rule.base


def _weighted_median(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    if isinstance(parts.members, TreeMembers):
        values = tree_values(parts.members.trees, X.numbers(parts.model.schema_))
    else:
        values = beside(*(member.output for member in _members(parts, X, where)))
    ascending, order = smallest(values, len(parts))
    below = apply("CumSum", look_up(parts.rule.weights, order), 1)
    middle = apply("GreaterOrEqual", below, below.take([-1]) * 0.5).cast(np.int32).argmax()
    return GraphPredictions.of(parts.model, apply("GatherElements", ascending, middle, axis=1))


def _stack(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    rule, members = parts.rule, _members(parts, X, where)
    asked = zip(members, rule.methods, strict=True)
    answers = beside(*(member.answer(method, rule.classes) for member, method in asked))
    features = Columns.of(answers, len(rule.names))
    if rule.passthrough:
        X = X.matching(parts.model.schema_)
        names = X.names and (*distinct_from(rule.names, X.names), *X.names)
        features = Columns(features.columns + X.columns, names)
    combiner = convert(rule.estimator, features, f"the final_estimator of {where}")
    output = combiner.member_output(rule.classes)
    if rule.classes is None:
        return GraphPredictions.of(parts.model, output)
    scores = combiner.answer("decision_function", rule.classes)
    return GraphPredictions(parts.model, output, combiner.codes(rule.classes), scores)


def _probability_pool(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    schema = parts.model.schema_
    raw = pooled_scores(parts.rule, X.numbers(schema), schema.n_levels)
    return GraphPredictions.of(parts.model, softmax(raw), as_scores(raw, parts.rule.n_classes))


def _value_pool(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    schema = parts.model.schema_
    return GraphPredictions.of(
        parts.model, pooled_values(parts.rule, X.numbers(schema), schema.n_levels)
    )


def _smooth(parts: EnsembleView, X: Columns, where: str) -> GraphPredictions:
    numbers = X.numbers(parts.model.schema_)
    return GraphPredictions.of(
        parts.model, dense.output(parts.rule, numbers, partial(convert, where=where))
    )


_RULES: dict[type, Callable[[EnsembleView, Columns, str], GraphPredictions]] = {
    WeightedSum: _weighted_sum,
    WeightedMedian: _weighted_median,
    FittedCombiner: _stack,
    ProbabilityPool: _probability_pool,
    ValuePool: _value_pool,
    DensePredictor: _smooth,
}
