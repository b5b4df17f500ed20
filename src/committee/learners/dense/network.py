"""Small dense networks, trained in cycles of doubling length."""

from itertools import pairwise
from typing import Literal

import numpy as np

from committee.core.base import Classifier, Regressor
from committee.core.parameters import check_choice, check_number
from committee.data.types import RandomStateLike
from committee.engine.network.backpropagation import run_steps
from committee.engine.network.state import (
    ABSOLUTE,
    LOG_LOSS,
    SQUARED,
    Layout,
    OptimiserState,
    Settings,
    Steps,
    Workspace,
)
from committee.engine.runtime.arrays import Floats32, ceil_div
from committee.engine.runtime.jit import aligned
from committee.engine.runtime.threads import stop_if_cancelled
from committee.learners.dense.base import DenseData, DenseModel
from committee.learners.dense.embeddings import Embeddings
from committee.learners.dense.layers import Layers

_STEPS_AT_ONCE = 64
_WARM_UP_STEPS = 16
_ADAM_BETA_2 = 0.98  # The decay of the second moment, as in the kernel.

# These are multiples of the learning rate.
_SCALE_RATE = 2.0
_EMBEDDING_RATE = 0.5
_MUON_RATE = 0.5
# For each of Muon's iterations, the factors of x, x ** 3 and x ** 5.
NEWTON_SCHULZ = np.array([[3.4445, -4.775, 2.0315]] * 3, np.float32)
_N_MUON_MATRICES = 4

# These size a batch, and then the first cycle.
_BATCHES_PER_EPOCH = 24
_BATCH_SIZE_RANGE = (32, 256)
_ENSEMBLE_BATCH_SIZE_RANGE = (128, 512)
_FIRST_EPOCHS = 2
_MIN_FIRST_STEPS = 24
_MAX_FIRST_ROWS = 65_536


def batch_size(n_rows: int, ensemble_size: int) -> int:
    """The rows of one step. The members of an ensemble get equally many of them."""
    wanted = n_rows // _BATCHES_PER_EPOCH
    if not ensemble_size:
        return min(n_rows, int(np.clip(wanted, *_BATCH_SIZE_RANGE)))
    size = int(np.clip(wanted, *_ENSEMBLE_BATCH_SIZE_RANGE))
    return ensemble_size * ceil_div(size, ensemble_size)


def steps_in_cycle(cycle: int, n_rows: int, ensemble_size: int) -> int:
    """The number of batches in a cycle. Each cycle is twice as long as the one before."""
    first = min(_FIRST_EPOCHS * n_rows, _MAX_FIRST_ROWS) // batch_size(n_rows, ensemble_size)
    return max(first, _MIN_FIRST_STEPS) * 2**cycle


def make_workspace(layout: Layout, n_rows: int) -> Workspace:
    """Space for the kernel to train on batches of `n_rows`."""
    widths = layout.widths
    shape = (len(widths), int(n_rows * widths.max()))
    n_knots = layout.vector_starts[layout.n_embedded_numbers]
    max_weights = int((widths[:-1] * widths[1:]).max())
    return Workspace(
        values=aligned(shape, np.float32),
        scaled=aligned(shape, np.float32),
        slopes=aligned(shape, np.float32),
        errors=aligned(shape, np.float32),
        knot_vectors=np.zeros(n_knots * layout.embedding_size, np.float32),
        matrices=aligned((_N_MUON_MATRICES, max_weights), np.float32),
    )


class _Network(DenseModel[Layers]):
    """A network on standardised columns, and on `n_pieces` linear pieces of each.

    Without `hidden` layers it is a linear model or, with pieces, an additive one. The learning rate
    falls to zero in each of `n_cycles`, so the fit can end, or `warm_start`, after any.

    With an `embedding_size`, it learns so many inputs from the pieces of each number, and for each
    category of a column that has many. `category_penalty` is the L2 penalty on the latter, against
    the loss summed over the rows. With an `ensemble_size`, it is the mean of so many members, which
    share their weights and differ in how they scale each layer's inputs. The `optimiser` is for the
    hidden layers' weights, and AdamW learns the rest.
    """

    def __init__(
        self,
        hidden: tuple[int, ...] = (128, 128),
        *,
        n_pieces: int = 0,
        embedding_size: int = 0,
        ensemble_size: int = 0,
        n_cycles: int = 4,
        optimiser: Literal["adamw", "muon"] = "adamw",
        learning_rate: float = 0.005,
        weight_decay: float = 0.1,
        category_penalty: float = 3.0,
        dropout: float = 0.0,
        absolute_error: bool = False,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.hidden = hidden
        self.n_pieces = n_pieces
        self.embedding_size = embedding_size
        self.ensemble_size = ensemble_size
        self.n_cycles = n_cycles
        self.optimiser = optimiser
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.category_penalty = category_penalty
        self.dropout = dropout
        self.absolute_error = absolute_error
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, data: DenseData, previous: Layers | None) -> Layers:
        check_number("embedding_size", self.embedding_size, 0, integer=True)
        check_number("ensemble_size", self.ensemble_size, 0, integer=True)
        check_number("category_penalty", self.category_penalty, 0)
        check_choice("optimiser", self.optimiser, ("adamw", "muon"))
        initial = self._initial_layers(data)
        layers = previous or initial
        _check_kernel_can_read(layers, initial, data.inputs)
        parameters = layers.flattened()
        for cycle in range(layers.n_cycles, self.n_cycles):
            self._run_cycle(data, initial.layout(), parameters, cycle)
        return initial.with_flattened(parameters, max(self.n_cycles, layers.n_cycles))

    def _fits_median(self) -> bool:
        return self.absolute_error

    def _embeds(self) -> bool:
        return bool(self.embedding_size)

    def _initial_layers(self, data: DenseData) -> Layers:
        """Random hidden layers, and a last one that gives the best constant."""
        rng = np.random.default_rng(data.seed)
        n_inputs = data.inputs.shape[1]
        embeddings = None
        if data.positions is not None:
            embeddings = Embeddings.initial(data.positions, self.embedding_size, rng)
            n_inputs += embeddings.n_features * (embeddings.size - 1)
        widths = (n_inputs, *self.hidden, data.targets.shape[1])
        layers = [rng.normal(0, n_in**-0.5, (n_in + 1, n_out)) for n_in, n_out in pairwise(widths)]
        if embeddings is not None and not self.hidden:
            # With no weight on them, the embeddings would shrink to 0 and stay there.
            layers[-1][: -1 - embeddings.n_features * embeddings.size] = 0
            layers[-1][-1] = 0
        else:
            layers[-1][:] = 0
        if data.is_classification:
            layers[-1][-1] = np.log((data.weight @ data.targets + 1) / len(data.weight))
        parameters = np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)
        return Layers(widths, parameters, 0, self._initial_scales(widths, rng), embeddings)

    def _initial_scales(
        self, widths: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[Floats32, ...]:
        """Random signs on the first layer's inputs set the members apart."""
        if not self.ensemble_size:
            return ()
        signs = rng.choice(np.array([-1, 1], np.float32), (self.ensemble_size, widths[0]))
        return signs, *(np.ones((self.ensemble_size, width), np.float32) for width in self.hidden)

    def _run_cycle(self, data: DenseData, layout: Layout, parameters: Floats32, cycle: int) -> None:
        """Update `parameters` in place, from a fresh state of the optimiser."""
        rng = np.random.default_rng([data.seed, cycle])
        n_rows = len(data.inputs)
        size = batch_size(n_rows, self.ensemble_size)
        n_steps = steps_in_cycle(cycle, n_rows, self.ensemble_size)
        epochs = [rng.permutation(n_rows) for _ in range(ceil_div(size * n_steps, n_rows))]
        batches = np.concatenate(epochs)[: size * n_steps].reshape(n_steps, size)
        rates = self._learning_rates(n_steps)

        # Each layer's dropout mask at each step is a random window on one long mask.
        layer_size = size * layout.widths.max()
        is_kept = rng.random(2 * layer_size) >= self.dropout
        mask = (is_kept / (1 - self.dropout)).astype(np.float32)
        offsets = rng.integers(layer_size, size=(n_steps, len(layout.widths)))

        gradient, momentum, power = np.zeros((3, len(parameters)), np.float32)
        state = OptimiserState(parameters, gradient, momentum, power)
        space = make_workspace(layout, size)
        settings = self._settings(data, batch_share=size / n_rows)
        for start in range(0, n_steps, _STEPS_AT_ONCE):
            stop_if_cancelled()
            chunk = slice(start, start + _STEPS_AT_ONCE)
            steps = Steps(batches[chunk], rates[chunk], offsets[chunk], kept=mask)
            run_steps(data.inputs, data.targets, data.weight, state, layout, space, steps, settings)

    def _learning_rates(self, n_steps: int) -> Floats32:
        """A linear warm-up times a linear decay, with Adam's bias correction."""
        steps = np.arange(1, n_steps + 1)
        rates = self.learning_rate * np.minimum(1, steps / _WARM_UP_STEPS)
        rates *= (1 - (steps - 1) / n_steps) * np.sqrt(1 - _ADAM_BETA_2**steps)
        return rates.astype(np.float32)

    def _settings(self, data: DenseData, batch_share: float) -> Settings:
        regression_loss = ABSOLUTE if self.absolute_error else SQUARED
        return Settings(
            loss=LOG_LOSS if data.is_classification else regression_loss,
            weight_decay=np.float32(self.weight_decay),
            category_penalty=np.float32(self.category_penalty * batch_share),
            scale_rate=np.float32(_SCALE_RATE),
            embedding_rate=np.float32(_EMBEDDING_RATE),
            muon_rate=np.float32(_MUON_RATE if self.optimiser == "muon" else 0),
            newton_schulz=NEWTON_SCHULZ,
        )


def _check_kernel_can_read(layers: Layers, initial: Layers, inputs: Floats32) -> None:
    """A warm start may continue a loaded model, and the kernel checks no index."""
    shapes = [array.shape for array in layers.arrays()]
    fits = layers.widths == initial.widths and shapes == [each.shape for each in initial.arrays()]
    if initial.embeddings is not None:
        positions = inputs[:, -initial.embeddings.n_features :]
        n_vectors = np.diff(initial.embeddings.starts)
        fits &= bool(positions.min() >= 0 and (positions.max(axis=0) <= n_vectors - 1).all())
    if not fits:
        raise ValueError("warm_start needs the layers of the first fit, and these differ.")


class NetworkClassifier(Classifier, _Network):
    """A dense network under log loss."""


class NetworkRegressor(Regressor, _Network):
    """A dense network under squared or absolute error."""
