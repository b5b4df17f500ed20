"""A column of text as its distinct strings, so that each is cleaned and parsed only once."""

import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.text_values import quoted
from committee.engine.runtime.arrays import Floats, Mask

WHITESPACE = " \t\r\n\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray
Scalar = TypeVar("Scalar", bound=np.generic)


class DistinctStrings(NamedTuple):
    """A dictionary-encoded column."""

    values: pa.Array  # A string that marks a missing value is null here.
    codes: NDArray[np.integer]  # Each row's position in `values`, or -1 if the row is empty.
    counts: NDArray[np.intp]  # The number of rows that hold each string, or 0 if it is null.
    numbers: Floats | None = None  # The values that were declared as numbers, and NaN for text.
    rows_above: int = 0  # The rows of earlier blocks, which messages count too.

    def per_row(self, per_string: NDArray[Scalar], missing: float | None = None) -> NDArray[Scalar]:
        """Expand one value for each string to one for each row. Empty rows get `missing`."""
        return np.append(per_string, np.array(missing, per_string.dtype))[self.codes]

    def example(self, chosen: Mask) -> str:
        """The first chosen string of the column and its row, for a message."""
        row = int(self.per_row(chosen, False).argmax())
        return (
            f"{quoted(self.values[self.codes[row]].as_py())} in row {self.rows_above + row + 1:,}"
        )

    def or_declared(self, parsed: Floats) -> Floats:
        """These values of the strings, except where a number was declared."""
        if self.numbers is None:
            return parsed
        return np.where(np.isnan(self.numbers), parsed, self.numbers)


def distinct_strings(column: pa.ChunkedArray, markers: Collection[str]) -> DistinctStrings:
    """Markers become missing values. Text is trimmed, unless the file declares it as categories."""
    encoded = column.dictionary_encode().combine_chunks()
    values = encoded.dictionary.cast(pa.string())
    if not pa.types.is_dictionary(column.type):
        values = _clean(values)
    values = pc.if_else(pc.is_in(values, pa.array(markers, pa.string())), None, values)
    codes = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    return DistinctStrings(values, codes, np.where(to_mask(values.is_valid()), counts, 0))


def with_numbers(
    text: pa.ChunkedArray, numbers: Floats, markers: Collection[str]
) -> DistinctStrings:
    """As `distinct_strings`, for a column in which some rows were declared as these numbers."""
    is_number = ~np.isnan(numbers)
    if not is_number.any():
        return distinct_strings(text, markers)
    # The number 1.125 and the text "1.125" are kept apart, since the text may mean 1125.
    written = distinct_strings(pc.if_else(is_number, None, text), markers)
    declared = distinct_strings(pc.if_else(is_number, text, None), markers)
    codes = np.where(is_number, len(written.values) + declared.codes, written.codes)
    counts = np.concatenate([written.counts, declared.counts])
    values = np.full(len(counts), np.nan)
    values[codes[is_number]] = numbers[is_number]
    strings = pa.concat_arrays([written.values, declared.values])
    return DistinctStrings(strings, codes, counts, np.where(counts > 0, values, np.nan))


def to_mask(booleans: pa.Array) -> Mask:
    """Arrow's booleans as NumPy's, with False for null."""
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)


def change_non_ascii(values: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a slow Python function to only those strings that are not plain ASCII."""
    chosen = pc.invert(pc.string_is_ascii(values)).fill_null(False)
    changed = pa.array(map(change, values.filter(chosen).to_pylist()), pa.string())
    return pc.replace_with_mask(values, chosen, changed)


def _clean(values: pa.Array) -> pa.Array:
    # Arrow's CSV parser leaves the quotes on a value that starts with a space.
    if pc.any(pc.starts_with(values, " ")).as_py():
        inner = pc.replace_substring_regex(values, r'(?s)^ +"(.*)" *$', r"\1")
        values = pc.if_else(pc.equal(inner, values), values, pc.replace_substring(inner, '""', '"'))
    values = pc.utf8_trim(values, WHITESPACE)
    return change_non_ascii(values, _normalize)


def _normalize(string: str) -> str:
    return unicodedata.normalize("NFC", string).replace("\xa0", " ")
