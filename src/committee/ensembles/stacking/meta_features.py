"""The meta-features of a stack: its members' predictions, as columns for the final estimator."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.dummy import DummyClassifier

from committee.data.containers import column_names, distinct_names, is_polars
from committee.data.targets import one_hot
from committee.data.task import REGRESSION, Task
from committee.data.types import Container, SparseMatrix, TableLike
from committee.engine.runtime.arrays import Floats
from committee.learners.external.estimators import (
    align_classes,
    call_method,
    class_codes,
    member_output,
)

STACK_METHODS = ("predict_proba", "decision_function", "predict")


def meta_features(member: BaseEstimator, method: str, X: TableLike, task: Task) -> Floats:
    """A member's predictions by one of `STACK_METHODS`, as columns for the final estimator.

    There is a column for each class or target, or for "predict" one column of class codes. With
    two classes, probabilities and scores are those of the second alone.
    """
    if task.is_regression or is_regressor(member):
        return member_output(member, X, REGRESSION)
    if method == "predict":
        codes = class_codes(member, call_method(member, method, X).ravel(), task)
        return codes[:, None].astype(np.float64)
    if method == "predict_proba":
        probabilities = member_output(member, X, task)
        return probabilities[:, 1:] if task.n_classes == 2 else probabilities
    if isinstance(member, DummyClassifier):  # It stands in where a fold held one class.
        scores = 2 * member_output(member, X, task) - 1
        return scores[:, 1:] if task.n_classes == 2 else scores
    scores = call_method(member, method, X).astype(np.float64, copy=False)
    scores = scores.reshape(len(scores), -1)
    if len(member.classes_) == task.n_classes:
        return scores
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    return align_classes(member, scores, task, absent=scores.min(axis=1, keepdims=True) - 1)


def as_outputs(columns: Floats, method: str, task: Task) -> Floats:
    """Meta-features as values or probabilities, or as votes where they are scores or codes."""
    if task.is_regression:
        return columns
    if method == "predict_proba":
        return np.hstack([1 - columns, columns]) if task.n_classes == 2 else columns
    if method == "decision_function":
        scores = np.hstack([-columns, columns]) if task.n_classes == 2 else columns
        return one_hot(scores.argmax(axis=1), task.n_classes)
    return one_hot(columns[:, 0].round().clip(0, task.n_classes - 1), task.n_classes)


def distinct_from(names: Sequence[str], passed: Sequence[str]) -> tuple[str, ...]:
    """The meta-features' names, changed where a passed column, as of a lower stack, has one."""
    return distinct_names([*passed, *names])[len(passed) :]


def join_features(
    by_member: Sequence[Floats], names: Sequence[str], X: Container | None = None
) -> Container:
    """The members' meta-features, then X's columns if it is given, in X's kind of container."""
    stacked = np.hstack(by_member)
    if X is None:
        return stacked
    if isinstance(X, SparseMatrix):
        return sparse.hstack([stacked, X], format=X.format)
    if (passed := column_names(X)) is None:
        X = np.asarray(X)
        return np.hstack([stacked, X if X.dtype.kind in "biuf" else X.astype(object)])
    columns = dict(zip(distinct_from(names, passed), stacked.T, strict=True))
    if isinstance(X, pd.DataFrame):
        return pd.concat([pd.DataFrame(columns, index=X.index), X.rename(columns=str)], axis=1)
    assert is_polars(X)
    return type(X)(columns).hstack(X)
