"""Small dense networks, trained in cycles of doubling length."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from committee.core.base import Classifier, Regressor
from committee.data.types import (
    RandomStateLike,
)
from committee.engine.network import backpropagation
from committee.engine.network.backpropagation import OptimiserState, Steps, Workspace
from committee.engine.runtime.arrays import Floats32, Indices, ceil_div
from committee.engine.runtime.threads import stop_if_cancelled
from committee.learners.dense.base import DenseData, DenseModel

_STEPS_AT_ONCE = 64
_WARM_UP_STEPS = 16
_ADAM_BETA_2 = 0.98  # The decay of the second moment, as in `backpropagation`.

# These size a batch, and then the first cycle.
_BATCHES_PER_EPOCH = 24
_MIN_BATCH_SIZE = 32
_MAX_BATCH_SIZE = 256
_FIRST_EPOCHS = 2
_MIN_FIRST_STEPS = 24
_MAX_FIRST_STEPS = 256


def activate(values: Floats32) -> Floats32:
    """A smooth rectifier, much like GELU, that needs no exponential."""
    return values * (0.5 + 0.5 * values / np.sqrt(1 + np.square(values)))


def batch_size(n_rows: int) -> int:
    return min(n_rows, int(np.clip(n_rows // _BATCHES_PER_EPOCH, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE)))


def steps_in_cycle(cycle: int, n_rows: int) -> int:
    """The number of batches in a cycle. Each cycle is twice as long as the one before."""
    first = _FIRST_EPOCHS * n_rows // batch_size(n_rows)
    return int(np.clip(first, _MIN_FIRST_STEPS, _MAX_FIRST_STEPS)) * 2**cycle


@dataclass(frozen=True, eq=False)
class Layers:
    """A fitted multilayer perceptron."""

    widths: tuple[int, ...]  # The units in the input, in each hidden layer and in the output.
    parameters: Floats32  # Each layer's weights, as inputs by outputs, and then its biases.
    n_cycles: int

    def scores(self, inputs: Floats32) -> Floats32:
        values = inputs
        start = 0
        for layer, (n_in, n_out) in enumerate(pairwise(self.widths)):
            stop = start + (n_in + 1) * n_out
            matrix = self.parameters[start:stop].reshape(-1, n_out)
            if layer > 0:
                values = activate(values)
            values = values @ matrix[:-1] + matrix[-1]
            start = stop
        return values


class _Network(DenseModel[Layers]):
    """A network on standardised columns, and on `n_pieces` linear pieces of each.

    Without `hidden` layers it is a linear model or, with pieces, an additive one. The learning rate
    falls to zero in each of `n_cycles`, so the fit can end, or `warm_start`, after any.
    """

    def __init__(
        self,
        hidden: tuple[int, ...] = (128, 128),
        *,
        n_pieces: int = 0,
        n_cycles: int = 4,
        learning_rate: float = 0.005,
        weight_decay: float = 0.1,
        dropout: float = 0.0,
        absolute_error: bool = False,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.hidden = hidden
        self.n_pieces = n_pieces
        self.n_cycles = n_cycles
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.absolute_error = absolute_error
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, data: DenseData, previous: Layers | None) -> Layers:
        initial = self._initial_layers(data)
        layers = previous or initial
        if (layers.widths, layers.parameters.shape) != (initial.widths, initial.parameters.shape):
            raise ValueError("warm_start needs the layers of the first fit, and these differ.")
        parameters = layers.parameters.copy()
        for cycle in range(layers.n_cycles, self.n_cycles):
            self._run_cycle(data, np.array(layers.widths), parameters, cycle)
        return Layers(layers.widths, parameters, max(self.n_cycles, layers.n_cycles))

    def _fits_median(self) -> bool:
        return self.absolute_error

    def _initial_layers(self, data: DenseData) -> Layers:
        """Random hidden layers, and a last one that gives the best constant."""
        rng = np.random.default_rng(data.seed)
        widths = (data.inputs.shape[1], *self.hidden, data.targets.shape[1])
        layers = [rng.normal(0, n_in**-0.5, (n_in + 1, n_out)) for n_in, n_out in pairwise(widths)]
        layers[-1][:] = 0
        if data.is_classification:
            layers[-1][-1] = np.log((data.weight @ data.targets + 1) / len(data.weight))
        parameters = np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)
        return Layers(widths, parameters, n_cycles=0)

    def _run_cycle(
        self, data: DenseData, widths: Indices, parameters: Floats32, cycle: int
    ) -> None:
        """Update `parameters` in place, by AdamW from a fresh state."""
        rng = np.random.default_rng([data.seed, cycle])
        n_rows = len(data.inputs)
        size = batch_size(n_rows)
        n_steps = steps_in_cycle(cycle, n_rows)
        epochs = [rng.permutation(n_rows) for _ in range(ceil_div(size * n_steps, n_rows))]
        batches = np.concatenate(epochs)[: size * n_steps].reshape(n_steps, size)
        rates = self._learning_rates(n_steps)

        # Each layer's dropout mask at each step is a random window on one long mask.
        layer_size = size * widths.max()
        is_kept = rng.random(2 * layer_size) >= self.dropout
        mask = (is_kept / (1 - self.dropout)).astype(np.float32)
        offsets = rng.integers(layer_size, size=(n_steps, len(widths)))

        gradient, momentum, power = np.zeros((3, len(parameters)), np.float32)
        state = OptimiserState(parameters, gradient, momentum, power)
        starts = np.cumsum([0, *((widths[:-1] + 1) * widths[1:])])
        values, slopes, errors = np.zeros((3, len(widths), layer_size), np.float32)
        workspace = Workspace(widths, starts, values, slopes, errors)
        for start in range(0, n_steps, _STEPS_AT_ONCE):
            stop_if_cancelled()
            chunk = slice(start, start + _STEPS_AT_ONCE)
            steps = Steps(
                batches=batches[chunk],
                rates=rates[chunk],
                offsets=offsets[chunk],
                kept=mask,
                decay=np.float32(self.weight_decay),
                loss=self._loss(data),
            )
            backpropagation.run_steps(
                data.inputs, data.targets, data.weight, state, workspace, steps
            )

    def _learning_rates(self, n_steps: int) -> Floats32:
        """A linear warm-up times a linear decay, with Adam's bias correction."""
        steps = np.arange(1, n_steps + 1)
        rates = self.learning_rate * np.minimum(1, steps / _WARM_UP_STEPS)
        rates *= (1 - (steps - 1) / n_steps) * np.sqrt(1 - _ADAM_BETA_2**steps)
        return rates.astype(np.float32)

    def _loss(self, data: DenseData) -> int:
        if data.is_classification:
            return backpropagation.LOG_LOSS
        return backpropagation.ABSOLUTE if self.absolute_error else backpropagation.SQUARED


class NetworkClassifier(Classifier, _Network):
    """A dense network under log loss."""


class NetworkRegressor(Regressor, _Network):
    """A dense network under squared or absolute error."""
