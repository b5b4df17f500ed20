"""Leaves' values for losses that have no useful hessian."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import FLAG_BITS

_MOST_BUCKETS = 1024
_SAMPLE_SIZE = 500
_SLACK = 1e-10  # of a group's weight: rounding must not hide that a level falls between two values


def quantiles(values: Floats, level: float, weight: Floats | None, groups: Any = 0) -> Floats:
    """Each group's value with `level` of its weight below; midway where that falls between two.

    Groups are numbered from 0, and none is empty. Only the values near a quantile are sorted.

    >>> quantiles(np.array([5.0, 1, 2, 9, 7]), 0.5, None, np.array([0, 0, 0, 1, 1]))
    array([2., 8.])
    """
    rows, owners, totals, before = _rows_near(values, level, weight, groups)
    order = values[rows].argsort()
    order = order[owners[order].argsort(kind="stable")]
    rows, owners = rows[order], owners[order]
    below = np.append(0.0, ((1.0 if weight is None else weight[rows]) / totals[owners]).cumsum())
    starts = owners.searchsorted(np.arange(len(totals) + 1))
    goals = below[starts[:-1]] + level - before + [[-_SLACK], [_SLACK]]
    low, high = values[rows[(below.searchsorted(goals) - 1).clip(starts[:-1], starts[1:] - 1)]]
    return low / 2 + high / 2


def _rows_near(values: Floats, level: float, weight: Floats | None, groups: Any) -> tuple[Any, ...]:
    """The rows in the buckets of a histogram where each group reaches `level`, and their groups.

    Also each group's weight, and the share of it that lies in earlier buckets.
    """
    n_groups = int(np.max(groups)) + 1
    n_buckets = min(len(values) // (4 * n_groups) + 1, _MOST_BUCKETS)
    cells = _buckets(values, n_buckets)
    if n_groups > 1:
        cells += groups * n_buckets
    masses = np.bincount(cells, weight, n_groups * n_buckets).reshape(n_groups, n_buckets)
    totals = masses.sum(axis=1)
    shares = masses / totals[:, None]
    reached = shares.cumsum(axis=1)
    is_short = reached < level - 2 * _SLACK
    is_near = ~is_short & (reached - shares <= level + 2 * _SLACK)
    rows = np.flatnonzero(is_near.take(cells))
    owners = (cells[rows] // n_buckets).astype(np.min_scalar_type(n_groups))
    return rows, owners, totals, (shares * is_short).sum(axis=1)


def _buckets(values: Floats, count: int) -> NDArray[np.intp]:
    """Even steps over the bulk of the values. Outliers join the first or the last."""
    sample = np.sort(values[:: len(values) // _SAMPLE_SIZE + 1])
    low, high = sample[len(sample) // 100], sample[~(len(sample) // 100)]
    places = values.clip(low, high)
    places -= low
    places *= (count - 0.5) / max(high - low, 1e-300)
    return places.astype(np.intp)


def huber_steps(errors: Floats, delta: float, weight: Floats | None, leaves: Any) -> Floats:
    """Friedman's one step from each leaf's median."""
    medians = quantiles(errors, 0.5, weight, leaves)
    pulls = errors - medians.take(leaves)
    pulls.clip(-delta, delta, out=pulls)
    if weight is not None:
        pulls *= weight
    return medians + np.bincount(leaves, pulls) / np.bincount(leaves, weight)


def make_monotone(splits: NDArray[Any], signs: NDArray[np.int8], values: Floats) -> None:
    """Clip leaves' values, so that the two sides of a constrained split meet and never cross."""
    records = splits[["left", "right", "test", "left_share"]].tolist()
    means, middles = [0.0] * len(records), [0.0] * len(records)
    for index, (*children, _, share) in reversed(list(enumerate(records))):
        left, right = (means[index + child] if child > 0 else values[~child] for child in children)
        means[index], middles[index] = share * left + (1 - share) * right, (left + right) / 2
    bounds = {0: (-np.inf, np.inf)}
    for index, (*children, test, _) in enumerate(records):
        low, high = bounds[index]
        middle, sign = min(max(middles[index], low), high), signs[test >> FLAG_BITS]
        for child, rises in zip(children, (-sign, sign), strict=True):
            least, most = middle if rises > 0 else low, middle if rises < 0 else high
            if child > 0:
                bounds[index + child] = least, most
            else:
                values[~child] = min(max(values[~child], least), most)
