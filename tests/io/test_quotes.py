"""Quotes in TSV and in Weka's CSV."""

import numpy as np
import pandas as pd
import pytest

from committee import DecisionTreeRegressor
from committee.io import delimited

STRAYS = ['"Great', "bad", '"Fine" he said', '12"', 'a "b" c', '"open again', "ok"]


@pytest.mark.parametrize("columns", ["text y", "y text", "y text z"])
@pytest.mark.parametrize("ending", ["", "\nSource: made up\n"])
def test_a_stray_quote_in_tsv_is_text(read_noting, columns, ending):
    frame = pd.DataFrame({"text": STRAYS, "y": range(7), "z": 1})[columns.split()]
    rows = [frame.columns, *frame.astype(str).to_numpy()]
    table, _ = read_noting("\n".join(map("\t".join, rows)) + ending, "y", name="t.tsv")
    assert table["text"].tolist() == STRAYS


def test_quotes_that_would_join_rows_are_named(read_noting):
    table, notes = read_noting('t\ty\n"Great\t1\nbad\t0\n12"\t0\n', name="t.tsv")
    assert table["t"].tolist() == ['"Great', "bad", '12"']
    assert "join whole rows" in notes


@pytest.mark.parametrize("size", [1, 17, 5000])
def test_tsv_that_pandas_quoted_is_read_back(read_noting, monkeypatch, size):
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 10)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", size)
    rng = np.random.default_rng(size)
    strings = ["plain", "two\nlines", "a\n\nb", "a\tb", 'say\n"hi"', *STRAYS]
    frame = pd.DataFrame({"a": rng.choice(strings, 200), "n": range(200)})
    frame["b"] = rng.choice(strings, 200)
    table, _ = read_noting(frame.to_csv(index=False, sep="\t"), "n", name="t.tsv")
    assert table.to_dict() == frame.to_dict()


def test_wekas_quotes_and_escapes(read_noting):
    text = "'the job',y\n'no checking',a\n'a, b',b\n'it\\'s \\\"5\\%\\\"',a\nplain,b\n"
    table, _ = read_noting(text, "the job")
    assert table["the job"].tolist() == ["no checking", "a, b", 'it\'s "5%"', "plain"]


@pytest.mark.parametrize(
    "rows", [[["'90s", "a"], ["'80s'", "b"]], [["'t Hooft", "Jones'"], ["O'Neil", "b"]]]
)
def test_apostrophes_are_not_quotes(read_noting, rows):
    table, _ = read_noting("\n".join(map(",".join, [["x", "y"], *rows])))
    assert table.to_numpy().tolist() == rows


def test_a_model_that_knows_categories_with_their_quotes_still_gets_them(read_noting):
    X = pd.DataFrame({"job": ["'no job'", "clerk"]})
    model = DecisionTreeRegressor().fit(X, [0, 1])
    table, _ = read_noting(X.to_csv(index=False), like=model)
    assert table["job"].tolist() == X["job"].tolist()
