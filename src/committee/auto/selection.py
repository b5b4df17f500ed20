"""Choose the members that add something, and score that choice on rows that took no part in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from committee.auto.context import SearchContext
from committee.auto.leaderboard import LeaderboardColumns, leaderboard_columns
from committee.auto.threshold import N_THRESHOLDS, with_best_threshold
from committee.auto.trials import Stage, Trial
from committee.core.metrics import PointwiseLoss
from committee.core.splitters import Fold, tested_rows
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.threads import map_in_order
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.blend import Blend, BlendClassifier
from committee.ensembles.stacking.fold_layout import (
    is_outdated_by_refit,
    is_surely_positive,
)
from committee.ensembles.stacking.meta_features import as_outputs, meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.stacking import StackedEnsemble, assemble_stack

# A member with less of the blend's weight is dropped, unless it has an equal share of so many.
_MIN_WEIGHT = 0.02
# Under a metric that is not a loss, a blend of this many best members competes with the usual one.
_N_TOP_MEMBERS = 3
# Beyond this `_blending_size`, half of the entries choose as well as all.
_LARGE_BLENDING_SIZE = 10_000
# The search weighs its members after every step, so that must be quick rather than precise.
_MAX_ENTRIES_FOR_QUICK_WEIGHTS = 30_000
_QUICK_WEIGHTS_TOLERANCE = 0.01  # This is a share of the mean weight.
_N_SCORES_OF_BLENDS = 10  # A choice by a metric scores its blends about this many times.
_BLENDS_WITH_REPEATS = 3  # Where rows repeat, about this many blends are fitted in place of one.
_COST_OF_POOLING_PROBABILITIES = 1.8  # It is relative to the cost of blending values.


class HeldOutFold(NamedTuple):
    """The predictions of one fold's test rows, by a committee that was chosen without them."""

    train: Indices
    test: Indices
    predicted: Floats  # These are probabilities by class, or one column of values.


class Selection(NamedTuple):
    stack: StackedEnsemble
    leaderboard: LeaderboardColumns
    held_out: tuple[HeldOutFold, ...]


def select_ensemble(trials: Sequence[Trial], context: SearchContext) -> Selection:
    """The stack of the members worth keeping, and every member's scores beside the stack's.

    The choice is made on all entries. For the scores it is made again without each fold.
    """
    selection_folds = _selection_folds(context)
    entry_sets = [None, *(fold.entries for fold in selection_folds)]
    choose = partial(_choose, trials, context)
    final, *held_out_choices = map_in_order(choose, entry_sets, context.n_threads)

    # This goes by fold and then by member, with the committee last.
    predictions = [
        [
            *(stage.predicted[fold.test] for stage in choice.stages),
            choice.predict(context, fold.test),
        ]
        for choice, selection_fold in zip(held_out_choices, selection_folds, strict=True)
        for fold in selection_fold.scored_folds
    ]
    if predictions:
        tested = tested_rows(context.entry_folds)
        scores = [
            _score(np.vstack(by_fold), context, tested)
            for by_fold in zip(*predictions, strict=True)
        ]
        held_out = _held_out_folds([by_member[-1] for by_member in predictions], context)
    else:  # There are too few rows to score a blend on.
        scores = [np.nan] * (len(trials) + 1)
        held_out = ()

    weights = np.zeros(len(trials))
    weights[final.kept] = final.blend.weights_
    return Selection(
        stack=_stack_of([trials[index] for index in final.kept], final.blend, context),
        leaderboard=leaderboard_columns(
            trials, metric=context.objective.name, scores=scores, weights=weights
        ),
        held_out=held_out,
    )


def selection_cost(context: SearchContext, n_members: int) -> float:
    """The nominal seconds of `select_ensemble`. The coefficients are fitted to measured times."""
    size = _blending_size(context)
    n_choices = 2 if size > _LARGE_BLENDING_SIZE else 1 + len(context.entry_folds)
    per_choice = (n_members + 4) * (5e-4 + size * 1.3e-7)
    if context.data.task.is_classification:
        per_choice *= _COST_OF_POOLING_PROBABILITIES
    if context.out_of_fold.repeats is not None:
        per_choice *= _BLENDS_WITH_REPEATS
    if not context.objective.follows_loss:
        n_scores = n_members + _N_SCORES_OF_BLENDS
        if context.objective.tunes_threshold:
            n_scores += 3 * N_THRESHOLDS
        per_choice += n_scores * (1.5e-3 + size * 6e-8)
    return 0.01 + per_choice * n_choices / min(context.n_threads, 1.3)


def mean_weights(stages: Sequence[Stage], context: SearchContext) -> Floats:
    """Each member's weight in the best weighted mean, which is a quick stand-in for the blend."""
    entries = np.flatnonzero(context.counts)
    entries = entries[:: 1 + len(entries) // _MAX_ENTRIES_FOR_QUICK_WEIGHTS]
    target = context.out_of_fold.target.take(entries)
    counts = context.counts[entries]
    folds = context.fold_layout.take(entries)
    if target.task.is_classification:
        likelihoods = np.exp([-stage.losses[entries] for stage in stages])
        tolerance = _QUICK_WEIGHTS_TOLERANCE / len(stages)
        return pooling.mixture_weights(likelihoods, counts * folds.recency, tolerance)
    predicted = np.hstack([stage.predicted[entries] for stage in stages])
    loss = context.objective.value_loss
    return loss.best_mean(predicted, target.values[:, 0], counts, folds).weights


def _blending_size(context: SearchContext) -> float:
    """The number of entries, times the relative cost of blending one."""
    target = context.out_of_fold.target
    if target.task.is_classification:
        return len(target.values) * (1 + target.n_outputs)
    return len(target.values) * (0.2 if context.objective.loss == "squared_error" else 1.2)


class _SelectionFold(NamedTuple):
    """Entries to choose a committee on, and the folds whose test entries are not among them."""

    entries: Indices
    scored_folds: list[Fold]


def _selection_folds(context: SearchContext) -> list[_SelectionFold]:
    """One for each fold or, where entries are many, one for each half of the folds."""
    folds = context.entry_folds
    if _blending_size(context) > _LARGE_BLENDING_SIZE and len(folds) >= 2:
        middle = len(folds) // 2
        halves = [
            _SelectionFold(reduce(np.intersect1d, (fold.train for fold in half)), half)
            for half in (folds[:middle], folds[middle:])
        ]
        if all(len(half.entries) > 0 for half in halves):
            return halves
    return [_SelectionFold(fold.train, [fold]) for fold in folds]


class _BlendedMembers(NamedTuple):
    """Some of the members, and their fitted blend."""

    stages: Sequence[Stage]  # There is one for every trial, whether it is kept or not.
    kept: list[int]
    blend: Blend

    @classmethod
    def fit(
        cls, stages: Sequence[Stage], kept: list[int], context: SearchContext, entries: Indices
    ) -> Self:
        record = _record_of([stages[index] for index in kept], context)
        folds = context.fold_layout.take(entries)

        def fit_to(mixed: OutOfFold) -> Blend:
            corrects = not (context.refits and is_outdated_by_refit(record, cv=None))
            return context.objective.make_blend(len(kept), corrects).fit(
                np.hstack([columns[entries] for columns in mixed.answers]),
                mixed.target.take(entries),
                None if mixed.weight is None else mixed.weight[entries],
                folds=folds,
            )

        def outputs(blend: Blend) -> Floats:
            predicted = cls(stages, kept, blend).predict(context, entries)
            return as_outputs(predicted, context.method, context.data.task)

        def value_losses(target: Target, predicted: Floats) -> Floats:
            return context.objective.value_loss.of_rows(predicted[:, 0], target.values[:, 0])

        loss = PointwiseLoss(value_losses) if record.target.task.is_regression else None
        return cls(stages, kept, record.fit_with_repeats(fit_to, outputs, entries, loss))

    def tuned(self, context: SearchContext, entries: Indices) -> Self:
        """With the threshold that is best on these entries, if the metric asks for that."""
        if not (context.objective.tunes_threshold and isinstance(self.blend, BlendClassifier)):
            return self
        rows = context.data.take(context.out_of_fold.rows[entries])
        score = partial(context.objective.score, rows)
        blend = with_best_threshold(self.blend, self.features(entries), rows.target.values, score)
        return self._replace(blend=blend)

    def features(self, entries: Indices) -> Floats:
        return np.hstack([self.stages[index].predicted[entries] for index in self.kept])

    def predict(self, context: SearchContext, entries: Indices) -> Floats:
        """The blend's predictions, in the form of a member's."""
        return meta_features(self.blend, context.method, self.features(entries), context.data.task)


def _choose(
    trials: Sequence[Trial], context: SearchContext, entries: Indices | None
) -> _BlendedMembers:
    """The stages, members and blend that do best on these entries. None means all."""
    if entries is None:
        stages = [trial.result for trial in trials]
        entries = np.flatnonzero(context.out_of_fold.has_weight())
    else:
        stages = [trial.result_on(entries) for trial in trials]
    blended = _BlendedMembers.fit(stages, list(range(len(stages))), context, entries)
    weights = blended.blend.weights_
    kept = np.flatnonzero(weights >= min(_MIN_WEIGHT, weights.mean(), weights.max())).tolist()
    if len(kept) < len(stages):
        blended = _BlendedMembers.fit(stages, kept, context, entries)
    if context.objective.follows_loss:
        return blended

    score = partial(_score, context=context, entries=entries)
    ranking = np.argsort([-score(stage.predicted[entries]) for stage in stages], kind="stable")
    top = _BlendedMembers.fit(stages, sorted(ranking[:_N_TOP_MEMBERS].tolist()), context, entries)
    rivals = (each.tuned(context, entries) for each in (blended, top))
    blended = max(rivals, key=lambda each: score(each.predict(context, entries)))

    # A member that ranks well may be so badly calibrated that no blend under log loss keeps it.
    best = int(ranking[0])
    if score(stages[best].predicted[entries]) <= score(blended.predict(context, entries)):
        return blended
    folds = context.fold_layout.take(entries)
    leads = np.array(
        [
            _score(stages[best].predicted[tested], context, tested)
            - _score(blended.predict(context, tested), context, tested)
            for tested in (entries[fold] for fold in folds.entries_by_fold(context.counts[entries]))
        ]
    )
    leads = leads[np.isfinite(leads)]
    if not is_surely_positive(leads, np.ones(len(leads))):
        return blended
    return _BlendedMembers.fit(stages, [best], context, entries).tuned(context, entries)


def _score(predicted: Floats, context: SearchContext, entries: Indices) -> float:
    rows = context.data.take(context.out_of_fold.rows[entries])
    return context.objective.score(rows, as_outputs(predicted, context.method, rows.task))


def _record_of(stages: Sequence[Stage], context: SearchContext) -> OutOfFold:
    return context.out_of_fold.with_members(
        [stage.predicted for stage in stages],
        on_repeats=[stage.on_repeats for stage in stages],
        seconds=[stage.seconds for stage in stages],
    )


def _stack_of(kept: Sequence[Trial], blend: Blend, context: SearchContext) -> StackedEnsemble:
    record = _record_of([trial.result for trial in kept], context)
    out_of_fold = replace(record, seconds=np.array([trial.seconds for trial in kept]))
    return assemble_stack(
        [(trial.candidate.name, trial.template()) for trial in kept],
        members=[trial.model() for trial in kept],
        blend=blend,
        out_of_fold=out_of_fold,
        data=context.data,
        refit=context.refits,
    )


def _held_out_folds(
    predictions: Sequence[Floats], context: SearchContext
) -> tuple[HeldOutFold, ...]:
    """The committee's predictions for `context.entry_folds`, by the rows of the members' folds."""
    record = context.out_of_fold

    def held_out(fold: Fold, entries: Indices, predicted: Floats) -> HeldOutFold:
        outputs = as_outputs(predicted, context.method, context.data.task)
        return HeldOutFold(train=fold.train, test=record.rows[entries], predicted=outputs)

    if len(context.folds) == 1:  # The folds of entries divide a holdout, which is put together.
        entries = tested_rows(context.entry_folds)
        return (held_out(context.folds[0], entries, np.vstack(predictions)),)
    return tuple(
        held_out(context.folds[record.fold_of[fold.test[0]]], fold.test, predicted)
        for fold, predicted in zip(context.entry_folds, predictions, strict=True)
    )
