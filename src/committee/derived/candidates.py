"""The formulas that are worth scoring. Triples are grown from the best pairs."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from committee.derived.formulas import Arithmetic, Formula, Key, Statistic
from committee.derived.scoring import OPERATOR_CODES, Scorer, as_formula
from committee.engine.derived.combinations import NONE
from committee.engine.runtime.arrays import Indices, Mask

# Of each role, only the most important features are combined.
_MAX_NUMBERS = 150
_MAX_CROSSED = 24
_MAX_IN_SUBSET = 100
_MAX_RATIO_KEYS = 10
_MAX_RATIO_NUMBERS = 12

_MAX_LEVELS_OF_FRACTIONS = 32  # With more, only whole numbers count as categories.
_N_GROWN_PAIRS = 16
_N_COUNTED_PAIRS = 40
_MIN_IN_SUBSET = 4
_N_NESTED_SUBSETS = 6
_N_RANDOM_SUBSETS = 20

# A first pass over many combinations reads only so many values, and the best get all the rows.
_FIRST_PASS_VALUES = 10**8
_MIN_FIRST_PASS_ROWS = 1000
_N_RESCORED = 300

# A candidate must score this much more than the best of as many useless ones would.
_MARGIN_OVER_NOISE = 0.5
MIN_Z_SCORE = 3.0
_MARGIN_OVER_PAIR = 1.0  # And a triple must score this much more than the pair that it grew from.


class Scored(NamedTuple):
    formula: Formula
    score: float
    threshold: float  # A lower score may well be noise.


def _ranked(formulas: Sequence[Formula], scores: Iterable[float], n_tried: int) -> list[Scored]:
    """The best first. The largest of n standard normal values is below the root of 2 log n."""
    threshold = max(MIN_Z_SCORE, np.sqrt(2 * np.log(max(n_tried, 1))) + _MARGIN_OVER_NOISE)
    scored = (Scored(*each, threshold) for each in zip(formulas, scores, strict=True))
    return sorted(scored, key=lambda each: -each.score)


class Candidates:
    """Proposes and scores formulas. The scorer's features are in falling order of importance."""

    def __init__(self, scorer: Scorer, positions: Indices, is_category: Mask, seed: int) -> None:
        """`positions` are the features' places in the table, in whose order a pair is written."""
        self._scorer = scorer
        self._rng = np.random.default_rng(seed)
        features = range(len(positions))
        self._n_levels = np.array([scorer.levels([feature]).n_levels for feature in features])
        is_whole = (np.isnan(scorer.values) | (scorer.values == scorer.values.round())).all(axis=1)
        repeats = (self._n_levels > 1) & (self._n_levels < scorer.n_rows)
        is_key = repeats & (is_whole | (self._n_levels <= _MAX_LEVELS_OF_FRACTIONS))
        self._repeating = np.flatnonzero(repeats)[:_MAX_IN_SUBSET]
        self._keys: list[int] = np.flatnonzero(is_key).tolist()
        self._numbers = np.flatnonzero(~is_category & (self._n_levels > 2))[:_MAX_NUMBERS]
        self._numbers_in_order = self._numbers[np.argsort(positions[self._numbers])]

    def single_numbers(self) -> list[Scored]:
        formulas = [Arithmetic((number,), ()) for number in self._numbers.tolist()]
        return _ranked(formulas, self._scorer.scores(formulas), n_tried=1)

    def single_keys(self) -> list[Scored]:
        return self._scored([Statistic("target", (feature,)) for feature in self._keys])

    def statistics(self) -> list[Scored]:
        """The target means of crosses and of larger subsets, counts, and ratios to means."""
        crossed = self._keys[:_MAX_CROSSED]
        pairs = self._scored([Statistic("target", pair) for pair in combinations(crossed, 2)])
        best_pairs = [each.formula.key for each in pairs if isinstance(each.formula, Statistic)]
        triples = {
            tuple(sorted((*pair, feature)))
            for pair in best_pairs[:_N_GROWN_PAIRS]
            for feature in crossed
            if feature not in pair
        }
        larger = [Statistic("target", key) for key in sorted(triples | self._subsets())]
        counted = [(feature,) for feature in crossed] + best_pairs[:_N_COUNTED_PAIRS]
        ratios = [
            Statistic("ratio", (feature,), number)
            for feature in crossed[:_MAX_RATIO_KEYS]
            for number in self._numbers[:_MAX_RATIO_NUMBERS].tolist()
            if number != feature
        ]
        counts = [Statistic("count", key) for key in counted]
        return pairs + self._scored(larger) + self._scored(counts + ratios)

    def _subsets(self) -> set[Key]:
        """Keys that find repeated rows: the most important features, the coarsest, and any."""
        features = self._repeating
        if len(features) < _MIN_IN_SUBSET:
            return {tuple(features.tolist())} if len(features) > 1 else set()
        coarsest_first = features[np.argsort(self._n_levels[features], kind="stable")]
        sizes = np.geomspace(_MIN_IN_SUBSET, len(features), _N_NESTED_SUBSETS).round().astype(int)
        subsets = [order[:size] for order in (features, coarsest_first) for size in sizes]
        subsets.append(coarsest_first[:-1])
        for size in self._rng.integers(_MIN_IN_SUBSET, len(features) + 1, _N_RANDOM_SUBSETS):
            subsets.append(self._rng.permutation(features)[:size])
        return {tuple(sorted(subset.tolist())) for subset in subsets}

    def _scored(self, formulas: Sequence[Formula]) -> list[Scored]:
        return _ranked(formulas, self._scorer.scores(formulas), len(formulas))

    def arithmetic(self) -> list[Scored]:
        """The best sums, differences, products and ratios of two numbers and of three."""
        numbers = self._numbers_in_order
        first, second = numbers[np.array(np.triu_indices(len(numbers), 1))]
        of_two = np.vstack(
            [
                np.column_stack(np.broadcast_arrays(first, code, second, NONE, 0))
                for code in OPERATOR_CODES.values()
            ]
        )
        pairs = self._best_combinations(of_two, len(of_two))
        pair_scores = {each.formula: each.score for each in pairs[:_N_GROWN_PAIRS]}
        of_three = [
            (pair.operands[0], OPERATOR_CODES[pair.operators[0]], pair.operands[1], code, third)
            for pair in pair_scores
            if isinstance(pair, Arithmetic)
            for third in numbers.tolist()
            if third not in pair.operands
            for code in OPERATOR_CODES.values()
        ]
        # The pairs were chosen on these rows, so in effect every triple has been tried.
        triples = self._best_combinations(np.array(of_three), len(of_two) * len(numbers))
        distinct: dict[object, Scored] = {}
        for each in triples:
            assert isinstance(each.formula, Arithmetic)
            pair = Arithmetic(each.formula.operands[:2], each.formula.operators[:1])
            if each.score > pair_scores[pair] + _MARGIN_OVER_PAIR:
                distinct.setdefault(_normal_form(each.formula), each)
        return pairs + list(distinct.values())

    def _best_combinations(self, candidates: Indices, n_tried: int) -> list[Scored]:
        if not len(candidates):
            return []
        scorer = self._scorer
        affordable_rows = _FIRST_PASS_VALUES // (len(candidates) * scorer.n_outputs)
        n_rows = min(max(affordable_rows, _MIN_FIRST_PASS_ROWS), scorer.n_rows)
        scores = scorer.combination_scores(candidates, n_rows)
        best = np.argsort(-scores, kind="stable")[:_N_RESCORED]
        scores = scores[best]
        if n_rows < scorer.n_rows:
            scores = scorer.combination_scores(candidates[best], scorer.n_rows)
        return _ranked([as_formula(each) for each in candidates[best]], scores, n_tried)


def _normal_form(formula: Arithmetic) -> object:
    """It is the same for formulas that only reorder, negate or invert one sum or product."""
    for direct, inverse in ("+-", "*/"):
        if set(formula.operators) <= {direct, inverse}:
            terms = list(zip((direct, *formula.operators), formula.operands, strict=True))
            sides = (
                frozenset(operand for operator, operand in terms if operator == side)
                for side in (direct, inverse)
            )
            return direct, frozenset(sides)
    return formula
