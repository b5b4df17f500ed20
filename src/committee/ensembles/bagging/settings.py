"""How the members of a bagged ensemble are fitted, apart from the estimator that holds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from committee.core.contracts import Learner
from committee.data.dataset import Dataset
from committee.ensembles.bagging.draws import Draws, Sampling, Seeds, plan_draws
from committee.learners.dispatch import make_learner
from committee.learners.external.estimators import group_arguments
from committee.learners.external.learner import ExternalLearner


@dataclass(frozen=True, eq=False)
class BaggingSettings:
    """All that fitting and scoring members takes, in this process or on a cluster's worker."""

    template: BaseEstimator
    sampling: Sampling
    votes: bool  # Whether a member gives its predicted class in place of probabilities.
    oob_score: bool | Callable[..., float]
    n_jobs: int | None

    @property
    def oob_metric(self) -> Callable[..., float] | None:
        """The user's own metric. None stands for accuracy or R²."""
        return self.oob_score if callable(self.oob_score) else None

    def draws(self, data: Dataset, seeds: Seeds) -> Draws:
        """The rows and columns of one member for each seed."""
        return plan_draws(
            self.sampling,
            seeds,
            n_columns=data.table.schema.n_columns,
            target=data.target,
            weight=data.weight,
            groups=data.group_codes,
        )

    def learner(self, data: Dataset, routed_params: Mapping[str, object]) -> Learner:
        """`routed_params` are what the template has requested for its `fit`."""
        fit_params = {**group_arguments(self.template, data.groups), **routed_params}
        if fit_params:
            return ExternalLearner(self.template, data.table, self.n_jobs, fit_params)
        return make_learner(self.template, data.table, data.weight, self.n_jobs)
