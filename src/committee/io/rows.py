"""Tell the rows of data from the empty rows, repeated headers and totals among them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.io.records import Notes, quoted
from committee.io.words import BLANKS

_FOOTER = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|合计):?|```", re.IGNORECASE)


def data_rows(cells: pa.Table, notes: Notes, ends_file: bool) -> pa.Table:
    idle = np.arange(len(cells))
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        column = column if len(idle) == len(cells) else column.take(idle)
        if pa.types.is_string(column.type):
            # In a table of one column, a cell that equals the name may well be a value.
            idle_words = pa.array(["", "-", name] if cells.num_columns > 1 else [""])
            is_idle = pc.is_in(pc.utf8_trim(column.fill_null(""), BLANKS), idle_words)
        else:
            is_idle = column.is_null()
        idle = idle[is_idle.to_numpy()]
        if not len(idle):
            break
    else:
        notes.n_empty_rows += len(idle)
        cells = cells.take(np.delete(np.arange(len(cells)), idle))
    return _without_footer(cells, notes) if ends_file and len(cells) > 2 else cells


def _without_footer(cells: pa.Table, notes: Notes) -> pa.Table:
    column = next(column for column in cells.columns if column[-1].is_valid)
    label = column[-1].as_py()
    if not (isinstance(label, str) and _FOOTER.fullmatch(label.strip())):
        return cells
    if pc.index(column, label).as_py() < len(cells) - 1:  # an ordinary category
        return cells
    notes.add(f"Skipped the last row, which starts with {quoted(label)}")
    return cells.slice(0, len(cells) - 1)
