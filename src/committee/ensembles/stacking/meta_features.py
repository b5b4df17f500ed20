"""The meta-features of a stack: its members' predictions, as columns for the final estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier

from committee.data.containers import column_names, distinct_names
from committee.engine.runtime.arrays import Floats
from committee.learners.external.estimators import (
    align_classes,
    call_method,
    class_codes,
    member_output,
)

STACK_METHODS = ("predict_proba", "decision_function", "predict")


def meta_features(member: Any, method: str, X: Any, classes: NDArray[Any] | None) -> Floats:
    """A member's predictions by one of `STACK_METHODS`: a column a class or target, or codes.

    With two classes, probabilities and scores are those of the second.
    """
    if classes is None or is_regressor(member):
        return member_output(member, X, None)
    if method == "predict":
        return class_codes(member, call_method(member, method, X).ravel(), classes)[:, None].astype(
            float
        )
    if method == "predict_proba":
        probabilities = member_output(member, X, classes)
        return probabilities[:, 1:] if len(classes) == 2 else probabilities
    if isinstance(member, DummyClassifier):  # it stands in where a fold held one class
        scores = 2 * member_output(member, X, classes) - 1
        return scores[:, 1:] if len(classes) == 2 else scores
    scores = call_method(member, method, X).astype(np.float64, copy=False)
    scores = scores.reshape(len(scores), -1)
    if len(member.classes_) == len(classes):
        return scores
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    return align_classes(member, scores, classes, absent=scores.min(axis=1, keepdims=True) - 1)


def distinct_from(names: Sequence[str], passed: Sequence[str]) -> tuple[str, ...]:
    """Names for the answers that the passed columns, perhaps a lower stack's answers, lack."""
    return distinct_names([*passed, *names])[len(passed) :]


def join_features(answers: Sequence[Floats], names: Sequence[str], X: Any = None) -> Any:
    """The answers, then X's columns if it is given, in X's kind of container."""
    stacked = np.hstack(answers)
    if X is None:
        return stacked
    if sparse.issparse(X):
        return sparse.hstack([stacked, X], format=X.format)
    if (passed := column_names(X)) is None:
        X = np.asarray(X)
        return np.hstack([stacked, X if X.dtype.kind in "biuf" else X.astype(object)])
    columns = dict(zip(distinct_from(names, passed), stacked.T, strict=True))
    if isinstance(X, pd.DataFrame):
        return pd.concat([pd.DataFrame(columns, index=X.index), X.rename(columns=str)], axis=1)
    return type(X)(columns).hstack(X)
