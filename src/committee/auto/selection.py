"""Choose the members that add something, and score that choice on rows that had no say in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from committee.auto.trials import SearchContext, Stage, Trial
from committee.core.metrics import METRICS
from committee.core.splitters import Fold
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.threads import map_in_order
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.blend import BlendClassifier, BlendRegressor
from committee.ensembles.stacking.meta_features import as_outputs, meta_features
from committee.ensembles.stacking.stacking import StackingClassifier, StackingRegressor

COMMITTEE = "(committee)"
_MANY_CELLS = 10_000
_LEAST_SHARE = 0.02  # of the blend; below one over the size of the portfolio


class HeldOutFold(NamedTuple):
    """What a committee that was chosen without one fold's test rows says of them."""

    train: Indices
    test: Indices
    predicted: Floats  # probabilities by class, or one column of values


class Outcome(NamedTuple):
    stack: Any
    board: dict[str, list[Any]]  # by column
    held_out: tuple[HeldOutFold, ...]


def shares(stages: Sequence[Stage], bench: SearchContext) -> Floats:
    """Each member's weight in a plain mean: a quick stand-in for the blend."""
    target, counts = bench.record.target, bench.counts
    if target.task.is_classification:
        return pooling.mixture_weights(np.exp([-stage.losses for stage in stages]), counts)
    errors = np.hstack([stage.answers for stage in stages]) - target.values
    if bench.absolute_error:
        counts = counts * _towards_median(errors.mean(axis=1))
    return pooling.least_squares_weights(errors, counts)


def _towards_median(errors: Floats) -> Floats:
    """Weights under which squared errors near these add up as absolute ones do."""
    sizes = np.abs(errors)
    weights = 1 / np.maximum(sizes, 0.2 * np.median(sizes) or sizes.mean() or 1)
    return weights / weights.mean()


def closing_cost(bench: SearchContext, n_members: int) -> float:
    """The nominal seconds that `select_ensemble` takes."""
    n_parts = 2 if _cells(bench) > _MANY_CELLS else 1 + len(bench.splits)
    one_blend = (n_members + 4) * (5e-4 + _cells(bench) * 1.3e-7)
    return 0.01 + one_blend * n_parts / min(bench.n_threads, 1.3)


def _cells(bench: SearchContext) -> float:
    target = bench.record.target
    by_row = 0.2 + bench.absolute_error if target.task.is_regression else 1 + target.n_outputs
    return len(target.values) * by_row


def _selection_folds(bench: SearchContext) -> list[tuple[Indices, list[Fold]]]:
    """Entries to choose a committee on, each with the folds whose tests they leave out.

    Where rows are many, half of them choose as well as all, so two choices serve all the folds.
    """
    splits, middle = bench.splits, len(bench.splits) // 2
    if _cells(bench) > _MANY_CELLS and middle:
        halves = splits[:middle], splits[middle:]
        shared = [reduce(np.intersect1d, (split.train for split in half)) for half in halves]
        if all(map(len, shared)):
            return [*zip(shared, halves, strict=True)]
    return [(split.train, [split]) for split in splits]


class _Candidate(NamedTuple):
    """Some of the members, and their blend."""

    stages: Sequence[Stage]  # of all members
    kept: list[int]
    blend: Any

    @classmethod
    def of(
        cls, stages: Sequence[Stage], kept: list[int], bench: SearchContext, entries: Indices
    ) -> "_Candidate":
        target, counts = bench.record.target.take(entries), bench.counts[entries]
        kind = BlendRegressor if target.task.is_regression else BlendClassifier
        team = cls(stages, kept, kind((bench.method,) * len(kept)))
        features = team.features(entries)
        team.blend.fit(features, target, counts)
        for _ in range(5 * bench.absolute_error):
            errors = team.blend.predict(features) - target.values[:, 0]
            team.blend.fit(features, target, counts * _towards_median(errors))
        return team

    def features(self, entries: Indices) -> Floats:
        return np.hstack([self.stages[index].answers[entries] for index in self.kept])

    def answers(self, bench: SearchContext, entries: Indices) -> Floats:
        return meta_features(
            self.blend, bench.method, self.features(entries), bench.record.target.task
        )


def _choose(
    trials: Sequence[Trial], bench: SearchContext, metric: str, entries: Indices | None
) -> _Candidate:
    """The stages, members and blend that these entries speak for. None means all."""
    stages = [each.best if entries is None else each.best_for(entries) for each in trials]
    entries = np.flatnonzero(bench.record.counted()) if entries is None else entries
    team = _Candidate.of(stages, list(range(len(stages))), bench, entries)
    if len(kept := np.flatnonzero(team.blend.weights_ >= _LEAST_SHARE)) < len(stages):
        team = _Candidate.of(stages, kept.tolist(), bench, entries)
    if not METRICS[metric].greater_is_better:  # the blend itself minimises a loss
        return team

    def merit(answers: Floats) -> float:
        return _score(metric, answers, bench, entries)

    best = np.argsort([-merit(stage.answers[entries]) for stage in stages], kind="stable")
    rival = _Candidate.of(stages, sorted(best[:3].tolist()), bench, entries)
    return max(team, rival, key=lambda each: merit(each.answers(bench, entries)))


def _score(metric: str, answers: Floats, bench: SearchContext, entries: Indices) -> float:
    target = bench.record.target.take(entries)
    predicted = as_outputs(answers, bench.method, target.task)
    return METRICS[metric].evaluate(target, predicted, bench.counts[entries])


def select_ensemble(trials: Sequence[Trial], bench: SearchContext, metric: str) -> Outcome:
    """The stack of the members worth keeping, and every member's scores beside the stack's."""
    teachers = _selection_folds(bench)
    parts = [None, *(entries for entries, _ in teachers)]
    team, *others = map_in_order(partial(_choose, trials, bench, metric), parts, bench.n_threads)
    tests = [split.test for split in bench.splits]
    said = [  # by fold, then by member, with the committee last
        [*(stage.answers[test] for stage in each.stages), each.answers(bench, test)]
        for each, (_, splits) in zip(others, teachers, strict=True)
        for _, test in splits
    ]
    scores = [
        _score(metric, np.vstack(own), bench, np.concatenate(tests))
        for own in zip(*said, strict=True)
    ]
    weights = np.zeros(len(trials))
    weights[team.kept] = team.blend.weights_
    board: dict[str, list[Any]] = {
        "member": [*(trial.entry.name for trial in trials), COMMITTEE],
        metric: scores or [np.nan] * (len(trials) + 1),  # too few rows to score a blend on
        "weight": [*weights.tolist(), 1.0],
        "seconds": [*(trial.seconds for trial in trials), sum(trial.seconds for trial in trials)],
    }
    stack = _stack([trials[index] for index in team.kept], team.blend, bench)
    return Outcome(stack, board, _held_out([each[-1] for each in said], bench))


def _stack(kept: list[Trial], blend: Any, bench: SearchContext) -> Any:
    answers, seconds = tuple(each.best.answers for each in kept), [each.seconds for each in kept]
    record = replace(bench.record, answers=answers, seconds=np.array(seconds))
    kind = StackingRegressor if record.target.task.is_regression else StackingClassifier
    stack = kind([(each.entry.name, each.template()) for each in kept], refit=bench.refits)
    return stack._adopt([each.model() for each in kept], blend, record, bench.rows.table)


def _held_out(said: list[Floats], bench: SearchContext) -> tuple[HeldOutFold, ...]:
    record, pairs = bench.record, [*zip(bench.splits, said, strict=True)]
    if len(bench.folds) == 1 and pairs:  # the blend's folds divide the holdout
        tested = np.concatenate([split.test for split in bench.splits])
        pairs = [(Fold(tested, tested), np.vstack(said))]
    folds = (bench.folds[record.fold_of[split.test[0]] % len(bench.folds)] for split, _ in pairs)
    return tuple(
        HeldOutFold(
            fold.train,
            record.rows[split.test],
            as_outputs(answers, bench.method, record.target.task),
        )
        for fold, (split, answers) in zip(folds, pairs, strict=True)
    )


def as_frame(board: dict[str, list[Any]]) -> pd.DataFrame:
    """The committee, then its members by weight."""
    frame = pd.DataFrame(board).set_index("member")
    return frame.iloc[::-1].sort_values("weight", ascending=False, kind="stable")
