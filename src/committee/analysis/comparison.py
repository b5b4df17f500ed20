"""Try estimators on the same folds, and say which differences are more than noise."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from committee.analysis.problem import Fold, Problem
from committee.core.metrics import predictions, score
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.voting import VotingClassifier, VotingRegressor

Fit = Callable[[str, Problem, Any], Any]  # from a name, rows and an estimator to the fitted one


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
    estimators: Mapping[str, Any],
    problem: Problem,
    folds: Sequence[Fold],
    fit: Fit = lambda _, rows, estimator: rows.fit(estimator),
    inspect: str | None = None,
) -> dict[str, CrossValidation]:
    """A trial of each estimator.

    The one named by `inspect` keeps its predictions, and its named members get trials too.
    """
    trials = {name: CrossValidation(name, seconds=0.0) for name in estimators}
    for train_rows, test_rows in folds:
        train, test = problem.take(train_rows), problem.take(test_rows)
        done: dict[str, tuple[Any, float]] = {}
        for name, template in estimators.items():
            estimator, seconds = _reusing_members(template, estimators, done)
            if problem.classes is not None and not np.ptp(train.y):  # some refuse a single class
                estimator = DummyClassifier()
            started = time.perf_counter()
            model = fit(name, train, estimator)
            predicted = predictions(model, test.X, problem.classes)
            seconds += time.perf_counter() - started
            trials[name].seconds = (trials[name].seconds or 0) + seconds
            trials[name].scores.append(score(test.y, predicted, test.weight))
            if any(name in dict(_voters(each)) for each in estimators.values()):
                done[name] = model, seconds
            if name == inspect:
                trials[name].predicted.append(predicted)
                _try_members(model, test, trials)
    return trials


def _voters(estimator: Any) -> list[tuple[str, Any]]:
    is_vote = isinstance(estimator, VotingClassifier | VotingRegressor)
    return estimator.estimators if is_vote else []


def _reusing_members(
    template: Any, estimators: Mapping[str, Any], done: Mapping[str, tuple[Any, float]]
) -> tuple[Any, float]:
    """A clone, and the seconds already spent: a vote takes members that this fold has fitted."""
    estimator, seconds = clone(template), 0.0
    for name, member in _voters(template):
        is_learned = isinstance(template.weights, str)  # from folds that the members must not see
        if name in done and member is estimators[name] and not is_learned:
            estimator.set_params(**{name: FrozenEstimator(done[name][0])})
            seconds += done[name][1]
    return estimator, seconds


def _try_members(model: Any, test: Problem, trials: dict[str, CrossValidation]) -> None:
    for name, member in getattr(model, "named_estimators_", {}).items():
        if hasattr(member, "predict"):
            trial = trials.setdefault(f"member {name}", CrossValidation(f"member {name}"))
            trial.scores.append(
                score(test.y, predictions(member, test.X, test.classes), test.weight)
            )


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
