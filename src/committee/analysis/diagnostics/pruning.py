"""Which members an ensemble needs, and the ensemble without the others."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.arguments import read_arguments
from committee.core.metrics import LOSSES, PointwiseLoss, choose_loss
from committee.core.parameters import check_number
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices

_MAX_HELD_OUTPUTS = 2**24
_ROUNDING = 1e-12  # All the members must pass, in whatever order they are summed.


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
    view, data = read_arguments(model, X, y, sample_weight)
    measure = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]

    def loss_of(predicted: Floats) -> float:
        return measure(data.target, predicted, data.weight)

    rests = view.leave_one_out(data.table, view.read_training_table(X_train))
    without = np.array([loss_of(predicted) for predicted in rests])
    columns = {
        "weight": view.round_weights(),
        "alone": [loss_of(predicted) for predicted in view.round_predictions(data.table)],
        "without": without,
        "importance": without - loss_of(view.predict(data.table)),
    }
    return pd.DataFrame(columns, pd.Index(view.round_names(), name="member"))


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
    view, data = read_arguments(model, X, y, sample_weight)
    measure = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]
    training = view.read_training_table(X_train)
    if view.was_fitted_on(data.target):
        warnings.warn(
            "These look like the rows that the model was fitted on, where members that memorise "
            "seem best. Prune on held-out rows.",
            stacklevel=2,
        )
    counted = np.random.default_rng(0).permutation(np.flatnonzero(data.weight_shares))
    if len(counted) < 2:
        raise ValueError("prune needs at least 2 rows: it orders members on half of them.")
    ordering_rows, checking_rows = counted[::2], counted[1::2]
    checking = data.take(checking_rows)

    def losses(predicted: Floats) -> Floats:
        on_all = measure(data.target, predicted, data.weight)
        on_half = measure(checking.target, predicted[checking_rows], checking.weight)
        return np.array([on_all, on_half])

    is_bag = view.rule.is_mean and not view.has_named_members
    if view.has_named_members:
        order, stages = _backward_elimination(view, data, ordering_rows, measure, training)
    elif is_bag:
        order, stages = _forward_selection(view, data, ordering_rows)
    else:
        order, stages = list(range(view.n_rounds)), view.staged(data.table)
    limits = losses(view.predict(data.table)) * (1 + tolerance + _ROUNDING)
    passes = np.array([(losses(predicted) <= limits).all() for predicted in stages])
    # Among a bag's many sizes one may pass by luck, so those up to twice it must pass too.
    reach = 2 if is_bag else 1
    sizes = (size for size in range(1, len(order)) if passes[size - 1 : reach * size].all())
    return view.with_rounds(sorted(order[: next(sizes, len(order))]), training)


def _backward_elimination(
    view: EnsembleView, data: Dataset, rows: Indices, measure: PointwiseLoss, training: Table | None
) -> tuple[list[int], Iterator[Floats]]:
    """The members, most needed first, and the prediction of each prefix of that order."""
    predict = view.rule.subset_predictor(view.members, data.table, training)
    some = data.take(rows)
    kept = np.arange(view.n_members)
    dropped: list[int] = []
    while len(kept) > 1:
        rests = [np.delete(kept, place) for place in range(len(kept))]
        costs = [measure(some.target, predict(rest)[rows], some.weight) for rest in rests]
        least_needed = np.nanargmin(costs)
        dropped.insert(0, int(kept[least_needed]))
        kept = rests[least_needed]
    order = [int(kept[0]), *dropped]
    return order, (predict(np.sort(order[: size + 1])) for size in range(len(order)))


def _forward_selection(
    view: EnsembleView, data: Dataset, rows: Indices
) -> tuple[list[int], Iterator[Floats]]:
    """As `_backward_elimination`, for many members of equal weight.

    Each next member is the one that gives the mean so far the least squared error.
    """
    max_rows = max(1, _MAX_HELD_OUTPUTS // (view.n_members * data.target.n_outputs))
    some = data.take(rows[:max_rows])
    errors = np.stack(list(view.outputs(some.table)))
    errors -= some.target.as_outputs()
    errors *= np.sqrt(some.weight_shares)[:, None]
    errors = errors.reshape(view.n_members, -1)
    products = errors @ errors.T
    costs = products.diagonal().copy()
    order = []
    for _ in range(view.n_members):
        best = int(costs.argmin())
        order.append(best)
        costs += 2 * products[best]
        costs[best] = np.inf
    return order, view.rule.staged(view.members.take(order), data.table)
