"""Which step is taken next: the one that promises the most gain for its cost.

A gain is a guess at the share of the committee's loss that a step removes. A step is a member's
next stage, its repetition on reshuffled folds, or the first stage of a variant of it.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from committee.auto.budget import SearchBudget
from committee.auto.candidate import Candidate, TableShape
from committee.auto.context import SearchContext
from committee.auto.memory import within_memory
from committee.auto.recipe import Recipe
from committee.auto.selection import mean_weights
from committee.auto.trials import Repetition, Step, Trial
from committee.auto.variants import MAX_VARIANTS, Variants, original_name, variant_name
from committee.core.parameters import ParameterError
from committee.core.robust import winsorise

_MIN_GAIN = 5e-5  # A stage that promises less is not worth its time.

# This is guessed high, because which family suits a table cannot be told beforehand.
_NEW_FAMILY_GAIN = 0.06
# Where derived features help they help far more, and their screen must start while time is left.
_DERIVED_FEATURES_GAIN = 0.3
# This is for another candidate of a family that has all the weight.
_SIBLING_GAIN = 0.02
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
_LOST_WEIGHT = 0.002

# Over the root of the rows, this is the share of the loss that endless shuffles would remove.
_SHUFFLE_ERROR_TIMES_ROOT_OF_ROWS = 0.2
# These are the gains of the first variant of a member that has all the weight, at these numbers of
# rows. On a small table, more members to choose from mostly fit the blend to noise.
_VARIANT_ROWS = (1000, 5000)
_VARIANT_GAINS = (0.001, 0.006)


class _Offer(NamedTuple):
    """A step that the search could take."""

    gain: float
    cost: float  # These are the nominal seconds until the gain is had, which may be several steps.


Offers: TypeAlias = dict[Trial | Repetition, _Offer]


def search(
    trials: list[Trial], context: SearchContext, budget: SearchBudget, variants: Variants | None
) -> Iterator[Step]:
    """Take a step at a time, and yield it, until none that pays is left or affordable.

    The trials of any variants that it tries are added to `trials`.
    """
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

    @cache
    def variant_trial(name: str) -> Trial:
        assert variants is not None
        return Trial(variants.named(name), context)

    def worthwhile(offers: Offers, begun: Sequence[Trial]) -> Offers:
        steps = [
            step
            for step, offer in offers.items()
            if offer.gain > _MIN_GAIN and budget.affords(step, len(begun))
        ]
        return {step: offers[step] for step in within_memory(steps, begun, max_bytes)}

    weights: dict[Trial, float] = {}
    while True:
        begun = [each for each in trials if each.has_begun]
        usual_loss = _usual_loss(begun, context)
        if usual_loss <= 0:
            return
        weights = _reweighted(begun, weights, context)
        offers = worthwhile(_stage_offers(trials, weights, usual_loss), begun)
        # A member is repeated or varied only once it has been trained as far as it will be.
        settled = [each for each in begun if not (each in offers or each.candidate.is_extra)]
        further = _repetition_offers(settled, weights, context)
        if variants is not None:
            further |= _variant_offers(settled, weights, context, variant_trial)
        offers |= worthwhile(further, begun)
        if not offers:
            return
        step = max(offers, key=lambda each: offers[each].gain / offers[each].cost)
        if isinstance(step, Trial) and step not in trials:
            trials.append(step)
        budget.spend(step, len(begun))
        if isinstance(step, Trial) and step.is_finished:
            step.drop_last_models()
        yield step


def max_search_steps(
    candidates: Sequence[Candidate], context: SearchContext, has_variants: bool
) -> int:
    """A bound on the number of steps of a search."""
    steps = [candidate.n_stages + len(context.shuffles) - 1 for candidate in candidates]
    return sum(steps) + (MAX_VARIANTS * max(steps) if has_variants else 0)


def replay(trials: Sequence[Trial], context: SearchContext, recipe: Recipe) -> Iterator[Step]:
    """As `search`, but with the stages and shuffles that a recipe lists."""
    if max(recipe.shuffles.values(), default=1) > len(context.shuffles):
        raise ParameterError(
            "recipe has shuffles, but these folds cannot be shuffled again. Only the default folds "
            "can, so leave out cv and times, or the recipe's shuffles."
        )
    for trial in trials:
        for _ in range(recipe.stages.get(trial.candidate.name, 0)):
            trial.advance()
            yield trial
        trial.drop_last_models()
        for _ in range(recipe.shuffles.get(trial.candidate.name, 1) - 1):
            trial.repeat()
            yield Repetition(trial)


def _reweighted(
    begun: Sequence[Trial], earlier: Mapping[Trial, float], context: SearchContext
) -> dict[Trial, float]:
    """The trials' weights. To save time, a finished trial that has lost its weight stays at 0."""
    active = [each for each in begun if not each.is_finished or earlier.get(each, 1) > _LOST_WEIGHT]
    weights = mean_weights([each.result for each in active], context)
    return dict.fromkeys(begun, 0.0) | dict(zip(active, weights.tolist(), strict=True))


def _stage_offers(
    trials: Sequence[Trial], weights: Mapping[Trial, float], usual_loss: float
) -> Offers:
    """The next stage of each trial. A candidate shows what it can do only from its second on."""
    best_loss = min(each.best.loss for each in weights)
    return {
        trial: _Offer(
            gain=_stage_gain(trial, weights, best_loss, usual_loss),
            cost=trial.cost() if trial.has_begun else trial.cost() + trial.cost(ahead=1),
        )
        for trial in trials
        if not (trial.is_finished or trial.candidate.is_extra)
    }


def _repetition_offers(
    settled: Sequence[Trial], weights: Mapping[Trial, float], context: SearchContext
) -> Offers:
    """The mean of n shuffles has one nth of the error that is due to the folds' luck."""
    luck = _SHUFFLE_ERROR_TIMES_ROOT_OF_ROWS / np.sqrt(context.data.n_rows)
    return {
        Repetition(trial): _Offer(
            gain=weights[trial] * luck * (1 / trial.n_shuffles - 1 / (trial.n_shuffles + 1)),
            cost=Repetition(trial).cost(),
        )
        for trial in settled
        if trial.n_shuffles < len(context.shuffles)
    }


def _variant_offers(
    settled: Sequence[Trial],
    weights: Mapping[Trial, float],
    context: SearchContext,
    variant_trial: Callable[[str], Trial],
) -> Offers:
    """The next variant of each candidate, by the weight that it and its variants have earned."""
    by_original: dict[str, list[Trial]] = defaultdict(list)
    for trial in weights:
        by_original[original_name(trial.candidate.name)].append(trial)
    if len(weights) - len(by_original) >= MAX_VARIANTS:
        return {}
    gain_per_weight = np.interp(context.data.n_rows, _VARIANT_ROWS, _VARIANT_GAINS)
    offers: Offers = {}
    for tried in by_original.values():
        earned = [weights[each] for each in tried if weights[each] >= _MIN_WEIGHT]
        n_misses = len(tried) - len(earned)
        gain = gain_per_weight * sum(earned) / len(tried) / np.sqrt(1 + n_misses)
        if gain > _MIN_GAIN and set(settled).issuperset(tried):
            # Draws are made in turn around the portfolio's settings, and around the best so far.
            number = len(tried)
            parent = tried[0] if number % 2 else min(tried, key=lambda each: each.best.loss)
            variant = variant_trial(variant_name(parent.candidate.name, number))
            offers[variant] = _Offer(gain, variant.cost_of_stages(len(parent.stages)))
    return offers


def _usual_loss(begun: Sequence[Trial], context: SearchContext) -> float:
    """The best trial's loss, of which gains are shares.

    Wild targets add the same to every absolute error, and would make each gain look too small.
    """
    best = min((trial.best for trial in begun), key=lambda stage: stage.loss)
    if not context.objective.is_robust:
        return best.loss
    return float(np.average(winsorise(best.losses, context.counts), weights=context.counts))


def _stage_gain(
    trial: Trial, weights: Mapping[Trial, float], best_loss: float, usual_loss: float
) -> float:
    """The gain of the trial's next stage. `weights` are those of all the trials that have begun."""
    family = trial.candidate.family
    family_weights = [weight for each, weight in weights.items() if each.candidate.family == family]
    if not family_weights:
        return _DERIVED_FEATURES_GAIN if family == "derived" else _NEW_FAMILY_GAIN
    if not trial.has_begun:
        family_gain = _SIBLING_GAIN * (_FIRST_STAGE_BONUS + sum(family_weights))
        return family_gain / np.sqrt(len(family_weights))
    if len(trial.stages) == 1:
        return _SIBLING_GAIN * (_SECOND_STAGE_BONUS + sum(family_weights))
    loss = trial.stages[-1].loss
    improvement = trial.stages[-2].loss - loss
    hoped_loss = loss - _CONTENDER_IMPROVEMENTS * improvement
    is_contender = hoped_loss < best_loss + _CONTENDER_MARGIN * usual_loss
    weight = max(weights[trial], _MIN_CONTENDER_WEIGHT if is_contender else _MIN_WEIGHT)
    # The next stage is expected to improve the loss by half as much as the last did.
    return weight * min(improvement / usual_loss, _MAX_RELATIVE_IMPROVEMENT) / 2
