"""What a majority would gain if its members erred independently, and what it really gains."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from committee.analysis.diagnostics.curves import counts
from committee.analysis.diagnostics.subsets import alone, labels
from committee.analysis.truth import read
from committee.core.parameters import check_number


def majority_vote_error(n_members: int, error: float) -> float:
    """The chance that half or more of independent members, each with this error, are wrong.

    >>> round(majority_vote_error(5, 0.1), 5)
    0.00856
    """
    check_number("n_members", n_members, 1, integer=True)
    check_number("error", error, 0, 1)
    return float(bdtrc((n_members - 1) // 2, n_members, error))


def majority_vote_curve(model: Any, X: Any, y: Any, *, sample_weight: Any = None) -> pd.DataFrame:
    """The textbook's error for independent members, beside that of a fitted ensemble's own.

    Returns
    -------
    A frame indexed by the number of members, who all have the same say here. Its columns are:

    - `member`: their mean error;
    - `independent`: `majority_vote_error` at that error;
    - `actual`: the share of rows on which half or more of them are wrong.

    For a regressor the columns are RMSEs: of the members, of a mean of members with uncorrelated
    errors, and of their actual mean.
    """
    parts, table, truth = read(model, X, y, sample_weight)
    total, errors, rows = np.zeros(truth.values.shape), 0.0, []
    if parts.classes is None:
        for count, predicted in enumerate(alone(parts, table), 1):
            total += predicted
            errors += truth.loss(predicted, "rmse") ** 2
            actual = truth.loss(total / count, "rmse")
            rows.append(((errors / count) ** 0.5, errors**0.5 / count, actual))
    else:
        for count, said in enumerate(labels(parts, table), 1):
            total += said != truth.values
            mean = min(1.0, float(truth.weight @ total) / count)
            actual = float(truth.weight @ (2 * total >= count))
            rows.append((mean, majority_vote_error(count, mean), actual))
    curve = pd.DataFrame(rows, counts(parts), ["member", "independent", "actual"])
    curve.attrs["loss"] = truth.loss_names[0]
    return curve
