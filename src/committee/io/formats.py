"""Choose a file's reader by the end of its name, and turn its failures into plain messages."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, TextIO

import pyarrow as pa

from committee.io.arff import read_arff
from committee.io.decoding import decoded, marked_encoding, note_overruled_encoding, refusing_utf8
from committee.io.delimited import read_delimited
from committee.io.excel import read_excel
from committee.io.header import column_names
from committee.io.json_lines import read_json_lines
from committee.io.lines import read_lines
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions, RowBlock

STANDARD_INPUT = "-"
_VALUES_PER_BLOCK = 2_000_000
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zip"}
_DAMAGED_FILE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, not one. Unpack the one you mean.")
        return archive.open(names[0])


def read_blocks(
    path: Path, options: ReadOptions, hints: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    """The file's rows, some at a time. There is at least one block, if only an empty one."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            _refuse_options(options, "Parquet", "encoding", "sep", "skip_rows", "sheet")
            yield from _read_parquet(path)
        elif suffix in _WORKBOOK_SUFFIXES:
            _refuse_options(options, "a workbook", "encoding", "sep")
            yield read_excel(path, options, hints, notes)
        else:
            yield from _read_text(path, options, hints, notes)
    except (*_DAMAGED_FILE_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"it is damaged, or not what its name says ({error}).") from None


def _refuse_options(options: ReadOptions, format_name: str, *names: str) -> None:
    """Raise if any of these options is set, since the format would ignore it."""
    for name in names:
        if getattr(options, name):
            raise ValueError(f"{option(name)} does not apply to {format_name}.")


def _open_bytes(path: Path) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if str(path) == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zip":
            return _open_only_member(path)
    return path.open("rb")


def _read_text(
    path: Path, options: ReadOptions, hints: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    _refuse_options(options, "a text file", "sheet")
    with _open_bytes(path) as unbuffered:
        assert isinstance(unbuffered, io.BufferedIOBase)  # The types of zipfile do not say so.
        stream: io.BufferedReader = io.BufferedReader(unbuffered)
        try:
            suffix = _text_suffix(path, stream)
            marked = marked_encoding(stream)
            note_overruled_encoding(options.encoding, marked, notes)
            named = marked or options.encoding
            # JSON is UTF-8 by its definition, whatever the training file was.
            inherited = None if named or suffix in _JSON_SUFFIXES else hints.encoding
            with decoded(stream, named or inherited or "UTF-8", bool(inherited)) as text:
                blocks = _parse_text(text, suffix, options, hints, notes)
                yield from refusing_utf8(blocks, inherited) if inherited else blocks
        finally:
            stream.detach()  # Otherwise it would close standard input.


def _text_suffix(path: Path, stream: io.BufferedReader) -> str:
    """The end of the name that tells the format. Standard input has none, so its start tells."""
    if str(path) == STANDARD_INPUT:
        return ".jsonl" if stream.peek().startswith(b'{"') else ""
    if path.suffix.lower() == ".zip":
        member = Path(stream.name).suffix.lower()
        if member in (".arff", *_JSON_SUFFIXES):
            return member
    is_compressed = path.suffix.lower() in _COMPRESSED_SUFFIXES
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def _parse_text(
    text: TextIO, suffix: str, options: ReadOptions, hints: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    if suffix == ".arff":
        _refuse_options(options, "ARFF", "sep", "skip_rows")
        return read_arff(read_lines(text))
    if suffix in _JSON_SUFFIXES:
        _refuse_options(options, "JSON Lines", "sep", "skip_rows")
        if options.header is False:
            raise ValueError(f"JSON Lines names its columns. Give {option('header', True)}.")
        return read_json_lines(read_lines(text), hints.names, notes)
    return read_delimited(text, options, hints, notes)


def _read_parquet(path: Path) -> Iterator[RowBlock]:
    from pyarrow.parquet import ParquetFile

    # The file is opened twice because Python's error for an absent file is clearer than Arrow's.
    # In nanoseconds, the INT96 timestamps of Spark and Hive would overflow outside 1677 to 2262.
    with path.open("rb"), ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        schema = file.schema_arrow
        # pandas stores a frame's index in columns of this name.
        kept = {
            index: name
            for index, name in enumerate(schema.names)
            if not name.startswith("__index_level")
        }
        names = column_names(list(kept.values()))
        batches = file.iter_batches(max(1, _VALUES_PER_BLOCK // max(1, len(names))))
        n_rows = file.metadata.num_rows
        for batch in batches if n_rows else [schema.empty_table()]:
            table = pa.table(batch).select(list(kept)).rename_columns(names)
            yield RowBlock(table, rows_in_file=n_rows)
