"""`committee predict`: a block of rows at a time, in the file's order."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator

from committee.cli.lost_columns import noting_lost_columns
from committee.cli.options import IntervalOptions
from committee.cli.progress import waiting
from committee.cli.terminal import echo, show_json, show_notes
from committee.cli.writers import writer_for
from committee.core.metrics import predicted_classes
from committee.data.text_values import quoted
from committee.io.atomic import replacing
from committee.io.file_schema import FileSchema
from committee.io.reader import Reader, id_key
from committee.learners.external.estimators import task_of

if TYPE_CHECKING:
    from committee.cli.intervals import Intervals


def run(
    model: BaseEstimator,
    reader: Reader,
    *,
    output: Path | None,
    ids: Sequence[str],
    interval_options: IntervalOptions,
    as_json: bool,
) -> None:
    printed_format = ".jsonl" if as_json else ".csv"
    write = writer_for(output.suffix if output else printed_format)
    schema = FileSchema.of(model)
    schema = replace(schema, ids=tuple(dict.fromkeys([*ids, *schema.ids])))
    intervals = _intervals(model, interval_options)
    if intervals:
        reader.notes.add(intervals.note())
    n_rows = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal n_rows
        with waiting("Predicting", is_shown=output is not None) as show_rows_done:
            for frame in reader.stream(schema):
                if absent := [name for name in ids if id_key(name) not in frame]:
                    raise ValueError(f"{reader.path} has no column {quoted(absent[0])} for --id.")
                yield _prediction_table(model, schema, frame, intervals)
                n_rows += len(frame)
                show_rows_done(n_rows)

    with noting_lost_columns(reader.notes):
        if output is None:
            write(tables(), sys.stdout.buffer)
        else:
            with replacing(output) as file:
                write(tables(), file)
    if n_empty := reader.notes.n_empty_rows:
        reader.notes.add(
            f"{n_empty:,} row(s) are empty or repeat the header, and got no prediction"
        )
    notes = reader.notes.lines()
    show_notes(notes)
    if output and as_json:
        coverage = {"coverage": intervals.coverage} if intervals else {}
        show_json({"rows": n_rows, "output": str(output), **coverage, "notes": notes})
    elif output:
        echo(f"Wrote {n_rows:,} predictions to {output}.", sys.stderr)


def _intervals(model: BaseEstimator, options: IntervalOptions) -> "Intervals | None":
    if options.interval is not None:
        from committee.cli.intervals import Intervals  # A plain prediction need not load it.

        return Intervals(model, options.interval, options.lowest, options.highest)
    if options.lowest is not None or options.highest is not None:
        raise ValueError("--lowest and --highest bound the intervals. Add --interval 0.9.")
    return None


def _prediction_table(
    model: BaseEstimator, schema: FileSchema, frame: pd.DataFrame, intervals: "Intervals | None"
) -> pa.Table:
    """One block's ids, predictions, and any probabilities and intervals."""
    X = schema.apply(frame)
    task = task_of(model)
    labels = schema.labels_of(task)
    if hasattr(model, "predict_proba"):
        predicted = model.predict_proba(X)
        columns = {"prediction": pa.array(labels).take(predicted_classes(predicted))}
        for label, probabilities in zip(labels, predicted.T, strict=True):
            columns[f"probability_{label}"] = probabilities
    else:
        predicted = model.predict(X)
        if task.is_classification:  # It has no probabilities, as a hard vote has none.
            columns = {"prediction": labels[pd.Index(model.classes_).get_indexer(predicted)]}
        elif predicted.ndim == 1:
            columns = {"prediction": predicted}
        else:
            columns = {f"prediction_{index}": values for index, values in enumerate(predicted.T)}
    if intervals:
        columns |= intervals.columns(X, predicted)
    ids = {}
    for name in schema.ids:
        if id_key(name) in frame:
            heading = f"{name} (id)" if name in columns else name
            ids[heading] = pa.array(frame[id_key(name)]).cast(pa.string())
    return pa.table(ids | columns)
