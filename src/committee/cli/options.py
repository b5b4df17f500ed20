"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option
from typer.models import OptionInfo

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from committee.io.reader import Reader

_MAX_GIB = 1e6  # It stands in for `--max-gib inf`, which no integer can hold.

Method = Literal[
    "auto",
    "bagging",
    "forest",
    "extra-trees",
    "adaboost",
    "logitboost",
    "boosting",
    "voting",
    "stacking",
]
File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="CSV, TSV, Parquet, Excel, JSON Lines or ARFF; - is standard input."
    ),
]


def _option(metavar: str, help: str, *names: str) -> OptionInfo:
    return Option(*names, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class TrainingOptions:
    target: Annotated[str, _option("COL", "The column to predict.")]
    task: Annotated[
        Literal["classification", "regression"] | None, Option(help="Default: by the target.")
    ] = None
    group: Annotated[str | None, _option("COL", "Keep rows of one group in one fold.")] = None
    time: Annotated[str | None, _option("COL", "Test on later rows than those trained on.")] = None
    weight: Annotated[str | None, _option("COL", "The rows' weights.")] = None
    ignore: Annotated[list[str] | None, _option("COL", "Do not learn from it. Repeatable.")] = None
    id: Annotated[list[str] | None, _option("COL", "Only copy it to predictions. Repeatable.")] = (
        None
    )
    keep: Annotated[list[str] | None, _option("COL", "Learn from it, though like an id.")] = None
    kind: Annotated[
        list[str] | None,
        _option("COL=KIND", "number, date, duration, category, label, text... Repeatable."),
    ] = None
    member: Annotated[
        list[str] | None, _option("NAME", "A member: a method, tree, stump or linear. Repeatable.")
    ] = None
    settings: Annotated[
        list[str] | None, _option("KEY=VALUE", "Such as forest__max_depth=5. Repeatable.", "--set")
    ] = None
    folds: Annotated[int | None, Option(min=2, metavar="N", help="Number of folds.")] = None
    time_budget: Annotated[float | None, _option("SECONDS", "For each fit of auto.")] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.")] = 0
    cluster: Annotated[
        str | None, _option("ADDRESS", "Train on this Dask scheduler's workers.")
    ] = None


@dataclass(frozen=True)
class ReadingOptions:
    encoding: Annotated[str | None, _option("NAME", "Such as cp1252. Default: UTF-8.")] = None
    sep: Annotated[str | None, _option("CHAR", "The separator; 'tab' for a tab.")] = None
    skip_rows: Annotated[int, Option(min=0, metavar="N", help="Lines to skip at the top.")] = 0
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Without: column0, column1...")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    missing: Annotated[list[str] | None, _option("TEXT", "It means 'missing'. Repeatable.")] = None
    not_missing: Annotated[list[str] | None, _option("TEXT", "Such as NA: it is a value.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The workbook's sheet.")] = None

    def reader(self, path: Path) -> "Reader":
        from committee.io.reader import Reader
        from committee.io.records import ReadOptions

        options = ReadOptions(
            encoding=self.encoding,
            sep="\t" if self.sep in ("tab", r"\t") else self.sep,
            skip_rows=self.skip_rows,
            header=self.header,
            decimal=self.decimal,
            missing=tuple(self.missing or ()),
            not_missing=tuple(self.not_missing or ()),
            day_first=self.day_first,
            sheet=self.sheet,
        )
        return Reader(path, options)


@dataclass(frozen=True)
class SavedModelOptions:
    model: Annotated[Path, Argument(metavar="MODEL", help="From `committee fit` or `save`.")]
    trust: Annotated[list[str] | None, _option("TYPE", "Load this external type. Repeatable.")] = (
        None
    )
    max_gib: Annotated[float, Option(min=0, metavar="N", help="Unpack no larger a model.")] = 4

    def load(self) -> "BaseEstimator":
        from committee.storage import load

        max_bytes = int(min(self.max_gib, _MAX_GIB) * 2**30)
        return load(self.model, trusted=self.trust or (), max_bytes=max_bytes)


@dataclass(frozen=True)
class IntervalOptions:
    interval: Annotated[
        float | None, _option("LEVEL", "Add intervals, or sets of labels, such as 0.9.")
    ] = None
    lowest: Annotated[
        float | None, _option("X", "Of intervals. Default: 0, if the target was never negative.")
    ] = None
    highest: Annotated[float | None, _option("X", "Of intervals.")] = None


@dataclass(frozen=True)
class RunOptions:
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: all.")] = None
    json: Annotated[bool, Option("--json", help="Write JSON, for programs.")] = False


def split_commas(values: Sequence[str]) -> list[str]:
    """The names in a repeatable option, each of whose values may be a list such as "a,b"."""
    return [name.strip() for value in values for name in value.split(",")]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take groups of options as dataclasses.

    Typer sees a parameter for each field, and the command gets the filled dataclass.
    """
    groups: dict[str, type] = {}
    flattened: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flattened += inspect.signature(parameter.annotation).parameters.values()
        else:
            flattened.append(parameter)
    flattened = [each.replace(kind=each.KEYWORD_ONLY) for each in flattened]

    @wraps(command)
    def wrapper(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    wrapper.__signature__ = inspect.Signature(flattened)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in flattened}
    return wrapper
