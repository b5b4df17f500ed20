"""The encoding step of the linear model that takes any table."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from committee.data.dataset import Dataset
from committee.data.encoders.base import SCORED_KINDS
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.training_table import training_table, with_text_scores
from committee.data.types import (
    NumericMatrix,
    TableLike,
)
from committee.learners.dense.standardiser import Standardiser
from committee.parallel.budget import count_threads

_MAX_NUMBERED_CLASSES = 20


def _as_target(y: ArrayLike) -> Target:
    """A transformer is not told the task, so numbers that take many values count as amounts."""
    values = np.asarray(y)
    if values.dtype.kind in "iuf":
        is_whole = np.array_equal(values, np.trunc(values))
        if not is_whole or values.ndim > 1 or len(np.unique(values)) > _MAX_NUMBERED_CLASSES:
            return Target.of_numbers(y, multi_output=True)
    return Target.of_labels(y)


class LinearInput(TransformerMixin, BaseEstimator):
    """Standardises numbers, imputes missing ones by the mean, and one-hot encodes categories.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [1, 3, None], "soil": ["clay", "sand", "clay"]})
    >>> LinearInput().fit_transform(X).toarray().tolist()
    [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def fit(self, X: TableLike, y: ArrayLike | None = None) -> Self:
        table = training_table(Schema.of(X), X)
        if y is not None and table.schema.positions_of(*SCORED_KINDS):
            table = with_text_scores(Dataset(table, _as_target(y)), count_threads(None)).table
        self.schema_ = table.schema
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
