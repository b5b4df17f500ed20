"""Write tables of predictions as they come."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from committee.reporting.text import escape_controls

Writer = Callable[[Iterator[pa.Table], IO[bytes]], None]

_TEXT_TYPES = (pa.string(), pa.large_string())
_FORMULA = r"^[\s\x00]*[-+=@]|^[\t\r]"
_HARMLESS = r"^([-+]+|[-+]\d[\d.,]*([eE][-+]?\d+)?%?|[-+]\.\d+)$"  # Bare signs and numbers.


def writer_for(suffix: str) -> Writer:
    """The function that writes tables to a file whose name ends so."""
    writers: dict[str, Writer] = {
        **dict.fromkeys(("", ".csv", ".txt"), partial(_write_delimited, sep=",")),
        ".tsv": partial(_write_delimited, sep="\t"),
        ".jsonl": _write_json_lines,
        ".parquet": _write_parquet,
    }
    if suffix.lower() not in writers:
        raise ValueError(f"Cannot write {suffix} files. Use .csv, .tsv, .jsonl or .parquet.")
    return writers[suffix.lower()]


def _escape(column: pa.ChunkedArray, is_terminal: bool) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if column.type not in _TEXT_TYPES:
        return column
    if is_terminal:
        column = pa.chunked_array(
            [[text and escape_controls(text) for text in column.to_pylist()]], pa.string()
        )
    distinct = column.unique()
    risky = distinct.filter(pc.match_substring_regex(distinct, _FORMULA))
    risky = risky.filter(pc.invert(pc.match_substring_regex(risky, _HARMLESS)))
    if not len(risky):
        return column
    return pc.if_else(pc.is_in(column, risky), pc.binary_replace_slice(column, 0, 0, "'"), column)


def _write_delimited(tables: Iterator[pa.Table], file: IO[bytes], sep: str) -> None:
    escape = partial(_escape, is_terminal=file.isatty())
    for index, table in enumerate(tables):
        if index == 0:
            names = escape(pa.chunked_array([table.column_names]))
            file.write(_to_csv(pa.table([[name] for name in names], table.column_names), sep))
        file.write(_to_csv(pa.table(list(map(escape, table.columns)), table.column_names), sep))


def _needs_quotes(column: pa.ChunkedArray) -> bool:
    """Any separator counts, since a spreadsheet may split on another than ours."""
    return column.type in _TEXT_TYPES and bool(
        pc.any(pc.match_substring_regex(column.unique(), '[,;\t"\r\n]')).as_py()
    )


def _to_csv(table: pa.Table, sep: str) -> pa.Buffer:
    quoting = "needed" if any(map(_needs_quotes, table.columns)) else "none"
    options = arrow_csv.WriteOptions(include_header=False, delimiter=sep, quoting_style=quoting)
    text = pa.BufferOutputStream()
    arrow_csv.write_csv(table, text, options)
    return text.getvalue()


def _write_json_lines(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    for table in tables:
        file.write("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()).encode())


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
