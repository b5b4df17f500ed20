import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestCentroid
from support.texts import processors, reviews, vocabulary

from committee.data.targets import Target
from committee.data.text import documents as documents_module
from committee.data.text import ridge, scorer, training
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.data.text.terms import TermCounts


def fit(texts, y, weight=None, units=None, n_threads=1):
    y = np.asarray(y)
    target = Target.of_numbers(y, True) if y.dtype.kind == "f" else Target.of_labels(y)
    return TextScorer.fit(Documents.of(texts), target, weight, units, n_threads)


def scores(model, texts):
    return model.transform(Documents.of(np.array(texts, object)))[:, : model.n_scores]


def assert_same(first, second):
    for field in fields(first):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name))


@pytest.fixture
def any_skill(monkeypatch):
    monkeypatch.setattr(scorer, "_has_skill", lambda *_: True)


VALUES = ["Good  tea", None, "good tea ", "BAD", " "]


@pytest.mark.parametrize(
    "column",
    [
        np.array(VALUES, object),
        pd.Series(VALUES),
        pd.Series(VALUES, dtype=object),
        pd.Series(VALUES, dtype="category"),
        pd.Series(VALUES, dtype="string[pyarrow]"),
        pl.Series(VALUES),
        pl.Series(VALUES, dtype=pl.Categorical),
    ],
)
def test_every_container_gives_the_same_documents(column):
    documents = Documents.of(column)
    assert documents.corpus.texts == ["good tea", "bad"]
    np.testing.assert_array_equal(documents.lengths, [8, np.nan, 8, 3, np.nan])


def test_values_that_are_not_strings_are_read_as_text():
    column = pd.Series([1, True, 2.0, [3], b"four", "a\0b", "a\0c", "\ud800"], dtype=object)
    texts = ["1", "true", "2", "[3]", "four", "a\0b", "a\0c", "?"]
    assert Documents.of(column).corpus.texts == texts


def test_a_pickle_of_some_rows_holds_only_their_texts():
    documents = Documents.of(np.array(["first", None, "second", "third"])).take(np.array([3, 1, 2]))
    loaded = pickle.loads(pickle.dumps(documents))
    assert loaded.corpus.texts == ["second", "third"]
    np.testing.assert_array_equal(loaded.lengths, documents.lengths)


def test_ridge_agrees_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", (1.0,))
    monkeypatch.setattr(ridge, "_relevance", lambda *_: np.float32(1))
    rng = np.random.default_rng(0)
    left = sparse.random_array((60, 40), density=0.1, rng=rng, dtype=np.float32, format="csr")
    right = sparse.random_array((40, 30), density=0.1, rng=rng, dtype=np.float32, format="csr")
    X, y, weight = (left @ right).toarray(), rng.normal(size=60), rng.uniform(0.5, 1.5, 60)
    folds = np.arange(60) % 3
    found = ridge.fit_ridge(ridge.Product(left, right), y, weight, folds)
    coefficients = []
    for fold in range(3):
        rows = folds != fold
        centred = y[rows] - np.average(y[rows], weights=weight[rows])
        model = Ridge(fit_intercept=False).fit(X[rows], centred, weight[rows])
        np.testing.assert_allclose(found.out_of_fold[~rows], model.predict(X[~rows]), atol=1e-4)
        coefficients.append(model.coef_)
    np.testing.assert_allclose(found.coefficients, np.mean(coefficients, axis=0), atol=1e-4)


SCRIPTS = {
    "Latin": (0x61, 26, 6, " "),
    "Cyrillic": (0x430, 32, 6, " "),
    "Arabic": (0x641, 10, 5, " "),
    "Devanagari with vowel signs": (0x92A, 34, 5, " "),
    "Chinese": (0x4E00, 200, 2, ""),
    "Thai": (0xE01, 46, 5, ""),
    "Hangul": (0xAC00, 500, 2, " "),
    "emoji": (0x1F400, 250, 1, ""),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_deciding_word_is_found_in_any_script(script):
    first, n_letters, word_length, separator = SCRIPTS[script]
    words = pd.unique(vocabulary(200, map(chr, range(first, first + n_letters)), word_length))
    texts, y = reviews(400, words=words, separator=separator)
    model = fit(texts[:300], y[:300])
    assert roc_auc_score(y[300:], scores(model, texts[300:])[:, 0]) > 0.99


@pytest.mark.usefixtures("any_skill")
def test_no_score_has_seen_its_own_target(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", (1.0,))
    texts, y = reviews(100)
    texts[1] = texts[0].upper()
    units = np.arange(100)
    units[2] = 1
    changed = np.where(np.arange(100) < 3, 1 - y, y)
    before, after = (scores(fit(texts, each, units=units), texts) for each in (y, changed))
    np.testing.assert_array_equal(before[:3], after[:3])
    assert (before != after).mean() > 0.5


def test_coin_flips_give_no_scorer():
    texts, _ = reviews(300)
    flips = np.random.default_rng(0).integers(2, size=(10, 300))
    assert sum(fit(texts, y) is not None for y in flips) <= 1


def test_groups_with_their_own_words_and_labels_give_no_scorer():
    groups = np.arange(600) // 6
    texts = reviews(600)[0] + " " + vocabulary(100, word_length=9)[groups].astype(object)
    y = np.random.default_rng(0).integers(2, size=100)[groups]
    assert fit(texts, y) is not None
    assert fit(texts, y, units=groups) is None


def test_labels_that_many_groups_share_are_spread_over_the_folds():
    labels, prices = processors(60)
    rows = np.append(0, np.tile(np.arange(1, 60), 5))
    groups = np.append(0, np.arange(5).repeat(59))
    found = scores(fit(labels[rows], prices[rows], units=groups), labels)
    assert np.corrcoef(found[:, 0], prices)[0, 1] > 0.85


def test_a_serial_number_does_not_tell_the_place_in_a_sorted_file():
    codes = np.array([f"{'AB'[number % 2]}-{number}" for number in range(2000)])
    assert np.ptp(Documents.of(codes).lengths) == 0
    assert fit(codes, np.arange(2000) // 1000) is None
    assert fit(codes, np.arange(2000) % 2) is not None


def test_scores_depend_on_the_text_alone(monkeypatch):
    texts, y = reviews(260, n_classes=3)
    model = fit(texts[:200], y[:200])
    texts = [*texts[190:], None, "never seen", "?"]
    together = scores(model, texts)
    assert np.isnan(together).any(axis=1).tolist() == [text is None for text in texts]
    np.testing.assert_array_equal(together, np.vstack([scores(model, [text]) for text in texts]))
    monkeypatch.setattr(documents_module, "MAX_COUNTED_CHARACTERS", 0)
    monkeypatch.setattr(documents_module, "_CHARACTERS_PER_BLOCK", 1000)
    np.testing.assert_array_equal(together, scores(model, texts))


def test_the_fit_depends_on_neither_threads_nor_other_rows():
    texts, y = reviews(300, n_classes=3)
    alone = fit(texts[:200], y[:200])
    assert_same(alone, fit(texts[:200], y[:200], n_threads=3))
    assert_same(alone, fit(texts, y, weight=1.0 * (np.arange(300) < 200)))
    shared = Documents.of(texts).take(np.arange(200)[::-1])
    assert_same(alone, TextScorer.fit(shared, Target.of_labels(y[:200][::-1])))


def test_fits_to_the_same_rows_share_one_scorer():
    texts, y = reviews(200)
    documents = Documents.of(texts)

    def fit_rows(n_rows, y=y):
        return TextScorer.fit(documents.take(slice(n_rows)), Target.of_labels(y[:n_rows]))

    with ThreadPoolExecutor(4) as pool:
        first, second, other, third = pool.map(fit_rows, [150, 150, 160, 150])
    assert first is second is third
    assert other is not first
    assert fit_rows(150, 1 - y) is not first


def test_the_scores_of_the_words_add_up_to_that_of_a_new_text():
    texts, y = reviews(201)
    model = fit(texts[:200], y[:200])
    text = f"{texts[200]}, {texts[0]} {texts[0]}"
    by_word = model.score_words(TermCounts.of([text]))
    np.testing.assert_allclose(by_word.sum(axis=0), scores(model, [text])[0], atol=1e-6)


def test_a_weight_acts_as_repeats():
    texts, y = reviews(200)
    counts = np.random.default_rng(0).integers(1, 4, 200)
    repeated = fit(texts.repeat(counts), y.repeat(counts))
    weighted = fit(texts, y, weight=counts * 1e-3)
    np.testing.assert_allclose(scores(weighted, texts), scores(repeated, texts), atol=1e-3)


def test_unseen_labels_are_scored_by_their_parts_despite_wild_targets():
    labels, prices = processors()
    y = np.exp(prices)
    y[0] = 1e30
    model = fit(labels[:90], np.column_stack([y, -y])[:90])
    found = scores(model, labels[90:])
    assert np.corrcoef(found[:, 0], prices[90:])[0, 1] > 0.9
    assert np.corrcoef(found[:, 1], prices[90:])[0, 1] < -0.9


def test_many_classes_share_a_bounded_number_of_scores():
    texts, y = reviews(1200, n_classes=60, n_filler=3)
    model = fit(texts[:1000], y[:1000])
    assert model.n_scores == training.MAX_SCORES
    centroids = NearestCentroid().fit(scores(model, texts[:1000]), y[:1000])
    assert centroids.score(scores(model, texts[1000:]), y[1000:]) > 0.9


def test_a_large_column_is_learned_from_a_sample(monkeypatch):
    monkeypatch.setattr(training, "_MAX_TEXTS", 200)
    texts, y = reviews(600)
    model = fit(texts, y)
    assert len(model.text_hashes) == 200
    assert roc_auc_score(y, scores(model, texts)[:, 0]) > 0.99


@pytest.mark.parametrize(
    "texts", [[None] * 8, ["same"] * 8, list("abcdefgh"), ["a b", "a c"] * 4, reviews(8)[0]]
)
def test_too_little_to_learn_from_gives_no_scorer(texts):
    assert fit(np.array(texts, object), np.arange(8) // 4) is None
    assert fit(np.array(texts, object), np.ones(8)) is None


def test_keywords_are_the_deciding_words():
    texts, y = reviews(300)
    model = fit(texts[:200], y[:200])
    assert model.feature_names == ("score", "keyword 0", "keyword 1")
    presence = model.transform(Documents.of(texts))[:, 1:]
    assert sorted(presence.T.tolist()) == sorted([y.tolist(), (1 - y).tolist()])


def test_every_word_of_a_small_vocabulary_is_a_keyword():
    tags = vocabulary(20)
    has_tag = np.random.default_rng(0).random((200, 20)) < 0.4
    texts = np.array([" ".join(tags[row]) for row in has_tag])
    presence = fit(texts, has_tag[:, 0]).transform(Documents.of(texts))[:, 1:]
    assert sorted(presence.T.tolist()) == sorted(has_tag.T.tolist())


def test_a_damaged_scorer_is_refused():
    model = fit(*reviews(100))
    for name in ("idf", "coefficients", "text_scores", "term_hashes"):
        with pytest.raises(ValueError, match="text scorer"):
            replace(model, **{name: getattr(model, name)[1:]})
    with pytest.raises(ValueError, match="not sorted"):
        replace(model, text_hashes=model.text_hashes[::-1])
