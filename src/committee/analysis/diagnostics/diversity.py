"""How members differ from each other, pair by pair."""

from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.core.metrics import rmse
from committee.core.parameters import check_number
from committee.data.dataset import Dataset
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats

# Shares are rounded to this many decimals. Otherwise a share of no rows might not be exactly 0,
# and 0 / 0 might get a value.
_SHARE_DECIMALS = 12


def diversity(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_members: int = 200,
) -> pd.DataFrame:
    """Measures of each pair of members. The frame's `mean()` gives the ensemble's.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their targets
    sample_weight : array of shape (n_rows,), optional
    max_members : int, default=200
        Of a larger ensemble, this many evenly spaced members are paired.

    Returns
    -------
    A frame with a row for each pair, and NaN where a measure is undefined. For a classifier:

    - `error`: the mean of the two members' errors;
    - `disagreement`: the share of rows on which just one is right;
    - `double_fault`: the share on which both are wrong;
    - `q`: Yule's Q of their being right, which is 0 for independent members;
    - `kappa`: Cohen's kappa of their labels, which is 1 where they always agree.

    For a regressor: `error`, their mean RMSE; `disagreement`, the RMSE of one against the other;
    and the `correlation` of their errors or, for gradient boosting, of their steps.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from committee import RandomForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(5).fit(X[::2], y[::2])
    >>> diversity(forest, X[1::2], y[1::2]).shape
    (10, 5)
    """
    check_number("max_members", max_members, 2, integer=True)
    view, data = read_arguments(model, X, y, sample_weight)
    positions = np.linspace(0, view.n_rounds - 1, min(view.n_rounds, max_members)).round()
    is_paired = np.isin(np.arange(view.n_rounds), positions)
    with np.errstate(invalid="ignore", divide="ignore"):
        if view.task.is_regression:
            values = compress(view.round_predictions(data.table), is_paired)
            predictions = np.array(list(values), np.float64)
            measures = _regression_measures(predictions, data, view.rule.members_predict)
        else:
            # The smallest type keeps the classes of many members on many rows small.
            code_type = np.min_scalar_type(view.task.n_classes)
            classes = compress(view.round_classes(data.table), is_paired)
            codes = np.array([each.astype(code_type) for each in classes])
            measures = _classification_measures(codes, data)
    names = np.array(view.round_names(), object)[is_paired]
    first, second = np.triu_indices(len(names), 1)
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
    return pd.DataFrame(measures, index=index)


def _classification_measures(codes: NDArray[np.integer], data: Dataset) -> dict[str, Floats]:
    """`codes` holds the predicted classes, as members by rows."""
    first, second = np.triu_indices(len(codes), 1)
    is_wrong = codes != data.target.values
    joint_errors = (is_wrong * data.weight_shares) @ is_wrong.T
    errors = joint_errors.diagonal()
    both_wrong = joint_errors[first, second]
    only_first_right = errors[second] - both_wrong
    only_second_right = errors[first] - both_wrong
    both_right = 1 - only_first_right - only_second_right - both_wrong
    concordant = both_right.round(_SHARE_DECIMALS) * both_wrong
    discordant = only_first_right.round(_SHARE_DECIMALS) * only_second_right.round(_SHARE_DECIMALS)
    return {
        "error": (errors[first] + errors[second]) / 2,
        "disagreement": only_first_right + only_second_right,
        "double_fault": both_wrong,
        "q": (concordant - discordant) / (concordant + discordant),
        "kappa": _pairwise_kappa(codes, data.weight_shares),
    }


def _pairwise_kappa(codes: NDArray[np.integer], weight: Floats) -> Floats:
    """Cohen's kappa of each pair: 1 less their observed disagreement over the expected one."""
    n_classes = int(codes.max()) + 1
    class_shares = np.array([np.bincount(each, weight, minlength=n_classes) for each in codes])
    pairs = np.triu_indices(len(codes), 1)
    expected = (1 - class_shares @ class_shares.T)[pairs].round(_SHARE_DECIMALS)
    differs_from_later = (codes[index + 1 :] != codes[index] for index in range(len(codes)))
    observed = np.concatenate([np.einsum("mr,r->m", each, weight) for each in differs_from_later])
    return 1 - observed / np.where(expected > 0, expected, np.nan)


def _regression_measures(
    predictions: Floats, data: Dataset, members_predict: bool
) -> dict[str, Floats]:
    """`predictions` is members by rows by targets."""
    n_members, _, n_targets = predictions.shape
    first, second = np.triu_indices(n_members, 1)
    errors = np.array([rmse(data.target, each, data.weight) for each in predictions])
    weight = data.weight_shares.repeat(n_targets) / n_targets
    compared = predictions - data.target.values if members_predict else predictions
    vectors = compared.reshape(n_members, -1)
    return {
        "error": (errors[first] + errors[second]) / 2,
        "disagreement": pdist(vectors, "euclidean", w=weight),
        "correlation": 1 - pdist(vectors, "correlation", w=weight),
    }
