"""Words as categories: their own, or those that a model knows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.io.words import Flags, Words, flags

_YES_OR_NO = pa.array(["true", "false", "yes", "no"])


def own_categories(words: Words, declared: bool) -> pd.Categorical:
    """Sorted, unless the file declares their order. TRUE and true are one answer."""
    values = words.values
    answers = pc.utf8_lower(values[:100])
    if not declared and pc.all(pc.is_in(answers.drop_null(), _YES_OR_NO)).as_py():
        answers = pc.utf8_lower(values)
        values = values.take(pc.index_in(answers, answers))
    levels = values.drop_null().unique()
    levels = levels if declared else levels.sort()
    codes = pc.index_in(values, levels).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(words.spread(codes, -1), pd.Index(levels.to_pandas()))


def known_categories(words: Words, levels: Sequence[Any]) -> tuple[pd.Categorical, Flags]:
    """Match words to levels; the flags mark the words that match none, which become gaps."""
    codes = match_levels(words.values, levels)
    values = pd.Categorical.from_codes(words.spread(codes, -1), pd.Index(levels))
    return values, (codes < 0) & (words.counts > 0)


def match_levels(words: pa.Array, levels: Sequence[Any]) -> NDArray[np.integer]:
    """Each word's position among the levels, or -1. A loose match counts if it is the only one."""
    spellings = pa.array(map(str, levels), pa.string())
    codes = pc.index_in(words, spellings).fill_null(-1).to_numpy().copy()
    strangers = np.flatnonzero((codes < 0) & flags(words.is_valid()))
    if len(strangers):
        by_key: dict[str, int] = {}
        for code, key in enumerate(map(_loose_key, spellings.to_pylist())):
            by_key[key] = -1 if key in by_key else code
        keys = map(_loose_key, words.take(strangers).to_pylist())
        codes[strangers] = [by_key.get(key, -1) for key in keys]
    return codes


def _loose_key(word: str) -> str:
    """Equal for what typing and spreadsheets make of one word: Female, female; 007, 7, 7.0."""
    number = re.fullmatch(r"\+?(-?)0*(\d+)([.,]0+)?", word) if len(word) < 40 else None
    return number[1] + number[2] if number else word.strip().casefold()
