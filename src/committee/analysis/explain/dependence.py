"""How the prediction follows one column."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.analysis.explain.contributions import as_dense_array
from committee.analysis.explain.masking import Masker
from committee.core.parameters import ParameterError, check_number, draw_seeds
from committee.core.view import EnsembleView
from committee.data.column_settings import column_positions
from committee.data.columns import column_at
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.types import RandomStateLike, SparseMatrix, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.dense.inputs import sample_rows


def partial_dependence(
    model: BaseEstimator,
    X: TableLike,
    column: str | int,
    *,
    grid_resolution: int = 20,
    max_samples: int = 1000,
    random_state: RandomStateLike = 0,
) -> pd.DataFrame:
    """The mean prediction when one column takes the same value in every row.

    Unlike scikit-learn's function, it takes dates, categories and numbers with units as they are.

    Parameters
    ----------
    model : fitted ensemble
    X : rows to average over
    column : str or int
        The column's name or position.
    grid_resolution : int, default=20
        The most values to try. They are values that X holds: evenly spaced quantiles of numbers,
        dates and durations, or the most frequent categories.
    max_samples : int, default=1000
        If X has more rows, the mean is taken over a random sample of this size.
    random_state : int or None, default=0

    Returns
    -------
    A frame with a row for each value, written as in X. Its columns are the probabilities of the
    classes, or the predictions of the targets.

    Examples
    --------
    >>> from committee import DecisionTreeRegressor
    >>> X = pd.DataFrame({"soil": ["clay", "sand", "clay", "sand"], "area": [1, 1, 3, 3]})
    >>> tree = DecisionTreeRegressor().fit(X, [10, 20, 30, 40])
    >>> partial_dependence(tree, X, "soil")["prediction"].to_dict()
    {'clay': 20.0, 'sand': 30.0}
    """
    check_number("grid_resolution", grid_resolution, 2, integer=True)
    check_number("max_samples", max_samples, 1, integer=True)
    view = EnsembleView.of(model)
    table = view.read(X)
    schema = table.schema
    (position,) = column_positions("column", [column], schema.names, schema.n_columns)
    values, grid_rows = _grid(table, position, grid_resolution)

    rng = np.random.default_rng(draw_seeds(random_state, 1))
    sample = table.take(sample_rows(table.n_rows, max_samples, rng))
    masker = Masker(sample, table.take(grid_rows))
    is_kept = np.tile(np.arange(schema.n_columns) != position, (sample.n_rows, 1))
    means = []
    for index in range(len(grid_rows)):
        changed = masker.mask(np.arange(sample.n_rows), np.full(sample.n_rows, index), is_kept)
        predicted = view.predict(changed)
        means.append((view.calibration(predicted) if view.calibration else predicted).mean(axis=0))
    result = pd.DataFrame(means, index=pd.Index(values, name=schema.labels[position]))
    if view.task.is_classification:
        return result.set_axis(view.task.classes, axis=1)
    return result.set_axis(["prediction"], axis=1) if result.shape[1] == 1 else result


def _grid(table: Table, position: int, max_values: int) -> tuple[np.ndarray, Indices]:
    """The values to try, in order, and a row that holds each."""
    source = table.take(columns=[position]).source
    column = column_at(source.toarray() if isinstance(source, SparseMatrix) else source, 0)
    subject = table.schema.describe_column(position)
    # A model of external members alone has not recorded its columns' kinds.
    schema = table.schema.select([position]) if table.schema.checks_times else Schema.of(source)
    if schema.kinds[0] in ("text", "id"):
        raise ParameterError(
            f"{subject} is of the kind {schema.kinds[0]!r}, whose values have no order and do not "
            "repeat. For text, use word_contributions."
        )
    numbers = as_dense_array(Table(schema, source).main_numbers)[:, 0].astype(np.float64)
    present = np.flatnonzero(~np.isnan(numbers))
    if not len(present):
        raise ValueError(f"{subject} has no value that the model knows.")
    rows = present[_representatives(numbers[present], max_values, bool(schema.codes))]
    return np.asarray(column)[rows], rows


def _representatives(numbers: Floats, max_values: int, are_codes: bool) -> Indices:
    """The first position of each chosen value, in rising order of the values."""
    distinct, first, counts = np.unique(numbers, return_index=True, return_counts=True)
    if len(distinct) <= max_values:
        return first
    if are_codes:
        return first[np.sort(np.argsort(-counts, kind="stable")[:max_values])]
    levels = (np.arange(max_values) + 0.5) / max_values
    return first[np.unique(np.searchsorted(counts.cumsum(), levels * len(numbers)))]
