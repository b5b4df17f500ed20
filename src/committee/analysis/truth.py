"""The right answers for some rows, and the loss of predictions against them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.analysis.parts import EnsembleView
from committee.core.metrics import SMALLEST_PROBABILITY
from committee.core.parameters import check_choice
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats
from committee.ensembles.bagging.draws import checksum_of


@dataclass(frozen=True, eq=False)
class Truth:
    """Predictions are rows by classes or by targets, as a rule gives them."""

    values: NDArray[Any]  # rows by targets, or class codes with -1 for a label the model lacks
    classes: NDArray[Any] | None
    weight: Floats  # sums to 1

    @classmethod
    def of(cls, y: Any, classes: Any, n_rows: int, sample_weight: Any = None) -> Self:
        values = (
            Target.of_numbers(y, several=True).values if classes is None else _codes(y, classes)
        )
        if len(values) != n_rows:
            raise ValueError(f"X has {n_rows} rows and y has {len(values)}.")
        weight = check_weights(sample_weight, n_rows)
        weight = np.ones(n_rows) if weight is None else weight
        return cls(values, classes, weight / weight.sum())

    @property
    def loss_names(self) -> tuple[str, str]:
        return ("rmse", "mae") if self.classes is None else ("error", "log_loss")

    def choose_loss(self, loss: str | None, has_probabilities: bool = False) -> str:
        if loss is None:
            return "log_loss" if has_probabilities else self.loss_names[0]
        check_choice("loss", loss, self.loss_names)
        return loss

    def take(self, rows: Any) -> Self:
        weight = self.weight[rows]
        return type(self)(self.values[rows], self.classes, weight / weight.sum())

    def own_share(self, predicted: Floats) -> Floats:
        """What each row's true class is given."""
        return predicted[np.arange(len(predicted)), self.values] * (self.values >= 0)

    def row_losses(self, predicted: Floats, loss: str) -> Floats:
        """For "rmse" they are squared: `finish` takes the root of their mean."""
        if loss == "error":
            return (likeliest(predicted) != self.values).astype(np.float64)
        if loss == "log_loss":
            return -np.log(np.maximum(self.own_share(predicted), SMALLEST_PROBABILITY))
        errors = np.abs(predicted - self.values)
        return (errors**2 if loss == "rmse" else errors).mean(axis=1)

    def loss(self, predicted: Floats, loss: str) -> float:
        """NaN where there is no prediction, because no member has a say."""
        if np.isnan(predicted[0, 0]):
            return np.nan
        return finish(self.weight @ self.row_losses(predicted, loss), loss)

    def was_drawn_from(self, model: Any) -> bool:
        """Whether these are, row for row, the answers that all of a model's bags came from."""
        return hasattr(model, "draws_") and all(
            each.checksum == checksum_of(self.values, each.groups) for each in model.draws_
        )

    def was_fitted_on(self, model: Any) -> bool:
        """Whether the model is known to have learned these answers. Not every model can tell."""
        if (record := getattr(model, "out_of_fold_", None)) is None:
            return self.was_drawn_from(model)
        return record.n_rows == len(self.values) and np.array_equal(
            record.target.values, self.values[record.rows]
        )


def finish(mean: Any, loss: str) -> float:
    """The loss, from the mean of `row_losses`."""
    return float(np.sqrt(mean) if loss == "rmse" else mean)


def likeliest(shares: Floats) -> NDArray[np.intp]:
    """The first class wins a tie, however the sums were rounded."""
    return shares.round(14).argmax(axis=1)


def read(
    model: Any, X: Any, y: Any, sample_weight: Any = None
) -> tuple[EnsembleView, Table, Truth]:
    """The usual arguments of a diagnostic, checked against each other."""
    parts = EnsembleView.of(model)
    table = parts.table(X)
    truth = Truth.of(y, parts.classes, table.n_rows, sample_weight)
    if parts.classes is None and truth.values.shape[1] != parts.model.n_outputs_:
        raise ValueError(
            f"y has {truth.values.shape[1]} column(s), and the model predicts "
            f"{parts.model.n_outputs_}."
        )
    return parts, table, truth


def _codes(y: Any, classes: NDArray[Any]) -> NDArray[np.int32]:
    given: Any = Target.of_labels(y)
    codes = pd.Index(classes).get_indexer(given.classes).astype(np.int32)
    if (codes < 0).all():
        raise ValueError(
            f"y holds labels such as {given.classes[:3].tolist()}, but the model's are such as "
            f"{classes[:3].tolist()}."
        )
    return codes[given.values]
