"""From a file and the user's options to a problem to learn, and what to say about it."""

import ast
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.diagnostics.target_leakage import leaking_columns
from committee.cli.methods import NAMES, Methods
from committee.cli.options import TrainingOptions
from committee.cli.progress import waiting
from committee.cli.targets import read_target, read_weights, usable_rows
from committee.cli.terminal import say, show_records, tell
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.io.file_schema import FileSchema, find_roles, make_file_schema
from committee.io.header import name_key
from committee.io.reader import Reader
from committee.io.records import quoted

MAX_CATEGORIES = 1_000_000
_LISTED_COLUMNS = 40
_LEFT_OUT = ("id", "free text", "constant", "empty")


@dataclass(frozen=True)
class TrainingJob:
    data: Dataset
    recipe: FileSchema
    columns: list[dict[str, Any]]
    notes: list[str]
    training: TrainingOptions

    def estimators(self, names: Sequence[str], main: str | None = None) -> dict[str, Any]:
        """A setting that names no method belongs to the `main` one."""
        settings = {}
        for setting in self.training.settings or ():
            key, equals, value = (part.strip() for part in setting.partition("="))
            if not equals:
                raise ValueError(f"--set takes KEY=VALUE, such as max_depth=5, not {setting!r}.")
            is_owned = main is None or ("__" in key and key.partition("__")[0] in NAMES)
            settings[key if is_owned else f"{main}__{key}"] = _literal(value)
        if self.training.time_budget is not None:
            if "auto" not in names:
                raise ValueError("--time-budget applies only to --method auto.")
            settings["auto__time_budget"] = self.training.time_budget
        members = split_commas(self.training.member or ())
        classifies = self.data.task.is_classification
        return Methods(classifies, self.training.seed, members, settings).build(names)

    def summary(self) -> dict[str, Any]:
        task = self.data.task
        return {
            "target": self.training.target,
            "task": task.kind,
            "classes": None if task.is_regression else self.recipe.labels_of(task).tolist(),
            "rows": self.data.n_rows,
            "columns": self.columns,
            "notes": self.notes,
        }

    def show(self) -> None:
        """Every column's role; of very many, the ordinary features are only counted."""
        task = self.data.task
        kind = "regression" if task.is_regression else f"classification, {task.n_classes} classes"
        say(f"{self.data.n_rows:,} rows. Target {quoted(self.training.target)}: {kind}.")
        say()
        listed = self.columns
        if len(listed) > _LISTED_COLUMNS:
            listed = [each for each in listed if each["role"] != "feature"][:_LISTED_COLUMNS]
        show_records([each | {"role": _role_in_words(each["role"])} for each in listed])
        if len(listed) < len(self.columns):
            n_features = sum(each["role"] == "feature" for each in self.columns)
            say(f"... and {n_features:,} features. --json lists all {len(self.columns):,} columns.")
        say()

    def describe_folds(self, n_folds: int) -> str:
        group, time = self.training.group, self.training.time
        order = f"in the order of {quoted(time)}" if time else "shuffled"
        grouping = f", grouped by {quoted(group)}" if group else ""
        return f"{f'Mean of {n_folds} folds' if n_folds > 1 else 'One fold'}, {order}{grouping}"


def split_commas(names: Sequence[str]) -> list[str]:
    return [part.strip() for name in names for part in name.split(",")]


def file_digest(path: Path) -> str | None:
    if str(path) == "-" or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prepare(reader: Reader, training: TrainingOptions) -> TrainingJob:
    ordering = [training.time] if training.time else []
    with waiting("Reading"):
        training = _with_lists_split(training, reader.peek([*_given_roles(training), *ordering]))
        given, keep = _given_roles(training), training.keep or []
        unread = [name for name, role in given.items() if role in ("ignored", "id", "group")]
        frame = reader.read(
            list(dict.fromkeys([*given, *keep, *ordering])), set(unread).difference(ordering)
        )
    weight = read_weights(frame, training.weight, reader)
    rows = usable_rows(frame[training.target], weight, reader.notes)
    times = None
    if training.time:
        times = _ranks(frame[training.time].iloc[rows])
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]
    if training.time or len(rows) < len(frame):
        frame, weight = frame.iloc[rows], None if weight is None else weight[rows]

    target, labels = read_target(frame[training.target], training.task, reader)
    roles = find_roles(frame, given, [*keep, *ordering])
    _check_features(frame, roles)
    recipe = make_file_schema(frame, reader.columns, roles, reader.options)
    groups = _groups(frame[training.group]) if training.group else None
    data = Dataset(Table.unshared(recipe.apply(frame)), target, weight, groups, times)
    for name, share in leaking_columns(data).items():
        reader.notes.add(
            f"{quoted(name)} alone all but gives the target away ({share:.0%} explained). "
            "If it is not known before the target is, leave it out with --ignore"
        )
    columns = [_describe(frame[name], role, recipe) for name, role in roles.items()]
    for note in (notes := reader.notes.lines()):
        tell("Note", note)
    recipe = replace(recipe, digest=file_digest(reader.path), labels=labels)
    return TrainingJob(data, recipe, columns, notes, training)


def _with_lists_split(training: TrainingOptions, names: Sequence[str]) -> TrainingOptions:
    """`--ignore a,b` names two columns, unless one is called so."""
    keys = set(map(name_key, names))

    def split(given: list[str] | None) -> list[str]:
        lists = ([each] if name_key(each) in keys else split_commas([each]) for each in given or ())
        return [name for each in lists for name in each]

    lists = split(training.ignore), split(training.id), split(training.keep)
    return replace(training, ignore=lists[0], id=lists[1], keep=lists[2])


def _given_roles(training: TrainingOptions) -> dict[str, str]:
    named: dict[str, Any] = {
        "target": [training.target],
        "weight": [training.weight],
        "group": [training.group],
        "id": training.id,
        "ignored": training.ignore,
        "feature": training.keep,
    }
    roles: dict[str, str] = {}
    for role, names in named.items():
        for name in filter(None, names or ()):
            first = roles.setdefault(name, role)
            if first != role and (first, role) not in (("group", "id"), ("group", "ignored")):
                raise ValueError(f"{quoted(name)} cannot be both {first} and {role}.")
    return roles


def _check_features(frame: pd.DataFrame, roles: dict[str, str]) -> None:
    features = [name for name, role in roles.items() if role == "feature"]
    if not features:
        others = [f"{quoted(name)} ({role})" for name, role in roles.items() if role != "target"]
        listed = ", ".join(others[:8]) or "there is only the target"
        raise ValueError(
            f"No column is left to learn from: {listed}. --keep COLUMN uses one all the same."
        )
    for name in features:
        dtype = frame[name].dtype
        if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) > MAX_CATEGORIES:
            raise ValueError(
                f"{quoted(name)} has {len(dtype.categories):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Leave it out with --ignore."
            )


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def _ranks(times: pd.Series) -> Any:
    if isinstance(times.dtype, pd.CategoricalDtype):
        raise ValueError(f"--time needs dates or numbers, but {quoted(times.name)} holds text.")
    if times.isna().any():
        raise ValueError(f"--time needs a time in every row; {times.isna().sum():,} have none.")
    return pd.factorize(times, sort=True)[0]


def _groups(labels: pd.Series) -> Any:
    """A row without a label is a group of its own."""
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _describe(values: pd.Series, role: str, recipe: FileSchema) -> dict[str, Any]:
    holds = {"M": "dates", "m": "times", "O": "text"}.get(values.dtype.kind, "numbers")
    if holds == "text" and role in ("feature", "target", "group"):
        holds = f"{values.nunique():,} categories"
    if role in ("ignored", "id"):
        holds = ""
    if holds == "dates" and role == "feature":
        parts = [str(each.part) for each in recipe.features if each.column == values.name]
        holds += f" ({', '.join(parts)})"
    return {
        "column": values.name,
        "role": role,
        "holds": holds,
        "missing": int(values.isna().sum()),
    }


def _role_in_words(role: str) -> str:
    return f"left out: {role}" if role in _LEFT_OUT else role
