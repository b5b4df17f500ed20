"""`committee explain`: which members, and which columns, decided one row's prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.analysis.explain.by_feature import default_n_samples, feature_contributions
from committee.analysis.explain.by_member import member_contributions
from committee.analysis.explain.contributions import Contributions
from committee.analysis.explain.tree_sums import is_sum_of_trees
from committee.analysis.explain.words import REST, word_contributions
from committee.cli.progress import waiting
from committee.cli.terminal import TableRow, echo, show_json, show_notes, show_records
from committee.core.metrics import predicted_classes
from committee.core.view import EnsembleView
from committee.data.encoders.base import SCORED_KINDS
from committee.data.text_values import quoted
from committee.io.file_schema import FileSchema
from committee.io.reader import Reader
from committee.learners.external.estimators import member_output

_MAX_BACKGROUND_ROWS = 128
_MAX_SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class _Breakdown:
    """A prediction split by member or by column."""

    base: float
    is_exact: bool
    records: list[TableRow]  # The largest contribution comes first.
    values: list[float]  # The contributions, in the same order.

    @classmethod
    def of(
        cls, explained: Contributions, records: list[TableRow], values: list[float]
    ) -> "_Breakdown":
        order = sorted(range(len(values)), key=lambda index: -abs(values[index]))
        return cls(
            base=float(explained.base_values[0]),
            is_exact=explained.is_exact,
            records=[records[index] | {"contribution": values[index]} for index in order],
            values=[values[index] for index in order],
        )

    def as_json(self) -> TableRow:
        parts = [_with_value(each, _for_json) for each in self.records]
        return {"base": self.base, "is_exact": self.is_exact, "parts": parts}

    def show(self, kind: str, remark: str, top: int, scale: str, output: float) -> None:
        """Print the `top` members or columns, the sum of the rest, the base and the output."""
        totals = {}
        if rest := self.values[top:]:
            totals[f"({len(rest):,} more)"] = sum(rest)
        totals |= {"(base)": self.base, f"({scale})": output}
        blank: TableRow = dict.fromkeys(self.records[0])
        footer = [blank | {kind: name, "contribution": value} for name, value in totals.items()]
        echo()
        echo(f"{kind.title()}s: {'exact' if self.is_exact else 'estimated'}{remark}.")
        show_records([_with_value(each, _for_people) for each in self.records[:top]] + footer)


def run(
    model: BaseEstimator,
    reader: Reader,
    *,
    row: int,
    background_reader: Reader | None,
    top: int,
    as_json: bool,
) -> None:
    schema = FileSchema.of(model)
    view = EnsembleView.of(model)
    with waiting("Explaining"):
        file_row, sample = _read_row_and_sample(reader, schema, row)
        background = _choose_background(view, schema, sample, reader, background_reader)
        X = schema.apply(file_row)
        by_member = member_contributions(view.model, X)
        by_feature = feature_contributions(view.model, X, background)
        prediction, output_index = _predict(model, view, X)
        words = _by_word(view, X, background, by_feature, output_index)
    by_feature = by_feature.of_output(output_index)
    members = _by_member(view, by_member.of_output(output_index), output_index)
    columns = _by_column(schema, file_row, by_feature)
    output = float(by_feature.outputs[0])
    n_background = None if background is None else len(background)

    if view.is_calibrated:
        reader.notes.add("The contributions add up to the output before calibration")
    notes = reader.notes.lines() + (background_reader.notes.lines() if background_reader else [])
    show_notes(notes)
    if as_json:
        show_json(
            {
                "row": row,
                **prediction,
                "scale": by_feature.scale,
                "output": output,
                "members": members.as_json(),
                "columns": columns.as_json(),
                **({"words": words} if words else {}),
                "background_rows": n_background,
                "notes": notes,
            }
        )
        return
    show_records([{"row": row, **prediction}])
    against = f"{n_background:,} background row(s)" if n_background else "the training rows"
    members.show("member", "", top=top, scale=by_feature.scale, output=output)
    columns.show("column", f", against {against}", top=top, scale=by_feature.scale, output=output)
    for column, records in words.items():
        _show_words(column, records, top)


def _read_row_and_sample(
    reader: Reader, schema: FileSchema, row: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The row, counted from 1, and a uniform sample of all rows.

    Each row draws a random key and the lowest keys are kept, so the size of a block has no effect.
    """
    rng = np.random.default_rng(0)
    n_rows = 0
    chosen = None
    sample = pd.DataFrame()
    for frame in reader.stream(schema):
        if n_rows < row <= n_rows + len(frame):
            chosen = frame.iloc[[row - n_rows - 1]]
        keyed = frame.set_axis(rng.random(len(frame)))
        sample = pd.concat([sample, keyed]) if n_rows else keyed
        sample = sample.iloc[np.argsort(sample.index)[:_MAX_BACKGROUND_ROWS]]
        n_rows += len(frame)
    if chosen is None:
        raise ValueError(f"There is no row {row:,}: {reader.path} has {n_rows:,}, counted from 1.")
    return chosen, sample.reset_index(drop=True)


def _choose_background(
    view: EnsembleView,
    schema: FileSchema,
    sample: pd.DataFrame,
    reader: Reader,
    background_reader: Reader | None,
) -> pd.DataFrame | None:
    """The features to compare with. A sum of trees needs none, as it knows its training rows."""
    is_exact = is_sum_of_trees(view)
    if background_reader is not None:
        _, sample = _read_row_and_sample(background_reader, schema, row=1)
    elif is_exact:
        return None
    elif len(sample) == 1:
        sample = sample[:0].reindex([0])
        reader.notes.add(
            "The file has no other row, so this one is compared with a row of missing values. "
            "--background FILE, such as the training file, gives it real ones"
        )
    return schema.apply(sample if is_exact else sample[: default_n_samples(len(schema.features))])


def _predict(model: BaseEstimator, view: EnsembleView, X: pd.DataFrame) -> tuple[TableRow, int]:
    """What `predict` writes for the row, and the position of the predicted class."""
    predicted = member_output(model, X, view.task)[0]
    if view.task.is_regression:
        if len(predicted) > 1:
            raise ValueError(
                "This model predicts several targets. Explain it with analysis in Python."
            )
        return {"prediction": float(predicted[0])}, 0
    code = int(predicted_classes(predicted[None])[0])
    prediction: TableRow = {"prediction": view.labels.tolist()[code]}
    if view.has_probabilities:
        prediction["probability"] = float(predicted[code])
    return prediction, code


def _by_member(view: EnsembleView, explained: Contributions, code: int) -> _Breakdown:
    """Each member's value, or its label and its probability of the ensemble's label."""
    outputs = explained.data[0]
    table = pd.DataFrame({"member": explained.names})
    if view.task.is_classification and outputs.ndim == 2:
        table["says"] = view.labels[outputs.argmax(axis=1)]
        table["support"] = outputs[:, code]
    else:
        table["says"] = outputs.ravel()
    records = table.assign(weight=explained.weights).to_dict("records")
    return _Breakdown.of(explained, records, explained.values[0].tolist())


def _by_column(schema: FileSchema, file_row: pd.DataFrame, explained: Contributions) -> _Breakdown:
    """Contributions by the file's columns, to which older models' date parts are added up."""
    column_of = {feature.name: feature.column for feature in schema.features}
    summed = pd.Series(explained.values[0], explained.names).groupby(column_of, sort=False).sum()
    values = {name: file_row[name].tolist()[0] for name in summed.index}
    records: list[TableRow] = [
        {"column": name, "value": None if pd.isna(value) else value}
        for name, value in values.items()
    ]
    return _Breakdown.of(explained, records, summed.tolist())


def _by_word(
    view: EnsembleView,
    X: pd.DataFrame,
    background: pd.DataFrame | None,
    by_feature: Contributions,
    output_index: int,
) -> dict[str, list[TableRow]]:
    """For each text of the row, its words' contributions: the largest first, and the rest last."""
    schema = view.read(X).schema
    records = {}
    for position in schema.positions_of(*SCORED_KINDS):
        column = schema.labels[position]
        if X[column].isna().all():
            continue
        found = word_contributions(view.model, X, background, column=column)
        by_output = found.select_dtypes(float).to_numpy()
        shaped = by_output.reshape(1, len(found), *by_feature.values.shape[2:])
        values = replace(by_feature, values=shaped).of_output(output_index).values[0]
        order = [*np.argsort(-np.abs(values[:-1]), kind="stable"), -1]
        records[column] = [
            {"word": found["word"].iloc[index], "contribution": float(values[index])}
            for index in order
        ]
    return records


def _show_words(column: str, records: list[TableRow], top: int) -> None:
    """Print the `top` words. The others go with the rest."""
    n_shown = min(top, len(records) - 1)
    rest = pd.DataFrame(records[n_shown:])["contribution"].sum()
    echo()
    echo(f"Words of {quoted(column)}: estimated.")
    show_records([*records[:n_shown], {"word": REST, "contribution": float(rest)}])


def _for_json(value: object) -> object:
    return value if isinstance(value, int | float | None) else str(value)


def _for_people(value: object) -> object:
    """A date without midnight, a time of day without its 0 days, and only the start of a text."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, pd.Timedelta):
        return str(value).removeprefix("0 days ")
    if isinstance(value, str) and len(value) > _MAX_SHOWN_CHARACTERS:
        return f"{value[:_MAX_SHOWN_CHARACTERS]}..."
    return value


def _with_value(record: TableRow, convert: Callable[[object], object]) -> TableRow:
    """The record, with any value of a column converted."""
    return record | {"value": convert(record["value"])} if "value" in record else record
