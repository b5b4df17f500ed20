"""Keep the rows of data, without empty rows, repeated headers, units, totals and footnotes."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing.strings import WHITESPACE
from committee.data.text_values import MISSING_MARKERS, quoted
from committee.engine.runtime.arrays import Indices
from committee.io.mixed_columns import as_shown, shown_rows, shown_values
from committee.io.notes import Notes
from committee.io.records import ReadOptions
from committee.io.totals import TotalsFinder

# The rows at each end of a file are judged beside this many others, or fewer in a wide table.
_END_ROWS = 200
_MAX_END_VALUES = 100_000
_MIN_END_ROWS = 10

_NUMBER = re.compile(r"[-+(]?[$€£]?[\d.,' ]*\d[%)]?")
_MIN_NUMBERS_BELOW_UNITS = 3
_UNIT = re.compile(r"(1/|[^\d+.,-]).{0,19}")
_BRACKETED = re.compile(r"\[.*\]|\(.*\)")
_NO_UNIT = re.compile(r"(?i)[-\u2013\u2014.*]*|none|nil|n[./]?a\.?|unknown|missing|#.+")

_FOOTNOTE = re.compile(
    r"""(?ix)
    ((data\ )?sources?|(foot)?notes?|n\.?b\.?|legend|quellen?|hinweise?|anmerkung(en)?|fuentes?
        |fonte|notas?|bron|remarques?|注|备注|资料来源|出典)\ ?\d?\ ?[:\uff1a]
    | (©|copyright\ |(generated|exported|downloaded|last\ updated)(:|\ (on|at|by|from)\ ))
    | \(\d+\ rows?(\ affected)?\)$ | \d+\ rows?\ selected | ```$
    """
)
_MARKED_FOOTNOTE = re.compile(r"([*†‡#¹²³]+|[(\[]?\w[)\]]) ?[^\W\d]\S* \S")
_MIN_SENTENCE_WORDS = 4
_MAX_FOOTNOTE_VALUES = 5


def data_rows(tables: Iterator[pa.Table], options: ReadOptions, notes: Notes) -> Iterator[pa.Table]:
    """Each block's rows of data, for formats whose tables are laid out for people to read."""
    totals = TotalsFinder(options.decimal)
    for index, (table, is_last) in enumerate(_with_long_ending(tables)):
        if is_last:
            table = _without_footnotes(table, notes)
        empty = _empty_rows(table)
        notes.n_empty_rows += len(empty)
        table = _without_rows(table, empty)
        if index == 0 and options.header is not False:
            table = _without_units(table, notes)
        table = _without_rows(table, totals.find(table, ends_file=is_last))
        if is_last and totals.labels:
            example = quoted(totals.labels[0]) if totals.labels[0] else "the last, with no label"
            notes.add(f"Skipped {len(totals.labels):,} row(s) of totals, such as {example}")
        yield table


def _with_long_ending(tables: Iterator[pa.Table]) -> Iterator[tuple[pa.Table, bool]]:
    """Each table, and whether it is the last. A short last one is joined to the one before."""
    current = next(tables)
    for following in tables:
        if min(len(current), len(following)) < _n_end_rows(current):
            current = pa.concat_tables([current, following])
        else:
            yield current, False
            current = following
    yield current, True


def _n_end_rows(table: pa.Table) -> int:
    return max(_MIN_END_ROWS, min(_END_ROWS, _MAX_END_VALUES // table.num_columns))


def _without_rows(table: pa.Table, rows: Indices) -> pa.Table:
    return table.take(np.delete(np.arange(len(table)), rows)) if len(rows) else table


def _empty_rows(table: pa.Table) -> Indices:
    """The rows in which every value is blank, a dash or its column's name."""
    rows = np.arange(len(table))
    for name, column in zip(table.column_names, table.columns, strict=True):
        column = as_shown(column if len(rows) == len(table) else column.take(rows))
        if pa.types.is_string(column.type):
            # In a table of one column, a value that equals the name may well be data.
            fillers = pa.array(["", "-", name] if table.num_columns > 1 else [""])
            is_empty = pc.is_in(pc.utf8_trim(column.fill_null(""), WHITESPACE), fillers)
        else:
            is_empty = column.is_null()
        rows = rows[is_empty.to_numpy()]
        if not len(rows):
            break
    return rows


def _without_units(table: pa.Table, notes: Notes) -> pa.Table:
    """A first row is one of units if it has them above numbers, and nothing above other text."""
    if not len(table):
        return table
    units = []
    for column in table.itercolumns():
        (value,) = shown_values(column[:1])
        if value in MISSING_MARKERS or _NO_UNIT.fullmatch(value):
            continue
        if _UNIT.fullmatch(value) and not _NUMBER.fullmatch(value) and _holds_numbers(column[1:]):
            units.append(value)
        elif not _BRACKETED.fullmatch(value):
            return table
    if not units:
        return table
    notes.add(f"Skipped a row of units below the header, such as {quoted(units[0])}")
    return table.slice(1)


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    filled = [value for value in shown_values(column[:_END_ROWS]) if value not in MISSING_MARKERS]
    return len(filled) >= _MIN_NUMBERS_BELOW_UNITS and all(map(_NUMBER.fullmatch, filled))


def _without_footnotes(table: pa.Table, notes: Notes) -> pa.Table:
    filled = (column for column in table.itercolumns() if any(shown_values(column[-1:])))
    if not len(table) or any(islice(filled, _MAX_FOOTNOTE_VALUES, None)):
        return table
    rows = shown_rows(table.slice(max(0, len(table) - _n_end_rows(table))))
    start = _first_footnote(rows)
    if start is None:
        return table
    footnotes = [" ".join(filter(None, row)) for row in rows[start:] if any(row)]
    notes.add(f"Skipped {len(footnotes)} line(s) below the table, from {quoted(footnotes[0])}")
    return table.slice(0, len(table) - len(rows) + start)


def _n_filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _first_footnote(rows: list[list[str]]) -> int | None:
    """Where the footnotes start among a file's last rows.

    A row of data may also have only its first value. So a footnote must be worded as one, or be a
    sentence, or follow an empty row, where none of the data does.
    """
    width = len(rows[0])
    left = next((column for column in range(width) if any(row[column] for row in rows)), 0)
    end_of_data = len(rows)
    while end_of_data and _may_be_footnote(rows[end_of_data - 1], left):
        end_of_data -= 1
    # In a table of one column any row may be a footnote, and only the wording tells.
    is_one_column = end_of_data == 0
    for start in range(max(1, end_of_data), len(rows)):
        text = rows[start][left]
        above = [row[left] for row in rows[:start] if row[left]]
        if not text or not above or text in above:
            continue
        n_words = np.array([len(value.split()) for value in above])
        is_free_text = np.median(n_words) >= _MIN_SENTENCE_WORDS
        follows_empty_row = not any(rows[start - 1]) and all(map(any, rows[:end_of_data]))
        if is_free_text and not follows_empty_row:
            continue
        if _FOOTNOTE.match(text) and not any(map(_FOOTNOTE.match, above)):
            return start
        if is_one_column or any(_n_filled(row) == 1 for row in rows[:end_of_data]):
            continue
        is_marked = _MARKED_FOOTNOTE.match(text) and not any(map(_MARKED_FOOTNOTE.match, above))
        is_sentence = len(text.split()) >= _MIN_SENTENCE_WORDS + n_words.max()
        is_below_figures = text[0].isalpha() and all(value[0].isdigit() for value in above)
        if is_marked or is_sentence or (" " in text and (follows_empty_row or is_below_figures)):
            return start
    return None


def _may_be_footnote(row: list[str], left: int) -> bool:
    """It has text at the left edge alone, or reads as a footnote that a comma has split."""
    if not any(row[left + 1 :]):
        return not _NUMBER.fullmatch(row[left])
    max_filled = min(max(2, len(row) // 2), _MAX_FOOTNOTE_VALUES)
    return bool(_FOOTNOTE.match(row[left])) and _n_filled(row) <= max_filled
