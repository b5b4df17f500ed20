"""Numbers as people write them: 1.234,5 and $1,234.50, (12), 12- and 63%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing.patterns import matches
from committee.data.parsing.strings import WHITESPACE, ArrowColumn, to_mask
from committee.engine.runtime.arrays import Floats

_SAMPLED_VALUES = 20_000
_MIN_SAMPLED_ROWS = 5
_SAMPLE_WITHOUT_COMMAS = 500  # So few strings settle the mark, where no string has a comma.
_PROBED_VALUES = 64
_TO_ASCII = {
    **{0xFF01 + offset: 0x21 + offset for offset in range(94)},  # These are the full-width forms.
    **dict.fromkeys((ord(space) for space in WHITESPACE if not space.isascii()), ord(" ")),
    **dict.fromkeys((0x2212, 0x2013), ord("-")),
    0x2019: ord("'"),
}
_HAS_OTHER_FORMS = f"[{''.join(map(chr, _TO_ASCII))}]"


def _number_pattern(mark: str, group: str) -> str:
    """A regular expression for a number with this decimal mark and thousands separator."""
    whole = rf"\d+|[1-9]\d{{0,2}}(([{group}]\d{{2,3}})*[{group}]\d{{3}}|([ ']\d{{3}})+)"
    return rf"(?i)^[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def plain_numbers(text: ArrowColumn, mark: str) -> Floats | None:
    """The numbers, or None unless every value is written as a program would. This is fast."""

    def cast(values: ArrowColumn) -> ArrowColumn:
        if mark == ",":  # A point then marks thousands, and must fail.
            values = pc.replace_substring(pc.replace_substring(values, ".", "!"), ",", ".")
        return values.cast(pa.float64())

    try:
        cast(text[:_PROBED_VALUES])  # A cast is slow to fail on a long column.
        return cast(text).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(strings: pa.Array, mark: str) -> Floats:
    """Each string's value under that decimal mark, or NaN.

    >>> parse_numbers(pa.array(["1.234,5", "(7)", "50%", "1.5"]), ",").tolist()
    [1234.5, -7.0, 0.5, nan]
    """
    if (plain := plain_numbers(strings, mark)) is not None:
        return plain
    strings = to_ascii(strings)
    is_percent = to_mask(pc.ends_with(strings, "%"))
    strings = pc.replace_substring_regex(strings, r" ?\p{Sc} ?| ?%$", "")
    strings = pc.replace_substring_regex(strings, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return parse_numerals(strings, mark) / np.where(is_percent, 100, 1)


def parse_numerals(strings: pa.Array, mark: str) -> Floats:
    """The values of digits that may have a sign and thousands separators. Other text is NaN."""
    if (plain := plain_numbers(strings, mark)) is not None:
        return plain
    group = "," if mark == "." else "."
    strings = pc.if_else(matches(strings, _number_pattern(mark, group)), strings, None)
    for separator in (group, " ", "'"):
        strings = pc.replace_substring(strings, separator, "")
    return (
        pc.replace_substring(strings, mark, ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    )


def to_ascii(strings: pa.Array) -> pa.Array:
    """With ASCII in place of full-width forms, and of other spaces, minus signs and apostrophes."""
    chosen = matches(strings, _HAS_OTHER_FORMS)
    if not chosen.any():
        return strings
    changed = [string.translate(_TO_ASCII) for string in strings.filter(chosen).to_pylist()]
    return pc.replace_with_mask(strings, chosen, pa.array(changed, pa.string()))


def find_decimal_mark(table: pa.Table) -> str | None:
    """The decimal mark that parses more of the first values, or None if they do not tell."""
    head = table.slice(0, max(_MIN_SAMPLED_ROWS, _SAMPLED_VALUES // max(1, table.num_columns)))
    texts = [column for column in head.columns if pa.types.is_string(column.type)]
    strings = pa.chunked_array([chunk for text in texts for chunk in text.chunks], pa.string())
    strings = pc.utf8_trim(strings.unique(), WHITESPACE)
    has_commas = pc.any(pc.match_substring(strings, ",")).as_py()
    if not has_commas and _likelier_mark(strings[:_SAMPLE_WITHOUT_COMMAS]) == ".":
        return "."
    return _likelier_mark(strings)


def _likelier_mark(strings: pa.Array) -> str | None:
    n_by_point, n_by_comma = (
        np.count_nonzero(~np.isnan(parse_numbers(strings, mark))) for mark in ".,"
    )
    if n_by_point == n_by_comma:
        return None
    return "." if n_by_point > n_by_comma else ","
