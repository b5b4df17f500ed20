"""Columns for a linear model: numbers standardised, and categories one-hot encoded."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from committee.data.table import Table
from committee.data.types import (
    NumericMatrix,
)
from committee.engine.runtime.arrays import Floats

MAX_Z_SCORE = 5.0  # Standardised values are clipped to this many standard deviations.
_MIN_TOTAL_WEIGHT = 1e-300  # It keeps a column with no values from dividing by zero.
_MIN_RELATIVE_SCALE = 1e-12  # A column that varies by less is constant but for rounding.


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Encodes a table's columns from `first` on, for a linear model. Missing values become 0."""

    first: int  # In a stack, the columns before it hold the members' predictions.
    centres: Floats
    scales: Floats  # A constant column's scale is infinite, which makes its values 0.

    @classmethod
    def of(cls, table: Table, first: int, weight: Floats) -> Self | None:
        """Learn the weighted means and standard deviations. None if there are no such columns."""
        if first == table.schema.n_features:
            return None
        numbers = table.numbers[:, first:].astype(np.float64)
        if not isinstance(numbers, np.ndarray):
            # A sparse matrix is not centred, which would make it dense.
            numbers.data[~np.isfinite(numbers.data)] = 0
            centres = np.zeros(numbers.shape[1])
            variances = numbers.power(2).T @ weight / weight.sum()
        else:
            is_finite = np.isfinite(numbers)
            totals = np.maximum(weight @ is_finite, _MIN_TOTAL_WEIGHT)
            centres = weight @ np.where(is_finite, numbers, 0) / totals
            variances = weight @ np.square(np.where(is_finite, numbers - centres, 0)) / totals
        varies = variances > np.square(_MIN_RELATIVE_SCALE * centres)
        return cls(first, centres, np.where(varies, np.sqrt(variances), np.inf))

    def transform(self, table: Table) -> NumericMatrix:
        """The encoded columns. They are sparse if the table is, or if it has categories."""
        numbers = table.numbers[:, self.first :]
        n_levels = table.schema.n_levels[self.first :]
        if sparse.issparse(numbers):
            scaled = sparse.csr_array(numbers @ sparse.diags_array(1 / self.scales))
            scaled.data = _clip(scaled.data)
            return scaled
        with np.errstate(invalid="ignore"):
            scaled = _clip((numbers - self.centres) / self.scales)
        if not n_levels.any():
            return scaled
        codes = numbers[:, n_levels > 0]
        sizes = n_levels[n_levels > 0]
        rows, columns = np.nonzero(~np.isnan(codes))
        one_hot_columns = (np.cumsum(sizes) - sizes)[columns] + codes[rows, columns].astype(np.intp)
        indices = np.array([rows, one_hot_columns], np.int32)  # SVC refuses wider indices.
        one_hot = sparse.coo_array((np.ones(len(rows)), indices), (len(codes), sizes.sum()))
        return sparse.hstack([scaled[:, n_levels == 0], one_hot], format="csr")


def _clip(values: Floats) -> Floats:
    return np.nan_to_num(values.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
