"""`committee evaluate`: a saved model's scores on a file that has the target."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.cli.labelled_file import encode_labels, read_labelled
from committee.cli.lost_columns import noting_lost_columns
from committee.cli.terminal import TableRow, echo, show_json, show_notes, show_records, show_table
from committee.core.metrics import balanced_accuracy, class_scores, confusion_matrix, usual_scores
from committee.data.targets import Target
from committee.data.task import Task
from committee.io.reader import Reader
from committee.learners.external.estimators import member_output, task_of

_MAX_CLASSES_IN_A_MATRIX = 30


def run(
    model: BaseEstimator,
    reader: Reader,
    *,
    target_name: str | None,
    weight_name: str | None,
    as_json: bool,
) -> None:
    task = task_of(model)
    predict = partial(member_output, model, task=task)
    with noting_lost_columns(reader.notes):
        file = read_labelled(model, reader, target_name, weight_name, convert=predict)
    predicted = np.concatenate(file.blocks)[file.rows]
    by_class: list[TableRow] = []
    confusion: list[list[float]] = []
    if task.is_regression:
        target = Target.of_numbers(file.y_true.to_numpy(float))
        scores = usual_scores(target, predicted, file.weight)
    else:
        codes, labels = encode_labels(file.y_true, model, reader.notes)
        target = Target(codes, Task.classification(np.array(labels, object)))
        # A label that the model does not know has the probability 0.
        predicted = np.pad(predicted, [(0, 0), (0, len(labels) - task.n_classes)])
        scores = usual_scores(target, predicted, file.weight)
        scores["balanced_accuracy"] = balanced_accuracy(target, predicted, file.weight)
        matrix = confusion_matrix(target, predicted, file.weight)
        by_class = pd.DataFrame({"class": labels, **class_scores(matrix)}).to_dict("records")
        confusion = matrix.tolist()
    notes = reader.notes.lines()
    show_notes(notes)
    if as_json:
        details = {"classes": by_class, "confusion": confusion} if task.is_classification else {}
        show_json({"rows": len(file.rows), "scores": scores, **details, "notes": notes})
        return
    show_records([{"rows": len(file.rows), **scores}])
    if task.is_classification:
        _show_classes(by_class, confusion)


def _show_classes(by_class: list[TableRow], confusion: list[list[float]]) -> None:
    echo()
    show_records(by_class)
    echo()
    labels = [str(record["class"]) for record in by_class]
    if len(labels) > _MAX_CLASSES_IN_A_MATRIX:
        echo("The confusion matrix is too wide to show; --json has it.")
        return
    rows = [[label, *row] for label, row in zip(labels, confusion, strict=True)]
    show_table(["true \\ predicted", *labels], rows)
