"""Predict each training row by the members that did not learn from it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from inspect import signature
from typing import NamedTuple

import numpy as np

from committee.core.base import flatten
from committee.core.contracts import Learner, Members, OutOfBagPredictor
from committee.core.parameters import ParameterError
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.predict.predictor import tree_output
from committee.engine.runtime.arrays import Floats, Mask
from committee.engine.runtime.sampling import add_out_of_bag
from committee.engine.runtime.threads import map_in_order
from committee.ensembles.bagging.draws import Draws
from committee.ensembles.bagging.extra_members import ExtraDraws

# Up to this width, copying a tree's out-of-bag rows costs less than predicting the others too.
_MAX_COPIED_COLUMNS = 128
_MAX_MEAN_REPEATS = 20  # It bounds the rows that stand for weights in a user's metric.


def check_leaves_rows_out(all_draws: Iterable[Draws]) -> None:
    if not all(draws.leaves_rows_out for draws in all_draws):
        raise ParameterError(
            "Out of bag estimation needs rows that a member leaves out. "
            "Set bootstrap=True, lower max_samples, or set oob_score=False."
        )


class OutOfBagSum:
    """The running sum of members' outputs on the rows outside their bags.

    A row is not outside a bag that holds its group or a copy of it.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._target = data.target
        self._total = np.zeros((data.n_rows, data.target.n_outputs))
        self._n_members = np.zeros(data.n_rows, np.int32)

    def add(self, draws: Draws, index: int, output: Floats) -> None:
        """Add a member, given its output on the rows that it drew 0 times."""
        counts = np.asarray(draws[index].counts, np.int32)
        units = self._data.split_units
        if units is None:
            output = np.ascontiguousarray(output, np.float64)
            add_out_of_bag(counts, output, self._total, self._n_members)
        else:
            is_out = draws.is_out(index, units)
            self._add_rows(is_out, output[is_out[counts == 0]])

    def add_from_all_rows(self, draws: Draws, index: int, output: Floats) -> None:
        """Add a member, given its output on every row."""
        is_out = draws.is_out(index, self._data.split_units)
        self._add_rows(is_out, output[is_out])

    def add_extra_members(self, by_fit: Sequence[Draws], learner: Learner, votes: bool) -> None:
        """Fit and add members for the rows that are in nearly all of these bags, if any are."""
        extra = ExtraDraws.plan(by_fit, self._data, self._n_members)
        if extra is None:
            return
        fits = learner.fit_many(self._target, extra, out_of_bag=True, votes=votes)
        for index, (is_tested, fitted) in enumerate(zip(extra.masks(), fits, strict=True)):
            self._add_rows(is_tested, fitted.output[is_tested[extra[index].counts == 0]])

    def _add_rows(self, is_out: Mask, output: Floats) -> None:
        output = np.ascontiguousarray(output, np.float64)
        add_out_of_bag((~is_out).astype(np.int32), output, self._total, self._n_members)

    def add_member_of_other_rows(self, output: Floats) -> None:
        """Add a member that drew from other rows altogether, given its output on every row."""
        self._total += output
        self._n_members += 1

    def mean(self) -> Floats:
        """Rows by classes or targets, with NaN for a row that was in every bag."""
        return self._total / np.where(self._n_members > 0, self._n_members, np.nan)[:, None]

    def score(self, weight: Floats | None, metric: Callable[..., float] | None) -> float:
        """The user's `metric` of the mean, or else its accuracy or R². Either is weighted."""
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
            return _weighted_score(metric, y_true, y_pred, weight)
        # It is slow to import, and most fits do without.
        from sklearn.metrics import accuracy_score, r2_score

        default_metric = r2_score if is_regression else accuracy_score
        return default_metric(y_true, y_pred, sample_weight=weight)


def _weighted_score(
    metric: Callable[..., float], y_true: np.ndarray, y_pred: np.ndarray, weight: Floats | None
) -> float:
    """A user's metric that takes no weights is given each row in proportion to its weight."""
    if weight is None or np.ptp(weight) == 0:
        return metric(y_true, y_pred)
    takes_weights = False
    with suppress(ValueError):  # Some compiled functions have no signature.
        takes_weights = "sample_weight" in signature(metric).parameters
    if takes_weights:
        return metric(y_true, y_pred, sample_weight=weight)
    max_rows = _MAX_MEAN_REPEATS * len(weight)
    if weight.sum() > max_rows or (weight % 1).any():
        weight = weight * (max_rows / weight.sum())
    # Rounding the running total keeps the rounding errors from adding up.
    repeats = np.diff(np.rint(weight.cumsum()), prepend=0).astype(np.intp)
    return metric(y_true.repeat(repeats, axis=0), y_pred.repeat(repeats, axis=0))


class MaskedMembers(NamedTuple):
    """Members, each with the training rows that it may predict."""

    members: Members
    is_out: Mask  # The shape is members by rows.


def out_of_bag_predictor(view: EnsembleView, parts: Sequence[MaskedMembers]) -> OutOfBagPredictor:
    """The predictor of a fitted ensemble, from its own members and any extra ones."""
    n_outputs = view.task.n_classes if view.task.is_classification else view.model.n_outputs_
    is_predicted = np.any([part.is_out.any(axis=0) for part in parts], axis=0)

    def predict(table: Table) -> Floats:
        total = np.zeros((table.n_rows, n_outputs))
        n_members = np.zeros(table.n_rows, np.int32)
        for part in parts:
            outputs = _outputs_out_of_bag(view, table, part)
            for rows, output in zip(part.is_out, outputs, strict=True):
                add_out_of_bag((~rows).astype(np.int32), output, total, n_members)
        return total[is_predicted] / n_members[is_predicted, None]

    return OutOfBagPredictor(is_predicted, predict)


def _outputs_out_of_bag(view: EnsembleView, table: Table, part: MaskedMembers) -> Iterator[Floats]:
    """Each member's output on the rows that are out of its own bag."""
    members, is_out = part
    trees = members.as_trees(view.rule.votes)
    is_narrow = table.schema.n_features <= _MAX_COPIED_COLUMNS
    if trees is None or not is_narrow or not isinstance(table.numbers, np.ndarray):
        outputs = zip(members.outputs(table, view.rule.votes), is_out, strict=True)
        return (np.ascontiguousarray(each.compress(rows, 0), np.float64) for each, rows in outputs)
    row_major = np.ascontiguousarray(table.numbers)

    def output(index: int) -> Floats:
        rows = row_major.compress(is_out[index], axis=0)
        return tree_output(trees[index], rows) if len(rows) else np.empty((0, 0))

    return map_in_order(output, range(len(trees)), view.n_threads)
