"""The encoding step of the linear model that takes any table."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from committee.data.schema import Schema
from committee.data.table import Table
from committee.learners.dense.standardiser import Standardiser


class LinearInput(TransformerMixin, BaseEstimator):
    """Standardises numbers, puts the mean in their gaps, and gives each category a column.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [1, 3, None], "soil": ["clay", "sand", "clay"]})
    >>> LinearInput().fit_transform(X).toarray().tolist()
    [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.schema_ = Schema.of(X)
        table = Table(self.schema_, X)
        self.standardiser_: Any = Standardiser.of(table, 0, np.ones(table.n_rows))
        return self

    def transform(self, X: Any) -> Any:
        return self.standardiser_.columns(Table(self.schema_, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags
