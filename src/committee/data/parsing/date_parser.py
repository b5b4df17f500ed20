"""Decide whether a column of text holds dates or durations, and in which format."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing import codes
from committee.data.parsing.centuries import first_year_of_two_digits, format_of_dates
from committee.data.parsing.dates import (
    numeric_dates,
    parse_dates,
    parse_times,
    plain_dates,
    split_dates,
)
from committee.data.parsing.numbers import parse_numbers
from committee.data.parsing.parser_base import (
    AmbiguousFormat,
    BaseParser,
    Parsed,
    Remark,
)
from committee.data.parsing.patterns import matches
from committee.data.parsing.screening import (
    MONTHS,
    PROBED_STRINGS,
)
from committee.data.parsing.value_format import ValueFormat
from committee.engine.runtime.arrays import Floats

_STARTS_WITH_DAY_OR_MONTH = r"^\d\d?[-/.]\d"
_MAY_BE_DATE = rf"\d\D+\d+\D+\d|\d{{4}}[-/Tt年mM]\d|\d[-/]\d{{4}}|(?i:q\d|{'|'.join(MONTHS)})"
_DAYS_AND_CLOCK = r"^-?\d+ days?,? \+?\d+:"
_BIRTH_NAME = re.compile(r"(?i)birth|geburt|naissance|nacimiento|(^|[\W_])(dob|born)($|[\W_])")


class DateParser(BaseParser):
    """The part of `TextParser` that reads dates and durations."""

    def has_days_and_clock(self) -> bool:
        """Whether it holds durations as pandas writes them, such as 2 days 01:30:00."""
        probe = self.strings.values[:PROBED_STRINGS]
        return bool(matches(probe, _DAYS_AND_CLOCK).any())

    def _infer_clock(self, probe: pa.Array) -> Parsed | None:
        if not pc.any(pc.match_substring(probe, ":")).as_py():
            return None
        return None if np.isnat(parse_times(probe)).all() else self._infer_durations()

    def _infer_durations(self) -> Parsed | None:
        parsed = Parsed(ValueFormat("duration"), parse_times(self.strings.values))
        return self._accept(parsed) if self._fits(parsed) else None

    def _infer_dates(self, probe: pa.Array) -> Parsed | None:
        if not matches(probe, _MAY_BE_DATE).any():
            return None
        if not self.basic and codes.are_seasons(probe):
            return None
        in_any_order = (ValueFormat("date", day_first=each) for each in (True, False))
        if all(np.isnat(parse_dates(probe, each)).all() for each in in_any_order):
            return None
        parsed = self._dates(ValueFormat("date", basic=self.basic), is_new=not self.basic)
        if not self._fits(parsed):
            return None
        self._refuse_ambiguous_order(parsed)
        return self._accept(parsed)

    def _dates(self, known: ValueFormat, is_new: bool = False) -> Parsed:
        """The user's order decides; failing that, the one that parses more rows; then the known."""
        if self.day_first is not None:
            return self._dates_in(replace(known, day_first=self.day_first), is_new)
        parsed = self._dates_in(known, is_new)
        if not self._starts_with_day_or_month():
            return parsed
        swapped = self._dates_in(replace(known, day_first=not known.day_first), is_new)
        n_parsed, n_swapped = (self._count(~np.isnat(each.values)) for each in (parsed, swapped))
        if n_parsed > n_swapped:
            return Parsed(replace(parsed.format, day_first=bool(known.day_first)), parsed.values)
        if n_parsed == n_swapped:
            return parsed
        if known.day_first is not None:
            text = f"{self.subject} has day and month in another order than before"
            self.remarks.append(Remark(text))
        return swapped

    def _starts_with_day_or_month(self) -> bool:
        return bool(matches(self.strings.values, _STARTS_WITH_DAY_OR_MONTH).any())

    def _dates_in(self, known: ValueFormat, is_new: bool) -> Parsed:
        """A new column's own years choose the century of those that have two digits."""
        if (dates := plain_dates(self.strings.values)) is not None:
            first_year = format_of_dates(dates).first_year if is_new else known.first_year
            return Parsed(replace(known, first_year=first_year), dates)
        fields = split_dates(self.strings.values, known)
        if is_new and fields.is_short.any():
            years = np.repeat(fields.year[fields.is_short], self.strings.counts[fields.is_short])
            are_past = bool(_BIRTH_NAME.search(self.subject))
            known = replace(known, first_year=first_year_of_two_digits(years, are_past))
        dates = fields.to_dates(known.first_year)
        if is_new and not fields.is_short.any():
            known = replace(known, first_year=format_of_dates(dates).first_year)
        return Parsed(known, dates)

    def _refuse_ambiguous_order(self, parsed: Parsed) -> None:
        if parsed.format.day_first is not None or not self._starts_with_day_or_month():
            return
        swapped = parse_dates(self.strings.values, replace(parsed.format, day_first=True))
        is_ambiguous = (parsed.values != swapped) & ~np.isnat(parsed.values)
        if is_ambiguous.any():
            raise AmbiguousFormat(
                f"the date {self.strings.example(is_ambiguous)} of {self.subject} may have its day "
                "or its month first.",
                "day_first",
            )

    def _with_numeric_dates(self, parsed: Parsed) -> Parsed:
        if not self._unparsed(parsed).any():
            return parsed
        numbers = self.strings.or_declared(parse_numbers(self.strings.values, self.decimal or "."))
        dates = numeric_dates(numbers, parsed.format.basic)
        return Parsed(parsed.format, np.where(np.isnat(parsed.values), dates, parsed.values))


def as_dates(numbers: Floats, basic: bool = False) -> Parsed | None:
    """The dates that the numbers stand for, or None unless they all stand for one."""
    dates = numeric_dates(numbers, basic)
    if np.isnat(dates).all() or not np.array_equal(np.isnat(dates), np.isnan(numbers)):
        return None
    return Parsed(replace(format_of_dates(dates), basic=basic, from_numbers=True), dates)
