"""Recognise a model's training rows later, from a few kilobytes of hashes."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from committee.data.copies import row_hashes
from committee.data.dataset import Dataset
from committee.data.hashing import hash_rows
from committee.data.schema import Schema
from committee.data.targets import Target
from committee.engine.runtime.arrays import Indices

# Files hold hashes of the rows that these three choose, so they must not change.
_MAX_ROWS = 1024
_MIN_ROWS = 32
_MAX_VALUES = 2**16  # A wide table gives fewer rows, to bound the time.

_SIGNIFICANCE = 1e-3
_MIN_SHARE = 0.02  # A smaller share of training rows among new ones hardly moves a score.
_MIN_SHARE_OF_COPIES = 0.5


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Hashes of a random sample of a table's rows, each with its target.

    They hold no value of the table, and can only confirm a whole row that is already known.

    >>> from committee.data.table import Table
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> data = Dataset(Table.unshared(X), Target.of_labels(X[:, 0] > 0))
    >>> known = Fingerprint.of(data.take(np.arange(100)))
    >>> [known.overlaps(data.take(np.arange(start, 200))) for start in (50, 100)]
    [True, False]
    """

    hashes: NDArray[np.uint32]  # They are sorted, and leave out rows of weight zero.
    sampled_share: float
    n_rows: int
    checksum: int  # It covers the sampled rows in their order.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        sample = data.take(_sampled_rows(data))
        hashes = _hashes(sample)
        return cls(
            hashes=np.sort(hashes if sample.weight is None else hashes[sample.weight > 0]),
            sampled_share=sample.n_rows / data.n_rows,
            n_rows=data.n_rows,
            checksum=zlib.crc32(hashes.astype("<u4").tobytes()),
        )

    def is_of(self, data: Dataset) -> bool:
        """Whether these are the same rows in the same order."""
        return data.n_rows == self.n_rows and Fingerprint.of(data).checksum == self.checksum

    def overlaps(self, data: Dataset) -> bool:
        """Whether some or all of these rows are rows of the table, in any order."""
        weighted = data.without_weightless_rows()
        hashes = _hashes(weighted)
        is_match = np.isin(hashes, self.hashes)
        share = is_match.mean() / self.sampled_share
        if share < _MIN_SHARE:
            return False
        if data.weight is None and self.is_of(data):
            return True
        if np.array_equal(np.sort(hashes), self.hashes):
            return True
        if _share_more_than_by_chance(hashes, self.hashes):
            return True
        # Where the table itself is full of copies, they pass for chance in that test.
        return share > _MIN_SHARE_OF_COPIES and _would_be_copies(weighted, np.flatnonzero(is_match))


def _would_be_copies(data: Dataset, rows: Indices) -> bool:
    """Whether most of these rows, if they occurred once more, would be copies and not repeats."""
    codes = data.take(np.concatenate([np.arange(data.n_rows), rows])).copy_codes
    if codes is None:
        return False
    return bool(np.mean(codes[rows] == codes[data.n_rows :]) > _MIN_SHARE_OF_COPIES)


def _sampled_rows(data: Dataset) -> Indices | None:
    """None means all. Unlike that of a `Generator`, the stream of a `RandomState` never changes."""
    size = min(max(_MAX_VALUES // max(data.table.schema.n_columns, 1), _MIN_ROWS), _MAX_ROWS)
    if data.n_rows <= size:
        return None
    rows = np.random.RandomState(0).randint(data.n_rows, size=size, dtype=np.int64)
    return np.unique(rows).astype(np.intp)


def _hashes(data: Dataset) -> NDArray[np.uint32]:
    # The factor keeps a value in X from cancelling against the same value in y.
    combined = row_hashes(data.table) * np.uint64(3) + _target_hashes(data.target)
    return (combined >> np.uint64(32)).astype(np.uint32)


def _target_hashes(target: Target) -> NDArray[np.uint64]:
    """Labels are hashed by their text, since their codes depend on the other classes."""
    values = target.values
    if target.task.is_classification:
        texts = [str(label).encode(errors="replace") for label in target.task.classes.tolist()]
        # The last entry is for the code -1, of a label that the model lacks.
        values = np.array([*map(zlib.crc32, texts), np.nan])[values, None]
    return hash_rows(Schema.layout_of(values), values)


def _share_more_than_by_chance(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> bool:
    """Whether more values are in both samples than if the two were independent.

    New rows of a few discrete columns do equal training rows, but then rows also repeat within
    each sample. In independent samples, the occurrences of a value fall on either side at random.
    """
    _, counts = np.unique(np.concatenate([first, second]), return_counts=True)
    counts = counts[counts > 1]
    share = len(first) / (len(first) + len(second))
    expected = np.mean(1 - share**counts - (1 - share) ** counts)
    observed = len(np.intersect1d(first, second)) / len(counts)
    # Chernoff's bound on the probability of so many is exp(-n * divergence).
    divergence = rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
    return bool(observed > expected and len(counts) * divergence > -np.log(_SIGNIFICANCE))
