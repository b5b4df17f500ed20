"""Train one member on all folds in step, so that their rows together say when to stop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from sklearn.base import clone

from committee.auto.portfolio import Entry
from committee.core.splitters import Fold, check_folds_have_weight, tested_rows
from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.fold_average import FoldAverageClassifier, FoldAverageRegressor
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.dense.inputs import sample_rows
from committee.parallel.executor import Workload, open_executor
from committee.parallel.tasks import Executor


class _Job(NamedTuple):
    fold: int
    learner: Any
    most_rows: int
    check_time: Callable[[], None] | None = None  # Called before the fit; it may raise an error.


_Fit = tuple[Any, FoldFit]  # the learner, to be continued


class SearchContext:
    """The folds that all members share. With `refits`, a last fit has all the rows and no test."""

    executor: Executor[_Job, _Fit]  # It exists inside `with_executor`.

    def __init__(
        self,
        rows: Dataset,
        folds: Sequence[Fold],
        *,
        refits: bool,
        most_rows: int,
        absolute_error: bool,
        seed: int,
        n_threads: int,
    ) -> None:
        self.rows, self.folds, self.refits, self.absolute_error = (
            rows,
            folds,
            refits,
            absolute_error,
        )
        self.seed, self.n_threads = seed, n_threads
        self.record = OutOfFold.of([], folds, rows)
        self.splits = self.record.splits()
        self.counts = pooling.as_counts(self.record.weight, len(self.record.rows))
        self.method = "predict" if rows.target.task.is_regression else "predict_proba"
        self._order = np.argsort(tested_rows(folds), kind="stable")
        self.tests = [rows.table.take(fold.test) for fold in folds]
        check_folds_have_weight(folds, rows.weight)
        trains = [fold.train for fold in folds] + [np.arange(rows.table.n_rows)] * refits
        if rows.weight is not None:
            trains = [train[rows.weight[train] > 0] for train in trains]
        # The folds have dealt with groups and times, and the members split no rows themselves.
        plain = replace(rows, groups=None, times=None)
        self.trains = [self.fewer(plain, most_rows, train) for train in trains]

    def __getstate__(self) -> dict[str, Any]:
        """What `_fit` needs on a worker."""
        return {name: getattr(self, name) for name in ("trains", "tests", "method", "seed")}

    @contextmanager
    def with_executor(self) -> Iterator[None]:
        """`fit_each` works in this block. A cluster's workers keep the folds until it ends."""
        with open_executor(self._fit, self.n_threads, Workload.KERNELS) as self.executor:
            try:
                yield
            finally:
                del self.executor  # It refers back to this object, which holds the table.

    def fit_each(self, jobs: Sequence[_Job], check_time: Callable[[], None]) -> Iterator[_Fit]:
        """Run the jobs side by side. `check_time` may raise an error between them."""
        if not self.executor.is_remote:
            yield from self.executor.map([job._replace(check_time=check_time) for job in jobs])
            return
        # Remote workers cannot read this process's clock.
        for job, result in zip(jobs, self.executor.map(jobs), strict=True):
            yield result
            if job is not jobs[-1]:
                check_time()

    def _fit(self, job: _Job) -> _Fit:
        if job.check_time is not None:
            job.check_time()
        train = self.fewer(self.trains[job.fold], job.most_rows)
        fit = fit_fold(
            job.learner,
            train,
            test=self.tests[job.fold] if job.fold < len(self.tests) else None,
            predict=lambda model, test: meta_features(model, self.method, test, train.task),
        )
        return job.learner, fit

    def fewer(self, rows: Dataset, most: int, among: Any = None) -> Dataset:
        """At most so many of the rows, or of those at the positions `among`."""
        if among is None and rows.table.n_rows <= most:
            return rows
        among = np.arange(rows.table.n_rows) if among is None else among
        rng = np.random.default_rng([self.seed, len(among), among[0]])
        return rows.take(among[sample_rows(len(among), most, rng)])

    def as_entries(self, answers: Sequence[Floats]) -> Floats:
        """The folds' answers, in the order of the record's entries."""
        return np.vstack(answers)[self._order]

    def losses(self, answers: Floats) -> Floats:
        """Each entry's loss. Probabilities are calibrated first, as the blend will do."""
        target, n_entries = self.record.target, len(answers)
        if target.task.is_regression:
            errors = (answers - target.values)[:, 0]
            return np.abs(errors) if self.absolute_error else np.square(errors)
        floor = 1 / (self.counts.sum() * target.n_outputs)
        scores = np.log(
            pooling.classes_by_rows(answers, target.n_outputs).clip(0) + floor, order="C"
        )
        some = slice(None, None, 1 + scores.size // 50_000)  # enough for one parameter
        sample = np.ascontiguousarray(scores[None, :, some]), target.values[some], self.counts[some]
        (sharpness,), _ = pooling.fit_softmax(*sample, np.ones(1), np.array([10.0]))
        shares = pooling.softmax_by_class(sharpness * scores)
        return -np.log(shares[target.values, np.arange(n_entries)] + 1e-12)


class Stage(NamedTuple):
    answers: Floats  # by entry
    losses: Floats  # by entry
    loss: float
    seconds: float  # summed over the folds


class Trial:
    """One member's stages so far. Only the models of the best and of the last are kept."""

    def __init__(self, entry: Entry, bench: SearchContext) -> None:
        self.entry, self._bench = entry, bench
        seeds = np.random.default_rng([bench.seed, crc32(entry.name.encode())])
        self._seeds = seeds.integers(2**31 - 1, size=len(bench.trains)).tolist()
        self.stages: list[Stage] = []
        self._learners: list[Any] = []
        self._best_models: list[Any] = []

    @property
    def best(self) -> Stage:
        return min(self.stages, key=lambda stage: stage.loss)

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    @property
    def is_finished(self) -> bool:
        is_worse = bool(self.stages) and self.best is not self.stages[-1]
        return is_worse or len(self.stages) == len(self.entry.values)

    def cost(self, ahead: int = 0) -> float:
        """The nominal seconds of the next stage, or of a later one, on all folds."""
        stage = min(len(self.stages) + ahead, len(self.entry.values) - 1)
        return sum(self.entry.cost(stage, train.table.n_rows) for train in self._bench.trains)

    def advance(self, check_time: Callable[[], None] = lambda: None) -> None:
        """Train the next stage. If that is interrupted, the trial stays as it was."""
        bench, jobs = self._bench, [*map(self._next_job, range(len(self._seeds)))]
        learners, results = zip(*bench.fit_each(jobs, check_time), strict=True)
        answers = bench.as_entries([each.predicted for each in results[: len(bench.tests)]])
        losses, seconds = bench.losses(answers), sum(each.seconds for each in results)
        stage = Stage(answers, losses, float(np.average(losses, weights=bench.counts)), seconds)
        is_best = not self.stages or stage.loss < self.best.loss
        models = [each.model for each in results] if is_best else self._best_models
        self.stages, self._learners, self._best_models = [*self.stages, stage], [*learners], models

    def _next_job(self, index: int) -> _Job:
        entry = self.entry
        if self._learners:
            learner = copy(self._learners[index])  # a warm start leaves the earlier model as it is
        else:
            learner = clone(entry.estimator)
            learner.random_state, learner.warm_start = self._seeds[index], True
        setattr(learner, entry.parameter, entry.values[len(self.stages)])
        return _Job(index, learner, entry.most_rows)

    def best_for(self, entries: Any) -> Stage:
        """The stage that these entries alone would choose."""
        counts = self._bench.counts[entries]
        return min(self.stages, key=lambda stage: counts @ stage.losses[entries])

    def template(self) -> Any:
        """An unfitted estimator with the best stage's settings."""
        value = self.entry.values[int(np.argmin([stage.loss for stage in self.stages]))]
        return clone(self.entry.estimator).set_params(**{self.entry.parameter: value})

    def model(self) -> Any:
        """The best stage: the mean of its fold models, or the one that had all rows."""
        table, target = self._bench.rows.table, self._bench.rows.target
        models = self._best_models[-1:] if self._bench.refits else self._best_models
        average = FoldAverageRegressor if target.task.is_regression else FoldAverageClassifier
        return models[0] if len(models) == 1 else average.of(models, table, target)
