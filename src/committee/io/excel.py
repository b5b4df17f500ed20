"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from committee.io.header import SEARCHED_ROWS, count_names, find_header
from committee.io.option_names import option
from committee.io.records import Notes, ReadHints, ReadOptions, RowBlock
from committee.io.rows import data_rows


def read_excel(path: Path, options: ReadOptions, clues: ReadHints, notes: Notes) -> RowBlock:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(book, options, clues, notes)
            rows = sheet.to_python(skip_empty_area=False)[options.skip_rows :]
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({error}).") from None
    names, n_above = find_header(_as_text(rows[:SEARCHED_ROWS]), options, clues, notes)
    columns = [_column([row[at] for row in rows[n_above:]]) for at in range(len(names))]
    return RowBlock(data_rows(pa.table(columns, names=names), notes, ends_file=True))


def _choose_sheet(book: Any, options: ReadOptions, clues: ReadHints, notes: Notes) -> Any:
    """The sheet asked for, or else the first of those that hold most of the known names."""
    titles = book.sheet_names
    if options.sheet is not None and options.sheet not in titles:
        raise ValueError(f"it has no sheet {options.sheet!r}, only {', '.join(map(repr, titles))}.")
    read = partial(book.get_sheet_by_name, load_merged_cells=False)
    if options.sheet is not None or len(titles) == 1:
        return read(options.sheet or titles[0])

    def merit(sheet: Any) -> tuple[int, bool, bool]:
        head = _as_text(sheet.to_python(nrows=SEARCHED_ROWS))
        return max(count_names(head, clues.names), default=0), sheet.name == clues.sheet, bool(head)

    sheet = max(map(read, titles), key=merit)
    notes.add(f"Read sheet {sheet.name!r} of {len(titles)}; {option('sheet')} chooses another")
    return sheet


def _as_text(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _column(cells: list[Any]) -> pa.Array:
    """Numbers stay numbers, so that no decimal mark is guessed; all else is read as in a CSV."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_text(cell) or None for cell in cells], pa.string())
