"""Refuse a small sheet with a value far from its table, if possible before the sheet is loaded.

Calamine allocates every cell of the rectangle around a sheet's values, which can take gigabytes,
and it ends the process if that fails.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

_MAX_SCANNED_BYTES = 2**24  # The scan would slow the reading of larger sheets.
_MAX_CELLS = 2**22  # Calamine takes 32 bytes for each.
_MAX_CELLS_PER_VALUE = 100  # A sheet that is fuller than this may have any extent.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)><(?!/)')
_XLSX_WORKBOOK = "xl/workbook.xml"
_XLSB_WORKBOOK = "xl/workbook.bin"
_N_LETTERS = 26
_MIN_XLS_BYTES_PER_VALUE = 6

# These are the types of record that [MS-XLSB] calls BrtRowHdr, BrtCellRk to BrtFmlaError, and
# BrtBundleSh. A row's or a cell's record starts with its index.
_ROW_RECORD = 0
_FILLED_CELL_RECORDS = range(2, 12)
_SHEET_RECORD = 156
_SHEET_RECORD_PREFIX_BYTES = 8
_UINT32 = struct.Struct("<I")


def check_extent(title: str, n_rows: int, n_columns: int, n_values: int) -> None:
    """Raise a ValueError if so few values span too many cells."""
    if n_rows * n_columns > max(_MAX_CELLS, _MAX_CELLS_PER_VALUE * n_values):
        raise ValueError(
            f"sheet {title!r} is nearly empty, but has values as far as column "
            f"{_column_letters(n_columns)} and row {n_rows:,}. "
            "Delete the stray ones, which may be only spaces."
        )


def check_unloaded_sheet(path: Path, title: str) -> None:
    """Check a sheet of an .xlsx or .xlsb file. A damaged file is left for Calamine to judge."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_binary = _XLSB_WORKBOOK in archive.namelist()
            cells = _xlsb_cells(archive, title) if is_binary else _xlsx_cells(archive, title)
    except (zipfile.BadZipFile, ElementTree.ParseError, struct.error, KeyError, UnicodeError):
        return
    if cells:
        rows, columns = zip(*cells, strict=True)
        check_extent(title, n_rows=max(rows), n_columns=max(columns), n_values=len(cells))


def check_loaded_sheet(path: Path, title: str, last_cell: tuple[int, int] | None) -> None:
    """Check a sheet of an .xls file, whose grid is small enough for Calamine but not for Python."""
    if last_cell and not zipfile.is_zipfile(path):
        row, column = last_cell
        max_values = path.stat().st_size // _MIN_XLS_BYTES_PER_VALUE
        check_extent(title, n_rows=row + 1, n_columns=column + 1, n_values=max_values)


def _xlsx_cells(archive: zipfile.ZipFile, title: str) -> list[tuple[int, int]]:
    """The row and column of each value, counted from 1."""
    sheets = ElementTree.fromstring(archive.read(_XLSX_WORKBOOK)).iterfind(".//{*}sheet")
    keys = {
        sheet.get("name"): value
        for sheet in sheets
        for name, value in sheet.items()
        if name.endswith("}id")
    }
    references = _FILLED_CELL.findall(_small_sheet(archive, _XLSX_WORKBOOK, keys[title]))
    numbers = {letters: _column_number(letters) for letters in {each for each, _ in references}}
    return [(int(row), numbers[letters]) for letters, row in references]


def _xlsb_cells(archive: zipfile.ZipFile, title: str) -> list[tuple[int, int]]:
    """The row and column of each value, counted from 1."""
    keys = {}
    for kind, content in _records(archive.read(_XLSB_WORKBOOK)):
        if kind == _SHEET_RECORD:
            fields = io.BytesIO(content[_SHEET_RECORD_PREFIX_BYTES:])
            key = _read_string(fields)
            keys[_read_string(fields)] = key
    cells = []
    row = 0
    for kind, content in _records(_small_sheet(archive, _XLSB_WORKBOOK, keys[title])):
        if kind == _ROW_RECORD:
            (row,) = _UINT32.unpack_from(content)
        elif kind in _FILLED_CELL_RECORDS:
            (column,) = _UINT32.unpack_from(content)
            cells.append((row + 1, column + 1))
    return cells


def _small_sheet(archive: zipfile.ZipFile, workbook: str, key: str) -> bytes:
    """The content of the sheet that the workbook knows by this key, unless it is large."""
    links = ElementTree.fromstring(archive.read(workbook.replace("/", "/_rels/") + ".rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
    member = archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
    return archive.read(member) if member.file_size <= _MAX_SCANNED_BYTES else b""


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        kind = _read_varint(stream)
        yield kind, stream.read(_read_varint(stream))


def _read_varint(stream: IO[bytes]) -> int:
    """A number of up to four bytes, each with seven bits and a flag that another follows."""
    number = 0
    for shift in (0, 7, 14, 21):
        byte = int.from_bytes(stream.read(1))
        number |= (byte & 0x7F) << shift
        if not byte & 0x80:
            break
    return number


def _read_string(stream: IO[bytes]) -> str:
    (length,) = _UINT32.unpack(stream.read(_UINT32.size))
    return stream.read(2 * length).decode("utf-16-le")


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = _N_LETTERS * number + letter - ord("A") + 1
    return number


def _column_letters(number: int) -> str:
    letters = ""
    while number:
        number, remainder = divmod(number - 1, _N_LETTERS)
        letters = chr(ord("A") + remainder) + letters
    return letters
