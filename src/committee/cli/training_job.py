"""Turn a training file and the user's flags into a dataset and estimators."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.analysis.diagnostics.target_leakage import leaking_columns
from committee.cli.column_roles import (
    check_features,
    describe_columns,
    given_kinds,
    given_roles,
    show_columns,
    with_lists_split,
)
from committee.cli.methods import METHOD_NAMES, MethodFactory
from committee.cli.options import TrainingOptions, split_commas
from committee.cli.paths import file_digest
from committee.cli.progress import waiting
from committee.cli.targets import read_target, read_weights, usable_rows, with_marker_labels
from committee.cli.terminal import TableRow, echo, show_notes
from committee.core.base import Model
from committee.core.splitters import Fold, make_folds
from committee.data.dataset import Dataset
from committee.data.encoders.base import ColumnKind
from committee.data.encoders.values import ValueEncoder
from committee.data.parsing.value_format import VALUE_KINDS
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.text_values import quoted
from committee.engine.runtime.arrays import Indices
from committee.io.file_schema import FileSchema, make_file_schema
from committee.io.reader import Reader
from committee.io.records import FileColumn
from committee.io.roles import find_roles

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class TrainingJob:
    """What `fit` and `compare` work on, and what they tell the user of it."""

    data: Dataset
    file_schema: FileSchema
    columns: list[TableRow]
    notes: list[str]
    options: TrainingOptions
    column_kinds: dict[str, ColumnKind]  # Those that the user gave to features.

    def estimators(self, names: Sequence[str], main: str | None = None) -> dict[str, BaseEstimator]:
        """The unfitted estimators. A setting that names no method belongs to the `main` one."""
        settings = dict(_parse_setting(text, main) for text in self.options.settings or ())
        if self.options.time_budget is not None:
            if "auto" not in names:
                raise ValueError("--time-budget applies only to --method auto.")
            settings["auto__time_budget"] = self.options.time_budget
        methods = MethodFactory(
            self.data.task.is_classification,
            seed=self.options.seed,
            members=split_commas(self.options.member or ()),
            settings=settings,
        )
        return self._with_kinds(methods.build(names))

    def baselines(self, names: Sequence[str]) -> dict[str, BaseEstimator]:
        """Unfitted estimators that take none of the user's settings, but read the same columns."""
        methods = MethodFactory(self.data.task.is_classification, self.options.seed)
        return self._with_kinds(methods.build(names))

    def _with_kinds(self, estimators: dict[str, BaseEstimator]) -> dict[str, BaseEstimator]:
        for estimator in estimators.values():
            if self.column_kinds and isinstance(estimator, Model) and estimator._encodes():
                if estimator.get_params(deep=False)["column_kinds"] not in (
                    None,
                    self.column_kinds,
                ):
                    raise ValueError("Give the kinds with --kind or with --set, not with both.")
                estimator.set_params(column_kinds=self.column_kinds)
        return estimators

    def folds(self) -> list[Fold]:
        return make_folds(self.options.folds or DEFAULT_FOLDS, self.data, self.options.seed)

    def summary(self) -> TableRow:
        task = self.data.task
        return {
            "target": self.options.target,
            "task": task.kind,
            "classes": None if task.is_regression else self.file_schema.labels_of(task).tolist(),
            "rows": self.data.n_rows,
            "columns": self.columns,
            "notes": self.notes,
        }

    def show(self) -> None:
        task = self.data.task
        kind = "regression" if task.is_regression else f"classification, {task.n_classes} classes"
        echo(f"{self.data.n_rows:,} rows. Target {quoted(self.options.target)}: {kind}.")
        echo()
        show_columns(self.columns)
        echo()

    def describe_folds(self, n_folds: int) -> str:
        count = f"{n_folds} folds" if n_folds > 1 else "One fold"
        order = f"in the order of {quoted(self.options.time)}" if self.options.time else "shuffled"
        grouping = f", grouped by {quoted(self.options.group)}" if self.options.group else ""
        return f"{count}, {order}{grouping}"


def prepare(reader: Reader, options: TrainingOptions) -> TrainingJob:
    """Read the training file, check it, and print the notes on it."""
    time_columns = [options.time] if options.time else []
    with waiting("Reading"):
        options = with_lists_split(options, reader.peek([*given_roles(options), *time_columns]))
        given = given_roles(options)
        kinds = given_kinds(options)
        value_kinds = tuple(
            (name, kind)
            for name, given_kind in kinds.items()
            for kind in VALUE_KINDS
            if kind == given_kind
        )
        reader.options = replace(reader.options, kinds=value_kinds)
        unparsed = {name for name, role in given.items() if role in ("ignored", "id", "group")}
        as_text = unparsed.difference(time_columns) | {
            name for name, kind in kinds.items() if kind not in VALUE_KINDS
        }
        required = list(dict.fromkeys([*given, *time_columns]))
        frame = reader.read(required, as_text=as_text)
    frame[options.target] = with_marker_labels(frame[options.target], reader)
    weight = read_weights(frame, options.weight, reader)
    rows = usable_rows(frame[options.target], weight, reader.notes)
    times = None
    if options.time:
        times = _time_ranks(frame[options.time].iloc[rows])
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]
    if options.time or len(rows) < len(frame):
        frame = _take_rows(frame, rows)
        weight = None if weight is None else weight[rows]

    target, labels = read_target(frame[options.target], options.task, reader)
    roles = find_roles(frame, given, keep=time_columns)
    check_features(roles)
    schema = make_file_schema(reader.columns, roles, reader.options)
    schema = replace(schema, digest=file_digest(reader.path), labels=labels)
    groups = _group_codes(frame[options.group]) if options.group else None
    X = schema.apply(frame)
    kinds = {name: kind for name, kind in kinds.items() if roles[name] == "feature"}
    recorded = Schema.of(X, column_kinds=kinds)
    table = Table.unshared(X)
    table.schema = _with_formats(recorded, schema.columns)
    data = Dataset(table, target, weight=weight, groups=groups, times=times)
    if data.copy_codes is not None:
        n_copies = data.n_rows - len(np.unique(data.copy_codes))
        reader.notes.add(
            f"{n_copies:,} rows are copies of others. No fold trains on a copy of a row that it "
            "tests, so the scores are those of unseen rows"
        )
    for name, share in leaking_columns(data).items():
        reader.notes.add(
            f"{quoted(name)} alone all but gives the target away ({share:.0%} explained). "
            "If it is not known before the target is, leave it out with --ignore"
        )
    columns = describe_columns(frame, roles, reader.columns, recorded)
    notes = reader.notes.lines()
    show_notes(notes)
    return TrainingJob(
        data, schema, columns=columns, notes=notes, options=options, column_kinds=kinds
    )


def _with_formats(schema: Schema, columns: Sequence[FileColumn]) -> Schema:
    """With the file's formats, by which the saved model can read a frame of the file's own text."""
    encoders = list(schema.encoders)
    for position, column in enumerate(columns):
        written = column.format
        if written and (written.kind == "date" or written.decimal == "," or not column.is_plain):
            encoders[position] = ValueEncoder(written)
    return replace(schema, encoders=tuple(encoders))


def _take_rows(frame: pd.DataFrame, rows: Indices) -> pd.DataFrame:
    """These rows, without the categories that only other rows have."""
    taken = frame.iloc[rows]
    if len(rows) == len(frame):
        return taken
    names = taken.select_dtypes("category").columns
    return taken.assign(**{name: taken[name].cat.remove_unused_categories() for name in names})


def _parse_setting(text: str, main: str | None) -> tuple[str, object]:
    """The key, as METHOD__PARAMETER, and the value of one `--set`."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--set takes KEY=VALUE, such as max_depth=5, not {text!r}.")
    names_a_method = "__" in key and key.partition("__")[0] in METHOD_NAMES
    if main is not None and not names_a_method:
        key = f"{main}__{key}"
    return key, _parse_value(value)


def _parse_value(text: str) -> object:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def _time_ranks(times: pd.Series) -> Indices:
    if isinstance(times.dtype, pd.CategoricalDtype):
        raise ValueError(f"--time needs dates or numbers, but {quoted(times.name)} holds text.")
    if times.isna().any():
        raise ValueError(f"--time needs a time in every row; {times.isna().sum():,} have none.")
    return pd.factorize(times, sort=True)[0]


def _group_codes(labels: pd.Series) -> Indices:
    """A row without a label is a group of its own."""
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
