"""Columns for a linear model: numbers standardised, and categories one-hot encoded."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from committee.data.table import Table
from committee.engine.runtime.arrays import Floats

MAX_Z_SCORE = 5.0  # standard deviations that a passed-through number may lie from its mean
FARTHEST = MAX_Z_SCORE


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Passed-through columns for a linear term: numbers standardised, categories one-hot."""

    first: int  # the members' answers come before it
    centres: Floats
    scales: Floats

    @classmethod
    def of(cls, table: Table, first: int, counts: Floats) -> Self | None:
        if first == table.schema.n_columns:
            return None
        numbers = table.numbers[:, first:].astype(np.float64)
        if sparse.issparse(numbers):  # centring would make it dense
            numbers.data[~np.isfinite(numbers.data)] = 0
            centres = np.zeros(numbers.shape[1])
            variances = numbers.power(2).T @ counts / counts.sum()
        else:
            is_known = np.isfinite(numbers)
            totals = np.maximum(counts @ is_known, 1e-300)
            centres = counts @ np.where(is_known, numbers, 0) / totals
            variances = counts @ np.square(np.where(is_known, numbers - centres, 0)) / totals
        varies = variances > np.square(1e-12 * centres)
        return cls(first, centres, np.where(varies, np.sqrt(variances), np.inf))

    def columns(self, table: Table) -> Any:
        numbers, n_levels = table.numbers[:, self.first :], table.schema.n_levels[self.first :]
        if sparse.issparse(numbers):
            scaled = sparse.csr_array(numbers @ sparse.diags_array(1 / self.scales))
            scaled.data = _bounded(scaled.data)
            return scaled
        with np.errstate(invalid="ignore"):
            scaled = _bounded((numbers - self.centres) / self.scales)
        if not n_levels.any():
            return scaled
        codes, sizes = numbers[:, n_levels > 0], n_levels[n_levels > 0]
        rows, columns = np.nonzero(~np.isnan(codes))
        cells = (np.cumsum(sizes) - sizes)[columns] + codes[rows, columns].astype(np.intp)
        places = np.array([rows, cells], np.int32)  # SVC refuses wider indices
        flags = sparse.coo_array((np.ones(len(rows)), places), (len(codes), sizes.sum()))
        return sparse.hstack([scaled[:, n_levels == 0], flags], format="csr")


def _bounded(values: Floats) -> Floats:
    return np.nan_to_num(values.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
