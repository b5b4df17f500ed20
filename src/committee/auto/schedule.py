"""Which candidate trains next: the one that promises the most gain for its cost.

A gain is a guess at the share of the committee's loss that a stage removes.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from committee.auto.budget import SearchBudget
from committee.auto.candidate import TableShape
from committee.auto.context import SearchContext
from committee.auto.memory import within_memory
from committee.auto.recipe import Recipe
from committee.auto.selection import mean_weights
from committee.auto.trials import Trial
from committee.core.robust import winsorise

_MIN_GAIN = 5e-5  # A stage that promises less is not worth its time.

# This is guessed high, because which family suits a table cannot be told beforehand.
_NEW_FAMILY_GAIN = 0.06
# This is for another candidate of a family that has all the weight.
_VARIANT_GAIN = 0.02
# These are added to a family's weight, so that one without any is not given up at once.
_FIRST_STAGE_BONUS = 0.03
_SECOND_STAGE_BONUS = 0.3

# A trial contends for the lead if this many times its last improvement would bring its loss within
# the margin of the best. It then counts with at least a contender's weight.
_CONTENDER_IMPROVEMENTS = 1.5
_CONTENDER_MARGIN = 0.02
_MIN_CONTENDER_WEIGHT = 0.2
_MIN_WEIGHT = 0.02
_MAX_RELATIVE_IMPROVEMENT = 0.2


def search(
    trials: Sequence[Trial], context: SearchContext, budget: SearchBudget
) -> Iterator[Trial]:
    """Advance a trial at a time, and yield it, until no stage that pays is left or affordable."""
    max_bytes = TableShape.of(context.data).max_bytes
    extras = [trial for trial in trials if trial.candidate.is_extra]
    # The first stage of boosting makes sure of a model, whatever time the extra members take.
    for n_members, trial in enumerate([trials[0], *extras]):
        budget.spend(trial, n_members)
        if not trial.has_begun:
            warnings.warn(
                f"The extra member {trial.candidate.name!r} was left out, because time_budget is "
                "too short to fit it on every fold. Allow more time, or fewer folds by cv.",
                stacklevel=2,
            )
        yield trial
    while True:
        begun = [each for each in trials if each.has_begun]
        weights = dict(
            zip(begun, mean_weights([each.best for each in begun], context), strict=True)
        )
        usual_loss = _usual_loss(begun, context)
        gains = {
            each: _gain(each, weights, usual_loss)
            for each in trials
            if not (each.is_finished or each.candidate.is_extra)
        }
        worthwhile = [
            each
            for each, gain in gains.items()
            if gain > _MIN_GAIN and budget.affords(each, len(begun))
        ]
        worthwhile = within_memory(worthwhile, begun, max_bytes)
        if not worthwhile:
            return
        trial = max(worthwhile, key=lambda each: gains[each] / _cost_of_gain(each))
        budget.spend(trial, len(begun))
        if trial.is_finished:
            trial.drop_last_models()
        yield trial


def replay(trials: Sequence[Trial], recipe: Recipe) -> Iterator[Trial]:
    """As `search`, but with the stages that a recipe lists."""
    for trial in trials:
        for _ in range(recipe.stages.get(trial.candidate.name, 0)):
            trial.advance()
            yield trial


def _cost_of_gain(trial: Trial) -> float:
    """A candidate shows what it can do only from its second stage on."""
    return trial.cost() if trial.has_begun else trial.cost() + trial.cost(ahead=1)


def _usual_loss(begun: Sequence[Trial], context: SearchContext) -> float:
    """The best trial's loss, of which gains are shares.

    Wild targets add the same to every absolute error, and would make each gain look too small.
    """
    best = min((trial.best for trial in begun), key=lambda stage: stage.loss)
    if not context.objective.is_robust:
        return best.loss
    return float(np.average(winsorise(best.losses, context.counts), weights=context.counts))


def _gain(trial: Trial, weights: Mapping[Trial, float], usual_loss: float) -> float:
    """The gain of the trial's next stage. `weights` are those of all the trials that have begun."""
    best_loss = min(each.best.loss for each in weights)
    if usual_loss <= 0:
        return 0.0
    family = trial.candidate.family
    family_weights = [weight for each, weight in weights.items() if each.candidate.family == family]
    if not family_weights:
        return _NEW_FAMILY_GAIN
    if not trial.has_begun:
        family_gain = _VARIANT_GAIN * (_FIRST_STAGE_BONUS + sum(family_weights))
        return family_gain / np.sqrt(len(family_weights))
    if len(trial.stages) == 1:
        return _VARIANT_GAIN * (_SECOND_STAGE_BONUS + sum(family_weights))
    loss = trial.stages[-1].loss
    improvement = trial.stages[-2].loss - loss
    hoped_loss = loss - _CONTENDER_IMPROVEMENTS * improvement
    is_contender = hoped_loss < best_loss + _CONTENDER_MARGIN * usual_loss
    weight = max(weights[trial], _MIN_CONTENDER_WEIGHT if is_contender else _MIN_WEIGHT)
    # The next stage is expected to improve the loss by half as much as the last did.
    return weight * min(improvement / usual_loss, _MAX_RELATIVE_IMPROVEMENT) / 2
