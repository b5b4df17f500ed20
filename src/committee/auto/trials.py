"""Train one candidate on all folds in step, so that their test rows together say when to stop."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple
from zlib import crc32

import numpy as np
from sklearn.base import BaseEstimator, clone

from committee.auto.candidate import Candidate
from committee.auto.context import FoldRequest, SearchContext
from committee.core.parameters import draw_seeds
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.fold_average import average_fold_models
from committee.learners.external.estimators import seeded_clone


class OutOfTime(Exception):
    """The `check_time` of `Trial.advance` raises this to give up a stage."""


class Stage(NamedTuple):
    """The out-of-fold results of a candidate at one value of its parameter."""

    predicted: Floats  # These are its meta-features for each entry.
    on_repeats: Floats  # These are its meta-features for the rows of `OutOfFold.repeats`.
    losses: Floats  # There is one for each entry.
    loss: float
    seconds: float  # They are summed over the folds.


class Trial:
    """One candidate's stages so far. Only the models of the best and of the last are kept."""

    def __init__(self, candidate: Candidate, context: SearchContext) -> None:
        self.candidate = candidate
        self.stages: list[Stage] = []
        self._context = context
        rng = np.random.default_rng([context.seed, crc32(candidate.name.encode())])
        self._seeds = draw_seeds(rng, len(context.train_sets)).tolist()
        self._last_estimators: list[BaseEstimator] = []
        self._best_models: list[BaseEstimator] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.stages)

    @property
    def is_finished(self) -> bool:
        """Whether its last stage failed to lower the loss, or it has no stage left."""
        has_stalled = self.has_begun and self.best is not self.stages[-1]
        return has_stalled or len(self.stages) == self.candidate.n_stages

    @property
    def best(self) -> Stage:
        return min(self.stages, key=lambda stage: stage.loss)

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    def best_on(self, entries: Indices) -> Stage:
        """The stage with the lowest loss on these entries alone."""
        counts = self._context.counts[entries]
        return min(self.stages, key=lambda stage: counts @ stage.losses[entries])

    def cost(self, ahead: int = 0) -> float:
        """The nominal seconds of the next stage, or of a later one, on all folds."""
        stage = min(len(self.stages) + ahead, self.candidate.n_stages - 1)
        return sum(self.candidate.cost(stage, train.n_rows) for train in self._context.train_sets)

    def model_bytes(self, stage: int) -> float:
        """About how much memory the models of all folds take after a stage."""
        return sum(
            self.candidate.n_bytes(stage, train.n_rows) for train in self._context.train_sets
        )

    def advance(self, check_time: Callable[[], None] = lambda: None) -> None:
        """Train the next stage. If that is interrupted, the trial stays as it was."""
        try:
            self._advance(check_time)
        except OutOfTime:
            raise
        except Exception as error:
            if not self.candidate.is_extra:
                raise
            raise ValueError(
                f"The extra member {self.candidate.name!r} failed with {type(error).__name__}: "
                f"{error}"
            ) from error

    def _advance(self, check_time: Callable[[], None]) -> None:
        context = self._context
        requests = [self._next_request(fold) for fold in range(len(context.train_sets))]
        results = list(context.fit_each(requests, check_time))
        predicted = context.entry_predictions(results)
        if self.candidate.is_extra and not np.isfinite(predicted).all():
            raise ValueError("It predicts NaN or infinity.")
        losses = context.losses(predicted)
        stage = Stage(
            predicted=predicted,
            on_repeats=context.predict_repeats(results[-1].fit.model),
            losses=losses,
            loss=float(np.average(losses, weights=context.counts)),
            seconds=sum(result.fit.seconds for result in results),
        )
        is_best = not self.has_begun or stage.loss < self.best.loss
        best_models = [result.fit.model for result in results] if is_best else self._best_models
        estimators = [result.estimator for result in results]
        # No call comes between these three, so Ctrl-C cannot leave the trial half updated.
        self.stages = [*self.stages, stage]
        self._last_estimators = estimators
        self._best_models = best_models

    def drop_last_models(self) -> None:
        """Keep only the best stage's models. The trial cannot advance after this."""
        self._last_estimators = []

    def _next_request(self, fold: int) -> FoldRequest:
        candidate = self.candidate
        if candidate.parameter is None:
            estimator = seeded_clone(candidate.estimator, self._seeds[fold], keep_seeds=True)
            return FoldRequest(fold, estimator, candidate.max_rows, may_split_rows=True)
        if self.has_begun:
            # A warm start of a shallow copy leaves the earlier model as it is.
            estimator = copy(self._last_estimators[fold])
        else:
            estimator = clone(candidate.estimator)
            estimator.random_state = self._seeds[fold]
            estimator.warm_start = True
        setattr(estimator, candidate.parameter, candidate.values[len(self.stages)])
        return FoldRequest(fold, estimator, candidate.max_rows)

    def template(self) -> BaseEstimator:
        """An unfitted estimator with the best stage's settings."""
        if self.candidate.parameter is None:
            return clone(self.candidate.estimator)
        value = self.candidate.values[int(np.argmin([stage.loss for stage in self.stages]))]
        return clone(self.candidate.estimator).set_params(**{self.candidate.parameter: value})

    def model(self) -> BaseEstimator:
        """The best stage's model of all rows if there is one, or the mean of its fold models."""
        if self._context.refits:
            return self._best_models[-1]
        return average_fold_models(self._best_models, self._context.data)
