"""What a server feeds to the graph: one matrix, or a vector for each column."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from committee.analysis.explain.contributions import column_labels
from committee.data.columns import Level
from committee.data.schema import Schema
from committee.interop.onnx.graph import Tensor, apply, gather
from committee.interop.onnx.table import GraphColumn, GraphMatrix, GraphTable, input_type
from committee.io.file_schema import FileSchema
from committee.io.roles import DATE_PARTS

_DAYS_PER_CYCLE = 146_097  # The calendar repeats after 400 years, and so do the weekdays.
# These durations are in microseconds.
_SECOND = 1e6
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR


class GraphInput(NamedTuple):
    column: str | None  # None stands for the matrix of all columns.
    tensor: Tensor
    matrix: GraphMatrix
    kind: str = "number"  # The other kinds are "date" and "time", which are fed as seconds.

    @classmethod
    def of_column(cls, name: str, kind: str = "number") -> Self:
        tensor = apply("Input")
        return cls(name, tensor, GraphMatrix(tensor.as_column(), dtype=None), kind)

    @property
    def dtype(self) -> type:
        return self.matrix.dtype or np.float64

    def describe(self) -> dict[str, object]:
        """Its entry in the metadata: what to feed it, and what stands for a missing value."""
        is_text = self.dtype is object
        if self.column is None or not (self.matrix.levels or is_text):
            return {"column": self.column, "kind": self.kind, "missing": None}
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
        return _file_inputs(file_schema)
    is_numeric = all(input_type(levels) is np.float64 for levels in schema.levels if levels)
    if schema.names is None and is_numeric:
        tensor = apply("Input")
        X = GraphTable.of(tensor, schema.n_columns)
        return [GraphInput(None, tensor, X.columns[0].matrix)], X
    inputs = [GraphInput.of_column(name) for name in column_labels(schema)]
    return inputs, GraphTable(tuple(GraphColumn(each.matrix) for each in inputs), schema.names)


def _file_inputs(file_schema: FileSchema) -> tuple[list[GraphInput], GraphTable]:
    """The training file's own columns. The graph derives a date's features as the reader does."""
    inputs = {}
    date_parts = {}
    for column in file_schema.columns:
        if column.kind in DATE_PARTS:
            inputs[column.name] = GraphInput.of_column(column.name, column.kind)
            date_parts[column.name] = _date_part_tensors(inputs[column.name].matrix.tensor)
        else:
            inputs[column.name] = GraphInput.of_column(column.name)
    columns = []
    for feature in file_schema.features:
        if feature.part:
            columns.append(GraphColumn(GraphMatrix(date_parts[feature.column][feature.part])))
        else:
            columns.append(GraphColumn(inputs[feature.column].matrix))
    names = tuple(feature.name for feature in file_schema.features)
    return list(inputs.values()), GraphTable(tuple(columns), names)


def _date_part_tensors(seconds: Tensor) -> dict[str, Tensor]:
    """The graph's counterpart of `DATE_PARTS`. A missing or infinite date is NaN in each part."""
    zero_or_nan = seconds - seconds
    time = apply("Round", seconds * _SECOND) + zero_or_nan
    day, time_of_day = _divmod(time, _DAY)
    hour, time_of_hour = _divmod(time_of_day, _HOUR)
    minute, _ = _divmod(time_of_hour, _MINUTE)
    parts = {"days": time / _DAY, "hours": time / _HOUR, "hour": hour + minute / 60.0}
    day_of_cycle = apply("Mod", day.fill_nan(0.0).cast(np.int64), _DAYS_PER_CYCLE)
    calendar = pd.Series(np.arange(_DAYS_PER_CYCLE).astype("datetime64[D]"))
    for name in ("month", "day", "weekday"):
        table = DATE_PARTS["date"][name](calendar).to_numpy(np.uint8)
        parts[name] = gather(table, day_of_cycle).cast(np.float64) + zero_or_nan
    return parts


def _divmod(time: Tensor, unit: float) -> tuple[Tensor, Tensor]:
    quotient = apply("Floor", time / unit)
    return quotient, time - quotient * unit
