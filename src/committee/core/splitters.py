"""Which rows the members learn from, and which they are then asked about."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.core.parameters import check_number
from committee.data.groups import group_codes
from committee.data.targets import Target
from committee.engine.runtime.arrays import Indices


class Fold(NamedTuple):
    train: Indices
    test: Indices


def make_folds(cv: Any, X: Any, target: Target, groups: Any, seed: int) -> list[Fold]:
    """The folds of a count (None: 5), of a share to hold out, of a splitter or of a list."""
    if cv is None or isinstance(cv, Real):
        codes = group_codes(groups, len(target.values))
        return shuffled_folds(5 if cv is None else cv, target, codes, seed)
    rows = np.arange(len(target.values))
    from sklearn.model_selection import check_cv  # half a second, which most fits do without

    splits = check_cv(cv).split(X, target.as_y(), groups)
    folds = [Fold(rows[train], rows[test]) for train, test in splits]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError("cv must give at least one split, each with rows to train and to test.")
    return folds


def check_folds_have_weight(folds: Sequence[Fold], weight: NDArray[np.float64] | None) -> None:
    if weight is not None and not all(weight[fold.train].any() for fold in folds):
        raise ValueError(
            "A fold has no row of positive sample_weight to learn from. "
            "Leave out the rows of weight zero, or choose another cv."
        )


def shuffled_folds(cv: Any, target: Target, groups: Indices | None, seed: int) -> list[Fold]:
    """Deal rows, or whole groups, to folds class by class, so that each has its share of each.

    Unlike `StratifiedKFold`, it takes a class with fewer rows than there are folds.

    >>> target = Target.of_labels(list("aaaabb"))
    >>> [target.take(fold.test).as_y().tolist() for fold in shuffled_folds(2, target, None, 0)]
    [['a', 'a', 'b'], ['a', 'a', 'b']]
    """
    turns = stratified_order(target, groups, np.random.default_rng(seed))
    n_turns = int(turns.max()) + 1
    if n_turns == 1:
        unit = "sample" if len(turns) == 1 else "group"
        raise ValueError(f"Folds need rows to train and to test, but X has only 1 {unit}.")
    if isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True)
        n_folds = min(int(cv), n_turns)
        tests = [turns % n_folds == fold for fold in range(n_folds)]
    else:
        check_number("cv", cv, 0, 1, closed="neither")
        n_held = np.clip(round(cv * n_turns), 1, n_turns - 1)
        tests = [(turns + 1) * n_held // n_turns > turns * n_held // n_turns]
    return [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def stratified_order(target: Target, groups: Indices | None, rng: np.random.Generator) -> Indices:
    """When each row is dealt. A group goes with its rarest class, larger groups first."""
    units = np.arange(len(target.values)) if groups is None else groups
    sizes = np.bincount(units)
    strata = np.zeros(len(sizes), np.int32)
    if target.classes is not None:
        commonness = np.argsort(np.argsort(np.bincount(target.values), kind="stable"))
        strata[:] = target.n_outputs
        np.minimum.at(strata, units, commonness.astype(np.int32)[target.values])
    order = rng.permutation(len(sizes))
    # Sizes count only by their power of two, or the seed would have little say.
    order = order[np.lexsort((-np.frexp(sizes)[1][order], strata[order]))]
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order))
    return turns[units]
