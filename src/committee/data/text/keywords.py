"""Choose the few words whose presence is a feature of its own.

A score adds up its words. Presence lets a tree use one word with another, or with another column.
"""

import numpy as np
from scipy import sparse

from committee.data.text.terms import TermCounts, TermHashes
from committee.data.text.training import TrainingTexts
from committee.engine.runtime.arrays import Floats, Indices

_MAX_KEYWORDS = 16
# The choice sees the targets, so it takes only words that chance would not give, even among 10,000.
_MIN_Z_SCORE = 4.5
_MAX_TAGS = 64
_MIN_TAG_COVERAGE = 0.95
_MIN_TEXTS = 5


def choose_keywords(counts: TermCounts, texts: TrainingTexts) -> TermHashes:
    """The sorted hashes of all words of a small vocabulary, or else of the strongest words."""
    presence = counts.text_tokens[:, : len(counts.words)].sign()
    frequency = np.bincount(presence.indices, minlength=len(counts.words))
    is_varied = (frequency >= _MIN_TEXTS) & (frequency <= presence.shape[0] - _MIN_TEXTS)
    words = np.flatnonzero(is_varied)
    is_covered = frequency[frequency >= _MIN_TEXTS].sum() >= _MIN_TAG_COVERAGE * frequency.sum()
    if len(words) > _MAX_TAGS or not is_covered:
        words = words[_strongest(presence[:, words], texts.targets, texts.weight)]
    return np.unique(counts.word_hashes[words])


def _strongest(presence: sparse.csr_array, targets: Floats, weight: Floats) -> Indices:
    """The columns whose texts differ most surely from the others, in any target."""
    residuals = weight[:, None] * (targets - np.average(targets, axis=0, weights=weight))
    sums = presence.T @ residuals
    frequency = presence.sum(axis=0)[:, None]
    # The word's own variance keeps a few texts of a rare class from looking like evidence.
    variance = np.maximum(presence.T @ residuals**2, frequency * (residuals**2).mean(axis=0))
    variance *= 1 - frequency / presence.shape[0]
    z_scores = np.divide(np.abs(sums), np.sqrt(variance), np.zeros_like(sums), where=variance > 0)
    strength = z_scores.max(axis=1)
    order = np.argsort(-strength, kind="stable")[:_MAX_KEYWORDS]
    return order[strength[order] >= _MIN_Z_SCORE]
