"""Small dense networks, trained in cycles of doubling length."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from committee.core.base import Classifier, Regressor
from committee.engine.network import backpropagation
from committee.engine.network.backpropagation import State, Steps, Workspace
from committee.engine.runtime.arrays import Floats32
from committee.engine.runtime.threads import stop_if_cancelled
from committee.learners.dense.base import DenseBatch, DenseModel

_STEPS_AT_ONCE = 64
_WARM_UP_STEPS = 16


def activate(values: Floats32) -> Floats32:
    """A smooth ramp, much like GELU, that needs no exponential."""
    return values * (0.5 + 0.5 * values / np.sqrt(1 + np.square(values)))


def batch_size(n_rows: int) -> int:
    return min(n_rows, int(np.clip(n_rows // 24, 32, 256)))


def steps_in_cycle(cycle: int, n_rows: int) -> int:
    """The first cycle passes over the rows twice, or over as many as a large table needs."""
    return int(np.clip(2 * n_rows // batch_size(n_rows), 24, 256)) << cycle


@dataclass(frozen=True, eq=False)
class Layers:
    widths: tuple[int, ...]
    parameters: Floats32  # each layer's weights, inputs by outputs, and then its biases
    n_cycles: int

    def scores(self, block: Floats32) -> Floats32:
        rest = self.parameters
        for layer, (n_in, n_out) in enumerate(pairwise(self.widths)):
            own, rest = rest[: (n_in + 1) * n_out].reshape(-1, n_out), rest[(n_in + 1) * n_out :]
            block = (activate(block) if layer else block) @ own[:-1] + own[-1]
        return block


class _Network(DenseModel):
    """A network on standardised columns and `n_pieces` ramps for each.

    Without `hidden` layers it is a linear model or, with ramps, an additive one. The learning rate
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
        random_state: Any = None,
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

    def _learn(self, lesson: DenseBatch, past: Layers | None) -> Layers:
        first = self._first_layers(lesson)
        layers = past or first
        if (layers.widths, layers.parameters.shape) != (first.widths, first.parameters.shape):
            raise ValueError("warm_start needs the layers of the first fit, and these differ.")
        parameters = layers.parameters.copy()
        for cycle in range(layers.n_cycles, self.n_cycles):
            self._run_cycle(lesson, np.array(layers.widths), parameters, cycle)
        return Layers(layers.widths, parameters, max(self.n_cycles, layers.n_cycles))

    def _first_layers(self, lesson: DenseBatch) -> Layers:
        """Random hidden layers, and a last one that gives the best constant."""
        rng = np.random.default_rng(lesson.seed)
        widths = (lesson.block.shape[1], *self.hidden, lesson.targets.shape[1])
        layers = [rng.normal(0, n_in**-0.5, (n_in + 1, n_out)) for n_in, n_out in pairwise(widths)]
        layers[-1][:] = 0
        if lesson.classifies:
            layers[-1][-1] = np.log((lesson.weight @ lesson.targets + 1) / len(lesson.weight))
        return Layers(widths, np.concatenate([*map(np.ravel, layers)], dtype=np.float32), 0)

    def _run_cycle(self, lesson: DenseBatch, widths: Any, parameters: Floats32, cycle: int) -> None:
        rng, n_rows = np.random.default_rng([lesson.seed, cycle]), len(lesson.block)
        size, n_steps = batch_size(n_rows), steps_in_cycle(cycle, n_rows)
        passes = [rng.permutation(n_rows) for _ in range(-(-size * n_steps // n_rows))]
        batches = np.concatenate(passes)[: size * n_steps].reshape(n_steps, size)
        n_cells, counts = size * widths.max(), np.arange(1, n_steps + 1)
        rates = self.learning_rate * np.minimum(1, counts / _WARM_UP_STEPS)
        rates *= (1 - (counts - 1) / n_steps) * np.sqrt(1 - 0.98**counts)  # Adam's correction
        kept = (rng.random(2 * n_cells) >= self.dropout) / (1 - self.dropout)
        single_rates, kept = rates.astype(np.float32), kept.astype(np.float32)
        offsets = rng.integers(n_cells, size=(n_steps, len(widths)))
        state = State(parameters, *np.zeros((3, len(parameters)), np.float32))
        starts = np.cumsum([0, *((widths[:-1] + 1) * widths[1:])])
        space = Workspace(widths, starts, *np.zeros((3, len(widths), n_cells), np.float32))
        loss = backpropagation.ABSOLUTE if self.absolute_error else backpropagation.SQUARED
        fixed = (
            np.float32(self.weight_decay),
            backpropagation.LOG_LOSS if lesson.classifies else loss,
        )
        for start in range(0, n_steps, _STEPS_AT_ONCE):
            stop_if_cancelled()
            some = slice(start, start + _STEPS_AT_ONCE)
            steps = Steps(batches[some], single_rates[some], offsets[some], kept, *fixed)
            backpropagation.run_steps(*lesson[:3], state, space, steps)


class NetworkClassifier(Classifier, _Network):
    """A dense network under log loss."""


class NetworkRegressor(Regressor, _Network):
    """A dense network under squared or absolute error."""
