"""Which members an ensemble needs, and the ensemble without the others."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.calibration import Calibrated
from committee.analysis.diagnostics.subsets import (
    Subsets,
    alone,
    round_names,
    with_rounds,
    without_each,
)
from committee.analysis.parts import EnsembleView, unwrapped
from committee.analysis.truth import Truth, read
from committee.core.parameters import check_number
from committee.data.table import Table
from committee.data.targets import one_hot
from committee.engine.runtime.arrays import Floats

_ORDERING_CELLS = 2**24  # members' outputs held at a time


def member_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    loss: str | None = None,
    sample_weight: Any = None,
    X_train: Any = None,
) -> pd.DataFrame:
    """How much the loss rises when each member in turn is left out.

    No member is fitted again. A mean is taken over the others, and a stack's combiner is fitted to
    the others' out-of-fold answers.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows that the model has not seen, and their answers
    loss : {"log_loss", "error", "rmse", "mae"}, optional
        By default "log_loss", for a model without probabilities "error", and otherwise "rmse".
    sample_weight : array of shape (n_rows,), optional
    X_train : the table given to `fit`, which only a stack with `passthrough` needs

    Returns
    -------
    A frame with a row for each member, or for each round where that has several: its `weight`, its
    loss `alone`, the ensemble's loss `without` it, and the rise, its `importance`.
    """
    parts, table, truth = read(model, X, y, sample_weight)
    loss = truth.choose_loss(loss, hasattr(parts.model, "predict_proba"))
    without = np.array([truth.loss(each, loss) for each in without_each(parts, table, X_train)])
    columns = {
        "weight": parts.weights[:: parts.members_per_round],
        "alone": [truth.loss(each, loss) for each in alone(parts, table)],
        "without": without,
        "importance": without - truth.loss(parts.predict(table), loss),
    }
    return pd.DataFrame(columns, pd.Index(round_names(parts), name="member"))


def prune(
    model: Any,
    X: Any,
    y: Any,
    tolerance: float = 0.01,
    *,
    loss: str | None = None,
    sample_weight: Any = None,
    X_train: Any = None,
) -> Any:
    """A copy of the model with as few members as keep its loss within the tolerance.

    Members are put in order on half of the rows. The result is the shortest start of that order
    that is within the tolerance on all rows and on the other half, so that members who merely suit
    the first half do not pass. A booster keeps its own order.

    Parameters
    ----------
    model : fitted ensemble
        It is not changed.
    X, y : rows that the model has not seen, and their answers
    tolerance : float, default=0.01
        The share by which the loss may rise.
    loss, sample_weight, X_train : as in `member_importance`

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from committee import RandomForestRegressor
    >>> X, y = make_friedman1(1000, noise=1, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X[:500], y[:500])
    >>> len(prune(forest, X[500:], y[500:]).estimators_) < 50
    True
    """
    check_number("tolerance", tolerance, 0)
    parts, table, truth = read(model, X, y, sample_weight)
    loss = truth.choose_loss(loss, hasattr(parts.model, "predict_proba"))
    if truth.was_fitted_on(parts.model):
        warnings.warn(
            "These look like the rows that the model was fitted on, where members that memorise "
            "seem best. Prune on held-out rows.",
            stacklevel=2,
        )
    counted = np.random.default_rng(0).permutation(np.flatnonzero(truth.weight))
    if len(counted) < 2:
        raise ValueError("prune needs at least 2 rows: it orders members on half of them.")
    ordering, checking = counted[::2], counted[1::2]
    order, stages = _ordered(parts, table, truth, loss, ordering, X_train)
    check = truth.take(checking)

    def losses(predicted: Floats) -> Floats:
        return np.array([truth.loss(predicted, loss), check.loss(predicted[checking], loss)])

    limits = losses(parts.predict(table)) * (1 + tolerance + 1e-12)
    passes = np.array([(losses(each) <= limits).all() for each in stages])
    # Among a bag's many sizes one may pass by luck, so those up to twice it must pass too.
    reach = 2 if hasattr(parts.model, "draws_") else 1
    sizes = (size for size in range(1, len(order)) if passes[size - 1 : reach * size].all())
    size = next(sizes, len(order))
    pruned = with_rounds(parts, sorted(order[:size]), X_train)
    if size < len(order):
        vars(pruned).pop("held_out_errors_", None)  # they were those of all the members
    if parts.is_calibrated:
        pruned = Calibrated(pruned, unwrapped(model).tempering)
    if hasattr(model, "reading_"):  # an automatic committee hands back its inner stack
        pruned.reading_ = model.reading_
    return pruned


def _ordered(
    parts: EnsembleView, table: Table, truth: Truth, loss: str, rows: Any, X_train: Any
) -> tuple[list[int], Iterable[Floats]]:
    """The rounds, most needed first, and the prediction of each start of that order."""
    if hasattr(parts.model, "member_names_"):
        subsets, some = Subsets(parts, table, X_train), truth.take(rows)
        kept, dropped = list(range(len(parts))), list[int]()
        while len(kept) > 1:
            rests = ([each for each in kept if each != index] for index in kept)
            costs = [some.loss(subsets.predict(rest)[rows], loss) for rest in rests]
            dropped.insert(0, kept.pop(int(np.nanargmin(costs))))
        order = kept + dropped
        return order, (subsets.predict(order[: size + 1]) for size in range(len(order)))
    if not parts.is_mean:
        return list(range(parts.n_rounds)), parts.staged(table)
    rows = rows[: max(1, _ORDERING_CELLS // (len(parts) * len(parts.rule.base)))]
    order = _best_first(parts, table.take(rows), truth.take(rows))
    shuffled = replace(parts, members=parts.members.take(order))
    return order, shuffled.staged(table)


def _best_first(parts: EnsembleView, table: Table, truth: Truth) -> list[int]:
    """Members of equal say, each chosen to give the mean so far the least squared error."""
    offsets = np.stack(list(parts.outputs(table)))
    offsets -= truth.values if truth.classes is None else one_hot(truth.values, len(truth.classes))
    offsets *= np.sqrt(truth.weight)[:, None]
    offsets = offsets.reshape(len(parts), -1)
    products = offsets @ offsets.T
    costs, order = products.diagonal().copy(), []
    for _ in range(len(parts)):
        order.append(best := int(costs.argmin()))
        costs += 2 * products[best]
        costs[best] = np.inf
    return order
