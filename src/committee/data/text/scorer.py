"""Turn each text into a few scores that predict the target, for trees to split on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.data.records import FieldsOnly
from committee.data.targets import Target
from committee.data.text.documents import Corpus, Documents, TextHashes
from committee.data.text.keywords import choose_keywords
from committee.data.text.ridge import Product, RidgeFit, fit_ridge
from committee.data.text.terms import TermCounts, TermHashes
from committee.data.text.training import TrainingTexts
from committee.engine.runtime.arrays import Floats, Floats32, Indices, Mask
from committee.engine.runtime.threads import map_in_order

Floats16 = NDArray[np.float16]

_MIN_TEXTS_PER_TERM = 2
_MAX_TERMS = 2**17
_MAX_COEFFICIENTS = 2**20
_MIN_T_STATISTIC = 3.0
_MIN_ROWS_PER_RECURRING_TEXT = 3


@dataclass(frozen=True, eq=False)
class TextScorer(FieldsOnly):
    """Ridge regression on the TF-IDF of hashed n-grams, with a score for each class or target.

    A training text always gets its out-of-fold score, and any other text gets the model's. So the
    scores depend on the text alone, and no row's score has seen that row's target.
    """

    term_hashes: TermHashes  # In rising order.
    idf: Floats16  # Each term's inverse document frequency, as a share of an unknown term's.
    coefficients: Floats16  # Terms by scores.
    text_hashes: TextHashes  # Those of the training texts, in rising order.
    text_scores: Floats32  # Training texts by scores.
    keyword_hashes: TermHashes  # In rising order.

    def __post_init__(self) -> None:
        _check_hashes("term", self.term_hashes, np.uint32)
        _check_hashes("text", self.text_hashes, np.uint64)
        _check_hashes("keyword", self.keyword_hashes, np.uint32)
        n_scores = self.coefficients.shape[-1] if self.coefficients.ndim else 0
        _check_values("idf", self.idf, self.term_hashes.shape)
        _check_values("coefficients", self.coefficients, (len(self.term_hashes), n_scores))
        _check_values("text_scores", self.text_scores, (len(self.text_hashes), n_scores))

    @classmethod
    def fit(
        cls,
        documents: Documents,
        target: Target,
        weight: Floats | None = None,
        units: Indices | None = None,
        n_threads: int = 1,
        *,
        keeps_recurring: bool = False,
    ) -> "TextScorer | None":
        """Learn from these rows, with each unit in one fold. None if the texts predict nothing.

        If it `keeps_recurring`, texts that recur are scored even then. That is for a column without
        category codes, where only their scores let a tree tell them apart.
        """
        texts = TrainingTexts.of(documents, target, weight, units)
        if texts is None:
            return None
        # The members of a fold all ask for this, and so get one scorer, which a file holds once.
        corpus = documents.corpus
        needs_skill = not keeps_recurring or texts.rows_per_text < _MIN_ROWS_PER_RECURRING_TEXT
        key = (texts.digest(), needs_skill)
        return corpus.scorers.get(key, lambda: cls._fit(corpus, texts, needs_skill, n_threads))

    @classmethod
    def _fit(
        cls, corpus: Corpus, texts: TrainingTexts, needs_skill: bool, n_threads: int
    ) -> "TextScorer | None":
        counts = corpus.term_counts(texts.positions)
        n_scores = texts.targets.shape[1]
        terms, idf = _choose_terms(counts, min(_MAX_TERMS, _MAX_COEFFICIENTS // n_scores))
        if len(terms) == 0:
            return None
        X = _tf_idf(counts, terms, idf).compacted()

        def fit_score(y: Floats) -> RidgeFit:
            return fit_ridge(X, y, texts.weight, texts.folds)

        fits = list(map_in_order(fit_score, texts.targets.T, n_threads))
        correlation = max(fit.correlation for fit in fits)
        if needs_skill and not _has_skill(correlation, len(texts.positions)):
            return None
        return cls(
            counts.hashes[terms],
            idf,
            np.column_stack([fit.coefficients for fit in fits]).astype(np.float16),
            corpus.hashes[texts.positions],
            np.column_stack([fit.out_of_fold for fit in fits]),
            choose_keywords(counts, texts),
        )

    @property
    def n_scores(self) -> int:
        return self.coefficients.shape[1]

    @property
    def n_features(self) -> int:
        """The scores come first. Then each keyword has a feature that is 1 if a text has it."""
        return self.n_scores + len(self.keyword_hashes)

    @property
    def feature_names(self) -> tuple[str, ...]:
        scores = [f"score {index}" for index in range(self.n_scores)]
        keywords = [f"keyword {index}" for index in range(len(self.keyword_hashes))]
        return (*(scores if self.n_scores > 1 else ["score"]), *keywords)

    def transform(self, documents: Documents) -> Floats:
        """The features of each row, which are NaN if its text is missing."""
        positions = documents.distinct
        features = np.zeros((len(positions) + 1, self.n_features))
        features[-1] = np.nan
        scores = features[:, : self.n_scores]
        is_known, found = _look_up(self.text_hashes, documents.corpus.hashes[positions])
        scores[np.flatnonzero(is_known)] = self.text_scores[found]
        to_read = positions if len(self.keyword_hashes) else positions[~is_known]
        for block, counts in documents.corpus.blocks(to_read):
            rows = positions.searchsorted(block)
            words, keywords = self.find_keywords(counts)
            has_word = counts.text_tokens[:, words].tocoo()
            features[rows[has_word.row], self.n_scores + keywords[has_word.col]] = 1
            unknown = np.flatnonzero(~is_known[rows])
            if len(unknown):
                text_tokens, token_scores = self._score_tokens(counts.take(unknown))
                scores[rows[unknown]] = text_tokens @ token_scores
        rows_by_code = np.full(len(documents.corpus.texts) + 1, -1)
        rows_by_code[positions] = np.arange(len(positions))
        return features[rows_by_code[documents.codes]]

    def score_words(self, counts: TermCounts) -> Floats:
        """What each word of one counted text adds to its scores. A pair gives half to each word."""
        text_tokens, token_scores = self._score_tokens(counts)
        added = text_tokens.toarray().T.astype(np.float64) * token_scores
        by_word, by_pair = np.split(added, [len(counts.words)])
        for words in counts.pairs.T:
            np.add.at(by_word, words, by_pair / 2)
        return by_word

    def _score_tokens(self, counts: TermCounts) -> tuple[sparse.csr_array, Floats32]:
        """Texts by tokens, and tokens by scores. Their product is the model's scores."""
        is_term, terms = _look_up(self.term_hashes, counts.hashes)
        X = _tf_idf(counts, np.flatnonzero(is_term), self.idf[terms])
        return X.left, X.right @ self.coefficients[terms].astype(np.float32)

    def find_keywords(self, counts: TermCounts) -> tuple[Indices, Indices]:
        """The positions of the keywords among the counted words, and among the keywords."""
        words = np.flatnonzero(np.isin(counts.word_hashes, self.keyword_hashes))
        return words, self.keyword_hashes.searchsorted(counts.word_hashes[words])


def _check_hashes(name: str, hashes: np.ndarray, dtype: type) -> None:
    if hashes.dtype != dtype or hashes.ndim != 1:
        raise ValueError(f"A text scorer's {name} hashes have the wrong type or shape.")
    if (hashes[1:] < hashes[:-1]).any():
        raise ValueError(f"A text scorer's {name} hashes are not sorted.")


def _check_values(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    is_shaped = values.dtype.kind == "f" and values.shape == shape and values.size > 0
    if not is_shaped or not np.isfinite(values).all():
        raise ValueError(f"A text scorer's {name} must be finite numbers of shape {shape}.")


def _look_up(known: np.ndarray, hashes: np.ndarray) -> tuple[Mask, Indices]:
    """Which hashes are among the sorted `known`, and the positions there of those that are."""
    positions = np.minimum(known.searchsorted(hashes), len(known) - 1)
    is_known = known[positions] == hashes
    return is_known, positions[is_known]


def _choose_terms(counts: TermCounts, max_terms: int) -> tuple[Indices, Floats16]:
    """The positions of the most frequent terms, and their inverse document frequencies."""
    n_texts, n_tokens = counts.text_tokens.shape
    token_counts = np.bincount(counts.text_tokens.indices, minlength=n_tokens)
    # A text counts once for each of its words that has the term, which spares forming the product.
    frequency = np.minimum(counts.token_terms.sign().T @ token_counts, n_texts)
    terms = np.flatnonzero(frequency >= _MIN_TEXTS_PER_TERM)
    if len(terms) > max_terms:
        terms = np.sort(terms[np.argsort(-frequency[terms], kind="stable")[:max_terms]])
    idf = (1 + np.log(n_texts / frequency[terms])) / (1 + np.log(n_texts))
    return terms, idf.astype(np.float16)


def _tf_idf(counts: TermCounts, terms: Indices, idf: Floats16) -> Product:
    """The matrix of texts by these terms.

    Each row is divided by the length that it would have if none of its words shared a term.
    """
    all_idf = np.ones(len(counts.hashes), np.float32)
    all_idf[terms] = idf
    token_squares = counts.token_terms.power(2) @ all_idf**2
    lengths = np.sqrt(counts.text_tokens.power(2) @ token_squares)
    token_terms = _scaled(counts.token_terms, all_idf[counts.token_terms.indices])[:, terms]
    text_tokens = _scaled(
        counts.text_tokens, np.repeat(1 / lengths, _row_sizes(counts.text_tokens))
    )
    return Product(text_tokens, token_terms)


def _row_sizes(matrix: sparse.csr_array) -> Indices:
    return np.diff(matrix.indptr)


def _scaled(matrix: sparse.csr_array, factors: Floats32) -> sparse.csr_array:
    """The matrix with each stored value multiplied by its factor."""
    return sparse.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), matrix.shape)


def _has_skill(correlation: float, n_texts: int) -> bool:
    """Whether the correlation is too high for chance, by Student's t."""
    noise = np.sqrt(max(1 - correlation**2, 0) / (n_texts - 2))
    return bool(correlation > _MIN_T_STATISTIC * noise)
