import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from support.samples import fitted, unfitted
from support.tables import sample_table

import committee as c
from committee.reporting import findings
from committee.reporting.text import number

MARKUP = '<img src=x onerror="document.title=1">$x$</table>'
WITHOUT_CHARTS = [
    ("binary", "tree"),
    ("binary", "adaboost"),
    ("binary", "hard stack"),
    ("multiclass", "hard vote"),
    ("multiclass", "logitboost"),
    ("multiclass", "nested"),
    ("regression", "automatic"),
    ("regression", "adaboost"),
    ("regression", "boosting"),
    ("regression", "bagged linear"),
]


@pytest.fixture
def report_text(tmp_path, monkeypatch):
    """Writes a report and returns its text. Charts are plotted but not rendered, which is slow."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def write(model, X, y, **options):
        page = c.report(model, X, y, tmp_path / "page.html", **options).read_text("utf-8")
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())

    return write


@pytest.mark.parametrize(("task", "name"), WITHOUT_CHARTS)
def test_the_page_states_the_model_s_weighted_score(task, name, report_text):
    model, (X, y) = fitted(task, name), sample_table(task, 90, seed=1)
    weight = np.arange(90) % 3
    text = report_text(model, X, y, sample_weight=weight, max_rows=40)
    if task == "regression":
        rmse = root_mean_squared_error(y, model.predict(X), sample_weight=weight)
        assert f"RMSE {number(rmse)} " in text
    else:
        assert f"accuracy {model.score(X, y, weight):.1%} " in text
    assert "Scored on 60 rows" in text
    assert "a random 40 of the rows" in text
    assert "rise in" in text
    assert not re.search(r"\bnan\b|fitted on", text)


@pytest.mark.parametrize("label", ["ash", "elm"])
def test_explained_rows_add_up_towards_the_predicted_class(label, report_text):
    model, (X, y) = fitted("binary", "boosting"), sample_table("binary", seed=1)
    X, y = X[model.predict(X) == label], y[model.predict(X) == label]
    text = report_text(model, X, y)
    assert f"log loss {log_loss(y, model.predict_proba(X)):.3f} " in text
    cards = re.findall(r"row (\d+) It said (\w+) .*?add up to (\S+)\. .*?add up to (\S+)\. ", text)
    assert {predicted for _, predicted, *_ in cards} == {label}
    for row, _, by_columns, by_members in cards:
        expected = pytest.approx(abs(model.decision_function(X)[int(row)]), abs=0.01)
        assert float(by_columns) == float(by_members) == expected
    assert "kind = " in text
    assert "kind = " not in report_text(model, X, y, show_rows=False)


def test_voters_are_counted_by_the_label_that_they_predict(report_text):
    model, (X, y) = fitted("multiclass", "hard bagging"), sample_table("multiclass", 60, seed=1)
    row, predicted, count = re.search(
        r"closest call · row (\d+) It said (\w+) .*? (\d) members said \2", report_text(model, X, y)
    ).groups()
    assert sum(each.predict(X)[int(row)] == predicted for each in model) == int(count)


def test_training_rows_and_new_labels_are_pointed_out(report_text):
    X, y = sample_table("binary")
    assert "rows that the model was fitted on" in report_text(fitted("binary", "forest"), X, y)
    y[:7] = "yew"
    assert "7 row(s) have a label" in report_text(fitted("binary", "forest"), X, y)


def test_other_kinds_of_input(report_text):
    X, y = sample_table("regression", 60)
    numbers, both = sparse.csr_array(X[["a", "noise"]]), np.column_stack([y, -y])
    forest = c.RandomForestRegressor(3).fit(numbers, both)
    assert "means over the 2 targets" in report_text(forest, numbers, both)
    frame = pl.from_pandas(X)
    stack = unfitted("regression", "stack").set_params(passthrough=True).fit(X, y)
    assert "kind = " in report_text(stack, frame, pl.Series("price", y))
    assert "Scored on 1 row." in report_text(
        fitted("binary", "vote"), *sample_table("binary", 1, seed=1)
    )
    reader = make_pipeline(CountVectorizer(), MultinomialNB())
    texts, labels = ["good day", "bad day"] * 8, [1, 0] * 8
    vote = c.VotingClassifier([("one", reader), ("two", reader)]).fit(texts, labels)
    assert "accuracy 100.0%" in report_text(vote, texts, labels)


def test_a_failure_keeps_the_earlier_page(tmp_path, monkeypatch):
    (path := tmp_path / "page.html").write_text("earlier")
    monkeypatch.setattr(findings, "chart", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        c.report(fitted("binary", "forest"), *sample_table("binary", seed=1), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


# The page allows no script of its own, so another page frames it and measures.
MEASURE = """<iframe src="page.html" width="360"></iframe>
<iframe src="page.html" width="1200"></iframe>
<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    title: page.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    text: page.body.innerText,
  })))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_browser_text_stays_text_and_nothing_overflows(tmp_path):
    def marked(seed):
        X, y = sample_table("binary", 120, seed=seed)
        X = X.rename(columns={"a": MARKUP, "b": "w" * 150}).replace("v", MARKUP)
        return X, pd.Series(y, name=MARKUP).replace("elm", MARKUP)

    members = [(MARKUP, c.RandomForestClassifier(5)), ("tree", c.DecisionTreeClassifier())]
    vote = c.VotingClassifier(members, voting="soft").fit(*marked(0))
    c.report(vote, *marked(1), tmp_path / "page.html", title=f"</title>{MARKUP}", notes=[MARKUP])
    (tmp_path / "measure.html").write_text(MEASURE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    flags += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "measure.html").as_uri()]
    shown = subprocess.run(["chromium", *flags], capture_output=True, check=True, timeout=600)
    phone, desktop = json.loads(
        html.unescape(re.search("<body>(.*)</body>", shown.stdout.decode())[1])
    )
    for page in phone, desktop:
        assert page["title"] == f"</title>{MARKUP}"
        assert page["overflow"] == 0
        assert page["drawn"] == [True] * 4
        assert page["text"].count(MARKUP) > 10
