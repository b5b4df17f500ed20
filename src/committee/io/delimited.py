"""Read CSV and other delimited text as strings, a block at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Protocol, TextIO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from committee.data.limits import MAX_COLUMNS
from committee.io.header import SEARCHED_ROWS, count_names, find_header
from committee.io.lines import MAX_LINE_CHARACTERS, read_line, read_lines
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.quotes import convert_single_quotes, escape_stray_quotes
from committee.io.records import ReadHints, ReadOptions, RowBlock
from committee.io.rows import data_rows

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 16
_BLOCK_CHARACTERS = 1 << 23
_SNIFFED_CHARACTERS = 20_000
# CleverCSV takes quadratic time on a long value, so it sees only the start of each.
_LONG_VALUE = re.compile(rf"""([^{_SEPARATORS}\n"']{{60}})[^{_SEPARATORS}\n"']+""")
# Short rows are padded, but not until a block holds more values than this.
_MAX_PADDED_VALUES = 1 << 25
# This line is fed to the parser after the last. It ends up in a value if a quote is still open.
_SENTINEL = "\uffff"


class _CsvReader(Protocol):
    """What `csv.reader` returns, whose class has no public name."""

    @property
    def line_num(self) -> int: ...

    def __iter__(self) -> Iterator[list[str]]: ...

    def __next__(self) -> list[str]: ...


def read_delimited(
    text: TextIO, options: ReadOptions, hints: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    tables = _read_tables(text, options, hints, notes)
    return map(RowBlock, data_rows(tables, options, notes))


def _read_tables(
    text: TextIO, options: ReadOptions, hints: ReadHints, notes: Notes
) -> Iterator[pa.Table]:
    """All rows below the header, a block at a time."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    n_lines_above = sum(1 for _ in islice(read_lines(text), options.skip_rows))
    head = text.read(_HEAD_CHARACTERS) + read_line(text)
    sep = options.sep or _find_separator(head, hints)
    first_rows = _first_rows(head, sep, hints)
    if first_rows and any("\0" in value.rstrip("\0") for value in first_rows[0]):
        raise ValueError(
            "its first line holds NUL characters. If it is text, name its encoding, "
            f"such as {option('encoding', 'utf-16-le')}."
        )
    names, n_above = find_header(first_rows, options, hints, notes)

    rest = io.StringIO(head)
    header_reader = _split(rest, sep)
    for _ in range(n_above):
        next(header_reader)
    n_lines_above += header_reader.line_num
    block = rest.read() + text.read(_BLOCK_CHARACTERS) + read_line(text)
    while True:
        if sep == "\t":
            block = escape_stray_quotes(block, len(names), notes)
        converted = block if hints.keeps_single_quotes else convert_single_quotes(block, sep)
        table = _parse_regular(converted, sep, names)
        if table is None and converted is not block:
            table = _parse_regular(block, sep, names)  # They were apostrophes after all.
        n_lines = block.count("\n")
        if table is None:
            table, n_lines = _parse_irregular(converted, text, sep, names, n_lines_above)
        n_lines_above += n_lines
        yield table
        block = text.read(_BLOCK_CHARACTERS) + read_line(text)
        if not block:
            return


def _split(lines: Iterable[str], sep: str) -> _CsvReader:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _first_rows(head: str, sep: str, hints: ReadHints) -> list[list[str]]:
    if not hints.keeps_single_quotes:
        head = convert_single_quotes(head, sep)
    return list(islice(_split(io.StringIO(head), sep), SEARCHED_ROWS))


def _find_separator(head: str, hints: ReadHints) -> str:
    """The separator that splits off an expected name; failing that, CleverCSV's choice."""
    if hints.names:
        for sep in (hints.sep or "") + _SEPARATORS:
            rows = _first_rows(head, sep, hints)
            split_rows = [row[:MAX_COLUMNS] for row in rows if len(row) > 1]
            if any(count_names(split_rows, hints.names)):
                return sep
    if hints.sep and hints.sep in head:
        return hints.sep
    from clevercsv import Detector

    sample = _LONG_VALUE.sub(r"\1", head[:_SNIFFED_CHARACTERS].replace("\0", ""))
    dialect = Detector().detect(sample, delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _parse_regular(block: str, sep: str, names: list[str]) -> pa.Table | None:
    """Arrow's fast parse, or None unless all rows are whole and as wide as the header."""
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(block.encode()),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=sep, newlines_in_values='"' in block),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    may_end_in_quotes = len(table) and "\n" in (table.column(len(names) - 1)[-1].as_py() or "")
    return None if may_end_in_quotes else table


def _parse_irregular(
    block: str, text: TextIO, sep: str, names: list[str], n_lines_above: int
) -> tuple[pa.Table, int]:
    """The block's rows, with short ones padded, and the number of lines that they took.

    If the block ends inside a row, the rest of that row is read from `text`.
    """
    lines = io.StringIO(block).readlines()
    reader = _split(chain(lines, read_lines(text), [_SENTINEL]), sep)
    width = len(names)
    rows: list[list[str]] = []
    while reader.line_num < len(lines):
        line = n_lines_above + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error:  # A value of many megabytes means that a quote is open.
            row = [_SENTINEL]
        if row and row[-1].endswith(_SENTINEL):
            raise ValueError(f'a quote (") in the row on line {line:,} is never closed.')
        if "".join(row[width:]).strip():
            if width > 1:
                advice = f"Put quotes around cells that hold {sep!r}"
            else:
                advice = f"If a title stands above the table, give {option('skip_rows')}"
            raise ValueError(
                f"line {line:,} has {len(row):,} cells, but the header has {width}. {advice}."
            )
        if len(rows) * width > _MAX_PADDED_VALUES:
            raise ValueError(
                f"its header has {width:,} cells, and most rows up to line {line:,} have far "
                f"fewer. If that line is not the header, give {option('skip_rows')}."
            )
        rows.append(row[:width] + [""] * (width - len(row)))
    columns = zip(*rows, strict=True) if rows else [()] * width
    arrays = [pa.array([value or None for value in column], pa.string()) for column in columns]
    return pa.table(arrays, names=names), reader.line_num
