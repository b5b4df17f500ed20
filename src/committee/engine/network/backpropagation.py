"""Training steps of a dense network. They release the GIL, so that folds train side by side.

The members of an ensemble share all weights, and each scales every layer's inputs in its own way,
much as in TabM (Gorishniy et al., 2025). Each row of a batch trains one member, so a step costs
little more than that of a plain network.
"""

import numpy as np

from committee.engine.network.embeddings import embed_batch, embedding_gradient, sum_rises
from committee.engine.network.optimisers import update
from committee.engine.network.state import (
    ABSOLUTE,
    LOG_LOSS,
    Layout,
    OptimiserState,
    Settings,
    Steps,
    Workspace,
    batch_view,
    weights_and_biases,
)
from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.jit import (
    device_function,
    kernel,
    reference_counting_function,
    unsigned,
)

# The constants are float32, so that no arithmetic is widened to float64.
_ONE = np.float32(1)
_HALF = np.float32(0.5)
_MIN_LOGIT = np.float32(-25)  # It keeps out subnormal numbers, which are slow.


@kernel
def run_steps(
    X: Floats32,
    targets: Floats32,
    weight: Floats32,
    state: OptimiserState,
    layout: Layout,
    space: Workspace,
    steps: Steps,
    settings: Settings,
) -> None:
    """Update `state` with each batch in turn. `X` holds the inputs of all training rows."""
    embeddings = state.parameters[layout.scale_starts[-1] :]
    gradient_of_embeddings = state.gradient[layout.scale_starts[-1] :]
    for step in range(len(steps.rates)):
        rows = steps.batches[step]
        sum_rises(embeddings, layout, space.knot_vectors)
        embed_batch(X, rows, embeddings, space.knot_vectors, layout, space.values[0])
        _forward(state.parameters, layout, space, len(rows), steps.kept, steps.offsets[step])
        _output_errors(layout, space, targets, weight, rows, settings.loss)
        _backward(state, layout, space, len(rows))
        if len(embeddings):
            embedding_gradient(X, rows, space.errors[0], layout, gradient_of_embeddings)
        update(state, layout, space.matrices, steps.rates[step], settings)


@reference_counting_function
def _layer_inputs(layout: Layout, space: Workspace, layer: int, n_rows: int) -> Floats32:
    """What a layer's weights multiply."""
    return batch_view(space.scaled if layout.ensemble_size else space.values, layout, layer, n_rows)


@reference_counting_function
def _forward(
    parameters: Floats32,
    layout: Layout,
    space: Workspace,
    n_rows: int,
    dropout: Floats32,
    offsets: Indices,
) -> None:
    n_layers = len(layout.widths) - 1
    for layer in range(n_layers):
        if layout.ensemble_size:
            _scale(parameters, layout, space, layer, n_rows)
        weights, biases = weights_and_biases(parameters, layout, layer)
        outputs = batch_view(space.values, layout, layer + 1, n_rows)
        np.dot(_layer_inputs(layout, space, layer, n_rows), weights, outputs)
        for row in range(n_rows):
            for unit in range(len(biases)):
                outputs[row, unit] += biases[unit]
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


@device_function
def _scale(parameters: Floats32, layout: Layout, space: Workspace, layer: int, n_rows: int) -> None:
    """Multiply each row of a layer's inputs by the scales of its member."""
    scales = parameters[layout.scale_starts[layer] : layout.scale_starts[layer + 1]]
    values = space.values[layer]
    scaled = space.scaled[layer]
    for start in range(0, n_rows * layout.widths[layer], len(scales)):
        for index in range(len(scales)):
            item = unsigned(start + index)
            scaled[item] = values[item] * scales[index]


@device_function
def _scale_backward(
    state: OptimiserState, layout: Layout, space: Workspace, layer: int, n_rows: int
) -> None:
    """Write the gradient of a layer's scales, and carry its errors back through them."""
    scales = state.parameters[layout.scale_starts[layer] : layout.scale_starts[layer + 1]]
    gradient = state.gradient[layout.scale_starts[layer] : layout.scale_starts[layer + 1]]
    values = space.values[layer]
    errors = space.errors[layer]
    for index in range(len(gradient)):
        gradient[index] = 0
    for start in range(0, n_rows * layout.widths[layer], len(scales)):
        for index in range(len(scales)):
            item = unsigned(start + index)
            error = errors[item]
            gradient[index] += error * values[item]
            errors[item] = error * scales[index]


@reference_counting_function
def _output_errors(
    layout: Layout, space: Workspace, targets: Floats32, weight: Floats32, rows: Indices, loss: int
) -> None:
    """Write the weighted gradient of the loss with respect to the network's outputs."""
    last = len(layout.widths) - 1
    outputs = batch_view(space.values, layout, last, len(rows))
    errors = batch_view(space.errors, layout, last, len(rows))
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
def _backward(state: OptimiserState, layout: Layout, space: Workspace, n_rows: int) -> None:
    learns_inputs = len(state.parameters) > layout.layer_starts[-1]  # By scales or embeddings.
    for layer in range(len(layout.widths) - 2, -1, -1):
        errors = batch_view(space.errors, layout, layer + 1, n_rows)
        weight_gradient, bias_gradient = weights_and_biases(state.gradient, layout, layer)
        np.dot(_layer_inputs(layout, space, layer, n_rows).T, errors, weight_gradient)
        bias_gradient[:] = 0
        for row in range(n_rows):
            for unit in range(len(bias_gradient)):
                bias_gradient[unit] += errors[row, unit]
        if layer == 0 and not learns_inputs:
            return
        weights, _ = weights_and_biases(state.parameters, layout, layer)
        input_errors = batch_view(space.errors, layout, layer, n_rows)
        np.dot(errors, weights.T, input_errors)
        if layout.ensemble_size:
            _scale_backward(state, layout, space, layer, n_rows)
        if layer > 0:
            flat_errors = space.errors[layer]
            slopes = space.slopes[layer]
            for index in range(input_errors.size):
                flat_errors[index] *= slopes[index]
