"""The records that the training kernel works on, and views of their parts."""

from typing import NamedTuple

import numpy as np

from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.jit import reference_counting_function

SQUARED, ABSOLUTE, LOG_LOSS = range(3)


class Layout(NamedTuple):
    """Where the parameters lie. Each array of starts has a last item for the end."""

    widths: Indices  # The units in the input, in each hidden layer and in the output.
    layer_starts: Indices
    ensemble_size: int  # It is 0 for a plain network, which has no scales.
    scale_starts: Indices
    embedding_size: int
    vector_starts: Indices  # The first vector of each embedded feature, counted in vectors.
    n_embedded_numbers: int  # The other embedded features are categories.


class OptimiserState(NamedTuple):
    """The parameters and the optimiser's state, as flat arrays of one layout."""

    parameters: Floats32
    gradient: Floats32
    momentum: Floats32  # The first moment: the running mean of the gradient.
    power: Floats32  # Adam's second moment: the running mean of the squared gradient.


class Workspace(NamedTuple):
    """Space for one batch. The first four have a row for each layer: (n_rows, width), flattened."""

    values: Floats32  # The activations.
    scaled: Floats32  # In an ensemble, the activations times the scales of each row's member.
    slopes: Floats32  # The derivative of the activation function at each unit.
    errors: Floats32  # The gradient of the loss with respect to each unit's input.
    knot_vectors: Floats32  # The embedding of each number at each of its knots, flattened.
    matrices: Floats32  # Muon works in these four rows, each as long as any layer's weights.


class Steps(NamedTuple):
    """The batches of some consecutive steps."""

    # Shape (n_steps, batch_size). An ensemble's members take the rows in turn, and equally many.
    batches: Indices
    rates: Floats32  # The learning rate of each step.
    offsets: Indices  # Shape (n_steps, n_layers): where in `kept` each dropout mask begins.
    kept: Floats32  # One long dropout mask, scaled by 1 / (1 - dropout).


class Settings(NamedTuple):
    """What stays the same in all steps. The rates are multiples of each step's learning rate."""

    loss: int
    weight_decay: np.float32  # It shrinks the layers, and neither scales nor embeddings.
    category_penalty: np.float32  # The L2 penalty on the categories' vectors, for one batch.
    scale_rate: np.float32
    embedding_rate: np.float32
    muon_rate: np.float32  # If it is 0, AdamW updates the hidden layers too.
    newton_schulz: Floats32  # A row for each of Muon's iterations: the factors of x, x**3 and x**5.


@reference_counting_function
def batch_view(buffers: Floats32, layout: Layout, layer: int, n_rows: int) -> Floats32:
    """One layer's row of a workspace array, with shape (n_rows, width)."""
    return matrix_view(buffers[layer], n_rows, layout.widths[layer])


@reference_counting_function
def matrix_view(flat: Floats32, n_rows: int, n_columns: int) -> Floats32:
    """The first items of a flat array, as a matrix."""
    return flat[: n_rows * n_columns].reshape(n_rows, n_columns)


@reference_counting_function
def weights_and_biases(flat: Floats32, layout: Layout, layer: int) -> tuple[Floats32, Floats32]:
    """Views of one layer's part of the parameters, or of an array with their layout."""
    part = flat[layout.layer_starts[layer] : layout.layer_starts[layer + 1]]
    weights = matrix_view(part, layout.widths[layer], layout.widths[layer + 1])
    return weights, part[weights.size :]
