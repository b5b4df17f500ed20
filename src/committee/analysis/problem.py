"""Rows to learn from, and the folds that keep a score from seeing its own rows."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.utils.validation import has_fit_parameter

from committee.learners.external.estimators import row_arguments

MAX_CLASSES = 1000
_MAX_NUMBERED_CLASSES = 12

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]  # rows to train on, rows to test on


def holds_labels(y: pd.Series) -> bool:
    """Text is labels. So are two numbers, or a few whole numbers that each recur.

    >>> holds_labels(pd.Series([1, 2, 3] * 5)), holds_labels(pd.Series([1, 2, 3.5] * 5))
    (True, False)
    """
    if y.dtype.kind not in "iuf":
        return True
    n_values = y.nunique()
    is_few = n_values <= max(2, min(_MAX_NUMBERED_CLASSES, len(y) / 3))
    return bool(is_few and (y == y.round()).all())


@dataclass(frozen=True, eq=False)
class Problem:
    X: pd.DataFrame
    y: NDArray[Any]  # values, or positions in `classes`
    classes: NDArray[Any] | None = None  # sorted
    weight: NDArray[np.float64] | None = None
    groups: NDArray[np.intp] | None = None  # rows of one group are never on both sides of a fold
    times: NDArray[np.intp] | None = None  # ranks; a fold tests on later rows than it trains on

    def take(self, rows: NDArray[Any]) -> Self:
        weight, groups, times = (
            None if each is None else each[rows] for each in (self.weight, self.groups, self.times)
        )
        return type(self)(self.X.iloc[rows], self.y[rows], self.classes, weight, groups, times)

    def fit(self, estimator: Any) -> Any:
        """Fit on the original labels, with groups and times if the estimator splits rows itself."""
        extras = row_arguments(estimator, self.weight, self.groups)
        if self.times is not None and has_fit_parameter(estimator, "times"):
            extras["times"] = self.times
        if self.classes is None:
            return estimator.fit(self.X, self.y, **extras)
        is_text = self.classes.dtype.kind in "OU"  # as categories, text is not hashed row by row
        y = pd.Categorical.from_codes(self.y, self.classes) if is_text else self.classes[self.y]
        return estimator.fit(self.X, y, **extras)

    def folds(self, n_folds: int, seed: int) -> list[Fold]:
        """Shuffled folds; fewer than asked for where there are too few rows, groups or times."""
        if self.times is not None:
            return self._forward_folds(self.times, n_folds)
        if self.groups is not None:
            kind, what, most = GroupKFold, "groups", len(np.unique(self.groups))
        elif self.classes is not None:
            kind, what, most = StratifiedKFold, "rows of a class", int(np.bincount(self.y).max())
        else:
            kind, what, most = KFold, "rows", len(self.y)
        if most < 2:
            raise ValueError(f"A held-out score needs at least 2 {what}.")
        splitter = kind(min(n_folds, most), shuffle=True, random_state=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The number of unique")
            return list(splitter.split(self.y, self.y, self.groups))

    def _forward_folds(self, times: NDArray[np.intp], n_folds: int) -> list[Fold]:
        """Cut between moments, not rows, so that no moment is on both sides."""
        moments, folds = np.unique(times), []
        if len(moments) < 3:
            raise ValueError("Folds in time order need at least 3 distinct times.")
        for past, later in TimeSeriesSplit(min(n_folds, len(moments) - 1)).split(moments):
            train, test = np.isin(times, moments[past]), np.isin(times, moments[later])
            if self.groups is not None:
                train &= ~np.isin(self.groups, self.groups[test])
            if train.any():
                folds.append((np.flatnonzero(train), np.flatnonzero(test)))
        if not folds:
            raise ValueError("Every group recurs later, so no fold can keep both groups and times.")
        return folds
