"""What all the trials of one search share: the folds, the way to fit on them, and the loss."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba.core import event
from sklearn.base import BaseEstimator

from committee.auto.candidate import MAX_FEW_CLASSES, TableShape
from committee.auto.compile_timer import COMPILER_LOCK_EVENT, CompileTimer
from committee.auto.objective import Objective
from committee.core.splitters import Fold, check_folds_have_weight
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.blend import (
    PROBABILITY_TEMPERATURE_PRECISION,
    log_probabilities,
    probability_floor,
)
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold, entry_order
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.dense.inputs import sample_rows
from committee.parallel.budget import thread_budget
from committee.parallel.executor import Workload, open_executor
from committee.parallel.tasks import Executor

_MAX_CALIBRATION_SCORES = 50_000  # A sample of this size is enough to fit one parameter.
# The folds' predictions hold at most so many values for a member, or as many as the table does.
_MAX_TESTED_OUTPUTS = 1_000_000
_LOG_EPSILON = 1e-12  # This is added to a probability, so that its logarithm is finite.


class FoldRequest(NamedTuple):
    """An estimator that is to be fitted on one fold."""

    fold: int
    estimator: BaseEstimator
    max_rows: int
    may_split_rows: bool = False  # Whether it gets the groups and times, for folds of its own.
    check_time: Callable[[], None] | None = None  # It is called before the fit, and may raise.


class FoldResult(NamedTuple):
    # The next stage continues this. It is also `fit.model`, unless the fold held only one class.
    estimator: BaseEstimator
    fit: FoldFit


@dataclass(frozen=True, eq=False)
class FoldFitter:
    """The folds' data, which is all that a cluster's worker needs of the search."""

    train_sets: list[Dataset]  # These have no groups or times, which the folds have dealt with.
    grouped_sets: list[Dataset]  # These are the same rows, with their groups and times.
    test_tables: list[Table]  # There is none for a last training set of all rows.
    method: str
    seed: int

    def fit(self, request: FoldRequest) -> FoldResult:
        if request.check_time is not None:
            request.check_time()
        train = (self.grouped_sets if request.may_split_rows else self.train_sets)[request.fold]
        if train.n_rows > request.max_rows:
            train = train.take(_subsample(np.arange(train.n_rows), request.max_rows, self.seed))
        has_test = request.fold < len(self.test_tables)
        fit = fit_fold(
            request.estimator,
            train,
            test=self.test_tables[request.fold] if has_test else None,
            predict=lambda model, test: meta_features(model, self.method, test, train.task),
        )
        return FoldResult(request.estimator, fit)


def _subsample(rows: Indices, max_rows: int, seed: int) -> Indices:
    rng = np.random.default_rng([seed, len(rows), rows[0]])
    return rows[sample_rows(len(rows), max_rows, rng)]


def _with_fewer_test_rows(folds: Sequence[Fold], data: Dataset, seed: int) -> Sequence[Fold]:
    """The folds, with a sample of their test rows if very many classes would make them too large.

    The search keeps a value for every tested row, class and stage, and blending copies them.
    """
    shape = TableShape.of(data)
    max_rows = max(_MAX_TESTED_OUTPUTS, shape.n_rows * shape.values_per_row) / shape.n_outputs
    if shape.n_classes <= MAX_FEW_CLASSES or sum(len(fold.test) for fold in folds) <= max_rows:
        return folds
    rows_per_fold = math.ceil(max_rows / len(folds))

    def sample(rows: Indices) -> Indices:
        if data.weight is not None and data.weight[rows].any():
            rows = rows[data.weight[rows] > 0]
        return rows if len(rows) <= rows_per_fold else _subsample(rows, rows_per_fold, seed)

    return [Fold(fold.train, sample(fold.test)) for fold in folds]


class SearchContext:
    """The data and folds of a search. With `refits`, each stage is also fitted on all rows.

    Predictions and losses have a value for each entry of `out_of_fold`: a row that a fold tests.
    """

    executor: Executor[FoldRequest, FoldResult]  # It works inside `with_executor`.

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[Fold],
        *,
        refits: bool,
        max_rows: int,
        objective: Objective,
        seed: int,
        n_threads: int,
    ) -> None:
        folds = _with_fewer_test_rows(folds, data, seed)
        self.data = data
        self.folds = folds
        self.refits = refits
        self.objective = objective
        self.seed = seed
        self.n_threads = n_threads
        self.method = "predict" if data.task.is_regression else "predict_proba"
        self.out_of_fold = OutOfFold.without_members(folds, data)
        self.entry_folds = self.out_of_fold.splits()  # These index entries, and `folds` rows.
        self.counts = pooling.as_counts(self.out_of_fold.weight, len(self.out_of_fold.rows))
        self._entry_order = entry_order(folds)
        check_folds_have_weight(folds, data.weight)
        self._grouped_sets = self._make_train_sets(max_rows)
        self.train_sets = [replace(each, groups=None, times=None) for each in self._grouped_sets]
        self.compile_timer = CompileTimer()  # It runs inside `with_executor`.

    def _make_train_sets(self, max_rows: int) -> list[Dataset]:
        row_sets = [fold.train for fold in self.folds]
        if self.refits:
            row_sets.append(np.arange(self.data.n_rows))
        if self.data.weight is not None:
            row_sets = [rows[self.data.weight[rows] > 0] for rows in row_sets]
        return [self.data.take(_subsample(rows, max_rows, self.seed)) for rows in row_sets]

    @contextmanager
    def with_executor(self) -> Iterator[None]:
        """`fit_each` works in this block. A cluster's workers keep the folds until it ends."""
        test_tables = [self.data.table.take(fold.test) for fold in self.folds]
        fitter = FoldFitter(
            self.train_sets, self._grouped_sets, test_tables, self.method, self.seed
        )
        with (
            event.install_listener(COMPILER_LOCK_EVENT, self.compile_timer),
            open_executor(fitter.fit, self.n_threads, Workload.KERNELS) as self.executor,
        ):
            yield

    def fit_each(
        self, requests: Sequence[FoldRequest], check_time: Callable[[], None]
    ) -> Iterator[FoldResult]:
        """Run the fits in parallel. `check_time` may raise an error between them."""
        if not self.executor.is_remote:
            yield from self.executor.map(
                [request._replace(check_time=check_time) for request in requests]
            )
            return
        # Remote workers cannot read this process's clock.
        for request, result in zip(requests, self.executor.map(requests), strict=True):
            yield result
            if request is not requests[-1]:
                check_time()

    def entry_predictions(self, results: Sequence[FoldResult]) -> Floats:
        """The folds' predictions, in the order of the entries."""
        tested = results[: len(self.folds)]
        return np.vstack([result.fit.predicted for result in tested])[self._entry_order]

    def predict_repeats(self, model: BaseEstimator) -> Floats:
        """The model's meta-features for the rows that stand for repeats, if there are any."""
        repeats = self.out_of_fold.repeats
        if repeats is None:
            return np.empty((0, 0))
        with thread_budget(self.n_threads):
            table = self.data.table.take(repeats.rows)
            return meta_features(model, self.method, table, self.data.task)

    def losses(self, predicted: Floats) -> Floats:
        """Each entry's loss. Predictions are calibrated first, as the blend will do."""
        target = self.out_of_fold.target
        if target.task.is_regression:
            loss = self.objective.value_loss
            y = target.values[:, 0]
            return loss.of_rows(loss.calibrate(predicted[:, 0], y, self.counts), y)
        floor = probability_floor(self.counts, target.n_outputs)
        scores = np.ascontiguousarray(log_probabilities(predicted, target.n_outputs, floor))
        sample = slice(None, None, 1 + scores.size // _MAX_CALIBRATION_SCORES)
        inverse_temperature = pooling.fit_inverse_temperature(
            np.ascontiguousarray(scores[:, sample]),
            target.values[sample],
            self.counts[sample],
            PROBABILITY_TEMPERATURE_PRECISION,
        )
        probabilities = pooling.softmax_by_class(inverse_temperature * scores)
        return -np.log(probabilities[target.values, np.arange(len(predicted))] + _LOG_EPSILON)
