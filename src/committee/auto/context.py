"""What all the trials of one search share: the folds, the way to fit on them, and the loss."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numba.core import event
from sklearn.base import BaseEstimator

from committee.auto.compile_timer import COMPILER_LOCK_EVENT, CompileTimer
from committee.auto.folds import FoldFitter, FoldRequest, FoldResult, Shuffle, with_fewer_test_rows
from committee.auto.objective import Objective
from committee.core.splitters import Fold, check_folds_have_weight, tested_rows
from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.blend import (
    PROBABILITY_TEMPERATURE_PRECISION,
    log_probabilities,
    probability_floor,
)
from committee.ensembles.stacking.fold_layout import FoldLayout
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.parallel.budget import thread_budget
from committee.parallel.executor import Workload, open_executor
from committee.parallel.tasks import Executor

_MAX_CALIBRATION_SCORES = 50_000  # A sample of this size is enough to fit one parameter.
_LOG_EPSILON = 1e-12  # This is added to a probability, so that its logarithm is finite.


class SearchContext:
    """The data and folds of a search. With `refits`, each stage is also fitted on all rows.

    Predictions and losses have a value for each entry of `out_of_fold`: a row that a fold tests.
    `reshuffled` are other divisions of the same rows, on which a member may be trained again.
    """

    executor: Executor[FoldRequest, FoldResult]  # It works inside `with_executor`.

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[Fold],
        *,
        reshuffled: Sequence[Sequence[Fold]] = (),
        refits: bool,
        max_rows: int,
        objective: Objective,
        seed: int,
        n_threads: int,
    ) -> None:
        folds = with_fewer_test_rows(folds, data, seed)
        self.data = data
        self.folds = folds
        self.refits = refits
        self.objective = objective
        self.seed = seed
        self.n_threads = n_threads
        self.method = "predict" if data.task.is_regression else "predict_proba"
        self.out_of_fold = OutOfFold.without_members(folds, data)
        self.entry_folds = self.out_of_fold.splits()  # These index entries, and `folds` rows.
        self.fold_layout = FoldLayout.of(self.out_of_fold)
        self.counts = pooling.as_counts(self.out_of_fold.weight, len(self.out_of_fold.rows))
        check_folds_have_weight(folds, data.weight)
        self.shuffles = [
            Shuffle.of(each, data, refits=refits, max_rows=max_rows, seed=seed)
            for each in (folds, *filter(self._can_repeat, reshuffled))
        ]
        self.train_sets = self.shuffles[0].train_sets
        self.compile_timer = CompileTimer()  # It runs inside `with_executor`.

    def _can_repeat(self, folds: Sequence[Fold]) -> bool:
        """Whether these folds have the same entries as the first, and weight to learn from."""
        weight = self.data.weight_shares
        has_weight = all(weight[fold.train].any() for fold in folds)
        return has_weight and np.array_equal(np.sort(tested_rows(folds)), self.out_of_fold.rows)

    @contextmanager
    def with_executor(self) -> Iterator[None]:
        """`fit_each` works in this block. A cluster's workers keep the folds until it ends."""
        fitter = FoldFitter(
            self.shuffles, self.method, self.seed, needs_events=self.objective.loss == "poisson"
        )
        with (
            event.install_listener(COMPILER_LOCK_EVENT, self.compile_timer),
            open_executor(fitter.fit, self.n_threads, Workload.KERNELS) as self.executor,
        ):
            yield

    def fit_each(
        self, requests: Sequence[FoldRequest], check_time: Callable[[], None]
    ) -> Iterator[FoldResult]:
        """Run the fits in parallel. `check_time` may raise an error between them."""
        if not self.executor.is_remote:
            yield from self.executor.map(
                [request._replace(check_time=check_time) for request in requests]
            )
            return
        # Remote workers cannot read this process's clock.
        for request, result in zip(requests, self.executor.map(requests), strict=True):
            yield result
            if request is not requests[-1]:
                check_time()

    def entry_predictions(self, results: Sequence[FoldResult], shuffle: int) -> Floats:
        """The folds' predictions, in the order of the entries."""
        folds = self.shuffles[shuffle]
        tested = results[: len(folds.test_tables)]
        return np.vstack([result.fit.predicted for result in tested])[folds.entry_order]

    def predict_repeats(self, model: BaseEstimator) -> Floats:
        """The model's meta-features for the rows that stand for repeats, if there are any."""
        repeats = self.out_of_fold.repeats
        if repeats is None:
            return np.empty((0, 0))
        with thread_budget(self.n_threads):
            table = self.data.table.take(repeats.rows)
            return meta_features(model, self.method, table, self.data.task)

    def losses(self, predicted: Floats) -> Floats:
        """Each entry's loss. Predictions are calibrated first, as the blend will do."""
        target = self.out_of_fold.target
        if target.task.is_regression:
            loss = self.objective.value_loss
            y = target.values[:, 0]
            return loss.of_rows(loss.calibrate(predicted[:, 0], y, self.counts), y)
        floor = probability_floor(self.counts, target.n_outputs)
        scores = np.ascontiguousarray(log_probabilities(predicted, target.n_outputs, floor))
        sample = slice(None, None, 1 + scores.size // _MAX_CALIBRATION_SCORES)
        inverse_temperature = pooling.fit_inverse_temperature(
            np.ascontiguousarray(scores[:, sample]),
            target.values[sample],
            self.counts[sample],
            PROBABILITY_TEMPERATURE_PRECISION,
        )
        probabilities = pooling.softmax_by_class(inverse_temperature * scores)
        return -np.log(probabilities[target.values, np.arange(len(predicted))] + _LOG_EPSILON)
