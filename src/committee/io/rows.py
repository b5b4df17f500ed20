"""Drop the empty rows, repeated headers and totals from among the rows of data."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing.strings import WHITESPACE
from committee.engine.runtime.arrays import Indices
from committee.io.notes import Notes, quoted

_FOOTER = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|合计):?|```", re.IGNORECASE)


def data_rows(table: pa.Table, notes: Notes, ends_file: bool) -> pa.Table:
    """The rows that hold data. Only the last row of a file can be a total."""
    empty = _empty_rows(table)
    if len(empty):
        notes.n_empty_rows += len(empty)
        table = table.take(np.delete(np.arange(len(table)), empty))
    return _without_footer(table, notes) if ends_file and len(table) > 2 else table


def _empty_rows(table: pa.Table) -> Indices:
    """The rows in which every value is blank, a dash or its column's name."""
    rows = np.arange(len(table))
    for name, column in zip(table.column_names, table.columns, strict=True):
        column = column if len(rows) == len(table) else column.take(rows)
        if pa.types.is_string(column.type):
            # In a table of one column, a value that equals the name may well be data.
            fillers = pa.array(["", "-", name] if table.num_columns > 1 else [""])
            is_empty = pc.is_in(pc.utf8_trim(column.fill_null(""), WHITESPACE), fillers)
        else:
            is_empty = column.is_null()
        rows = rows[is_empty.to_numpy()]
        if not len(rows):
            break
    return rows


def _without_footer(table: pa.Table, notes: Notes) -> pa.Table:
    column = next(column for column in table.columns if column[-1].is_valid)
    label = column[-1].as_py()
    if not (isinstance(label, str) and _FOOTER.fullmatch(label.strip())):
        return table
    if pc.index(column, label).as_py() < len(table) - 1:  # It recurs, so it is a category.
        return table
    notes.add(f"Skipped the last row, which starts with {quoted(label)}")
    return table.slice(0, len(table) - 1)
