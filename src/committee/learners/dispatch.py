"""Choose the learner for a member."""

from typing import TypeGuard

from sklearn.base import BaseEstimator

from committee.core.base import is_ours
from committee.core.contracts import Learner
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.learners.external.learner import ExternalLearner
from committee.learners.trees.base import EngineTree
from committee.parallel.budget import count_threads


def grows_in_engine(estimator: BaseEstimator) -> TypeGuard[EngineTree]:
    """Whether it is one of our trees. A user's subclass is not, since it may have its own `fit`."""
    return isinstance(estimator, EngineTree) and is_ours(estimator)


def make_learner(
    estimator: BaseEstimator, table: Table, weight: Floats | None, n_jobs: int | None
) -> Learner:
    """Our trees grow in the engine, from one binning; any other estimator is cloned and fitted.

    Rows whose `weight` is zero are left out of the binning.
    """
    if grows_in_engine(estimator):
        return estimator.make_learner(table, weight, count_threads(n_jobs))
    return ExternalLearner(estimator, table, n_jobs)
