"""Decide whether a column of text holds numbers, and with which unit and decimal mark."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing import codes
from committee.data.parsing.bounds import parse_bounds
from committee.data.parsing.date_parser import as_dates
from committee.data.parsing.numbers import parse_numbers
from committee.data.parsing.parser_base import (
    MAX_STRAY_RATIO,
    AmbiguousFormat,
    BaseParser,
    Parsed,
    Remark,
)
from committee.data.parsing.quantities import (
    Quantities,
    choose_unit,
    is_formatted,
    split_quantities,
)
from committee.data.parsing.screening import (
    MIN_DISTINCT_AMOUNTS,
    is_named_date,
)
from committee.data.parsing.strings import to_mask
from committee.data.parsing.units import PERCENT, Affix
from committee.data.parsing.value_format import ValueFormat
from committee.data.text_values import BOOLEANS, quoted
from committee.engine.runtime.arrays import Floats, Mask

_MAX_NAMED_UNITS = 4  # More endings than these, if none is a known unit, belong to labels.
_POINT_CURRENCIES = ("$", "USD", "GBP", "¥", "JPY", "INR")


class NumberParser(BaseParser):
    """The part of `TextParser` that reads numbers."""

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

    def _mixes_units(self, quantities: Quantities, is_quantity: Mask, parsed: Parsed) -> bool:
        """Whether too many rows are in units that cannot be converted to be read as missing."""
        is_parsed = ~np.isnan(parsed.values)
        has_other_unit = is_quantity & ~is_parsed & ~quantities.is_bare
        if self._count(has_other_unit) <= max(1, MAX_STRAY_RATIO * self._count(is_parsed)):
            return False
        found = quantities.count_affixes(self.strings.counts * is_quantity)
        n_labels = sum(count for affix, count in found.items() if affix.may_be_code)
        are_words = len(found) <= _MAX_NAMED_UNITS and all(len(each.word) != 1 for each in found)
        are_varied = is_quantity.sum() >= MIN_DISTINCT_AMOUNTS
        are_units = 2 * n_labels < self._count(is_quantity & ~quantities.is_bare)
        are_most = self._count(is_quantity) > self._count(~is_quantity)
        if are_most and (are_units or (are_words and are_varied)):
            text = f"{self.subject} is not read as numbers, since it mixes {list_units(found)}"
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
                f"{list_units(formatted)}. Convert it to the unit of training."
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


def lost_percent_signs(subject: str, values: Floats) -> list[Remark]:
    """A remark if these bare numbers seem to be percentages, where training had fractions."""
    if not (values > 1).any():
        return []
    return [Remark(f"{subject} had % signs in training, where 50% was 0.5")]


def list_units(found: Counter[Affix]) -> str:
    units = (affix.likely_unit or affix.word for affix, _ in found.most_common())
    names = list(dict.fromkeys(quoted(unit) if unit else "no unit" for unit in units))
    if len(names) > _MAX_NAMED_UNITS:
        names[_MAX_NAMED_UNITS:] = ["others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
