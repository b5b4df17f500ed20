"""Cross-validate estimators on the same folds, and tell which differences are more than noise."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from committee.core.metrics import usual_scores
from committee.core.splitters import Fold
from committee.core.view import EnsembleView, HasMembers
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.voting import VotingClassifier, VotingRegressor
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.external.estimators import member_output

# Given an estimator's name and the estimator, it returns the context in which that is fitted.
FitMonitor = Callable[[str, BaseEstimator], AbstractContextManager[object]]

_T_QUANTILE = 0.975  # The t-test is two-sided, at the 5% level.


class TestedRows(NamedTuple):
    """What is kept of one fold, in order to score all folds together."""

    target: Target
    weight: Floats
    predicted: Floats | None


@dataclass
class CrossValidation:
    """One estimator's held-out results, with an entry for each fold."""

    name: str
    scores: list[dict[str, float]] = field(default_factory=list)
    predicted: list[Floats] = field(default_factory=list)  # They are kept only on request.
    seconds: float | None = None  # It is None for a member that was fitted inside its ensemble.
    tested: list[TestedRows] = field(default_factory=list)

    def add_fold(self, test: Dataset, predicted: Floats) -> None:
        """Score one fold's predictions."""
        self.scores.append(usual_scores(test.target, predicted, test.weight))
        weight = np.ones(test.n_rows) if test.weight is None else test.weight
        # With more classes every score is a mean over rows, and needs no predictions.
        is_needed = test.task.n_classes <= 2
        self.tested.append(TestedRows(test.target, weight, predicted if is_needed else None))

    @property
    def losses(self) -> Floats:
        """The first score of each fold, which is the loss that ranks models."""
        return np.array([next(iter(scores.values())) for scores in self.scores])

    def pooled_scores(self) -> dict[str, float]:
        """Each score over all held-out rows together. The first is the loss.

        A mean over folds would not do: the R2 or AUC of a few rows says little of the whole.
        """
        targets, weights, predictions = zip(*self.tested, strict=True)
        if predictions[0] is None:
            totals = [weight.sum() for weight in weights]
            return {
                name: float(np.average([fold[name] for fold in self.scores], weights=totals))
                for name in self.scores[0]
            }
        target = Target(np.concatenate([each.values for each in targets]), targets[0].task)
        return usual_scores(target, np.vstack(predictions), np.concatenate(weights))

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
    reusable = {name for each in estimators.values() for name, _ in _reusable_members(each)}
    predict = partial(member_output, task=data.task)
    for fold in folds:
        train = data.take(fold.train)
        test = data.take(fold.test)
        fits: dict[str, FoldFit] = {}
        for name, template in estimators.items():
            estimator, reused_seconds = _clone_with_fitted_members(template, estimators, fits)
            with monitor(name, estimator):
                fit = fit_fold(estimator, train, test.table, predict)
            result = results[name]
            result.seconds = (result.seconds or 0) + reused_seconds + fit.seconds
            result.add_fold(test, fit.predicted)
            if name in reusable:
                fits[name] = fit
            if name == inspect:
                result.predicted.append(fit.predicted)
                _score_members(fit.model, test, results)
    return results


def _reusable_members(estimator: BaseEstimator) -> list[tuple[str, BaseEstimator]]:
    """The members of an unfitted voting ensemble that it could take already fitted.

    One that learns its weights can take none, since its members must not have seen its own folds.
    """
    is_vote = isinstance(estimator, VotingClassifier | VotingRegressor)
    return estimator.estimators if is_vote and not isinstance(estimator.weights, str) else []


def _clone_with_fitted_members(
    template: BaseEstimator, estimators: Mapping[str, BaseEstimator], fits: Mapping[str, FoldFit]
) -> tuple[BaseEstimator, float]:
    """A clone that reuses members already fitted on this fold, and the seconds that those took."""
    estimator = clone(template)
    seconds = 0.0
    for name, member in _reusable_members(template):
        if name in fits and member is estimators[name]:
            estimator.set_params(**{name: FrozenEstimator(fits[name].model)})
            seconds += fits[name].seconds
    return estimator, seconds


def _score_members(
    model: BaseEstimator, test: Dataset, results: dict[str, CrossValidation]
) -> None:
    """Add this fold's scores of each named member, if the model has such members."""
    if not isinstance(model, HasMembers):
        return
    view = EnsembleView.of(model)
    if not view.has_named_members:
        return
    for name, member in zip(view.member_names(), view.members, strict=True):
        predicted = member_output(member, test.table, test.task)
        result = results.setdefault(f"member {name}", CrossValidation(f"member {name}"))
        result.add_fold(test, predicted)


def is_too_close(other: CrossValidation, best: CrossValidation, folds: Sequence[Fold]) -> bool:
    """Whether a paired t-test at the 5% level cannot tell their losses apart.

    Folds share training rows, so their losses vary too little; Nadeau and Bengio's correction
    widens the variance by the ratio of test rows to training rows.
    """
    n_folds = len(folds)
    if n_folds < 2:
        return True
    differences = other.losses - best.losses
    test_ratio = np.mean([len(fold.test) / len(fold.train) for fold in folds])
    standard_error = np.sqrt((1 / n_folds + test_ratio) * differences.var(ddof=1))
    return bool(abs(differences.mean()) <= stdtrit(n_folds - 1, _T_QUANTILE) * standard_error)
