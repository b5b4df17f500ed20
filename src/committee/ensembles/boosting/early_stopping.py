"""Hold rows out of a boosted fit, and stop when their loss no longer falls."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from committee.core.base import Model
from committee.core.parameters import check_number
from committee.core.splitters import validation_split
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.types import TableLike
from committee.data.weights import check_weights, weigh_classes

# This is the value of `__metadata_request__fit`. With routing on, the groups given to an outer
# splitter then reach the inner split too, and a pipeline passes on its transformed X_val.
FIT_REQUESTS = dict.fromkeys(("groups", "X_val", "y_val", "sample_weight_val"), True)


class ValidationArguments(NamedTuple):
    """The arguments of `fit` by which a user gives the validation rows."""

    X_val: TableLike | None = None
    y_val: ArrayLike | None = None
    sample_weight_val: ArrayLike | None = None


class EarlyStopping:
    """Follows the validation loss. With `n_iter_no_change=None` it only keeps the history.

    A loss that has the unit of y comes with `initial_loss`, the one before the first round. `tol`
    is then a share of the loss, or of its fall so far if that is smaller. So neither a part of the
    loss that no round can lower, nor a poor start, makes real progress look small.

    >>> stopping = EarlyStopping(n_iter_no_change=2, tol=0.0)
    >>> [stopping.update(loss) for loss in (3.0, 1.0, 2.0, 1.5)], stopping.n_rounds_to_keep
    ([False, False, False, True], 2)
    """

    def __init__(
        self, n_iter_no_change: int | None, tol: float, initial_loss: float | None = None
    ) -> None:
        self._n_iter_no_change = n_iter_no_change
        self._tol = tol
        self._initial_loss = initial_loss
        self._loss_to_beat = np.inf
        self._n_without_progress = 0
        self.losses: list[float] = []

    def update(self, loss: float) -> bool:
        """Record a round's loss, and return whether to stop.

        That is when the last `n_iter_no_change` rounds together gained `tol` or less.
        """
        self.losses.append(loss)
        self._n_without_progress += 1
        if loss < self._loss_to_beat:
            self._loss_to_beat = loss - self._tol * unit_of_tol(loss, self._initial_loss)
            self._n_without_progress = 0
        return self._n_without_progress == self._n_iter_no_change

    @property
    def n_rounds_to_keep(self) -> int:
        """The rounds up to the lowest loss, or all of them without `n_iter_no_change`."""
        if self._n_iter_no_change is None:
            return len(self.losses)
        return int(np.nanargmin(self.losses)) + 1


def unit_of_tol(loss: float, initial_loss: float | None) -> float:
    """What `tol` is a share of. `EarlyStopping` explains it."""
    if initial_loss is None:
        return 1.0
    return min(abs(loss), abs(initial_loss - loss))


def hold_out(
    model: Model, data: Dataset, fraction: float, seed: int, given: ValidationArguments
) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those to validate on if there are any.

    Unless validation rows are `given`, a `fraction` of `data` is held out if
    `model.n_iter_no_change` is set. This also checks those two and `tol`. The model learns its text
    scores here, from the rows to train on.
    """
    check_number("n_iter_no_change", model.n_iter_no_change, 1, integer=True, optional=True)
    check_number("validation_fraction", fraction, 0, 1, closed="neither")
    check_number("tol", model.tol, 0)
    _ = data.group_codes  # Bad groups are refused even where no rows are held out.
    if any(argument is not None for argument in given):
        training = model._score_text(data)
        return training, _read_validation_rows(model, training, given)
    if model.n_iter_no_change is None:
        return model._score_text(data), None
    training_rows, validation_rows = validation_split(data, fraction, seed)
    training = model._score_text(data.take(training_rows))
    validation = data.take(validation_rows)
    return training, replace(validation, table=validation.table.with_schema(model.schema_))


def _read_validation_rows(model: Model, training: Dataset, given: ValidationArguments) -> Dataset:
    """The user's validation rows, encoded and weighted as the training rows were."""
    X_val, y_val, sample_weight_val = given
    if X_val is None or y_val is None:
        raise ValueError("Validation data needs both X_val and y_val. Pass both, or neither.")
    source = X_val.source if isinstance(X_val, Table) else X_val
    table = Table(training.table.schema, source, type(model).__name__)
    target = _recode_labels(model._target(y_val), training.task)
    if len(target.values) != table.n_rows:
        raise ValueError(f"X_val has {table.n_rows} rows, but y_val has {len(target.values)}.")
    weight = check_weights(sample_weight_val, table.n_rows, "sample_weight_val")
    weight = weigh_classes(getattr(model, "class_weight", None), target, weight)
    return Dataset(table, target, weight).without_weightless_rows()


def _recode_labels(target: Target, task: Task) -> Target:
    """The same labels, coded as in training."""
    if task.is_regression:
        return target
    codes = {label: code for code, label in enumerate(task.classes.tolist())}
    labels = target.task.classes.tolist()
    if unseen := [label for label in labels if label not in codes]:
        raise ValueError(f"y_val has labels that y lacks: {unseen[:10]}. Drop those rows.")
    return Target(np.array([codes[label] for label in labels], np.int32)[target.values], task)
