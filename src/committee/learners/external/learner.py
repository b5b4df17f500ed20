"""The learner for any scikit-learn estimator: clone it, and fit the clone to a draw."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from committee.core.base import flatten
from committee.core.contracts import Draw, Fitted
from committee.data.containers import take_fit_params
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.external.estimators import (
    call_method,
    class_codes,
    declines,
    fit_keyword,
    fit_member,
    last_step,
    member_output,
    seeded_clone,
)
from committee.learners.external.members import EstimatorMembers
from committee.learners.external.shortcuts import can_fit_on_array
from committee.learners.external.threads import fit_workload
from committee.parallel.budget import count_threads
from committee.parallel.executor import run_tasks


class ExternalMember(NamedTuple):
    """One fitted member, until `collect` joins it with the others."""

    estimator: BaseEstimator
    columns: Indices | None  # None means all.
    task: Task


class ExternalLearner:
    """Fits clones of one estimator to draws of one table, each with its part of `fit_params`."""

    def __init__(
        self,
        estimator: BaseEstimator,
        table: Table,
        n_jobs: int | None,
        fit_params: Mapping[str, object] | None = None,
    ) -> None:
        self._estimator = estimator
        self._table = table
        self._n_threads = count_threads(n_jobs)
        self._fit_params = fit_params or {}
        self._workload = fit_workload([estimator], table, n_jobs)
        self._fits_on_array = can_fit_on_array(estimator, table)
        self._declines_weights = declines(estimator, "sample_weight")
        self._weight_keyword = fit_keyword(estimator, "sample_weight")
        self.takes_weights = self._weight_keyword is not None and not self._declines_weights
        names_weights = has_fit_parameter(estimator, "sample_weight")
        self._counts_as_weights = self.takes_weights and names_weights

    def fit_one(self, target: Target, draw: Draw) -> Fitted[ExternalMember]:
        # The caller reuses these arrays, and a member may keep what it is given.
        target = Target(target.values.copy(), target.task)
        draw = draw if draw.weight is None else draw._replace(weight=draw.weight.copy())
        work = partial(self._fit_and_predict, target)
        (fitted,) = run_tasks(work, [draw], self._n_threads, self._workload)
        return fitted

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted[ExternalMember]]:
        work = partial(self._fit_draw, target, draws, out_of_bag, votes)
        return run_tasks(work, range(len(draws)), self._n_threads, self._workload)

    def collect(self, members: Sequence[ExternalMember]) -> EstimatorMembers:
        estimators, columns, tasks = zip(*members, strict=True)
        return EstimatorMembers(estimators, columns, self._table.schema.n_columns, tasks[0])

    def _fit_and_predict(self, target: Target, draw: Draw) -> Fitted[ExternalMember]:
        fraction = getattr(last_step(self._estimator), "max_samples", None)
        if draw.weight is not None and isinstance(fraction, float | np.floating):
            # Such a fraction is of the total weight, and a booster's weights may sum to one.
            scale = np.count_nonzero(draw.weight) / draw.weight.sum()
            draw = draw._replace(weight=draw.weight * scale)
        member = self._fit(target, draw)
        table = self._table.take(columns=draw.columns)
        if target.task.is_regression:
            output = flatten(member_output(member, table, target.task))
        else:
            labels = call_method(member, "predict", table).ravel()
            output = class_codes(member, labels, target.task).astype(np.float64)
        return Fitted(ExternalMember(member, draw.columns, target.task), output)

    def _fit_draw(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool, votes: bool, index: int
    ) -> Fitted[ExternalMember]:
        draw = draws[index]
        member = self._fit(target, draw)
        output = np.empty((0, target.n_outputs))
        if out_of_bag and draw.counts is not None and not draw.counts.all():
            left_out = self._table.take(draw.counts == 0, draw.columns)
            output = member_output(member, left_out, target.task, votes)
        return Fitted(ExternalMember(member, draw.columns, target.task), output)

    def _fit(self, target: Target, draw: Draw) -> BaseEstimator:
        rows, weight = self._rows_and_weight(draw)
        table = self._table.take(rows, draw.columns)
        target = target.take(rows)
        fit_params = take_fit_params(self._fit_params, rows, self._table.n_rows)
        if weight is not None:
            fit_params[str(self._weight_keyword)] = weight
        X = table.main_numbers if self._fits_on_array else table
        return fit_member(seeded_clone(self._estimator, draw.seed), X, target, **fit_params)

    def _rows_and_weight(self, draw: Draw) -> tuple[Indices | None, Floats | None]:
        """The rows to fit on and their weights. None means each row once, or equal weights."""
        counts = np.ones(self._table.n_rows, np.intp) if draw.counts is None else draw.counts
        weight = draw.weight
        if weight is not None:
            counts = np.where(weight > 0, counts, 0)
        # A pipeline's earlier steps would not see counts that are given as weights.
        if counts.max() > 1 and self._counts_as_weights:
            weight = counts.astype(np.float64) if weight is None else weight * counts
            counts = np.minimum(counts, 1)
        rows = None if (counts == 1).all() else np.repeat(np.arange(len(counts)), counts)
        if weight is not None and rows is not None:
            weight = weight[rows]
        if weight is None or self.takes_weights:
            return rows, weight
        if self._declines_weights or np.ptp(weight) == 0:
            return rows, None
        raise ValueError(
            f"The member {type(self._estimator).__name__} takes no sample_weight. "
            "Fit without weights, or choose a member that takes them."
        )
