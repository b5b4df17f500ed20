"""Predict each training row by the members that never saw it."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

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


def check_leaves_rows_out(plans: Iterable[Draws]) -> None:
    if any(each.bag_size is None and each.class_size is None for each in plans):
        raise ParameterError(
            "Out of bag estimation needs rows that a member leaves out. "
            "Set bootstrap=True, lower max_samples, or set oob_score=False."
        )


class OutOfBag:
    """The running sum of members' outputs on the rows outside their bags."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._total = np.zeros((len(target.values), target.n_outputs))
        self._n_members = np.zeros(len(target.values), np.int32)

    def add(self, draws: Draws, index: int, output: Floats) -> None:
        """Add a member's output on the rows that its draw has 0 times."""
        counts = draws[index].counts
        if draws.class_size is not None and (bag := draws.bag(index)) is not None:
            # A row that balancing left out is no stranger if its group is in the bag.
            counts, output = bag, output[bag[counts == 0] == 0]
        add_out_of_bag(
            counts, np.ascontiguousarray(output, np.float64), self._total, self._n_members
        )

    def add_stranger(self, output: Floats) -> None:
        """Add the output of a member that learned from other rows altogether."""
        self._total += output
        self._n_members += 1

    def attributes(self, weight: Floats | None, metric: Callable[..., float] | None) -> Any:
        """`oob_score_`, and the predictions under scikit-learn's name for them."""
        is_scored = self._n_members > 0
        if not is_scored.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: {np.count_nonzero(~is_scored)} row(s) were "
                "in every bag, so they are NaN and not scored. More members would cover them.",
                stacklevel=2,
            )
        means: Any = self._total / np.where(is_scored, self._n_members, np.nan)[:, None]
        if self._target.task.is_regression:
            name, truth = "oob_prediction_", flatten(self._target.values)
            means = predicted = flatten(means)
        else:
            name, truth = "oob_decision_function_", self._target.values
            predicted = means.argmax(axis=1)
        if weight is not None:
            is_scored &= weight > 0
            weight = weight[is_scored]
        score = self._score(truth[is_scored], predicted[is_scored], weight, metric)
        return {name: means, "oob_score_": score}

    def _score(self, truth: Any, predicted: Any, weight: Floats | None, metric: Any) -> float:
        if len(truth) == 0:
            return np.nan
        if metric is not None:
            return metric(truth, predicted)
        from sklearn.metrics import accuracy_score, r2_score  # slow to import

        default = r2_score if self._target.task.is_regression else accuracy_score
        return default(truth, predicted, sample_weight=weight)


def out_of_bag_predictor(view: EnsembleView, is_out: Mask) -> OutOfBagPredictor:
    """`is_out` is members by rows."""
    is_predicted = np.asarray(is_out.any(axis=0))

    def predict(table: Table) -> Floats:
        total = np.zeros((table.n_rows, view.task.n_classes or view.model.n_outputs_))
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
    by_row = np.ascontiguousarray(table.numbers)

    def output(index: int) -> Floats:
        rows = by_row.compress(is_out[index], axis=0)
        return tree_output(trees[index], rows) if len(rows) else np.empty((0, 0))

    return map_in_order(output, range(len(trees)), view.n_threads)
