"""The way from a file to a model's features, fixed at training and kept with the model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from committee.data.task import Task
from committee.data.types import Labels
from committee.io.records import FileColumn, ReadOptions
from committee.io.roles import PARTS, is_constant, is_named_id, reason_to_drop


@dataclass(frozen=True)
class Feature:
    column: str
    part: str | None = None  # of a date or time

    @property
    def name(self) -> str:
        return f"{self.column} [{self.part}]" if self.part else self.column


@dataclass(frozen=True)
class FileSchema:
    options: ReadOptions
    names: tuple[str, ...]  # all of the training file's columns, for files with no header
    columns: tuple[FileColumn, ...]  # those that the features come from
    features: tuple[Feature, ...]
    target: FileColumn | None = None
    ids: tuple[str, ...] = ()  # copied beside the predictions
    digest: str | None = None  # SHA-256 of the training file
    labels: tuple[str, ...] = ()  # how it spelled numbered classes, if not plainly: 01, +1, 1.0

    @classmethod
    def of(cls, model: Any) -> "FileSchema":
        """The recipe that a model carries or, if it was fitted in Python, what its schema tells."""
        if isinstance(model, HasFileSchema):
            return model.file_schema
        names = tuple(getattr(model, "feature_names_in_", ()))
        if not names:
            raise ValueError(
                "The model has no column names to match with a file's. Fit it on a data frame."
            )
        levels = zip(names, model.schema_.levels, strict=True) if hasattr(model, "schema_") else ()
        columns = tuple(FileColumn(name, "text", levels=each) for name, each in levels if each)
        return cls(ReadOptions(), names, columns, tuple(map(Feature, names)))

    def labels_of(self, task: Task) -> Labels:
        """The task's classes as the training file wrote them."""
        return np.array(self.labels, object) if self.labels else task.classes

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The features of a frame that was read by this recipe."""
        kinds = {column.name: column.kind for column in self.columns}
        features = {
            each.name: _feature_values(frame[each.column], kinds.get(each.column), each.part)
            for each in self.features
        }
        return pd.DataFrame(features, copy=False)


@runtime_checkable
class HasFileSchema(Protocol):
    """A model that remembers how its training file was read."""

    file_schema: FileSchema


def _feature_values(values: pd.Series, kind: str | None, part: str | None) -> pd.Series:
    if kind and part:
        return PARTS[kind][part](values).astype(float)
    if kind is None and isinstance(values.dtype, pd.CategoricalDtype):
        truth = {word: word.lower() for word in values.cat.categories}
        if set(truth.values()) <= {"true", "false"}:  # Python gave the model booleans
            return values.map({word: float(low == "true") for word, low in truth.items()}).astype(
                float
            )
    return values


def find_roles(
    frame: pd.DataFrame, given: Mapping[str, str], keep: Collection[str]
) -> dict[str, str]:
    """Each column's role: as `given`, or 'feature', or the reason why it cannot be one."""
    return {
        name: given.get(name) or (name not in keep and reason_to_drop(values)) or "feature"
        for name, values in frame.items()
    }


def make_file_schema(
    frame: pd.DataFrame,
    columns: Mapping[str, FileColumn],
    roles: Mapping[str, str],
    options: ReadOptions,
) -> FileSchema:
    def having(*wanted: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role in wanted)

    used = tuple(_with_levels(columns[name], frame[name]) for name in having("feature"))
    features = tuple(each for column in used for each in _features(column, frame[column.name]))
    target = columns[having("target")[0]]
    ids = [n for n in having("id", "group", "ignored") if roles[n] != "ignored" or is_named_id(n)]
    return FileSchema(options, tuple(roles), used, features, target, tuple(ids))


def _with_levels(column: FileColumn, values: pd.Series) -> FileColumn:
    if column.kind != "text":
        return column
    return replace(column, levels=tuple(values.cat.categories.tolist()))


def _features(column: FileColumn, values: pd.Series) -> list[Feature]:
    if column.kind not in PARTS:
        return [Feature(column.name)]
    (order, _), *cycles = PARTS[column.kind].items()
    varying = [part for part, extract in cycles if not is_constant(extract(values.dropna()))]
    return [Feature(column.name, part) for part in (order, *varying)]
