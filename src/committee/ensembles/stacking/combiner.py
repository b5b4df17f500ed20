"""The rule of stacking: members' answers are the columns from which a fitted estimator predicts."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.meta_features import join_features, meta_features
from committee.learners.external.estimators import member_output
from committee.parallel.budget import thread_budget


@dataclass(frozen=True, eq=False)
class FittedCombiner:
    """A fitted estimator over the members' answers and, with `passthrough`, the table's columns."""

    estimator: Any
    methods: tuple[str, ...]  # one a member
    names: tuple[str, ...]  # one a column of answers
    classes: NDArray[Any] | None
    passthrough: bool

    def features(self, members: Any, table: Table, n_threads: int) -> Any:
        """What the estimator reads."""
        with thread_budget(n_threads):
            answers = [
                meta_features(member, method, table, self.classes)
                for member, method in zip(members, self.methods, strict=True)
            ]
        return join_features(answers, self.names, table.source if self.passthrough else None)

    def predict(self, members: Any, table: Table, n_threads: int) -> Floats:
        features = self.features(members, table, n_threads)
        with thread_budget(n_threads):
            return member_output(self.estimator, features, self.classes)
