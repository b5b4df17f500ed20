"""Hold rows out of a boosted fit, and stop when their loss no longer falls."""

from typing import Any

import numpy as np

from committee.core.parameters import check_number
from committee.core.splitters import validation_split
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.weights import check_weights, weigh_classes

# For `__metadata_request__fit`. With routing on, groups given to an outer splitter thus reach the
# inner split too, and a pipeline passes on its transformed X_val.
FIT_REQUESTS = dict.fromkeys(("groups", "X_val", "y_val", "sample_weight_val"), True)


class EarlyStopping:
    """Follows the validation loss. With `n_iter_no_change=None` it only keeps the history.

    >>> patience = EarlyStopping(n_iter_no_change=2, tol=0.0)
    >>> [patience.runs_out(loss) for loss in (3.0, 1.0, 2.0, 1.5)], patience.n_rounds_to_keep
    ([False, False, False, True], 2)
    """

    def __init__(self, n_iter_no_change: int | None, tol: float) -> None:
        self._limit, self._tol = n_iter_no_change, tol
        self._loss_to_beat, self._n_stale = np.inf, 0
        self.losses: list[float] = []

    def runs_out(self, loss: float) -> bool:
        """Record a round. True once `n_iter_no_change` rounds together gained `tol` or less."""
        self.losses.append(loss)
        self._n_stale += 1
        if loss < self._loss_to_beat:
            self._loss_to_beat, self._n_stale = loss - self._tol, 0
        return self._n_stale == self._limit

    @property
    def n_rounds_to_keep(self) -> int:
        """The rounds up to the lowest loss; all of them where no early stopping was asked for."""
        return len(self.losses) if self._limit is None else int(np.nanargmin(self.losses)) + 1


def hold_out(
    model: Any,
    rows: Dataset,
    seed: int,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those to validate on if there are any.

    `rows` is what `model._start_fit` returned. Without `X_val`, rows are held out only when
    `model.n_iter_no_change` is set. This checks it, `validation_fraction` and `tol`.
    """
    check_number("n_iter_no_change", model.n_iter_no_change, 1, integer=True, optional=True)
    check_number("validation_fraction", model.validation_fraction, 0, 1, closed="neither")
    check_number("tol", model.tol, 0)
    _ = rows.group_codes  # Bad groups are refused even where no rows are held out.
    if X_val is not None or y_val is not None or sample_weight_val is not None:
        return rows, _given_rows(model, rows, X_val, y_val, sample_weight_val)
    if model.n_iter_no_change is None:
        return rows, None
    training, validation = validation_split(rows, model.validation_fraction, seed)
    return rows.take(training), rows.take(validation)


def _given_rows(model: Any, training: Dataset, X_val: Any, y_val: Any, weight_val: Any) -> Dataset:
    if X_val is None or y_val is None:
        raise ValueError("Validation data needs both X_val and y_val. Pass both, or neither.")
    source = X_val.source if isinstance(X_val, Table) else X_val
    table = Table(training.table.schema, source, type(model).__name__)
    target = _in_classes(model._target(y_val), training.task)
    if len(target.values) != table.n_rows:
        raise ValueError(f"X_val has {table.n_rows} rows, but y_val has {len(target.values)}.")
    weight = check_weights(weight_val, table.n_rows, "sample_weight_val")
    weight = weigh_classes(getattr(model, "class_weight", None), target, weight)
    return Dataset(table, target, weight).without_weightless_rows()


def _in_classes(target: Target, task: Task) -> Target:
    """The same labels, coded as in training."""
    if task.is_regression:
        return target
    codes = {label: code for code, label in enumerate(task.classes.tolist())}
    labels = target.task.classes.tolist()
    if unseen := [label for label in labels if label not in codes]:
        raise ValueError(f"y_val has labels that y lacks: {unseen[:10]}. Drop those rows.")
    return Target(np.array([codes[label] for label in labels], np.int32)[target.values], task)
