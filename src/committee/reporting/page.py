"""One self-contained HTML page about a fitted model."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee import __version__
from committee.analysis.arguments import read_arguments
from committee.core.leakage import has_seen
from committee.core.parameters import check_number
from committee.data.types import TableLike
from committee.io.atomic import replacing
from committee.reporting.baselines import N_FOLDS
from committee.reporting.explained import explained_rows
from committee.reporting.findings import Findings
from committee.reporting.text import escape_controls, metric_title, number, percent

_MAX_PARAMETER_LENGTH = 400
# Several sections read every round's output for every class, so many classes get fewer rows.
_MAX_ROUND_OUTPUTS = 50_000_000
_MIN_SAMPLED_ROWS = 500
# This finds the capital that starts each later word of a class name, but for AdaBoost's and
# LogitBoost's, which are one word.
_WORD_START = re.compile("(?<=[a-z])(?!Boost[CR])[A-Z]")


def report(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    path: str | os.PathLike[str],
    *,
    sample_weight: ArrayLike | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    show_rows: bool = True,
    max_rows: int = 5000,
) -> Path:
    """Write a page that tells how good a model is and why, and that needs no network to read.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows that the model has not seen, and their targets
    path : where to write the page
    sample_weight : array of shape (n_rows,), optional
    title : str, optional
        By default the kind of model.
    notes : sequence of str
        Cautions to show at the top.
    show_rows : bool, default=True
        Whether to explain a few rows, which puts some of their values on the page.
    max_rows : int, default=5000
        The headline scores use every row, and the rest a random sample of at most this many. It
        is smaller for a model of very many members and classes.

    Returns
    -------
    The path.
    """
    check_number("max_rows", max_rows, 1, integer=True)
    # The file is opened first, so that a bad path wastes no work.
    with replacing(Path(path)) as file:
        whole = _findings(model, X, y, sample_weight)
        view = whole.view
        target = whole.data.target
        weighted_rows = np.flatnonzero(whole.data.weight_shares)
        affordable_rows = _MAX_ROUND_OUTPUTS // (view.n_rounds * target.n_outputs)
        max_rows = min(max_rows, max(_MIN_SAMPLED_ROWS, affordable_rows))
        sampled_rows = np.random.default_rng(0).permutation(weighted_rows)[:max_rows]
        sample = whole.take(np.sort(sampled_rows))
        kind = _class_name_in_words(view.model)
        parameters = view.model.get_params(deep=False)
        page = _template().render(
            title=title or kind,
            kind=kind,
            target=getattr(y, "name", None),
            notes=[notes] if isinstance(notes, str) else notes,
            is_training=has_seen(view.model, whole.data),
            n_rows=len(weighted_rows),
            n_unknown=0 if view.task.is_regression else (target.values < 0).sum(),
            whole=whole,
            sample=sample,
            explained=explained_rows(sample) if show_rows else [],
            n_folds=N_FOLDS,
            parameters={name: _short_repr(value) for name, value in parameters.items()},
            version=__version__,
        )
        file.write(page.lstrip().encode("utf-8", "backslashreplace"))
    return Path(path)


def _findings(
    model: BaseEstimator, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> Findings:
    view, data = read_arguments(model, X, y, sample_weight)
    predicted = view.predict(data.table)
    if view.calibration is not None:
        predicted = view.calibration(predicted)
    row_names = y.index.to_numpy() if isinstance(y, pd.Series) else np.arange(data.n_rows)
    y_true = data.target.values if view.task.is_regression else np.ravel(y)
    return Findings(view, data, y_true, predicted, row_names)


def _class_name_in_words(model: BaseEstimator) -> str:
    """Such as "Random forest classifier"."""
    return _WORD_START.sub(lambda match: f" {match[0].lower()}", type(model).__name__)


def _short_repr(value: object) -> str:
    return " ".join(repr(value).split())[:_MAX_PARAMETER_LENGTH]


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("committee.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else escape_controls(value),
    )
    environment.filters |= {"number": number, "percent": percent, "score_name": metric_title}
    return environment.get_template("report.html")
