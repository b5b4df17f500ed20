"""A few telling rows, each with the columns and members that decided it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from committee.analysis.explain.by_feature import feature_contributions
from committee.analysis.explain.by_member import member_contributions
from committee.analysis.explain.contributions import Contributions
from committee.analysis.explain.tree_sums import is_sum_of_trees
from committee.core.metrics import predicted_classes
from committee.engine.runtime.arrays import Floats
from committee.reporting.findings import Findings
from committee.reporting.text import number

_MOST_SHARES = 6
_STEPS_OF_AN_ESTIMATE = 2000  # columns times orders


class Share(NamedTuple):
    name: str
    detail: str
    value: float


def explained_rows(findings: Findings) -> list[dict[str, Any]]:
    view, headings = findings.view, _telling_rows(findings)
    chosen, n_columns = findings.table.take(list(headings)), findings.table.schema.n_columns
    by_column = by_member = None
    if n_columns:
        background = None if is_sum_of_trees(view) else findings.table
        n_samples = int(np.clip(_STEPS_OF_AN_ESTIMATE // n_columns, 4, 128))
        by_column = feature_contributions(view.model, chosen, background, n_samples=n_samples)
    if view.n_members > 1:
        by_member = member_contributions(view.model, chosen)
    explained = []
    for index, (row, heading) in enumerate(headings.items()):
        output = 0 if view.task.is_regression else predicted_classes(findings.predicted[[row]])[0]
        tables = []
        if by_column is not None:
            found, cells = by_column.of_output(output), _cells(chosen.take([index]).source)
            shares = list(map(Share, found.names, cells, found.values[index]))
            tables.append(_table("column", found, shares, found.base_values[index]))
        if by_member is not None:
            found = by_member.of_output(output)
            shares = _members(findings, by_member.data[index], found.values[index])
            tables.append(_table("member", found, shares, found.base_values[index]))
        explained.append(findings.answer(row) | {"heading": heading, "tables": tables})
    return explained


def _telling_rows(findings: Findings) -> dict[Any, str]:
    target, predicted = findings.data.target, findings.predicted
    if target.task.is_regression:
        order, misses = np.argsort(predicted[:, 0]), abs(predicted - target.values)[:, 0]
        return {
            order[len(order) // 2]: "A middling prediction",
            order[-1]: "The highest prediction",
            misses.argmax(): "The largest miss",
        }
    sureness, is_right = predicted.max(axis=1), predicted_classes(predicted) == target.values
    kinds = {
        "The surest right answer": np.where(is_right, sureness, -np.inf),
        "The closest call": -sureness,
        "The surest mistake": np.where(is_right, -np.inf, sureness),
    }
    return {rank.argmax(): heading for heading, rank in kinds.items() if rank.max() > -np.inf}


def _table(heading: str, found: Contributions, shares: list[Share], base: float) -> dict[str, Any]:
    """The largest shares, then the others as one."""
    total, shares = (
        base + sum(each.value for each in shares),
        sorted(shares, key=lambda each: -abs(each.value)),
    )
    if len(rest := shares[_MOST_SHARES:]) > 1:
        shares[_MOST_SHARES:] = [Share("", f"{len(rest):,} more", sum(each.value for each in rest))]
    unit = ("effect" if found.scale == "value" else found.scale) + (
        "" if found.is_exact else ", estimated"
    )
    return {"heading": heading, "unit": unit, "shares": shares, "base": base, "total": total}


def _cells(row: Any) -> list[str]:
    cells = row.toarray() if sparse.issparse(row) else row
    cells = cells.astype(object) if isinstance(cells, pd.DataFrame) else cells
    return [
        "is missing"
        if pd.isna(cell)
        else f"= {cell:.7g}"
        if isinstance(cell, float | np.floating)
        else f"= {cell}"
        for cell in np.asarray(cells)[0]
    ]


def _members(findings: Findings, said: Floats, values: Floats) -> list[Share]:
    """Each member's share. Those of many voters are added up by the label that they gave."""
    view, said = findings.view, said.reshape(len(said), -1)
    names = [findings.member_name(name) for name in view.member_names(findings.labels)]
    if not view.rule.members_predict:
        return [Share(name, "", value) for name, value in zip(names, values, strict=True)]
    answers = (
        map(number, said[:, 0])
        if view.task.is_regression
        else findings.labels[predicted_classes(said)]
    )
    shares = list(map(Share, names, (f"said {each}" for each in answers), values))
    if view.task.is_regression or view.has_named_members:
        return shares
    return [
        Share(
            camp["name"].iloc[0] if len(camp) == 1 else f"{len(camp):,} members",
            str(detail),
            camp["value"].sum(),
        )
        for detail, camp in pd.DataFrame(shares).groupby("detail")
    ]
