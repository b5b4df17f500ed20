"""Read a file that has the target, in order to score a saved model on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from committee.cli.paths import file_digest
from committee.cli.progress import waiting
from committee.cli.targets import read_weights, usable_rows
from committee.data.text_values import MISSING_MARKERS, quoted
from committee.engine.runtime.arrays import Floats, Indices
from committee.io.categories import match_levels
from committee.io.file_schema import FileSchema
from committee.io.notes import Notes
from committee.io.reader import Reader
from committee.io.records import FileColumn
from committee.learners.external.estimators import task_of

Converted = TypeVar("Converted")

_MAX_NEW_LABELS = 100  # A column with more is surely not the target.


@dataclass(frozen=True)
class LabelledFile(Generic[Converted]):
    blocks: list[Converted]  # What was made of each block's features. They cover all the rows.
    rows: Indices  # The rows that have a target and some weight.
    y_true: pd.Series  # This and the weights are of those rows only.
    weight: Floats | None


def read_labelled(
    model: BaseEstimator,
    reader: Reader,
    target_name: str | None,
    weight_name: str | None,
    convert: Callable[[pd.DataFrame], Converted],
) -> LabelledFile[Converted]:
    """Each block's features go through `convert` at once, so that they need not all be kept."""
    schema = FileSchema.of(model)
    task = task_of(model)
    target = FileColumn(target_name, "number") if target_name else schema.target
    if target is None:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    if task.is_classification:
        target = replace(target, kind="text")
        # A class called NA is not a missing value, whatever the model was fitted from.
        missing = {"", *schema.options.missing, *reader.options.missing}
        labels = sorted(MISSING_MARKERS.intersection(task.classes.tolist()) - missing)
        options = replace(schema.options, not_missing=(*schema.options.not_missing, *labels))
        schema = replace(schema, options=options)
    extra = [target, FileColumn(weight_name, "number")] if weight_name else [target]
    extra_blocks = []
    blocks = []
    with waiting("Reading") as show_rows_done:
        for frame in reader.stream(schema, extra):
            extra_blocks.append(frame[[column.name for column in extra]])
            blocks.append(convert(schema.apply(frame)))
            show_rows_done(sum(map(len, extra_blocks)))
    if schema.digest and schema.digest == file_digest(reader.path):
        reader.notes.add(
            "The model was fitted on this very file, so these scores flatter it. "
            "`committee fit` prints scores on held-out rows"
        )
    frame = pd.concat(extra_blocks, ignore_index=True)
    weight = read_weights(frame, weight_name, reader)
    rows = usable_rows(frame[target.name], weight, reader.notes)
    y_true = frame[target.name].iloc[rows]
    return LabelledFile(blocks, rows, y_true, None if weight is None else weight[rows])


def encode_labels(
    y_true: pd.Series, model: BaseEstimator, notes: Notes
) -> tuple[NDArray[np.integer], list[object]]:
    """Each row's class code, and the labels: the model's, and then any that it does not know."""
    classes = FileSchema.of(model).labels_of(task_of(model))
    positions, distinct = pd.factorize(y_true)
    codes = match_levels(pa.array(list(distinct), pa.string()), classes.tolist())
    new = list(distinct[codes < 0])
    if len(new) == len(distinct) or len(new) > _MAX_NEW_LABELS:
        raise ValueError(
            f"{quoted(y_true.name)} holds labels such as {quoted(new[0])}, "
            f"but the model's are such as {quoted(classes[0])}."
        )
    for label in new:
        notes.add(f"The model never saw the label {quoted(label)}; those rows count as errors")
    codes[codes < 0] = len(classes) + np.arange(len(new))
    return codes[positions], [*classes.tolist(), *new]
