"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from committee.io.header import SEARCHED_ROWS, count_names, find_header
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions, RowBlock
from committee.io.rows import data_rows
from committee.io.sheet_extent import check_extent

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


def read_excel(path: Path, options: ReadOptions, hints: ReadHints, notes: Notes) -> RowBlock:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, path, options, hints, notes)
            rows = sheet.to_python(skip_empty_area=False)[options.skip_rows :]
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({error}).") from None
    names, n_above = find_header(_as_text(rows[:SEARCHED_ROWS]), options, hints, notes)
    columns = [_column([row[index] for row in rows[n_above:]]) for index in range(len(names))]
    return RowBlock(data_rows(pa.table(columns, names=names), notes, ends_file=True))


def _choose_sheet(
    book: "CalamineWorkbook", path: Path, options: ReadOptions, hints: ReadHints, notes: Notes
) -> "CalamineSheet":
    """The sheet asked for, or else the first of those that hold the most expected names."""
    titles = book.sheet_names
    if options.sheet is not None and options.sheet not in titles:
        raise ValueError(f"it has no sheet {options.sheet!r}, only {', '.join(map(repr, titles))}.")

    def read(title: str) -> "CalamineSheet":
        check_extent(path, title)
        return book.get_sheet_by_name(title, load_merged_cells=False)

    if options.sheet is not None or len(titles) == 1:
        return read(options.sheet or titles[0])

    def rank(sheet: "CalamineSheet") -> tuple[int, bool, bool]:
        head = _as_text(sheet.to_python(nrows=SEARCHED_ROWS))
        n_known = max(count_names(head, hints.names), default=0)
        return n_known, sheet.name == hints.sheet, bool(head)

    sheet = max(map(read, titles), key=rank)
    notes.add(f"Read sheet {sheet.name!r} of {len(titles)}; {option('sheet')} chooses another")
    return sheet


def _as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[_text(value) for value in row] for row in rows]


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    if isinstance(value, bool):
        return str(value).upper()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _column(values: list[object]) -> pa.Array:
    """Numbers stay numbers, so that no decimal mark is guessed; all else is read as in a CSV."""
    if all(type(value) in (int, float) or value == "" for value in values):
        numbers = [float(value) if isinstance(value, int | float) else None for value in values]
        return pa.array(numbers, pa.float64())
    return pa.array([_text(value) or None for value in values], pa.string())
