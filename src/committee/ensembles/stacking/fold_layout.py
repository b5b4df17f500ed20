"""How far the errors of each fold's models speak for the members that will predict.

Those members have learned from rows that the fold's models lacked. If the folds are random, that
makes little difference. If they follow time or groups, a fold may hold something that was new to
its models, such as a level shift, and a blend that made up for it would count it twice.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from committee.core.splitters import DEFAULT_FOLDS, CVLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.out_of_fold import OutOfFold

_MAX_FOLDS = 10  # Of more folds, neighbours are merged, so that each has rows enough to judge by.
_MAX_LOSS_OVER_MEDIAN = 2.0  # A fold is an outlier if its loss is surely above this.
_STANDARD_ERRORS = 2.0  # A difference is sure if it is this many standard errors.
_FALSE_ALARM_RATE = 0.002  # Random folds are taken for different ones this often.
_TRIAL_WEIGHT = 0.1  # A member is tried beside the best one with this weight.


class _FoldMeans(NamedTuple):
    means: Floats
    variances: Floats  # These are the squared standard errors of the means.


@dataclass(frozen=True, eq=False)
class FoldLayout:
    """The fold of each out-of-fold entry, and whether the folds run forward in time."""

    fold_of: Indices
    recency: Floats  # This factor on each entry's weight is below 1 only in early forward folds.
    is_forward: bool

    @classmethod
    def single(cls, n_entries: int) -> Self:
        """The layout of entries that are all alike."""
        return cls(np.zeros(n_entries, np.intp), np.ones(n_entries), is_forward=False)

    @classmethod
    def in_order(cls, n_entries: int) -> Self:
        """The layout of one split, cut into runs of entries as if they were in time order."""
        fold_of = np.arange(n_entries) * DEFAULT_FOLDS // n_entries
        return cls(fold_of, np.ones(n_entries), is_forward=True)

    @classmethod
    def of(cls, record: OutOfFold) -> Self:
        """Folds run forward if no model has learned from any test row of one of them."""
        n_folds = len(record.learns_from)
        fold_of = record.fold_of.astype(np.intp)
        n_entries = len(fold_of)
        is_learned = np.unpackbits(np.bitwise_or.reduce(record.learns_from), count=n_entries)
        sizes = np.bincount(fold_of, minlength=n_folds)
        n_learned = np.bincount(fold_of, is_learned, minlength=n_folds)
        is_forward = n_folds > 1 and bool((n_learned[sizes > 0] == 0).any())
        recency = np.ones(n_entries)
        if is_forward:
            # The rows before the first test are no entries. They count as one more fold.
            n_training = np.bitwise_count(record.learns_from).sum(axis=1) + sizes.mean()
            recency = (n_training / n_training.max())[fold_of]
        return cls(fold_of * min(n_folds, _MAX_FOLDS) // n_folds, recency, is_forward)

    def take(self, entries: Indices) -> Self:
        return replace(self, fold_of=self.fold_of[entries], recency=self.recency[entries])

    def entries_by_fold(self, counts: Floats) -> list[Indices]:
        """The entries of each fold that has any weight."""
        return [np.flatnonzero(self.fold_of == fold) for fold in self._folds(counts)]

    def reweight(self, counts: Floats, losses: Floats) -> Floats:
        """The counts, lowered in early forward folds and in folds where every member fails.

        `losses` is members by entries.
        """
        by_member = [self._fold_means(each, counts) for each in losses]
        best = np.min([each.means for each in by_member], axis=0)
        surely_above = np.min(
            [each.means - _STANDARD_ERRORS * np.sqrt(each.variances) for each in by_member], axis=0
        )
        usual = np.quantile(best, 0.5, method="lower")
        is_outlier = (surely_above > _MAX_LOSS_OVER_MEDIAN * usual) & (best > 0)
        # Squaring makes an outlier count for less the further out it lies.
        by_fold = np.ones(_MAX_FOLDS)
        by_fold[self._folds(counts)[is_outlier]] = np.square(usual / best[is_outlier])
        factors = self.recency * by_fold[self.fold_of]
        return counts * (factors / factors[counts > 0].max())

    def trusted_members(
        self,
        predictions: Floats,
        loss_of: Callable[[Floats], Floats],
        counts: Floats,
        fold_counts: Floats,
    ) -> Indices:
        """The members that may have weight, given `counts` and their result from `reweight`.

        Where the folds differ, a refit changes some members far more than others, and a weight that
        was earned by chance can cost a lot. So a member that is surely worse than the best
        must surely help it. `predictions` is members by entries, and `loss_of` gives their losses.
        """
        if not self.is_forward and np.array_equal(counts, fold_counts):
            return np.arange(len(predictions))
        losses = loss_of(predictions)
        best = (losses @ fold_counts).argmin()
        mixed = (1 - _TRIAL_WEIGHT) * predictions[best] + _TRIAL_WEIGHT * predictions
        is_trusted = [
            is_surely_positive(losses[best] - with_best, fold_counts)
            or not is_surely_positive(alone - losses[best], fold_counts)
            for alone, with_best in zip(losses, loss_of(mixed), strict=True)
        ]
        return np.flatnonzero(is_trusted)

    def transfers(self, gains: Floats, counts: Floats) -> bool:
        """Whether a correction with these gains on the entries should help on new rows too.

        It should if it helps consistently, or if the folds differ no more than random ones do.
        """
        means, variances = self._fold_means(gains, counts)
        if is_surely_positive(means, np.ones(len(means))):
            return True
        if self.is_forward:
            return False
        if len(means) < 2:
            return True
        chi_squared = chdtri(len(means) - 1, _FALSE_ALARM_RATE)
        return np.square(means - means.mean()).sum() <= chi_squared * variances.mean()

    def _folds(self, counts: Floats) -> Indices:
        """Those that have any weight."""
        return np.flatnonzero(np.bincount(self.fold_of, counts))

    def _fold_means(self, values: Floats, counts: Floats) -> _FoldMeans:
        folds = self._folds(counts)
        totals = np.bincount(self.fold_of, counts)[folds]
        means = np.bincount(self.fold_of, counts * values)[folds] / totals
        squares = np.bincount(self.fold_of, counts * np.square(values))[folds] / totals
        return _FoldMeans(means, (squares - np.square(means)).clip(0) / totals)


def is_surely_positive(values: Floats, counts: Floats) -> bool:
    """Whether the mean of independent values is above zero by more than chance explains."""
    n_values = counts.sum()
    if n_values <= 1:
        return False
    mean = np.average(values, weights=counts)
    variance = np.average(np.square(values - mean), weights=counts) / (n_values - 1)
    return bool(mean > _STANDARD_ERRORS * np.sqrt(variance))


def is_outdated_by_refit(record: OutOfFold, cv: CVLike) -> bool:
    """Whether the record is of one split that is not random, such as the latest rows.

    One such split cannot tell the members' lasting errors from those that a refit will mend.
    """
    is_random = isinstance(cv, Real) and record.groups is None
    if is_random or len(record.rows) >= record.n_rows:
        return False
    # The folds of a holdout's entries merely divide them.
    n_training = np.bitwise_count(record.learns_from).sum(axis=1)
    sizes = np.bincount(record.fold_of, minlength=len(n_training))
    return bool((n_training + sizes == len(record.rows)).all())
