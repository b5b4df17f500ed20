"""What a network costs to train and to keep. The seconds were fitted to measured times."""

from dataclasses import dataclass
from itertools import pairwise

from committee.auto.candidate import FLOAT32_BYTES, MAX_FEW_CLASSES
from committee.learners.dense.network import NEWTON_SCHULZ, batch_size, steps_in_cycle

_SECONDS_PER_MULTIPLY_ADD = 1.8e-11
_SECONDS_PER_UNIT = 1e-9  # For one row: its activation, scale and dropout, and their gradients.
_SECONDS_PER_PREDICTED_UNIT = 1e-9
_SECONDS_PER_EMBEDDED_FEATURE = 2e-8
_SECONDS_PER_EXTRA_CLASS = 1e-8
_SECONDS_PER_PARAMETER = 5e-10  # For one step of the optimiser.
_SECONDS_PER_STEP = 5e-6
_MIN_PRODUCT_WIDTH = 8  # A narrower matrix product takes as long.
_PRODUCTS_PER_LAYER = 3  # The outputs, and the gradients of the weights and of the inputs.
_TEST_ROWS_PER_TRAINING_ROW = 0.2


@dataclass(frozen=True)
class NetworkCost:
    """The sizes of a network on which its cost depends."""

    widths: tuple[int, ...]  # The units in the input, in each hidden layer and in the output.
    n_embedded_features: int
    n_embedding_values: int
    ensemble_size: int
    uses_muon: bool

    def training_seconds(self, n_rows: int, n_cycles: int) -> float:
        """The nominal seconds of so many cycles, and of predicting a fold's rows after each."""
        per_step = batch_size(n_rows, self.ensemble_size) * self._seconds_per_row()
        per_step += self._optimiser_seconds() + _SECONDS_PER_STEP
        n_steps = (2**n_cycles - 1) * steps_in_cycle(0, n_rows, self.ensemble_size)
        n_predicted = n_cycles * n_rows * _TEST_ROWS_PER_TRAINING_ROW
        return n_steps * per_step + n_predicted * self._seconds_per_prediction()

    @property
    def n_bytes(self) -> int:
        return FLOAT32_BYTES * self._n_parameters()

    def _n_parameters(self) -> int:
        n_weights = sum(n_in * n_out for n_in, n_out in pairwise(self.widths))
        return n_weights + self.ensemble_size * sum(self.widths[:-1]) + self.n_embedding_values

    def _products_by_layer(self) -> list[int]:
        return [n_in * max(n_out, _MIN_PRODUCT_WIDTH) for n_in, n_out in pairwise(self.widths)]

    def _seconds_per_row(self) -> float:
        products = self._products_by_layer()
        n_products = _PRODUCTS_PER_LAYER * sum(products)
        if not (self.ensemble_size or self.n_embedded_features):
            n_products -= products[0]  # Nothing needs the gradient of the first inputs.
        return (
            n_products * _SECONDS_PER_MULTIPLY_ADD
            + sum(self.widths) * _SECONDS_PER_UNIT
            + self.n_embedded_features * _SECONDS_PER_EMBEDDED_FEATURE
            + max(self.widths[-1] - MAX_FEW_CLASSES, 0) * _SECONDS_PER_EXTRA_CLASS
        )

    def _optimiser_seconds(self) -> float:
        seconds = self._n_parameters() * _SECONDS_PER_PARAMETER
        if self.uses_muon:
            for short, long in map(sorted, pairwise(self.widths[:-1])):
                n_products = len(NEWTON_SCHULZ) * short**2 * (2 * long + short)
                seconds += n_products * _SECONDS_PER_MULTIPLY_ADD
        return seconds

    def _seconds_per_prediction(self) -> float:
        per_member = sum(self._products_by_layer()) * _SECONDS_PER_MULTIPLY_ADD
        per_member += sum(self.widths) * _SECONDS_PER_PREDICTED_UNIT
        return max(self.ensemble_size, 1) * per_member
