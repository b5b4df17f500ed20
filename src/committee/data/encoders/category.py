"""Categories, which become codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from committee.data.columns import Level, sorted_levels
from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.encoders.category_codes import CategoryCodes
from committee.data.encoders.spelling import key_of_tidied, spelling_key, tidied
from committee.data.types import ColumnLike
from committee.engine.runtime.arrays import Floats

# Other markers, such as NA, may well be the names of categories.
_MISSING_MARKERS = frozenset(["", "?", "\\N"])


@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """A category's code is its position among the levels.

    >>> encoder = CategoryEncoder.of(["NORTH", "North ", "south"])
    >>> encoder.levels, encoder.encode(np.array(["north", " South"]), "Region").tolist()
    (('NORTH', 'south'), [0.0, 1.0])
    """

    levels: tuple[Level, ...]
    is_exact: bool = False  # Whether text must match a level in case and spacing too.
    is_label: bool = False  # Whether its words are learned from as well.
    other_spellings: tuple[str, ...] = ()  # Those of the training table, which exports list.
    # Whether numerals give their value too, since nothing says if they are codes or amounts.
    may_be_amounts: bool = False

    @classmethod
    def of(
        cls,
        values: Sequence[Level],
        *,
        keeps_order: bool = False,
        keeps_markers: bool = True,
        is_label: bool = False,
    ) -> Self:
        """Make one level of the distinct values that differ only in case or spacing.

        Unless `keeps_order`, the values come sorted, and so do the levels.
        """
        if not keeps_markers:
            values = [value for value in values if str(value).strip() not in _MISSING_MARKERS]
        tidy = [tidied(value) if isinstance(value, str) else value for value in values]
        keys = [key_of_tidied(level) if isinstance(level, str) else level for level in tidy]
        by_key = dict(zip(keys, tidy, strict=True))
        if len(by_key) < len(keys):
            if len(by_key) == 1 and len(set(tidy)) > 1:
                # Case is all that tells these apart, as in the genotypes AA, Aa and aa.
                return cls(tuple(values), is_exact=True)
            for key, level in zip(keys, tidy, strict=True):
                by_key[key] = min(by_key[key], level, key=str)
        levels = tuple(by_key.values())
        if not keeps_order and levels != tuple(values):
            levels = sorted_levels(levels)
        other_spellings = sorted(map(str, set(values).difference(levels)))
        return cls(levels, is_label=is_label, other_spellings=tuple(other_spellings))

    @property
    def kind(self) -> ColumnKind:
        if self.is_exact:
            return "exact category"
        return "label" if self.is_label else "category"

    @cached_property
    def codes(self) -> CategoryCodes:
        return CategoryCodes(self.levels, self.is_exact)

    def encode(self, column: ColumnLike, subject: str) -> np.ndarray:
        try:
            return self.codes.of_column(column)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{subject} is read as categories, and holds a value that cannot be matched "
                f"({error}). Give it the type that it had in training."
            ) from error

    @property
    def part_names(self) -> tuple[str, ...]:
        return ("number",) if self.may_be_amounts else ()

    @cached_property
    def amounts(self) -> Floats:
        """Each level as a number or NaN, and then a NaN for a missing value."""
        levels = np.array([*self.levels, None], object)
        return np.asarray(pd.to_numeric(levels, errors="coerce"), np.float64)

    def part(self, name: str, main: Floats) -> Floats:
        return self.amounts[np.nan_to_num(main, nan=-1).astype(np.intp)]

    def with_levels(self, values: Sequence[Level]) -> Self:
        """New levels come last, so that every code keeps its meaning."""
        new = [value for value in values if not self.codes.matches(value)]
        if self.is_exact:
            return replace(self, levels=(*self.levels, *new))
        merged = self.of(new, keeps_order=True, keeps_markers=False).levels
        levels = (*self.levels, *{spelling_key(str(level)): level for level in merged}.values())
        texts = {value for value in values if isinstance(value, str)}
        spellings = {text for text in texts if text.strip() not in _MISSING_MARKERS}
        others = spellings.union(self.other_spellings).difference(levels)
        return replace(self, levels=levels, other_spellings=tuple(sorted(others)))
