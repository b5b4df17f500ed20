"""Open a file by the end of its name, and turn what goes wrong into a message that names it."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from committee.io.arff import read_arff
from committee.io.delimited import read_delimited
from committee.io.excel import read_excel
from committee.io.header import column_names
from committee.io.option_names import option
from committee.io.records import Notes, ReadHints, ReadOptions, RowBlock

STANDARD_INPUT = "-"
_CELLS_A_BLOCK = 2_000_000
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, not one. Unpack the one you mean.")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def read_blocks(
    path: Path, options: ReadOptions, clues: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    """The file's rows, some at a time. There is at least one block, if only an empty one."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            _refuse(options, "Parquet", "encoding", "sep", "skip_rows", "sheet")
            yield from _read_parquet(path)
        elif suffix in _WORKBOOKS:
            _refuse(options, "a workbook", "encoding", "sep")
            yield read_excel(path, options, clues, notes)
        else:
            yield from _read_text(path, options, clues, notes)
    except UnicodeError:
        encoding = options.encoding or clues.encoding or "UTF-8"
        raise ValueError(
            f"it is not text in {encoding}. Name its encoding with {option('encoding')}, "
            "such as cp1252 (Windows), utf-16 (Excel's Unicode text), latin-1 or gbk. "
            "Other formats are known by the end of the name, such as .parquet, .xlsx or .gz."
        ) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"it is damaged, or not what its name says ({error}).") from None


def _refuse(options: ReadOptions, format_name: str, *names: str) -> None:
    for name in names:
        if getattr(options, name):
            raise ValueError(f"{option(name)} does not apply to {format_name}.")


def _read_text(
    path: Path, options: ReadOptions, clues: ReadHints, notes: Notes
) -> Iterator[RowBlock]:
    unpack = _UNPACKERS.get(path.suffix.lower())
    is_arff = (Path(path.stem) if unpack else path).suffix.lower() == ".arff"
    _refuse(options, "a text file", "sheet")
    if str(path) == STANDARD_INPUT:
        source: Any = nullcontext(sys.stdin.buffer)
    else:
        source = unpack(path) if unpack else path.open("rb")
    with source as stream:
        text = io.TextIOWrapper(stream, options.encoding or clues.encoding or "utf-8-sig")
        try:
            if is_arff:
                _refuse(options, "ARFF", "sep", "skip_rows")
                yield from read_arff(text)
            else:
                yield from read_delimited(text, options, clues, notes)
        finally:
            text.detach()  # or it would close standard input


def _read_parquet(path: Path) -> Iterator[RowBlock]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb"), ParquetFile(path) as file:  # Python words a missing file better
        schema = file.schema_arrow
        kept = {at: n for at, n in enumerate(schema.names) if not n.startswith("__index_level")}
        names = column_names([*kept.values()])
        batches = file.iter_batches(max(1, _CELLS_A_BLOCK // max(1, len(names))))
        n_rows = file.metadata.num_rows
        for batch in batches if n_rows else [schema.empty_table()]:
            yield RowBlock(
                pa.table(batch).select([*kept]).rename_columns(names), rows_in_file=n_rows
            )
