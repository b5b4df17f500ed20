"""The importance of a column, as the loss that shuffling it causes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.analysis.arguments import read_arguments
from committee.core.metrics import LOSSES, choose_loss
from committee.core.parameters import check_choice, check_number, draw_seeds
from committee.core.rules.links import LINKS
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView
from committee.data.containers import is_polars
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import FLAG_BITS

TablePredictor = Callable[[Table], Floats]


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    n_repeats: int = 5,
    *,
    loss: str | None = None,
    out_of_bag: bool | str = "auto",
    sample_weight: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """How much the loss rises when each column in turn is shuffled.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their answers
        Rows that the model has not seen or, for bagging and forests, its training rows in order.
    n_repeats : int, default=5
        The shuffles of each column.
    loss, sample_weight : as in `member_importance`
    out_of_bag : bool or "auto", default="auto"
        Predict each row only by the members that did not draw it. "auto" does so when it
        recognises the training rows by their answers.
    random_state : int or None, default=0

    Returns
    -------
    A frame with a row for each column: the mean rise, `importance`, and its `spread` between
    shuffles. `attrs["out_of_bag"]` tells how the rows were predicted.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from committee import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> found = permutation_importance(RandomForestRegressor(30, random_state=0).fit(X, y), X, y)
    >>> sorted(found["importance"].nlargest(2).index), found.attrs
    (['bmi', 's5'], {'out_of_bag': True})
    """
    check_number("n_repeats", n_repeats, 1, integer=True)
    check_choice("out_of_bag", out_of_bag, ("auto", True, False))
    view, data = read_arguments(model, X, y, sample_weight)
    measure = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]
    table = data.table
    names = table.schema.names or [f"x{column}" for column in range(table.schema.n_columns)]
    if not names:
        raise ValueError("This model reads documents or images, which have no columns to shuffle.")
    predict: TablePredictor = view.predict
    bagged = view.out_of_bag_predictor(data.target) if out_of_bag else None
    if bagged is not None and data.weight_shares[bagged.is_predicted].any():
        predict, data = bagged.predict, data.take(bagged.is_predicted)
    elif out_of_bag != "auto" and out_of_bag:
        raise ValueError(
            "out_of_bag=True needs bagging or a forest whose members left rows out, and its "
            "training rows in their order. Otherwise pass held-out rows."
        )
    else:
        bagged = None
    unshuffled = measure(data.target, predict(table), data.weight)
    rises = np.zeros((len(names), n_repeats))
    seeds, shuffled = draw_seeds(random_state, n_repeats), _Shuffled(table)
    orders = [np.random.default_rng(seed).permutation(table.n_rows) for seed in seeds]
    for column, own_predict in _predictors(view, table, predict, are_sums=bagged is None):
        for repeat, order in enumerate(orders):
            predicted = own_predict(shuffled.at(column, order))
            rises[column, repeat] = measure(data.target, predicted, data.weight) - unshuffled
    found = pd.DataFrame(
        {"importance": rises.mean(axis=1), "spread": rises.std(axis=1)},
        pd.Index(names, name="column"),
    )
    found.attrs["out_of_bag"] = bagged is not None
    return found


def _predictors(
    view: EnsembleView, table: Table, predict: TablePredictor, are_sums: bool
) -> Iterator[tuple[int, TablePredictor]]:
    """Each column that the model reads, with a way to predict when only that one has changed.

    Where a sum has few trees that read the column, the others are not asked again.
    """
    trees = view.members.as_trees()
    if trees is None:
        yield from ((column, predict) for column in range(table.schema.n_columns))
        return
    owners = np.arange(len(trees)).repeat(np.diff(trees.starts[:, 0]))
    reads = np.zeros((trees.n_columns, len(trees)), bool)
    reads[trees.splits["test"] >> FLAG_BITS, owners] = True
    rule = view.rule.as_weighted_sum() if are_sums else None
    whole = np.empty(0) if rule is None else view.raw(table)
    for column in np.flatnonzero(reads.any(axis=1)).tolist():
        readers = np.flatnonzero(reads[column])
        if rule is not None and 2 * len(readers) < len(trees):
            yield column, _by_change(view, rule, table, whole, readers)
        else:
            yield column, predict


def _by_change(
    view: EnsembleView, rule: WeightedSum, table: Table, whole: Floats, readers: Indices
) -> TablePredictor:
    """Predict by the raw score `whole`, plus the change in the terms of the trees in `readers`."""
    members = view.members.take(readers)
    rule = replace(rule, weights=rule.weights[readers], first_columns=rule.starts[readers])
    before = rule.raw(members, table, view.n_threads)
    return lambda now: LINKS[rule.link](whole + (rule.raw(members, now, view.n_threads) - before))


class _Shuffled(Table):
    """A table with one column in another order. Its numbers are copied once, not for each."""

    def __init__(self, whole: Table) -> None:
        self.schema, self.n_rows, self._whole = whole.schema, whole.n_rows, whole
        self._copy: Any = None
        self._changed = 0  # the column in which the copy may differ

    def at(self, column: int, order: NDArray[np.intp]) -> Self:
        self._column, self._order = column, order
        self._source = self._numbers = None
        return self

    @property
    def source(self) -> Any:
        if self._source is None:
            self._source = _shuffled(self._whole.source, self._column, self._order)
        return self._source

    def _encode(self) -> Any:
        numbers = self._whole.numbers
        if sparse.issparse(numbers):
            return Table(self.schema, self.source).numbers
        if self._copy is None:
            self._copy = numbers.copy(order="K")
        self._copy[:, self._changed] = numbers[:, self._changed]
        self._copy[:, self._column], self._changed = (
            numbers[self._order, self._column],
            self._column,
        )
        return self._copy


def _shuffled(X: Any, column: int, order: NDArray[np.intp]) -> Any:
    """X with one column's cells in another order, in the same kind of container."""
    if is_polars(X):
        return X.with_columns(X.to_series(column).gather(order))
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X.isetitem(column, X.iloc[:, column].array.take(order))
        return X
    if sparse.issparse(X):
        return sparse.hstack([X[:, :column], X[:, [column]][order], X[:, column + 1 :]], X.format)
    X = X.copy(order="K")
    X[:, column] = X[order, column]
    return X
