"""The predictions of one estimator inside the graph, in each form that an ensemble may need."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from committee.data.task import Task
from committee.engine.runtime.arrays import Indices
from committee.interop.onnx.graph import Tensor, gather, hstack
from committee.interop.onnx.table import GraphTable
from committee.learners.external.estimators import class_codes, task_of


class GraphPredictions(NamedTuple):
    """The graph's counterpart of `member_output` and `meta_features`."""

    estimator: BaseEstimator
    output: Tensor  # It holds values, or a column for each of the estimator's own classes.
    predicted_class: Tensor  # This one column is the position of the label among those classes.
    scores: Tensor | None = None  # This is any decision function, with one column for two classes.

    @classmethod
    def of(cls, estimator: BaseEstimator, output: Tensor, scores: Tensor | None = None) -> Self:
        """For an estimator that predicts the class with the largest output."""
        return cls(estimator, output, output.argmax(), scores)

    def codes(self, task: Task) -> Tensor:
        """The position of the predicted label among an ensemble's classes."""
        return gather(self._class_positions(task), self.predicted_class)

    def member_output(self, task: Task, votes: bool = False) -> Tensor:
        """Values, probabilities or votes, with a column for each of an ensemble's classes."""
        if task.is_regression:
            return self.output
        if not votes and hasattr(self.estimator, "predict_proba"):
            return self._align_classes(self.output, task, absent=self.output.take([0]) * 0.0)
        return self.codes(task).one_hot(task.n_classes)

    def meta_features(self, method: str, task: Task) -> Tensor:
        """The columns that a stack gets from this method of the estimator."""
        own_task = task_of(self.estimator)
        if task.is_regression or own_task.is_regression:
            return self.output
        if method == "predict":
            return self.codes(task).cast(np.float64)
        if method == "predict_proba":
            columns = self.member_output(task)
        elif self.scores is None:  # It is the constant that stands in where a fold held one class.
            columns = self.member_output(task) * 2.0 - 1.0
        else:
            scores = scores_by_class(self.scores, own_task.n_classes)
            columns = self._align_classes(scores, task, absent=scores.reduce("Min") - 1.0)
        return columns.take([1]) if task.n_classes == 2 else columns

    def _class_positions(self, task: Task) -> Indices:
        return class_codes(self.estimator, task_of(self.estimator).classes, task)

    def _align_classes(self, columns: Tensor, task: Task, absent: Tensor) -> Tensor:
        """The columns in the order of the task's classes, with `absent` for any it never saw."""
        positions = self._class_positions(task)
        if np.array_equal(positions, np.arange(task.n_classes)):
            return columns
        sources = np.zeros(task.n_classes, np.int64)
        sources[positions] = 1 + np.arange(len(positions))
        return hstack(absent, columns).take(sources)


# It converts a fitted estimator. The string locates the estimator, in case it must be refused.
Converter = Callable[[BaseEstimator, GraphTable, str], GraphPredictions]


def decision_scores(raw: Tensor, n_columns: int) -> Tensor:
    """Raw scores as `decision_function` gives them: for two classes, the second less the first."""
    return raw.take([1]) - raw.take([0]) if n_columns == 2 else raw


def scores_by_class(scores: Tensor, n_classes: int) -> Tensor:
    """A decision function with a column for each class, even if there are two."""
    return hstack(0.0 - scores, scores) if n_classes == 2 else scores
