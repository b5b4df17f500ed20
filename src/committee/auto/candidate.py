"""A member that the search may try, and the size of table that it is chosen for.

Costs are in nominal seconds of one core, which are estimated from a table's shape alone. They order
the work and, without a time budget, bound it. With a time budget, the clock corrects them.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from committee.data.dataset import Dataset
from committee.data.task import REGRESSION, Task

_OVERHEAD_SECONDS_PER_FIT = 0.002
_SPARSE_COLUMNS_PER_VALUE = 20  # This many sparse columns cost as much as one stored value.
_NO_ROW_LIMIT = 2**62


class TableShape(NamedTuple):
    """All that the portfolio knows of a table."""

    n_rows: int
    n_columns: int
    values_per_row: float  # In a sparse table they are fewer than the columns.
    n_levels: int  # This counts the levels of all categorical columns.
    n_classes: int  # Regression has none.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        numbers = data.table.numbers
        n_columns = data.table.schema.n_columns
        values_per_row: float = n_columns
        if not isinstance(numbers, np.ndarray):
            values_per_row = numbers.nnz / data.n_rows + n_columns / _SPARSE_COLUMNS_PER_VALUE
        return cls(
            n_rows=data.n_rows,
            n_columns=n_columns,
            values_per_row=values_per_row,
            n_levels=int(data.table.schema.n_levels.sum()),
            n_classes=data.task.n_classes,
        )

    @property
    def task(self) -> Task:
        """The task, with codes in place of any labels."""
        return Task.classification(np.arange(self.n_classes)) if self.n_classes else REGRESSION

    @property
    def trees_per_round(self) -> int:
        """The trees in one round of gradient boosting."""
        return self.n_classes if self.n_classes > 2 else 1


class Candidate(NamedTuple):
    """A member that trains in stages. Each raises one parameter, and continues by a warm start."""

    name: str  # It is public, and seeds the member's fits.
    family: str  # The search expects the candidates of one family to do about equally well.
    estimator: BaseEstimator
    parameter: str
    values: tuple[int, ...]  # The parameter has one for each stage.
    # From a number of rows and a value of the parameter to the cost of training that far.
    training_seconds: Callable[[int, int], float]
    preparation_seconds_per_row: float  # Every stage repeats the preparation.
    max_rows: int = _NO_ROW_LIMIT  # It learns from a sample of any more.
    is_multithreaded: bool = False  # Whether a single fit can use several threads.

    @property
    def n_stages(self) -> int:
        return len(self.values)

    def cost(self, stage: int, n_rows: int) -> float:
        """The nominal seconds of one stage on one fold."""
        n_rows = min(n_rows, self.max_rows)
        done = self.training_seconds(n_rows, self.values[stage - 1]) if stage > 0 else 0.0
        repeated = _OVERHEAD_SECONDS_PER_FIT + n_rows * self.preparation_seconds_per_row
        return repeated + self.training_seconds(n_rows, self.values[stage]) - done
