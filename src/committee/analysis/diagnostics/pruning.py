"""Which members an ensemble needs, and the ensemble without the others."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.core.leakage import has_seen
from committee.core.metrics import LOSSES, PointwiseLoss, choose_loss
from committee.core.parameters import check_number
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats, Indices

_MAX_HELD_OUTPUTS = 2**24  # Forward selection uses only as many rows as give this many outputs.
_ROUNDING = 1e-12  # The whole ensemble must pass, in whatever order its members are summed.


def member_importance(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    loss: str | None = None,
    sample_weight: ArrayLike | None = None,
    X_train: TableLike | None = None,
) -> pd.DataFrame:
    """How much the loss rises when each member in turn is left out.

    No member is fitted again. A mean is taken over the others, and a stack's combiner is fitted to
    the others' out-of-fold predictions.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows that the model has not seen, and their targets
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
    loss_function = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]

    def loss_of(predicted: Floats) -> float:
        return loss_function(data.target, predicted, data.weight)

    leave_one_out = view.leave_one_out(data.table, view.read_training_table(X_train))
    without = np.array([loss_of(predicted) for predicted in leave_one_out])
    columns = {
        "weight": view.round_weights(),
        "alone": [loss_of(predicted) for predicted in view.round_predictions(data.table)],
        "without": without,
        "importance": without - loss_of(view.predict(data.table)),
    }
    return pd.DataFrame(columns, index=pd.Index(view.round_names(), name="member"))


def prune(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    tolerance: float = 0.01,
    *,
    loss: str | None = None,
    sample_weight: ArrayLike | None = None,
    X_train: TableLike | None = None,
) -> BaseEstimator:
    """A copy of the model with as few members as keep its loss within the tolerance.

    Members are put in order on half of the rows. The result is the shortest prefix of that order
    that is within the tolerance on all rows and on the other half, so that members that only suit
    the first half do not pass. A booster keeps its own order. A bag's members are ordered by
    squared error, whatever `loss` is, and every prefix up to twice the chosen one must pass too.

    Parameters
    ----------
    model : fitted ensemble
        It is not changed.
    X, y : rows that the model has not seen, and their targets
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
    loss_function = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]
    training = view.read_training_table(X_train)
    if has_seen(view.model, data):
        warnings.warn(
            "These look like the rows that the model was fitted on, where members that memorise "
            "seem best. Prune on held-out rows.",
            stacklevel=2,
        )
    weighted_rows = np.random.default_rng(0).permutation(np.flatnonzero(data.weight_shares))
    if len(weighted_rows) < 2:
        raise ValueError("prune needs at least 2 rows: it orders members on half of them.")
    ordering_rows = weighted_rows[::2]
    checking_rows = weighted_rows[1::2]
    checking = data.take(checking_rows)

    def losses(predicted: Floats) -> Floats:
        on_all = loss_function(data.target, predicted, data.weight)
        on_half = loss_function(checking.target, predicted[checking_rows], checking.weight)
        return np.array([on_all, on_half])

    is_bag = view.rule.is_mean and not view.has_named_members
    if view.has_named_members:
        order, stages = _backward_elimination(view, data, ordering_rows, loss_function, training)
    elif is_bag:
        order, stages = _forward_selection(view, data, ordering_rows)
    else:
        order = list(range(view.n_rounds))
        stages = view.staged(data.table)
    limits = losses(view.predict(data.table)) * (1 + tolerance + _ROUNDING)
    passes = np.array([(losses(predicted) <= limits).all() for predicted in stages])
    # Among a bag's many sizes one may pass by luck, so those up to twice it must pass too.
    size_factor = 2 if is_bag else 1
    sizes = (size for size in range(1, len(order)) if passes[size - 1 : size_factor * size].all())
    n_kept = next(sizes, len(order))
    return view.with_rounds(sorted(order[:n_kept]), training)


def _backward_elimination(
    view: EnsembleView,
    data: Dataset,
    rows: Indices,
    loss_function: PointwiseLoss,
    training: Table | None,
) -> tuple[list[int], Iterator[Floats]]:
    """The members, most needed first, and the prediction of each prefix of that order."""
    predict = view.rule.subset_predictor(view.members, data.table, training)
    sample = data.take(rows)
    kept = np.arange(view.n_members)
    dropped: list[int] = []
    while len(kept) > 1:
        subsets = [np.delete(kept, position) for position in range(len(kept))]
        losses = [
            loss_function(sample.target, predict(subset)[rows], sample.weight) for subset in subsets
        ]
        least_needed = np.nanargmin(losses)
        dropped.insert(0, int(kept[least_needed]))
        kept = subsets[least_needed]
    order = [int(kept[0]), *dropped]
    return order, (predict(np.sort(order[: size + 1])) for size in range(len(order)))


def _forward_selection(
    view: EnsembleView, data: Dataset, rows: Indices
) -> tuple[list[int], Iterator[Floats]]:
    """As `_backward_elimination`, for many members of equal weight.

    Each next member is the one that gives the mean so far the least squared error.
    """
    max_rows = max(1, _MAX_HELD_OUTPUTS // (view.n_members * data.target.n_outputs))
    sample = data.take(rows[:max_rows])
    errors = np.stack(list(view.outputs(sample.table)))
    errors -= sample.target.as_outputs()
    errors *= np.sqrt(sample.weight_shares)[:, None]
    errors = errors.reshape(view.n_members, -1)
    products = errors @ errors.T
    # This is what adding each member would add to the squared norm of the chosen ones' errors.
    increases = products.diagonal().copy()
    order = []
    for _ in range(view.n_members):
        best = int(increases.argmin())
        order.append(best)
        increases += 2 * products[best]
        increases[best] = np.inf
    return order, view.rule.staged(view.members.take(order), data.table)
