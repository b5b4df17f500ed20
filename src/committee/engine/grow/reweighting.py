"""The row weights of AdaBoost and LogitBoost, updated in place by the current `Team`.

The kernels' arrays are padded to whole vectors with rows of weight zero. The public attributes are
views without the padding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.jit import aligned, device_function, inline, kernel
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.row_blocks import (
    ROW_BLOCK,
    make_block_sums,
    sum_blocks,
    team_sum,
    thread_rows,
)
from committee.engine.runtime.simd import (
    absolute,
    broadcast,
    load,
    load_masked,
    maximum,
    padded,
    padded_copy,
    reduce_sum,
    store,
    where,
)
from committee.engine.runtime.simd_math import exp, log, to_floats
from committee.engine.runtime.team import current_team, run_task, team_size
from committee.engine.runtime.vector_type import LANES

ClassCodes = NDArray[np.int32]

# No weight may underflow: a row at zero could never matter again, and subnormal numbers are slow.
_MIN_EXPONENT = -300.0
_MIN_WEIGHT = float(np.exp(_MIN_EXPONENT))
_MAX_RESPONSE = 3.0  # This is z_max in Friedman, Hastie and Tibshirani's LogitBoost.
_NO_PREDICTIONS = read_only(np.empty(0))


def _normalised_weights(n_rows: int, weight: Floats | None) -> Floats:
    """Padded weights that sum to 1."""
    # Dividing by the maximum first keeps the sum from overflowing.
    scaled = np.ones(n_rows) if weight is None else weight / weight.max()
    normalised = padded_copy(scaled, np.float64)
    normalised /= normalised.sum()
    return normalised


def _checked_predictions(predictions: NDArray[np.number], n_rows: int) -> Floats:
    """A member's predictions for a kernel, which would not notice too few or too many."""
    if predictions.shape != (n_rows,):
        raise ValueError(
            f"A member predicted an array of shape {predictions.shape} for {n_rows} rows. "
            "Its predict must return one value a row."
        )
    return read_only(predictions, np.float64)


@inline
def _rescale(weight: Floats, start: int, stop: int, factor: float) -> None:
    for row in range(start, stop, LANES):
        store(weight, row, load(weight, row) * factor)


# AdaBoost


class _AdaBoostState(NamedTuple):
    n_rows: int
    labels: ClassCodes
    weight: Floats
    loss: Floats
    block_sums: Floats


class AdaptiveWeights:
    """AdaBoost's row `weight`, which sums to 1, and the current member's `loss` on each row."""

    def __init__(
        self, n_rows: int, weight: Floats | None, labels: ClassCodes | None = None
    ) -> None:
        self._state = _AdaBoostState(
            n_rows=n_rows,
            labels=padded_copy(np.empty(0) if labels is None else labels, np.int32),
            weight=_normalised_weights(n_rows, weight),
            loss=aligned(padded(n_rows), np.float64),
            block_sums=make_block_sums(n_rows, 1),
        )
        self.weight = self._state.weight[:n_rows]
        self.loss = self._state.loss[:n_rows]

    def error(self, predicted: NDArray[np.number] | None = None) -> float:
        """The weighted mean of `loss`. With `predicted` classes, that is first set to 0 or 1."""
        if predicted is None:
            y_pred = _NO_PREDICTIONS
        else:
            y_pred = _checked_predictions(predicted, self._state.n_rows)
        return current_team().run(_weighted_error, self._state, y_pred)

    def update(self, alpha: float) -> None:
        """Multiply each weight by exp(alpha * loss), and normalise."""
        current_team().run(_reweight, self._state, float(alpha))


@kernel
def _weighted_error(barrier: Barrier, thread: int, state: _AdaBoostState, y_pred: Floats) -> float:
    run_task(barrier, thread, _weighted_error_task, (state, y_pred))
    return sum_blocks(state.block_sums, 0)


@device_function
def _weighted_error_task(
    barrier: Barrier, thread: int, inputs: tuple[_AdaBoostState, Floats]
) -> None:
    state, y_pred = inputs
    start, stop = thread_rows(barrier, thread, state.n_rows)
    for block_start in range(start, stop, ROW_BLOCK):
        error = broadcast(0.0)
        for row in range(block_start, min(block_start + ROW_BLOCK, stop), LANES):
            if len(y_pred):
                is_correct = load_masked(y_pred, row) == to_floats(load(state.labels, row))
                store(state.loss, row, where(is_correct, 0.0, 1.0))
            error += load(state.weight, row) * load(state.loss, row)
        state.block_sums[block_start // ROW_BLOCK, 0] = reduce_sum(error)


@kernel
def _reweight(barrier: Barrier, thread: int, state: _AdaBoostState, alpha: float) -> None:
    run_task(barrier, thread, _reweight_task, (state, alpha))


@device_function
def _reweight_task(barrier: Barrier, thread: int, inputs: tuple[_AdaBoostState, float]) -> None:
    state, alpha = inputs
    start, stop = thread_rows(barrier, thread, state.n_rows)
    for block_start in range(start, stop, ROW_BLOCK):
        total = broadcast(0.0)
        for row in range(block_start, min(block_start + ROW_BLOCK, stop), LANES):
            old = load(state.weight, row)
            # Losses are at most 1, so with 1 subtracted weights only shrink and cannot overflow.
            factor = exp(maximum((load(state.loss, row) - 1.0) * alpha, _MIN_EXPONENT))
            new = where(old > 0.0, maximum(old * factor, _MIN_WEIGHT), 0.0)
            store(state.weight, row, new)
            total += new
        state.block_sums[block_start // ROW_BLOCK, 0] = reduce_sum(total)
    _rescale(state.weight, start, stop, 1 / team_sum(barrier, state.block_sums, 0))


# LogitBoost


class _LogitBoostState(NamedTuple):
    n_rows: int
    total_weight: float
    labels: ClassCodes  # Each is a row of `scores`, or -1 for the first of two classes.
    sample_weight: Floats  # It is normalised to sum to 1.
    scores: Floats
    response: Floats
    weight: Floats
    block_sums: Floats  # It has a column for the weight of each class, and one for the loss.


class WorkingResponses:
    """LogitBoost's raw `scores`, and the working `response` and `weight` that follow from them.

    Each has shape (n_classes, n_rows). Of two classes only the second is kept, and the first
    scores 0. A class's weights add up to the total sample weight, which matters to a penalised
    member.
    """

    def __init__(self, labels: ClassCodes, n_classes: int, weight: Floats | None) -> None:
        n_rows = len(labels)
        n_kept = 1 if n_classes == 2 else n_classes
        shape = (n_kept, padded(n_rows))
        self._state = _LogitBoostState(
            n_rows=n_rows,
            total_weight=float(n_rows if weight is None else weight.sum()),
            labels=padded_copy(labels - (n_classes - n_kept), np.int32),
            sample_weight=_normalised_weights(n_rows, weight),
            scores=aligned(shape, np.float64),
            response=aligned(shape, np.float64),
            weight=aligned(shape, np.float64),
            block_sums=make_block_sums(n_rows, n_kept + 1),
        )
        self.scores = self._state.scores[:, :n_rows]
        self.response = self._state.response[:, :n_rows]
        self.weight = self._state.weight[:, :n_rows]

    def advance(self, kept_class: int, rate: float, outputs: Floats) -> None:
        """Add `rate` times a member's outputs to the scores of one class."""
        outputs = _checked_predictions(outputs, self._state.n_rows)
        current_team().run(_add_outputs, self._state.scores[kept_class], rate, outputs)

    def update(self) -> float:
        """Bring responses and weights up to date with the scores, and return the mean log loss."""
        return current_team().run(_update_responses, self._state)


@kernel
def _add_outputs(
    barrier: Barrier, thread: int, scores: Floats, rate: float, outputs: Floats
) -> None:
    run_task(barrier, thread, _add_outputs_task, (scores, rate, outputs))


@device_function
def _add_outputs_task(barrier: Barrier, thread: int, inputs: tuple[Floats, float, Floats]) -> None:
    scores, rate, outputs = inputs
    start, stop = thread_rows(barrier, thread, len(outputs))
    for row in range(start, stop, LANES):
        store(scores, row, load(scores, row) + rate * load_masked(outputs, row))


@kernel
def _update_responses(barrier: Barrier, thread: int, state: _LogitBoostState) -> float:
    run_task(barrier, thread, _update_responses_task, state)
    return sum_blocks(state.block_sums, len(state.scores))


@device_function
def _update_responses_task(barrier: Barrier, thread: int, state: _LogitBoostState) -> None:
    start, stop = thread_rows(barrier, thread, state.n_rows)
    for block_start in range(start, stop, ROW_BLOCK):
        block_stop = min(block_start + ROW_BLOCK, stop)
        sums = state.block_sums[block_start // ROW_BLOCK]
        if len(state.scores) == 1:
            _binary_residuals(state, block_start, block_stop)
        else:
            _multiclass_residuals(state, block_start, block_stop)
        sums[-1] = _log_loss(state, block_start, block_stop)
        for kept_class in range(len(state.scores)):
            sums[kept_class] = _residuals_to_responses(state, kept_class, block_start, block_stop)
    wait(barrier, team_size(barrier))
    for kept_class in range(len(state.scores)):
        factor = state.total_weight / sum_blocks(state.block_sums, kept_class)
        _rescale(state.weight[kept_class], start, stop, factor)


@inline
def _binary_residuals(state: _LogitBoostState, start: int, stop: int) -> None:
    """Write |y - p| to `response`, and the true class's probability to `weight[0]`."""
    for row in range(start, stop, LANES):
        margin = where(load(state.labels, row) == 0, 1.0, -1.0) * load(state.scores, row)
        odds = exp(maximum(0.0 - absolute(margin), _MIN_EXPONENT))
        p_likelier = 1.0 / (1.0 + odds)
        store(state.response, row, where(margin > 0.0, odds * p_likelier, p_likelier))
        store(state.weight, row, where(margin > 0.0, p_likelier, odds * p_likelier))


@inline
def _multiclass_residuals(state: _LogitBoostState, start: int, stop: int) -> None:
    """As `_binary_residuals`, by the softmax.

    The true class's 1 - p is summed from the other classes, so it stays exact where p is nearly 1.
    """
    n_classes, stride = state.scores.shape
    for row in range(start, stop, LANES):
        label = load(state.labels, row)
        max_score = load(state.scores, row)
        for k in range(1, n_classes):
            max_score = maximum(max_score, load(state.scores, k * stride + row))
        true_odds = broadcast(0.0)
        other_odds = broadcast(0.0)
        for k in range(n_classes):
            odds = exp(maximum(load(state.scores, k * stride + row) - max_score, _MIN_EXPONENT))
            store(state.response, k * stride + row, odds)
            true_odds = where(label == k, odds, true_odds)
            other_odds += where(label == k, 0.0, odds)
        scale = 1.0 / (true_odds + other_odds)
        store(state.weight, row, true_odds * scale)
        for k in range(n_classes):
            odds = load(state.response, k * stride + row)
            store(state.response, k * stride + row, where(label == k, other_odds, odds) * scale)


@inline
def _log_loss(state: _LogitBoostState, start: int, stop: int) -> float:
    """The weighted log loss, while `weight[0]` holds the true class's probability."""
    loss = broadcast(0.0)
    for row in range(start, stop, LANES):
        loss -= load(state.sample_weight, row) * log(load(state.weight, row))
    return reduce_sum(loss)


@inline
def _residuals_to_responses(
    state: _LogitBoostState, kept_class: int, start: int, stop: int
) -> float:
    """Turn |y - p| into the clipped response z and its weight, and return the sum of weights."""
    response = state.response[kept_class]
    weight = state.weight[kept_class]
    total = broadcast(0.0)
    for row in range(start, stop, LANES):
        residual = load(response, row)
        inverse_z = maximum(1.0 - residual, 1 / _MAX_RESPONSE)
        sign = where(load(state.labels, row) == kept_class, 1.0, -1.0)
        store(response, row, sign / inverse_z)
        row_weight = load(state.sample_weight, row) * residual * inverse_z
        store(weight, row, row_weight)
        total += row_weight
    return reduce_sum(total)
