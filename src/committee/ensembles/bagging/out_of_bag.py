"""Predict each training row by the members that did not learn from it."""

import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from committee.core.base import flatten
from committee.core.contracts import OutOfBagPredictor
from committee.core.parameters import ParameterError
from committee.core.view import EnsembleView
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.predict.predictor import tree_output
from committee.engine.runtime.arrays import Floats, Mask
from committee.engine.runtime.sampling import add_out_of_bag
from committee.engine.runtime.threads import map_in_order
from committee.ensembles.bagging.draws import Draws

# Up to this width, copying a tree's out-of-bag rows costs less than predicting the others too.
_MAX_COPIED_COLUMNS = 128


def check_leaves_rows_out(all_draws: Iterable[Draws]) -> None:
    if any(draws.bag_size is None and draws.class_size is None for draws in all_draws):
        raise ParameterError(
            "Out of bag estimation needs rows that a member leaves out. "
            "Set bootstrap=True, lower max_samples, or set oob_score=False."
        )


class OutOfBagSum:
    """The running sum of members' outputs on the rows outside their bags."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._total = np.zeros((len(target.values), target.n_outputs))
        self._n_members = np.zeros(len(target.values), np.int32)

    def add(self, draws: Draws, index: int, output: Floats) -> None:
        """Add a member, given its output on the rows that it drew 0 times."""
        counts = np.asarray(draws[index].counts, np.int32)
        if draws.class_size is not None and (bag := draws.bag(index)) is not None:
            # A row that balancing left out is not out of bag if its group is in the bag.
            output = output[bag[counts == 0] == 0]
            counts = bag
        output = np.ascontiguousarray(output, np.float64)
        add_out_of_bag(counts, output, self._total, self._n_members)

    def add_from_all_rows(self, draws: Draws, index: int, output: Floats) -> None:
        """Add a member, given its output on every row."""
        self.add(draws, index, output[draws[index].counts == 0])

    def add_member_of_other_rows(self, output: Floats) -> None:
        """Add a member that drew from other rows altogether, given its output on every row."""
        self._total += output
        self._n_members += 1

    def mean(self) -> Floats:
        """Rows by classes or targets, with NaN for a row that was in every bag."""
        return self._total / np.where(self._n_members > 0, self._n_members, np.nan)[:, None]

    def score(self, weight: Floats | None, metric: Callable[..., float] | None) -> float:
        """The user's `metric` of the mean, or else its weighted accuracy or R²."""
        is_scored = self._n_members > 0
        if not is_scored.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~is_scored)} row(s) were "
                "in every bag, so they are NaN and not scored. More members would cover them.",
                stacklevel=2,
            )
        if weight is not None:
            is_scored &= weight > 0
            weight = weight[is_scored]
        if not is_scored.any():
            return np.nan
        is_regression = self._target.task.is_regression
        values = self._target.values[is_scored]
        mean = self.mean()[is_scored]
        y_true = flatten(values) if is_regression else values
        y_pred = flatten(mean) if is_regression else mean.argmax(axis=1)
        if metric is not None:
            return metric(y_true, y_pred)
        # It is slow to import, and most fits do without.
        from sklearn.metrics import accuracy_score, r2_score

        default_metric = r2_score if is_regression else accuracy_score
        return default_metric(y_true, y_pred, sample_weight=weight)


def out_of_bag_predictor(view: EnsembleView, is_out: Mask) -> OutOfBagPredictor:
    """The predictor of a fitted ensemble. `is_out` is members by rows."""
    n_outputs = view.task.n_classes if view.task.is_classification else view.model.n_outputs_
    is_predicted = np.asarray(is_out.any(axis=0))

    def predict(table: Table) -> Floats:
        total = np.zeros((table.n_rows, n_outputs))
        n_members = np.zeros(table.n_rows, np.int32)
        for rows, output in zip(is_out, _outputs_out_of_bag(view, table, is_out), strict=True):
            add_out_of_bag((~rows).astype(np.int32), output, total, n_members)
        return total[is_predicted] / n_members[is_predicted, None]

    return OutOfBagPredictor(is_predicted, predict)


def _outputs_out_of_bag(view: EnsembleView, table: Table, is_out: Mask) -> Iterator[Floats]:
    """Each member's output on the rows that are out of its own bag."""
    trees = view.members.as_trees(view.rule.votes)
    is_narrow = table.schema.n_columns <= _MAX_COPIED_COLUMNS
    if trees is None or not is_narrow or not isinstance(table.numbers, np.ndarray):
        outputs = zip(view.outputs(table), is_out, strict=True)
        return (np.ascontiguousarray(each.compress(rows, 0), np.float64) for each, rows in outputs)
    row_major = np.ascontiguousarray(table.numbers)

    def output(index: int) -> Floats:
        rows = row_major.compress(is_out[index], axis=0)
        return tree_output(trees[index], rows) if len(rows) else np.empty((0, 0))

    return map_in_order(output, range(len(trees)), view.n_threads)
