"""Tell categories, labels with structure, free text and ids apart, by their values alone."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from committee.data.text.words import DIGITS, IDEOGRAPHS, SYMBOLS, normalise

TextKind = Literal["category", "label", "text", "id"]

_MAX_SAMPLE = 1_000  # The number of distinct values that are looked at.
_MAX_CHARACTERS = 200  # The start of a value shows its kind.
_MIN_VALUES = 20  # Fewer distinct values are too few to learn their words from.
_MIN_PLAIN_WORDS = 100  # The same for single words, which have only their spelling to learn from.
_MIN_SENTENCE_WORDS = 4  # On average, in a table too small to judge by repeats.
_MIN_LONG_WORDS = 10  # On average, in values that are text however often they are repeated.
_MIN_LONG_CHARACTERS = 80
_MIN_ROWS_PER_LEVEL = 2
_MIN_DISTINCT_SHARE_OF_ID = 0.95
_MIN_COMMON_SHARE = 0.05  # A part of this share of the values is too common to be chance.
_MIN_COMMON_COUNT = 5
_PREFIX_LENGTH = 2

_PART = re.compile(rf"[^{SYMBOLS}{IDEOGRAPHS}]+|[{IDEOGRAPHS}\U0001f000-\U0001faff]")
_HEXADECIMAL = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b(0x)?[0-9a-f]{6,}\b")


def text_kind(distinct: Sequence[str], counts: np.ndarray) -> TextKind:
    """The kind of a column of strings, from its distinct values and the number of rows of each.

    A "category" is learned from by its code, and "text" by its words. A "label" is repeated like a
    category, but shares words with other labels, and gets both. An "id" has nothing to learn from.

    >>> text_kind([f"C{number:05}" for number in range(50)], np.ones(50))
    'id'
    >>> text_kind([f"Core i{number % 3} {number}00" for number in range(50)], np.full(50, 9))
    'label'
    """
    n_values = len(distinct)
    n_rows = counts.sum()
    if n_values < _MIN_VALUES and n_rows >= _MIN_ROWS_PER_LEVEL * n_values:
        return "category"
    values = _sample(distinct)
    parts = [_PART.findall(value) for value in values]
    n_words = np.mean([value.count(" ") + 1 for value in values])
    if n_values < _MIN_VALUES:
        return "text" if n_words >= _MIN_SENTENCE_WORDS or _are_long(values) else "category"
    if n_values >= _MIN_DISTINCT_SHARE_OF_ID * n_rows and _are_ids(values):
        return "id"
    if _are_long(values):
        return "text"
    is_repeated = 2 * np.count_nonzero(counts == 1) <= n_rows
    if _have_structure(parts):
        return "label" if is_repeated else "text"
    if is_repeated:
        return "category"
    if n_words >= 2:
        return "text"
    if n_values < _MIN_PLAIN_WORDS and _most([value.isalpha() for value in values]):
        return "category"
    is_nearly_distinct = n_values >= _MIN_DISTINCT_SHARE_OF_ID * n_rows
    return "text" if is_nearly_distinct or not _are_ids(values) else "category"


def _sample(distinct: Sequence[str]) -> list[str]:
    positions = np.linspace(0, len(distinct) - 1, min(len(distinct), _MAX_SAMPLE)).astype(int)
    return [normalise(distinct[position][:_MAX_CHARACTERS]) for position in positions.tolist()]


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _are_long(values: list[str]) -> bool:
    """Whether they are sentences. Two ideographs count as one word."""
    n_spaces = sum(value.count(" ") for value in values)
    n_ideographs = len(re.findall(f"[{IDEOGRAPHS}]", "".join(values)))
    n_words = 1 + (n_spaces + n_ideographs / 2) / len(values)
    n_characters = sum(map(len, values)) / len(values)
    return n_words >= _MIN_LONG_WORDS or n_characters >= _MIN_LONG_CHARACTERS


def _shared_parts(parts: list[list[str]], min_count: float) -> set[str]:
    """The parts of at least `min_count` values, except those of nearly all."""
    counts = Counter(part for each in parts for part in set(each))
    max_count = (1 - _MIN_COMMON_SHARE) * len(parts)
    return {part for part, count in counts.items() if min_count <= count <= max_count}


def _have_structure(parts: list[list[str]]) -> bool:
    """Whether most values have several parts, of which one says what other values it is like."""
    shared = _shared_parts(parts, min_count=2)
    return _most([len(each) > 1 and not shared.isdisjoint(each) for each in parts])


def _are_ids(values: list[str]) -> bool:
    """Whether they are serial numbers or random codes, with no part that puts them in groups."""
    is_one_length = len(set(map(len, values))) == 1
    values = [_HEXADECIMAL.sub(_zero_unless_word, value) for value in values]
    min_common = max(_MIN_COMMON_SHARE * len(values), _MIN_COMMON_COUNT)
    if _shared_parts([_PART.findall(value) for value in values], min_common):
        return False
    letters = [DIGITS.sub("", value) for value in values]
    if Counter(letters).most_common(1)[0][1] > (1 - _MIN_COMMON_SHARE) * len(values):
        return True
    has_digits = [bare != value for bare, value in zip(letters, values, strict=True)]
    if not _most(has_digits) or not is_one_length or _most([" " in value for value in values]):
        return False
    parts = [_PART.findall(value) for value in letters]
    shared = _shared_parts(parts, min_count=2)
    if _most([not shared.isdisjoint(each) for each in parts]):
        return False
    prefixes = [[value[:_PREFIX_LENGTH]] for value in values if not value[0].isdigit()]
    return not _shared_parts(prefixes, min_common)


def _zero_unless_word(match: re.Match[str]) -> str:
    """A number in hexadecimal has no letters worth reading, unlike "facade" or "ab1234"."""
    is_word = re.fullmatch(r"[a-f]{1,3}[0-9]+|[a-f]{6,7}", match[0])
    return match[0] if is_word else "0"
