"""What an ensemble would predict with only some of its members, and the model that does so.

The unit is a round: one member or, in a booster that grows a member for each class, all of those.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.analysis.parts import EnsembleView
from committee.analysis.truth import likeliest
from committee.core.rules import LINKS, WeightedMedian
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.meta_features import join_features, meta_features
from committee.learners.external.estimators import member_output


def round_names(parts: EnsembleView) -> list[str]:
    return parts.names if parts.members_per_round == 1 else list(map(str, range(parts.n_rounds)))


def staged(parts: EnsembleView, table: Table, X_train: Any = None) -> Iterator[Floats]:
    """The prediction of the first round, of the first two, and so on."""
    if not hasattr(parts.model, "member_names_"):
        return parts.staged(table)
    subsets = Subsets(parts, table, X_train)
    return (subsets.predict(range(count + 1)) for count in range(len(parts)))


def alone(parts: EnsembleView, table: Table) -> Iterator[Floats]:
    """Each round's own prediction. For a gradient's step, that is the starting score plus it."""
    if parts.members_predict:
        return parts.outputs(table)
    return (LINKS[parts.rule.link](parts.rule.base + step) for step in _steps(parts, table))


def labels(parts: EnsembleView, table: Table) -> Iterator[NDArray[np.intp]]:
    """The class that each round predicts or, for a gradient's step, favours."""
    if parts.members_predict:
        return map(likeliest, parts.outputs(table))
    return (likeliest(LINKS[parts.rule.link](step)) for step in _steps(parts, table))


def without_each(parts: EnsembleView, table: Table, X_train: Any = None) -> Iterator[Floats]:
    """The prediction without the first round, without the second, and so on."""
    everyone = np.arange(len(parts))
    if parts.members_predict and len(parts) == 1:
        yield np.full((table.n_rows, 1), np.nan)
    elif hasattr(parts.model, "member_names_"):
        subsets = Subsets(parts, table, X_train)
        yield from (subsets.predict(np.delete(everyone, index).tolist()) for index in everyone)
    elif isinstance(parts.rule, WeightedMedian):
        yield from _medians_without_each(np.hstack(list(parts.outputs(table))), parts.weights)
    else:
        total = parts.rule.raw(parts.members, table, parts.n_threads)
        for step, weight in zip(_steps(parts, table), parts.weights, strict=False):
            yield LINKS[parts.rule.link]((total - step) / (1 - weight if parts.is_mean else 1))


def _steps(parts: EnsembleView, table: Table) -> Iterator[Floats]:
    """What each round adds to a weighted sum."""
    if parts.members_per_round == 1:
        yield from parts.terms(table)
        return
    outputs = parts.outputs(table)
    for weights in parts.weights.reshape(parts.n_rounds, -1):
        yield np.hstack(list(islice(outputs, len(weights)))) * weights


def _medians_without_each(said: Floats, weights: Floats) -> Iterator[Floats]:
    """Rows are sorted once. Leaving a member out moves the half that is searched for."""
    rows, order = np.arange(len(said)), np.argsort(said, axis=1)
    ranks, shares = np.argsort(order, axis=1), weights / weights.sum()
    below = (np.cumsum(shares[order], axis=1) + rows[:, None]).ravel()  # rises through all rows
    for rank, share in zip(ranks.T, shares, strict=True):
        before, after = (
            np.searchsorted(below, rows + half) - rows * len(shares)
            for half in ((1 - share) / 2, (1 + share) / 2)
        )
        middle = np.where(before < rank, before, np.maximum(after, rank + 1))
        yield said[rows, order[rows, middle]][:, None]


class Subsets:
    """Predicts by any of a vote's or a stack's members, each of which is asked only once."""

    def __init__(self, parts: EnsembleView, table: Table, X_train: Any) -> None:
        self._parts, self._table, self._X_train = parts, table, X_train
        if isinstance(parts.rule, FittedCombiner):
            asked = zip(parts.members, parts.rule.methods, strict=True)
            self._said = [
                meta_features(member, method, table, parts.classes) for member, method in asked
            ]
        else:
            self._said = list(parts.terms(table))

    def predict(self, kept: Sequence[int]) -> Floats:
        kept = sorted(kept)
        parts, said = self._parts, [self._said[index] for index in kept]
        if not isinstance(parts.rule, FittedCombiner):
            return np.sum(said, axis=0) / (parts.weights[kept].sum() or np.nan)
        rule = with_rounds(parts, kept, self._X_train).rule_
        features = join_features(said, rule.names, self._table.source if rule.passthrough else None)
        return member_output(rule.estimator, features, parts.classes)


def with_rounds(parts: EnsembleView, kept: Sequence[int], X_train: Any = None) -> Any:
    """A copy of the model that has only these rounds, given in rising order.

    A stack's combiner is fitted again, to the out-of-fold answers of the members that stay.
    """
    if len(kept) == parts.n_rounds:
        return copy(parts.model)
    model, per_round = copy(getattr(parts.model, "stack_", parts.model)), parts.members_per_round
    positions = (np.array(kept)[:, None] * per_round + np.arange(per_round)).ravel()
    model.members_ = parts.members.take(positions)
    if hasattr(model, "member_names_"):
        _keep_named(model, positions)
    else:
        _keep_numbered(model, np.array(kept))
    if not isinstance(parts.rule, FittedCombiner):
        model.rule_ = _rule_of(parts, positions)
        return model
    if parts.rule.passthrough and X_train is None:
        raise ValueError(
            "This stack's combiner also reads the columns, so fitting it to fewer members needs "
            "the table that was given to fit. Pass that as X_train."
        )
    return model.with_final_estimator(model.final_estimator, X_train)


def _pick(items: Sequence[Any], positions: NDArray[np.intp]) -> tuple[Any, ...]:
    return tuple(items[position] for position in positions)


def _rule_of(parts: EnsembleView, positions: NDArray[np.intp]) -> Any:
    weights = parts.weights[positions]
    rule = replace(parts.rule, weights=weights / weights.sum() if parts.is_mean else weights)
    if parts.members_predict:
        return rule
    return replace(rule, first_columns=rule.first_columns[positions])


def _keep_named(model: Any, kept: NDArray[np.intp]) -> None:
    names = model.member_names_ = _pick(model.member_names_, kept)
    model.estimators = [
        (name, each if name in names else "drop") for name, each in model.estimators
    ]
    if hasattr(model, "stack_method_"):
        model.stack_method_ = list(_pick(model.stack_method_, kept))
    if (record := getattr(model, "out_of_fold_", None)) is not None:
        answers = _pick(record.answers, kept)
        model.out_of_fold_ = replace(record, answers=answers, seconds=record.seconds[kept])


def _keep_numbered(model: Any, kept: NDArray[np.intp]) -> None:
    state = vars(model)
    for name in state.keys() & {"n_estimators", "n_estimators_"}:
        state[name] = len(kept)
    for name in state.keys() & {"estimator_weights_", "estimator_errors_"}:
        state[name] = state[name][kept]
    for name in state.keys() & {"oob_score_", "oob_prediction_", "oob_decision_function_"}:
        del state[name]  # they spoke of all the members
    if "draws_" in state:
        seeds = np.concatenate([each.seeds for each in model.draws_])
        plans = np.repeat(np.arange(len(model.draws_)), [len(each) for each in model.draws_])
        model.draws_ = tuple(
            replace(each, seeds=seeds[kept[plans[kept] == index]])
            for index, each in enumerate(model.draws_)
        )
    if (leaves := state.get("leaf_targets_")) is not None:
        model.leaf_targets_ = replace(leaves, first_leaves=leaves.first_leaves[[*kept, -1]])
