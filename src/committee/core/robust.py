"""Statistics of weighted values that a few wild ones cannot move."""

import numpy as np

from committee.engine.runtime.arrays import Floats

_MAX_MEDIAN_DEVIATIONS = 20.0


def weighted_quantile(values: Floats, weight: Floats, level: float) -> float:
    """The smallest value that has this share of the weight at or below it."""
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def winsorise(values: Floats, weight: Floats) -> Floats:
    """The values, clipped to many times their median distance from the median.

    >>> winsorise(np.array([1.0, 2, 3, 4, 9999]), np.ones(5)).tolist()
    [1.0, 2.0, 3.0, 4.0, 23.0]
    """
    median = weighted_quantile(values, weight, 0.5)
    deviations = np.abs(values - median)
    # Ties at the median are left out, or a column of mostly zeros would be clipped to zero.
    untied_weight = weight * (deviations > 0)
    if not untied_weight.any():
        return values
    limit = _MAX_MEDIAN_DEVIATIONS * weighted_quantile(deviations, untied_weight, 0.5)
    return values.clip(median - limit, median + limit)
