"""Weighted quantiles of many groups of rows at once, such as the residuals in each leaf."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats, Indices

_MAX_BUCKETS = 1024
_ROWS_PER_BUCKET = 4
_SAMPLE_SIZE = 500
_MIN_RANGE = 1e-300
# This fraction of a group's weight keeps rounding from hiding that a level is between two values.
_TOLERANCE = 1e-10


def quantiles(
    values: NDArray[np.number], level: float, weight: Floats | None, groups: Indices | int = 0
) -> Floats:
    """Each group's value with `level` of its weight below; midway where that falls between two.

    Groups are numbered from 0, and none is empty. Only the values near a quantile are sorted.

    >>> quantiles(np.array([5.0, 1, 2, 9, 7]), 0.5, None, np.array([0, 0, 0, 1, 1]))
    array([2., 8.])
    """
    rows, row_groups, group_weights, shares_below = _find_candidates(values, level, weight, groups)
    order = values[rows].argsort()
    order = order[row_groups[order].argsort(kind="stable")]
    rows = rows[order]
    row_groups = row_groups[order]

    shares = (1.0 if weight is None else weight[rows]) / group_weights[row_groups]
    cumulative = np.append(0.0, shares.cumsum())
    starts = row_groups.searchsorted(np.arange(len(group_weights) + 1))
    goals = cumulative[starts[:-1]] + level - shares_below + [[-_TOLERANCE], [_TOLERANCE]]
    positions = (cumulative.searchsorted(goals) - 1).clip(starts[:-1], starts[1:] - 1)
    low, high = values[rows[positions]]
    return low / 2 + high / 2


class _QuantileCandidates(NamedTuple):
    """The rows whose values are near their group's quantile."""

    rows: Indices
    row_groups: NDArray[np.unsignedinteger]  # The narrowest integers sort fastest.
    group_weights: Floats
    shares_below: Floats  # The fraction of each group's weight that is below these rows.


def _find_candidates(
    values: NDArray[np.number], level: float, weight: Floats | None, groups: Indices | int
) -> _QuantileCandidates:
    """Count each group's values in buckets, and keep the buckets in which it reaches `level`."""
    n_groups = int(np.max(groups)) + 1
    n_buckets = min(len(values) // (_ROWS_PER_BUCKET * n_groups) + 1, _MAX_BUCKETS)
    buckets = _assign_buckets(values, n_buckets)
    if n_groups > 1:
        buckets += groups * n_buckets
    bucket_weights = np.bincount(buckets, weight, n_groups * n_buckets).reshape(n_groups, n_buckets)
    group_weights = bucket_weights.sum(axis=1)
    shares = bucket_weights / group_weights[:, None]
    cumulative = shares.cumsum(axis=1)
    is_below = cumulative < level - 2 * _TOLERANCE
    is_near = ~is_below & (cumulative - shares <= level + 2 * _TOLERANCE)
    rows = np.flatnonzero(is_near.take(buckets))
    row_groups = (buckets[rows] // n_buckets).astype(np.min_scalar_type(n_groups))
    return _QuantileCandidates(rows, row_groups, group_weights, (shares * is_below).sum(axis=1))


def _assign_buckets(values: NDArray[np.number], n_buckets: int) -> Indices:
    """Each value's bucket, of equal width from the 1st to the 99th percentile of a sample."""
    sample = np.sort(values[:: len(values) // _SAMPLE_SIZE + 1])
    n_outliers = len(sample) // 100
    low, high = sample[n_outliers], sample[-1 - n_outliers]
    positions = values.clip(low, high)
    positions -= low
    positions *= (n_buckets - 0.5) / max(high - low, _MIN_RANGE)
    return positions.astype(np.intp)
