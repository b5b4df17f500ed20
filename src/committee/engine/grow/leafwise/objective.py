"""The raw scores of some rows under a loss, and the kernels that differentiate it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from committee.engine.grow.leafwise.losses import (
    LOSSES,
    CustomLoss,
    Derivatives,
    Loss,
    LossContext,
    LossData,
    Targets,
)
from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.jit import aligned, device_function, inline, kernel
from committee.engine.runtime.row_blocks import ROW_BLOCK, make_block_sums, sum_blocks
from committee.engine.runtime.simd import (
    absolute,
    broadcast,
    lane_indices,
    load,
    maximum,
    padded,
    padded_copy,
    reduce_sum,
    store,
    store_pairs,
    to_bits,
    where,
)
from committee.engine.runtime.simd_math import exp, log
from committee.engine.runtime.vector_type import LANES, Vector

# These are the columns of the `block_sums` that `compute_gradients` writes.
N_BLOCK_SUMS = 5
(
    SUM_ABSOLUTE_GRADIENT,
    SUM_HESSIAN,
    SUM_LOSS,
    SUM_SQUARED_GRADIENT,  # Each gradient is weighted, and then squared.
    SUM_WEIGHTED_SQUARE,  # Each gradient is squared, and then weighted.
) = range(N_BLOCK_SUMS)

_COMPILED_LOSSES: tuple[type[Loss], ...] = (*LOSSES, CustomLoss)


class Objective(NamedTuple):
    """`RawPredictions` as kernels take it. Each array of rows is padded to whole vectors."""

    loss_index: int  # The loss's position in `_COMPILED_LOSSES`.
    n_rows: int
    y: Floats
    weight: Floats  # It is empty if all rows weigh the same.
    raw: Floats  # It has a row for each output.
    # `LossContext` explains these.
    parameters: Floats
    log_sum_exp: Floats
    precomputed: Floats  # Shape (2, n_outputs, padded n_rows or 0): gradients, then hessians.


class RawPredictions:
    """The raw scores that the trees so far give to the training or the validation rows.

    `data.raw` has shape (n_outputs, n_rows), and is updated in place.
    """

    def __init__(self, loss: Loss, y: Targets, weight: Floats | None, initial: Floats) -> None:
        """`initial` holds the first raw scores, with shape (n_outputs,) or (n_rows, n_outputs)."""
        loss_class = CustomLoss if isinstance(loss, CustomLoss) else type(loss)
        if loss_class not in _COMPILED_LOSSES:
            raise TypeError(f"{type(loss).__name__} is not compiled. List it in losses.LOSSES.")
        n_rows = len(y)
        n_outputs = loss.n_outputs
        width = padded(n_rows)
        precomputed_width = width if loss.precomputes_derivatives else 0
        objective = Objective(
            loss_index=_COMPILED_LOSSES.index(loss_class),
            n_rows=n_rows,
            y=padded_copy(y, np.float64),
            weight=np.empty(0) if weight is None else padded_copy(weight, np.float64),
            raw=aligned((n_outputs, width), np.float64),
            parameters=np.array(loss.kernel_parameters(), np.float64),
            log_sum_exp=aligned(width if loss.inverse_link == "softmax" else 0, np.float64),
            precomputed=aligned((2, n_outputs, precomputed_width), np.float64),
        )
        raw = objective.raw[:, :n_rows]
        raw.T[:] = initial
        gradient, hessian = objective.precomputed[:, :, :n_rows]
        self.loss = loss
        self.objective = objective
        self.data = LossData(y, weight, raw, objective.parameters, gradient, hessian)
        self.total_weight = n_rows if weight is None else float(weight.sum())

    def add(self, steps: Floats) -> None:
        """Add steps of shape (n_outputs, n_rows) to the raw scores."""
        raw = self.data.raw
        raw += steps

    def mean_loss(self) -> float:
        """The weighted mean loss at the current scores, or NaN if a user's function gives none."""
        mean_loss = self.loss.prepare_evaluation(self.data)
        if mean_loss is not None:
            return mean_loss
        pairs = np.empty(2 * len(self.objective.y), np.int64)
        block_sums = make_block_sums(self.objective.n_rows, N_BLOCK_SUMS)
        return _total_loss(self.objective, pairs, block_sums) / self.total_weight


def _compile_dispatch(index: int) -> Callable[[int, Vector, Vector, LossContext], Derivatives]:
    """A compiled `if` ladder over the `derivatives` of the losses from this index on.

    Every loss is inlined in the same loop, so switching between losses needs no compilation.
    """
    derivatives = inline(_COMPILED_LOSSES[index].derivatives)
    if index == len(_COMPILED_LOSSES) - 1:
        return inline(lambda loss_index, y, raw, context: derivatives(y, raw, context))
    later_losses = _compile_dispatch(index + 1)

    @inline
    def dispatch(loss_index: int, y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        if loss_index == index:
            return derivatives(y, raw, context)
        return later_losses(loss_index, y, raw, context)

    return dispatch


_derivatives_of = _compile_dispatch(0)


@device_function
def compute_gradients(
    objective: Objective, output: int, start: int, stop: int, pairs: Integers, block_sums: Floats
) -> None:
    """Write a range of rows' weighted gradients and hessians to `pairs`, as the bits of floats.

    Each block of rows also gets its row of `block_sums`.
    """
    raw = objective.raw[output]
    gradients = objective.precomputed[0, output]
    hessians = objective.precomputed[1, output]
    for first in range(start, stop, ROW_BLOCK):
        sum_absolute = sum_squares = sum_weighted_squares = sum_hessian = sum_loss = broadcast(0.0)
        for row in range(first, min(first + ROW_BLOCK, stop), LANES):
            context = LossContext(
                objective.parameters, output, row, objective.log_sum_exp, gradients, hessians
            )
            loss, gradient, hessian = _derivatives_of(
                objective.loss_index, load(objective.y, row), load(raw, row), context
            )
            weight = load(objective.weight, row) if len(objective.weight) else broadcast(1.0)
            is_row = lane_indices() + row < stop  # The last vector reaches into the padding.
            sum_weighted_squares += where(is_row, gradient * weight * gradient, 0.0)
            gradient = where(is_row, gradient * weight, 0.0)
            hessian = where(is_row, hessian * weight, 0.0)
            store_pairs(pairs, 2 * row, to_bits(gradient), to_bits(hessian))
            sum_absolute += absolute(gradient)
            sum_squares += gradient * gradient
            sum_hessian += hessian
            sum_loss += where(is_row, loss * weight, 0.0)
        sums = block_sums[first // ROW_BLOCK]
        sums[SUM_ABSOLUTE_GRADIENT] = reduce_sum(sum_absolute)
        sums[SUM_SQUARED_GRADIENT] = reduce_sum(sum_squares)
        sums[SUM_WEIGHTED_SQUARE] = reduce_sum(sum_weighted_squares)
        sums[SUM_HESSIAN] = reduce_sum(sum_hessian)
        sums[SUM_LOSS] = reduce_sum(sum_loss)


@device_function
def estimate_dispersion(block_sums: Floats, unit_weight: float) -> float:
    """The squared gradients over the hessians, which is the mean gain of a split of pure noise.

    It is the variance of the residuals for the squared error, and about 1 for the log loss or for
    Poisson counts. A heavy row may be one noisy observation, or stand for many of `unit_weight`.
    The smaller of these two estimates is taken.
    """
    as_single_rows = sum_blocks(block_sums, SUM_SQUARED_GRADIENT)
    as_repeated_rows = unit_weight * sum_blocks(block_sums, SUM_WEIGHTED_SQUARE)
    dispersion = min(as_single_rows, as_repeated_rows) / sum_blocks(block_sums, SUM_HESSIAN)
    return dispersion if dispersion < np.inf else 0.0


@device_function
def compute_log_sum_exp(objective: Objective, start: int, stop: int) -> None:
    """Compute the logarithm of the softmax's denominator for a range of rows."""
    raw = objective.raw
    n_outputs, width = raw.shape
    for row in range(start, stop, LANES):
        largest = broadcast(-np.inf)
        for output in range(n_outputs):
            largest = maximum(largest, load(raw, output * width + row))
        total = broadcast(0.0)
        for output in range(n_outputs):
            total += exp(load(raw, output * width + row) - largest)
        store(objective.log_sum_exp, row, largest + log(total))


@kernel
def _total_loss(objective: Objective, pairs: Integers, block_sums: Floats) -> float:
    """The weighted sum of all rows' losses. The other two arguments are scratch space."""
    if len(objective.log_sum_exp):
        compute_log_sum_exp(objective, 0, objective.n_rows)
    total = 0.0
    for output in range(len(objective.raw)):
        compute_gradients(objective, output, 0, objective.n_rows, pairs, block_sums)
        total += sum_blocks(block_sums, SUM_LOSS)
    return total
