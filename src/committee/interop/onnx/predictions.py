"""What one estimator says inside the graph, in each way that its ensemble may ask."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.interop.onnx.graph import Value, beside, look_up, one_hot
from committee.learners.external.estimators import class_codes


class GraphPredictions(NamedTuple):
    """The graph's counterpart of `foreign.member_output` and `stacked.answer`."""

    estimator: Any
    output: Value  # values, or a column for each of the estimator's own classes
    winner: Value  # one column: the position of its label among those classes
    scores: Value | None = None  # its decision function, where it has one; a column for 2 classes

    @classmethod
    def of(cls, estimator: Any, output: Value, scores: Value | None = None) -> "GraphPredictions":
        return cls(estimator, output, output.argmax(), scores)

    def codes(self, classes: NDArray[Any]) -> Value:
        """Its label's position among an ensemble's classes."""
        return look_up(self._places(classes), self.winner)

    def member_output(self, classes: Any, votes: bool = False) -> Value:
        if classes is None:
            return self.output
        if not votes and hasattr(self.estimator, "predict_proba"):
            return self._by_class(self.output, classes, absent=self.output.take([0]) * 0.0)
        return one_hot(self.codes(classes), len(classes))

    def answer(self, method: str, classes: Any) -> Value:
        """What it tells a stack."""
        if classes is None or not hasattr(self.estimator, "classes_"):
            return self.output
        if method == "predict":
            return self.codes(classes).cast(np.float64)
        if method == "predict_proba":
            columns = self.member_output(classes)
        elif self.scores is None:  # a constant, which stands in where a fold held one class
            columns = self.member_output(classes) * 2.0 - 1.0
        else:
            is_pair = len(self.estimator.classes_) == 2
            scores = beside(0.0 - self.scores, self.scores) if is_pair else self.scores
            columns = self._by_class(scores, classes, absent=scores.reduce("Min") - 1.0)
        return columns.take([1]) if len(classes) == 2 else columns

    def _places(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        return class_codes(self.estimator, np.asarray(self.estimator.classes_), classes)

    def _by_class(self, columns: Value, classes: NDArray[Any], absent: Value) -> Value:
        places = self._places(classes)
        if np.array_equal(places, np.arange(len(classes))):
            return columns
        sources = np.zeros(len(classes), np.int64)
        sources[places] = 1 + np.arange(len(places))
        return beside(absent, columns).take(sources)


def as_scores(raw: Value, width: int) -> Value:
    """For two classes, the second's lead alone."""
    return raw.take([1]) - raw.take([0]) if width == 2 else raw
