"""Refuse a small .xlsx sheet with a value far from its table, before the sheet is loaded.

Calamine allocates every cell of the rectangle around a sheet's values, which can take gigabytes,
and it ends the process if that fails.
"""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_MAX_CELLS = 2**22  # Calamine takes 32 bytes for each.
_MAX_CELLS_PER_VALUE = 100  # A sheet that is fuller than this may have any extent.
_MAX_SCANNED_BYTES = 2**24  # The scan would slow the reading of larger sheets.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)><(?!/)')
_WORKBOOK = "xl/workbook.xml"
_RELATIONSHIPS = "xl/_rels/workbook.xml.rels"
_N_LETTERS = 26


def check_extent(path: Path, title: str) -> None:
    """Raise a ValueError if the sheet's values span too many cells. Other formats pass."""
    references = _FILLED_CELL.findall(_small_sheet_xml(path, title))
    if not references:
        return
    last_row = max(int(row) for _, row in references)
    last_column = max({letters.decode() for letters, _ in references}, key=_column_number)
    n_cells = last_row * _column_number(last_column)
    if n_cells > max(_MAX_CELLS, _MAX_CELLS_PER_VALUE * len(references)):
        raise ValueError(
            f"sheet {title!r} is nearly empty, but has values as far as column {last_column} and "
            f"row {last_row:,}. Delete the stray ones, which may be only spaces."
        )


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = _N_LETTERS * number + ord(letter) - ord("A") + 1
    return number


def _small_sheet_xml(path: Path, title: str) -> bytes:
    """It is empty for a large sheet, and for a file that is left for Calamine to judge."""
    try:
        with zipfile.ZipFile(path) as archive:
            sheets = ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet")
            sheet = next(each for each in sheets if each.get("name") == title)
            key = next(value for name, value in sheet.items() if name.endswith("}id"))
            links = ElementTree.fromstring(archive.read(_RELATIONSHIPS))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            member = archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
            return archive.read(member) if member.file_size <= _MAX_SCANNED_BYTES else b""
    except (zipfile.BadZipFile, ElementTree.ParseError, KeyError, StopIteration):
        return b""
