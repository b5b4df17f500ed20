"""Learned embeddings of numbers and categories, and their gradients.

A row of inputs ends with a *position* for each embedded feature, which counts that feature's
vectors. A category's position is whole. A number's lies between two knots, and its embedding is
interpolated between their vectors.

The parameters of a number are its vector halfway between its first and last knots' vectors, and
then the rise from each knot to the next. So it is a linear layer on a piecewise-linear encoding
(Gorishniy et al., 2022), at the cost of two look-ups.
"""

import numpy as np

from committee.engine.network.state import Layout
from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.jit import device_function, inline, signed, unsigned

_HALF = np.float32(0.5)


@device_function
def sum_rises(parameters: Floats32, layout: Layout, knot_vectors: Floats32) -> None:
    """Write each number's vector at each knot. `parameters` are those of the embeddings."""
    size = layout.embedding_size
    for feature in range(layout.n_embedded_numbers):
        start = layout.vector_starts[feature] * size
        stop = layout.vector_starts[feature + 1] * size
        for first in range(start, start + size):
            total = np.float32(0)
            for index in range(first + size, stop, size):
                total += parameters[unsigned(index)]
            value = -_HALF * total
            for index in range(first, stop, size):
                value += parameters[unsigned(index)]
                knot_vectors[unsigned(index)] = value


@device_function
def embed_batch(
    X: Floats32,
    rows: Indices,
    parameters: Floats32,
    knot_vectors: Floats32,
    layout: Layout,
    out: Floats32,
) -> None:
    """Write the first layer's inputs, flattened: the plain inputs and then the embeddings."""
    size = unsigned(layout.embedding_size)
    n_embedded = len(layout.vector_starts) - 1
    n_plain = X.shape[1] - n_embedded
    for index in range(len(rows)):
        row = rows[index]
        target = unsigned(index * layout.widths[0])
        for column in range(unsigned(n_plain)):
            out[target + column] = X[row, column]
        target += unsigned(n_plain)
        for feature in range(n_embedded):
            position = X[row, n_plain + feature]
            if feature < layout.n_embedded_numbers:
                low, fraction = _lower_knot(layout, feature, position)
                for item in range(size):
                    below = knot_vectors[low + item]
                    above = knot_vectors[low + size + item]
                    out[target + item] = below + fraction * (above - below)
            else:
                start = _vector_start(layout, feature, signed(position))
                for item in range(size):
                    out[target + item] = parameters[start + item]
            target += size


@device_function
def embedding_gradient(
    X: Floats32, rows: Indices, errors: Floats32, layout: Layout, gradient: Floats32
) -> None:
    """Write the gradient of the embeddings, given that of the first layer's inputs."""
    size = unsigned(layout.embedding_size)
    n_embedded = len(layout.vector_starts) - 1
    n_plain = X.shape[1] - n_embedded
    for index in range(len(gradient)):
        gradient[index] = 0
    for index in range(len(rows)):
        source = unsigned(index * layout.widths[0] + n_plain)
        for feature in range(n_embedded):
            position = X[rows[index], n_plain + feature]
            if feature < layout.n_embedded_numbers:
                low, fraction = _lower_knot(layout, feature, position)
                for item in range(size):
                    error = errors[source + item]
                    gradient[low + item] += error - fraction * error
                    gradient[low + size + item] += fraction * error
            else:
                start = _vector_start(layout, feature, signed(position))
                for item in range(size):
                    gradient[start + item] += errors[source + item]
            source += size
    _knots_to_rises(gradient, layout)


@device_function
def _knots_to_rises(gradient: Floats32, layout: Layout) -> None:
    """Turn the gradient of the knots' vectors into that of their parameters, in place."""
    size = layout.embedding_size
    for feature in range(layout.n_embedded_numbers):
        start = layout.vector_starts[feature] * size
        stop = layout.vector_starts[feature + 1] * size
        for first in range(start, start + size):
            total = np.float32(0)
            for index in range(first, stop, size):
                total += gradient[unsigned(index)]
            of_rise = _HALF * total - gradient[first]
            gradient[first] = total
            for index in range(first + size, stop, size):
                of_knot = gradient[unsigned(index)]
                gradient[unsigned(index)] = of_rise
                of_rise -= of_knot


@inline
def _vector_start(layout: Layout, feature: int, vector: int) -> int:
    return unsigned((layout.vector_starts[feature] + vector) * layout.embedding_size)


@inline
def _lower_knot(layout: Layout, feature: int, position: np.float32) -> tuple[int, np.float32]:
    """Where the vector of the knot below a number starts, and how far the number is past it."""
    n_knots = layout.vector_starts[feature + 1] - layout.vector_starts[feature]
    knot = min(signed(position), n_knots - 2)
    return _vector_start(layout, feature, knot), position - np.float32(knot)
