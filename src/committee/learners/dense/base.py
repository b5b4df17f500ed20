"""What the members that are not trees share: scaled inputs, scaled targets and a fitted record."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committee.core.base import SingleModel
from committee.core.parameters import draw_seeds
from committee.core.robust import winsorise
from committee.core.rules.links import softmax
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Floats32, Indices
from committee.learners.dense.embeddings import PositionEncoder
from committee.learners.dense.inputs import DenseEncoder
from committee.parallel.native_threads import limit_blas

_ROWS_AT_ONCE = 4096


class DenseData(NamedTuple):
    """The training rows, ready for arithmetic in single precision."""

    inputs: Floats32
    targets: Floats32  # The classes one-hot encoded, or one standardised column.
    weight: Floats32  # Its mean is 1.
    is_classification: bool
    seed: int
    # It gives `Dataset.copy_codes`, which take time to find and which few models need.
    find_copies: Callable[[], Indices | None] = lambda: None
    positions: PositionEncoder | None = None  # It made the last inputs, if any are to be embedded.


class DenseFunction(Protocol):
    """A fitted, frozen record. It reads its arrays through NumPy alone, since files hold them."""

    def scores(self, inputs: Floats32) -> NDArray[np.floating]:
        """Rows by outputs: log probabilities up to a constant, or standardised values."""


Function = TypeVar("Function", bound=DenseFunction)


@dataclass(frozen=True, eq=False)
class DensePredictor(Generic[Function]):
    """Encodes a table, applies a function, and turns its scores into probabilities or values."""

    encoder: DenseEncoder
    function: Function
    centre: float  # The mean of a regression target, or 0 if it was not centred.
    scale: float | None  # Its root mean square distance from that. It is None in classification.

    def predict(self, table: Table) -> Floats:
        with limit_blas(1):  # With more BLAS threads, the bits would depend on their number.
            inputs = self.encoder.transform(table)
            batches = np.split(inputs, range(_ROWS_AT_ONCE, len(inputs), _ROWS_AT_ONCE))
            scores = np.vstack([self.function.scores(batch) for batch in batches], dtype=np.float64)
        return softmax(scores) if self.scale is None else self.centre + self.scale * scores


class DenseModel(SingleModel, Generic[Function]):
    """A model of a dense, scaled matrix. A subclass defines `_learn`."""

    random_state: RandomStateLike
    n_pieces: int = 0  # A subclass may offer the piecewise-linear encoding as a parameter.
    predictor_: DensePredictor[Function]

    def fit(
        self, X: TableLike, y: ArrayLike | Target, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the encoding of the inputs, and then the function."""
        data = self._start_fit(X, y, sample_weight)
        previous = self.predictor_ if self.__sklearn_is_fitted__() else None
        seed = int(draw_seeds(self.random_state, 1)[0])
        weight = np.ones(data.n_rows) if data.weight is None else data.weight / data.weight.mean()
        targets = data.target.as_outputs()
        centre = 0.0
        scale = None
        if data.task.is_regression:
            values = targets[:, 0]
            if self._fits_median():
                # Wild targets would set the scale, and leave the others too close to tell apart.
                values = winsorise(values, weight)
            if self._centres_target():
                centre = float(np.average(values, weights=weight))
            scale = float(np.sqrt(np.average(np.square(values - centre), weights=weight)))
            targets = targets - centre
            targets /= scale or 1
        with limit_blas(1):
            if previous is None:
                rng = np.random.default_rng(seed)
                encoder = DenseEncoder.of(data.table, self.n_pieces, rng, embeds=self._embeds())
            else:
                encoder = previous.encoder
            dense = DenseData(
                inputs=encoder.transform(data.table),
                targets=targets.astype(np.float32),
                weight=weight.astype(np.float32),
                is_classification=data.task.is_classification,
                seed=seed,
                find_copies=lambda: data.copy_codes,
                positions=encoder.positions,
            )
            function = self._learn(dense, None if previous is None else previous.function)
        self.predictor_ = DensePredictor(encoder, function, centre, scale)
        return self

    def _fits_median(self) -> bool:
        """Whether a regressor estimates the median, or another quantile."""
        return False

    def _centres_target(self) -> bool:
        """Whether a regressor's loss allows the target to be shifted, as well as scaled."""
        return True

    def _embeds(self) -> bool:
        """Whether the function learns embeddings."""
        return False

    @abstractmethod
    def _learn(self, data: DenseData, previous: Function | None) -> Function:
        """Fit the function. With `warm_start`, `previous` is that of the last fit."""
