"""The record of members' out-of-fold predictions, which a final estimator learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from committee.core.splitters import DEFAULT_FOLDS, Fold, shuffled_folds, tested_rows
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices, Mask


def entry_order(folds: Sequence[Fold]) -> Indices:
    """The permutation that takes the test rows of one fold after another to the entries' order."""
    return np.argsort(tested_rows(folds), kind="stable")


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Members' predictions of the rows that they did not learn from.

    There is an entry for each time that a row was tested, in the order of the rows. So a holdout or
    a time series leaves rows out, and repeated folds list them several times.
    """

    answers: tuple[Floats, ...]  # These are each member's `meta_features`, as entries by columns.
    rows: Indices  # These are the entries' rows of the training table.
    # The next three have a value for each entry.
    target: Target
    weight: Floats | None
    groups: Indices | None
    n_rows: int  # It counts the rows of the training table.
    seconds: Floats  # Each member took this long over all its fits.
    # The last two define `splits`.
    fold_of: NDArray[np.int32]  # This is the fold that tests each entry.
    learns_from: NDArray[np.uint8]  # These packed bits, folds by entries, mark training entries.

    @classmethod
    def without_members(cls, folds: Sequence[Fold], data: Dataset) -> Self:
        """The entries of these folds, to which `with_members` adds predictions."""
        order = entry_order(folds)
        rows = tested_rows(folds)[order]
        weight = None if data.weight is None else data.weight[rows]
        if weight is not None and not weight.any():
            raise ValueError("Every row that cv tests has weight zero. Test more of the rows.")
        target = data.target.take(rows)
        groups = None if data.group_codes is None else data.group_codes[rows]
        units = rows if data.split_units is None else data.split_units[rows]
        if len(folds) == 1 and np.ptp(units) > 0:
            fold_of, is_training = _divide_holdout(target, units)
        else:
            sizes = [len(fold.test) for fold in folds]
            fold_of = np.repeat(np.arange(len(folds), dtype=np.int32), sizes)[order]
            is_training = [np.isin(rows, fold.train, kind="table") for fold in folds]
        return cls(
            answers=(),
            rows=rows,
            target=target,
            weight=weight,
            groups=groups,
            n_rows=data.n_rows,
            seconds=np.empty(0),
            fold_of=fold_of,
            learns_from=np.packbits(is_training, axis=1),
        )

    def with_members(self, predictions: Sequence[Floats], seconds: Sequence[float]) -> Self:
        """A copy that holds these members' predictions, which are in the entries' order."""
        return replace(self, answers=tuple(predictions), seconds=np.array(seconds))

    def take_members(self, positions: Indices) -> Self:
        predictions = tuple(self.answers[position] for position in positions)
        return replace(self, answers=predictions, seconds=self.seconds[positions])

    def is_of(self, target: Target) -> bool:
        """Whether this is, row for row, the target of the training table."""
        if self.n_rows != len(target.values):
            return False
        return np.array_equal(self.target.values, target.values[self.rows])

    def is_valid_for(self, data: Dataset) -> bool:
        """Whether these are the training rows, and the folds kept any groups of theirs whole."""
        return self.is_of(data.target) and data.is_grouped_as(self.groups, self.rows)

    def has_weight(self) -> Mask:
        """Whether each entry's weight is positive."""
        return np.ones(len(self.rows), bool) if self.weight is None else self.weight > 0

    def splits(self) -> list[Fold]:
        """Folds of entries, on which to cross-validate a final estimator.

        They are the members' own folds, so groups stay whole and time runs forward.
        """
        has_weight = self.has_weight()
        masks = np.unpackbits(self.learns_from, axis=1, count=len(self.rows)).view(bool)
        folds = (
            Fold(
                train=np.flatnonzero(is_training & has_weight),
                test=np.flatnonzero((self.fold_of == index) & has_weight),
            )
            for index, is_training in enumerate(masks)
        )
        return [fold for fold in folds if len(fold.train) and len(fold.test)]


def _divide_holdout(target: Target, units: Indices) -> tuple[NDArray[np.int32], list[Mask]]:
    """Each entry's fold, and each fold's training entries. Rows of one unit stay together.

    A holdout has no other fold for a final estimator to learn from, so its rows are split again.
    """
    unit_codes = np.unique(units, return_inverse=True)[1]
    folds = shuffled_folds(DEFAULT_FOLDS, target, unit_codes, seed=0)
    fold_of = np.zeros(len(units), np.int32)
    for index, fold in enumerate(folds):
        fold_of[fold.test] = index
    return fold_of, [fold_of != index for index in range(len(folds))]
