"""A column of text, held as its distinct texts and each row's position among them."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.data.columns import as_list
from committee.data.text.memo import Memo
from committee.data.text.terms import TermCounts
from committee.data.text.words import MAX_CHARACTERS, normalise, text_length
from committee.data.types import ColumnLike
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.engine.runtime.threads import stop_if_cancelled

if TYPE_CHECKING:
    from committee.data.text.scorer import TextScorer

TextHashes = NDArray[np.uint64]

# Counting takes about 30 bytes a character while it runs. The counts of a larger column are not
# kept, but made again for each use, in blocks.
MAX_COUNTED_CHARACTERS = 20_000_000
_CHARACTERS_PER_BLOCK = 4_000_000
_MAX_SCORERS = 64  # Enough for the folds of a committee, which asks for each again and again.


class Corpus:
    """Distinct normalised texts, with their term counts and the scorers fitted to them."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self.scorers: Memo[TextScorer | None] = Memo(_MAX_SCORERS)
        self._counts: Memo[TermCounts] = Memo(1)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return type(self), (self.texts,)

    @cached_property
    def lengths(self) -> Indices:
        return np.fromiter(map(text_length, self.texts), np.intp, len(self.texts))

    @cached_property
    def hashes(self) -> TextHashes:
        """Saved models know their training texts by these, so they are part of the file format."""
        encoded = np.array([text.encode() for text in self.texts], object)
        return pd.util.hash_array(encoded, categorize=False)

    @cached_property
    def counted_lengths(self) -> Indices:
        """The number of characters of each text that give words."""
        return np.fromiter(map(len, self.texts), np.intp, len(self.texts)).clip(max=MAX_CHARACTERS)

    @cached_property
    def _keeps_counts(self) -> bool:
        return bool(self.counted_lengths.sum() <= MAX_COUNTED_CHARACTERS)

    def term_counts(self, positions: Indices) -> TermCounts:
        """The counts of the texts at these positions, of which there is at least one."""
        if not self._keeps_counts:
            return TermCounts.of([self.texts[position] for position in positions.tolist()])
        return self._counts.get("all", lambda: TermCounts.of(self.texts)).take(positions)

    def blocks(self, positions: Indices) -> Iterator[tuple[Indices, TermCounts]]:
        """The positions in runs whose counts fit in memory, each with those counts."""
        if len(positions) == 0:
            return
        block_ids = np.cumsum(self.counted_lengths[positions]) // _CHARACTERS_PER_BLOCK
        for block in np.split(positions, np.flatnonzero(np.diff(block_ids)) + 1):
            stop_if_cancelled()
            yield block, self.term_counts(block)


class Documents:
    """Each row's text. Texts that differ only in case or spacing are one, and a blank is missing.

    >>> documents = Documents.of(np.array(["Good  tea", None, "good tea", "Bad"]))
    >>> documents.corpus.texts, documents.lengths.tolist()
    (['good tea', 'bad'], [8.0, nan, 8.0, 3.0])
    """

    def __init__(self, corpus: Corpus, codes: Indices) -> None:
        self.corpus = corpus
        self.codes = codes  # Each row's position in the corpus, or -1 if its text is missing.

    @classmethod
    def of(cls, column: ColumnLike) -> Self:
        """Read a column. A value that is not a string is read as `str` writes it."""
        codes, values = _factorise(column)
        positions: dict[str, int] = {}
        texts = map(normalise, values)
        merged = [positions.setdefault(text, len(positions)) if text else -1 for text in texts]
        return cls(Corpus(list(positions)), np.array([*merged, -1], np.intp)[codes])

    def __reduce__(self) -> tuple[type, tuple[Corpus, Indices]]:
        """A pickle holds only these rows' texts, and no counts."""
        used = self.distinct
        corpus = Corpus([self.corpus.texts[position] for position in used.tolist()])
        return type(self), (corpus, np.where(self.codes < 0, -1, used.searchsorted(self.codes)))

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    @property
    def lengths(self) -> Floats:
        """Each row's `text_length`, or NaN if its text is missing."""
        return np.append(self.corpus.lengths, np.nan)[self.codes]

    @property
    def distinct(self) -> Indices:
        """The rising positions in the corpus of the texts that these rows have."""
        return np.flatnonzero(np.bincount(self.codes + 1)[1:])

    def take(self, rows: Indices | Mask | slice | None) -> Self:
        """These rows, which share the texts and their counts. None means all."""
        return self if rows is None else type(self)(self.corpus, self.codes[rows])


def _factorise(column: ColumnLike) -> tuple[Indices, list[str]]:
    """Each row's position among the distinct values, or -1, and those values as strings."""
    if not isinstance(column, np.ndarray | pd.Series):
        is_object = column.dtype.is_nested() or column.dtype.is_object()
        if (
            is_object or column.dtype.is_integer()
        ):  # NumPy would make floats of integers with nulls.
            column = np.fromiter(column.to_list(), object, len(column))
        else:
            column = column.to_numpy()
    if column.dtype != object and column.dtype.kind not in "UST":
        codes, distinct = pd.factorize(column)
        return codes, list(map(_as_string, as_list(distinct)))
    # pandas would take 1 and True as one value, and refuse lists.
    values = np.asarray(column, object)
    is_present = ~pd.isna(values)
    strings = values[is_present].tolist()
    if pd.api.types.infer_dtype(strings) != "string":
        strings = list(map(_as_string, strings))
    positions = {string: position for position, string in enumerate(dict.fromkeys(strings))}
    codes = np.full(len(values), -1)
    codes[is_present] = np.fromiter(map(positions.__getitem__, strings), np.intp, len(strings))
    return codes, list(positions)


def _as_string(value: object) -> str:
    """A whole float is written as an integer, which it was until a missing value joined it."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
