"""Which member trains next: the one that promises the most gain for its cost, while time lasts."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numba.core import event

from committee.auto.selection import closing_cost, shares
from committee.auto.trials import SearchContext, Trial

_LEAST_GAIN = 5e-5  # of the loss, below which a stage is not worth its time
_NEW_FAMILY_GAIN = 0.06  # guessed high: which family suits a table cannot be told beforehand
_VARIANT_GAIN = 0.02  # for a family that has all the weight
_CAUTION = 1.25  # a stage may take this much longer than its estimate


class _OutOfTime(Exception):
    pass


class ComputeBudget:
    """Nominal seconds to spend. No clock is read, so a fit is the same on any machine."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    def affords(self, trial: Trial, n_members: int) -> bool:
        return trial.cost() <= self._left

    def spend(self, trial: Trial, n_members: int) -> None:
        self._left -= trial.cost()
        trial.advance()


class Deadline:
    """A moment by which the stages, and the blending that follows them, must be over."""

    def __init__(self, moment: float, bench: SearchContext) -> None:
        self._moment, self._bench = moment, bench
        self._paces: dict[str, float] = {}  # the clock's seconds for a nominal one, by member
        self._nominal, self._taken = 0.02, 0.02

    def affords(self, trial: Trial, n_members: int) -> bool:
        pace = self._paces.get(trial.entry.name, 1.5 * self._pace())
        return _CAUTION * pace * self._nominal_wait(trial) <= self._left(n_members)

    def spend(self, trial: Trial, n_members: int) -> None:
        """A stage that turns out too long is given up between folds, unless it is the first."""

        def check_time() -> None:
            if self._paces and self._left(n_members) < 0:
                raise _OutOfTime

        started, nominal = time.perf_counter(), self._nominal_wait(trial)
        compiling: list[float] = []  # or loading kernels, which says nothing of later stages
        with event.install_timer("numba:compiler_lock", compiling.append), suppress(_OutOfTime):
            trial.advance(check_time)
        compiling.append(self._bench.executor.warm_up_seconds)
        taken = max(time.perf_counter() - started - sum(compiling), 0)
        self._paces[trial.entry.name] = taken / nominal
        self._nominal, self._taken = self._nominal + nominal, self._taken + taken

    def _pace(self) -> float:
        return self._taken / self._nominal

    def _nominal_wait(self, trial: Trial) -> float:
        n_fits, n_threads = len(self._bench.trains), self._bench.executor.n_threads
        if n_fits == 1 and hasattr(trial.entry.estimator, "n_jobs"):
            return trial.cost() / min(n_threads, 4) ** 0.8
        return trial.cost() / n_fits * -(-n_fits // n_threads)

    def _left(self, n_members: int) -> float:
        reserve = max(self._pace(), 1) * closing_cost(self._bench, n_members + 1)
        return self._moment - time.perf_counter() - reserve


def search(
    trials: Sequence[Trial], bench: SearchContext, limit: ComputeBudget | Deadline
) -> Iterator[Trial]:
    """Advance a trial at a time, and yield it, until no stage that pays is left or affordable."""
    trial, begun = trials[0], list[Trial]()
    while True:
        limit.spend(trial, len(begun))
        yield trial
        begun = [each for each in trials if each.stages]
        weights = dict(zip(begun, shares([each.best for each in begun], bench), strict=True))
        gains = {each: _gain(each, weights) for each in trials if not each.is_finished}
        worthwhile = [
            each
            for each, gain in gains.items()
            if gain > _LEAST_GAIN and limit.affords(each, len(begun))
        ]
        if not worthwhile:
            return
        trial = max(worthwhile, key=lambda each: gains[each] / _outlay(each))


def _outlay(trial: Trial) -> float:
    """A member shows what it can do only from its second stage on."""
    return trial.cost() + (0 if trial.stages else trial.cost(1))


def _gain(trial: Trial, weights: dict[Trial, float]) -> float:
    """A guess at the share of the committee's loss that the trial's next stage removes."""
    leader = min(each.best.loss for each in weights)
    if leader <= 0:
        return 0.0
    kin = [weight for each, weight in weights.items() if each.entry.family == trial.entry.family]
    if not trial.stages:
        return _VARIANT_GAIN * (0.03 + sum(kin)) / np.sqrt(len(kin)) if kin else _NEW_FAMILY_GAIN
    loss = trial.stages[-1].loss
    if len(trial.stages) == 1:
        return _VARIANT_GAIN * (0.3 + sum(kin))
    fall = trial.stages[-2].loss - loss
    may_lead = loss - 1.5 * fall < 1.02 * leader
    return max(weights[trial], 0.2 if may_lead else 0.02) * min(fall / leader, 0.2) / 2
