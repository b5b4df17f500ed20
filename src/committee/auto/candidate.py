"""A member that the search may try, and the size of table that it is chosen for.

Costs are in nominal seconds of one core, which are estimated from a table's shape alone. They order
the work and, without a time budget, bound it. With a time budget, the clock corrects them.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from committee.data.dataset import Dataset
from committee.data.encoders.base import SCORED_KINDS
from committee.data.table import Table
from committee.data.task import REGRESSION, Task
from committee.data.text.training import ScorerCost
from committee.engine.runtime.arrays import Indices

_OVERHEAD_SECONDS_PER_FIT = 0.002
_SPARSE_COLUMNS_PER_VALUE = 20  # This many sparse columns cost as much as one stored value.
_MIN_LEVELS_OF_LARGE_COLUMN = 256  # A column with fewer costs no more than one of numbers.
MAX_FEW_CLASSES = 10  # The costs of single operations allow for so many classes.

FLOAT32_BYTES = 4
FLOAT64_BYTES = 8
# A search may use this much memory, and so many times the size of its table besides.
_BASE_MEMORY_BYTES = 750e6
_TABLE_SIZES_OF_MEMORY = 20


class TableShape(NamedTuple):
    """All that the portfolio knows of a table."""

    n_rows: int
    n_columns: int
    values_per_row: float  # In a sparse table they are fewer than the columns.
    n_levels: int  # This counts the levels of all categorical columns.
    n_classes: int  # Regression has none.
    # The number of rows at each level of the columns that have very many levels, in rising order.
    level_sizes: Indices = np.empty(0, np.intp)
    is_sparse: bool = False
    levels_by_column: tuple[int, ...] = ()  # The number of levels of each categorical column.
    scorer_costs: tuple[ScorerCost, ...] = ()  # There is one for each column of text.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        numbers = data.table.numbers
        n_columns = data.table.schema.n_features
        values_per_row: float = n_columns
        if not isinstance(numbers, np.ndarray):
            values_per_row = numbers.nnz / data.n_rows + n_columns / _SPARSE_COLUMNS_PER_VALUE
        return cls(
            n_rows=data.n_rows,
            n_columns=n_columns,
            values_per_row=values_per_row,
            n_levels=int(data.table.schema.n_levels.sum()),
            n_classes=data.task.n_classes,
            level_sizes=_level_sizes(data.table),
            is_sparse=not isinstance(numbers, np.ndarray),
            levels_by_column=tuple(int(count) for count in data.table.schema.n_levels if count),
            scorer_costs=tuple(
                ScorerCost.of(data.table.documents(position), data.target)
                for position in data.table.schema.positions_of(*SCORED_KINDS)
            ),
        )

    @property
    def task(self) -> Task:
        """The task, with codes in place of any labels."""
        return Task.classification(np.arange(self.n_classes)) if self.n_classes else REGRESSION

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    @property
    def trees_per_round(self) -> int:
        """The trees in one round of gradient boosting."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def max_bytes(self) -> float:
        """The memory that one fit may work in, and also the memory that the search may keep."""
        table_bytes = FLOAT64_BYTES * self.n_rows * self.values_per_row
        return _BASE_MEMORY_BYTES + _TABLE_SIZES_OF_MEMORY * table_bytes

    def text_seconds(self, n_rows: int) -> float:
        """The nominal seconds of one fold's text scorers, which its members share."""
        return sum(cost.of_share(n_rows / self.n_rows) for cost in self.scorer_costs)

    def count_common_levels(self, min_rows: int, n_sampled_rows: int) -> int:
        """About how many levels of the large columns have `min_rows` rows in a sample."""
        if min_rows <= 1:
            return len(self.level_sizes)
        # A level that is expected to fall short by a row often does not.
        min_size = max(min_rows, (min_rows - 1) * self.n_rows // n_sampled_rows)
        return len(self.level_sizes) - int(np.searchsorted(self.level_sizes, min_size))


def _level_sizes(table: Table) -> Indices:
    sizes = [np.empty(0, np.intp)]
    n_levels = table.schema.n_levels
    for column in np.flatnonzero(n_levels >= _MIN_LEVELS_OF_LARGE_COLUMN):
        codes = table.numbers[:, column]
        sizes.append(np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_levels[column]))
    return np.sort(np.concatenate(sizes))


class Candidate(NamedTuple):
    """A member that trains in stages. Each raises one parameter, and continues by a warm start."""

    name: str  # It is public, and seeds the member's fits.
    family: str  # The search expects the candidates of one family to do about equally well.
    estimator: BaseEstimator
    parameter: str | None  # An extra member has none, and is fitted once as the user set it up.
    values: tuple[int, ...]  # The parameter has one for each stage.
    # From a number of rows and a value of the parameter to the cost of training that far.
    training_seconds: Callable[[int, int], float]
    preparation_seconds_per_row: float  # Every stage repeats the preparation.
    max_rows: int  # It learns from a sample of any more.
    # From a number of rows and a value of the parameter to the size of the fitted model.
    model_bytes: Callable[[int, int], float]
    setup_seconds: float = 0.0  # Only the first stage takes these.
    is_multithreaded: bool = False  # Whether a single fit can use several threads.
    may_split_rows: bool = False  # Whether it needs the groups, for folds of its own.

    @property
    def n_stages(self) -> int:
        return len(self.values)

    @property
    def is_extra(self) -> bool:
        """Whether it is one of the user's own estimators, whose cost and size are not known."""
        return self.parameter is None

    def cost(self, stage: int, n_rows: int) -> float:
        """The nominal seconds of one stage on one fold."""
        n_rows = min(n_rows, self.max_rows)
        repeated = _OVERHEAD_SECONDS_PER_FIT + n_rows * self.preparation_seconds_per_row
        from_scratch = repeated + self.training_seconds(n_rows, self.values[stage])
        if stage == 0:
            return from_scratch + self.setup_seconds
        return from_scratch - self.training_seconds(n_rows, self.values[stage - 1])

    def n_bytes(self, stage: int, n_rows: int) -> float:
        """About how large one fold's model is after a stage."""
        return self.model_bytes(min(n_rows, self.max_rows), self.values[stage])
