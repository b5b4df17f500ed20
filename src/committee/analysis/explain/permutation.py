"""The importance of a column, as the loss that shuffling it causes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.core.contracts import OutOfBagPredictor
from committee.core.metrics import LOSSES, choose_loss
from committee.core.parameters import check_choice, check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.data.types import Container, NumericMatrix, RandomStateLike, SparseMatrix, TableLike
from committee.engine.runtime.arrays import Floats, Indices

TablePredictor = Callable[[Table], Floats]


def permutation_importance(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    n_repeats: int = 5,
    *,
    loss: str | None = None,
    out_of_bag: bool | str = "auto",
    sample_weight: ArrayLike | None = None,
    random_state: RandomStateLike = 0,
) -> pd.DataFrame:
    """How much the loss rises when each column in turn is shuffled.

    Parameters
    ----------
    model : fitted ensemble
    X, y : rows and their targets
        Rows that the model has not seen or, for bagging and forests, its training rows in order.
    n_repeats : int, default=5
        The shuffles of each column.
    loss, sample_weight : as in `member_importance`
    out_of_bag : bool or "auto", default="auto"
        Predict each row only by the members that did not draw it. "auto" does so when it
        recognises the training rows.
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
    loss_function = LOSSES[choose_loss(loss, view.task, view.has_probabilities)]
    table = data.table
    names = table.schema.labels
    if not names:
        raise ValueError("This model reads documents or images, which have no columns to shuffle.")
    predict: TablePredictor = view.predict
    bags = _out_of_bag_predictor(view, data, out_of_bag)
    if bags is not None:
        predict = bags.predict
        data = data.take(bags.is_predicted)
    unshuffled_loss = loss_function(data.target, predict(table), data.weight)
    seeds = draw_seeds(random_state, n_repeats)
    orders = [np.random.default_rng(seed).permutation(table.n_rows) for seed in seeds]
    shuffled = _ShuffledTable(table)
    rises = np.zeros((len(names), n_repeats))
    for column, predictor in _column_predictors(
        view, table, predict, is_out_of_bag=bags is not None
    ):
        for repeat, order in enumerate(orders):
            shuffled.shuffle(column, order)
            shuffled_loss = loss_function(data.target, predictor(shuffled), data.weight)
            rises[column, repeat] = shuffled_loss - unshuffled_loss
    result = pd.DataFrame(
        {"importance": rises.mean(axis=1), "spread": rises.std(axis=1)},
        index=pd.Index(names, name="column"),
    )
    result.attrs["out_of_bag"] = bags is not None
    return result


def _out_of_bag_predictor(
    view: EnsembleView, data: Dataset, out_of_bag: bool | str
) -> OutOfBagPredictor | None:
    """The out-of-bag predictor, if one is wanted and it predicts any row that has weight."""
    if not out_of_bag:
        return None
    predictor = view.out_of_bag_predictor(data)
    if predictor is not None and data.weight_shares[predictor.is_predicted].any():
        return predictor
    if out_of_bag == "auto":
        return None
    raise ValueError(
        "out_of_bag=True needs bagging or a forest whose members left rows out, and its "
        "training rows in their order. Otherwise pass held-out rows."
    )


def _column_predictors(
    view: EnsembleView, table: Table, predict: TablePredictor, *, is_out_of_bag: bool
) -> Iterator[tuple[int, TablePredictor]]:
    """Each column that the model reads, with a way to predict when only that one has changed.

    In a weighted sum where under half of the trees split on the column, only those are run again.
    """
    trees = view.members.as_trees()
    if trees is None:
        yield from ((column, predict) for column in range(table.schema.n_columns))
        return
    is_used = np.zeros((table.schema.n_columns, len(trees)), bool)
    is_used[table.schema.sources[trees.feature], trees.tree_of_split] = True
    rule = None if is_out_of_bag else view.rule.as_weighted_sum()
    raw = np.empty(0) if rule is None else view.raw(table)
    for column in np.flatnonzero(is_used.any(axis=1)).tolist():
        affected = np.flatnonzero(is_used[column])
        if rule is not None and 2 * len(affected) < len(trees):
            yield column, _incremental_predictor(view, rule, table, raw, affected)
        else:
            yield column, predict


def _incremental_predictor(
    view: EnsembleView, rule: WeightedSum, table: Table, raw: Floats, affected: Indices
) -> TablePredictor:
    """Predict by the table's `raw` score, plus the change in the terms of the `affected` trees."""
    members = view.members.take(affected)
    rule = replace(rule, weights=rule.weights[affected], first_columns=rule.starts[affected])
    before = rule.raw(members, table, view.n_threads)

    def predict(shuffled: Table) -> Floats:
        after = rule.raw(members, shuffled, view.n_threads)
        return rule.apply_link(raw + (after - before))

    return predict


class _ShuffledTable(Table):
    """A table with one column in another order. Its numbers are copied once for all shuffles."""

    def __init__(self, original: Table) -> None:
        self._start(original.schema, original.n_rows)
        self._original = original
        self._buffer: NumericMatrix | None = None
        self._changed_column = 0  # The buffer may differ from the original only in this column.

    def shuffle(self, column: int, order: Indices) -> None:
        """Put this column in this order, and restore the column that was shuffled before."""
        self._column = column
        self._order = order
        self._source = None
        self._forget_features()

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        scores = self._original.scores(position, scorer)
        return scores[self._order] if position == self._column else scores

    def _read_source(self) -> Container:
        return _reorder_column(self._original.source, self._column, self._order)

    def _read_documents(self, position: int) -> Documents:
        documents = self._original.documents(position)
        return documents.take(self._order) if position == self._column else documents

    def _read_main_numbers(self) -> NumericMatrix:
        numbers = self._original.main_numbers
        if sparse.issparse(numbers):
            return Table(self.schema, self.source).numbers
        if self._buffer is None:
            self._buffer = numbers.copy(order="K")
        self._buffer[:, self._changed_column] = numbers[:, self._changed_column]
        self._buffer[:, self._column] = numbers[self._order, self._column]
        self._changed_column = self._column
        return self._buffer


def _reorder_column(X: Container, column: int, order: Indices) -> Container:
    """X with one column's values in another order, in the same kind of container."""
    if isinstance(X, np.ndarray):
        X = X.copy(order="K")
        X[:, column] = X[order, column]
        return X
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X.isetitem(column, X.iloc[:, column].array.take(order))
        return X
    if isinstance(X, SparseMatrix):
        return sparse.hstack([X[:, :column], X[:, [column]][order], X[:, column + 1 :]], X.format)
    # What remains is a polars frame.
    return X.with_columns(X.to_series(column).gather(order))
