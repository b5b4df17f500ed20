"""What the members that are not trees share: scaled inputs, scaled targets and plain state."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from committee.core.base import SingleModel
from committee.core.parameters import draw_seeds
from committee.core.rules.links import softmax
from committee.data.table import Table
from committee.data.targets import one_hot
from committee.engine.runtime.arrays import Floats, Floats32
from committee.learners.dense.inputs import DenseEncoder
from committee.parallel.native_threads import limit_blas

_ROWS_AT_ONCE = 4096


class DenseBatch(NamedTuple):
    """The training rows, ready for arithmetic in single precision."""

    block: Floats32
    targets: Floats32  # a flag for each class, or one standardised column
    weight: Floats32  # its mean is 1
    classifies: bool
    seed: int


@dataclass(frozen=True, eq=False)
class DensePredictor:
    """A function of the inputs, whose `scores` are log probabilities or standardised values."""

    encoder: DenseEncoder
    function: Any
    centre: float
    scale: float | None  # None for classes

    def predict(self, table: Table) -> Floats:
        with limit_blas(1):  # so that the number of threads changes no bit
            block = self.encoder.block(table)
            parts = np.split(block, range(_ROWS_AT_ONCE, len(block), _ROWS_AT_ONCE))
            scores = np.vstack([*map(self.function.scores, parts)], dtype=np.float64)
        return softmax(scores) if self.scale is None else self.centre + self.scale * scores


class DenseModel(SingleModel):
    """A model without members. With `warm_start`, `_learn` is given its last function."""

    random_state: Any
    predictor_: DensePredictor

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the inputs' scales, then the function."""
        data = self._start_fit(X, y, sample_weight)
        table, target, weight = data.table, data.target, data.weight
        weight = np.ones(table.n_rows) if weight is None else weight / weight.mean()
        past, seed = getattr(self, "predictor_", None), int(draw_seeds(self.random_state, 1)[0])
        if target.task.is_regression:
            centre = float(np.average(target.values[:, 0], weights=weight))
            targets = target.values - centre
            scale = float(np.sqrt(np.average(np.square(targets[:, 0]), weights=weight)))
            targets /= scale or 1
        else:
            centre, scale, targets = 0.0, None, one_hot(target.values, target.n_outputs)
        with limit_blas(1):
            rng, n_pieces = np.random.default_rng(seed), getattr(self, "n_pieces", 0)
            inputs = past.encoder if past else DenseEncoder.of(table, n_pieces, rng)
            singles = targets.astype(np.float32), weight.astype(np.float32)
            lesson = DenseBatch(inputs.block(table), *singles, scale is None, seed)
            function = self._learn(lesson, past and past.function)
        self.predictor_ = DensePredictor(inputs, function, centre, scale)
        return self

    @abstractmethod
    def _learn(self, lesson: DenseBatch, past: Any) -> Any:
        """A frozen record with `scores(block)`, which reads its arrays through NumPy alone."""
