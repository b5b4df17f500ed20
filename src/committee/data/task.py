"""The kind of thing that a model predicts."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from committee.data.types import Labels


@dataclass(frozen=True, eq=False)
class Task:
    """Classification among some classes, or regression.

    >>> task = Task.classification(np.array(["ash", "oak"]))
    >>> task.is_classification, task.n_classes, REGRESSION.is_classification
    (True, 2, False)
    """

    kind: Literal["classification", "regression"]
    classes: Labels  # They are sorted. Regression has none.

    @classmethod
    def classification(cls, classes: Labels) -> Self:
        return cls("classification", classes)

    @property
    def is_classification(self) -> bool:
        return self.kind == "classification"

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def n_classes(self) -> int:
        return len(self.classes)


REGRESSION = Task("regression", np.empty(0))
