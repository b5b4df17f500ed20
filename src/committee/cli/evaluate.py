"""`committee evaluate`: a saved model's scores on a file that has the answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from committee.cli.progress import waiting
from committee.cli.targets import read_weights, usable_rows
from committee.cli.terminal import say, show_json, show_records, show_table, tell
from committee.cli.training_job import file_digest
from committee.core.metrics import balanced_accuracy, class_scores, confusion_matrix, usual_scores
from committee.data.targets import Target
from committee.data.task import Task
from committee.io.categories import match_levels
from committee.io.file_schema import FileSchema
from committee.io.reader import Reader
from committee.io.records import FileColumn, Notes, quoted
from committee.io.words import MARKERS
from committee.learners.external.estimators import member_output, task_of

_CLASSES_IN_A_MATRIX = 30


def run(
    model: Any, reader: Reader, target: str | None, weigh_by: str | None, as_json: bool
) -> None:
    task = task_of(model)
    outputs, rows, truth, weight = read_answered(
        model, reader, target, weigh_by, lambda X: member_output(model, X, task)
    )
    predicted = np.concatenate(outputs)[rows]
    if task.is_regression:
        y_true = Target.of_numbers(truth.to_numpy(float))
        result: dict[str, Any] = {"scores": usual_scores(y_true, predicted, weight)}
    else:
        result = _classified(*label_codes(truth, model, reader.notes), predicted, weight)
    for note in reader.notes.lines():
        tell("Note", note)
    (show_json if as_json else _show)({"rows": len(rows), **result, "notes": reader.notes.lines()})


def read_answered(
    model: Any,
    reader: Reader,
    target: str | None,
    weigh_by: str | None,
    convert: Callable[[pd.DataFrame], Any],
) -> tuple[list[Any], NDArray[np.intp], pd.Series, Any]:
    """Each block's converted features, the rows that count, and their answers and weights."""
    recipe, task = FileSchema.of(model), task_of(model)
    column = FileColumn(target, "number") if target else recipe.target
    if column is None:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    if task.is_classification:  # a class called NA is no gap, whatever the model was fitted from
        gaps = {"", *recipe.options.missing, *reader.options.missing}
        words = sorted(MARKERS.intersection(task.classes.tolist()) - gaps)
        options = replace(recipe.options, not_missing=(*recipe.options.not_missing, *words))
        recipe = replace(recipe, options=options)
    also = [column if task.is_regression else replace(column, kind="text")]
    also += [FileColumn(weigh_by, "number")] if weigh_by else []
    answers, outputs = [], []
    with waiting("Reading") as show:
        for frame in reader.stream(recipe, also):
            answers.append(frame[[each.name for each in also]])
            outputs.append(convert(recipe.apply(frame)))
            show(sum(map(len, answers)))
    if recipe.digest and recipe.digest == file_digest(reader.path):
        reader.notes.add(
            "The model was fitted on this very file, so these scores flatter it. "
            "`committee fit` prints scores on held-out rows"
        )
    frame = pd.concat(answers, ignore_index=True)
    weight = read_weights(frame, weigh_by, reader)
    rows = usable_rows(frame[column.name], weight, reader.notes)
    return outputs, rows, frame[column.name].iloc[rows], None if weight is None else weight[rows]


def label_codes(truth: pd.Series, model: Any, notes: Notes) -> tuple[NDArray[Any], list[Any]]:
    """Labels that the model does not know become further classes, which it always misses."""
    classes = FileSchema.of(model).labels_of(task_of(model))
    positions, words = pd.factorize(truth)
    codes = match_levels(pa.array(list(words), pa.string()), classes.tolist())
    new = list(words[codes < 0])
    if len(new) == len(words) or len(new) > 100:
        raise ValueError(
            f"{quoted(truth.name)} holds labels such as {quoted(new[0])}, "
            f"but the model's are such as {quoted(classes[0])}."
        )
    for label in new:
        notes.add(f"The model never saw the label {quoted(label)}; those rows count as errors")
    codes[codes < 0] = len(classes) + np.arange(len(new))
    return codes[positions], [*classes.tolist(), *new]


def _classified(y: Any, labels: list[Any], predicted: Any, weight: Any) -> dict[str, Any]:
    predicted = np.pad(predicted, [(0, 0), (0, len(labels) - predicted.shape[1])])
    target = Target(y, Task.classification(np.array(labels, object)))
    matrix = confusion_matrix(target, predicted, weight)
    balanced = balanced_accuracy(target, predicted, weight)
    by_class = pd.DataFrame({"class": labels, **class_scores(matrix)})
    return {
        "scores": usual_scores(target, predicted, weight) | {"balanced_accuracy": balanced},
        "classes": by_class.to_dict("records"),
        "confusion": matrix.tolist(),
    }


def _show(result: dict[str, Any]) -> None:
    show_records([{"rows": result["rows"], **result["scores"]}])
    if "classes" not in result:
        return
    say()
    show_records(result["classes"])
    say()
    labels = [str(each["class"]) for each in result["classes"]]
    if len(labels) > _CLASSES_IN_A_MATRIX:
        say("The confusion matrix is too wide to show; --json has it.")
        return
    rows = [[label, *row] for label, row in zip(labels, result["confusion"], strict=True)]
    show_table(["true \\ predicted", *labels], rows)
