"""Which words of a text decided a prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from committee.analysis.explain.by_feature import feature_contributions
from committee.analysis.explain.contributions import Contributions, raw_output
from committee.core.parameters import check_number
from committee.core.shapley import Permutations
from committee.core.view import EnsembleView
from committee.data.encoders.base import SCORED_KINDS
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.data.text.terms import TermCounts
from committee.data.types import Container, NumericMatrix, RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices, ceil_div

REST = "[rest]"  # No word can be spelled so, since a bracket is a word of its own.
_MAX_BATCH_ROWS = 2**15


def word_contributions(
    model: BaseEstimator,
    X: TableLike,
    background: TableLike | None = None,
    *,
    column: str | int | None = None,
    n_samples: int = 16,
    random_state: RandomStateLike = 0,
) -> pd.DataFrame:
    """Split a text column's SHAP value among the words of each row.

    A word's value is an estimate of its Shapley value: how far it moves the model's output, from
    that for a typical training text, while the row's other columns stay as they are.

    Parameters
    ----------
    model : fitted ensemble
    X : rows to explain
    background : rows, optional
        As in `feature_contributions`, which gives the SHAP value that is split.
    column : str or int, optional
        The name or position of a column of the kind "text" or "label". It is needed if there are
        several.
    n_samples : int, default=16
        The random orders of a row's words, each also run backwards. The model predicts once for
        each word of each order.
    random_state : int or None, default=0

    Returns
    -------
    pandas.DataFrame
        It has the columns "row" (a position in X), "word" and "value", with each row's strongest
        words first. Several outputs give a column each in place of "value". The units are those of
        `feature_contributions`. The last word of each row is "[rest]", which makes the row add up
        to the SHAP value. It holds the effect of the text's length or the label's category, of the
        words that the text lacks, and of interactions with other columns.

    Examples
    --------
    >>> from committee import RandomForestRegressor
    >>> reviews = [f"order {n} was {'late' if n % 4 else 'good'}" for n in range(100, 200)]
    >>> X = pd.DataFrame({"review": reviews})
    >>> stars = [1 if "late" in review else 5 for review in reviews]
    >>> model = RandomForestRegressor(random_state=0, column_kinds={"review": "text"}).fit(X, stars)
    >>> word_contributions(model, X[:1])["word"][0]
    'good'
    """
    check_number("n_samples", n_samples, 1, integer=True)
    view = EnsembleView.of(model)
    table = view.read(X)
    position = _text_position(table.schema, column)
    by_column = feature_contributions(model, X, background, random_state=random_state)
    totals = by_column.values[:, position].reshape(table.n_rows, -1)
    documents = table.documents(position)

    labels: list[tuple[int, str]] = []
    all_values = []
    for row in range(table.n_rows):
        values = np.zeros((0, totals.shape[1]))
        if documents.codes[row] >= 0:
            text = _Text(table.take([row]), position, documents.corpus.texts[documents.codes[row]])
            values = _shapley_values(view, text, n_samples, random_state)
            order = np.argsort(-np.abs(values).max(axis=1), kind="stable")
            labels += [(row, text.counts.words[word]) for word in order]
            values = values[order]
        labels.append((row, REST))
        all_values += [values, totals[row] - values.sum(axis=0)]

    names = by_column.output_names if totals.shape[1] > 1 else None
    by_word = pd.DataFrame(np.vstack(all_values), columns=names or ["value"])
    return pd.concat([pd.DataFrame(labels, columns=["row", "word"]), by_word], axis=1)


def _text_position(schema: Schema, column: str | int | None) -> int:
    positions = schema.positions_of(*SCORED_KINDS)
    if not positions:
        raise ValueError('This model has no column of the kind "text" or "label".')
    if column is None and len(positions) == 1:
        return positions[0]
    names = [schema.names[position] if schema.names else position for position in positions]
    for name, position in zip(names, positions, strict=True):
        if column in (name, position):
            return position
    raise ValueError(f"column must be one of the columns of text, {names}, not {column!r}.")


class _Text:
    """One row's text, and what each of its words adds to the features of any scorer.

    The models of a stack or a committee have a scorer for each fold.
    """

    def __init__(self, row: Table, position: int, text: str) -> None:
        self.row = row
        self.position = position
        self.counts = TermCounts.of([text])
        self._steps: dict[TextScorer, _Steps] = {}

    def steps(self, scorer: TextScorer) -> "_Steps":
        if scorer not in self._steps:
            features = self.row.scores(self.position, scorer)[0]
            self._steps[scorer] = _Steps.of(scorer, self.counts, features)
        return self._steps[scorer]


@dataclass(frozen=True, eq=False)
class _Steps:
    """The way from a training text's features to those of the explained text, word by word.

    Each word adds its own features. It also takes away its share of the training text's scores, so
    a word that the scorer ignores moves nothing.
    """

    added: Floats  # Words by features.
    shares: Floats
    training_scores: Floats  # They are sorted by their first score.

    @classmethod
    def of(cls, scorer: TextScorer, counts: TermCounts, features: Floats) -> "_Steps":
        scores = scorer.score_words(counts)
        sizes = np.abs(scores).sum(axis=1)
        shares = sizes / sizes.sum() if sizes.any() else sizes
        added = np.zeros((len(counts.words), scorer.n_features))
        # A training text has its out-of-fold scores, which differ a little from its words' sum.
        difference = features[: scorer.n_scores] - scores.sum(axis=0)
        added[:, : scorer.n_scores] = scores + shares[:, None] * difference
        words, keywords = scorer.find_keywords(counts)
        added[words, scorer.n_scores + keywords] = 1
        order = np.argsort(scorer.text_scores[:, 0], kind="stable")
        return cls(added, shares, scorer.text_scores[order].astype(np.float64))

    def features(self, orders: Indices, quantiles: Floats) -> Floats:
        """The features after 0, 1, 2... words of each order, which starts at its own quantile."""
        n_texts, n_scores = self.training_scores.shape
        start = self.training_scores[(quantiles * n_texts).astype(np.intp), None]
        steps = self.added[orders]
        steps[:, :, :n_scores] -= self.shares[orders, None] * start
        features = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        features[:, :, :n_scores] += start
        return features.reshape(-1, features.shape[2])


class _PartialTexts(Table):
    """Copies of a row, whose text has the first 0, 1, 2... words of each order."""

    def __init__(self, text: _Text, orders: Indices, quantiles: Floats) -> None:
        self._start(text.row.schema, len(orders) * (orders.shape[1] + 1))
        self._text = text
        self._orders = orders
        self._quantiles = quantiles
        self._copies = text.row.take(np.zeros(self.n_rows, np.intp))

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        if position == self._text.position:
            return self._text.steps(scorer).features(self._orders, self._quantiles)
        return self._text.row.scores(position, scorer).repeat(self.n_rows, axis=0)

    def _read_source(self) -> Container:
        return self._copies.source

    def _read_main_numbers(self) -> NumericMatrix:
        return self._copies.main_numbers

    def _read_documents(self, position: int) -> Documents:
        return self._copies.documents(position)


def _shapley_values(
    view: EnsembleView, text: _Text, n_samples: int, random_state: RandomStateLike
) -> Floats:
    """Words by outputs, on the scale of `Contributions`."""
    n_words = len(text.counts.words)
    permutations = Permutations.drawn(n_words, n_samples, random_state)
    orders = permutations.orders
    quantiles = np.repeat((np.arange(n_samples) + 0.5) / n_samples, 2)
    n_batches = min(ceil_div(len(permutations), _MAX_BATCH_ROWS), len(orders))
    outputs = [
        raw_output(view, _PartialTexts(text, orders[batch], quantiles[batch]))
        for batch in np.array_split(np.arange(len(orders)), n_batches)
    ]
    values, base = permutations.attribute(np.vstack(outputs)[None])
    scaled = Contributions.of(view, values, base, text.counts.words, is_exact=False, data=values)
    return scaled.values.reshape(n_words, -1)
