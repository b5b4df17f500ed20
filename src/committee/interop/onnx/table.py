"""The user's table inside the graph, and its encoding by a schema.

Each member encodes the columns by its own schema, as it does in Python: one that was fitted to a
fold may know fewer categories than its ensemble.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committee.data.columns import Level
from committee.data.containers import distinct_names
from committee.data.schema import Schema
from committee.engine.runtime.arrays import Indices
from committee.interop.onnx.graph import LazyAttributes, NodeAttribute, Tensor, apply, hstack

_MAX_EXACT_INTEGER = 2**53  # Above this, float64 cannot hold every integer.
_MAX_STRING_HEADER_BYTES = 4
_MAX_LISTED_COLUMNS = 20


@dataclass(eq=False)
class GraphMatrix:
    """Some columns in one tensor. The type of a graph input is None until a member reads it."""

    tensor: Tensor
    n_columns: int = 1
    dtype: type | None = np.float64  # It is `object` for strings.
    # These are the levels that any member knows, as an ordered set.
    levels: dict[Level, None] = field(default_factory=dict)
    _codes: dict[tuple[int, tuple[Level, ...]], "GraphMatrix"] = field(default_factory=dict)

    def numbers(self, name: str) -> "GraphMatrix":
        """The columns as float64. `name` is for the error if they are strings."""
        self.dtype = self.dtype or np.float64
        if self.dtype is object:
            raise _type_conflict(name)
        return self if self.dtype is np.float64 else GraphMatrix(self.tensor.cast(np.float64))

    def codes(self, position: int, levels: tuple[Level, ...], name: str) -> "GraphMatrix":
        """One column's category codes, with NaN for any value that is not a level."""
        self.dtype = self.dtype or input_type(levels)
        self.levels.update(dict.fromkeys(levels))
        if (position, levels) not in self._codes:
            column = self.tensor if self.n_columns == 1 else self.tensor.take([position])
            codes = _label_encoder(column, self._keys(levels, name))
            self._codes[position, levels] = GraphMatrix(codes)
        return self._codes[position, levels]

    def _keys(self, levels: tuple[Level, ...], name: str) -> NDArray[np.generic]:
        """The levels in the type of this tensor."""
        if self.dtype is object:
            keys = np.array([str(level) for level in levels], object)
        elif levels and input_type(levels) is object:
            raise _type_conflict(name)
        else:
            keys = np.array(levels, self.dtype)
        if len(set(keys.tolist())) < len(levels):
            raise ValueError(
                f"Column {name!r} has categories that ONNX cannot tell apart, such as 1 and '1'. "
                "Give the column one type, and fit again."
            )
        return keys


def input_type(levels: Sequence[Level]) -> type:
    """The type in which a categorical column is fed to the graph.

    Numbers and booleans are float64, which has NaN, unless they need more digits.
    """
    numbers = [level for level in levels if not isinstance(level, str)]
    if not levels or len(numbers) < len(levels):
        return object
    if all(isinstance(number, float) or abs(number) <= _MAX_EXACT_INTEGER for number in numbers):
        return np.float64
    return np.int64 if np.array(levels).dtype == np.int64 else object


def _type_conflict(name: str) -> ValueError:
    return ValueError(
        f"One member reads column {name!r} as text and another as numbers, but an ONNX input has "
        "one type. Fit the members on the same table."
    )


def _label_encoder(column: Tensor, keys: NDArray[np.generic]) -> Tensor:
    """The position of each value among the keys, or NaN if it is not one of them."""
    codes = np.arange(len(keys), dtype=np.float64)
    if not len(keys):  # The operator needs at least one key.
        keys = np.array(["" if keys.dtype == object else 0], keys.dtype)
        codes = np.array([np.nan])
    attributes: dict[str, NodeAttribute] = {
        "values_tensor": codes,
        "default_tensor": np.array([np.nan]),
    }
    if keys.dtype != object:
        return apply("LabelEncoder", column, keys_tensor=keys, **attributes)
    # Strings are listed instead, since some runtimes fail on a tensor of one string.
    strings = tuple(key.encode() for key in keys)
    max_bytes = sum(len(string) + _MAX_STRING_HEADER_BYTES for string in strings)
    lazy_attributes = LazyAttributes(lambda: [("keys_strings", strings)], max_bytes)
    return Tensor("LabelEncoder", (column,), attributes, lazy_attributes)


class GraphColumn(NamedTuple):
    matrix: GraphMatrix
    position: int = 0


@dataclass(frozen=True, eq=False)
class GraphTable:
    """What an estimator is given as X. It is the graph's counterpart of `Table`."""

    columns: tuple[GraphColumn, ...]
    names: tuple[str, ...] | None = None
    _encoded: dict[Schema, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, tensor: Tensor, n_columns: int) -> Self:
        """The unnamed columns of a float64 matrix."""
        matrix = GraphMatrix(tensor, n_columns)
        return cls(tuple(GraphColumn(matrix, position) for position in range(n_columns)))

    def take(self, positions: Indices | None) -> "GraphTable":
        """Some of the columns. None means all."""
        if positions is None:
            return self
        names = self.names and distinct_names(self.names[position] for position in positions)
        return GraphTable(tuple(self.columns[position] for position in positions), names)

    def matching(self, schema: Schema) -> "GraphTable":
        """In the schema's order: a member that was fitted beforehand picks its columns by name."""
        if not (schema.names and self.names) or schema.names == self.names:
            return self
        by_name = dict(zip(self.names, self.columns, strict=True))
        if absent := [name for name in schema.names if name not in by_name]:
            raise ValueError(
                f"A member reads columns that its ensemble lacks: {absent[:_MAX_LISTED_COLUMNS]}."
            )
        return GraphTable(tuple(by_name[name] for name in schema.names), schema.names)

    def numbers(self, schema: Schema) -> Tensor:
        """The graph's counterpart of `Table(schema, X).numbers`."""
        if schema not in self._encoded:
            self._encoded[schema] = _stack_columns(self._encode(schema))
        return self._encoded[schema]

    def _encode(self, schema: Schema) -> list[GraphColumn]:
        columns = self.matching(schema).columns
        names = schema.names or map(str, range(len(columns)))
        encoded = []
        for (matrix, position), levels, name in zip(columns, schema.levels, names, strict=True):
            if levels is None:
                encoded.append(GraphColumn(matrix.numbers(name), position))
            else:
                encoded.append(GraphColumn(matrix.codes(position, levels, name)))
        return encoded


def _stack_columns(columns: Sequence[GraphColumn]) -> Tensor:
    """One tensor of these columns: their matrices are joined, and the columns picked from that."""
    offsets: dict[GraphMatrix, int] = {}
    n_columns = 0
    for matrix, _ in columns:
        if matrix not in offsets:
            offsets[matrix] = n_columns
            n_columns += matrix.n_columns
    positions = [offsets[matrix] + position for matrix, position in columns]
    joined = hstack(*(matrix.tensor for matrix in offsets))
    return joined if positions == list(range(n_columns)) else joined.take(positions)
