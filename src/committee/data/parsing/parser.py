"""Decide the kind and the format of a column of text, and read its values."""

from dataclasses import replace

import numpy as np

from committee.data.parsing import codes
from committee.data.parsing.centuries import format_of_dates
from committee.data.parsing.date_parser import DateParser
from committee.data.parsing.dates import (
    parse_dates,
    parse_times,
)
from committee.data.parsing.number_parser import NumberParser, list_units
from committee.data.parsing.numbers import parse_numbers
from committee.data.parsing.parser_base import Parsed, describe_values
from committee.data.parsing.quantities import (
    split_quantities,
)
from committee.data.parsing.screening import (
    PROBED_STRINGS,
    may_hold_values,
)
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.engine.runtime.arrays import Mask


class TextParser(NumberParser, DateParser):
    """Reads one column once, as the kind that it has, is given, or had in training."""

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
                is_other[f"numbers in {list_units(found)}"] = is_quantity
            elif known.needs_unit:
                is_other["numbers with no unit"] = is_quantity
        held = describe_values(known, noun)
        for other, is_parsed in is_other.items():
            if is_parsed.all():
                raise ValueError(
                    f"{self.subject} held {held} in training, and now holds {other}, such as "
                    f"{self.strings.example(is_stray)}. Write them as {held}."
                )
