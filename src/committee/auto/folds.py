"""The rows that each fit of a search learns from, and is tested on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor

from committee.auto.candidate import MAX_FEW_CLASSES, TableShape
from committee.core.splitters import Fold
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Indices
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import entry_order
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.dense.inputs import sample_rows

# The folds' predictions hold at most so many values for a member, or as many as the table does.
_MAX_TESTED_OUTPUTS = 1_000_000


class Shuffle(NamedTuple):
    """The data of one division of the rows into folds. Repeated folds have several."""

    train_sets: list[Dataset]  # These have no groups or times, which the folds have dealt with.
    grouped_sets: list[Dataset]  # These are the same rows, with their groups and times.
    test_tables: list[Table]  # There is none for a last training set of all rows.
    entry_order: Indices

    @classmethod
    def of(
        cls, folds: Sequence[Fold], data: Dataset, *, refits: bool, max_rows: int, seed: int
    ) -> Self:
        row_sets = [fold.train for fold in folds]
        if refits:
            row_sets.append(np.arange(data.n_rows))
        if data.weight is not None:
            row_sets = [rows[data.weight[rows] > 0] for rows in row_sets]
        grouped_sets = [data.take(_subsample(rows, max_rows, seed)) for rows in row_sets]
        return cls(
            train_sets=[replace(each, groups=None, times=None) for each in grouped_sets],
            grouped_sets=grouped_sets,
            test_tables=[data.table.take(fold.test) for fold in folds],
            entry_order=entry_order(folds),
        )


class FoldRequest(NamedTuple):
    """An estimator that is to be fitted on one fold."""

    shuffle: int
    fold: int
    estimator: BaseEstimator
    max_rows: int
    may_split_rows: bool = False  # Whether it gets the groups and times, for folds of its own.
    check_time: Callable[[], None] | None = None  # It is called before the fit, and may raise.


class FoldResult(NamedTuple):
    # The next stage continues this. It is also `fit.model`, unless a dummy stood in for that.
    estimator: BaseEstimator
    fit: FoldFit


@dataclass(frozen=True, eq=False)
class FoldFitter:
    """The folds' data, which is all that a cluster's worker needs of the search."""

    shuffles: list[Shuffle]
    method: str
    seed: int
    needs_events: bool  # Whether the loss, like Poisson's, cannot be fitted to zeros alone.

    def fit(self, request: FoldRequest) -> FoldResult:
        if request.check_time is not None:
            request.check_time()
        shuffle = self.shuffles[request.shuffle]
        sets = shuffle.grouped_sets if request.may_split_rows else shuffle.train_sets
        train = sets[request.fold]
        if train.n_rows > request.max_rows:
            train = train.take(_subsample(np.arange(train.n_rows), request.max_rows, self.seed))
        has_test = request.fold < len(shuffle.test_tables)
        lacks_events = self.needs_events and not train.target.values.any()
        fit = fit_fold(
            DummyRegressor() if lacks_events else request.estimator,
            train,
            test=shuffle.test_tables[request.fold] if has_test else None,
            predict=lambda model, test: meta_features(model, self.method, test, train.task),
        )
        return FoldResult(request.estimator, fit)


def _subsample(rows: Indices, max_rows: int, seed: int) -> Indices:
    rng = np.random.default_rng([seed, len(rows), rows[0]])
    return rows[sample_rows(len(rows), max_rows, rng)]


def with_fewer_test_rows(folds: Sequence[Fold], data: Dataset, seed: int) -> Sequence[Fold]:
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
