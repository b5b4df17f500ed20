"""What Calamine does not tell of an .ods file: its merged cells, and its extent before loading."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import TypeAlias
from xml.parsers import expat

from committee.io.sheet_extent import check_extent

# The top left and the bottom right cell, each as its row and column, counted from 0.
CellRange: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

_CONTENT = "content.xml"
_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_VALUE_TYPE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 value-type"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")


def scan_open_document(path: Path) -> dict[str, list[CellRange]] | None:
    """Each sheet's merged cells, or None for another format. A far stray value is refused."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if _CONTENT not in archive.namelist():
            return None
        scanner = _Scanner()
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = scanner.start
        with archive.open(_CONTENT) as content:
            try:
                parser.ParseFile(content)
            except expat.ExpatError as error:
                raise ValueError(f"it is damaged, or not a workbook ({error}).") from None
    scanner.end_sheet()
    return scanner.merges


class _Scanner:
    """Follows the position in a sheet, where a row or a cell may stand for many equal ones."""

    def __init__(self) -> None:
        self.merges: dict[str, list[CellRange]] = defaultdict(list)
        self._start_sheet("")

    def _start_sheet(self, title: str) -> None:
        self.title = title
        self.row = self.next_row = self.column = 0
        self.n_rows = self.n_columns = self.n_values = 0

    def end_sheet(self) -> None:
        check_extent(self.title, self.n_rows, self.n_columns, self.n_values)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _CELLS:
            self._add_cell(attributes)
        elif tag == f"{_TABLE}table-row":
            self.row = self.next_row
            self.next_row += int(attributes.get(f"{_TABLE}number-rows-repeated", 1))
            self.column = 0
        elif tag == f"{_TABLE}table":
            self.end_sheet()
            self._start_sheet(attributes.get(f"{_TABLE}name", ""))

    def _add_cell(self, attributes: dict[str, str]) -> None:
        left = self.column
        self.column += int(attributes.get(f"{_TABLE}number-columns-repeated", 1))
        if _VALUE_TYPE not in attributes:
            return
        self.n_values += 1
        self.n_rows = self.next_row
        self.n_columns = max(self.n_columns, self.column)
        if (height := int(attributes.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            self.merges[self.title].append(((self.row, left), (self.row + height - 1, left)))
