"""Tell numerals that name something, such as postcodes, from numerals that are amounts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing.centuries import CENTURY
from committee.data.parsing.numbers import plain_numbers
from committee.data.parsing.patterns import extract, matches
from committee.data.parsing.screening import MIN_DISTINCT_AMOUNTS, PROBED_STRINGS
from committee.data.parsing.strings import ArrowColumn, DistinctStrings, to_mask
from committee.data.text_values import MAX_EXACT_INTEGER
from committee.engine.runtime.arrays import Mask

_MIN_PADDED_WIDTH = 3
_MIN_POSTCODE_WIDTH = 4
_MIN_ROWS_PER_CODE = 2  # Values that seldom recur would be useless as categories.
_MIN_ROWS_OF_FREQUENT_CODE = 5
_LETTERED_CODE = r"^[A-Z]{1,3}-?\d[\d.]*[A-Z]?$"
_LETTERS_ALONE = r"^[A-Za-z]+$"
_SEASON = r"^\d\d(?P<start>\d\d)[-/](?P<end>\d\d)$"
_MEANS_MISSING = r"(?i)^(unk(nown)?|not? .+|refused|declined|pending|error|invalid|tb[acd])$"


def are_zero_padded_codes(text: ArrowColumn) -> bool:
    """Digits of one width, some with a leading zero, are postcodes or the like, not amounts."""
    if not pc.all(pc.ascii_is_decimal(text[:PROBED_STRINGS]), min_count=0).as_py():
        return False
    widths = pc.min_max(pc.binary_length(text)).as_py()
    return bool(
        _MIN_PADDED_WIDTH <= (widths["min"] or 0) == widths["max"]
        and pc.any(pc.starts_with(text, "0")).as_py()
        and pc.all(pc.ascii_is_decimal(text)).as_py()
    )


def has_leading_zeros(numerals: pa.Array) -> bool:
    return bool(matches(numerals, r"^0\d\d").any())


def are_among_lettered_codes(strings: DistinctStrings, is_stray: Mask) -> bool:
    """Whether recurring numerals stand beside codes with a letter, as 250.01 does beside V57."""
    is_code = matches(strings.values.filter(is_stray), _LETTERED_CODE)
    return bool(strings.counts[is_stray][is_code].sum() > 1 and _recur(strings))


def are_among_categories(
    strings: DistinctStrings, is_word: Mask, is_number: Mask, max_lost_rows: float
) -> bool:
    """Whether the words, such as Ground and Basement among floors, say more than the numbers.

    As missing values the words cannot be told apart, which costs all but the most frequent one. As
    categories, the numbers that seldom recur are lost.
    """
    words = strings.values.filter(is_word)
    counts = strings.counts[is_word][~matches(words, _MEANS_MISSING)]
    n_merged = counts.sum() - counts.max(initial=0)
    n_rare = strings.counts[is_number & (strings.counts < _MIN_ROWS_OF_FREQUENT_CODE)].sum()
    return bool(n_merged > max(max_lost_rows, n_rare))


def are_seasons(text: pa.Array) -> bool:
    """Whether each runs into the next year, as 2009-10 does, which could be a month otherwise."""
    years = extract(text.drop_null(), _SEASON)
    start, end = (years[name].drop_null().cast(pa.int64()).to_numpy() for name in ("start", "end"))
    return len(start) > 1 and bool(((start + 1) % CENTURY == end).all())


def are_quoted_codes(strings: DistinctStrings) -> bool:
    """Whether a data frame holds these plain numerals as text on purpose.

    A missing-value marker explains why numbers were left as text. Without one they may still be
    a part of such a column, so they are codes only if they look like codes: padded with zeros, too
    long for a float, distinct only as text, or recurring and either few, frequent or shaped like
    postcodes.
    """
    text = strings.values.drop_null()
    if strings.numbers is not None or not len(text):
        return False
    if matches(text, r"^0\d\d+$").any() and matches(text, _LETTERS_ALONE).any():
        return True
    numbers = plain_numbers(text, ".")
    if numbers is None:
        return False
    is_digits = to_mask(pc.ascii_is_decimal(text))
    if has_leading_zeros(text) or (numbers[is_digits] > MAX_EXACT_INTEGER).any():
        return True
    if strings.values.null_count:
        return False
    if len(np.unique(numbers[~is_digits])) < np.count_nonzero(~is_digits):
        return True
    if len(text) < MIN_DISTINCT_AMOUNTS:
        return _recur(strings) or bool(is_digits.all())
    if not (is_digits.all() and _recur(strings)):
        return False
    counts = strings.counts
    if 2 * counts[counts >= _MIN_ROWS_OF_FREQUENT_CODE].sum() >= counts.sum():
        return True
    widths = pc.binary_length(text).to_numpy()
    # A postcode may have lost its leading zero. Amounts that recur are mostly round.
    have_one_width = widths.min() >= max(_MIN_POSTCODE_WIDTH, widths.max() - 1)
    return bool(have_one_width and 2 * np.count_nonzero(numbers % 10) > len(numbers))


def _recur(strings: DistinctStrings) -> bool:
    return bool(strings.counts.sum() >= _MIN_ROWS_PER_CODE * np.count_nonzero(strings.counts))
