"""How a file's columns become a model's features. It is fixed at training, and saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.values import ValueEncoder
from committee.data.schema import Schema
from committee.data.task import Task
from committee.data.types import Labels
from committee.io.date_parts import DATE_PARTS
from committee.io.records import FileColumn, ReadOptions
from committee.io.roles import is_named_id

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class Feature:
    """A column of the file. In a model of the first release it may be a part of a date."""

    column: str
    part: str | None = None

    @property
    def name(self) -> str:
        return f"{self.column} [{self.part}]" if self.part else self.column


@dataclass(frozen=True)
class FileSchema:
    """How the training file was read, so that later files can be read in the same way."""

    options: ReadOptions
    names: tuple[str, ...]  # All of the training file's columns, for files with no header.
    columns: tuple[FileColumn, ...]  # The columns that the features come from.
    features: tuple[Feature, ...]
    target: FileColumn | None = None
    ids: tuple[str, ...] = ()  # The columns that are copied beside the predictions.
    digest: str | None = None  # The SHA-256 of the training file.
    labels: tuple[str, ...] = ()  # How it spelled numbered classes, if not plainly: 01, +1, 1.0.

    @classmethod
    def of(cls, model: "BaseEstimator") -> "FileSchema":
        """The one that `committee fit` saved with the model, or else one of its feature names."""
        # The model may be any estimator, or a wrapper such as FrozenEstimator.
        schema = getattr(model, "schema_", None)
        if saved := getattr(model, "file_schema", None):
            return saved._with_encoders_of(schema) if schema else saved
        names = tuple(getattr(model, "feature_names_in_", ()))
        if not names:
            raise ValueError(
                "The model has no column names to match with a file's. Fit it on a data frame."
            )
        columns: tuple[FileColumn, ...] = ()
        if schema:
            known = (_known_column(schema, position, name) for position, name in enumerate(names))
            columns = tuple(filter(None, known))
        return cls(ReadOptions(), names, columns, features=tuple(map(Feature, names)))

    def _with_encoders_of(self, schema: Schema) -> "FileSchema":
        """With the model's categories. Only models of the first release saved them here too."""
        labels = schema.labels
        encoders = {labels[position]: each for position, each in schema.categorical.items()}
        columns = list(self.columns)
        for index, column in enumerate(columns):
            encoder = encoders.get(column.name)
            if encoder and column.kind == "text" and column.levels is None:
                columns[index] = replace(column, levels=encoder.levels, encoder=encoder)
        return replace(self, columns=tuple(columns))

    def with_levels_in(self, schema: Schema) -> "FileSchema":
        """With any saved levels as the model has them now, since a warm start may add some."""
        levels = dict(zip(schema.names or (), schema.levels, strict=False))
        columns = (
            replace(each, levels=each.levels and (levels.get(each.name) or each.levels))
            for each in self.columns
        )
        return replace(self, columns=tuple(columns))

    def labels_of(self, task: Task) -> Labels:
        """The task's classes as the training file wrote them."""
        return np.array(self.labels, object) if self.labels else task.classes

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The features of a frame that was read by this schema."""
        kinds = {column.name: column.kind for column in self.columns}
        is_text = {name: dtype.kind == "O" for name, dtype in frame.dtypes.items()}
        derived = {
            each.name: _feature_values(frame[each.column], kinds.get(each.column), each.part)
            for each in self.features
            if each.part or (is_text[each.column] and each.column not in kinds)
        }
        # The other columns are taken together, since one by one a wide table would take minutes.
        names = list(dict.fromkeys(each.name for each in self.features))
        kept = frame[[name for name in names if name not in derived]]
        return pd.concat([kept, pd.DataFrame(derived)], axis=1)[names] if derived else kept


@runtime_checkable
class HasFileSchema(Protocol):
    """A model that may remember how its training file was read."""

    file_schema: FileSchema | None


def _known_column(schema: Schema, position: int, name: str) -> FileColumn | None:
    """How to read a column for a model that was fitted in Python. None leaves it to the file."""
    encoder = schema.encoded.get(position)
    if encoder is None:
        return FileColumn(name, "number", durations="refused") if schema.checks_times else None
    if isinstance(encoder, ValueEncoder):
        kind = encoder.format.kind
        return FileColumn(name, "time" if kind == "duration" else kind, encoder.format)
    if not (isinstance(encoder, CategoryEncoder) and encoder.levels):
        return FileColumn(name, "text")
    # The first release's categories are all exact, and yet a file's text matched them in any case.
    is_older = encoder.is_exact and (position, "exact category") not in schema.given_kinds
    return FileColumn(name, "text", levels=encoder.levels, encoder=None if is_older else encoder)


def _feature_values(values: pd.Series, kind: str | None, part: str | None) -> pd.Series:
    if kind and part:
        return DATE_PARTS[kind][part](values).astype(float)
    if kind is None and isinstance(values.dtype, pd.CategoricalDtype):
        # A model that was fitted on booleans in Python knows them as numbers.
        levels = values.cat.categories
        if {level.lower() for level in levels} <= {"true", "false"}:
            numbers = {level: float(level.lower() == "true") for level in levels}
            return values.map(numbers).astype(float)
    return values


def make_file_schema(
    columns: Mapping[str, FileColumn],
    roles: Mapping[str, str],
    options: ReadOptions,
) -> FileSchema:
    """The schema of a training file, from how each column was read and from `find_roles`."""
    used = tuple(columns[name] for name, role in roles.items() if role == "feature")
    features = tuple(Feature(column.name) for column in used)
    target = next(columns[name] for name, role in roles.items() if role == "target")
    ids = tuple(
        name
        for name, role in roles.items()
        if role in ("id", "group") or (role == "ignored" and is_named_id(name))
    )
    return FileSchema(
        options, names=tuple(roles), columns=used, features=features, target=target, ids=ids
    )
