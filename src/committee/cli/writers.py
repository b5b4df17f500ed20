"""Write tables of predictions as they come."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from committee.reporting.text import inert

Writer = Callable[[Iterator[pa.Table], IO[bytes]], None]

_TEXT = (pa.string(), pa.large_string())
_FORMULA = r"^[\s\x00]*[-+=@]|^[\t\r]"
_HARMLESS = r"^([-+]+|[-+]\d[\d.,]*([eE][-+]?\d+)?%?|[-+]\.\d+)$"  # signs alone, and numbers


def writer_for(suffix: str) -> Writer:
    writers: dict[str, Writer] = {
        **dict.fromkeys(("", ".csv", ".txt"), partial(_write_delimited, sep=",")),
        ".tsv": partial(_write_delimited, sep="\t"),
        ".jsonl": _write_json_lines,
        ".parquet": _write_parquet,
    }
    if suffix.lower() not in writers:
        raise ValueError(f"Cannot write {suffix} files. Use .csv, .tsv, .jsonl or .parquet.")
    return writers[suffix.lower()]


def _as_text(cells: pa.ChunkedArray, is_terminal: bool) -> pa.ChunkedArray:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if cells.type not in _TEXT:
        return cells
    if is_terminal:
        cells = pa.chunked_array([[c and inert(c) for c in cells.to_pylist()]], pa.string())
    words = cells.unique()
    risky = words.filter(pc.match_substring_regex(words, _FORMULA))
    risky = risky.filter(pc.invert(pc.match_substring_regex(risky, _HARMLESS)))
    if not len(risky):
        return cells
    return pc.if_else(pc.is_in(cells, risky), pc.binary_replace_slice(cells, 0, 0, "'"), cells)


def _write_delimited(tables: Iterator[pa.Table], file: IO[bytes], sep: str) -> None:
    as_text = partial(_as_text, is_terminal=file.isatty())
    for at, table in enumerate(tables):
        if at == 0:
            names = as_text(pa.chunked_array([table.column_names]))
            file.write(_rows(pa.table([[name] for name in names], table.column_names), sep))
        file.write(_rows(pa.table(list(map(as_text, table.columns)), table.column_names), sep))


def _needs_quotes(cells: pa.ChunkedArray) -> bool:
    """Any separator counts, since a spreadsheet may split on another than ours."""
    return cells.type in _TEXT and bool(
        pc.any(pc.match_substring_regex(cells.unique(), '[,;\t"\r\n]')).as_py()
    )


def _rows(table: pa.Table, sep: str) -> pa.Buffer:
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
