"""Which members decided a prediction, and how far they disagree."""

from itertools import islice, permutations
from typing import Any

import numpy as np

from committee.analysis.explain.contributions import Contributions
from committee.analysis.parts import EnsembleView
from committee.analysis.truth import likeliest
from committee.core.base import flatten
from committee.core.parameters import check_number
from committee.core.rules import WeightedMedian, WeightedSum
from committee.core.shapley import AllCoalitions, Orders, shapley_values
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.shap.median import median_effects
from committee.ensembles.stacking.meta_features import join_features, meta_features
from committee.learners.external.estimators import member_output
from committee.parallel.budget import thread_budget

_EXACT_IN_A_MEDIAN, _EXACT_IN_A_STACK = 8, 12  # members


def member_contributions(
    model: Any, X: Any, *, n_samples: int = 256, random_state: Any = 0
) -> Contributions:
    """What each member said of each row, its weight, and its share of the result.

    In a weighted sum the share is the member's own term. Under a median it is the Shapley value,
    where absent members have no say and nobody says 0. Under a fitted combiner it is the Shapley
    value, where an absent member gives its usual out-of-fold answer.

    Parameters
    ----------
    model : fitted ensemble
    X : rows to explain
    n_samples : int, default=256
        Over 8 members in a median, or 12 in a stack, values are estimated from so many random
        orders of the members and their reverses.
    random_state : int or None, default=0

    Returns
    -------
    Contributions, whose `data` is what the members said: rows by members, and by classes.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> from committee import VotingRegressor
    >>> members = [("line", LinearRegression()), ("mean", DummyRegressor())]
    >>> vote = VotingRegressor(members, weights=[3, 1]).fit([[0], [1], [2]], [0, 4, 8])
    >>> found = member_contributions(vote, [[3]])
    >>> found.data.round(6).tolist(), found.values.round(6).tolist()
    ([[12.0, 4.0]], [[9.0, 1.0]])
    """
    check_number("n_samples", n_samples, 1, integer=True)
    parts = EnsembleView.of(model)
    table, is_exact = parts.table(X), True
    with thread_budget(parts.n_threads):
        said = np.stack(list(parts.outputs(table)), axis=1)
        if isinstance(parts.rule, WeightedSum):
            values, base = _terms(parts.rule, said), parts.rule.base
        elif isinstance(parts.rule, WeightedMedian):
            n_members = said.shape[1]  # the kernel indexes by it, so it is counted and not believed
            is_exact = n_members <= _EXACT_IN_A_MEDIAN
            orders = (
                np.array(list(permutations(range(n_members))))
                if is_exact
                else Orders.drawn(n_members, n_samples, random_state).orders
            )
            medians = parts.rule.combine(said[..., 0])[:, 0]
            values = median_effects(said[..., 0], parts.weights, medians, orders, parts.n_threads)
            values, base = values[..., None], np.zeros(1)
        elif is_exact := len(parts) <= _EXACT_IN_A_STACK:
            values, base = _in_combiner(parts, table, AllCoalitions(len(parts)))
        else:
            drawn = Orders.drawn(len(parts), n_samples, random_state)
            values, base = _in_combiner(parts, table, drawn)
    data = said[..., 0] if said.shape[2] == 1 else said
    rest = {"is_exact": is_exact, "data": data, "weights": parts.weights.copy()}
    return Contributions.of(parts, values, base, parts.names, **rest)


def _terms(rule: WeightedSum, said: Floats) -> Floats:
    terms = np.zeros((*said.shape[:2], len(rule.base)))
    members, columns = np.arange(said.shape[1]), rule.starts[:, None] + np.arange(said.shape[2])
    terms[:, members[:, None], columns] = said * rule.weights[:, None]
    return terms


def _in_combiner(
    parts: EnsembleView, table: Table, coalitions: AllCoalitions | Orders
) -> tuple[Floats, Floats]:
    """Passed-through columns keep their values, so their effect lies in the base."""
    rule = parts.rule
    asked = zip(parts.members, rule.methods, strict=True)
    answers = [meta_features(member, method, table, parts.classes) for member, method in asked]
    owners = np.repeat(np.arange(len(parts)), [each.shape[1] for each in answers])
    given, usual = np.hstack(answers), _usual_answers(parts)

    def worth(rows: Indices, numbers: Indices) -> Floats:
        mixed = np.where(coalitions.present(numbers)[:, owners], given[rows], usual)
        passed = table.take(rows).source if rule.passthrough else None
        features = join_features([mixed], rule.names, passed)
        return member_output(rule.estimator, features, parts.classes)

    n_cells = len(owners) + rule.passthrough * table.schema.n_columns
    return shapley_values(worth, coalitions, table.n_rows, n_cells)


def _usual_answers(parts: EnsembleView) -> Floats:
    """Each member's mean answer or, if it gives labels, its commonest."""
    record, usual = parts.model.out_of_fold_, []
    for answers, method in zip(record.answers, parts.rule.methods, strict=True):
        if parts.classes is not None and method == "predict" and not (answers % 1).any():
            labels, codes = np.unique(answers[:, 0], return_inverse=True)
            usual.append(labels[np.bincount(codes, record.weight).argmax()])
        else:
            usual.append(np.average(answers, axis=0, weights=record.weight))
    return np.hstack(usual)


def member_disagreement(model: Any, X: Any) -> Floats:
    """How far the members differ on each row.

    For classes, it is the share of their weight that predicts another label than the ensemble. For
    values, it is their weighted standard deviation. The members of gradient boosting and LogitBoost
    predict nothing alone, so the ensemble after each round of the later half stands in for them.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from committee import VotingClassifier
    >>> members = [(c, DummyClassifier(strategy="constant", constant=c)) for c in ("ash", "oak")]
    >>> vote = VotingClassifier(members, weights=[3, 1]).fit([[0], [1]], ["ash", "oak"])
    >>> member_disagreement(vote, [[0]]).tolist()
    [0.25]
    """
    parts = EnsembleView.of(model)
    table = parts.table(X)
    if parts.members_predict:
        outputs, weights = parts.outputs(table), parts.weights
    else:
        n_early = (parts.n_rounds - 1) // 2
        outputs = islice(parts.staged(table), n_early, None)
        weights = np.ones(parts.n_rounds - n_early)
    whole = parts.predict(table)
    with thread_budget(parts.n_threads):
        pairs = zip(outputs, weights / weights.sum(), strict=True)
        if parts.classes is not None:
            chosen = likeliest(whole)
            dissent = (weight * (likeliest(output) != chosen) for output, weight in pairs)
            return sum(dissent, np.zeros(table.n_rows)).clip(max=1)
        mean, square = np.zeros((2, *whole.shape))
        for output, weight in pairs:  # about the ensemble's value, or a large offset drowns them
            mean += weight * (output - whole)
            square += weight * (output - whole) ** 2
    return flatten(np.sqrt((square - mean**2).clip(0)))
