"""CSV and its kin, a block of text at a time, as strings."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from committee.io.header import SEARCHED_ROWS, count_names, find_header
from committee.io.option_names import option
from committee.io.records import Notes, ReadHints, ReadOptions, RowBlock
from committee.io.rows import data_rows

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 16
_BLOCK_CHARACTERS = 1 << 23
_END = "\uffff"  # a line of our own after the last: a quote that is still open swallows it


def read_delimited(
    text: TextIO, options: ReadOptions, clues: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))
    line = len(list(islice(text, options.skip_rows)))
    head = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff") + text.readline()
    if head.count("\0") > len(head) / 4:
        raise UnicodeError  # UTF-16 without a mark decodes as UTF-8, with a NUL for every letter
    sep = options.sep or _find_separator(head, clues)
    names, n_above = find_header(_first_rows(head, sep), options, clues, notes)

    rest = io.StringIO(head)
    above = _split(rest, sep)
    for _ in range(n_above):
        next(above)
    line += above.line_num
    block = rest.read() + text.read(_BLOCK_CHARACTERS) + text.readline()
    while True:
        cells, n_lines = _parse_regular(block, sep, names), block.count("\n")
        if cells is None:
            cells, n_lines = _parse_irregular(block, text, sep, names, line)
        line += n_lines
        block = text.read(_BLOCK_CHARACTERS) + text.readline()
        yield RowBlock(data_rows(cells, notes, ends_file=not block))
        if not block:
            return


def _split(lines: Iterable[str], sep: str) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _first_rows(head: str, sep: str) -> list[list[str]]:
    return list(islice(_split(io.StringIO(head), sep), SEARCHED_ROWS))


def _find_separator(head: str, clues: ReadHints) -> str:
    """The one that sets a known name apart from others; failing that, CleverCSV's choice."""
    candidates = (clues.sep or "") + _SEPARATORS
    for sep in candidates if clues.names else "":
        if any(count_names([row for row in _first_rows(head, sep) if len(row) > 1], clues.names)):
            return sep
    if clues.sep and clues.sep in head:
        return clues.sep
    from clevercsv import Detector

    dialect = Detector().detect(head[:20_000].replace("\0", ""), delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _parse_regular(block: str, sep: str, names: list[str]) -> pa.Table | None:
    """Arrow's fast parse, or None unless all rows are whole and as wide as the header."""
    try:
        cells = arrow_csv.read_csv(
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
    may_end_in_quotes = len(cells) and "\n" in (cells.column(len(names) - 1)[-1].as_py() or "")
    return None if may_end_in_quotes else cells


def _parse_irregular(
    block: str, text: TextIO, sep: str, names: list[str], lines_above: int
) -> tuple[pa.Table, int]:
    """Pad short rows, and read on in `text` to the end of a row that the block cuts."""
    lines = io.StringIO(block).readlines()
    reader = _split(chain(lines, text, [_END]), sep)
    width, rows = len(names), []
    while reader.line_num < len(lines):
        line = lines_above + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error:  # a cell of many megabytes
            row = [_END]
        if row and row[-1].endswith(_END):
            raise ValueError(f'a quote (") in the row on line {line:,} is never closed.')
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"line {line:,} has {len(row)} cells, but the header has {width}. Put quotes "
                f"around cells that hold {sep!r}, or check {option('sep')} and "
                f"{option('skip_rows')}."
            )
        rows.append(row[:width] + [""] * (width - len(row)))
    columns = zip(*rows, strict=True) if rows else [()] * width
    arrays = [pa.array([cell or None for cell in column], pa.string()) for column in columns]
    return pa.table(arrays, names=names), reader.line_num
