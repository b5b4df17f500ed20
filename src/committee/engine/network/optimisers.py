"""One update of a network's parameters, by AdamW or by Muon (Jordan et al., 2024)."""

import numpy as np

from committee.engine.network.state import (
    Layout,
    OptimiserState,
    Settings,
    matrix_view,
    weights_and_biases,
)
from committee.engine.runtime.arrays import Floats32
from committee.engine.runtime.jit import device_function, reference_counting_function, unsigned

# The constants are float32, so that no arithmetic is widened to float64.
_ZERO = np.float32(0)
_ONE_MINUS_BETA1 = np.float32(0.1)
_ONE_MINUS_BETA2 = np.float32(0.02)
_EPSILON = np.float32(1e-5)
# Without this, the moments of an input that is always zero would decay to subnormal numbers, which
# are slow.
_GRADIENT_OFFSET = np.float32(1e-12)
# Muon adds this to its normalised direction, whose products would otherwise be subnormal too.
_DIRECTION_OFFSET = np.float32(1e-8)


@reference_counting_function
def update(
    state: OptimiserState, layout: Layout, matrices: Floats32, rate: np.float32, settings: Settings
) -> None:
    """Take a step against `state.gradient`."""
    n_hidden = len(layout.widths) - 2
    decay = settings.weight_decay
    for layer in range(n_hidden + 1):
        start = layout.layer_starts[layer]
        if settings.muon_rate > 0 and layer < n_hidden:
            _muon(state, layout, layer, matrices, rate, settings)
            start += layout.widths[layer] * layout.widths[layer + 1]
        _adamw(state, start, layout.layer_starts[layer + 1], rate, decay, _ZERO)

    numbers = layout.scale_starts[-1]
    categories = numbers + layout.vector_starts[layout.n_embedded_numbers] * layout.embedding_size
    end = len(state.parameters)
    embedding_rate = rate * settings.embedding_rate
    _adamw(state, layout.scale_starts[0], numbers, rate * settings.scale_rate, _ZERO, _ZERO)
    _adamw(state, numbers, categories, embedding_rate, _ZERO, _ZERO)
    _adamw(state, categories, end, embedding_rate, _ZERO, settings.category_penalty)


@device_function
def _adamw(
    state: OptimiserState,
    start: int,
    stop: int,
    rate: np.float32,
    weight_decay: np.float32,
    penalty: np.float32,
) -> None:
    """Unlike weight decay, the L2 `penalty` shrinks most what the fewest rows depend on."""
    parameters, gradients, first_moment, second_moment = state
    for index in range(unsigned(start), unsigned(stop)):
        gradient = gradients[index] + penalty * parameters[index] + _GRADIENT_OFFSET
        first_moment[index] += _ONE_MINUS_BETA1 * (gradient - first_moment[index])
        second_moment[index] += _ONE_MINUS_BETA2 * (gradient * gradient - second_moment[index])
        step = first_moment[index] / (np.sqrt(second_moment[index]) + _EPSILON)
        parameters[index] -= rate * (step + weight_decay * parameters[index])


@reference_counting_function
def _muon(
    state: OptimiserState,
    layout: Layout,
    layer: int,
    matrices: Floats32,
    rate: np.float32,
    settings: Settings,
) -> None:
    """Move a layer's weights along Nesterov's momentum, with its singular values brought near 1."""
    n_inputs, n_outputs = weights_and_biases(state.parameters, layout, layer)[0].shape
    start = layout.layer_starts[layer]
    stop = start + n_inputs * n_outputs
    gradients = state.gradient[start:stop]
    momentum = state.momentum[start:stop]
    direction = matrices[0]
    for index in range(len(gradients)):
        gradient = gradients[index] + _GRADIENT_OFFSET
        momentum[index] += _ONE_MINUS_BETA1 * (gradient - momentum[index])
        direction[index] = momentum[index] + _ONE_MINUS_BETA1 * (gradient - momentum[index])
    direction = _orthogonalise(matrices, n_inputs, n_outputs, settings.newton_schulz)

    # The root makes the mean square of the step the same for a matrix of any shape.
    gain = settings.muon_rate * np.sqrt(np.float32(max(n_inputs, n_outputs)))
    weights = state.parameters[start:stop]
    for index in range(len(weights)):
        weights[index] -= rate * (gain * direction[index] + settings.weight_decay * weights[index])


@reference_counting_function
def _orthogonalise(matrices: Floats32, n_rows: int, n_columns: int, factors: Floats32) -> Floats32:
    """Newton-Schulz iterations on the matrix in `matrices[0]`. The result is flat."""
    current = matrices[0, : n_rows * n_columns]
    following = matrices[1, : n_rows * n_columns]
    # No singular value exceeds the Frobenius norm, and the iterations need them all below 1.
    inverse_norm = np.float32(1) / (np.sqrt(np.dot(current, current)) + _EPSILON)
    for index in range(len(current)):
        current[index] = current[index] * inverse_norm + _DIRECTION_OFFSET

    side = min(n_rows, n_columns)
    flat_gram = matrices[2]
    flat_polynomial = matrices[3]
    gram = matrix_view(flat_gram, side, side)
    polynomial = matrix_view(flat_polynomial, side, side)
    is_tall = n_rows >= n_columns
    for iteration in range(len(factors)):
        matrix = matrix_view(current, n_rows, n_columns)
        if is_tall:
            np.dot(matrix.T, matrix, gram)
        else:
            np.dot(matrix, matrix.T, gram)
        np.dot(gram, gram, polynomial)
        cubic = factors[iteration, 1]
        quintic = factors[iteration, 2]
        for index in range(side * side):
            flat_polynomial[index] = cubic * flat_gram[index] + quintic * flat_polynomial[index]
        for index in range(side):
            polynomial[index, index] += factors[iteration, 0]
        if is_tall:
            np.dot(matrix, polynomial, matrix_view(following, n_rows, n_columns))
        else:
            np.dot(polynomial, matrix, matrix_view(following, n_rows, n_columns))
        current, following = following, current
    return current
