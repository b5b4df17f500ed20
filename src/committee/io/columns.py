"""Decide what a column holds, or take a model's word for it, and convert its cells."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.io.categories import known_categories, own_categories
from committee.io.dates import parse_dates, parse_times, spreadsheet_dates
from committee.io.numbers import parse_numbers, plain_numbers
from committee.io.option_names import option
from committee.io.records import FileColumn, Notes, ReadOptions, quoted
from committee.io.words import MARKERS, Flags, Words, distinct_words, flags

_PROBED_WORDS = 200
# These mean "missing" among numbers or dates, but may be categories among words.
_NO_VALUE = r"(?i)^([-\x{2013}\x{2014}.*]+|none|nil|null|nat|n[./]?a\.?|missing|#[a-z/0]+[!?])$"
_MAY_BE_GROUPED = r"^-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datum)$")
_SIGN_OF = {  # what any word of a kind shows
    "number": re.compile(r"(?i)^[^a-z]*(\d|inf)"),
    "date": re.compile(r"\d\D+\d"),
    "time": re.compile(r"\d:\d"),
}

Read = tuple[FileColumn, Any]


@dataclass(frozen=True)
class ColumnReader:
    """Reads one column of one block."""

    name: str
    known: FileColumn | None
    options: ReadOptions
    decimal: str | None  # the mark that the rest of the file, or an earlier file, suggests
    notes: Notes
    rows_above: int = 0

    def read(self, cells: pa.ChunkedArray) -> Read:
        if typed := self._declared(cells):
            return typed
        declared = pa.types.is_dictionary(cells.type)
        levels = (self.known and self.known.levels) or ()
        usual = () if declared else MARKERS.difference(levels, self.options.not_missing)
        markers = [*usual, *self.options.missing]
        if not declared:
            cells = self._as_strings(cells)
            if self._may_be("number") and (plain := self._plain(cells, markers)):
                return plain
        if self.known and self.known.kind == "id":
            return self.known, own_categories(distinct_words(cells, [""]), declared=True)
        words = distinct_words(cells, markers)
        if declared and not self.known:
            return self._text(words, declared)
        return self._number(words) or self._date(words) or self._time(words) or self._text(words)

    def _plain(self, cells: pa.ChunkedArray, markers: list[str]) -> Read | None:
        """Numbers that need no parsing of ours, with perhaps NA or the like among them."""
        if (numbers := plain_numbers(cells, self.decimal or ".")) is None:
            is_gap = pc.is_in(cells, pa.array(markers, pa.string()))
            if pc.any(is_gap).as_py():
                cells = pc.if_else(is_gap, None, cells)
                numbers = plain_numbers(cells, self.decimal or ".")
        if numbers is None or (not self.known and _are_codes(cells)):
            return None
        self._note_ambiguous_points(cells, numbers)
        return self._numbers(numbers, cells, self.decimal)

    def _is_ruled_out(self, kind: str, words: Words) -> bool:
        """By the model or at a glance, which spares each column of text a dozen slow patterns."""
        if self.known:
            return self.known.kind != kind
        probe = words.values[:_PROBED_WORDS].drop_null().to_pylist()
        return bool(probe) and not any(map(_SIGN_OF[kind].search, probe))

    def _may_be(self, kind: str) -> bool:
        return self.known is None or self.known.kind == kind

    def _note(self, remark: str, words: Words, chosen: Flags) -> None:
        if chosen.any():
            example = words.example(chosen, self.rows_above)
            self.notes.add(f"{quoted(self.name)} {remark}", words.counts[chosen].sum(), example)

    def _declared(self, cells: pa.ChunkedArray) -> Read | None:
        kind = cells.type
        if self._may_be("number") and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            return self._numbers(cells.cast(pa.float64(), safe=False).to_numpy(), cells, None)
        if self._may_be("date") and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            moments = cells.cast(pa.timestamp("us"), safe=False).to_numpy()
            return self.known or FileColumn(self.name, "date"), moments
        return None

    def _as_strings(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):  # or a workbook's 40000000001 gets an exponent
                cells = cells.cast(pa.int64())
        try:
            return cells.cast(pa.string())
        except pa.ArrowException:
            self.notes.add(f"{quoted(self.name)} holds {cells.type}, which is read as missing")
            return pa.chunked_array([pa.nulls(len(cells), pa.string())])

    def _numbers(
        self, values: NDArray[Any], cells: Any, decimal: str | None, percent: bool = False
    ) -> Read:
        """Blank out numeric markers such as -200, and keep whole numbers whole."""
        if self.options.missing:
            given = pa.array(self.options.missing)
            markers = parse_numbers(given, decimal or ".")
            markers = np.where(np.isnan(markers), parse_numbers(given, "."), markers)
            values = np.where(np.isin(values, markers), np.nan, values)
        if self.known is None and _DATE_NAME.search(self.name):
            dates = spreadsheet_dates(values)
            if np.array_equal(np.isnat(dates), np.isnan(values)):
                return FileColumn(self.name, "date"), dates
        if self.known is None:
            return FileColumn(self.name, "number", decimal, percent), _whole_if_possible(
                values, cells
            )
        if self.known.percent and not percent and (values > 1).any():
            self.notes.add(f"{quoted(self.name)} had % signs in training, where 50% was 0.5")
        return replace(self.known, decimal=decimal), values

    def _number(self, words: Words) -> Read | None:
        if self._is_ruled_out("number", words) or (not self.known and _are_codes(words.values)):
            return None
        probe = words.values[:_PROBED_WORDS]
        if not self.known and all(np.isnan(parse_numbers(probe, mark)).all() for mark in ".,"):
            return None if words.counts.any() else self._numbers(words.codes * np.nan, None, None)
        mark, values = self._best_mark(words)
        if not self._fits("number", words, ~np.isnan(values)):
            return None
        if self.decimal is None and mark == ".":
            self._refuse_ambiguous_commas(words, values)
            self._note_ambiguous_points(words.values, values)
        percent = bool(pc.any(pc.ends_with(words.values, "%")).as_py())
        return self._numbers(words.spread(values, np.nan), None, mark, percent)

    def _best_mark(self, words: Words) -> tuple[str, NDArray[np.float64]]:
        """The file's mark, unless the other reads more of this column."""
        mark = self.decimal or "."
        values = parse_numbers(words.values, mark)
        if self.options.decimal is None and (unread := words.counts[np.isnan(values)].sum()):
            other = "," if mark == "." else "."
            others = parse_numbers(words.values, other)
            if words.counts[np.isnan(others)].sum() < unread:
                return other, others
        return mark, values

    def _note_ambiguous_points(self, cells: Any, values: NDArray[np.float64]) -> None:
        """No refusal, since programs write such numbers too, with a decimal point."""
        if self.decimal or np.array_equal(values, np.trunc(values), equal_nan=True):
            return
        if pc.all(pc.match_substring_regex(cells, _MAY_BE_GROUPED)).as_py():
            self.notes.add(
                f"The points in {quoted(self.name)} are read as decimal points. "
                f"If they mark thousands, give {option('decimal', ',')}"
            )

    def _refuse_ambiguous_commas(self, words: Words, values: NDArray[np.float64]) -> None:
        grouped = flags(pc.match_substring(words.values, ",")) & ~np.isnan(values)
        if (
            grouped.any()
            and not np.isnan(parse_numbers(words.values, ",")[~np.isnan(values)]).any()
        ):
            raise ValueError(
                f"the comma in {words.example(grouped, self.rows_above)} of {quoted(self.name)} "
                "may mark thousands or decimals. Give the decimal mark: "
                f"{option('decimal', '.')} or {option('decimal', ',')}."
            )

    def _date(self, words: Words) -> Read | None:
        if self._is_ruled_out("date", words):
            return None
        probe = words.values[:_PROBED_WORDS]
        if not self.known and all(np.isnat(parse_dates(probe, way)).all() for way in (True, False)):
            return None
        day_first, moments = self._best_order(words)
        if self.known and np.isnat(moments).all():
            moments = spreadsheet_dates(parse_numbers(words.values, self.decimal or "."))
        if not self._fits("date", words, ~np.isnat(moments)):
            return None
        return FileColumn(self.name, "date", day_first=day_first), words.spread(moments, "NaT")

    def _best_order(self, words: Words) -> tuple[bool | None, NDArray[np.datetime64]]:
        """Whether days come first: as told, or as the dates show, or as remembered."""
        if self.options.day_first is not None:
            return self.options.day_first, parse_dates(words.values, self.options.day_first)
        remembered = self.known.day_first if self.known else None
        moments = parse_dates(words.values, bool(remembered))
        if not pc.any(pc.match_substring_regex(words.values, r"^\d\d?[-/.]\d")).as_py():
            return remembered, moments
        others = parse_dates(words.values, not remembered)
        lead = words.counts[~np.isnat(others)].sum() - words.counts[~np.isnat(moments)].sum()
        if lead > 0 and remembered is not None:
            self.notes.add(f"{quoted(self.name)} has day and month in another order than before")
        if lead > 0:
            return not remembered, others
        differ = (moments != others) & ~np.isnat(moments)
        if lead == 0 and remembered is None and differ.any():
            if not self._fits("date", words, ~np.isnat(moments)):
                return None, moments
            raise ValueError(
                f"the date {words.example(differ, self.rows_above)} of {quoted(self.name)} may "
                "have its day or its month first. Say which: "
                f"{option('day_first', True)} or {option('day_first', False)}."
            )
        return (bool(remembered) if lead else remembered), moments

    def _time(self, words: Words) -> Read | None:
        if self._is_ruled_out("time", words):
            return None
        if not self.known and np.isnat(parse_times(words.values[:_PROBED_WORDS])).all():
            return None
        times = parse_times(words.values)
        if not self._fits("time", words, ~np.isnat(times)):
            return None
        return FileColumn(self.name, "time"), words.spread(times, "NaT")

    def _fits(self, kind: str, words: Words, parsed: Flags) -> bool:
        """Whether the column is of that kind but for stray words, which are then named."""
        strays = ~parsed & (words.counts > 0)
        odd = strays & ~flags(pc.match_substring_regex(words.values, _NO_VALUE))
        n_parsed, n_odd = words.counts[parsed].sum(), words.counts[odd].sum()
        # Among a few distinct numbers, a recurring word ("5more") is one more category.
        varied = parsed.sum() > 10 and (odd.sum() <= 3 or n_odd <= 0.05 * n_parsed)
        if self.known or varied or (n_odd <= 1 and n_parsed > n_odd):
            self._note(f"holds {kind}s, so other text is read as missing", words, strays)
            return True
        if n_parsed > n_odd:
            self._note(f"is read as categories, as not all its cells are {kind}s", words, odd)
        return False

    def _text(self, words: Words, declared: bool = False) -> Read:
        if self.known is None or self.known.levels is None:
            return FileColumn(self.name, "text"), own_categories(words, declared)
        values, unseen = known_categories(words, self.known.levels)
        self._note("has categories unseen in training, which are read as missing", words, unseen)
        return self.known, values


def _are_codes(cells: Any) -> bool:
    """Digits of one width, some with a leading zero, are postcodes or the like: not amounts."""
    if not pc.all(pc.ascii_is_decimal(cells[:_PROBED_WORDS]), min_count=0).as_py():
        return False
    widths = pc.min_max(pc.binary_length(cells)).as_py()
    return bool(
        2 < (widths["min"] or 0) == widths["max"]
        and pc.any(pc.starts_with(cells, "0")).as_py()
        and pc.all(pc.ascii_is_decimal(cells)).as_py()
    )


def _whole_if_possible(values: NDArray[np.float64], cells: Any) -> NDArray[Any]:
    if not np.array_equal(values, np.trunc(values)):
        return values
    if np.abs(values).max(initial=0) < 2**53:
        return values.astype(np.int64)
    try:  # floats would merge long ids
        return values if cells is None else cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return values
