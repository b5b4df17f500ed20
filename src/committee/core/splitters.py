"""Every way in which the library divides rows into some to train on and some to test on."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from committee.core.parameters import check_number
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices, Mask

DEFAULT_FOLDS = 5


class Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    def split(self, X: object, y: object, groups: object) -> Iterable[tuple[Indices, Indices]]: ...


CVLike: TypeAlias = float | str | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None


class Fold(NamedTuple):
    train: Indices
    test: Indices


def make_folds(cv: CVLike, data: Dataset, seed: int) -> list[Fold]:
    """The folds of a count (None means 5), of a share to hold out, of a splitter or of a list.

    No fold trains on a copy of a row that it tests, unless the user has named the rows.
    """
    cv = DEFAULT_FOLDS if cv is None else cv
    if data.times is not None:
        check_number("With times, cv", cv, 2, integer=True)
        assert isinstance(cv, Integral)
        folds = forward_folds(int(cv), data.times, data.group_codes)
    elif isinstance(cv, Real):
        folds = shuffled_folds(cv, data.target, data.split_units, seed)
    else:
        return _folds_of_splitter(cv, data)
    return _purge_copies(folds, data)


def _folds_of_splitter(cv: CVLike, data: Dataset) -> list[Fold]:
    from sklearn import model_selection  # It is slow to import, and most fits do without.

    rows = np.arange(data.n_rows)
    splits = model_selection.check_cv(cv).split(data.table.source, data.target.as_y(), data.groups)
    folds = [Fold(rows[train], rows[test]) for train, test in splits]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError("cv must give at least one split, each with rows to train and to test.")
    names_rows = isinstance(cv, model_selection.PredefinedSplit) or not hasattr(cv, "split")
    if names_rows or data.copy_codes is None:
        return folds
    # Any other splitter may place a row by its time or its group, so its rows must not move.
    places_rows_freely = type(cv) in (
        model_selection.KFold,
        model_selection.LeaveOneOut,
        model_selection.RepeatedKFold,
        model_selection.RepeatedStratifiedKFold,
        model_selection.ShuffleSplit,
        model_selection.StratifiedKFold,
        model_selection.StratifiedShuffleSplit,
    )
    if places_rows_freely:
        return _gather_copies(folds, data.copy_codes)
    return _purge_copies(folds, data)


def _gather_copies(folds: list[Fold], copies: Indices) -> list[Fold]:
    """The folds, with all copies of a row wherever one of them was."""
    # The first copy would not do: in a table that is written twice, later folds would be empty.
    order = np.random.default_rng(0).permutation(len(copies))
    chosen = order[np.unique(copies[order], return_index=True)[1]][copies]
    return (
        _usable(
            Fold(*(np.flatnonzero(np.isin(chosen, rows, kind="table")) for rows in fold))
            for fold in folds
        )
        or folds
    )


def _purge_copies(folds: list[Fold], data: Dataset) -> list[Fold]:
    """The folds, without the training rows that are copies of their test rows."""
    copies = data.copy_codes
    if copies is None:
        return folds
    return (
        _usable(
            Fold(train[~np.isin(copies[train], copies[test], kind="table")], test)
            for train, test in folds
        )
        or folds
    )


def _usable(folds: Iterable[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.train) and len(fold.test)]


def check_folds_have_weight(folds: Sequence[Fold], weight: Floats | None) -> None:
    if weight is not None and not all(weight[fold.train].any() for fold in folds):
        raise ValueError(
            "A fold has no row of positive sample_weight to learn from. "
            "Leave out the rows of weight zero, or choose another cv."
        )


def shuffled_folds(
    cv: float | Real, target: Target, groups: Indices | None, seed: int
) -> list[Fold]:
    """Stratified folds that keep groups whole. A fractional `cv` holds that share out, once.

    Unlike `StratifiedKFold`, it takes a class with fewer rows than there are folds.

    >>> target = Target.of_labels(list("aaaabb"))
    >>> [target.take(fold.test).as_y().tolist() for fold in shuffled_folds(2, target, None, 0)]
    [['a', 'a', 'b'], ['a', 'a', 'b']]
    """
    ranks = _stratified_ranks(target, groups, seed)
    n_units = int(ranks.max()) + 1
    if n_units == 1:
        unit = "sample" if len(ranks) == 1 else "group"
        raise ValueError(f"Folds need rows to train and to test, but X has only 1 {unit}.")
    if isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True)
        n_folds = min(int(cv), n_units)
        tests = [ranks % n_folds == fold for fold in range(n_folds)]
    else:
        check_number("cv", cv, 0, 1, closed="neither")
        n_held = np.clip(round(float(cv) * n_units), 1, n_units - 1)
        tests = [(ranks + 1) * n_held // n_units > ranks * n_held // n_units]
    return [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def forward_folds(n_folds: int, times: Indices, groups: Indices | None) -> list[Fold]:
    """Folds that test on later rows than they train on. No time or group is on both sides."""
    from sklearn.model_selection import TimeSeriesSplit

    distinct = np.unique(times)
    if len(distinct) < 3:
        raise ValueError("Folds in time order need at least 3 distinct times.")
    folds = []
    for past, later in TimeSeriesSplit(min(n_folds, len(distinct) - 1)).split(distinct):
        train = np.isin(times, distinct[past])
        test = np.isin(times, distinct[later])
        if groups is not None:
            train &= ~np.isin(groups, groups[test])
        if train.any():
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise ValueError("Every group recurs later, so no fold can keep both groups and times.")
    return folds


def validation_split(data: Dataset, fraction: float, seed: int) -> Fold:
    """The split for early stopping: shuffled, stratified, and with groups and copies kept whole.

    `fraction` counts groups or distinct rows. Every class keeps a row to train on, however rare it
    is, and rows of weight zero are in neither part.
    """
    used = np.arange(data.n_rows) if data.weight is None else np.flatnonzero(data.weight)
    target = data.target.take(used)
    units = None if data.split_units is None else np.unique_inverse(data.split_units[used])[1]
    ranks = _stratified_ranks(target, units, seed)
    n_units = ranks.max() + 1
    first_of_class = np.full(target.strata.max() + 1, n_units)
    np.minimum.at(first_of_class, target.strata, ranks)
    spare = np.flatnonzero(~np.isin(np.arange(n_units), first_of_class))
    if len(spare) == 0:
        unit = "sample" if data.groups is None else "group"
        raise ValueError(
            f"Early stopping cannot hold anything out of {n_units} {unit}(s): all are needed for "
            "training. Pass X_val and y_val, or set n_iter_no_change=None."
        )
    # Even steps through units that are sorted by class give each class its share.
    n_held = min(max(round(fraction * n_units), 1), len(spare))
    steps = (np.arange(n_held) + 0.5) * len(spare) / n_held
    is_held = np.isin(ranks, spare[steps.astype(np.intp)])
    return _purge_copies([Fold(used[~is_held], used[is_held])], data)[0]


def units_of(rows: Indices, data: Dataset) -> Indices:
    """A label for each of these rows of `data`, which rows share if they must stay together."""
    return rows if data.split_units is None else data.split_units[rows]


def odd_half(units: ArrayLike) -> Mask:
    """The rows of every second unit, such as a group, so that the two halves share no unit."""
    return np.unique(units, return_inverse=True)[1] % 2 == 1


def _stratified_ranks(target: Target, groups: Indices | None, seed: int) -> Indices:
    """The place of each row's unit, a group or the row itself, in a shuffle sorted by class.

    A group counts as its rarest class, and larger groups come first.
    """
    units = np.arange(len(target.values)) if groups is None else groups
    sizes = np.bincount(units)
    strata = np.zeros(len(sizes), np.int32)
    if target.task.is_classification:
        commonness = np.argsort(np.argsort(np.bincount(target.values), kind="stable"))
        strata[:] = target.n_outputs
        np.minimum.at(strata, units, commonness.astype(np.int32)[target.values])
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Sizes count only by their power of two, or the seed would make little difference.
    order = order[np.lexsort((-np.frexp(sizes)[1][order], strata[order]))]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks[units]


def tested_rows(folds: Sequence[Fold]) -> Indices:
    """The test rows of one fold after another."""
    return np.concatenate([fold.test for fold in folds])
