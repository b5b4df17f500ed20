"""Try estimators on the same folds, and say which differences are more than noise."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from committee.core.metrics import usual_scores
from committee.core.splitters import Fold
from committee.core.view import EnsembleView, HasMembers
from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.voting import VotingClassifier, VotingRegressor
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.external.estimators import member_output

# Given an estimator's name and the estimator, it returns the context in which that is fitted.
FitMonitor = Callable[[str, BaseEstimator], AbstractContextManager[object]]


@dataclass
class CrossValidation:
    """One estimator's held-out results, an entry a fold."""

    name: str
    scores: list[dict[str, float]] = field(default_factory=list)
    predicted: list[Floats] = field(default_factory=list)  # kept only on request
    seconds: float | None = None  # None for a member, which was fitted inside its ensemble

    @property
    def losses(self) -> Floats:
        return np.array([next(iter(scores.values())) for scores in self.scores])

    def means(self) -> dict[str, float]:
        return pd.DataFrame(self.scores).mean().to_dict()

    def spread(self) -> float:
        """The standard deviation of the loss between folds."""
        return float(pd.Series(self.losses).std())


def cross_validate(
    estimators: Mapping[str, BaseEstimator],
    data: Dataset,
    folds: Sequence[Fold],
    monitor: FitMonitor = lambda name, estimator: nullcontext(),
    inspect: str | None = None,
) -> dict[str, CrossValidation]:
    """The results of each estimator.

    The one named by `inspect` keeps its predictions, and its named members are scored too.
    """
    results = {name: CrossValidation(name, seconds=0.0) for name in estimators}
    voters = {name for estimator in estimators.values() for name, _ in _voters(estimator)}
    predict = partial(member_output, task=data.task)
    for fold in folds:
        train, test = data.take(fold.train), data.take(fold.test)
        done: dict[str, FoldFit] = {}
        for name, template in estimators.items():
            estimator, seconds_before = _reusing_members(template, estimators, done)
            with monitor(name, estimator):
                fit = fit_fold(estimator, train, test.table, predict)
            result = results[name]
            result.seconds = (result.seconds or 0) + seconds_before + fit.seconds
            result.scores.append(usual_scores(test.target, fit.predicted, test.weight))
            if name in voters:
                done[name] = fit
            if name == inspect:
                result.predicted.append(fit.predicted)
                _score_members(fit.model, test, results)
    return results


def _voters(estimator: BaseEstimator) -> list[tuple[str, BaseEstimator]]:
    """The members that an unfitted vote could take ready fitted.

    One that learns its weights can take none, since its members must not have seen its own folds.
    """
    is_vote = isinstance(estimator, VotingClassifier | VotingRegressor)
    return estimator.estimators if is_vote and not isinstance(estimator.weights, str) else []


def _reusing_members(
    template: BaseEstimator, estimators: Mapping[str, BaseEstimator], done: Mapping[str, FoldFit]
) -> tuple[BaseEstimator, float]:
    """A clone, and the seconds already spent: a vote takes members that this fold has fitted."""
    estimator = clone(template)
    seconds = 0.0
    for name, member in _voters(template):
        if name in done and member is estimators[name]:
            estimator.set_params(**{name: FrozenEstimator(done[name].model)})
            seconds += done[name].seconds
    return estimator, seconds


def _score_members(
    model: BaseEstimator, test: Dataset, results: dict[str, CrossValidation]
) -> None:
    if not isinstance(model, HasMembers) or not (view := EnsembleView.of(model)).has_named_members:
        return
    for name, member in zip(view.member_names(), view.members, strict=True):
        predicted = member_output(member, test.table, test.task)
        result = results.setdefault(f"member {name}", CrossValidation(f"member {name}"))
        result.scores.append(usual_scores(test.target, predicted, test.weight))


def is_too_close(trial: CrossValidation, best: CrossValidation, folds: Sequence[Fold]) -> bool:
    """Whether a paired t-test at the 5% level cannot tell their losses apart.

    Folds share training rows, so their losses vary too little; Nadeau and Bengio's correction
    widens the variance by the ratio of test rows to training rows.
    """
    gaps, n_folds = trial.losses - best.losses, len(folds)
    if n_folds < 2:
        return True
    overlap = np.mean([len(test) / len(train) for train, test in folds])
    error = np.sqrt((1 / n_folds + overlap) * gaps.var(ddof=1))
    return bool(abs(gaps.mean()) <= stdtrit(n_folds - 1, 0.975) * error)
