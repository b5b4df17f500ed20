"""What one estimator says inside the graph, in each way that its ensemble may ask."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.data.task import Task
from committee.interop.onnx.graph import Value, beside, look_up, one_hot
from committee.learners.external.estimators import class_codes


class GraphPredictions(NamedTuple):
    """The graph's counterpart of `member_output` and `meta_features`."""

    estimator: Any
    output: Value  # values, or a column for each of the estimator's own classes
    winner: Value  # one column: the position of its label among those classes
    scores: Value | None = None  # its decision function, where it has one; a column for 2 classes

    @classmethod
    def of(cls, estimator: Any, output: Value, scores: Value | None = None) -> "GraphPredictions":
        return cls(estimator, output, output.argmax(), scores)

    def codes(self, task: Task) -> Value:
        """Its label's position among an ensemble's classes."""
        return look_up(self._places(task), self.winner)

    def member_output(self, task: Task, votes: bool = False) -> Value:
        if task.is_regression:
            return self.output
        if not votes and hasattr(self.estimator, "predict_proba"):
            return self._by_class(self.output, task, absent=self.output.take([0]) * 0.0)
        return one_hot(self.codes(task), task.n_classes)

    def answer(self, method: str, task: Task) -> Value:
        """What it tells a stack."""
        if task.is_regression or not hasattr(self.estimator, "classes_"):
            return self.output
        if method == "predict":
            return self.codes(task).cast(np.float64)
        if method == "predict_proba":
            columns = self.member_output(task)
        elif self.scores is None:  # a constant, which stands in where a fold held one class
            columns = self.member_output(task) * 2.0 - 1.0
        else:
            is_pair = len(self.estimator.classes_) == 2
            scores = beside(0.0 - self.scores, self.scores) if is_pair else self.scores
            columns = self._by_class(scores, task, absent=scores.reduce("Min") - 1.0)
        return columns.take([1]) if task.n_classes == 2 else columns

    def _places(self, task: Task) -> NDArray[np.intp]:
        return class_codes(self.estimator, np.asarray(self.estimator.classes_), task)

    def _by_class(self, columns: Value, task: Task, absent: Value) -> Value:
        places = self._places(task)
        if np.array_equal(places, np.arange(task.n_classes)):
            return columns
        sources = np.zeros(task.n_classes, np.int64)
        sources[places] = 1 + np.arange(len(places))
        return beside(absent, columns).take(sources)


def as_scores(raw: Value, width: int) -> Value:
    """For two classes, the second's lead alone."""
    return raw.take([1]) - raw.take([0]) if width == 2 else raw
