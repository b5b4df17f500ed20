"""Whole models on text: what they learn, what their held-out scores say, and what they store."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from support.estimators import build
from support.texts import processors, reviews, vocabulary

import committee
from committee.auto.candidate import Candidate, TableShape
from committee.auto.recipe import Recipe
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.text import scorer

N_ROWS = 900


def frame(texts):
    return pd.DataFrame({"review": texts})


def coin_flips(case):
    """Texts, labels that no other text or group predicts, and any groups."""
    rng = np.random.default_rng(1)
    texts = reviews(N_ROWS)[0]
    if case == "distinct":
        return frame(texts), rng.integers(2, size=N_ROWS), None
    units = np.arange(N_ROWS) // 3
    if case == "repeated":
        return frame(texts[units]), rng.integers(2, size=N_ROWS), None
    y = rng.integers(2, size=N_ROWS)[units]
    if case == "copies":
        return frame(texts[units]), y, None
    signatures = vocabulary(N_ROWS, word_length=9).astype(object)
    return frame(texts + " " + signatures[units]), y, units


@pytest.mark.parametrize("case", ["distinct", "repeated", "copies", "groups"])
class TestCoinFlips:
    @pytest.fixture(autouse=True)
    def keep_useless_scorers(self, monkeypatch):
        monkeypatch.setattr(scorer, "_has_skill", lambda *_: True)

    def test_out_of_bag(self, case):
        X, y, groups = coin_flips(case)
        forest = committee.RandomForestClassifier(30, oob_score=True, random_state=0)
        forest.fit(X, y, groups=groups)
        assert forest.schema_.scorers
        assert forest.oob_score_ == pytest.approx(0.5, abs=0.08)

    def test_early_stopping(self, case):
        X, y, groups = coin_flips(case)
        booster = committee.GradientBoostingClassifier(
            n_estimators=50, n_iter_no_change=5, validation_fraction=0.3, random_state=0
        )
        booster.fit(X, y, groups=groups)
        assert np.abs(booster.validation_score_).min() > np.log(2) - 0.03

    def test_committee(self, case):
        X, y, groups = coin_flips(case)
        model = build("CommitteeClassifier").fit(X, y, groups=groups)
        assert model.leaderboard_["log_loss"].min() > np.log(2) - 0.03


@pytest.mark.parametrize("name", ["StackingClassifier", "CommitteeClassifier"])
def test_each_scorer_is_stored_once_and_no_word_at_all(name, tmp_path):
    texts, y = reviews(300)
    model = build(name).fit(frame(texts[:200]), y[:200])
    assert model.score(frame(texts[200:]), y[200:]) > 0.97
    committee.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        objects = json.loads(archive.read("model.json"))["objects"]
        stored = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
        text_hashes = [
            archive.read(objects[each["state"]["text_hashes"]["ref"]]["array"])
            for each in objects
            if each.get("tag") == "text_scorer"
        ]
    assert len(set(text_hashes)) == len(text_hashes) > 0
    assert not [word for word in vocabulary() if word.encode() in stored]


def test_unseen_labels_are_predicted_from_their_parts():
    labels, prices = processors()
    rows = np.random.default_rng(0).integers(90, size=900)
    scores = {}
    for kind in None, "category":
        model = committee.GradientBoostingRegressor(column_kinds=kind and {"review": kind})
        model.fit(frame(labels[rows]), prices[rows])
        scores[model.column_kinds_["review"]] = r2_score(
            prices[90:], [model.predict(frame([label]))[0] for label in labels[90:]]
        )
    assert scores["label"] > 0.7
    assert scores["category"] < 0.1


def test_recurring_long_texts_are_told_apart_though_their_words_say_nothing():
    rng = np.random.default_rng(0)
    rows = rng.integers(40, size=1000)
    X, y = frame(reviews(40)[0][rows]), rng.normal(size=40)[rows]
    model = committee.RandomForestRegressor(10, random_state=0).fit(X[:800], y[:800])
    assert model.column_kinds_ == {"review": "text"}
    assert model.score(X[800:], y[800:]) > 0.95


def test_a_word_may_act_together_with_another_column():
    texts, has_word = reviews(800)
    sign = np.where(np.random.default_rng(0).random(800) < 0.75, 1, -1)
    X, y = frame(texts).assign(sign=sign), has_word * sign
    model = committee.GradientBoostingRegressor(random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.95


def test_the_cost_of_scoring_text_counts_against_a_time_budget():
    texts, y = reviews(2000, n_classes=10)
    X = frame(texts)
    data = Dataset(Table(Schema.of(X), X), Target.of_labels(y))
    shape = TableShape.of(data)
    free = Candidate("free", "free", None, "n", (1, 2), lambda *_: 0, 0, 2000, lambda *_: 0)
    seconds = 1.5 * shape.text_seconds(2000)
    recipe = Recipe.within(seconds, shape, free, seed=0)
    assert recipe.n_folds == 1
    assert shape.text_seconds(recipe.most_rows) <= seconds / 2
    assert Recipe.within(seconds, shape._replace(scorer_costs=()), free, seed=0).n_folds > 1


@pytest.mark.parametrize("name", ["StackingClassifier", "CommitteeClassifier"])
def test_the_scorers_of_members_keep_groups_whole(name):
    X, y, groups = coin_flips("groups")
    assert b"TextScorer" in pickle.dumps(build(name).fit(X, y))
    assert b"TextScorer" not in pickle.dumps(build(name).fit(X, y, groups=groups))
