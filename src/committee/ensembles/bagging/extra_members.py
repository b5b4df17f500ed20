"""Held-out predictions of the rows that nearly every bag holds.

A row of great weight, or one with many copies, is out of few bags or none. To skip such rows would
bias every out-of-bag result, and they are often the rows that matter most. So extra members are
fitted without them, a fold at a time. They predict those rows, and do not join the ensemble.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, overload

import numpy as np

from committee.core.contracts import Draw
from committee.core.parameters import draw_seeds
from committee.core.splitters import DEFAULT_FOLDS
from committee.data.dataset import Dataset
from committee.data.weights import balancing_factors
from committee.engine.runtime.arrays import Floats, Indices, Mask, ceil_div
from committee.engine.runtime.sampling import Counts
from committee.ensembles.bagging.draws import Draws

# A row needs to be out of one bag in so many, and never out of more than ENOUGH_MEMBERS bags.
_BAGS_PER_NEEDED_MEMBER = 10
ENOUGH_MEMBERS = 25
_MIN_REPEATS = 3
# Rows that have less than this share of their class's draws are all left out at once.
_NEGLIGIBLE_SHARE = 0.02
_MAX_ORDINARY_RATE = 1.5  # A row that is drawn more often than this, relative to others, is heavy.


@dataclass(frozen=True, eq=False)
class ExtraDraws(Sequence[Draw]):
    """Draws like the ensemble's own, each without one fold of the rows that lack members."""

    draws: Draws
    rows: Indices  # These are the rows that lack members.
    fold_of: Indices  # The shape is repeats by `rows`.
    n_folds: int

    @classmethod
    def plan(cls, by_fit: Sequence[Draws], data: Dataset, n_out_of_bag: Counts) -> Self | None:
        """None if no row lacks members. `n_out_of_bag` counts the members that each row has."""
        draws = by_fit[-1]
        units = data.split_units
        units = np.arange(data.n_rows) if units is None else units
        seeds = np.concatenate([each.seeds for each in by_fit])
        n_needed = min(ceil_div(len(seeds), _BAGS_PER_NEEDED_MEMBER), ENOUGH_MEMBERS)
        rates = _draw_rates(draws)
        # An ordinary row is in every bag only by chance, which biases nothing.
        is_heavy = np.bincount(units, rates)[units] > _MAX_ORDINARY_RATE
        rows = np.flatnonzero(is_heavy & (n_out_of_bag < n_needed))
        _, first_rows, unit_of_row = np.unique(units[rows], return_index=True, return_inverse=True)
        if len(rows) == 0 or len(np.unique(units[rates > 0])) < 2:
            return None

        strata = data.target.strata
        by_class = np.bincount(strata[rows], rates[rows])
        is_negligible = by_class <= _NEGLIGIBLE_SHARE * np.bincount(strata, rates)[: len(by_class)]
        n_folds = 1 if is_negligible.all() else min(DEFAULT_FOLDS, len(first_rows))
        rng = np.random.default_rng(seeds[:1])
        fold_of = np.empty((max(n_needed, _MIN_REPEATS), len(first_rows)), np.intp)
        for folds in fold_of:
            order = np.lexsort((rng.random(len(folds)), strata[rows[first_rows]]))
            folds[order] = np.arange(len(folds)) % n_folds
        extra_seeds = draw_seeds(rng, len(fold_of) * n_folds)
        return cls(replace(draws, seeds=extra_seeds), rows, fold_of[:, unit_of_row], n_folds)

    def __len__(self) -> int:
        return len(self.draws)

    @overload
    def __getitem__(self, index: int) -> Draw: ...

    @overload
    def __getitem__(self, index: slice) -> list[Draw]: ...

    def __getitem__(self, index: int | slice) -> Draw | list[Draw]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        draw = self.draws[index]
        is_kept = ~self._is_tested(index)
        counts = np.asarray(draw.counts, np.int32) * is_kept
        if not (counts if draw.weight is None else counts * draw.weight).any():
            # The fold was all that the bag held, so the member learns from all the other rows.
            counts = (is_kept & (_draw_rates(self.draws) > 0)).astype(np.int32)
        return draw._replace(counts=counts)

    def masks(self) -> Iterator[Mask]:
        """For each draw, the rows that its member is to predict."""
        return map(self._is_tested, range(len(self)))

    def _is_tested(self, index: int) -> Mask:
        repeat, fold = divmod(index, self.n_folds)
        is_tested = np.zeros(self.draws.n_rows, bool)
        is_tested[self.rows[self.fold_of[repeat] == fold]] = True
        return is_tested


def _draw_rates(draws: Draws) -> Floats:
    """How often each row is drawn, relative to the average. A group's rows share its rate."""
    weight = draws.row_weight
    rates = np.ones(draws.n_rows) if weight is None else weight / weight.max()
    if draws.groups is not None:
        rates = np.sign(rates)
        return rates / np.maximum(np.bincount(draws.groups, rates), 1)[draws.groups]
    if not draws.replace:
        return np.sign(rates)
    if draws.class_size is not None and draws.labels is not None:
        rates = rates * balancing_factors(draws.labels, rates)[draws.labels]
    return rates / rates[rates > 0].mean()
