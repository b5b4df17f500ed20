"""A report on very many columns or classes does less, and says so."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from committee import BaggingClassifier, RandomForestClassifier, report
from committee.reporting import baselines, findings, page

X = np.random.default_rng(0).normal(size=(120, 6))
Y = np.arange(120) % 3


def test_only_trees_have_their_columns_ranked_on_a_wide_table(tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "_MAX_COLUMNS_TO_VARY", 5)
    monkeypatch.setattr(baselines, "_MAX_COEFFICIENTS", 5)
    model = BaggingClassifier(LogisticRegression(), 1, random_state=0).fit(X, Y)
    text = report(model, X, Y, tmp_path / "page.html").read_text("utf-8")
    assert "does not rank them" in text
    assert "Which columns matter" not in text
    assert "linear model" not in text


def test_many_members_and_classes_get_fewer_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "_MAX_COLUMNS_TO_VARY", 5)
    monkeypatch.setattr(page, "_MAX_ROUND_OUTPUTS", 2 * 3 * 40)
    monkeypatch.setattr(page, "_MIN_SAMPLED_ROWS", 10)
    model = RandomForestClassifier(2, random_state=0).fit(X, Y)
    text = report(model, X, Y, tmp_path / "page.html", show_rows=False).read_text("utf-8")
    assert "a random 40 of the rows" in text
    assert "Which columns matter" in text
