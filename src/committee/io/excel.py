"""Excel and OpenDocument workbooks."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd
import pyarrow as pa

from committee.io.header import SEARCHED_ROWS, column_names, count_names, find_header
from committee.io.mixed_columns import spell_value, to_column
from committee.io.notes import Notes
from committee.io.open_document import CellRange, scan_open_document
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions, RowBlock
from committee.io.rows import data_rows
from committee.io.sheet_extent import check_loaded_sheet, check_unloaded_sheet

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_MAX_HEADER_ROWS = 3
_Value = TypeVar("_Value")


def read_excel(path: Path, options: ReadOptions, hints: ReadHints, notes: Notes) -> RowBlock:
    from python_calamine import CalamineError, CalamineWorkbook

    # Calamine tells formats by their content, and loads all sheets of an .ods when it opens one.
    ods_merges = scan_open_document(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:

            def load(title: str) -> "CalamineSheet":
                check_unloaded_sheet(path, title)
                sheet = book.get_sheet_by_name(title, load_merged_cells=ods_merges is None)
                check_loaded_sheet(path, title, sheet.end)
                return sheet

            sheet = _choose_sheet(book, load, options, hints, notes)
            merges = sheet.merged_cell_ranges if ods_merges is None else ods_merges[sheet.name]
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({error}).") from None
    _fill_merged_rows(rows, merges)
    head = _as_text(rows[options.skip_rows : options.skip_rows + SEARCHED_ROWS])
    names, n_above = find_header(head, options, hints, notes)
    first_row = options.skip_rows + n_above
    if n_above and (end := _end_of_header(first_row, merges)) in range(first_row + 1, len(rows)):
        names = column_names([_text(value) for value in rows[end - 1]])
        first_row = end
    rows = rows[first_row:]
    columns = [_column([row[index] for row in rows]) for index in range(len(names))]
    (table,) = data_rows(iter([pa.table(columns, names=names)]), options, notes)
    return RowBlock(table)


def _choose_sheet(
    book: "CalamineWorkbook",
    load: Callable[[str], "CalamineSheet"],
    options: ReadOptions,
    hints: ReadHints,
    notes: Notes,
) -> "CalamineSheet":
    """The sheet asked for, or else the first table of those that hold the most expected names."""
    from python_calamine import SheetVisibleEnum

    titles = book.sheet_names
    if options.sheet is not None and options.sheet not in titles:
        raise ValueError(f"it has no sheet {options.sheet!r}, only {', '.join(map(repr, titles))}.")
    if options.sheet is not None or len(titles) == 1:
        return load(options.sheet or titles[0])
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}

    def rank(sheet: "CalamineSheet") -> tuple[int, bool, bool, bool, bool]:
        head = _as_text(sheet.to_python(nrows=SEARCHED_ROWS))
        n_known = max(count_names(head, hints.names), default=0)
        is_table = sheet.width > 1 and sheet.height > 1
        return n_known, sheet.name == hints.sheet, bool(head), sheet.name in shown, is_table

    sheet = max(map(load, titles), key=rank)
    notes.add(f"Read sheet {sheet.name!r} of {len(titles)}; {option('sheet')} chooses another")
    return sheet


def _fill_merged_rows(rows: Sequence[list[_Value]], merges: Sequence[CellRange]) -> None:
    """Give a merged cell's value to each of its rows. It stays in its first column alone."""
    for (top, left), (bottom, _) in merges:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _end_of_header(first_row: int, merges: Sequence[CellRange]) -> int:
    """The first row below a header in which some names are merged over two or three rows."""
    ends = [bottom + 1 for (top, _), (bottom, _) in merges if top < first_row <= bottom]
    return max((end for end in ends if end - first_row < _MAX_HEADER_ROWS), default=first_row)


def _as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[_text(value) for value in row] for row in rows]


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    return str(value).upper() if isinstance(value, bool) else spell_value(value)


def _column(values: list[object]) -> pa.Array:
    return to_column([None if value == "" else value for value in values], _text)
