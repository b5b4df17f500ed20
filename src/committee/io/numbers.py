"""Numbers as people write them: 1.234,5 and $1,234.50, (12), 12- and 63%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.io.words import BLANKS, change_non_ascii, flags

_SAMPLED_CELLS = 20_000
_TELLING_WORDS = 500  # enough where there is no comma to speak against them
_TO_ASCII = {
    **{0xFF01 + offset: 0x21 + offset for offset in range(94)},  # full-width forms
    **dict.fromkeys(map(ord, BLANKS), ord(" ")),
    **dict.fromkeys((0x2212, 0x2013), ord("-")),
    0x2019: ord("'"),
}


def _grammar(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(([{group}]\d{{2,3}})*[{group}]\d{{3}}|([ ']\d{{3}})+)"
    return rf"(?i)^[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def plain_numbers(cells: pa.Array | pa.ChunkedArray, mark: str) -> NDArray[np.float64] | None:
    """The numbers, if every cell is one as a program would write it. This is the fast way."""

    def cast(some: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if mark == ",":  # A point then marks thousands, and must fail.
            some = pc.replace_substring(pc.replace_substring(some, ".", "!"), ",", ".")
        return some.cast(pa.float64())

    try:
        cast(cells[:64])  # a cast is slow to fail on many cells
        return cast(cells).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(words: pa.Array, mark: str) -> NDArray[np.float64]:
    """Each word's value under that decimal mark, or NaN.

    >>> parse_numbers(pa.array(["1.234,5", "(7)", "50%", "1.5"]), ",").tolist()
    [1234.5, -7.0, 0.5, nan]
    """
    if (plain := plain_numbers(words, mark)) is not None:
        return plain
    group = "," if mark == "." else "."
    words = change_non_ascii(words, lambda word: word.translate(_TO_ASCII))
    percent = flags(pc.ends_with(words, "%"))
    words = pc.replace_substring_regex(words, r" ?\p{Sc} ?| ?%$", "")
    words = pc.replace_substring_regex(words, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    words = pc.if_else(pc.match_substring_regex(words, _grammar(mark, group)), words, None)
    words = pc.replace_substring(pc.replace_substring_regex(words, f"[{group} ']", ""), mark, ".")
    return words.cast(pa.float64()).to_numpy(zero_copy_only=False) / np.where(percent, 100, 1)


def find_decimal_mark(cells: pa.Table) -> str | None:
    """The mark that more of the first cells need, or None where they do not tell."""
    head = cells.slice(0, max(5, _SAMPLED_CELLS // max(1, cells.num_columns)))
    texts = [column for column in head.columns if pa.types.is_string(column.type)]
    words = pa.chunked_array([part for text in texts for part in text.chunks], pa.string())
    words = pc.utf8_trim(words.unique(), BLANKS)
    has_commas = pc.any(pc.match_substring(words, ",")).as_py()
    if not has_commas and _likelier_mark(words[:_TELLING_WORDS]) == ".":
        return "."
    return _likelier_mark(words)


def _likelier_mark(words: pa.Array) -> str | None:
    point, comma = (np.count_nonzero(~np.isnan(parse_numbers(words, mark))) for mark in ".,")
    return None if point == comma else "." if point > comma else ","
