"""The losses that boosting descends, each written once, on eight rows at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import device_function, inline, kernel
from committee.engine.runtime.row_blocks import ROW_BLOCK, sum_blocks
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    absolute,
    broadcast,
    lane_indices,
    load,
    maximum,
    minimum,
    reduce_sum,
    store,
    store_pairs,
    to_bits,
    where,
)
from committee.engine.runtime.simd_math import exp, log

SQUARED, ABSOLUTE, PINBALL, HUBER, POISSON, GAMMA, LOGISTIC, EXPONENTIAL, SOFTMAX, GIVEN = range(10)
MAGNITUDE, CURVATURE, LOSS, SQUARES = range(4)  # a block's sums


class Objective(NamedTuple):
    """Rows with their scores so far. Each row of an array is padded to whole vectors."""

    loss: int
    n_rows: int
    parameter: Floats  # one number: the quantile, Huber's delta, or a factor on softmax's hessian
    y: Floats
    weight: Floats  # or empty
    raw: Floats  # outputs by rows
    normaliser: Floats  # softmax only: the log of each row's sum of exponentials
    given: Floats  # GIVEN only: [(negative gradient, hessian), output, row]


@inline
def _derivatives(
    objective: Objective, output: int, row: int, y: Vector, raw: Vector
) -> tuple[Vector, Vector, Vector]:
    """The loss, its negative gradient and its hessian; 1 where that would be zero."""
    kind, parameter, error = objective.loss, objective.parameter[0], y - raw
    if kind == SQUARED:
        return error * error, error, broadcast(1.0)
    if kind == LOGISTIC:
        odds = exp(0.0 - absolute(raw))
        likelier = 1.0 / (1.0 + odds)
        agrees = (raw > 0.0) & (y > 0.0) | (raw <= 0.0) & (y <= 0.0)
        wrong = where(agrees, odds * likelier, likelier)
        loss = where(agrees, 0.0, absolute(raw)) - log(likelier)
        return loss, (y + y - 1.0) * wrong, odds * likelier * likelier
    if kind == SOFTMAX:
        surprise, own = load(objective.normaliser, row) - raw, y == float(output)
        share = exp(0.0 - surprise)
        hessian = parameter * share * (1.0 - share)
        return where(own, surprise, 0.0), where(own, 1.0, 0.0) - share, hessian
    if kind in (ABSOLUTE, PINBALL):
        slope = where(error > 0.0, parameter, where(error < 0.0, parameter - 1.0, 0.0))
        return slope * error * (1.0 + (kind == ABSOLUTE)), slope, broadcast(1.0)
    if kind == HUBER:
        slope = maximum(minimum(error, parameter), -parameter)
        return slope * (error - 0.5 * slope), slope, broadcast(1.0)
    if kind == GIVEN:
        return (
            broadcast(0.0),
            load(objective.given[0, output], row),
            load(objective.given[1, output], row),
        )
    growth = exp(raw * ((0.5 - y) if kind == EXPONENTIAL else broadcast(1.0)))
    if kind == EXPONENTIAL:  # On the scale of log odds, like the logistic loss.
        return growth, (y - 0.5) * growth, 0.25 * growth
    excess = log(y) - raw
    if kind == POISSON:
        return y * excess - y + growth, y - growth, growth
    return y / growth - 1.0 - excess, y / growth - 1.0, y / growth


@device_function
def differentiate(
    objective: Objective, output: int, start: int, stop: int, pairs: NDArray[np.int64], sums: Floats
) -> None:
    """Write the bits of rows' weighted derivatives to `pairs`, and each block's `sums`."""
    scores = objective.raw[output]
    for first in range(start, stop, ROW_BLOCK):
        magnitude = curvature = losses = squares = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            loss, slope, hessian = _derivatives(
                objective, output, row, load(objective.y, row), load(scores, row)
            )
            weight = load(objective.weight, row) if len(objective.weight) else broadcast(1.0)
            real = lane_indices() + row < stop
            slope, hessian = where(real, slope * weight, 0.0), where(real, hessian * weight, 0.0)
            store_pairs(pairs, 2 * row, to_bits(slope), to_bits(hessian))
            magnitude, curvature = magnitude + absolute(slope), curvature + hessian
            losses, squares = losses + where(real, loss * weight, 0.0), squares + slope * slope
        block = sums[first // ROW_BLOCK]
        block[MAGNITUDE], block[CURVATURE] = reduce_sum(magnitude), reduce_sum(curvature)
        block[LOSS], block[SQUARES] = reduce_sum(losses), reduce_sum(squares)


@device_function
def normalise(objective: Objective, start: int, stop: int) -> None:
    """Prepare some rows for the softmax loss."""
    raw = objective.raw
    for row in range(start, stop if objective.loss == SOFTMAX else start, LANES):
        highest, exponentials = broadcast(-np.inf), broadcast(0.0)
        for output in range(len(raw)):
            highest = maximum(highest, load(raw, output * raw.shape[1] + row))
        for output in range(len(raw)):
            exponentials += exp(load(raw, output * raw.shape[1] + row) - highest)
        store(objective.normaliser, row, highest + log(exponentials))


@kernel
def total_loss(objective: Objective, pairs: NDArray[np.int64], sums: Floats) -> float:
    """The rows' weighted losses, summed."""
    result = 0.0
    normalise(objective, 0, objective.n_rows)
    for output in range(len(objective.raw)):
        differentiate(objective, output, 0, objective.n_rows, pairs, sums)
        result += sum_blocks(sums, LOSS)
    return result
