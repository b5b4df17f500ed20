"""Turn strings into categories: those that they hold, or those that a model knows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.encoders.category import CategoryEncoder
from committee.data.parsing.strings import DistinctStrings, to_mask
from committee.data.text_values import meaning_of, quoted
from committee.engine.runtime.arrays import Mask

_BOOLEANS = pa.array(["true", "false", "yes", "no"])
_PROBED_STRINGS = 100
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d+)([.,]0+)?")
_MAX_NUMBER_LENGTH = 39  # The pattern above takes quadratic time on a long run of zeros.


def infer_categories(strings: DistinctStrings, keep_order: bool) -> pd.Categorical:
    """Unless `keep_order`, the categories are sorted, and TRUE and true are one category."""
    values = strings.values
    if not keep_order and _are_booleans(values):
        lower_case = pc.utf8_lower(values)
        values = values.take(pc.index_in(lower_case, lower_case))
    levels = values.drop_null().unique()
    levels = levels if keep_order else levels.sort()
    codes = pc.index_in(values, levels).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(strings.per_row(codes, -1), pd.Index(levels.to_pandas()))


def _are_booleans(values: pa.Array) -> bool:
    probe = pc.utf8_lower(values[:_PROBED_STRINGS]).drop_null()
    return bool(pc.all(pc.is_in(probe, _BOOLEANS)).as_py())


def known_categories(
    strings: DistinctStrings, levels: Sequence[object], encoder: CategoryEncoder | None
) -> tuple[pd.Categorical, Mask]:
    """The rows as these levels, and which strings match none.

    With the model's encoder those strings stay as they are, so that the model can tell an unseen
    category from a missing value. Without it they become missing values.
    """
    codes = match_levels(strings.values, levels) if encoder is None else _encode(strings, encoder)
    is_unseen = (codes < 0) & (strings.counts > 0)
    if encoder is not None and is_unseen.any():
        unseen = strings.values.filter(is_unseen).dictionary_encode()
        codes[is_unseen] = len(levels) + unseen.indices.to_numpy()
        levels = [*levels, *unseen.dictionary.to_pylist()]
    return pd.Categorical.from_codes(strings.per_row(codes, -1), pd.Index(levels)), is_unseen


def unseen_remark(name: str) -> str:
    return f"{quoted(name)} has categories unseen in training, which are read as missing"


def _encode(strings: DistinctStrings, encoder: CategoryEncoder) -> NDArray[np.integer]:
    """Each string's code, or -1. Only in a file may 2134 be what a spreadsheet made of 02134."""
    found = encoder.codes.of_column(strings.values.to_numpy(zero_copy_only=False))
    codes = np.nan_to_num(found, nan=-1).astype(np.intp)
    is_unmatched = (codes < 0) & (strings.counts > 0)
    if is_unmatched.any() and not encoder.is_exact:
        codes[is_unmatched] = match_levels(strings.values.filter(is_unmatched), encoder.levels)
    return codes


def match_levels(strings: pa.Array, levels: Sequence[object]) -> NDArray[np.integer]:
    """Each string's position among the levels, or -1. A loose match counts if it is unique."""
    spellings = pa.array(map(str, levels), pa.string())
    codes = pc.index_in(strings, spellings).fill_null(-1).to_numpy().copy()
    for key_of in (_loose_key, meaning_of):
        unmatched = np.flatnonzero((codes < 0) & to_mask(strings.is_valid()))
        if not len(unmatched):
            break
        by_key: dict[object, int] = {None: -1}
        for code, key in enumerate(map(key_of, spellings.to_pylist())):
            by_key[key] = -1 if key in by_key else code
        keys = map(key_of, strings.take(unmatched).to_pylist())
        codes[unmatched] = [by_key.get(key, -1) for key in keys]
    return codes


def _loose_key(string: str) -> str:
    """A key shared by what typing and spreadsheets make of a value: Female, female; 007, 7.0."""
    number = _WHOLE_NUMBER.fullmatch(string) if len(string) <= _MAX_NUMBER_LENGTH else None
    return number[1] + number[2] if number else string.strip().casefold()
