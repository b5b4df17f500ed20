"""Report a column that a model learned from, and that new rows have no known value in."""

import warnings

import numpy as np
import pandas as pd

from committee.data.columns import columns_at
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats32

_MAX_SAMPLED_ROWS = 256
MIN_ROWS_TO_REPORT = 5  # Fewer rows often lack a value together, as those of one customer do.
_SIGNIFICANCE = 1e-3
_MAX_LISTED_COLUMNS = 10


class LostColumnWarning(UserWarning):
    """Its attributes let a caller that predicts block by block report each column once."""

    def __init__(self, message: str, column: str = "", problem: str = "", n_rows: int = 0) -> None:
        super().__init__(message)
        self.column = column
        self.problem = problem
        self.n_rows = n_rows


def missing_rates(table: Table) -> Floats32 | None:
    """For each column, about how often a new row's value will be missing or unseen."""
    numbers = table.main_numbers
    if not isinstance(numbers, np.ndarray):
        return None
    sample = numbers[:: 1 + table.n_rows // _MAX_SAMPLED_ROWS]
    rates = (np.isnan(sample).sum(axis=0) + 1) / (len(sample) + 1)
    # Each level was new once, which bounds how often the next row will bring another.
    rates += table.schema.n_levels[: table.schema.n_columns] / table.n_rows
    return rates.clip(max=1).astype(np.float32)


def warn_of_lost_columns(table: Table) -> None:
    """Warn if columns are all missing or all unseen, and the training rows make that improbable."""
    rates = table.schema.missing_rates
    if rates is None or not isinstance(numbers := table.main_numbers, np.ndarray):
        return
    suspects = np.flatnonzero(np.isnan(numbers[0]))
    if not len(suspects):
        return
    suspects = suspects[rates[suspects].astype(np.float64) ** table.n_rows < _SIGNIFICANCE]
    lost = [position for position in suspects.tolist() if np.isnan(numbers[:, position]).all()]
    listed = lost[:_MAX_LISTED_COLUMNS]
    source = table.source
    for position, column in zip(listed, columns_at(source, listed), strict=True):
        values = np.asarray(column, object)
        present = values[~pd.isna(values)]
        if len(present) and position in table.schema.codes:
            problem = f"holds only categories unseen in training, such as {present[0]!r}"
        else:
            problem = "is empty, unlike in training"
        more = (
            f" So it is with {len(lost) - len(listed):,} more." if len(lost) > len(listed) else ""
        )
        message = (
            f"{table.schema.describe_column(position)} {problem}. "
            f"It is read as missing in all {table.n_rows:,} rows."
            f"{more if position == listed[-1] else ''}"
        )
        label = table.schema.labels[position]
        warnings.warn(LostColumnWarning(message, label, problem, table.n_rows), stacklevel=2)
