"""Fitted scikit-learn estimators as the members of an ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from committee.core.base import reads_tables
from committee.core.contracts import Members
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.external.estimators import member_output
from committee.parallel.budget import thread_budget
from committee.parallel.executor import Workload, run_tasks

# Predicting fewer rows than this is mostly Python code, which threads would only slow down.
_MIN_ROWS_FOR_THREADS = 50


@dataclass(frozen=True, eq=False)
class EstimatorMembers(Members):
    """Fitted estimators, each with the columns that it reads."""

    estimators: tuple[BaseEstimator, ...]
    columns: tuple[Indices | None, ...]  # None means all.
    n_columns: int  # It is that of the whole table.
    task: Task

    @classmethod
    def of(
        cls, estimators: Sequence[BaseEstimator], table: Table, target: Target
    ) -> "EstimatorMembers":
        """Members that all read the whole table."""
        columns = (None,) * len(estimators)
        return cls(tuple(estimators), columns, table.schema.n_columns, target.task)

    def __len__(self) -> int:
        return len(self.estimators)

    def __getitem__(self, index: int | slice) -> BaseEstimator | Sequence[BaseEstimator]:
        if isinstance(index, slice):
            return replace(self, estimators=self.estimators[index], columns=self.columns[index])
        return self.estimators[index]

    def __add__(self, later: "EstimatorMembers") -> "EstimatorMembers":
        estimators = self.estimators + later.estimators
        columns = self.columns + later.columns
        return replace(later, estimators=estimators, columns=columns)

    def take(self, positions: Sequence[int] | Indices) -> "EstimatorMembers":
        estimators = tuple(self.estimators[position] for position in positions)
        columns = tuple(self.columns[position] for position in positions)
        return replace(self, estimators=estimators, columns=columns)

    def columns_of(self, index: int) -> Indices | None:
        return self.columns[index]

    def as_trees(self, votes: bool = False) -> None:
        return None

    def _output(self, table: Table, votes: bool, index: int) -> Floats:
        subset = table.take(columns=self.columns[index])
        return member_output(self.estimators[index], subset, self.task, votes)

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        return map(partial(self._output, table, votes), range(len(self)))

    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        outputs: Iterator[Floats]
        if table.n_rows >= _MIN_ROWS_FOR_THREADS and not any(map(reads_tables, self.estimators)):
            work = partial(self._output, table, votes)
            outputs = run_tasks(work, range(len(self)), n_threads, Workload.PREDICTIONS)
        else:
            # Our own estimators predict one after another, each on all the threads.
            outputs = self.outputs(table, votes)
        with thread_budget(n_threads):
            for output, weight, start in zip(outputs, weights, first_columns, strict=True):
                total[:, start : start + output.shape[1]] += weight * output

    def importances(self) -> Floats:
        shares = np.zeros((len(self), self.n_columns))
        for row, member, columns in zip(shares, self.estimators, self.columns, strict=True):
            read = np.arange(self.n_columns) if columns is None else columns
            if not isinstance(member, DummyClassifier):
                np.add.at(row, read, member.feature_importances_)
        totals = shares.sum(axis=1, keepdims=True)
        return shares / np.where(totals > 0, totals, 1)
