"""Columns from formats that give each value its own type: workbooks and JSON.

A column of one type gets that type in Arrow. One with both numbers and text is *mixed*, and keeps
the two apart, since the text 1.125 may mean 1125. In any other, a date becomes its ISO text, which
has only one reading.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.text_values import MAX_EXACT_INTEGER
from committee.engine.runtime.arrays import Floats

# Every value has its text, and one that was declared as a number has that too.
MIXED = pa.struct({"text": pa.string(), "number": pa.float64()})


def spell_value(value: object) -> str:
    """A value as text. A whole number has no point or exponent, whatever its type."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def to_column(values: Sequence[object], spell: Callable[[object], str] = spell_value) -> pa.Array:
    """The values as one Arrow array. None is a missing value."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str} or types == {date}:
        return pa.array(values)
    if types <= {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):  # Text keeps all digits of a huge integer.
            return pa.array(values, pa.int64() if types == {int} else pa.float64())
    if types <= {date, datetime}:
        return _timestamps(values)
    text = pa.array([None if value is None else spell(value) for value in values], pa.string())
    numbers = pa.array([value if _is_number(value) else None for value in values], pa.float64())
    if numbers.null_count == len(numbers):
        return text
    return pa.StructArray.from_arrays([text, numbers], fields=list(MIXED), mask=text.is_null())


def _is_number(value: object) -> bool:
    """Whether it is a number that a float holds exactly."""
    return type(value) is float or (type(value) is int and abs(value) < MAX_EXACT_INTEGER)


def _timestamps(values: Sequence[object]) -> pa.Array:
    moments = [datetime.combine(each, time()) if type(each) is date else each for each in values]
    timestamps = pa.array(moments, pa.timestamp("us"))
    with suppress(pa.ArrowInvalid):  # Whole seconds are copied to predictions without a fraction.
        return timestamps.cast(pa.timestamp("s"))
    return timestamps


def concatenate(tables: Sequence[pa.Table]) -> pa.Table:
    """One table of all the rows. A column may be absent from some tables, or differ in type."""
    if all(table.schema == tables[0].schema for table in tables[1:]):
        return pa.concat_tables(tables)
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = [
            table[name].combine_chunks()
            if table.schema.get_field_index(name) >= 0
            else pa.nulls(len(table))
            for table in tables
        ]
        types = {part.type for part in parts} - {pa.null()}
        if len(types) > 1:
            columns[name] = to_column([value for part in parts for value in _values(part)])
        else:
            shared_type = types.pop() if types else pa.null()
            columns[name] = pa.chunked_array([part.cast(shared_type) for part in parts])
    return pa.table(columns)


def _values(column: pa.Array) -> list[object]:
    if column.type != MIXED:
        return column.to_pylist()
    pairs = zip(*(field.to_pylist() for field in column.flatten()), strict=True)
    return [text if number is None else number for text, number in pairs]


def as_shown(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A mixed column as text, with its numbers as people write them. Others are unchanged."""
    return pc.struct_field(column, "text") if column.type == MIXED else column


def shown_values(column: pa.ChunkedArray) -> list[str]:
    """A short column's values as trimmed text, which is empty for a missing value."""
    return ["" if each is None else str(each).strip() for each in as_shown(column).to_pylist()]


def shown_rows(table: pa.Table) -> list[list[str]]:
    """A short table's rows, as `shown_values` gives them."""
    return [list(row) for row in zip(*map(shown_values, table.columns), strict=True)]


def declared_numbers(column: pa.ChunkedArray) -> Floats:
    """The values that the file declares as numbers, and NaN for all others."""
    if column.type == MIXED:
        column = pc.struct_field(column, "number")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return np.full(len(column), np.nan)


def without_numbers(table: pa.Table) -> pa.Table:
    """The table with only the text of its mixed columns, from which to tell its decimal mark."""
    if MIXED not in table.schema.types:
        return table
    columns = [
        pc.if_else(np.isnan(declared_numbers(column)), as_shown(column), None)
        if column.type == MIXED
        else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)
