"""The rows' weights in AdaBoost and LogitBoost, updated in place by the current `Team`.

Arrays are padded to whole vectors with rows of weight zero; the attributes are views without them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import aligned, device_function, inline, kernel
from committee.engine.runtime.matrix import frozen
from committee.engine.runtime.row_blocks import BLOCK, own_rows, room_for_sums, sum_blocks, team_sum
from committee.engine.runtime.simd import (
    LANES,
    absolute,
    larger,
    load,
    load_within,
    padded,
    spread,
    store,
    total,
    where,
)
from committee.engine.runtime.simd_math import exp, log, to_floats
from committee.engine.runtime.team import Gate, meet, share, size_of, team_gate

Labels = NDArray[np.int32]

# No weight underflows: a row at zero could never matter again, and denormal numbers are slow.
_LOWEST_EXPONENT = -300.0
_LIGHTEST = float(np.exp(_LOWEST_EXPONENT))
_LARGEST_RESPONSE = 3.0
_NO_PREDICTIONS = frozen(np.empty(0))


def _padded(items: Any, dtype: Any) -> NDArray[Any]:
    array = aligned(padded(len(items)), dtype)
    array[: len(items)] = items
    return array


def _padded_shares(n_rows: int, weight: Floats | None) -> Floats:
    shares = _padded(np.ones(n_rows) if weight is None else weight / weight.max(), np.float64)
    shares /= shares.sum()
    return shares


def _one_a_row(outputs: NDArray[Any], n_rows: int) -> Floats:
    """A member's outputs for a kernel, which would not notice too few or too many."""
    if outputs.shape != (n_rows,):
        raise ValueError(
            f"A member predicted an array of shape {outputs.shape} for {n_rows} rows. "
            "Its predict must return one value a row."
        )
    return frozen(outputs, np.float64)


@inline
def _rescale(weight: Floats, start: int, stop: int, factor: float) -> None:
    for row in range(start, stop, LANES):
        store(weight, row, load(weight, row) * factor)


class _Rows(NamedTuple):
    n_rows: int
    labels: Labels
    weight: Floats
    loss: Floats
    sums: Floats


class AdaptiveWeights:
    """AdaBoost's row `weight`, which sums to 1, and the current member's `loss` on each row."""

    def __init__(self, n_rows: int, weight: Floats | None, labels: Labels | None = None) -> None:
        shares, loss = _padded_shares(n_rows, weight), aligned(padded(n_rows), np.float64)
        codes = _padded([] if labels is None else labels, np.int32)
        self._rows = _Rows(n_rows, codes, shares, loss, room_for_sums(n_rows, 1))
        self.weight, self.loss = shares[:n_rows], loss[:n_rows]

    def error(self, predicted: NDArray[Any] | None = None) -> float:
        """The weighted mean of the losses, which `predicted` classes first set to 0 or 1."""
        given = _NO_PREDICTIONS if predicted is None else _one_a_row(predicted, len(self.loss))
        return _error(team_gate()[0], self._rows, given)

    def update(self, alpha: float) -> None:
        """Multiply each weight by exp(alpha * loss), and normalise."""
        _reweight(team_gate()[0], self._rows, float(alpha))


@kernel
def _error(gate: Gate, rows: _Rows, predicted: Floats) -> float:
    share(gate, _weigh_losses, (rows, predicted))
    return sum_blocks(rows.sums, 0)


@device_function
def _weigh_losses(gate: Gate, thread: int, task: tuple[_Rows, Floats]) -> None:
    rows, predicted = task
    start, stop = own_rows(gate, thread, rows.n_rows)
    for first in range(start, stop, BLOCK):
        error = spread(0.0)
        for row in range(first, min(first + BLOCK, stop), LANES):
            if len(predicted):
                right = load_within(predicted, row) == to_floats(load(rows.labels, row))
                store(rows.loss, row, where(right, 0.0, 1.0))
            error += load(rows.weight, row) * load(rows.loss, row)
        rows.sums[first // BLOCK, 0] = total(error)


@kernel
def _reweight(gate: Gate, rows: _Rows, alpha: float) -> None:
    share(gate, _shrink_weights, (rows, alpha))


@device_function
def _shrink_weights(gate: Gate, thread: int, task: tuple[_Rows, float]) -> None:
    rows, alpha = task
    start, stop = own_rows(gate, thread, rows.n_rows)
    for first in range(start, stop, BLOCK):
        whole = spread(0.0)
        for row in range(first, min(first + BLOCK, stop), LANES):
            before = load(rows.weight, row)
            # Losses are at most 1, so weights only shrink and nothing overflows.
            factor = exp(larger((load(rows.loss, row) - 1.0) * alpha, _LOWEST_EXPONENT))
            after = where(before > 0.0, larger(before * factor, _LIGHTEST), 0.0)
            store(rows.weight, row, after)
            whole += after
        rows.sums[first // BLOCK, 0] = total(whole)
    _rescale(rows.weight, start, stop, 1 / team_sum(gate, rows.sums, 0))


class _Responses(NamedTuple):
    n_rows: int
    total_weight: float
    labels: Labels  # as rows of `scores`; -1 for a class that has none
    shares: Floats
    scores: Floats
    response: Floats
    weight: Floats
    sums: Floats  # of each class's weight, then of the loss


class WorkingResponses:
    """LogitBoost's `scores`, and the `response` and `weight` that follow from them.

    Each is classes by rows. Of two classes only the second is kept, and the first scores 0.
    A class's weights add up to those of the rows, which matters to a penalised member.
    """

    def __init__(self, labels: Labels, n_classes: int, weight: Floats | None) -> None:
        n_rows, n_kept = len(labels), 1 if n_classes == 2 else n_classes
        arrays = [aligned((n_kept, padded(n_rows)), np.float64) for _ in range(3)]
        self._state = _Responses._make(
            [
                n_rows,
                float(n_rows if weight is None else weight.sum()),
                _padded(labels - (n_classes - n_kept), np.int32),
                _padded_shares(n_rows, weight),
                *arrays,
                room_for_sums(n_rows, n_kept + 1),
            ]
        )
        self.scores, self.response, self.weight = (each[:, :n_rows] for each in arrays)

    def advance(self, kept_class: int, rate: float, outputs: Floats) -> None:
        """Add a multiple of a member's outputs to a class's scores."""
        outputs = _one_a_row(outputs, self._state.n_rows)
        _advance(team_gate()[0], self._state.scores[kept_class], rate, outputs)

    def update(self) -> float:
        """Bring responses and weights up to date with the scores, and return the mean log loss."""
        return _update(team_gate()[0], self._state)


@kernel
def _advance(gate: Gate, scores: Floats, rate: float, outputs: Floats) -> None:
    share(gate, _add_outputs, (scores, rate, outputs))


@device_function
def _add_outputs(gate: Gate, thread: int, task: tuple[Floats, float, Floats]) -> None:
    scores, rate, outputs = task
    start, stop = own_rows(gate, thread, len(outputs))
    for row in range(start, stop, LANES):
        store(scores, row, load(scores, row) + rate * load_within(outputs, row))


@kernel
def _update(gate: Gate, state: _Responses) -> float:
    share(gate, _respond, state)
    return sum_blocks(state.sums, len(state.scores))


@device_function
def _respond(gate: Gate, thread: int, state: _Responses) -> None:
    start, stop = own_rows(gate, thread, state.n_rows)
    for first in range(start, stop, BLOCK):
        last, sums = min(first + BLOCK, stop), state.sums[first // BLOCK]
        if len(state.scores) == 1:
            _miss_of_two(state, first, last)
        else:
            _miss_of_many(state, first, last)
        sums[-1] = _log_loss(state, first, last)
        for kept_class in range(len(state.scores)):
            sums[kept_class] = _respond_to_misses(state, kept_class, first, last)
    meet(gate, size_of(gate))
    for kept_class in range(len(state.scores)):
        factor = state.total_weight / sum_blocks(state.sums, kept_class)
        _rescale(state.weight[kept_class], start, stop, factor)


@inline
def _miss_of_two(state: _Responses, start: int, stop: int) -> None:
    """Write |y - p| to `response`, and the true class's probability to `weight[0]`."""
    for row in range(start, stop, LANES):
        lead = where(load(state.labels, row) == 0, 1.0, -1.0) * load(state.scores, row)
        odds = exp(larger(0.0 - absolute(lead), _LOWEST_EXPONENT))
        likelier = 1.0 / (1.0 + odds)
        store(state.response, row, where(lead > 0.0, odds * likelier, likelier))
        store(state.weight, row, where(lead > 0.0, likelier, odds * likelier))


@inline
def _miss_of_many(state: _Responses, start: int, stop: int) -> None:
    """As `_miss_of_two`. Summing the other classes keeps 1 - p exact where p is all but 1."""
    n_classes, length = state.scores.shape
    for row in range(start, stop, LANES):
        label, top = load(state.labels, row), load(state.scores, row)
        for k in range(1, n_classes):
            top = larger(top, load(state.scores, k * length + row))
        own = others = spread(0.0)
        for k in range(n_classes):
            odds = exp(larger(load(state.scores, k * length + row) - top, _LOWEST_EXPONENT))
            store(state.response, k * length + row, odds)
            own, others = where(label == k, odds, own), others + where(label == k, 0.0, odds)
        scale = 1.0 / (own + others)
        store(state.weight, row, own * scale)
        for k in range(n_classes):
            odds = load(state.response, k * length + row)
            store(state.response, k * length + row, where(label == k, others, odds) * scale)


@inline
def _log_loss(state: _Responses, start: int, stop: int) -> float:
    loss = spread(0.0)
    for row in range(start, stop, LANES):
        loss -= load(state.shares, row) * log(load(state.weight, row))
    return total(loss)


@inline
def _respond_to_misses(state: _Responses, kept_class: int, start: int, stop: int) -> float:
    """Turn |y - p| into the response z and its weight, and return the sum of those."""
    response, weight, whole = state.response[kept_class], state.weight[kept_class], spread(0.0)
    for row in range(start, stop, LANES):
        miss = load(response, row)
        hit = larger(1.0 - miss, 1 / _LARGEST_RESPONSE)  # 1 / |z|
        store(response, row, where(load(state.labels, row) == kept_class, 1.0, -1.0) / hit)
        own = load(state.shares, row) * miss * hit
        store(weight, row, own)
        whole += own
    return total(whole)
