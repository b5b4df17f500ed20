"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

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
    Path, Argument(metavar="FILE", help="CSV, TSV, Parquet, Excel or ARFF; - is standard input.")
]


def _text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class TrainingOptions:
    target: Annotated[str, _text("COL", "The column to predict.")]
    task: Annotated[
        Literal["classification", "regression"] | None, Option(help="Default: by the target.")
    ] = None
    group: Annotated[str | None, _text("COL", "Keep rows of one group in one fold.")] = None
    time: Annotated[str | None, _text("COL", "Test on later rows than those trained on.")] = None
    weight: Annotated[str | None, _text("COL", "The rows' weights.")] = None
    ignore: Annotated[list[str] | None, _text("COL", "Do not learn from it. Repeatable.")] = None
    id: Annotated[list[str] | None, _text("COL", "Only copy it to predictions. Repeatable.")] = None
    keep: Annotated[list[str] | None, _text("COL", "Learn from it, though like an id.")] = None
    member: Annotated[
        list[str] | None, _text("NAME", "A member: a method, tree, stump or linear. Repeatable.")
    ] = None
    settings: Annotated[
        list[str] | None, _text("KEY=VALUE", "Such as forest__max_depth=5. Repeatable.", "--set")
    ] = None
    folds: Annotated[int | None, Option(min=2, metavar="N", help="Number of folds.")] = None
    time_budget: Annotated[float | None, _text("SECONDS", "For each fit of auto.")] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.")] = 0
    cluster: Annotated[str | None, _text("ADDRESS", "Train on this Dask scheduler's workers.")] = (
        None
    )


@dataclass(frozen=True)
class Reading:
    encoding: Annotated[str | None, _text("NAME", "Such as cp1252. Default: UTF-8.")] = None
    sep: Annotated[str | None, _text("CHAR", "The separator; 'tab' for a tab.")] = None
    skip_rows: Annotated[int, Option(min=0, metavar="N", help="Lines to skip at the top.")] = 0
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Without: column0, column1...")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    missing: Annotated[list[str] | None, _text("TEXT", "It means 'missing'. Repeatable.")] = None
    not_missing: Annotated[list[str] | None, _text("TEXT", "Such as NA: it is a word.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    sheet: Annotated[str | None, _text("NAME", "The workbook's sheet.")] = None

    def reader(self, path: Path) -> Any:
        from committee.io.reader import Reader
        from committee.io.records import ReadOptions

        given: dict[str, Any] = vars(self) | {"missing": tuple(self.missing or ())}
        given["not_missing"] = tuple(self.not_missing or ())
        if self.sep in ("tab", r"\t"):
            given["sep"] = "\t"
        return Reader(path, ReadOptions(**given))


@dataclass(frozen=True)
class Saved:
    model: Annotated[Path, Argument(metavar="MODEL", help="From `committee fit` or `save`.")]
    trust: Annotated[list[str] | None, _text("TYPE", "Load this foreign type. Repeatable.")] = None
    max_gib: Annotated[float, Option(min=0, metavar="N", help="Unpack no larger a model.")] = 4

    def load(self) -> Any:
        from committee.storage import load

        return load(self.model, self.trust or (), max_bytes=int(min(self.max_gib, 1e6) * 2**30))


@dataclass(frozen=True)
class Interval:
    interval: Annotated[
        float | None, _text("LEVEL", "Add intervals, or sets of labels, such as 0.9.")
    ] = None
    lowest: Annotated[
        float | None, _text("X", "Of intervals. Default: 0, if the target was never negative.")
    ] = None
    highest: Annotated[float | None, _text("X", "Of intervals.")] = None


@dataclass(frozen=True)
class Running:
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: all.")] = None
    json: Annotated[bool, Option("--json", help="Write JSON, for programs.")] = False


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclasses."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    flat = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    @wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    gathering.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathering
