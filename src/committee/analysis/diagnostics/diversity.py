"""How members differ from each other, pair by pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from committee.analysis.arguments import read_arguments
from committee.core.metrics import rmse
from committee.core.parameters import check_number
from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats


def diversity(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, max_members: int = 200
) -> pd.DataFrame:
    """Measures of each pair of members. The frame's `mean()` gives the ensemble's.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their answers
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
    chosen = np.zeros(view.n_rounds, bool)
    chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), max_members)).round().astype(int)] = 1

    def of_chosen(said: Iterator[Any], dtype: Any) -> NDArray[Any]:
        pairs = zip(said, chosen, strict=True)
        return np.array([each.astype(dtype) for each, is_chosen in pairs if is_chosen])

    with np.errstate(invalid="ignore", divide="ignore"):
        if view.task.is_regression:
            said = of_chosen(view.round_predictions(data.table), np.float64)
            measures = _of_values(said, data, view.rule.members_predict)
        else:
            said = of_chosen(
                view.round_classes(data.table), np.min_scalar_type(view.task.n_classes)
            )
            measures = _of_labels(said, data)
    names = np.array(view.round_names(), object)[chosen]
    first, second = np.triu_indices(len(names), 1)
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
    return pd.DataFrame(measures, index)


def _of_labels(said: NDArray[Any], data: Dataset) -> dict[str, Floats]:
    pair = first, second = np.triu_indices(len(said), 1)
    is_wrong = said != data.target.values
    faults = (is_wrong * data.weight_shares) @ is_wrong.T
    errors, neither = faults.diagonal(), faults[pair]
    only_first, only_second = errors[second] - neither, errors[first] - neither
    both = 1 - only_first - only_second - neither
    # Rounded, or a cell that holds no row might not be quite 0, and 0 / 0 might get a value.
    alike, unlike = both.round(12) * neither, only_first.round(12) * only_second.round(12)
    shares = np.array([np.bincount(each, data.weight_shares, said.max() + 1) for each in said])
    differ_by_chance = (1 - shares @ shares.T)[pair].round(12)
    later = (said[index + 1 :] != said[index] for index in range(len(said)))
    differ = np.concatenate([np.einsum("mr,r->m", each, data.weight_shares) for each in later])
    return {
        "error": (errors[first] + errors[second]) / 2,
        "disagreement": only_first + only_second,
        "double_fault": neither,
        "q": (alike - unlike) / (alike + unlike),
        "kappa": 1 - differ / np.where(differ_by_chance > 0, differ_by_chance, np.nan),
    }


def _of_values(said: Floats, data: Dataset, members_predict: bool) -> dict[str, Floats]:
    first, second = np.triu_indices(len(said), 1)
    errors = np.array([rmse(data.target, each, data.weight) for each in said])
    weight = data.weight_shares.repeat(said.shape[2]) / said.shape[2]
    cells = (said - data.target.values if members_predict else said).reshape(len(said), -1)
    return {
        "error": (errors[first] + errors[second]) / 2,
        "disagreement": pdist(cells, "euclidean", w=weight),
        "correlation": 1 - pdist(cells, "correlation", w=weight),
    }
