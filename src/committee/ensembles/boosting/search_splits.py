"""Choose the rows that an automatic fit holds out while it searches."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from committee.core.splitters import Fold, shuffled_folds
from committee.data.copies import is_saturated
from committee.data.dataset import Dataset
from committee.data.training_table import with_text_scores
from committee.engine.runtime.arrays import Indices
from committee.ensembles.boosting.parameters import Auto

_N_FOLDS = 4
# No further folds are run once so many rows are held out, so many outside the largest class, and so
# many groups.
_ENOUGH_ROWS = 800
_ENOUGH_MINORITY_ROWS = 150
_ENOUGH_GROUPS = 20
_MAX_NEEDED_ROWS = 50_000  # A longer table holds out less than a fold.


class SearchSplit(NamedTuple):
    """Rows to train on, and rows to judge on, which the same schema reads."""

    training: Dataset
    validation: Dataset
    row_share: float = 1.0  # The training rows, as a share of those of the final fit.


def make_search_splits(
    data: Dataset, validation_fraction: float | Auto, seed: int, n_threads: int
) -> list[SearchSplit]:
    """As many folds as a steady loss needs, or none if no held-out row could be predicted.

    `data` must have no text scores yet, since each fold learns its own.
    """
    data = data.without_weightless_rows()
    if data.n_rows < 2:
        return []
    splits = []
    for fold in _choose_folds(data, validation_fraction, seed):
        if _tests_only_new_classes(data, fold):
            continue
        training = with_text_scores(data.take(fold.train), n_threads)
        validation = data.take(fold.test)
        if training.table.schema is not validation.table.schema:
            table = validation.table.with_schema(training.table.schema)
            validation = replace(validation, table=table)
        splits.append(SearchSplit(training, validation, training.n_rows / data.n_rows))
    return splits


def _choose_folds(data: Dataset, validation_fraction: float | Auto, seed: int) -> list[Fold]:
    units = _split_units(data)
    if validation_fraction != "auto":
        return shuffled_folds(float(validation_fraction), data.target, units, seed)
    share = _wanted_share(data)
    long_table_share = max(share, _MAX_NEEDED_ROWS / data.n_rows)
    if long_table_share < 1 / _N_FOLDS:
        return shuffled_folds(long_table_share, data.target, units, seed)
    folds = shuffled_folds(_N_FOLDS, data.target, units, seed)
    return folds[: ceil(len(folds) * share)]


def _tests_only_new_classes(data: Dataset, fold: Fold) -> bool:
    """Whether the fold learns none of the classes that it tests, so that its loss can only rise."""
    y = data.target.values
    return data.task.is_classification and not np.isin(y[fold.test], y[fold.train]).any()


def _wanted_share(data: Dataset) -> float:
    """The share of the rows to hold out. It is above 1 where even all of them are too few."""
    shares = [_ENOUGH_ROWS / data.n_rows]
    if data.task.is_classification:
        n_minority = data.n_rows - np.bincount(data.target.values).max()
        shares.append(_ENOUGH_MINORITY_ROWS / max(n_minority, 1))
    if data.group_codes is not None:
        shares.append(_ENOUGH_GROUPS / (data.group_codes.max() + 1))
    return max(shares)


def _split_units(data: Dataset) -> Indices | None:
    """A number that rows share if they must stay together, as a group or as copies."""
    units = data.split_units
    copies = data.copy_codes
    if copies is not None and is_saturated(copies, data.group_codes):
        # New rows will repeat these, so the held-out rows must be free to do so too.
        units = data.group_codes
        copies = None
    # Groups that form a single unit can only be divided by their rows.
    return units if units is not None and units.any() else copies
