"""A few instructive rows, each with the columns and members that decided its prediction."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from committee.analysis.explain.by_feature import feature_contributions
from committee.analysis.explain.by_member import member_contributions
from committee.analysis.explain.contributions import Contributions, as_dense_array
from committee.analysis.explain.tree_sums import is_sum_of_trees
from committee.core.metrics import predicted_classes
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.reporting.findings import Findings
from committee.reporting.text import number

_MAX_LINES = 6  # Further contributions are added up in one more line.
# Estimated SHAP values get a smaller budget here than by default, so that the report is quick.
_SHAP_STEPS = 2000  # The steps of an estimate are columns times orders.
_MIN_SHAP_SAMPLES = 4
_MAX_SHAP_SAMPLES = 128


class ContributionLine(NamedTuple):
    name: str
    detail: str
    value: float


class ContributionTable(NamedTuple):
    """The contributions of the columns, or of the members, to one prediction."""

    heading: str
    unit: str
    lines: list[ContributionLine]
    base: float
    total: float


class ExplainedRow(NamedTuple):
    heading: str
    name: object
    y_true: object
    y_pred: object
    probability: float | None  # It is that of the predicted class, and None in regression.
    tables: list[ContributionTable]


def explained_rows(findings: Findings) -> list[ExplainedRow]:
    view = findings.view
    headings = _choose_rows(findings)
    table = findings.table.take(list(headings))
    by_column = _column_contributions(findings, table)
    shown_values = np.empty(0) if by_column is None else _as_objects(table)
    by_member = member_contributions(view.model, table) if view.n_members > 1 else None
    explained = []
    for index, (row, heading) in enumerate(headings.items()):
        output = 0 if view.task.is_regression else predicted_classes(findings.predicted[[row]])[0]
        tables = []
        if by_column is not None:
            shown = by_column.of_output(output)
            details = map(_describe_value, shown_values[index])
            lines = list(map(ContributionLine, shown.names, details, shown.values[index]))
            tables.append(_contribution_table("column", shown, lines, shown.base_values[index]))
        if by_member is not None:
            shown = by_member.of_output(output)
            member_outputs = np.asarray(by_member.data)[index]
            lines = _member_lines(findings, member_outputs, shown.values[index])
            tables.append(_contribution_table("member", shown, lines, shown.base_values[index]))
        explained.append(_explained_row(findings, row, heading, tables))
    return explained


def _choose_rows(findings: Findings) -> dict[int, str]:
    """The rows to explain, each with its heading."""
    target = findings.data.target
    predicted = findings.predicted
    if target.task.is_regression:
        order = np.argsort(predicted[:, 0])
        errors = np.abs(predicted - target.values)[:, 0]
        return {
            int(order[len(order) // 2]): "A middling prediction",
            int(order[-1]): "The highest prediction",
            int(errors.argmax()): "The largest miss",
        }
    confidence = predicted.max(axis=1)
    is_right = predicted_classes(predicted) == target.values
    rankings = {
        "The surest right answer": np.where(is_right, confidence, -np.inf),
        "The closest call": -confidence,
        "The surest mistake": np.where(is_right, -np.inf, confidence),
    }
    return {
        int(ranking.argmax()): heading
        for heading, ranking in rankings.items()
        if ranking.max() > -np.inf
    }


def _explained_row(
    findings: Findings, row: int, heading: str, tables: list[ContributionTable]
) -> ExplainedRow:
    y_true = findings.data.target.values[row]
    predicted = findings.predicted[row]
    name = findings.row_names[row]
    if findings.view.task.is_regression:
        return ExplainedRow(heading, name, y_true[0], predicted[0], probability=None, tables=tables)
    code = predicted_classes(predicted[None])[0]
    # A label that the model does not know has no code, and is shown as it was given.
    true_label = findings.labels[y_true] if y_true >= 0 else findings.y[row]
    return ExplainedRow(
        heading, name, true_label, findings.labels[code], probability=predicted[code], tables=tables
    )


def _column_contributions(findings: Findings, table: Table) -> Contributions | None:
    n_columns = table.schema.n_columns
    is_exact = is_sum_of_trees(findings.view)
    if not n_columns or (findings.is_wide and not is_exact):
        return None
    background = None if is_exact else findings.table
    n_samples = int(np.clip(_SHAP_STEPS // n_columns, _MIN_SHAP_SAMPLES, _MAX_SHAP_SAMPLES))
    return feature_contributions(findings.view.model, table, background, n_samples=n_samples)


def _contribution_table(
    heading: str, contributions: Contributions, lines: list[ContributionLine], base: float
) -> ContributionTable:
    """The largest contributions, and then the others in one line."""
    total = base + sum(line.value for line in lines)
    lines = sorted(lines, key=lambda line: -abs(line.value))
    others = lines[_MAX_LINES:]
    if len(others) > 1:
        value = sum(line.value for line in others)
        lines[_MAX_LINES:] = [ContributionLine("", f"{len(others):,} more", value)]
    unit = "effect" if contributions.scale == "value" else contributions.scale
    if not contributions.is_exact:
        unit += ", estimated"
    return ContributionTable(heading, unit, lines, base, total)


def _as_objects(table: Table) -> np.ndarray:
    """The table's values, each of its own column's type."""
    if isinstance(table.source, pd.DataFrame):
        return table.source.to_numpy(object)  # Otherwise integers beside floats would be floats.
    return as_dense_array(table.source)


def _describe_value(value: object) -> str:
    """The words that follow a column's name."""
    if pd.isna(value):
        return "is missing"
    return f"= {value:.7g}" if isinstance(value, float | np.floating) else f"= {value}"


def _member_lines(findings: Findings, outputs: Floats, values: Floats) -> list[ContributionLine]:
    """Each member's contribution. Unnamed members that predict the same label share a line."""
    view = findings.view
    names = [findings.member_name(name) for name in view.member_names(findings.labels)]
    if not view.rule.members_predict:
        return [
            ContributionLine(name, "", value) for name, value in zip(names, values, strict=True)
        ]
    outputs = outputs.reshape(len(outputs), -1)
    if view.task.is_regression:
        details = [f"said {number(value)}" for value in outputs[:, 0]]
    else:
        details = [f"said {label}" for label in findings.labels[predicted_classes(outputs)]]
    lines = list(map(ContributionLine, names, details, values))
    if view.task.is_regression or view.has_named_members:
        return lines
    return [
        ContributionLine(
            name=group["name"].iloc[0] if len(group) == 1 else f"{len(group):,} members",
            detail=str(detail),
            value=group["value"].sum(),
        )
        for detail, group in pd.DataFrame(lines).groupby("detail")
    ]
