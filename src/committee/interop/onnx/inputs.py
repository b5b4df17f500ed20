"""What a server feeds to the graph: one matrix, or a vector for each column."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from committee.data.schema import Schema
from committee.interop.onnx.columns import Block, Column, Columns, input_type
from committee.interop.onnx.graph import Value, apply, look_up
from committee.io.file_schema import FileSchema
from committee.io.roles import PARTS

_DAYS_A_CYCLE = 146_097  # the calendar repeats after 400 years, weekdays too
_MINUTE, _HOUR, _DAY = 60e6, 3600e6, 86_400e6  # in microseconds


class Input(NamedTuple):
    column: str | None  # None: the matrix of all columns
    value: Value
    block: Block
    kind: str = "number"  # or "date" or "time", in seconds

    @classmethod
    def of_column(cls, name: str, kind: str = "number") -> "Input":
        value = apply("Input")
        return cls(name, value, Block(value.with_axis(), dtype=None), kind)

    @property
    def dtype(self) -> Any:
        return self.block.dtype or np.float64

    def describe(self) -> dict[str, Any]:
        """For the metadata: what to feed it, and what to put in a gap."""
        if self.column is None or not (self.block.levels or self.dtype is object):
            return {"column": self.column, "kind": self.kind, "missing": None}
        levels = [str(level) if self.dtype is object else level for level in self.block.levels]
        missing = None
        if self.dtype is not np.float64:
            known = set(levels)
            spare: Iterator[Any] = (
                map("?".__mul__, count()) if self.dtype is object else count(0, -1)
            )
            missing = next(each for each in spare if each not in known)
        return {"column": self.column, "kind": "category", "missing": missing, "levels": levels}


def inputs_for(schema: Schema, recipe: FileSchema | None) -> tuple[list[Input], Columns]:
    """The graph's inputs, and the model's X in terms of them."""
    if recipe is not None:
        return _file_inputs(recipe)
    types = {input_type(levels) for levels in schema.levels if levels}
    if schema.names is None and types <= {np.float64}:
        X = Columns.of(matrix := apply("Input"), schema.n_columns)
        return [Input(None, matrix, X.columns[0].block)], X
    names = schema.names or [f"x{position}" for position in range(schema.n_columns)]
    inputs = [*map(Input.of_column, names)]
    return inputs, Columns(tuple(Column(each.block) for each in inputs), schema.names)


def _file_inputs(recipe: FileSchema) -> tuple[list[Input], Columns]:
    """The training file's own columns. The graph takes a date apart as the recipe does."""
    inputs = {
        column.name: Input.of_column(column.name, column.kind if column.kind in PARTS else "number")
        for column in recipe.columns
    }
    parts = {name: _parts(each.block.value) for name, each in inputs.items() if each.kind in PARTS}
    columns = (
        Column(Block(parts[each.column][each.part]) if each.part else inputs[each.column].block)
        for each in recipe.features
    )
    return [*inputs.values()], Columns(tuple(columns), tuple(each.name for each in recipe.features))


def _parts(seconds: Value) -> dict[str, Value]:
    """The graph's `PARTS`. A gap, or an infinity, is NaN in each."""
    gap = seconds - seconds
    time = apply("Round", seconds * 1e6) + gap
    day, of_day = _divmod(time, _DAY)
    hour, of_hour = _divmod(of_day, _HOUR)
    parts = {
        "days": time / _DAY,
        "hours": time / _HOUR,
        "hour": hour + _divmod(of_hour, _MINUTE)[0] / 60.0,
    }
    place = apply("Mod", day.filled(0.0).cast(np.int64), _DAYS_A_CYCLE)
    calendar = pd.Series(np.arange(_DAYS_A_CYCLE).astype("datetime64[D]"))
    for name in ("month", "day", "weekday"):
        table = PARTS["date"][name](calendar).to_numpy(np.uint8)
        parts[name] = look_up(table, place).cast(np.float64) + gap
    return parts


def _divmod(time: Value, unit: float) -> tuple[Value, Value]:
    whole = apply("Floor", time / unit)
    return whole, time - whole * unit
