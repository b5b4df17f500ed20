"""Convert one column of a file to numbers, dates, times or categories.

The kind is inferred from the values, unless a model already knows it from its training file.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.columns import to_numbers
from committee.data.parsing.centuries import format_of_dates
from committee.data.parsing.codes import are_zero_padded_codes
from committee.data.parsing.date_parser import as_dates
from committee.data.parsing.number_parser import lost_percent_signs
from committee.data.parsing.numbers import parse_numbers, plain_numbers
from committee.data.parsing.parser import TextParser
from committee.data.parsing.parser_base import AmbiguousFormat, Parsed
from committee.data.parsing.screening import is_named_date
from committee.data.parsing.strings import (
    ArrowColumn,
    DistinctStrings,
    distinct_strings,
    with_numbers,
)
from committee.data.parsing.units import PERCENT
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.data.text_values import MAX_EXACT_INTEGER, MISSING_MARKERS, quoted
from committee.engine.runtime.arrays import Floats, Mask
from committee.io.categories import infer_categories, known_categories, unseen_remark
from committee.io.mixed_columns import MIXED, as_shown, declared_numbers
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import FileColumn, ReadOptions

_POINT_MAY_MARK_THOUSANDS = r"^-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"


class ParsedColumn(NamedTuple):
    """How a column was read, and its values."""

    column: FileColumn
    values: NDArray[np.generic] | pd.Categorical


@dataclass(frozen=True)
class ColumnReader:
    """Reads one column of one block of rows. A method returns None if its kind does not fit."""

    name: str
    known: FileColumn | None  # How the training file, or an earlier block, had this column.
    options: ReadOptions
    decimal: str | None  # The mark that the rest of the file, or an earlier file, suggests.
    notes: Notes
    rows_above: int = 0
    # A model that recorded nothing of a column learned it as it was: with no units, for instance.
    infers_basic: bool = False

    def read(self, raw: pa.ChunkedArray) -> ParsedColumn:
        if typed := self._as_declared_type(raw):
            return typed
        is_categorical = pa.types.is_dictionary(raw.type)
        markers = self._missing_markers(is_categorical)
        has_numbers = raw.type == MIXED or pa.types.is_floating(raw.type)
        if has_numbers and not (self.known and self.known.kind in ("text", "id")):
            text = self._cast_to_strings(as_shown(raw))
            strings = with_numbers(text, declared_numbers(raw), markers)
            strings = strings._replace(rows_above=self.rows_above)
            return self._as_values(strings) or self._as_categories(strings)
        if not is_categorical:
            raw = self._cast_to_strings(as_shown(raw))
            if self._may_be_bare_numbers() and (plain := self._as_plain_numbers(raw, markers)):
                return plain
        if self.known and self.known.kind == "id":
            ids = infer_categories(distinct_strings(raw, [""]), keep_order=True)
            return ParsedColumn(self.known, ids)
        strings = distinct_strings(raw, markers)._replace(rows_above=self.rows_above)
        if is_categorical and not self.known and not self._given_kind:
            return self._as_categories(strings, keep_order=True)
        return self._as_values(strings) or self._as_categories(strings)

    def _missing_markers(self, is_categorical: bool) -> list[str]:
        """A usual marker, such as NA, is a category if the file or the model has it as one."""
        if is_categorical:
            return list(self.options.missing)
        levels = (self.known and self.known.levels) or ()
        usual = MISSING_MARKERS.difference(levels, self.options.not_missing)
        return [*usual, *self.options.missing]

    @property
    def _given_kind(self) -> ValueKind | None:
        return dict(self.options.kinds).get(self.name)

    @property
    def _is_inferred(self) -> bool:
        return self.known is None and self._given_kind is None

    @property
    def _is_basic(self) -> bool:
        return self.infers_basic and self._is_inferred

    def _may_be(self, kind: str) -> bool:
        if self.known:
            return self.known.kind == kind
        return self._given_kind in (None, "duration" if kind == "time" else kind)

    def _may_be_bare_numbers(self) -> bool:
        return self._may_be("number") and not self._number_format().needs_unit

    def _number_format(self) -> ValueFormat:
        return (self.known and self.known.format) or ValueFormat("number", basic=self._is_basic)

    def _takes_durations_as_numbers(self) -> bool:
        known = self.known
        return known is not None and known.kind == "number" and known.durations != "refused"

    def _note(self, remark: str, strings: DistinctStrings, chosen: Mask) -> None:
        if chosen.any():
            example = strings.example(chosen)
            self.notes.add(remark, strings.counts[chosen].sum(), example)

    def _as_declared_type(self, raw: pa.ChunkedArray) -> ParsedColumn | None:
        """Numbers, dates and durations that the format itself declares, as Parquet does."""
        is_number = pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type)
        if is_number and self._may_be_bare_numbers():
            return self._finish_bare_numbers(raw.cast(pa.float64(), safe=False).to_numpy(), raw)
        if pa.types.is_decimal(raw.type) and self._may_be_bare_numbers():
            # Unlike Arrow's direct cast, the way through text gives the nearest float.
            return self._finish_bare_numbers(raw.cast(pa.string()).cast(pa.float64()).to_numpy())
        if pa.types.is_duration(raw.type) and self._takes_durations_as_numbers():
            if self.known and self.known.durations == "counted":
                return self._as_declared_type(raw.cast(pa.int64()))
            return self._finish_durations(raw.to_numpy())
        if pa.types.is_duration(raw.type) and self._may_be("time"):
            return ParsedColumn(FileColumn(self.name, "time"), raw.to_numpy())
        is_date = pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type)
        if is_date and self._may_be("date"):
            dates = raw.cast(pa.timestamp("us"), safe=False).to_numpy()
            return ParsedColumn(
                self.known or FileColumn(self.name, "date", format_of_dates(dates)), dates
            )
        return None

    def _cast_to_strings(self, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(raw.type):
            # As a float, a workbook's 40000000001 would be written with an exponent.
            with suppress(pa.ArrowInvalid):
                raw = raw.cast(pa.int64())
        if pa.types.is_duration(raw.type):
            # Arrow would write a count, and leave out its unit.
            return pa.chunked_array([pa.array(raw.to_pandas().map(str, "ignore"), pa.string())])
        try:
            return raw.cast(pa.string())
        except pa.ArrowException:
            if self.known and (self.known.levels or self.known.kind not in ("text", "id")):
                raise ValueError(
                    f"{quoted(self.name)} holds {raw.type}. Write it as text or numbers."
                ) from None
            self.notes.add(f"{quoted(self.name)} holds {raw.type}, which is read as missing")
            return pa.chunked_array([pa.nulls(len(raw), pa.string())])

    def _as_plain_numbers(self, raw: pa.ChunkedArray, markers: list[str]) -> ParsedColumn | None:
        """The fast path: numbers that Arrow can parse, perhaps with markers among them."""
        if (numbers := plain_numbers(raw, self.decimal or ".")) is None:
            is_missing = pc.is_in(raw, pa.array(markers, pa.string()))
            if pc.any(is_missing).as_py():
                raw = pc.if_else(is_missing, None, raw)
                numbers = plain_numbers(raw, self.decimal or ".")
        if numbers is None or (self._is_inferred and are_zero_padded_codes(raw)):
            return None
        self._note_ambiguous_points(raw, numbers)
        return self._finish_bare_numbers(numbers, raw, self.decimal)

    def _as_values(self, strings: DistinctStrings) -> ParsedColumn | None:
        """Numbers, dates or times that are written as text."""
        if self.known and self.known.kind == "text":
            return None
        if self._is_inferred and not strings.counts.any():
            return self._finish_bare_numbers(np.full(len(strings.codes), np.nan))
        parser = TextParser(
            strings,
            quoted(self.name),
            decimal=self.decimal,
            is_decimal_given=self.options.decimal is not None,
            day_first=self.options.day_first,
            is_verbose=True,
            basic=self._is_basic,
        )
        parsed = self._parse(parser)
        for text, chosen in parser.remarks:
            if chosen is None:
                self.notes.add(text)
            else:
                self._note(text, strings, chosen)
        if parsed is None:
            return None
        values = strings.per_row(parsed.values)
        if parsed.format.kind == "date":
            return ParsedColumn(FileColumn(self.name, "date", parsed.format), values)
        if parsed.format.kind == "number":
            if parsed.format.decimal == ".":
                self._note_ambiguous_points(strings.values, parsed.values)
            column, numbers = self._finish_numbers(values, parsed.format)
            return ParsedColumn(replace(column, is_plain=False), numbers)
        if self._takes_durations_as_numbers():
            return self._finish_durations(values)
        return ParsedColumn(FileColumn(self.name, "time"), values)

    def _parse(self, parser: TextParser) -> Parsed | None:
        try:
            if self.known is None:
                return parser.infer_as(self._given_kind) if self._given_kind else parser.infer()
            if self.known.kind == "date":
                return parser.parse(self.known.format or ValueFormat("date"))
            if self.known.kind == "time":
                return parser.parse(ValueFormat("duration"), noun="time")
            if self._takes_durations_as_numbers() and parser.has_days_and_clock():
                return parser.parse(ValueFormat("duration"))
            return parser.parse(self._number_format())
        except AmbiguousFormat as error:
            if error.setting == "decimal":
                advice = (
                    f"Give the decimal mark: {option('decimal', '.')} or {option('decimal', ',')}."
                )
            else:
                advice = f"Say which: {option('day_first', True)} or {option('day_first', False)}."
            raise ValueError(f"{error} {advice}") from None

    def _finish_durations(self, durations: NDArray[np.timedelta64]) -> ParsedColumn:
        return ParsedColumn(self.known or FileColumn(self.name, "number"), to_numbers(durations))

    def _finish_bare_numbers(
        self, values: Floats, raw: pa.ChunkedArray | None = None, decimal: str | None = None
    ) -> ParsedColumn:
        """Numbers that needed no parser."""
        value_format = replace(self._number_format(), decimal=decimal)
        if value_format.unit == PERCENT:
            for remark in lost_percent_signs(
                quoted(self.name), self._without_markers(values, decimal)
            ):
                self.notes.add(remark.text)
        return self._finish_numbers(values, value_format, raw)

    def _finish_numbers(
        self, values: Floats, value_format: ValueFormat, raw: pa.ChunkedArray | None = None
    ) -> ParsedColumn:
        values = self._without_markers(values, value_format.decimal)
        if self.known:
            return ParsedColumn(replace(self.known, format=value_format), values)
        may_be_dates = self._is_inferred and is_named_date(self.name) and not value_format.unit
        if may_be_dates and (dates := as_dates(values, self._is_basic)):
            return ParsedColumn(FileColumn(self.name, "date", dates.format), dates.values)
        column = FileColumn(self.name, "number", value_format)
        if not np.isnan(values).all():
            column = replace(column, durations="refused")
        return ParsedColumn(column, _integers_if_possible(values, raw))

    def _without_markers(self, values: Floats, decimal: str | None) -> Floats:
        """Make numeric markers such as -200 missing values, however they are written."""
        if not self.options.missing:
            return values
        given = pa.array(self.options.missing)
        markers = parse_numbers(given, decimal or ".")
        markers = np.where(np.isnan(markers), parse_numbers(given, "."), markers)
        return np.where(np.isin(values, markers), np.nan, values)

    def _note_ambiguous_points(self, text: ArrowColumn, values: Floats) -> None:
        """A number such as 1.200 is not refused, since programs write decimals in that way too."""
        if self.decimal or np.array_equal(values, np.trunc(values), equal_nan=True):
            return
        if pc.all(pc.match_substring_regex(text, _POINT_MAY_MARK_THOUSANDS)).as_py():
            self.notes.add(
                f"The points in {quoted(self.name)} are read as decimal points. "
                f"If they mark thousands, give {option('decimal', ',')}"
            )

    def _as_categories(self, strings: DistinctStrings, keep_order: bool = False) -> ParsedColumn:
        if self.known is None or self.known.levels is None:
            values = infer_categories(strings, keep_order)
            return ParsedColumn(FileColumn(self.name, "text"), values)
        values, unseen = known_categories(strings, self.known.levels, self.known.encoder)
        remark = unseen_remark(self.name)
        self._note(remark, strings, unseen)
        return ParsedColumn(self.known, values)


def _integers_if_possible(values: Floats, raw: pa.ChunkedArray | None) -> NDArray[np.generic]:
    if not np.array_equal(values, np.trunc(values)):
        return values
    if np.abs(values).max(initial=0) < MAX_EXACT_INTEGER:
        return values.astype(np.int64)
    if raw is not None:
        # As floats, distinct long ids could become equal, so they are parsed again.
        with suppress(pa.ArrowInvalid):
            return raw.cast(pa.int64()).to_numpy()
    return values
