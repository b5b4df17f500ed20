"""What a majority would gain if its members erred independently, and what it really gains."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.analysis.diagnostics.curves import round_counts
from committee.core.metrics import loss_names, rmse
from committee.core.parameters import check_number
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.types import TableLike


class _CurvePoint(NamedTuple):
    """A row of `majority_vote_curve`."""

    member: float
    independent: float
    actual: float


def majority_vote_error(n_members: int, error: float) -> float:
    """The probability that half or more of independent members, each with this error, are wrong.

    >>> round(majority_vote_error(5, 0.1), 5)
    0.00856
    """
    check_number("n_members", n_members, 1, integer=True)
    check_number("error", error, 0, 1)
    return float(bdtrc((n_members - 1) // 2, n_members, error))


def majority_vote_curve(
    model: BaseEstimator, X: TableLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """The textbook's error for independent members, beside that of a fitted ensemble's own.

    Returns
    -------
    A frame indexed by the number of members, which all have the same weight here. Its columns are:

    - `member`: their mean error;
    - `independent`: `majority_vote_error` at that error;
    - `actual`: the share of rows on which half or more of them are wrong.

    For a regressor the columns are RMSEs: of the members, of a mean of members with uncorrelated
    errors, and of their actual mean.
    """
    view, data = read_arguments(model, X, y, sample_weight)
    points = _mean_curve(view, data) if view.task.is_regression else _vote_curve(view, data)
    curve = pd.DataFrame(points, index=round_counts(view), columns=_CurvePoint._fields)
    curve.attrs["loss"] = loss_names(view.task)[0]
    return curve


def _mean_curve(view: EnsembleView, data: Dataset) -> Iterator[_CurvePoint]:
    total = np.zeros(data.target.values.shape)
    squared_errors = 0.0
    for count, predicted in enumerate(view.round_predictions(data.table), 1):
        total += predicted
        squared_errors += rmse(data.target, predicted, data.weight) ** 2
        yield _CurvePoint(
            member=(squared_errors / count) ** 0.5,
            independent=squared_errors**0.5 / count,
            actual=rmse(data.target, total / count, data.weight),
        )


def _vote_curve(view: EnsembleView, data: Dataset) -> Iterator[_CurvePoint]:
    n_wrong = np.zeros(data.n_rows)
    for count, predicted in enumerate(view.round_classes(data.table), 1):
        n_wrong += predicted != data.target.values
        mean_error = min(1.0, float(data.weight_shares @ n_wrong) / count)
        yield _CurvePoint(
            member=mean_error,
            independent=majority_vote_error(count, mean_error),
            actual=float(data.weight_shares @ (2 * n_wrong >= count)),
        )
