"""`committee explain`: which members, and which columns, decided one row's prediction."""

from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.explain.by_feature import feature_contributions, usual_samples
from committee.analysis.explain.by_member import member_contributions
from committee.analysis.explain.contributions import Contributions
from committee.analysis.explain.tree_sums import is_sum_of_trees
from committee.cli.progress import waiting
from committee.cli.terminal import say, show_json, show_records, tell
from committee.core.metrics import predicted_classes
from committee.core.view import EnsembleView
from committee.data.task import Task
from committee.io.file_schema import FileSchema
from committee.io.reader import Reader
from committee.learners.external.estimators import member_output

Records = list[dict[str, Any]]
_BACKGROUND_ROWS = 128


def run(
    model: Any, reader: Reader, row: int, others: Reader | None, top: int, as_json: bool
) -> None:
    recipe = FileSchema.of(model)
    view = EnsembleView.of(model)
    with waiting("Explaining"):
        cells, sample = _read(reader, recipe, row)
        if others is not None:
            sample = _read(others, recipe, 1)[1]
        elif is_sum_of_trees(view):
            sample = None
        elif len(sample) == 1:
            sample = sample[:0].reindex([0])
            reader.notes.add(
                "The file has no other row, so this one is compared with a row of missing values. "
                "--background FILE, such as the training file, gives it real ones"
            )
        if sample is not None and not is_sum_of_trees(view):
            sample = sample[: usual_samples(len(recipe.features))]
        X, background = recipe.apply(cells), None if sample is None else recipe.apply(sample)
        by_member = member_contributions(view.model, X)
        by_column = feature_contributions(view.model, X, background)
    result, code = _prediction(model, X, view.task)
    by_member, by_column = by_member.of_output(code), by_column.of_output(code)
    result |= {
        "scale": by_column.scale,
        "output": float(by_column.outputs[0]),
        "members": _section(by_member, _members(view.labels, by_member, code)),
        "columns": _section(by_column, _columns(recipe, cells, by_column)),
        "background_rows": None if sample is None else len(sample),
    }
    if view.is_calibrated:
        reader.notes.add("The contributions add up to the output before calibration")
    notes = reader.notes.lines() + (others.notes.lines() if others else [])
    for note in notes:
        tell("Note", note)
    if as_json:
        show_json({"row": row, **result, "notes": notes})
    else:
        _show(row, result, top)


def _read(reader: Reader, recipe: FileSchema, row: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The row, counted from 1, and an even sample of all: those that draw the lowest numbers."""
    rng, n_rows, chosen = np.random.default_rng(0), 0, None
    sample = pd.DataFrame()
    for frame in reader.stream(recipe):
        if n_rows < row <= n_rows + len(frame):
            chosen = frame.iloc[[row - n_rows - 1]]
        drawn = frame.set_axis(rng.random(len(frame)))
        sample = pd.concat([sample, drawn]) if n_rows else drawn
        sample = sample.iloc[np.argsort(sample.index)[:_BACKGROUND_ROWS]]
        n_rows += len(frame)
    if chosen is None:
        raise ValueError(f"There is no row {row:,}: {reader.path} has {n_rows:,}, counted from 1.")
    return chosen, sample.reset_index(drop=True)


def _prediction(model: Any, X: pd.DataFrame, task: Task) -> tuple[dict[str, Any], int]:
    """What `predict` writes, and the position of the predicted class."""
    predicted = member_output(model, X, task)[0]
    if task.is_regression and len(predicted) > 1:
        raise ValueError("This model predicts several targets. Explain it with analysis in Python.")
    if task.is_regression:
        return {"prediction": float(predicted[0])}, 0
    code = int(predicted_classes(predicted[None])[0])
    chance = {"probability": float(predicted[code])} if hasattr(model, "predict_proba") else {}
    return {"prediction": FileSchema.of(model).labels_of(task).tolist()[code], **chance}, code


def _members(labels: Any, found: Contributions, code: int) -> Records:
    """What a member says is its label and its probability of the ensemble's, or its number."""
    said, records = found.data[0], pd.DataFrame({"member": found.names})
    if said.ndim == 2 and len(labels):
        records["says"], records["support"] = labels[said.argmax(axis=1)], said[:, code]
    else:
        records["says"] = said.ravel()
    return records.assign(weight=found.weights, contribution=found.values[0]).to_dict("records")


def _columns(recipe: FileSchema, cells: pd.DataFrame, found: Contributions) -> Records:
    """By the file's columns: the parts of a date are put together again."""
    origins = {feature.name: feature.column for feature in recipe.features}
    summed = pd.Series(found.values[0], found.names).groupby(origins, sort=False).sum()
    return [
        {"column": name, "value": _plain(cells[name].tolist()[0]), "contribution": value}
        for name, value in summed.items()
    ]


def _plain(cell: Any) -> Any:
    return None if pd.isna(cell) else cell if isinstance(cell, int | float) else str(cell)


def _section(found: Contributions, records: Records) -> dict[str, Any]:
    ranked = sorted(records, key=lambda record: -abs(record["contribution"]))
    return {"base": float(found.base_values[0]), "is_exact": found.is_exact, "parts": ranked}


def _show(row: int, result: dict[str, Any], top: int) -> None:
    known = [key for key in ("prediction", "probability") if key in result]
    show_records([{"row": row, **{key: result[key] for key in known}}])
    n_others = result["background_rows"]
    against = f"{n_others:,} background row(s)" if n_others else "the training rows"
    for kind, remark in [("members", ""), ("columns", f", against {against}")]:
        section = result[kind]
        shown, rest = section["parts"][:top], section["parts"][top:]
        sums = {f"({len(rest):,} more)": sum(each["contribution"] for each in rest)} if rest else {}
        sums |= {"(base)": section["base"], f"({result['scale']})": result["output"]}
        blank = dict.fromkeys(shown[0])
        totals = [blank | {kind[:-1]: name, "contribution": value} for name, value in sums.items()]
        say()
        say(f"{kind.title()}: {'exact' if section['is_exact'] else 'estimated'}{remark}.")
        show_records(shown + totals)
