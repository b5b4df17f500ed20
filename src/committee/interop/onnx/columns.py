"""The user's table inside the graph, and its encoding by a schema.

Each member encodes the columns by its own schema, as it does in Python: one that was fitted to a
fold may know fewer categories than its ensemble.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from committee.data.columns import Level
from committee.data.containers import distinct_names
from committee.data.schema import Schema
from committee.interop.onnx.graph import Bulk, Value, apply, beside

_EXACT_INTEGERS = 2**53


@dataclass(eq=False)
class Block:
    """Some columns in one tensor. An input's type is left open until a member reads it."""

    value: Value
    width: int = 1
    dtype: Any = np.float64
    levels: dict[Level, None] = field(default_factory=dict)  # all that any member knows
    _codes: dict[Any, "Block"] = field(default_factory=dict)

    def numbers(self, name: str) -> "Block":
        self.dtype = self.dtype or np.float64
        if self.dtype is object:
            raise _two_readings(name)
        return self if self.dtype is np.float64 else Block(self.value.cast(np.float64))

    def codes(self, position: int, levels: tuple[Level, ...], name: str) -> "Block":
        """One column's codes, with NaN for whatever is not a level."""
        self.dtype = self.dtype or input_type(levels)
        self.levels.update(dict.fromkeys(levels))
        if (position, levels) not in self._codes:
            column = self.value if self.width == 1 else self.value.take([position])
            self._codes[position, levels] = Block(_coded(column, self._keys(levels, name)))
        return self._codes[position, levels]

    def _keys(self, levels: tuple[Level, ...], name: str) -> Any:
        if self.dtype is not object:
            if input_type(levels) is object and levels:
                raise _two_readings(name)
            keys = np.array(levels, self.dtype)
        else:
            keys = np.array([*map(str, levels)], object)
        if len(set(keys.tolist())) < len(levels):
            raise ValueError(
                f"Column {name!r} has categories that ONNX cannot tell apart, such as 1 and '1'. "
                "Give the column one type, and fit again."
            )
        return keys


def input_type(levels: Sequence[Level]) -> Any:
    """Numbers and booleans are float64, which has NaN for a gap, unless they need more digits."""
    if not levels or any(isinstance(level, str) for level in levels):
        return object
    if all(abs(level) <= _EXACT_INTEGERS or isinstance(level, float) for level in levels):  # type: ignore[arg-type]
        return np.float64
    return np.int64 if np.array(levels).dtype == np.int64 else object


def _two_readings(name: str) -> ValueError:
    return ValueError(
        f"One member reads column {name!r} as text and another as numbers, but an ONNX input has "
        "one type. Fit the members on the same table."
    )


def _coded(column: Value, keys: Any) -> Value:
    codes = np.arange(float(len(keys)))
    if not len(keys):  # the operator needs a key
        keys, codes = np.array(["" if keys.dtype == object else 0], keys.dtype), np.array([np.nan])
    tables = {"values_tensor": codes, "default_tensor": np.array([np.nan])}
    if keys.dtype != object:
        return apply("LabelEncoder", column, keys_tensor=keys, **tables)
    texts = tuple(key.encode() for key in keys)  # Some runtimes fail on a tensor of one string.
    bulk = Bulk({"keys_strings": texts}.items, sum(map(len, texts)) + 4 * len(texts))
    return Value("LabelEncoder", (column,), tables, bulk)


class Column(NamedTuple):
    block: Block
    position: int = 0


@dataclass(frozen=True, eq=False)
class Columns:
    """What a member is given as X."""

    columns: tuple[Column, ...]
    names: tuple[str, ...] | None = None
    _encoded: dict[Schema, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, matrix: Value, width: int, names: tuple[str, ...] | None = None) -> Self:
        block = Block(matrix, width)
        return cls(tuple(Column(block, position) for position in range(width)), names)

    def take(self, positions: Any) -> "Columns":
        if positions is None:
            return self
        names = self.names and distinct_names(self.names[position] for position in positions)
        return Columns(tuple(self.columns[position] for position in positions), names)

    def matching(self, schema: Schema) -> "Columns":
        """In the schema's order: a member that was fitted beforehand picks its columns by name."""
        if not (schema.names and self.names) or schema.names == self.names:
            return self
        by_name = dict(zip(self.names, self.columns, strict=True))
        if lacking := [name for name in schema.names if name not in by_name]:
            raise ValueError(f"A member reads columns that its ensemble lacks: {lacking[:20]}.")
        return Columns(tuple(by_name[name] for name in schema.names), schema.names)

    def numbers(self, schema: Schema) -> Value:
        """The graph's `Table(schema, X).numbers`."""
        if schema not in self._encoded:
            self._encoded[schema] = _side_by_side(self._encode(schema))
        return self._encoded[schema]

    def _encode(self, schema: Schema) -> list[Column]:
        columns = self.matching(schema).columns
        names = schema.names or map(str, range(len(columns)))
        return [
            Column(block.numbers(name), position)
            if levels is None
            else Column(block.codes(position, levels, name))
            for (block, position), levels, name in zip(columns, schema.levels, names, strict=True)
        ]


def _side_by_side(columns: Sequence[Column]) -> Value:
    blocks = list(dict.fromkeys(column.block for column in columns))
    *starts, width = np.cumsum([0, *(block.width for block in blocks)]).tolist()
    start_of = dict(zip(blocks, starts, strict=True))
    positions = [start_of[block] + position for block, position in columns]
    joined = beside(*(block.value for block in blocks))
    return joined if positions == list(range(width)) else joined.take(positions)
