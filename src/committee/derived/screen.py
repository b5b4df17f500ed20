"""Choose the derived features that explain what a quick booster leaves unexplained."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from committee.data.dataset import Dataset
from committee.derived.candidates import MIN_Z_SCORE, Candidates, Scored
from committee.derived.derivation import dense_features
from committee.derived.formulas import Arithmetic, Formula, Statistic, features_of
from committee.derived.levels import Folds
from committee.derived.outputs import output_names
from committee.derived.residuals import quick_residuals
from committee.derived.scoring import Scorer
from committee.engine.runtime.arrays import Indices

MIN_ROWS = 100  # Fewer cannot tell a useful feature from a lucky one.
_MIN_UNITS = 10  # The same holds of groups.
# The sample has about so many values for all outputs together, within these limits on its rows.
_SAMPLED_VALUES = 5_000_000
_MIN_SAMPLED_ROWS = 3000
_MAX_SAMPLED_ROWS = 50_000
_MAX_SCREENED_FEATURES = 200
_MAX_SHORTLIST = 400

# A chosen feature removes only this share of what it explains, since trees gain from a few alike.
_REMOVED_SHARE = 0.3
_STALE_SCORE_TOLERANCE = 0.8  # A fresh score this close to the next one's old score is the best.


def screen(
    data: Dataset, allowed: Indices, max_features: int, seed: int, n_threads: int
) -> list[Formula]:
    """The useful formulas of the `allowed` features, the most useful first."""
    rows = _sampled_rows(data, seed)
    if len(rows) < MIN_ROWS or not len(allowed) or not max_features:
        return []
    units = None if data.split_units is None else np.unique_inverse(data.split_units[rows])[1]
    if units is not None and units.max() + 1 < _MIN_UNITS:
        return []
    sample = data.take(rows)
    folds = Folds.of(sample, units, seed)
    residuals = quick_residuals(sample, units, folds, seed, n_threads)
    by_importance = np.argsort(-residuals.importances[allowed], kind="stable")
    features = allowed[by_importance[:_MAX_SCREENED_FEATURES]]
    values = dense_features(sample.table.numbers, features.tolist())
    scorer = Scorer(values, residuals, folds, n_threads)
    candidates = Candidates(scorer, features, data.table.schema.n_levels[features] > 0, seed)
    formulas = chain.from_iterable(
        _in_table(formula, features, scorer.n_outputs) for formula in _choose(scorer, candidates)
    )
    return list(islice(formulas, max_features))


def count_sampled_rows(n_rows: int, n_values_per_row: float) -> int:
    """The rows that the screen reads. A row's values are counted once for each output."""
    affordable = _SAMPLED_VALUES / max(n_values_per_row, 1)
    return min(n_rows, int(np.clip(affordable, _MIN_SAMPLED_ROWS, _MAX_SAMPLED_ROWS)))


def _sampled_rows(data: Dataset, seed: int) -> Indices:
    """They are shuffled, since the first rows give the edges of bins."""
    rows = np.flatnonzero(data.weight_shares)
    values_per_row = data.table.numbers.size / data.n_rows * len(output_names(data))
    return np.random.default_rng(seed).permutation(rows)[
        : count_sampled_rows(len(rows), values_per_row)
    ]


def _choose(scorer: Scorer, candidates: Candidates) -> Iterator[Formula]:
    # What one column explains alone goes first, or every formula that holds it would score well.
    for _ in _select_forward(scorer, candidates.single_numbers(), removed_share=1.0):
        pass
    scorer.restart_means()
    yield from _select_forward(scorer, candidates.single_keys(), _REMOVED_SHARE)
    combined = candidates.statistics() + candidates.arithmetic()
    yield from _select_forward(scorer, combined, _REMOVED_SHARE)


def _select_forward(
    scorer: Scorer, candidates: Sequence[Scored], removed_share: float
) -> Iterator[Formula]:
    """Take the best candidate, remove what it explains, and go on while any beats its threshold.

    Scores seldom rise, so only the candidate at the head of the queue is scored again.
    """
    losses = [(each.threshold - each.score, index) for index, each in enumerate(candidates)]
    queue = heapq.nsmallest(_MAX_SHORTLIST, (each for each in losses if each[0] < 0))
    while queue:
        _, index = heapq.heappop(queue)
        candidate = candidates[index]
        fit = scorer.fit(candidate.formula)
        margin = fit.score - candidate.threshold
        if margin <= 0:
            continue
        if queue and margin < -queue[0][0] * _STALE_SCORE_TOLERANCE:
            heapq.heappush(queue, (-margin, index))
        elif not _is_lost_in_target(scorer, candidate.formula):
            scorer.remove(fit, removed_share)
            yield candidate.formula


def _is_lost_in_target(scorer: Scorer, formula: Formula) -> bool:
    """Whether a level's residuals are alike, but its target mean shows mostly other effects."""
    is_target_mean = isinstance(formula, Statistic) and formula.kind == "target"
    return is_target_mean and scorer.target_mean_score(features_of(formula)) < MIN_Z_SCORE


def _in_table(formula: Formula, features: Indices, n_outputs: int) -> list[Formula]:
    """The formula by the table's own positions. A target mean becomes one for each output."""
    if isinstance(formula, Arithmetic):
        return [Arithmetic(tuple(features[list(formula.operands)].tolist()), formula.operators)]
    key = tuple(sorted(features[list(formula.key)].tolist()))
    if formula.kind == "target":
        return [Statistic("target", key, output) for output in range(n_outputs)]
    source = int(features[formula.source]) if formula.kind == "ratio" else 0
    return [Statistic(formula.kind, key, source)]
