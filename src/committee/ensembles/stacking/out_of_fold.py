"""The record of members' out-of-fold predictions, which a final estimator learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from committee.core.metrics import PointwiseLoss, log_loss, rmse
from committee.core.splitters import DEFAULT_FOLDS, Fold, shuffled_folds, tested_rows
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.ensembles.stacking.repeats import Repeats

Fitted = TypeVar("Fitted")

# Whether new rows will repeat old ones is not certain, since resampling looks the same. So a blend
# may give up only this share of its log loss or squared error on unseen rows to gain on repeats.
_MAX_SACRIFICE = 0.05
_SHARES_OF_REPEATS = (1, 1 / 2, 1 / 4, 1 / 8)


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
    repeats: Repeats | None = None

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
            repeats=Repeats.without_members(rows, folds, data),
        )

    def with_members(
        self, predictions: Sequence[Floats], on_repeats: Sequence[Floats], seconds: Sequence[float]
    ) -> Self:
        """A copy that holds these members' predictions of the entries and of `repeats.rows`."""
        repeats = self.repeats and replace(self.repeats, predictions=tuple(on_repeats))
        return replace(self, answers=tuple(predictions), seconds=np.array(seconds), repeats=repeats)

    def take_members(self, positions: Indices) -> Self:
        on_repeats = self.repeats.predictions if self.repeats else ()
        return self.with_members(
            [self.answers[position] for position in positions],
            on_repeats=[on_repeats[position] for position in positions] if on_repeats else (),
            seconds=self.seconds[positions].tolist(),
        )

    def fit_with_repeats(
        self,
        fit: Callable[["OutOfFold"], Fitted],
        predict: Callable[[Fitted], Floats],
        entries: Indices,
        loss: PointwiseLoss | None = None,
    ) -> Fitted:
        """What `fit` learns from a record with as many repeats as cost little on unseen rows.

        `predict` gives its outputs for these `entries` as they are. `loss` is by default the log
        loss or the squared error.
        """
        without_repeats = fit(self)
        if self.repeats is None:
            return without_repeats
        of_rows = (loss or (log_loss if self.target.task.is_classification else rmse)).of_rows
        target = self.target.take(entries)
        weight = None if self.weight is None else self.weight[entries]

        def loss_on_unseen_rows(fitted: Fitted) -> float:
            return float(np.average(of_rows(target, predict(fitted)), weights=weight))

        max_loss = (1 + _MAX_SACRIFICE) * loss_on_unseen_rows(without_repeats)
        for share in _SHARES_OF_REPEATS:
            fitted = fit(self._mixed_with(self.repeats, share))
            if loss_on_unseen_rows(fitted) <= max_loss:
                return fitted
        return without_repeats

    def _mixed_with(self, repeats: Repeats, share: float) -> Self:
        """A copy in which this share of the repeats have taken the place of their entries."""
        values = repeats.put(self.target.values, repeats.target.values, share)
        weight = self.weight
        if weight is not None and repeats.weight is not None:
            weight = repeats.put(weight, repeats.weight, share)
        return replace(
            self,
            answers=tuple(
                repeats.put(by_entry, by_repeat, share)
                for by_entry, by_repeat in zip(self.answers, repeats.predictions, strict=True)
            ),
            rows=repeats.put(self.rows, repeats.rows, share),
            target=Target(values, self.target.task),
            weight=weight,
            repeats=None,
        )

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
