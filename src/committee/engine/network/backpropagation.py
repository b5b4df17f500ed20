"""Steps of AdamW on a dense network. They release the GIL, so that folds train side by side."""

from typing import NamedTuple

import numpy as np

from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.jit import kernel, reference_counting_function

SQUARED, ABSOLUTE, LOG_LOSS = range(3)

# The constants are float32, so that no arithmetic is widened to float64.
_ONE = np.float32(1)
_HALF = np.float32(0.5)
_ONE_MINUS_BETA1 = np.float32(0.1)
_ONE_MINUS_BETA2 = np.float32(0.02)
_EPSILON = np.float32(1e-5)
# These two keep out subnormal numbers, which are slow. Without the second, the moments of an input
# that is always zero would decay to them.
_MIN_LOGIT = np.float32(-25)
_GRADIENT_OFFSET = np.float32(1e-12)


class OptimiserState(NamedTuple):
    """The parameters and the optimiser's state, as flat arrays of one layout."""

    parameters: Floats32
    gradient: Floats32
    momentum: Floats32  # Adam's first moment: the running mean of the gradient.
    power: Floats32  # Adam's second moment: the running mean of the squared gradient.


class Workspace(NamedTuple):
    """Space for one batch. The last three have a row for each layer: (n_rows, width), flattened."""

    widths: Indices  # The units in the input, in each hidden layer and in the output.
    starts: Indices  # Where each layer's parameters begin.
    values: Floats32  # The activations.
    slopes: Floats32  # The derivative of the activation function at each unit.
    errors: Floats32  # The gradient of the loss with respect to each unit's input.


class Steps(NamedTuple):
    """The batches and settings of some consecutive steps."""

    batches: Indices  # Shape (n_steps, batch_size): the rows of each step.
    rates: Floats32  # The learning rate of each step.
    offsets: Indices  # Shape (n_steps, n_layers): where in `kept` each dropout mask begins.
    kept: Floats32  # One long dropout mask, scaled by 1 / (1 - dropout).
    decay: np.float32  # The weight decay.
    loss: int


@kernel
def run_steps(
    block: Floats32,
    targets: Floats32,
    weight: Floats32,
    state: OptimiserState,
    space: Workspace,
    steps: Steps,
) -> None:
    """Update `state` with each batch in turn. `block` holds the inputs of all training rows."""
    for step in range(len(steps.rates)):
        rows = steps.batches[step]
        _load_batch(block, rows, space)
        _forward(state.parameters, space, len(rows), steps.kept, steps.offsets[step])
        _output_errors(space, targets, weight, rows, steps.loss)
        _backward(state, space, len(rows))
        _adamw_update(state, steps.rates[step], steps.decay)


@reference_counting_function
def _batch_view(buffers: Floats32, space: Workspace, layer: int, n_rows: int) -> Floats32:
    """One layer's row of a workspace array, with shape (n_rows, width)."""
    width = space.widths[layer]
    return buffers[layer, : n_rows * width].reshape(n_rows, width)


@reference_counting_function
def _weights_and_biases(flat: Floats32, space: Workspace, layer: int) -> tuple[Floats32, Floats32]:
    """Views of one layer's part of the parameters, or of their gradient."""
    n_inputs = space.widths[layer]
    n_outputs = space.widths[layer + 1]
    start = space.starts[layer]
    stop = start + n_inputs * n_outputs
    return flat[start:stop].reshape(n_inputs, n_outputs), flat[stop : stop + n_outputs]


@reference_counting_function
def _load_batch(X: Floats32, rows: Indices, space: Workspace) -> None:
    inputs = _batch_view(space.values, space, 0, len(rows))
    for index in range(len(rows)):
        source = X[rows[index]]
        target = inputs[index]
        for column in range(len(target)):
            target[column] = source[column]


@reference_counting_function
def _forward(
    parameters: Floats32, space: Workspace, n_rows: int, dropout: Floats32, offsets: Indices
) -> None:
    n_layers = len(space.widths) - 1
    for layer in range(n_layers):
        weights, biases = _weights_and_biases(parameters, space, layer)
        outputs = _batch_view(space.values, space, layer + 1, n_rows)
        np.dot(_batch_view(space.values, space, layer, n_rows), weights, outputs)
        for row in range(n_rows):
            output = outputs[row]
            for unit in range(len(output)):
                output[unit] += biases[unit]
        if layer < n_layers - 1:
            values = space.values[layer + 1]
            slopes = space.slopes[layer + 1]
            mask = dropout[offsets[layer] :]
            # The activation is x * (1 + x / sqrt(1 + x ** 2)) / 2, which resembles GELU. The
            # network's prediction code must use the same.
            for index in range(outputs.size):
                x = values[index]
                inverse = _ONE / np.sqrt(_ONE + x * x)
                gate = _HALF + _HALF * x * inverse
                values[index] = mask[index] * x * gate
                slopes[index] = mask[index] * (gate + _HALF * x * inverse * inverse * inverse)


@reference_counting_function
def _output_errors(
    space: Workspace, targets: Floats32, weight: Floats32, rows: Indices, loss: int
) -> None:
    """Write the weighted gradient of the loss with respect to the network's outputs."""
    last = len(space.widths) - 1
    outputs = _batch_view(space.values, space, last, len(rows))
    errors = _batch_view(space.errors, space, last, len(rows))
    for index in range(len(rows)):
        output = outputs[index]
        row = rows[index]
        denominator = _ONE
        if loss == LOG_LOSS:  # The softmax is divided by its denominator in the loop below.
            max_logit = output[0]
            for logit in output:
                max_logit = max(max_logit, logit)
            denominator = np.float32(0)
            for unit in range(len(output)):
                output[unit] = np.exp(max(output[unit] - max_logit, _MIN_LOGIT))
                denominator += output[unit]
        for unit in range(len(output)):
            error = output[unit] / denominator - targets[row, unit]
            errors[index, unit] = weight[row] * (np.sign(error) if loss == ABSOLUTE else error)


@reference_counting_function
def _backward(state: OptimiserState, space: Workspace, n_rows: int) -> None:
    for layer in range(len(space.widths) - 2, -1, -1):
        errors = _batch_view(space.errors, space, layer + 1, n_rows)
        weight_gradient, bias_gradient = _weights_and_biases(state.gradient, space, layer)
        np.dot(_batch_view(space.values, space, layer, n_rows).T, errors, weight_gradient)
        bias_gradient[:] = 0
        for row in range(n_rows):
            error = errors[row]
            for unit in range(len(error)):
                bias_gradient[unit] += error[unit]
        if layer > 0:
            weights, _ = _weights_and_biases(state.parameters, space, layer)
            input_errors = _batch_view(space.errors, space, layer, n_rows)
            np.dot(errors, weights.T, input_errors)
            flat_errors = space.errors[layer]
            slopes = space.slopes[layer]
            for index in range(input_errors.size):
                flat_errors[index] *= slopes[index]


@reference_counting_function
def _adamw_update(
    state: OptimiserState, learning_rate: np.float32, weight_decay: np.float32
) -> None:
    parameters, gradients, first_moment, second_moment = state
    for index in range(len(parameters)):
        gradient = gradients[index] + _GRADIENT_OFFSET
        first_moment[index] += _ONE_MINUS_BETA1 * (gradient - first_moment[index])
        second_moment[index] += _ONE_MINUS_BETA2 * (gradient * gradient - second_moment[index])
        step = first_moment[index] / (np.sqrt(second_moment[index]) + _EPSILON)
        parameters[index] -= learning_rate * (step + weight_decay * parameters[index])
