"""What is to be predicted: class codes or real numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, column_or_1d

from committee.data.columns import to_numbers
from committee.data.limits import MAX_CLASSES, check_limit
from committee.data.task import REGRESSION, Task
from committee.data.types import Labels
from committee.engine.runtime.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Target:
    """y in the form that learners read, with its task.

    In classification, `values` holds int32 codes of shape (n_rows,), which index the sorted
    classes. In regression it holds float64 values of shape (n_rows, n_targets).

    >>> target = Target.of_labels(["oak", "ash", "oak"])
    >>> target.values.tolist(), target.task.classes.tolist()
    ([1, 0, 1], ['ash', 'oak'])
    """

    values: np.ndarray
    task: Task = REGRESSION

    @classmethod
    def of_labels(cls, y: ArrayLike) -> Self:
        """Read class labels to learn from."""
        target = cls._of_any_labels(y)
        advice = "If y is an amount, use a regressor. Otherwise merge the rare classes."
        check_limit("y", target.n_outputs, MAX_CLASSES, "classes", advice)
        return target

    @classmethod
    def _of_any_labels(cls, y: ArrayLike) -> Self:
        """Only the distinct labels are sorted, because sorting text is slow."""
        codes, distinct = pd.factorize(_label_column(y))
        if (codes < 0).any():
            raise ValueError(
                f"Input y contains NaN: {(codes < 0).sum()} labels are missing. Drop those rows."
            )
        classes = _check_classes(np.asarray(distinct))
        order = np.argsort(classes)
        return cls(np.argsort(order).astype(np.int32)[codes], Task.classification(classes[order]))

    @classmethod
    def of_numbers(cls, y: ArrayLike, multi_output: bool = False) -> Self:
        """Read regression targets. `multi_output` allows more than one column."""
        values = _as_array(y)
        if values.ndim != 2 or not multi_output:
            values = _one_column(values)
        try:
            numbers = to_numbers(values.ravel()).astype(np.float64, copy=False)
        except ValueError as error:
            raise ValueError(
                f"A regressor needs real numbers in y ({error}). For labels, use a classifier."
            ) from error
        assert_all_finite(numbers, input_name="y")
        return cls(np.require(numbers.reshape(len(values), -1), requirements=["C", "A", "W"]))

    @classmethod
    def of_task(cls, y: ArrayLike, task: Task) -> Self:
        """Read y for a fitted model. A label that the task lacks gets the code -1."""
        if task.is_regression:
            return cls.of_numbers(y, multi_output=True)
        given = cls._of_any_labels(y)
        codes = pd.Index(task.classes).get_indexer(given.task.classes).astype(np.int32)
        if (codes < 0).all():
            raise ValueError(
                f"y holds labels such as {given.task.classes[:3].tolist()}, but the model's are "
                f"such as {task.classes[:3].tolist()}."
            )
        return cls(codes[given.values], task)

    @property
    def n_outputs(self) -> int:
        """The number of columns in a prediction: one for each class, or each regression target."""
        return self.task.n_classes if self.task.is_classification else self.values.shape[1]

    @property
    def strata(self) -> NDArray[np.int32]:
        """Each row's class code. In regression all rows are of one stratum."""
        return self.values if self.task.is_classification else np.zeros(len(self.values), np.int32)

    def as_outputs(self) -> Floats:
        """The perfect prediction: the values, or a probability of 1 for each row's class."""
        return one_hot(self.values, self.n_outputs) if self.task.is_classification else self.values

    def take(self, rows: Sequence[int] | Indices | Mask | None) -> Self:
        """These rows, with every class kept. None means all."""
        return self if rows is None else type(self)(self.values[rows], self.task)

    def without_absent_classes(self) -> Self:
        """The target as if it had been read from these rows' labels alone."""
        if self.task.is_regression:
            return self
        present = np.bincount(self.values, minlength=self.n_outputs) > 0
        if present.all():
            return self
        new_codes = np.cumsum(present, dtype=np.int32) - 1
        return type(self)(new_codes[self.values], Task.classification(self.task.classes[present]))

    def as_y(self) -> np.ndarray:
        """y as a user would give it: the original labels, or the values, flat for one target."""
        if self.task.is_classification:
            return self.task.classes[self.values]
        return self.values[:, 0] if self.n_outputs == 1 else self.values


def _as_array(y: ArrayLike) -> np.ndarray:
    if sparse.issparse(y):
        raise ValueError("y must be dense: a sparse y is not supported.")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy would turn a NaN among text into the label "nan".
        objects = np.array(y, dtype=object)
        return objects if pd.isna(objects).any() else values
    return values


def _one_column(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {values.shape} instead. For several "
            "targets, wrap the estimator in MultiOutputClassifier or MultiOutputRegressor."
        )
    return values if values.ndim == 1 else column_or_1d(values, warn=True)


def _label_column(y: ArrayLike) -> np.ndarray | pd.Series | pd.Categorical:
    if nw.dependencies.is_polars_series(y) and not y.dtype.is_numeric():
        return y.to_pandas()
    return y if isinstance(y, pd.Series | pd.Categorical) else _one_column(_as_array(y))


def _check_classes(classes: np.ndarray) -> Labels:
    if classes.dtype == object and pd.api.types.infer_dtype(classes) != "string":
        classes = pd.Series(classes).infer_objects().to_numpy()
        if classes.dtype == object and pd.api.types.infer_dtype(classes).startswith("mixed"):
            raise ValueError("Unknown label type: y mixes types. Make all labels text or numbers.")
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if classes.dtype.kind == "f":
        assert_all_finite(classes, input_name="y")
        if (classes != np.floor(classes)).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs discrete labels; "
                "for a continuous y, use a regressor."
            )
    return classes


def one_hot(codes: np.ndarray, n_classes: int) -> Floats:
    """A column for each class, with 1 in the rows of that class and 0 elsewhere."""
    return (codes[:, None] == np.arange(n_classes)).astype(np.float64)
