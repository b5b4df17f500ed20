"""The roles that flags give to a training file's columns, and the table that lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from committee.cli.options import TrainingOptions, split_commas
from committee.cli.terminal import TableRow, echo, show_records
from committee.data.columns import Level
from committee.data.encoders.base import COLUMN_KINDS, ColumnKind
from committee.data.parsing.units import PERCENT
from committee.data.schema import Schema
from committee.data.text_values import quoted
from committee.io.header import name_key
from committee.io.records import FileColumn

_MAX_LISTED_COLUMNS = 40
_MAX_COLUMNS_IN_AN_ERROR = 8
_LEFT_OUT = ("id", "constant", "empty")
_COMPATIBLE_ROLES = (("group", "id"), ("group", "ignored"))


def with_lists_split(training: TrainingOptions, file_columns: Sequence[str]) -> TrainingOptions:
    """`--ignore a,b` names two columns, unless the file has one that is called "a,b"."""
    keys = set(map(name_key, file_columns))

    def split(given: list[str] | None) -> list[str]:
        names = []
        for text in given or ():
            names += [text] if name_key(text) in keys else split_commas([text])
        return names

    return replace(
        training, ignore=split(training.ignore), id=split(training.id), keep=split(training.keep)
    )


def given_kinds(training: TrainingOptions) -> dict[str, ColumnKind]:
    """The kind of each column that `--kind` names."""
    by_spelling = {kind.replace(" ", "-"): kind for kind in COLUMN_KINDS}
    kinds: dict[str, ColumnKind] = {}
    for text in training.kind or ():
        name, _, written = (part.strip() for part in text.rpartition("="))
        kind = by_spelling.get(written.replace(" ", "-"))
        if not name or kind is None:
            raise ValueError(
                f"--kind takes COLUMN=KIND, not {quoted(text)}. "
                f"The kinds are {', '.join(by_spelling)}."
            )
        if kinds.setdefault(name, kind) != kind:
            raise ValueError(f"--kind calls {quoted(name)} both {kinds[name]} and {kind}.")
    return kinds


def given_roles(training: TrainingOptions) -> dict[str, str]:
    """The role of each column that a flag names. The target comes first."""
    kinds = given_kinds(training)
    if kinds.get(training.target, "number") != "number":
        raise ValueError("--kind can only say that the target is a number. For labels, see --task.")
    for name in (training.target, training.weight):
        if name is not None and kinds.get(name) == "number":
            del kinds[name]
    ids = [name for name, kind in kinds.items() if kind == "id"]
    by_role: dict[str, Sequence[str | None]] = {
        "target": [training.target],
        "weight": [training.weight],
        "group": [training.group],
        "id": [*(training.id or ()), *ids],
        "ignored": training.ignore or [],
        "feature": [*(training.keep or ()), *(name for name in kinds if name not in ids)],
    }
    roles: dict[str, str] = {}
    for role, names in by_role.items():
        for name in filter(None, names):
            first = roles.setdefault(name, role)
            if first != role and (first, role) not in _COMPATIBLE_ROLES:
                raise ValueError(f"{quoted(name)} cannot be both {first} and {role}.")
    return roles


def check_features(roles: Mapping[str, str]) -> None:
    """Refuse a file that has no feature."""
    features = [name for name, role in roles.items() if role == "feature"]
    if not features:
        others = [f"{quoted(name)} ({role})" for name, role in roles.items() if role != "target"]
        listed = ", ".join(others[:_MAX_COLUMNS_IN_AN_ERROR]) or "there is only the target"
        raise ValueError(
            f"No column is left to learn from: {listed}. --keep COLUMN uses one all the same."
        )


def describe_columns(
    frame: pd.DataFrame,
    roles: Mapping[str, str],
    read_as: Mapping[str, FileColumn],
    schema: Schema,
) -> list[TableRow]:
    """A row for each column. `schema` is the one that an estimator records of the features."""
    kinds = dict(zip(schema.labels, schema.kinds, strict=True))
    levels = dict(zip(schema.labels, schema.levels, strict=True))
    return [
        {
            "column": name,
            "role": roles[name],
            "kind": kinds.get(name),
            "holds": _contents(values, roles[name], read_as[name], levels.get(name)),
            "missing": int(pd.isna(values.array).sum()),
        }
        for name, values in frame.items()
    ]


def _contents(
    values: pd.Series,
    role: str,
    column: FileColumn,
    levels: Sequence[Level] | None,
) -> str:
    if role in ("ignored", "id"):
        return ""
    if levels is not None:
        return f"{len(levels):,} categories"
    if values.dtype.kind == "O":
        return f"{values.nunique():,} categories" if role in ("target", "group") else "text"
    unit = column.format.unit if column.format else ""
    numbers = f"numbers in {unit}" if unit not in ("", PERCENT) else "numbers"
    return {"M": "dates", "m": "times"}.get(values.dtype.kind, numbers)


def show_columns(columns: list[TableRow]) -> None:
    """Print every column's role. Of very many columns, the features are only counted."""
    listed = columns
    if len(columns) > _MAX_LISTED_COLUMNS:
        listed = [each for each in columns if each["role"] != "feature"][:_MAX_LISTED_COLUMNS]
    show_records([each | {"role": _role_in_words(each["role"])} for each in listed])
    if len(listed) < len(columns):
        n_features = sum(each["role"] == "feature" for each in columns)
        echo(f"... and {n_features:,} features. --json lists all {len(columns):,} columns.")


def _role_in_words(role: object) -> object:
    return f"left out: {role}" if role in _LEFT_OUT else role
