"""Convert one column of a file to numbers, dates, times or categories.

The kind is inferred from the values, unless a model already knows it from its training file.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.columns import to_numbers
from committee.data.text_values import (
    BOOLEANS,
    MAX_EXACT_INTEGER,
    MISSING_MARKERS,
)
from committee.engine.runtime.arrays import Floats, Mask
from committee.io.categories import infer_categories, known_categories
from committee.io.dates import parse_dates, parse_times, spreadsheet_dates
from committee.io.notes import Notes, quoted
from committee.io.numbers import parse_numbers, plain_numbers
from committee.io.option_names import option
from committee.io.records import FileColumn, ReadOptions
from committee.io.strings import (
    ArrowColumn,
    DistinctStrings,
    distinct_strings,
    to_mask,
)

_MIN_DISTINCT_AMOUNTS = 11  # Fewer distinct numbers may well be the names of categories.
_PROBED_STRINGS = 200
_MIN_CODE_WIDTH = 3

# A column with many distinct parsed values keeps its kind in spite of this much other text.
_MAX_DISTINCT_STRAYS = 3
_MAX_STRAY_RATIO = 0.05

# These mean "missing" among numbers or dates, but may be categories among other text.
_PLACEHOLDER = r"(?i)^([-\x{2013}\x{2014}.*]+|none|nil|null|nat|n[./]?a\.?|missing|#[a-z/0]+[!?])$"
_POINT_MAY_MARK_THOUSANDS = r"^-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"
_STARTS_WITH_DAY_OR_MONTH = r"^\d\d?[-/.]\d"
_DURATION = r"^-?\d+ days?,? \+?\d+:"
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datum)$")
# Every string of a kind matches that kind's pattern, which is quick to test.
_QUICK_TESTS = {
    "number": re.compile(r"(?i)^[^a-z]*(\d|inf)"),
    "date": re.compile(r"\d\D+\d"),
    "time": re.compile(r"\d:\d"),
}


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

    def read(self, raw: pa.ChunkedArray) -> ParsedColumn:
        if typed := self._as_declared_type(raw):
            return typed
        is_categorical = pa.types.is_dictionary(raw.type)
        markers = self._missing_markers(is_categorical)
        if not is_categorical:
            raw = self._cast_to_strings(raw)
            if self._may_be_amounts() and (plain := self._as_plain_numbers(raw, markers)):
                return plain
        if self.known and self.known.kind == "id":
            ids = infer_categories(distinct_strings(raw, [""]), keep_order=True)
            return ParsedColumn(self.known, ids)
        strings = distinct_strings(raw, markers)
        if is_categorical and not self.known:
            return self._as_categories(strings, keep_order=True)
        return (
            self._as_durations(strings)
            or self._as_numbers(strings)
            or self._as_dates(strings)
            or self._as_times(strings)
            or self._as_categories(strings)
        )

    def _missing_markers(self, is_categorical: bool) -> list[str]:
        """A usual marker, such as NA, is a category if the file or the model has it as one."""
        if is_categorical:
            return list(self.options.missing)
        levels = (self.known and self.known.levels) or ()
        usual = MISSING_MARKERS.difference(levels, self.options.not_missing)
        return [*usual, *self.options.missing]

    def _may_be(self, kind: str) -> bool:
        return self.known is None or self.known.kind == kind

    def _may_be_amounts(self) -> bool:
        """Plain numbers cannot stand for durations, since their unit is unknown."""
        return self._may_be("number") and not (self.known and self.known.durations == "required")

    def _may_be_durations(self) -> bool:
        return self._may_be("number") and not (self.known and self.known.durations == "refused")

    def _is_ruled_out(self, kind: str, strings: DistinctStrings) -> bool:
        """A quick test, which spares each column of text a dozen slow patterns."""
        if self.known:
            return self.known.kind != kind
        probe = strings.values[:_PROBED_STRINGS].drop_null().to_pylist()
        return bool(probe) and not any(map(_QUICK_TESTS[kind].search, probe))

    def _note(self, remark: str, strings: DistinctStrings, chosen: Mask) -> None:
        if chosen.any():
            example = strings.example(chosen, self.rows_above)
            self.notes.add(f"{quoted(self.name)} {remark}", strings.counts[chosen].sum(), example)

    def _as_declared_type(self, raw: pa.ChunkedArray) -> ParsedColumn | None:
        """Numbers, dates and durations that the format itself declares, as Parquet does."""
        is_number = pa.types.is_integer(raw.type) or pa.types.is_floating(raw.type)
        if is_number and self._may_be_amounts():
            return self._finish_numbers(raw.cast(pa.float64(), safe=False).to_numpy(), raw=raw)
        if pa.types.is_decimal(raw.type) and self._may_be_amounts():
            # Unlike Arrow's direct cast, the way through text gives the nearest float.
            return self._finish_numbers(raw.cast(pa.string()).cast(pa.float64()).to_numpy())
        if pa.types.is_duration(raw.type) and self._may_be_durations():
            if self.known and self.known.durations == "counted":
                return self._as_declared_type(raw.cast(pa.int64()))
            return self._finish_durations(raw.to_numpy())
        if pa.types.is_duration(raw.type) and self._may_be("time"):
            return ParsedColumn(FileColumn(self.name, "time"), raw.to_numpy())
        is_date = pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type)
        if is_date and self._may_be("date"):
            dates = raw.cast(pa.timestamp("us"), safe=False).to_numpy()
            return ParsedColumn(self.known or FileColumn(self.name, "date"), dates)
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
        if numbers is None or (not self.known and _are_zero_padded_codes(raw)):
            return None
        self._note_ambiguous_points(raw, numbers)
        return self._finish_numbers(numbers, raw=raw, decimal=self.decimal)

    def _as_durations(self, strings: DistinctStrings) -> ParsedColumn | None:
        if not self._may_be_durations():
            return None
        probe = strings.values[:_PROBED_STRINGS]
        if (
            self._may_be_amounts()
            and not pc.any(pc.match_substring_regex(probe, _DURATION)).as_py()
        ):
            return None
        durations = parse_times(strings.values)
        if not self._accept_kind("duration", strings, ~np.isnat(durations)):
            return None
        return self._finish_durations(strings.per_row(durations, "NaT"))

    def _finish_durations(self, durations: NDArray[np.timedelta64]) -> ParsedColumn:
        column = self.known or FileColumn(self.name, "number", durations="required")
        return ParsedColumn(column, to_numbers(durations))

    def _as_numbers(self, strings: DistinctStrings) -> ParsedColumn | None:
        if self._is_ruled_out("number", strings):
            return None
        if not self.known:
            if _are_zero_padded_codes(strings.values):
                return None
            if not strings.counts.any():
                return self._finish_numbers(np.full(len(strings.codes), np.nan))
            probe = strings.values[:_PROBED_STRINGS]
            if all(np.isnan(parse_numbers(probe, mark)).all() for mark in ".,"):
                return None
        mark, values = self._parse_with_best_mark(strings)
        if self.known:
            lower_case = pc.utf8_lower(strings.values)
            for word, number in BOOLEANS.items():
                values = np.where(to_mask(pc.equal(lower_case, word)), number, values)
        if not self._accept_kind("number", strings, ~np.isnan(values)):
            return None
        if self.decimal is None and mark == ".":
            self._refuse_ambiguous_commas(strings, values)
            self._note_ambiguous_points(strings.values, values)
        percent = bool(pc.any(pc.ends_with(strings.values, "%")).as_py())
        return self._finish_numbers(strings.per_row(values, np.nan), decimal=mark, percent=percent)

    def _finish_numbers(
        self,
        values: Floats,
        *,
        raw: pa.ChunkedArray | None = None,
        decimal: str | None = None,
        percent: bool = False,
    ) -> ParsedColumn:
        """Make numeric markers such as -200 missing values, and keep whole numbers whole."""
        if self.options.missing:
            given = pa.array(self.options.missing)
            markers = parse_numbers(given, decimal or ".")
            markers = np.where(np.isnan(markers), parse_numbers(given, "."), markers)
            values = np.where(np.isin(values, markers), np.nan, values)
        if self.known:
            if self.known.percent and not percent and (values > 1).any():
                self.notes.add(f"{quoted(self.name)} had % signs in training, where 50% was 0.5")
            return ParsedColumn(replace(self.known, decimal=decimal), values)
        if _DATE_NAME.search(self.name):
            dates = spreadsheet_dates(values)
            if np.array_equal(np.isnat(dates), np.isnan(values)):
                return ParsedColumn(FileColumn(self.name, "date"), dates)
        column = FileColumn(self.name, "number", decimal=decimal, percent=percent)
        if not np.isnan(values).all():
            column = replace(column, durations="refused")
        return ParsedColumn(column, _integers_if_possible(values, raw))

    def _parse_with_best_mark(self, strings: DistinctStrings) -> tuple[str, Floats]:
        """Use the file's decimal mark, unless the other one parses more rows of this column."""
        mark = self.decimal or "."
        values = parse_numbers(strings.values, mark)
        n_unparsed = strings.counts[np.isnan(values)].sum()
        if self.options.decimal is None and n_unparsed:
            other_mark = "," if mark == "." else "."
            other_values = parse_numbers(strings.values, other_mark)
            if strings.counts[np.isnan(other_values)].sum() < n_unparsed:
                return other_mark, other_values
        return mark, values

    def _note_ambiguous_points(self, text: ArrowColumn, values: Floats) -> None:
        """A number such as 1.200 is not refused, since programs write decimals in that way too."""
        if self.decimal or np.array_equal(values, np.trunc(values), equal_nan=True):
            return
        if pc.all(pc.match_substring_regex(text, _POINT_MAY_MARK_THOUSANDS)).as_py():
            self.notes.add(
                f"The points in {quoted(self.name)} are read as decimal points. "
                f"If they mark thousands, give {option('decimal', ',')}"
            )

    def _refuse_ambiguous_commas(self, strings: DistinctStrings, values: Floats) -> None:
        is_parsed = ~np.isnan(values)
        has_comma = to_mask(pc.match_substring(strings.values, ",")) & is_parsed
        if has_comma.any() and not np.isnan(parse_numbers(strings.values, ",")[is_parsed]).any():
            example = strings.example(has_comma, self.rows_above)
            raise ValueError(
                f"the comma in {example} of {quoted(self.name)} may mark thousands or decimals. "
                f"Give the decimal mark: {option('decimal', '.')} or {option('decimal', ',')}."
            )

    def _as_dates(self, strings: DistinctStrings) -> ParsedColumn | None:
        if self._is_ruled_out("date", strings):
            return None
        if not self.known:
            probe = strings.values[:_PROBED_STRINGS]
            if all(np.isnat(parse_dates(probe, day_first)).all() for day_first in (True, False)):
                return None
        day_first, dates = self._parse_in_best_order(strings)
        if self.known and np.isnat(dates).any():
            serials = parse_numbers(strings.values, self.decimal or ".")
            dates = np.where(np.isnat(dates), spreadsheet_dates(serials), dates)
        if not self._accept_kind("date", strings, ~np.isnat(dates)):
            return None
        column = FileColumn(self.name, "date", day_first=day_first)
        return ParsedColumn(column, strings.per_row(dates, "NaT"))

    def _parse_in_best_order(
        self, strings: DistinctStrings
    ) -> tuple[bool | None, NDArray[np.datetime64]]:
        """Whether days come first, and the dates.

        The option decides; failing that, the order that parses more rows; then the known order.
        """
        if self.options.day_first is not None:
            return self.options.day_first, parse_dates(strings.values, self.options.day_first)
        known_order = self.known.day_first if self.known else None
        dates = parse_dates(strings.values, bool(known_order))
        if not pc.any(pc.match_substring_regex(strings.values, _STARTS_WITH_DAY_OR_MONTH)).as_py():
            return known_order, dates
        swapped = parse_dates(strings.values, not known_order)
        n_parsed = strings.counts[~np.isnat(dates)].sum()
        n_parsed_swapped = strings.counts[~np.isnat(swapped)].sum()
        if n_parsed > n_parsed_swapped:
            return bool(known_order), dates
        if n_parsed < n_parsed_swapped:
            if known_order is not None:
                self.notes.add(
                    f"{quoted(self.name)} has day and month in another order than before"
                )
            return not known_order, swapped
        is_parsed = ~np.isnat(dates)
        is_ambiguous = (dates != swapped) & is_parsed
        if known_order is None and is_ambiguous.any():
            if not self._accept_kind("date", strings, is_parsed):
                return None, dates
            example = strings.example(is_ambiguous, self.rows_above)
            raise ValueError(
                f"the date {example} of {quoted(self.name)} may have its day or its month first. "
                f"Say which: {option('day_first', True)} or {option('day_first', False)}."
            )
        return known_order, dates

    def _as_times(self, strings: DistinctStrings) -> ParsedColumn | None:
        if self._is_ruled_out("time", strings):
            return None
        if not self.known and np.isnat(parse_times(strings.values[:_PROBED_STRINGS])).all():
            return None
        times = parse_times(strings.values)
        if not self._accept_kind("time", strings, ~np.isnat(times)):
            return None
        return ParsedColumn(FileColumn(self.name, "time"), strings.per_row(times, "NaT"))

    def _accept_kind(self, kind: str, strings: DistinctStrings, is_parsed: Mask) -> bool:
        """Whether the column is of that kind but for stray text, on which a note is added."""
        is_unparsed = ~is_parsed & (strings.counts > 0)
        is_stray = is_unparsed & ~to_mask(pc.match_substring_regex(strings.values, _PLACEHOLDER))
        n_parsed = strings.counts[is_parsed].sum()
        n_stray = strings.counts[is_stray].sum()
        if self.known and n_stray and not n_parsed:
            self._refuse_another_kind(kind, strings, is_stray)
        # Among a few distinct numbers, recurring text such as "5more" is one more category.
        is_varied = is_parsed.sum() >= _MIN_DISTINCT_AMOUNTS
        are_rare = is_stray.sum() <= _MAX_DISTINCT_STRAYS or n_stray <= _MAX_STRAY_RATIO * n_parsed
        if self.known or (is_varied and are_rare) or (n_stray <= 1 and n_parsed > n_stray):
            self._note(f"holds {kind}s, so other text is read as missing", strings, is_unparsed)
            return True
        if n_parsed > n_stray:
            remark = f"is read as categories, as not all its cells are {kind}s"
            self._note(remark, strings, is_stray)
        return False

    def _refuse_another_kind(self, kind: str, strings: DistinctStrings, is_stray: Mask) -> None:
        """Raise if the column as a whole has turned into numbers, dates or times."""
        strays = strings.values.filter(is_stray)
        is_other = {
            "numbers": ~np.isnan(parse_numbers(strays, self.decimal or ".")),
            "dates": ~(np.isnat(parse_dates(strays, True)) & np.isnat(parse_dates(strays, False))),
            "times": ~np.isnat(parse_times(strays)),
        }
        for other, is_parsed in is_other.items():
            if is_parsed.all():
                raise ValueError(
                    f"{quoted(self.name)} held {kind}s in training, and now holds {other}, such as "
                    f"{strings.example(is_stray, self.rows_above)}. Write them as {kind}s."
                )

    def _as_categories(self, strings: DistinctStrings, keep_order: bool = False) -> ParsedColumn:
        if self.known is None or self.known.levels is None:
            values = infer_categories(strings, keep_order)
            return ParsedColumn(FileColumn(self.name, "text"), values)
        values, unseen = known_categories(strings, self.known.levels)
        self._note("has categories unseen in training, which are read as missing", strings, unseen)
        return ParsedColumn(self.known, values)


def _are_zero_padded_codes(text: ArrowColumn) -> bool:
    """Digits of one width, some with a leading zero, are postcodes or the like, not amounts."""
    if not pc.all(pc.ascii_is_decimal(text[:_PROBED_STRINGS]), min_count=0).as_py():
        return False
    widths = pc.min_max(pc.binary_length(text)).as_py()
    return bool(
        _MIN_CODE_WIDTH <= (widths["min"] or 0) == widths["max"]
        and pc.any(pc.starts_with(text, "0")).as_py()
        and pc.all(pc.ascii_is_decimal(text)).as_py()
    )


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
