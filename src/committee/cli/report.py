"""`committee report`: an HTML page on a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.cli.labelled_file import encode_labels, read_labelled
from committee.cli.progress import waiting
from committee.cli.terminal import echo, show_json, show_notes
from committee.data.types import Labels
from committee.io.notes import Notes
from committee.io.reader import Reader
from committee.learners.external.estimators import task_of
from committee.reporting.page import report


def run(
    model: BaseEstimator,
    reader: Reader,
    *,
    target_name: str | None,
    weight_name: str | None,
    output: Path,
    title: str | None,
    show_rows: bool,
    as_json: bool,
) -> None:
    file = read_labelled(model, reader, target_name, weight_name, convert=lambda X: X)
    X = pd.concat(file.blocks).iloc[file.rows]
    if task_of(model).is_classification:
        values = _as_model_labels(file.y_true, model)
    else:
        values = file.y_true.to_numpy(float)
    y = pd.Series(values, index=file.rows + 1, name=file.y_true.name)
    notes = reader.notes.lines()
    show_notes(notes)
    with waiting("Writing the report"):
        report(
            model,
            X,
            y,
            output,
            sample_weight=file.weight,
            title=title,
            notes=notes,
            show_rows=show_rows,
        )
    if as_json:
        show_json({"report": str(output), "rows": len(y), "notes": notes})
    else:
        echo(f"Wrote a report on {len(y):,} rows to {output}.")


def _as_model_labels(y_true: pd.Series, model: BaseEstimator) -> Labels:
    """The file's text as the model's own labels, which may be numbers."""
    # The notes are dropped because the page itself counts the labels that are new.
    codes, labels = encode_labels(y_true, model, Notes())
    classes = model.classes_
    new_labels = labels[len(classes) :]
    if classes.dtype.kind not in "OU":  # Text among numbers would turn them all into text.
        new_labels = [max(classes) + 1 for _ in new_labels]
    return np.array([*classes.tolist(), *new_labels])[codes]
