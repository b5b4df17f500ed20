"""Keep the absolute, Huber and quantile losses from stalling where many targets are tied.

These losses give every large error of one sign the same gradient. Rows that share a target approach
it by a fraction of their error in each round, and so never cross it. Their gradient then stays that
of rows that are far from fitted, and no split tells the two apart. So where targets are tied, the
gradient fades to zero over a narrow *bandwidth* of errors. It only chooses the splits: the leaves
still minimise the loss itself.
"""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.leafwise.quantiles import quantiles
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import absolute, maximum
from committee.engine.runtime.vector_type import Vector

_MAX_DISTINCT_SHARE = 0.8  # With more distinct targets for each row, they count as continuous.
_BANDWIDTH_PER_SPREAD = 0.15
_BANDWIDTH_PER_RMSE = 0.15
_MIN_DIVISOR = 1e-300


def max_bandwidth(y: NDArray[np.number], weight: Floats | None) -> float:
    """A limit on the bandwidth that wild targets do not move, or 0 if few targets are tied."""
    if len(np.unique(y)) > _MAX_DISTINCT_SHARE * len(y):
        return 0.0
    deviations = np.abs(y - quantiles(y, 0.5, weight))
    differs = deviations > 0
    if not differs.any():
        return 0.0
    [spread] = quantiles(deviations[differs], 0.5, None if weight is None else weight[differs])
    return _BANDWIDTH_PER_SPREAD * float(spread)


def choose_bandwidth(errors: Floats, weight: Floats | None, limit: float) -> float:
    """A small part of the root mean squared error, and at most `limit`."""
    with np.errstate(over="ignore"):
        mean_square = np.average(np.square(errors), weights=weight)
    return min(_BANDWIDTH_PER_RMSE * float(np.sqrt(mean_square)), limit)


@inline
def fade_near_zero(gradient: Vector, error: Vector, bandwidth: float) -> Vector:
    """The gradient, which is halved at an error of `bandwidth` and unchanged if that is 0."""
    size = absolute(error)
    return gradient * (size / maximum(size + bandwidth, _MIN_DIVISOR))
