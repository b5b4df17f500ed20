"""A column of strings as its distinct words, so that each is cleaned and parsed only once."""

import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.io.records import quoted

BLANKS = " \t\r\n\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
MARKERS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)

Flags = NDArray[np.bool_]


class Words(NamedTuple):
    values: pa.Array  # null where the word means "missing"
    codes: NDArray[np.integer]  # each row's word; -1 for an empty cell
    counts: NDArray[np.intp]  # each word's rows; 0 where it means "missing"

    def spread(self, by_word: NDArray[Any], gap: Any) -> NDArray[Any]:
        """From one value a word to one value a row."""
        return np.append(by_word, np.array(gap, by_word.dtype))[self.codes]

    def example(self, chosen: Flags, rows_above: int) -> str:
        row = int(self.spread(chosen, False).argmax())
        return f"{quoted(self.values[self.codes[row]].as_py())} in row {rows_above + row + 1:,}"


def distinct_words(cells: pa.ChunkedArray, markers: Collection[str]) -> Words:
    """Declared categories stay as they are. Other text is trimmed, and markers become gaps."""
    encoded = cells.dictionary_encode().combine_chunks()
    values = encoded.dictionary.cast(pa.string())
    if not pa.types.is_dictionary(cells.type):
        values = _clean(values)
    values = pc.if_else(pc.is_in(values, pa.array(markers, pa.string())), None, values)
    codes = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    return Words(values, codes, counts * flags(values.is_valid()))


def flags(mask: pa.Array) -> Flags:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def change_non_ascii(values: pa.Array, change: Callable[[str], str]) -> pa.Array:
    chosen = pc.invert(pc.string_is_ascii(values)).fill_null(False)
    changed = pa.array(map(change, values.filter(chosen).to_pylist()), pa.string())
    return pc.replace_with_mask(values, chosen, changed)


def _clean(values: pa.Array) -> pa.Array:
    if pc.any(pc.starts_with(values, " ")).as_py():  # a space hides quotes from the fast parser
        inner = pc.replace_substring_regex(values, r'(?s)^ +"(.*)" *$', r"\1")
        values = pc.if_else(pc.equal(inner, values), values, pc.replace_substring(inner, '""', '"'))
    values = pc.utf8_trim(values, BLANKS)
    return change_non_ascii(values, _as_typed)


def _as_typed(word: str) -> str:
    return unicodedata.normalize("NFC", word).replace("\xa0", " ")
