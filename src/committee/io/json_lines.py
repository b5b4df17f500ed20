"""JSON Lines: one object on each line, whose keys name the columns."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

import pyarrow as pa

from committee.data.limits import MAX_COLUMNS, check_limit
from committee.data.text_values import quoted
from committee.io.header import column_names, name_key
from committee.io.mixed_columns import to_column
from committee.io.notes import Notes
from committee.io.records import RowBlock

_VALUES_PER_BLOCK = 1_000_000
_CHARACTERS_PER_BLOCK = 1 << 24
# Absent keys are filled in, but not until a large table holds little else.
_MAX_PADDED_VALUES = 1 << 25
_MAX_PADDING_RATIO = 100
_NESTED_TYPES = frozenset((dict, list))

_Record: TypeAlias = dict[str, object]


def read_json_lines(
    lines: Iterable[str], expected: Sequence[str], notes: Notes
) -> Iterator[RowBlock]:
    """The records, some at a time. Each block has a column for every key so far."""
    keys: _Record = {}
    records: list[_Record] = []
    n_records = n_values = n_characters = 0
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        if len(records) * len(keys) >= _VALUES_PER_BLOCK or n_characters >= _CHARACTERS_PER_BLOCK:
            yield RowBlock(_to_table(records, keys, expected), may_gain_columns=True)
            records = []
            n_characters = 0
        record = _parse_record(line, number, notes)
        records.append(record)
        keys |= record
        n_records += 1
        n_values += len(record)
        n_characters += len(line)
        if n_records * len(keys) > max(_MAX_PADDED_VALUES, _MAX_PADDING_RATIO * n_values):
            raise ValueError(
                f"up to line {number:,} it has {len(keys):,} different keys, and each record has "
                "few of them. A key must name a column, not hold a value such as an id."
            )
    if not keys:
        raise ValueError("it is empty.")
    yield RowBlock(_to_table(records, keys, expected))


def _parse_record(line: str, number: int, notes: Notes) -> _Record:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            is_flat = _NESTED_TYPES.isdisjoint(map(type, record.values()))
            return record if is_flat else dict(_flattened(record, "", notes))
        problem = "is not an object"
    except json.JSONDecodeError as error:
        problem = f"is not JSON ({error.msg}, at character {error.pos + 1:,})"
    except RecursionError:
        problem = "is nested too deeply"
    raise ValueError(
        f"line {number:,} {problem}: {quoted(line.strip())}. JSON Lines has one whole {{...}} on "
        "each line, with no commas between them and no [...] around them."
    )


def _flattened(record: _Record, prefix: str, notes: Notes) -> Iterator[tuple[str, object]]:
    """An inner object gives columns such as `address.city`, and a list gives its JSON text."""
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.", notes)
        elif isinstance(value, list):
            notes.add(f"{quoted(prefix + key)} holds lists, each of which is read as one text")
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, None if value == {} else value


def _to_table(records: list[_Record], keys: Collection[str], expected: Sequence[str]) -> pa.Table:
    check_limit("it", len(keys), MAX_COLUMNS, "columns")
    try:
        columns = [to_column([record.get(key) for record in records]) for key in keys]
    except UnicodeEncodeError as error:
        raise ValueError(f"{quoted(error.object)} has half of a \\u escape's pair.") from None
    return pa.table(
        _with_null_objects(dict(zip(column_names(list(keys)), columns, strict=True)), expected)
    )


def _with_null_objects(
    columns: dict[str, pa.Array], expected: Sequence[str]
) -> dict[str, pa.Array]:
    """Where `address` is only ever null, it stands for missing values of `address.city`."""
    nulls = {name: column for name, column in columns.items() if column.type == pa.null()}
    if not nulls:
        return columns
    present = set(map(name_key, columns))
    absent = [name for name in expected if name_key(name) not in present]
    objects = set()
    filled = dict(columns)
    for name in [*columns, *absent]:
        parents = [name[:end] for end, letter in enumerate(name) if letter == "."]
        for parent in nulls.keys() & parents:
            objects.add(parent)
            filled.setdefault(name, nulls[parent])
    objects.difference_update(expected)
    return {name: column for name, column in filled.items() if name not in objects}
