"""The `groups` argument of `fit`: rows that must stay together."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def group_codes(groups: Any, n_rows: int) -> NDArray[np.intp] | None:
    """Each row's group, numbered from 0 in order of appearance; None where none are given."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}. Give one label a row: {(n_rows,)}.")
    codes, _ = pd.factorize(labels)
    if codes.min() < 0:
        raise ValueError("groups has missing labels. Give each such row a label of its own.")
    return codes
