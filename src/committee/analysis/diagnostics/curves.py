"""How error and margins change as members are added."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.core.metrics import LOSSES, loss_names, true_class_probability
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats


def error_curve(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    X_train: TableLike | None = None,
) -> pd.DataFrame:
    """The loss of the first member, of the first two, and so on.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their targets
    sample_weight : array of shape (n_rows,), optional
    X_train : the table given to `fit`, which only a stack with `passthrough` needs

    Returns
    -------
    A frame indexed by the number of members, or of rounds where each has several. Its columns are
    `error` and `log_loss`, or `rmse` and `mae`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from committee import AdaBoostClassifier
    >>> X, y = make_moons(200, random_state=0)
    >>> error_curve(AdaBoostClassifier().fit(X, y), X, y)["error"][50].item()
    0.0
    """
    view, data = read_arguments(model, X, y, sample_weight)
    names = loss_names(view.task)
    losses = [
        [LOSSES[name](data.target, predicted, data.weight) for name in names]
        for predicted in view.staged(data.table, view.read_training_table(X_train))
    ]
    return pd.DataFrame(losses, index=round_counts(view), columns=list(names))


def round_counts(view: EnsembleView) -> pd.Index:
    """The index of a curve: the size of the ensemble after each round."""
    name = "members" if view.rule.members_per_round == 1 else "rounds"
    return pd.RangeIndex(1, view.n_rounds + 1, name=name)


def margins(model: BaseEstimator, X: TableLike, y: ArrayLike) -> Floats:
    """For each row, the true class's share less the largest share of another class.

    A margin lies between -1 and 1, and is negative where the model is wrong. The shares are those
    of the weighted vote for AdaBoost and hard votes, and otherwise the probabilities.
    """
    view, data = _read_classifier_arguments(model, X, y)
    shares = view.raw(data.table) if _weighted_vote(view) else view.predict(data.table)
    return _margins(shares, data.target)


def staged_margins(
    model: BaseEstimator, X: TableLike, y: ArrayLike, *, X_train: TableLike | None = None
) -> Iterator[Floats]:
    """`margins` after each round. Only a stack with `passthrough` needs `X_train`."""
    view, data = _read_classifier_arguments(model, X, y)
    if vote := _weighted_vote(view):
        stages = vote.staged_raw(view.members, data.table)
    else:
        stages = view.staged(data.table, view.read_training_table(X_train))
    return (_margins(shares, data.target) for shares in stages)


def _read_classifier_arguments(
    model: BaseEstimator, X: TableLike, y: ArrayLike
) -> tuple[EnsembleView, Dataset]:
    if EnsembleView.of(model).task.is_regression:
        raise ValueError("Margins compare classes. For a regressor, see error_curve.")
    return read_arguments(model, X, y)


def _weighted_vote(view: EnsembleView) -> WeightedSum | None:
    """The rule, if it sums votes and then puts them through a link, as that of AdaBoost does."""
    return view.rule.as_weighted_sum() if view.rule.votes and not view.rule.is_mean else None


def _margins(shares: Floats, target: Target) -> Floats:
    is_other = target.values[:, None] != np.arange(shares.shape[1])
    difference = true_class_probability(target, shares) - (shares * is_other).max(axis=1)
    return difference / shares.sum(axis=1)
