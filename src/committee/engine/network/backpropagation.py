"""Steps of AdamW on a dense network, compiled so that folds train side by side."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.jit import kernel

SQUARED, ABSOLUTE, LOG_LOSS = range(3)
_ONE, _HALF = np.float32(1), np.float32(0.5)
# Unlike the engine's steps these return views and call BLAS, so they count references.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "_nrt": True}
_part = njit(**_OPTIONS)


class State(NamedTuple):
    """Flat arrays with each layer's weights, inputs by outputs, and then its biases."""

    parameters: Floats32
    gradient: Floats32
    momentum: Floats32
    power: Floats32  # the running mean of the squared gradient


class Workspace(NamedTuple):
    """A row a layer of units, which holds a batch of rows by those units."""

    widths: Indices  # the inputs, the hidden layers, the outputs
    starts: Indices  # of each layer's parameters
    values: Floats32
    slopes: Floats32  # of the activations
    errors: Floats32


class Steps(NamedTuple):
    batches: NDArray[np.intp]  # steps by rows
    rates: Floats32
    offsets: NDArray[np.intp]  # steps by layers: where in `kept` the dropout mask begins
    kept: Floats32
    decay: np.float32
    loss: int


@kernel
def run_steps(
    block: Floats32,
    targets: Floats32,
    weight: Floats32,
    state: State,
    space: Workspace,
    steps: Steps,
) -> None:
    """Update `state` by each batch in turn."""
    for step in range(len(steps.rates)):
        rows = steps.batches[step]
        _gather(block, rows, space)
        _forward(state.parameters, space, len(rows), steps.kept, steps.offsets[step])
        _output_errors(space, targets, weight, rows, steps.loss)
        _backward(state, space, len(rows))
        _update(state, steps.rates[step], steps.decay)


@_part
def _units(store: Floats32, space: Workspace, layer: int, n_rows: int) -> Floats32:
    return store[layer, : n_rows * space.widths[layer]].reshape(n_rows, space.widths[layer])


@_part
def _layer(flat: Floats32, space: Workspace, layer: int) -> tuple[Floats32, Floats32]:
    n_in, n_out, start = space.widths[layer], space.widths[layer + 1], space.starts[layer]
    end = start + n_in * n_out
    return flat[start:end].reshape(n_in, n_out), flat[end : end + n_out]


@_part
def _gather(block: Floats32, rows: Indices, space: Workspace) -> None:
    inputs = _units(space.values, space, 0, len(rows))
    for place in range(len(rows)):
        source, copy = block[rows[place]], inputs[place]
        for column in range(len(copy)):
            copy[column] = source[column]


@_part
def _forward(
    parameters: Floats32, space: Workspace, n_rows: int, kept: Floats32, offsets: Indices
) -> None:
    for layer in range(len(space.widths) - 1):
        weights, biases = _layer(parameters, space, layer)
        outputs = _units(space.values, space, layer + 1, n_rows)
        np.dot(_units(space.values, space, layer, n_rows), weights, outputs)
        for row in range(n_rows):
            own = outputs[row]
            for unit in range(len(own)):
                own[unit] += biases[unit]
        if layer < len(space.widths) - 2:
            values, slopes = space.values[layer + 1], space.slopes[layer + 1]
            mask = kept[offsets[layer] :]
            for cell in range(outputs.size):  # `network.activate`, and its derivative
                value = values[cell]
                inverse = _ONE / np.sqrt(_ONE + value * value)
                gate = _HALF + _HALF * value * inverse
                values[cell] = mask[cell] * value * gate
                slopes[cell] = mask[cell] * (gate + _HALF * value * inverse * inverse * inverse)


@_part
def _output_errors(
    space: Workspace, targets: Floats32, weight: Floats32, rows: Indices, loss: int
) -> None:
    last = len(space.widths) - 1
    outputs = _units(space.values, space, last, len(rows))
    errors = _units(space.errors, space, last, len(rows))
    for place in range(len(rows)):
        own, row, total = outputs[place], rows[place], _ONE
        if loss == LOG_LOSS:
            top, total = own[0], np.float32(0)
            for value in own:
                top = max(top, value)
            for unit in range(len(own)):  # the floor keeps slow subnormal numbers out
                own[unit] = np.exp(max(own[unit] - top, np.float32(-25)))
                total += own[unit]
        for unit in range(len(own)):
            error = own[unit] / total - targets[row, unit]
            errors[place, unit] = weight[row] * (np.sign(error) if loss == ABSOLUTE else error)


@_part
def _backward(state: State, space: Workspace, n_rows: int) -> None:
    for layer in range(len(space.widths) - 2, -1, -1):
        errors = _units(space.errors, space, layer + 1, n_rows)
        of_weights, of_biases = _layer(state.gradient, space, layer)
        np.dot(_units(space.values, space, layer, n_rows).T, errors, of_weights)
        of_biases[:] = 0
        for row in range(n_rows):
            own = errors[row]
            for unit in range(len(own)):
                of_biases[unit] += own[unit]
        if layer:
            earlier = _units(space.errors, space, layer, n_rows)
            np.dot(errors, _layer(state.parameters, space, layer)[0].T, earlier)
            flat, slopes = space.errors[layer], space.slopes[layer]
            for cell in range(earlier.size):
                flat[cell] *= slopes[cell]


@_part
def _update(state: State, rate: np.float32, decay: np.float32) -> None:
    parameters, gradient, momentum, power = state
    tiny = np.float32(1e-12)  # an input that is always zero must not decay to subnormal numbers
    for cell in range(len(parameters)):
        slope = gradient[cell] + tiny
        momentum[cell] += np.float32(0.1) * (slope - momentum[cell])
        power[cell] += np.float32(0.02) * (slope * slope - power[cell])
        step = momentum[cell] / (np.sqrt(power[cell]) + np.float32(1e-5))
        parameters[cell] -= rate * (step + decay * parameters[cell])
