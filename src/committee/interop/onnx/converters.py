"""Any fitted estimator as graph expressions: an ensemble by its members and its rule."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from committee.core.base import SingleModel, is_ours
from committee.core.metrics import TIE_DECIMALS
from committee.core.rules.base import Rule
from committee.core.rules.weighted_median import WeightedMedian
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView, HasMembers, unfrozen
from committee.data.task import REGRESSION
from committee.derived.estimators import DerivedClassifier, DerivedRegressor
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.blend import ProbabilityPool, ValuePool
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.meta_features import distinct_from
from committee.ensembles.stacking.rounding import SPLITTING_FACTOR
from committee.interop.onnx.blend import convert_probability_pool, convert_value_pool
from committee.interop.onnx.calibration import calibrated_probabilities
from committee.interop.onnx.dense import convert_dense
from committee.interop.onnx.derived import convert_derived
from committee.interop.onnx.external import (
    LINEAR_MODELS,
    convert_dummy,
    convert_linear,
    convert_pipeline,
)
from committee.interop.onnx.graph import Tensor, add_all, apply, gather, hstack
from committee.interop.onnx.predictions import GraphPredictions, decision_scores
from committee.interop.onnx.refusal import cannot_export
from committee.interop.onnx.sums import row_sums
from committee.interop.onnx.table import GraphTable
from committee.interop.onnx.trees import tree_sum, tree_values
from committee.learners.dense.base import DensePredictor
from committee.pipeline import TrainedPipeline


def convert(estimator: BaseEstimator, X: GraphTable, where: str = "the model") -> GraphPredictions:
    """The predictions of a fitted estimator for X. `where` locates it, if it has to be refused."""
    estimator = unfrozen(estimator)
    if type(estimator) in _BY_CLASS:
        return _BY_CLASS[type(estimator)](estimator, X, where)
    if is_ours(estimator) and isinstance(estimator, HasMembers):
        return _convert_ensemble(EnsembleView.of(estimator), X, where)
    if is_ours(estimator) and isinstance(estimator, SingleModel):
        if type(estimator.predictor_) not in _BY_PREDICTOR:
            raise cannot_export(estimator.predictor_, where)
        return _BY_PREDICTOR[type(estimator.predictor_)](estimator, X, where)
    raise cannot_export(estimator, where)


def _convert_ensemble(view: EnsembleView, X: GraphTable, where: str) -> GraphPredictions:
    if type(view.rule) not in _BY_RULE:
        raise cannot_export(view.rule, where)
    return _BY_RULE[type(view.rule)](view, view.rule, X, where)


def _convert_trained_pipeline(
    pipeline: TrainedPipeline, X: GraphTable, where: str
) -> GraphPredictions:
    predictions = _convert_ensemble(EnsembleView.of(pipeline), X, where)
    scaling = pipeline.calibration
    if scaling is None:
        return predictions
    calibrated = (apply("Log", predictions.output + scaling.floor) * scaling.power).softmax()
    return GraphPredictions(pipeline, calibrated, predictions.predicted_class)


def _convert_members(view: EnsembleView, X: GraphTable, where: str) -> list[GraphPredictions]:
    """The predictions of members that are estimators of their own, and not one set of trees."""
    X = X.matching(view.schema)
    return [
        convert(member, X.take(view.members.columns_of(index)), f"member {name!r} of {where}")
        for index, (member, name) in enumerate(zip(view.members, view.member_names(), strict=True))
    ]


def _convert_weighted_sum(
    view: EnsembleView, rule: WeightedSum, X: GraphTable, where: str
) -> GraphPredictions:
    if rule.link not in _BY_LINK:
        raise TypeError(
            f"Cannot export {where}: the link {rule.link!r} has no ONNX form here. Choose another "
            "loss, or keep the model with committee.save."
        )
    trees = view.members.as_trees(rule.votes)
    if trees is None:
        members = _convert_members(view, X, where)
        raw = _sum_of_members(view, rule, members)
    else:
        raw = tree_sum(trees, X.numbers(view.schema), rule)
    if rule.calibration is None:
        output = _BY_LINK[rule.link](raw, len(rule.base))
    else:
        output = calibrated_probabilities(rule.calibration, raw, len(rule.base))
    if view.task.is_regression:
        return GraphPredictions.of(view.model, output)
    if trees is None and rule.is_mean:
        # The decision function of an average is the mean of its members' decision functions.
        terms = (member.meta_features("decision_function", view.task) for member in members)
        scores = add_all(terms) / float(len(members))
    else:
        scores = decision_scores(raw, len(rule.base))
    ranked = apply("Round", output * 10.0**TIE_DECIMALS) if view.model._rounds_ties else output
    return GraphPredictions(view.model, output, ranked.argmax(), scores)


def _sum_of_members(
    view: EnsembleView, rule: WeightedSum, members: list[GraphPredictions]
) -> Tensor:
    # Members that only correct a score are regressors, whatever the ensemble's task.
    task = view.task if rule.members_predict else REGRESSION
    terms = [
        member.member_output(task, rule.votes) * weight
        for member, weight in zip(members, rule.weights, strict=True)
    ]
    # Either a round has a member for each column, or its one member fills all the columns.
    step = rule.members_per_round
    return hstack(*(add_all(terms[first::step]) for first in range(step))) + rule.base


def _convert_weighted_median(
    view: EnsembleView, rule: WeightedMedian, X: GraphTable, where: str
) -> GraphPredictions:
    if (trees := view.members.as_trees()) is not None:
        values = tree_values(trees, X.numbers(view.schema))
    else:
        values = hstack(*(member.output for member in _convert_members(view, X, where)))
    ascending, order = values.smallest(view.n_members)
    cumulative_weight = apply("CumSum", gather(rule.weights, order), 1)
    half = cumulative_weight.take([-1]) * 0.5
    middle = apply("GreaterOrEqual", cumulative_weight, half).cast(np.int32).argmax()
    return GraphPredictions.of(view.model, apply("GatherElements", ascending, middle, axis=1))


def _convert_stack(
    view: EnsembleView, rule: FittedCombiner, X: GraphTable, where: str
) -> GraphPredictions:
    members = _convert_members(view, X, where)
    columns = [
        member.meta_features(method, rule.task)
        for member, method in zip(members, rule.methods, strict=True)
    ]
    stacked = hstack(*columns)
    if rule.steps is not None:
        stacked = _round_meta_features(stacked, rule.steps)
    features = GraphTable.of(stacked, len(rule.names))
    if rule.passthrough:
        X = X.matching(view.schema)
        names = X.names and (*distinct_from(rule.names, X.names), *X.names)
        features = GraphTable(features.columns + X.columns, names)
    combiner = convert(rule.estimator, features, f"the final_estimator of {where}")
    output = combiner.member_output(rule.task)
    if rule.task.is_regression:
        return GraphPredictions.of(view.model, output)
    scores = combiner.meta_features("decision_function", rule.task)
    return GraphPredictions(view.model, output, combiner.codes(rule.task), scores)


def _round_meta_features(features: Tensor, steps: Floats) -> Tensor:
    multiples = apply("Round", features / steps)
    scaled = multiples * SPLITTING_FACTOR
    rounded = (scaled - (scaled - multiples)) * steps
    return apply("Where", apply("IsNaN", rounded), features, rounded)


# Whatever has no entry in these tables is refused. Classes must match exactly, since a subclass
# may predict in any way.
_BY_RULE: dict[type[Rule], Callable[..., GraphPredictions]] = {
    WeightedSum: _convert_weighted_sum,
    WeightedMedian: _convert_weighted_median,
    FittedCombiner: _convert_stack,
}
_BY_LINK: dict[str, Callable[[Tensor, int], Tensor]] = {
    "identity": lambda raw, n_columns: raw,
    "shares": lambda raw, n_columns: raw / row_sums(raw, n_columns),
    "softmax": lambda raw, n_columns: raw.softmax(),
    "logistic": lambda raw, n_columns: raw.logistic(),
    "exp": lambda raw, n_columns: apply("Exp", raw),
}
_BY_PREDICTOR: dict[type, Callable[..., GraphPredictions]] = {
    ProbabilityPool: convert_probability_pool,
    ValuePool: convert_value_pool,
    DensePredictor: partial(convert_dense, convert=convert),
}
_BY_CLASS: dict[type, Callable[..., GraphPredictions]] = {
    **dict.fromkeys(LINEAR_MODELS, convert_linear),
    DerivedClassifier: partial(convert_derived, convert=convert),
    DerivedRegressor: partial(convert_derived, convert=convert),
    DummyClassifier: convert_dummy,
    DummyRegressor: convert_dummy,
    Pipeline: partial(convert_pipeline, convert=convert),
    TrainedPipeline: _convert_trained_pipeline,
}
