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
from typing import IO

import pyarrow as pa

from committee.io.arff import read_arff
from committee.io.delimited import read_delimited
from committee.io.excel import read_excel
from committee.io.header import column_names
from committee.io.lines import read_lines
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions, RowBlock

STANDARD_INPUT = "-"
_VALUES_PER_BLOCK = 2_000_000
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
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
    except UnicodeError:
        encoding = options.encoding or hints.encoding or "UTF-8"
        raise ValueError(
            f"it is not text in {encoding}. Name its encoding with {option('encoding')}, "
            "such as cp1252 (Windows), utf-16 (Excel's Unicode text), latin-1 or gbk. "
            "Other formats are known by the end of the name, such as .parquet, .xlsx or .gz."
        ) from None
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
    is_compressed = path.suffix.lower() in _COMPRESSED_SUFFIXES
    is_arff = (Path(path.stem) if is_compressed else path).suffix.lower() == ".arff"
    _refuse_options(options, "a text file", "sheet")
    with _open_bytes(path) as stream:
        encoding = options.encoding or hints.encoding or "utf-8-sig"
        text = io.TextIOWrapper(stream, encoding)
        try:
            if is_arff:
                _refuse_options(options, "ARFF", "sep", "skip_rows")
                yield from read_arff(read_lines(text))
            else:
                yield from read_delimited(text, options, hints, notes)
        finally:
            text.detach()  # Otherwise it would close standard input.


def _read_parquet(path: Path) -> Iterator[RowBlock]:
    from pyarrow.parquet import ParquetFile

    # The file is opened twice because Python's error for an absent file is clearer than Arrow's.
    with path.open("rb"), ParquetFile(path) as file:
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
