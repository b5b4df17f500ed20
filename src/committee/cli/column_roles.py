"""The roles that flags give to a training file's columns, and the table that lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from committee.cli.options import TrainingOptions, split_commas
from committee.cli.terminal import TableRow, echo, show_records
from committee.data.limits import MAX_CATEGORIES, check_limit
from committee.io.file_schema import FileSchema
from committee.io.header import name_key
from committee.io.notes import quoted

_MAX_LISTED_COLUMNS = 40
_MAX_COLUMNS_IN_AN_ERROR = 8
_LEFT_OUT = ("id", "free text", "constant", "empty")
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


def given_roles(training: TrainingOptions) -> dict[str, str]:
    """The role of each column that a flag names. The target comes first."""
    by_role: dict[str, Sequence[str | None]] = {
        "target": [training.target],
        "weight": [training.weight],
        "group": [training.group],
        "id": training.id or [],
        "ignored": training.ignore or [],
        "feature": training.keep or [],
    }
    roles: dict[str, str] = {}
    for role, names in by_role.items():
        for name in filter(None, names):
            first = roles.setdefault(name, role)
            if first != role and (first, role) not in _COMPATIBLE_ROLES:
                raise ValueError(f"{quoted(name)} cannot be both {first} and {role}.")
    return roles


def check_features(frame: pd.DataFrame, roles: Mapping[str, str]) -> None:
    """Refuse a file that has no feature, or a feature that has too many categories."""
    features = [name for name, role in roles.items() if role == "feature"]
    if not features:
        others = [f"{quoted(name)} ({role})" for name, role in roles.items() if role != "target"]
        listed = ", ".join(others[:_MAX_COLUMNS_IN_AN_ERROR]) or "there is only the target"
        raise ValueError(
            f"No column is left to learn from: {listed}. --keep COLUMN uses one all the same."
        )
    dtypes = frame.dtypes.to_dict()
    for name in features:
        dtype = dtypes[name]
        if isinstance(dtype, pd.CategoricalDtype):
            advice = "Leave it out with --ignore."
            check_limit(quoted(name), len(dtype.categories), MAX_CATEGORIES, "categories", advice)


def describe_column(values: pd.Series, role: str, schema: FileSchema) -> TableRow:
    holds = {"M": "dates", "m": "times", "O": "text"}.get(values.dtype.kind, "numbers")
    if role in ("ignored", "id"):
        holds = ""
    elif holds == "text" and role in ("feature", "target", "group"):
        holds = f"{values.nunique():,} categories"
    elif holds == "dates" and role == "feature":
        parts = [str(each.part) for each in schema.features if each.column == values.name]
        holds += f" ({', '.join(parts)})"
    n_missing = int(pd.isna(values.array).sum())
    return {"column": values.name, "role": role, "holds": holds, "missing": n_missing}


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
