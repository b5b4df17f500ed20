"""What the parsers of all kinds share: when stray text rules a kind out, and what to say of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from committee.data.parsing import codes
from committee.data.parsing.bounds import are_comparisons, parse_bounds
from committee.data.parsing.patterns import matches
from committee.data.parsing.screening import (
    MAX_DISTINCT_STRAYS,
    MIN_DISTINCT_AMOUNTS,
)
from committee.data.parsing.strings import DistinctStrings
from committee.data.parsing.value_format import ValueFormat
from committee.data.text_values import quoted
from committee.engine.runtime.arrays import Mask

MAX_STRAY_RATIO = 0.05
# These mean "missing" among numbers or dates, but may be categories among other text.
_PLACEHOLDER = "(?i)^([-\u2013\u2014.*]+|none|nil|null|nat|n[./]?a[.]?|missing|#[a-z/0]+[!?])$"


class Parsed(NamedTuple):
    """The format that a column turned out to have, and the value of each distinct string."""

    format: ValueFormat
    values: np.ndarray


class Remark(NamedTuple):
    """A sentence with no full stop, and the strings that it is about."""

    text: str
    chosen: Mask | None = None


class AmbiguousFormat(ValueError):
    """The values can be read in two ways. The caller adds how its user can choose."""

    def __init__(self, message: str, setting: Literal["decimal", "day_first"]) -> None:
        super().__init__(message)
        self.setting = setting


@dataclass(frozen=True)
class BaseParser:
    """Reads one column once. An `_infer` method returns None if its kind does not fit."""

    strings: DistinctStrings
    subject: str  # How messages name the column.
    decimal: str | None = None  # The mark that other columns, or earlier rows, suggest.
    is_decimal_given: bool = False  # The user gave that mark, so no other is tried.
    day_first: bool | None = None  # The order that the user gave.
    is_verbose: bool = False  # Whether to remark on what loses nothing too, such as placeholders.
    basic: bool = False  # Whether to infer only the formats that `ValueFormat.basic` reads.
    remarks: list[Remark] = field(default_factory=list)

    def _count(self, chosen: Mask) -> int:
        return int(self.strings.counts[chosen].sum())

    def _unparsed(self, parsed: Parsed) -> Mask:
        return np.isnan(parsed.values) & (self.strings.counts > 0)

    def _strays(self, parsed: Parsed) -> Mask:
        """The strings that are neither values nor placeholders."""
        is_stray = self._unparsed(parsed)
        if is_stray.any():
            unparsed = self.strings.values.filter(is_stray)
            is_stray[is_stray] = ~matches(unparsed, _PLACEHOLDER)
        return is_stray

    def _fits(self, parsed: Parsed) -> bool:
        """Whether the column is of that kind but for a little stray text."""
        is_parsed, is_stray = ~np.isnan(parsed.values), self._strays(parsed)
        n_parsed, n_stray = self._count(is_parsed), self._count(is_stray)
        if n_stray <= 1 and n_parsed > n_stray:
            return True
        # Among a few distinct numbers, recurring text such as "5more" is one more category.
        is_varied = is_parsed.sum() >= MIN_DISTINCT_AMOUNTS
        if is_varied and self._may_be_missing(parsed):
            return True
        self._reject(parsed)
        return False

    def _may_be_missing(self, parsed: Parsed) -> bool:
        """Whether little is lost if the stray text among varied values is read as missing."""
        is_parsed, is_stray = ~np.isnan(parsed.values), self._strays(parsed)
        has_bounds = parsed.format.kind == "number" and not parsed.format.basic
        if has_bounds:
            is_stray[is_stray] = ~are_comparisons(self.strings.values.filter(is_stray))
        max_lost_rows = MAX_STRAY_RATIO * self._count(is_parsed)
        if self._count(is_stray) <= max_lost_rows:
            return True
        if is_stray.sum() > MAX_DISTINCT_STRAYS:
            return False
        if not has_bounds:
            return True
        is_stray[is_stray] = np.isnan(
            parse_bounds(self.strings.values.filter(is_stray), parsed.format)
        )
        return not codes.are_among_categories(self.strings, is_stray, is_parsed, max_lost_rows)

    def _reject(self, parsed: Parsed) -> None:
        """Say why the column is not of that kind, if most of its rows are."""
        is_stray = self._strays(parsed)
        is_parsed = ~np.isnan(parsed.values)
        # A few distinct values are learned from as well when they are categories.
        is_notable = self.is_verbose or is_parsed.sum() >= MIN_DISTINCT_AMOUNTS
        if is_notable and self._count(is_parsed) > self._count(is_stray):
            kind = parsed.format.kind
            text = f"{self.subject} is not read as {kind}s, since it holds other text too"
            self.remarks.append(Remark(text, is_stray))

    def _accept(self, parsed: Parsed, noun: str = "") -> Parsed:
        """Remark on the text that is read as missing."""
        chosen = self._unparsed(parsed) if self.is_verbose else self._strays(parsed)
        if chosen.any():
            held = describe_values(parsed.format, noun)
            text = f"{self.subject} holds {held}, so other text is read as missing"
            self.remarks.append(Remark(text, chosen))
        return parsed


def describe_values(value_format: ValueFormat, noun: str) -> str:
    values = f"{noun or value_format.kind}s"
    return f"{values} in {quoted(value_format.unit)}" if value_format.unit else values
