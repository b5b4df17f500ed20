"""What a server feeds to the graph: one matrix, or a vector for each column."""

from typing import NamedTuple, Self

import numpy as np

from committee.data.columns import Level
from committee.data.encoders.base import Encoder
from committee.data.encoders.values import ValueEncoder
from committee.data.schema import Schema
from committee.interop.onnx.calendar import calendar_tensors
from committee.interop.onnx.graph import Tensor, apply
from committee.interop.onnx.table import GraphColumn, GraphMatrix, GraphTable, input_type
from committee.io.file_schema import FileSchema

_INPUT_KINDS = {"date": "date", "duration": "time", "id": "id"}


class GraphInput(NamedTuple):
    column: str | None  # None stands for the matrix of all columns.
    tensor: Tensor
    matrix: GraphMatrix
    kind: str = "number"  # The others are "id", and "date" and "time", which are fed as seconds.
    unit: str = ""  # That of a number which was written with one in training.

    @classmethod
    def of_column(cls, name: str, encoder: Encoder | None) -> Self:
        tensor = apply("Input")
        kind = _INPUT_KINDS.get(encoder.kind, "number") if encoder else "number"
        unit = encoder.format.unit if isinstance(encoder, ValueEncoder) else ""
        matrix = GraphMatrix(tensor.as_column(), dtype=object if kind == "id" else None)
        return cls(name, tensor, matrix, kind, unit)

    @property
    def dtype(self) -> type:
        return self.matrix.dtype or np.float64

    def describe(self) -> dict[str, object]:
        """Its entry in the metadata: what to feed it, and what stands for a missing value."""
        is_text = self.dtype is object
        if self.kind == "id":
            return {"column": self.column, "kind": self.kind, "missing": ""}
        if self.column is None or not (self.matrix.levels or is_text):
            unit = {"unit": self.unit} if self.unit else {}
            return {"column": self.column, "kind": self.kind, "missing": None, **unit}
        levels = [str(level) if is_text else level for level in self.matrix.levels]
        missing = None if self.dtype is np.float64 else _missing_marker(set(levels), is_text)
        return {"column": self.column, "kind": "category", "missing": missing, "levels": levels}


def _missing_marker(levels: set[Level], is_text: bool) -> str | int:
    """A value that is no level. Strings and integers have no NaN, so it stands in for one."""
    if is_text:
        text = ""
        while text in levels:
            text += "?"
        return text
    number = 0
    while number in levels:
        number -= 1
    return number


def inputs_for(
    schema: Schema, file_schema: FileSchema | None
) -> tuple[list[GraphInput], GraphTable]:
    """The graph's inputs, and the model's X in terms of them."""
    if file_schema is not None:
        return _file_inputs(schema, file_schema)
    is_numeric = all(input_type(levels) is np.float64 for levels in schema.levels if levels)
    if schema.names is None and is_numeric and not schema.positions_of("id"):
        tensor = apply("Input")
        X = GraphTable.of(tensor, schema.n_columns)
        return [GraphInput(None, tensor, X.columns[0].matrix)], X
    inputs = list(map(GraphInput.of_column, schema.labels, schema.encoders))
    return inputs, GraphTable(tuple(GraphColumn(each.matrix) for each in inputs), schema.names)


def _file_inputs(schema: Schema, file_schema: FileSchema) -> tuple[list[GraphInput], GraphTable]:
    """The training file's own columns. The graph derives a date's features as the reader does."""
    inputs = {}
    date_parts = {}
    encoders = dict(zip(schema.labels, schema.encoders, strict=True))
    for column in file_schema.columns:
        inputs[column.name] = GraphInput.of_column(column.name, encoders.get(column.name))
        if column.name not in encoders:  # The ensemble knows only this date's or time's parts.
            inputs[column.name] = inputs[column.name]._replace(kind=column.kind)
            date_parts[column.name] = calendar_tensors(inputs[column.name].matrix.tensor)
    columns = []
    for feature in file_schema.features:
        if feature.part:
            columns.append(GraphColumn(GraphMatrix(date_parts[feature.column][feature.part])))
        else:
            columns.append(GraphColumn(inputs[feature.column].matrix))
    names = tuple(feature.name for feature in file_schema.features)
    return list(inputs.values()), GraphTable(tuple(columns), names)
