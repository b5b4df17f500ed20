"""One self-contained HTML page about a fitted model."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from committee import __version__
from committee.analysis.arguments import read_arguments
from committee.core.parameters import check_number
from committee.io.atomic import replacing
from committee.reporting.baselines import N_FOLDS
from committee.reporting.explained import explained_rows
from committee.reporting.findings import Findings
from committee.reporting.text import inert, number, percent, title_of


def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    sample_weight: Any = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    show_rows: bool = True,
    max_rows: int = 5000,
) -> Path:
    """Write a page that tells how good a model is and why, and that needs no network to read.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows that the model has not seen, and their answers
    path : where to write the page
    sample_weight : array of shape (n_rows,), optional
    title : str, optional
        By default the kind of model.
    notes : sequence of str
        Cautions to show at the top.
    show_rows : bool, default=True
        Whether to explain a few rows, which puts some of their cells on the page.
    max_rows : int, default=5000
        The headline scores use every row, and the rest a random sample of at most this many.

    Returns
    -------
    The path.
    """
    check_number("max_rows", max_rows, 1, integer=True)
    with replacing(Path(path)) as file:  # first, so that a bad path wastes no work
        whole = _findings(model, X, y, sample_weight)
        counted = np.random.default_rng(0).permutation(np.flatnonzero(whole.data.weight_shares))
        sample = whole.take(np.sort(counted[:max_rows]))
        inner = whole.view.model
        page = _template().render(
            title=title or _kind_of(inner),
            kind=_kind_of(inner),
            target=getattr(y, "name", None),
            notes=[notes] if isinstance(notes, str) else notes,
            is_training=whole.view.was_fitted_on(whole.data.target),
            is_calibrated=whole.view.is_calibrated,
            n_rows=len(counted),
            n_unknown=0 if whole.view.task.is_regression else (whole.data.target.values < 0).sum(),
            whole=whole,
            sample=sample,
            explained=explained_rows(sample) if show_rows else [],
            n_folds=N_FOLDS,
            settings={name: _setting(value) for name, value in inner.get_params(False).items()},
            version=__version__,
        )
        file.write(page.lstrip().encode("utf-8", "backslashreplace"))
    return Path(path)


def _findings(model: Any, X: Any, y: Any, sample_weight: Any) -> Findings:
    view, data = read_arguments(model, X, y, sample_weight)
    predicted = view.predict(data.table)
    if view.calibration is not None:
        predicted = view.calibration(predicted)
    row_names = y.index.to_numpy() if isinstance(y, pd.Series) else np.arange(data.n_rows)
    y_true = data.target.values if view.task.is_regression else np.ravel(y)
    return Findings(view, data, y_true, predicted, row_names)


def _kind_of(model: Any) -> str:
    """Such as "Random forest classifier"."""
    return re.sub(
        "(?<=[a-z])(?!Boost[CR])[A-Z]", lambda m: f" {m[0].lower()}", type(model).__name__
    )


def _setting(value: Any) -> str:
    return " ".join(repr(value).split())[:400]


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader("committee.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else inert(value),
    )
    environment.filters |= {"number": number, "percent": percent, "score_name": title_of}
    return environment.get_template("report.html")
