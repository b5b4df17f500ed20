"""The `groups` and `times` arguments of `fit`, which say how rows may be split."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from committee.data.types import Labels
from committee.engine.runtime.arrays import Indices

_MAX_JOINED_SHARE = 0.25


def check_groups(groups: ArrayLike | None, n_rows: int) -> Labels | None:
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}. Give one label a row: {(n_rows,)}.")
    return labels


def group_codes(groups: ArrayLike | None, n_rows: int) -> Indices | None:
    """Each row's group, numbered from 0 in order of appearance. None if there are no groups."""
    if groups is None:
        return None
    codes, _ = pd.factorize(check_groups(groups, n_rows))
    if codes.min() < 0:
        raise ValueError("groups has missing labels. Give each such row a label of its own.")
    return codes


def join_groups(groups: Indices, copies: Indices) -> Indices:
    """The codes of the groups, where those that hold copies of one row have become one.

    If that would chain much of the table together, and so spoil the folds, the groups are kept.

    >>> join_groups(np.arange(8), np.array([0, 1, 0, 2, 3, 4, 5, 6])).tolist()
    [0, 1, 0, 2, 3, 4, 5, 6]
    """
    from scipy.sparse.csgraph import connected_components  # Few fits need it.

    n_groups = groups.max() + 1
    n_nodes = n_groups + copies.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, n_groups + copies)), (n_nodes,) * 2)
    joined = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
    max_size = max(_MAX_JOINED_SHARE * len(groups), np.bincount(groups).max())
    return joined if np.bincount(joined).max() <= max_size else groups


def time_ranks(times: ArrayLike | None, n_rows: int) -> Indices | None:
    """Each row's rank among the distinct times. None if there are no times."""
    if times is None:
        return None
    if np.shape(times) != (n_rows,):
        raise ValueError(f"times has shape {np.shape(times)}. Give one time a row: {(n_rows,)}.")
    values = pd.Series(np.asarray(times)).infer_objects()
    if pd.api.types.is_string_dtype(values) or values.isna().any():
        raise ValueError("times must hold a number or a date in every row, and no text.")
    return pd.factorize(values, sort=True)[0]
