"""Training rows that stand for the new rows that will repeat one of them.

Folds keep copies together, so out-of-fold predictions show how members do on unseen rows alone.
But where the training rows repeat one another as a sample would, new rows are likely to repeat them
too, and a member that remembers its rows is worth more than the folds show.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from committee.core.splitters import Fold
from committee.data.copies import recurring_rows
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices

_MIN_REPEATED_SHARE = 0.05  # With fewer repeats, the gain is not worth further fits.


@dataclass(frozen=True, eq=False)
class Repeats:
    """Members' predictions of rows that they have learned from, to put in place of some entries."""

    entries: Indices  # They are in a random order, so that any share of them will do.
    # The others have a value for each of those entries.
    rows: Indices
    target: Target
    weight: Floats | None
    predictions: tuple[Floats, ...] = ()  # These are each member's `meta_features`.

    @classmethod
    def without_members(
        cls, entry_rows: Indices, folds: Sequence[Fold], data: Dataset
    ) -> Self | None:
        """None if few new rows are expected to repeat a training row."""
        if data.copy_codes is None:
            return None
        has_weight = data.weight_shares > 0
        share = recurring_rows(data.copy_codes, data.group_codes)[has_weight].mean()
        learned = folds[-1].train[has_weight[folds[-1].train]]
        if share < _MIN_REPEATED_SHARE or len(learned) == 0:
            return None
        rng = np.random.default_rng(0)
        # Rows that have copies would flatter the members, as most new repeats are of single rows.
        n_copies = np.bincount(data.copy_codes)[data.copy_codes]
        usable = np.flatnonzero(has_weight[entry_rows])
        order = np.argsort(rng.exponential(n_copies[entry_rows[usable]]), kind="stable")
        entries = usable[order[: math.ceil(share * len(usable))]]
        # No model learns from the rows of a holdout, so other rows take their place.
        rows = entry_rows[entries] if len(folds) > 1 else rng.choice(learned, len(entries))
        weight = None if data.weight is None else data.weight[rows]
        return cls(entries, rows, data.target.take(rows), weight)

    def put(self, by_entry: np.ndarray, by_repeat: np.ndarray, share: float) -> np.ndarray:
        """A copy of the entries' values, in which this share of the repeats have their own."""
        n_repeats = round(share * len(self.entries))
        mixed = by_entry.copy()
        mixed[self.entries[:n_repeats]] = by_repeat[:n_repeats]
        return mixed
