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
from committee.data.encoders.base import Encoder
from committee.data.encoders.category import CategoryEncoder
from committee.data.schema import Schema
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.engine.runtime.arrays import Floats, Indices
from committee.interop.onnx.calendar import calendar_tensors
from committee.interop.onnx.graph import (
    LazyAttributes,
    NodeAttribute,
    Tensor,
    apply,
    as_tensor,
    gather,
    hstack,
)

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
    _codes: dict[tuple[int, CategoryEncoder], "GraphMatrix"] = field(default_factory=dict)

    def numbers(self, name: str) -> "GraphMatrix":
        """The columns as float64. `name` is for the error if they are strings."""
        self.dtype = self.dtype or np.float64
        if self.dtype is object:
            raise _type_conflict(name)
        return self if self.dtype is np.float64 else GraphMatrix(self.tensor.cast(np.float64))

    def codes(self, position: int, encoder: CategoryEncoder, name: str) -> "GraphMatrix":
        """One column's category codes, with NaN for any value that is not a level."""
        spellings = (*encoder.levels, *encoder.other_spellings)
        self.dtype = self.dtype or input_type(spellings)
        self.levels.update(dict.fromkeys(spellings))
        if (position, encoder) not in self._codes:
            column = GraphColumn(self, position).tensor
            values = np.array([encoder.codes.of_value(each) for each in spellings], np.float64)
            codes = _label_encoder(column, self._keys(spellings, name), values)
            self._codes[position, encoder] = GraphMatrix(codes)
        return self._codes[position, encoder]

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


def _label_encoder(column: Tensor, keys: NDArray[np.generic], codes: Floats) -> Tensor:
    """The code of each value, or NaN if it is not one of the keys."""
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

    @property
    def tensor(self) -> Tensor:
        """The column as a matrix of its own."""
        whole = self.matrix.tensor
        return whole if self.matrix.n_columns == 1 else whole.take([self.position])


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
        encoded = list(map(_main_feature, columns, schema.encoders, schema.labels))
        dates = schema.positions_of("date")
        calendars = {position: calendar_tensors(encoded[position].tensor) for position in dates}
        for position, part in schema.parts:
            if position in calendars:
                values = calendars[position][part]
            else:
                by_code = schema.categorical[position].amounts[:, None]
                values = _look_up(by_code, encoded[position].tensor)
            encoded.append(GraphColumn(GraphMatrix(values)))
        for position, scorer in schema.scorers:
            scores = _label_scores(encoded[position].tensor, schema.categorical[position], scorer)
            matrix = GraphMatrix(scores, scorer.n_features)
            encoded += [GraphColumn(matrix, index) for index in range(scorer.n_features)]
        return encoded


def _main_feature(column: GraphColumn, encoder: Encoder | None, name: str) -> GraphColumn:
    matrix, position = column
    if isinstance(encoder, CategoryEncoder):
        return GraphColumn(matrix.codes(position, encoder, name))
    if encoder and encoder.kind == "text":
        raise TypeError(
            f"Cannot export column {name!r}: it is free text, whose words ONNX cannot read here. "
            "Fit without that column, or keep the model with committee.save."
        )
    if encoder and encoder.kind == "id":
        missing = as_tensor(np.array([[np.nan]]))
        return GraphColumn(GraphMatrix(apply("Expand", missing, apply("Shape", column.tensor))))
    return GraphColumn(matrix.numbers(name), position)


def _label_scores(codes: Tensor, encoder: CategoryEncoder, scorer: TextScorer) -> Tensor:
    """The scores are looked up by code, so an unseen label has those of a missing one."""
    by_code = scorer.transform(Documents.of(np.array([*encoder.levels, None], object)))
    return _look_up(by_code, codes)


def _look_up(by_code: Floats, codes: Tensor) -> Tensor:
    """The row of each code. The last row is for a missing value."""
    return gather(by_code, codes.fill_nan(len(by_code) - 1.0).cast(np.int64).take(0))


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
