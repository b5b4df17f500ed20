"""`committee predict`: a block of rows at a time, in the file's order."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from committee.cli.options import Interval
from committee.cli.progress import waiting
from committee.cli.terminal import say, show_json, tell
from committee.cli.writers import writer_for
from committee.core.metrics import predicted_classes
from committee.io.atomic import replacing
from committee.io.file_schema import FileSchema
from committee.io.reader import Reader, id_key
from committee.io.records import quoted
from committee.learners.external.estimators import task_of


def run(
    model: Any,
    reader: Reader,
    output: Path | None,
    ids: Sequence[str],
    asked: Interval,
    as_json: bool,
) -> None:
    write = writer_for(output.suffix if output else ".jsonl" if as_json else ".csv")
    recipe, n_rows = FileSchema.of(model), 0
    recipe = replace(recipe, ids=tuple(dict.fromkeys([*ids, *recipe.ids])))
    intervals = _intervals(model, asked)
    if intervals:
        reader.notes.add(intervals.note())

    def tables() -> Iterator[pa.Table]:
        nonlocal n_rows
        with waiting("Predicting", is_wanted=output is not None) as show:
            for frame in reader.stream(recipe):
                if absent := [name for name in ids if id_key(name) not in frame]:
                    raise ValueError(f"{reader.path} has no column {quoted(absent[0])} for --id.")
                yield _predictions(model, recipe, frame, intervals)
                show(n_rows := n_rows + len(frame))

    if output is None:
        write(tables(), sys.stdout.buffer)
    else:
        with replacing(output) as file:
            write(tables(), file)
    if n_empty := reader.notes.n_empty_rows:
        reader.notes.add(
            f"{n_empty:,} row(s) are empty or repeat the header, and got no prediction"
        )
    for note in reader.notes.lines():
        tell("Note", note)
    if output and as_json:
        measured = {"coverage": intervals.coverage} if intervals else {}
        show_json(
            {"rows": n_rows, "output": str(output), **measured, "notes": reader.notes.lines()}
        )
    elif output:
        say(f"Wrote {n_rows:,} predictions to {output}.", sys.stderr)


def _intervals(model: Any, asked: Interval) -> Any:
    if asked.interval is not None:
        from committee.cli.intervals import Intervals  # a plain prediction need not load it

        return Intervals(model, asked.interval, asked)
    if asked != Interval():
        raise ValueError("--lowest and --highest bound the intervals. Add --interval 0.9.")
    return None


def _predictions(model: Any, recipe: FileSchema, frame: pd.DataFrame, intervals: Any) -> pa.Table:
    X, task = recipe.apply(frame), task_of(model)
    labels = recipe.labels_of(task)
    if hasattr(model, "predict_proba"):
        values = chances = model.predict_proba(X)
        columns = {"prediction": pa.array(labels).take(predicted_classes(chances))}
        columns |= {f"probability_{c}": p for c, p in zip(labels, chances.T, strict=True)}
    elif task.is_classification:  # a hard vote
        values = model.predict(X)
        columns = {"prediction": labels[pd.Index(model.classes_).get_indexer(values)]}
    elif (values := model.predict(X)).ndim == 1:
        columns = {"prediction": values}
    else:
        columns = {f"prediction_{at}": column for at, column in enumerate(values.T)}
    if intervals:
        columns |= intervals.columns(X, values)
    ids = {
        f"{name} (id)" if name in columns else name: pa.array(frame[key]).cast(pa.string())
        for name in recipe.ids
        if (key := id_key(name)) in frame
    }
    return pa.table(ids | columns)
