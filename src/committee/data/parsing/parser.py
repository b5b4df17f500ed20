"""The rules that decide the kind and the format of a column of text, and read its values."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing import codes
from committee.data.parsing.bounds import are_comparisons, parse_bounds
from committee.data.parsing.centuries import first_year_of_two_digits, format_of_dates
from committee.data.parsing.dates import (
    numeric_dates,
    parse_dates,
    parse_times,
    plain_dates,
    split_dates,
)
from committee.data.parsing.numbers import parse_numbers
from committee.data.parsing.patterns import matches
from committee.data.parsing.quantities import (
    Quantities,
    choose_unit,
    is_formatted,
    split_quantities,
)
from committee.data.parsing.screening import (
    MAX_DISTINCT_STRAYS,
    MIN_DISTINCT_AMOUNTS,
    MONTHS,
    PROBED_STRINGS,
    is_named_date,
    may_hold_values,
)
from committee.data.parsing.strings import DistinctStrings, to_mask
from committee.data.parsing.units import PERCENT, Affix
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.data.text_values import BOOLEANS, quoted
from committee.engine.runtime.arrays import Floats, Mask

_MAX_STRAY_RATIO = 0.05
_MAX_NAMED_UNITS = 4  # More endings than these, if none is a known unit, belong to labels.

# These mean "missing" among numbers or dates, but may be categories among other text.
_PLACEHOLDER = "(?i)^([-\u2013\u2014.*]+|none|nil|null|nat|n[./]?a[.]?|missing|#[a-z/0]+[!?])$"
_STARTS_WITH_DAY_OR_MONTH = r"^\d\d?[-/.]\d"
_MAY_BE_DATE = rf"\d\D+\d+\D+\d|\d{{4}}[-/Tt年mM]\d|\d[-/]\d{{4}}|(?i:q\d|{'|'.join(MONTHS)})"
_POINT_CURRENCIES = ("$", "USD", "GBP", "¥", "JPY", "INR")
_DAYS_AND_CLOCK = r"^-?\d+ days?,? \+?\d+:"
_BIRTH_NAME = re.compile(r"(?i)birth|geburt|naissance|nacimiento|(^|[\W_])(dob|born)($|[\W_])")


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
class TextParser:
    """Reads one column once. A private method returns None if its kind does not fit."""

    strings: DistinctStrings
    subject: str  # How messages name the column.
    decimal: str | None = None  # The mark that other columns, or earlier rows, suggest.
    is_decimal_given: bool = False  # The user gave that mark, so no other is tried.
    day_first: bool | None = None  # The order that the user gave.
    is_verbose: bool = False  # Whether to remark on what loses nothing too, such as placeholders.
    basic: bool = False  # Whether to infer only the formats that `ValueFormat.basic` reads.
    remarks: list[Remark] = field(default_factory=list)

    def infer(self) -> Parsed | None:
        """The column as numbers, dates or durations, or None if it is categories or text."""
        probe = self.strings.values[:PROBED_STRINGS]
        if not may_hold_values(probe.drop_null().to_pylist()):
            return None
        if codes.are_zero_padded_codes(self.strings.values):
            return None
        if self.has_days_and_clock() and (durations := self._infer_durations()):
            return durations
        return self._infer_dates(probe) or self._infer_numbers(probe) or self._infer_clock(probe)

    def infer_as(self, kind: ValueKind) -> Parsed:
        """The column as the kind that the user says it is, however much stray text it has."""
        if kind == "number":
            parsed = self._with_bounds(
                self._numbers(split_quantities(self.strings.values), None)[0]
            )
        elif kind == "date":
            parsed = self._dates(ValueFormat("date"), is_new=True)
            self._refuse_ambiguous_order(parsed)
            written = parsed.values
            parsed = self._with_numeric_dates(parsed)
            if np.isnat(written).all() and not np.isnat(parsed.values).all():
                found = replace(format_of_dates(parsed.values), from_numbers=True)
                parsed = Parsed(found, parsed.values)
        else:
            parsed = Parsed(ValueFormat("duration"), parse_times(self.strings.values))
        is_stray = self._strays(parsed)
        if is_stray.any() and np.isnan(parsed.values).all():
            raise ValueError(
                f"{self.subject} is to be read as {kind}s, but holds none. It has text such as "
                f"{self.strings.example(is_stray)}."
            )
        self._refuse_ambiguous_commas(parsed)
        return self._accept(parsed)

    def parse(self, known: ValueFormat, noun: str = "") -> Parsed:
        """The column in the format of training, unless it plainly has another mark or order.

        `noun` is what messages call one value, if not by the format's kind.
        """
        if known.kind == "number":
            parsed = self._with_bounds(self._known_numbers(known))
        elif known.kind == "date":
            parsed = self._dates(known)
            self._refuse_ambiguous_order(parsed)
            parsed = self._with_numeric_dates(parsed)
        else:
            parsed = Parsed(known, parse_times(self.strings.values))
        is_stray = self._strays(parsed)
        if is_stray.any() and np.isnan(parsed.values).all():
            self._refuse_another_kind(known, noun or known.kind, is_stray)
        return self._accept(parsed, noun)

    def has_days_and_clock(self) -> bool:
        """Whether it holds durations as pandas writes them, such as 2 days 01:30:00."""
        probe = self.strings.values[:PROBED_STRINGS]
        return bool(matches(probe, _DAYS_AND_CLOCK).any())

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
        max_lost_rows = _MAX_STRAY_RATIO * self._count(is_parsed)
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

    def _with_bounds(self, parsed: Parsed) -> Parsed:
        """With a number for each string such as <5, which says more than a missing value."""
        is_unparsed = self._unparsed(parsed)
        if parsed.format.kind != "number" or parsed.format.basic or not is_unparsed.any():
            return parsed
        values = parsed.values.copy()
        values[is_unparsed] = parse_bounds(self.strings.values.filter(is_unparsed), parsed.format)
        is_bound = is_unparsed & ~np.isnan(values)
        if self.is_verbose and is_bound.any():
            text = f"{self.subject} holds bounds, each read as a number at or just past its limit"
            self.remarks.append(Remark(text, is_bound))
        return Parsed(parsed.format, values)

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
            held = _describe(parsed.format, noun)
            text = f"{self.subject} holds {held}, so other text is read as missing"
            self.remarks.append(Remark(text, chosen))
        return parsed

    def _refuse_another_kind(self, known: ValueFormat, noun: str, is_stray: Mask) -> None:
        """Raise if the column as a whole has turned into another kind or another unit."""
        strays = self.strings.values.filter(is_stray)
        in_any_order = [
            parse_dates(strays, replace(known, day_first=each)) for each in (True, False)
        ]
        is_other = {
            "numbers": ~np.isnan(parse_numbers(strays, self.decimal or ".")),
            "dates": ~np.isnat(in_any_order).all(axis=0),
            "times": ~np.isnat(parse_times(strays)),
        }
        if not known.basic:
            quantities = split_quantities(strays)
            is_quantity = ~np.isnan([quantities.magnitudes(mark) for mark in ".,"]).all(axis=0)
            found = quantities.count_affixes(np.asarray(is_quantity, np.intp))
            if known.kind == "number":
                del is_other["numbers"]
            if known.kind != "number" or not all(each.factor_to(known.unit) for each in found):
                is_other[f"numbers in {_list_units(found)}"] = is_quantity
            elif known.needs_unit:
                is_other["numbers with no unit"] = is_quantity
        held = _describe(known, noun)
        for other, is_parsed in is_other.items():
            if is_parsed.all():
                raise ValueError(
                    f"{self.subject} held {held} in training, and now holds {other}, such as "
                    f"{self.strings.example(is_stray)}. Write them as {held}."
                )

    def _infer_clock(self, probe: pa.Array) -> Parsed | None:
        if not pc.any(pc.match_substring(probe, ":")).as_py():
            return None
        return None if np.isnat(parse_times(probe)).all() else self._infer_durations()

    def _infer_durations(self) -> Parsed | None:
        parsed = Parsed(ValueFormat("duration"), parse_times(self.strings.values))
        return self._accept(parsed) if self._fits(parsed) else None

    def _infer_numbers(self, probe: pa.Array) -> Parsed | None:
        parsed = self._basic_numbers(ValueFormat("number", basic=True)) if self.basic else None
        parsed = parsed or self._infer_quantities(probe)
        if parsed is None or not self._fits(parsed):
            return None
        self._refuse_ambiguous_commas(parsed)
        if is_named_date(self.subject) and not parsed.format.unit:
            parsed = as_dates(parsed.values, self.basic) or parsed
        return self._accept(self._with_bounds(parsed))

    def _basic_numbers(self, known: ValueFormat) -> Parsed:
        mark, values = self._with_best_mark(lambda mark: parse_numbers(self.strings.values, mark))
        return Parsed(replace(known, decimal=mark), values)

    def _infer_quantities(self, probe: pa.Array) -> Parsed | None:
        """The numbers in one unit, unless they are parts of labels or mix their units."""
        if len(probe) < len(self.strings.values):
            first = split_quantities(probe)
            if all(np.isnan(first.magnitudes(mark)).all() for mark in ".,"):
                return None
            # Addresses start with numbers too, and reading the rest of each would take long.
            are_distinct = 2 * len(self.strings.values) > len(self.strings.codes)
            if are_distinct and 2 * len(first.affixes) > len(probe):
                return None
        quantities = split_quantities(self.strings.values)
        if not any(quantities.affixes):
            return None
        parsed, is_quantity = self._numbers(quantities, None)
        if self._mixes_units(quantities, is_quantity, parsed):
            return None
        return None if self._are_labels(quantities, parsed) else parsed

    def _numbers(self, quantities: Quantities, known: ValueFormat | None) -> tuple[Parsed, Mask]:
        """The numbers in one unit, and which strings are numbers in any unit."""
        mark, magnitudes = self._with_best_mark(quantities.magnitudes)
        is_quantity = ~np.isnan(magnitudes)
        found = quantities.count_affixes(self.strings.counts * is_quantity)
        if known is None:
            unit = choose_unit(found)
            sizes = {each.factor_to(unit) for each in found if each.unit and each.word}
            has_sizes = bool(unit) and Affix(word=unit) in found and len(sizes - {None}) > 1
            known = ValueFormat("number", unit=unit, needs_unit=has_sizes)
        elif not known.unit:
            self._refuse_several_currencies(found)
        values = self.strings.or_declared(quantities.convert(magnitudes, known.unit))
        if known.needs_unit:
            values = np.where(quantities.is_bare & (values != 0), np.nan, values)
        return Parsed(replace(known, decimal=mark), values), is_quantity

    def _known_numbers(self, known: ValueFormat) -> Parsed:
        text = self.strings.values
        if known.basic:
            parsed = self._basic_numbers(known)
        else:
            parsed = self._numbers(split_quantities(text), known)[0]
        self._refuse_ambiguous_commas(parsed)
        if known.unit == PERCENT and not pc.any(pc.match_substring(text, PERCENT)).as_py():
            self.remarks.extend(lost_percent_signs(self.subject, parsed.values))
        values = parsed.values
        if self._unparsed(parsed).any():
            lower_case = pc.utf8_lower(text)
            for word, number in BOOLEANS.items():
                values = np.where(to_mask(pc.equal(lower_case, word)), number, values)
        return Parsed(parsed.format, values)

    def _with_best_mark(self, parse: Callable[[str], Floats]) -> tuple[str, Floats]:
        """Use the suggested decimal mark, unless the other one parses more rows of this column."""
        mark = self.decimal or "."
        values = self.strings.or_declared(parse(mark))
        n_unparsed = self._count(np.isnan(values))
        if n_unparsed and not self.is_decimal_given:
            other_mark = "," if mark == "." else "."
            other_values = self.strings.or_declared(parse(other_mark))
            if self._count(np.isnan(other_values)) < n_unparsed:
                return other_mark, other_values
        return mark, values

    def _mixes_units(self, quantities: Quantities, is_quantity: Mask, parsed: Parsed) -> bool:
        """Whether too many rows are in units that cannot be converted to be read as missing."""
        is_parsed = ~np.isnan(parsed.values)
        has_other_unit = is_quantity & ~is_parsed & ~quantities.is_bare
        if self._count(has_other_unit) <= max(1, _MAX_STRAY_RATIO * self._count(is_parsed)):
            return False
        found = quantities.count_affixes(self.strings.counts * is_quantity)
        n_labels = sum(count for affix, count in found.items() if affix.may_be_code)
        are_words = len(found) <= _MAX_NAMED_UNITS and all(len(each.word) != 1 for each in found)
        are_varied = is_quantity.sum() >= MIN_DISTINCT_AMOUNTS
        are_units = 2 * n_labels < self._count(is_quantity & ~quantities.is_bare)
        are_most = self._count(is_quantity) > self._count(~is_quantity)
        if are_most and (are_units or (are_words and are_varied)):
            text = f"{self.subject} is not read as numbers, since it mixes {_list_units(found)}"
            self.remarks.append(Remark(f"{text}. Convert it to one unit", has_other_unit))
        else:
            self._reject(parsed)
        return True

    def _are_labels(self, quantities: Quantities, parsed: Parsed) -> bool:
        """Whether the numerals are parts of labels, such as 3B, or codes among others."""
        is_parsed = ~np.isnan(parsed.values)
        if codes.are_among_lettered_codes(self.strings, self._strays(parsed)):
            return True
        may_be_code = quantities.where(
            [bool(each and each.may_be_code) for each in quantities.affixes]
        )
        has_unit = is_parsed & ~quantities.is_bare
        if not has_unit.any() or not may_be_code[has_unit].all():
            return False
        numerals = quantities.numerals.filter(is_parsed)
        are_few = is_parsed.sum() < MIN_DISTINCT_AMOUNTS
        are_whole = pc.all(pc.ascii_is_decimal(numerals)).as_py()
        return bool(are_few and are_whole) or codes.has_leading_zeros(numerals)

    def _refuse_several_currencies(self, found: Counter[Affix]) -> None:
        formatted = Counter({each: found[each] for each in found if is_formatted(each)})
        if len({each.currency for each in formatted}) > 1:
            raise ValueError(
                f"{self.subject} held plain numbers in training, and now mixes "
                f"{_list_units(formatted)}. Convert it to the unit of training."
            )

    def _refuse_ambiguous_commas(self, parsed: Parsed) -> None:
        if self.decimal is not None or parsed.format.decimal != ".":
            return
        is_parsed = ~np.isnan(parsed.values)
        has_comma = to_mask(pc.match_substring(self.strings.values, ",")) & is_parsed
        if not has_comma.any():
            return
        # Where these currencies are used, a comma marks thousands.
        if parsed.format.unit in _POINT_CURRENCIES:
            return
        by_comma = self.strings.or_declared(split_quantities(self.strings.values).magnitudes(","))
        if not np.isnan(by_comma[is_parsed]).any():
            raise AmbiguousFormat(
                f"the comma in {self.strings.example(has_comma)} of {self.subject} may mark "
                "thousands or decimals.",
                "decimal",
            )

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


def lost_percent_signs(subject: str, values: Floats) -> list[Remark]:
    """A remark if these bare numbers seem to be percentages, where training had fractions."""
    if not (values > 1).any():
        return []
    return [Remark(f"{subject} had % signs in training, where 50% was 0.5")]


def _describe(value_format: ValueFormat, noun: str) -> str:
    values = f"{noun or value_format.kind}s"
    return f"{values} in {quoted(value_format.unit)}" if value_format.unit else values


def _list_units(found: Counter[Affix]) -> str:
    units = (affix.likely_unit or affix.word for affix, _ in found.most_common())
    names = list(dict.fromkeys(quoted(unit) if unit else "no unit" for unit in units))
    if len(names) > _MAX_NAMED_UNITS:
        names[_MAX_NAMED_UNITS:] = ["others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
