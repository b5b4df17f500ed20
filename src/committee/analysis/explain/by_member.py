"""Which members decided a prediction, and how far they disagree."""

from itertools import islice

import numpy as np
from sklearn.base import BaseEstimator

from committee.analysis.explain.contributions import Contributions
from committee.core.base import flatten
from committee.core.metrics import predicted_classes
from committee.core.parameters import check_number
from committee.core.view import EnsembleView
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats
from committee.parallel.budget import thread_budget


def member_contributions(
    model: BaseEstimator, X: TableLike, *, n_samples: int = 256, random_state: RandomStateLike = 0
) -> Contributions:
    """Each member's output for each row, its weight, and its share of the result.

    In a weighted sum the share is the member's own term. Under a median it is the Shapley value,
    where an absent member has no weight and the empty coalition has the value 0. Under a fitted
    combiner it is the Shapley value, where an absent member gives its usual out-of-fold prediction.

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
    Contributions, whose `data` holds the members' outputs: rows by members, and by classes.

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
    view = EnsembleView.of(model)
    table = view.read(X)
    with thread_budget(view.n_threads):
        outputs = np.stack(list(view.outputs(table)), axis=1)
        effects = view.rule.contributions(
            view.members,
            table,
            outputs,
            n_samples=n_samples,
            random_state=random_state,
            n_threads=view.n_threads,
        )
    return Contributions.of(
        view,
        effects.values,
        effects.base,
        view.member_names(),
        is_exact=effects.is_exact,
        data=outputs[..., 0] if outputs.shape[2] == 1 else outputs,
        weights=view.rule.member_weights().copy(),
    )


def member_disagreement(model: BaseEstimator, X: TableLike) -> Floats:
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
    view = EnsembleView.of(model)
    table = view.read(X)
    if view.rule.members_predict:
        outputs = view.outputs(table)
        weights = view.rule.member_weights()
    else:
        n_early = (view.n_rounds - 1) // 2
        outputs = islice(view.staged(table), n_early, None)
        weights = np.ones(view.n_rounds - n_early)
    predicted = view.predict(table)
    with thread_budget(view.n_threads):
        pairs = zip(outputs, weights / weights.sum(), strict=True)
        if view.task.is_classification:
            codes = predicted_classes(predicted)
            dissent = (weight * (predicted_classes(output) != codes) for output, weight in pairs)
            return sum(dissent, np.zeros(table.n_rows)).clip(max=1)
        # The moments are taken about the ensemble's prediction, since a large offset in the
        # target would leave only rounding error.
        mean = np.zeros(predicted.shape)
        mean_square = np.zeros(predicted.shape)
        for output, weight in pairs:
            mean += weight * (output - predicted)
            mean_square += weight * (output - predicted) ** 2
    return flatten(np.sqrt((mean_square - mean**2).clip(0)))
