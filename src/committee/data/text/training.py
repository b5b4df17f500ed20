"""What a scorer learns from: the distinct texts, each with a mean target, a weight and a fold."""

from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from committee.data.groups import join_groups
from committee.data.targets import Target
from committee.data.text.documents import MAX_COUNTED_CHARACTERS, Documents
from committee.engine.runtime.arrays import Floats, Indices

MAX_SCORES = 32
_N_FOLDS = 8
_MIN_TEXTS = 6
_MAX_TEXTS = 200_000
_MAX_CHARACTERS_TIMES_SCORES = 200_000_000  # The time of a fit grows with this product.
# These estimate the time that one score takes on one core.
_SECONDS_PER_CHARACTER = 3e-8
_SECONDS_PER_TEXT = 6e-6


@dataclass(frozen=True, eq=False)
class TrainingTexts:
    """They are in the order of their hashes, so the order of the rows does not matter."""

    positions: Indices  # In the corpus.
    targets: Floats  # A column for each score.
    weight: Floats
    folds: Indices
    rows_per_text: float

    @classmethod
    def of(
        cls, documents: Documents, target: Target, weight: Floats | None, units: Indices | None
    ) -> Self | None:
        """None if there are too few texts to learn from."""
        weight = np.ones(documents.n_rows) if weight is None else weight / weight.max()
        rows = np.flatnonzero((documents.codes >= 0) & (weight > 0))
        documents = documents.take(rows)
        positions = documents.distinct
        if len(positions) < _MIN_TEXTS:
            return None
        positions = positions[np.argsort(documents.corpus.hashes[positions])]
        text_ids = pd.Index(positions).get_indexer(documents.codes)
        text_units = _units_of_texts(text_ids, None if units is None else units[rows])

        codes, table = _target_table(target.take(rows), weight[rows])
        lengths = documents.corpus.counted_lengths[positions]
        kept = _sample(text_units, lengths, n_scores=table.shape[1])
        shares = sparse.csr_array((weight[rows], (text_ids, codes)), (len(positions), len(table)))
        shares = shares[kept]
        totals = shares.sum(axis=1)
        targets = (shares @ table) / totals[:, None]
        # Repeats of a text say little more about its words, so its weight levels off.
        text_weight = 2 * totals / (totals + np.median(totals))
        folds = pd.factorize(text_units[kept])[0]
        if folds.max() == 0:  # One unit has filled the sample.
            folds = np.arange(len(kept))
        return cls(
            positions[kept], targets, text_weight, folds % _N_FOLDS, len(rows) / len(positions)
        )

    def digest(self) -> bytes:
        """A hash of all that a scorer's fit depends on, within one corpus."""
        arrays = (self.positions, self.targets, self.weight, self.folds)
        return sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _units_of_texts(text_ids: Indices, units: Indices | None) -> Indices:
    """Texts that share a unit of rows are one unit. They are numbered in order of appearance."""
    own_units = np.arange(text_ids.max() + 1)
    if units is None:
        return own_units
    joined = join_groups(units, text_ids)
    text_units = np.empty_like(own_units)
    text_units[text_ids] = joined
    # Where joining would chain the table together, a text of several units, such as "ok" or a
    # common label, is a unit of its own.
    shared = text_ids[text_units[text_ids] != joined]
    text_units[shared] = joined.max() + 1 + shared
    return pd.factorize(text_units)[0]


def _sample(units: Indices, lengths: Indices, n_scores: int) -> Indices:
    """The texts of the first units, as many as a fit has time for."""
    order = np.argsort(units, kind="stable")[:_MAX_TEXTS]
    return np.sort(order[np.cumsum(lengths[order]) <= _max_characters(n_scores)])


def _max_characters(n_scores: int) -> int:
    return min(MAX_COUNTED_CHARACTERS, _MAX_CHARACTERS_TIMES_SCORES // n_scores)


class ScorerCost(NamedTuple):
    """About how long a scorer takes to fit to a column, or to a share of its rows."""

    seconds: float  # If it learned from every text.
    max_share: float  # The share of the texts that its sample holds.

    @classmethod
    def of(cls, documents: Documents, target: Target) -> Self:
        lengths = documents.corpus.counted_lengths[documents.distinct]
        is_binary = target.task.n_classes == 2
        n_scores = 1 if is_binary else min(target.n_outputs, MAX_SCORES)
        n_characters = int(lengths.sum())
        seconds = _SECONDS_PER_CHARACTER * n_characters + _SECONDS_PER_TEXT * len(lengths)
        excess = max(len(lengths) / _MAX_TEXTS, n_characters / _max_characters(n_scores), 1)
        return cls(n_scores * seconds, 1 / excess)

    def of_share(self, share: float) -> float:
        return self.seconds * min(share, self.max_share)


def _target_table(target: Target, weight: Floats) -> tuple[Indices, Floats]:
    """Each row's position in a table, and that table of what the scores are to predict."""
    if target.task.is_regression:
        table = np.column_stack([_normal_scores(column, weight) for column in target.values.T])
        if target.n_outputs > MAX_SCORES:
            table = np.einsum("rt,ts->rs", table, _random_signs(target.n_outputs))
        return np.arange(len(table)), table
    codes = target.values.astype(np.intp)
    if target.n_outputs > MAX_SCORES:
        return codes, _random_signs(target.n_outputs)
    return codes, np.eye(2)[:, 1:] if target.n_outputs == 2 else np.eye(target.n_outputs)


def _normal_scores(values: Floats, weight: Floats) -> Floats:
    """The values' ranks as quantiles of a normal distribution, so that no wild value dominates."""
    _, ranks = np.unique(values, return_inverse=True)
    shares = np.bincount(ranks, weight) / weight.sum()
    margin = 0.5 / len(shares) ** 2
    return special.ndtri(np.clip(np.cumsum(shares) - shares / 2, margin, 1 - margin))[ranks]


def _random_signs(n_outputs: int) -> Floats:
    """An output code: each score tells one half of the classes from the other. It is fixed."""
    hashes = pd.util.hash_array(np.arange(1, n_outputs * MAX_SCORES + 1))
    return np.where(hashes % 2, 1.0, -1.0).reshape(n_outputs, MAX_SCORES)
