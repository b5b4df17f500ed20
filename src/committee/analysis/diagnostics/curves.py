"""How error and margins change as members are added."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.diagnostics.subsets import staged
from committee.analysis.parts import EnsembleView
from committee.analysis.truth import Truth, read
from committee.engine.runtime.arrays import Floats


def error_curve(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, X_train: Any = None
) -> pd.DataFrame:
    """The loss of the first member, of the first two, and so on.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their answers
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
    parts, table, truth = read(model, X, y, sample_weight)
    losses = [
        [truth.loss(predicted, name) for name in truth.loss_names]
        for predicted in staged(parts, table, X_train)
    ]
    return pd.DataFrame(losses, counts(parts), list(truth.loss_names))


def counts(parts: EnsembleView) -> pd.Index:
    name = "members" if parts.members_per_round == 1 else "rounds"
    return pd.RangeIndex(1, parts.n_rounds + 1, name=name)


def margins(model: Any, X: Any, y: Any) -> Floats:
    """For each row, the true class's share less the largest share of another class.

    A margin lies between -1 and 1, and is negative where the model is wrong. The shares are those
    of the weighted vote for AdaBoost and hard votes, and otherwise the probabilities.
    """
    parts, table, truth = _read_classes(model, X, y)
    if not _softens_votes(parts):
        return _margins(parts.predict(table), truth)
    return _margins(parts.rule.raw(parts.members, table, parts.n_threads), truth)


def staged_margins(model: Any, X: Any, y: Any, *, X_train: Any = None) -> Iterator[Floats]:
    """`margins` after each round. Only a stack with `passthrough` needs `X_train`."""
    parts, table, truth = _read_classes(model, X, y)
    if _softens_votes(parts):
        stages = parts.rule.staged_raw(parts.members, table)
    else:
        stages = staged(parts, table, X_train)
    return (_margins(votes, truth) for votes in stages)


def _read_classes(model: Any, X: Any, y: Any) -> tuple[EnsembleView, Any, Truth]:
    if EnsembleView.of(model).classes is None:
        raise ValueError("Margins compare classes. For a regressor, see error_curve.")
    return read(model, X, y)


def _softens_votes(parts: EnsembleView) -> bool:
    return getattr(parts.rule, "votes", False) and not parts.is_mean


def _margins(votes: Floats, truth: Truth) -> Floats:
    is_other = truth.values[:, None] != np.arange(votes.shape[1])
    return (truth.own_share(votes) - (votes * is_other).max(axis=1)) / votes.sum(axis=1)
