"""The design matrix of a linear model, and its product with the coefficients."""

from typing import NamedTuple, Self

import numpy as np

from committee.data.schema import Schema
from committee.engine.runtime.arrays import Floats
from committee.interop.onnx.graph import Tensor, add_all, gather
from committee.learners.dense.standardiser import MAX_Z_SCORE, Standardiser


class DesignMatrix(NamedTuple):
    """Numeric columns, and then one-hot encoded categories.

    The one-hot columns are never built. A category's coefficient is looked up by its code.
    """

    numbers: Tensor
    n_numbers: int
    categories: tuple[tuple[Tensor, int], ...] = ()  # Each has its codes and its number of levels.

    @classmethod
    def standardised(cls, standardiser: Standardiser, table: Tensor, schema: Schema) -> Self:
        """The graph's counterpart of `Standardiser.columns`."""
        first = standardiser.first
        n_levels = schema.n_levels[first:]
        numeric = np.flatnonzero(n_levels == 0)
        centred = table.take(first + numeric) - standardiser.centres[numeric]
        scaled = centred / standardiser.scales[numeric]
        categories = tuple(
            (table.take(first + column), int(n_levels[column]))
            for column in np.flatnonzero(n_levels)
        )
        return cls(scaled.fill_nan(0.0).clip(-MAX_Z_SCORE, MAX_Z_SCORE), len(numeric), categories)

    def times(self, coefficients: Floats) -> Tensor:
        """Rows by outputs, from `coefficients` as outputs by columns."""
        by_column = np.asarray(coefficients, np.float64).T
        terms = [self.numbers @ by_column[: self.n_numbers]] if self.n_numbers else []
        start = self.n_numbers
        for codes, n_levels in self.categories:
            # A missing value gets one further code, whose coefficients are 0.
            by_level = np.pad(by_column[start : start + n_levels], [(0, 1), (0, 0)])
            terms.append(gather(by_level, codes.fill_nan(float(n_levels)).cast(np.int64)))
            start += n_levels
        return add_all(terms)
