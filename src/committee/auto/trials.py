"""Train one candidate on all folds in step, so that their test rows together say when to stop."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, Protocol
from zlib import crc32

import numpy as np
from sklearn.base import BaseEstimator, clone

from committee.auto.candidate import Candidate
from committee.auto.context import SearchContext
from committee.auto.folds import FoldRequest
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


class Step(Protocol):
    """Work that a budget can pay for: a trial's next stage, or its repetition on other folds."""

    @property
    def candidate(self) -> Candidate: ...

    def cost(self) -> float:
        """Its nominal seconds."""

    def advance(self, check_time: Callable[[], None]) -> None:
        """Do the work. If that is interrupted, nothing has changed."""


class Trial:
    """One candidate's stages so far. Only the models of the best and of the last are kept.

    `repetitions` are trials of the same candidate on other shuffles of the folds. The member that
    is blended is the mean of them all, each at its own best stage.
    """

    def __init__(self, candidate: Candidate, context: SearchContext, shuffle: int = 0) -> None:
        self.candidate = candidate
        self.stages: list[Stage] = []
        self.repetitions: list[Trial] = []
        self._context = context
        self._shuffle = shuffle
        self._train_sets = context.shuffles[shuffle].train_sets
        rng = np.random.default_rng([context.seed, crc32(candidate.name.encode())])
        n_fits = len(self._train_sets)
        self._seeds = draw_seeds(rng, (shuffle + 1) * n_fits)[-n_fits:].tolist()
        self._mean_of_shuffles: Stage | None = None
        self._costs: dict[int, float] = {}  # They go by stage.
        self._last_estimators: list[BaseEstimator] = []
        self._best_models: list[BaseEstimator] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.stages)

    @property
    def is_finished(self) -> bool:
        """Whether its last stage failed to lower the loss, it has no stage left or is repeated."""
        has_stalled = self.has_begun and self.best is not self.stages[-1]
        return has_stalled or len(self.stages) == self.candidate.n_stages or self.n_shuffles > 1

    @property
    def best(self) -> Stage:
        return min(self.stages, key=lambda stage: stage.loss)

    @property
    def n_shuffles(self) -> int:
        return 1 + len(self.repetitions)

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for each in (self, *self.repetitions) for stage in each.stages)

    @property
    def result(self) -> Stage:
        """The results of the member: the best stage, averaged over the shuffles."""
        return self._mean_of_shuffles or self.best

    def result_on(self, entries: Indices) -> Stage:
        """As `result`, but with the stages that have the lowest loss on these entries alone."""
        counts = self._context.counts[entries]
        return self._mean(
            [
                min(each.stages, key=lambda stage: counts @ stage.losses[entries])
                for each in (self, *self.repetitions)
            ]
        )

    def _mean(self, stages: Sequence[Stage]) -> Stage:
        if len(stages) == 1:
            return stages[0]
        return self._stage(
            predicted=np.mean([stage.predicted for stage in stages], axis=0),
            on_repeats=np.mean([stage.on_repeats for stage in stages], axis=0),
            seconds=sum(stage.seconds for stage in stages),
        )

    def _stage(self, predicted: Floats, on_repeats: Floats, seconds: float) -> Stage:
        losses = self._context.losses(predicted)
        loss = float(np.average(losses, weights=self._context.counts))
        return Stage(predicted, on_repeats, losses, loss, seconds)

    def cost(self, ahead: int = 0) -> float:
        """The nominal seconds of the next stage, or of a later one, on all folds."""
        return self._stage_cost(min(len(self.stages) + ahead, self.candidate.n_stages - 1))

    def cost_of_stages(self, n_stages: int) -> float:
        """The nominal seconds of its first stages together."""
        return sum(map(self._stage_cost, range(min(n_stages, self.candidate.n_stages))))

    def _stage_cost(self, stage: int) -> float:
        if stage not in self._costs:
            costs = (self.candidate.cost(stage, train.n_rows) for train in self._train_sets)
            self._costs[stage] = sum(costs)
        return self._costs[stage]

    def model_bytes(self, stage: int) -> float:
        """About how much memory the models of all folds take after a stage."""
        return len(self._train_sets) * self.candidate.n_bytes(stage, self._train_sets[-1].n_rows)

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
        requests = [self._next_request(fold) for fold in range(len(self._train_sets))]
        results = list(context.fit_each(requests, check_time))
        predicted = context.entry_predictions(results, self._shuffle)
        if self.candidate.is_extra and not np.isfinite(predicted).all():
            raise ValueError("It predicts NaN or infinity.")
        stage = self._stage(
            predicted=predicted,
            on_repeats=context.predict_repeats(results[-1].fit.model),
            seconds=sum(result.fit.seconds for result in results),
        )
        is_best = not self.has_begun or stage.loss < self.best.loss
        best_models = [result.fit.model for result in results] if is_best else self._best_models
        estimators = [result.estimator for result in results]
        # No call comes between these three, so Ctrl-C cannot leave the trial half updated.
        self.stages = [*self.stages, stage]
        self._last_estimators = estimators
        self._best_models = best_models

    def repeat(self, check_time: Callable[[], None] = lambda: None) -> None:
        """Train as many stages on the next shuffle, or fewer if they stall. It is then final."""
        repetition = Trial(self.candidate, self._context, self.n_shuffles)
        while len(repetition.stages) < len(self.stages) and not repetition.is_finished:
            repetition.advance(check_time)
        repetition.drop_last_models()
        repetitions = [*self.repetitions, repetition]
        mean = self._mean([each.best for each in (self, *repetitions)])
        # No call comes between these two, so Ctrl-C cannot leave the trial half updated.
        self.repetitions = repetitions
        self._mean_of_shuffles = mean
        self.drop_last_models()

    def drop_last_models(self) -> None:
        """Keep only the best stage's models. The trial cannot advance after this."""
        self._last_estimators = []

    def _next_request(self, fold: int) -> FoldRequest:
        candidate = self.candidate
        if candidate.parameter is None:
            estimator = seeded_clone(candidate.estimator, self._seeds[fold], keep_seeds=True)
            return FoldRequest(
                self._shuffle, fold, estimator, candidate.max_rows, may_split_rows=True
            )
        if self.has_begun:
            # A warm start of a shallow copy leaves the earlier model as it is.
            estimator = copy(self._last_estimators[fold])
        else:
            estimator = clone(candidate.estimator)
            estimator.random_state = self._seeds[fold]
            estimator.warm_start = True
        setattr(estimator, candidate.parameter, candidate.values[len(self.stages)])
        return FoldRequest(
            self._shuffle,
            fold,
            estimator,
            candidate.max_rows,
            may_split_rows=candidate.may_split_rows,
        )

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
        models = [model for each in (self, *self.repetitions) for model in each._best_models]
        return average_fold_models(models, self._context.data)


class Repetition(NamedTuple):
    """The step that trains a trial again, on the next shuffle of the folds."""

    trial: Trial

    @property
    def candidate(self) -> Candidate:
        return self.trial.candidate

    def cost(self) -> float:
        return self.trial.cost_of_stages(len(self.trial.stages))

    def advance(self, check_time: Callable[[], None]) -> None:
        self.trial.repeat(check_time)
