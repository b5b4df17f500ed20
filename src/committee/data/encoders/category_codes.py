"""Give each value of a categorical column the code of its category, whatever its type."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.data.columns import NUMPY_TIMES, Level, as_list
from committee.data.containers import IndexCache
from committee.data.distinct_values import factorize
from committee.data.encoders.spelling import spelling_key
from committee.data.text_values import MAX_EXACT_INTEGER, Meaning, meaning_of
from committee.data.types import ColumnLike

MAX_FLOAT32_LEVELS = 2**24  # Beyond this, float32 cannot tell neighbouring codes apart.

# With this many more categories than rows, looking up each row is quicker than each category.
_MAX_SPARE_CATEGORIES = 100


class CategoryCodes(dict[object, int]):
    """The code of each level of one column.

    A value matches a level that means the same in another type, since the type that a reader gives
    to a column depends on the other rows. Unless `is_exact`, text matches in any case and spacing.

    >>> codes = CategoryCodes(["1", "2", "X"])
    >>> [codes.of_value(value) for value in ("2", 2, 2.0, "Y")]
    [1, 1, 1, nan]
    """

    def __init__(self, levels: Iterable[Level], is_exact: bool = False) -> None:
        super().__init__((level, code) for code, level in enumerate(levels))
        self._is_exact = is_exact
        self._category_cache: IndexCache[NDArray[np.floating]] = IndexCache()

    def of_value(self, value: object) -> float:
        """The value's code, or NaN if it is missing or was not seen in training.

        It raises a ValueError for a number that could be any of several levels.
        """
        code = self.get(value)
        if code is not None:
            return code
        if pd.isna(value) is True:
            return np.nan
        if isinstance(value, str):
            return self._of_text(value)
        if isinstance(value, np.generic) and type(value) in NUMPY_TIMES:
            # A level may have been recorded from NumPy's own conversion, which can be an integer.
            return self.get(value.item(), self.of_value(as_list(np.array([value]))[0]))
        text = str(value)
        meaning = meaning_of(text)
        matches = self._levels_by_meaning.get(meaning, []) if meaning is not None else []
        if isinstance(value, float) and abs(value) >= MAX_EXACT_INTEGER:
            matches = self._levels_by_rounded_value.get(value, [])
        if len(matches) > 1 and isinstance(meaning, int | float):
            raise ValueError(f"{value} could be {matches[0]!r} or {matches[1]!r}")
        return self.get(text, self[matches[0]] if matches else np.nan)

    def matches(self, value: object) -> bool:
        """Whether the value is one of the levels, or could be any of several."""
        try:
            return not np.isnan(self.of_value(value))
        except ValueError:
            return True

    def _of_text(self, text: str) -> float:
        """The code of text that is no level as it stands."""
        if not self._is_exact:
            if (code := self._codes_by_key.get(spelling_key(text))) is not None:
                return code
            text = text.strip()
        meaning = meaning_of(text)
        if meaning is None:
            return np.nan
        for level in self._levels_by_meaning.get(meaning, []):
            # As text, "007" and "7" are different codes, but "7.0" is what a float makes of "7".
            is_code = isinstance(level, str) and isinstance(meaning, int | float)
            if not is_code or _plain_spelling(str(level)) == _plain_spelling(text):
                return self[level]
        return np.nan

    @cached_property
    def _codes_by_key(self) -> dict[str, int]:
        return {spelling_key(level): code for level, code in self.items() if isinstance(level, str)}

    @cached_property
    def _levels_by_meaning(self) -> dict[Meaning, list[object]]:
        levels = defaultdict(list)
        for level in self:
            meaning = level if isinstance(level, int) else meaning_of(str(level))
            if meaning is not None:
                levels[meaning].append(level)
        return dict(levels)

    @cached_property
    def _levels_by_rounded_value(self) -> dict[float, list[object]]:
        """The levels that are long whole numbers, by the float that each is rounded to."""
        levels: dict[float, list[object]] = defaultdict(list)
        for meaning, matches in self._levels_by_meaning.items():
            if isinstance(meaning, int) and abs(meaning) >= MAX_EXACT_INTEGER:
                levels[float(str(meaning))] += matches
        return dict(levels)

    def of_column(self, column: ColumnLike) -> NDArray[np.floating]:
        """The code of each row, with one look-up for each distinct value."""
        values = column.array if isinstance(column, pd.Series) else column
        if not isinstance(values, pd.Categorical):
            positions, distinct = factorize(values)
            return self._look_up(distinct).take(positions)
        positions = values.codes
        categories = values.categories
        if len(categories) > len(positions) + _MAX_SPARE_CATEGORIES:
            codes = self._look_up(categories.take(positions))[:-1]
            return np.where(positions < 0, np.nan, codes)
        return self._category_cache.get(categories, self._look_up).take(positions)

    def _look_up(self, values: list[object] | pd.Index) -> NDArray[np.floating]:
        """The values' codes and then a NaN, which the position -1 of a missing value selects."""
        values = values if isinstance(values, list) else values.tolist()
        dtype = np.float32 if len(self) <= MAX_FLOAT32_LEVELS else np.float64
        return np.array([*map(self.of_value, values), np.nan], dtype)


def _plain_spelling(text: str) -> str:
    """The text in lower case, without decimals that are all zeros."""
    whole, _, decimals = text.partition(".")
    return (text if decimals.strip("0") else whole).lower()
