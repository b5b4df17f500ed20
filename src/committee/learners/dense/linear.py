"""The encoding step of the linear model that takes any table."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.types import (
    NumericMatrix,
    TableLike,
)
from committee.learners.dense.standardiser import Standardiser


class LinearInput(TransformerMixin, BaseEstimator):
    """Standardises numbers, imputes missing ones by the mean, and one-hot encodes categories.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [1, 3, None], "soil": ["clay", "sand", "clay"]})
    >>> LinearInput().fit_transform(X).toarray().tolist()
    [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        self.schema_ = Schema.of(X)
        table = Table(self.schema_, X)
        standardiser = Standardiser.of(table, first=0, weight=np.ones(table.n_rows))
        assert standardiser is not None  # A table has at least one column.
        self.standardiser_ = standardiser
        return self

    def transform(self, X: TableLike) -> NumericMatrix:
        return self.standardiser_.transform(Table(self.schema_, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags
