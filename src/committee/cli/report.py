"""`committee report`: a saved model's page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from committee.cli.evaluate import label_codes, read_answered
from committee.cli.progress import waiting
from committee.cli.terminal import say, show_json, tell
from committee.io.reader import Reader
from committee.io.records import Notes
from committee.learners.external.estimators import task_of
from committee.reporting.page import report


def run(
    model: Any,
    reader: Reader,
    target: str | None,
    weigh_by: str | None,
    output: Path,
    title: str | None,
    show_rows: bool,
    as_json: bool,
) -> None:
    blocks, rows, truth, weight = read_answered(model, reader, target, weigh_by, lambda X: X)
    X = pd.concat(blocks).iloc[rows]
    values = _labels(truth, model) if task_of(model).is_classification else truth.to_numpy(float)
    y, notes = pd.Series(values, rows + 1, name=truth.name), reader.notes.lines()
    for note in notes:
        tell("Note", note)
    with waiting("Writing the report"):
        report(
            model, X, y, output, sample_weight=weight, title=title, notes=notes, show_rows=show_rows
        )
    if as_json:
        show_json({"report": str(output), "rows": len(rows), "notes": notes})
    else:
        say(f"Wrote a report on {len(rows):,} rows to {output}.")


def _labels(truth: pd.Series, model: Any) -> Any:
    """The file's words as the model's own labels, which may be numbers."""
    codes, labels = label_codes(truth, model, Notes())  # the page itself counts new labels
    classes = model.classes_
    labels[: len(classes)] = classes.tolist()
    if len(labels) > len(classes) and classes.dtype.kind not in "OU":
        labels[len(classes) :] = [max(classes) + 1] * (len(labels) - len(classes))
    return np.array(labels)[codes]
