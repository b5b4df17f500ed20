import json
import re

import numpy as np
import pytest
from support.tables import sample_table

from committee import DecisionTreeClassifier, save
from committee.cli import main
from committee.reporting.text import number


@pytest.mark.parametrize(
    ("task", "options"), [("binary", "--calibrate"), ("multiclass", ""), ("regression", "")]
)
def test_the_page_agrees_with_evaluate(task, options, tmp_path, monkeypatch, capsys):
    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    for seed, name in enumerate(["train.csv", "new.csv"]):
        X, y = sample_table(task, 100, seed=seed)
        X = X.assign(label=y)
        if task == "multiclass":  # numbered classes, one missing and one new in the new file
            X["label"] = X["label"].map({"ash": "1", "elm": "2", "oak": "3"})
            X.loc[: 2 * seed - 1, "label"] = [None, "other"][: 2 * seed]
        X.to_csv(name, index=False)
    run(f"fit train.csv --target label --method forest --set n_estimators=5 --output m {options}")
    scores = run("evaluate m new.csv")
    assert run("report m new.csv --output page.html")["rows"] == scores["rows"]
    loss = next(iter(scores["scores"].values()))
    assert f"<b>{number(loss, 0 if task == 'regression' else 0.1)}</b>" in (
        tmp_path / "page.html"
    ).read_text("utf-8")
    assert main(["report", "m", "new.csv", "--output", "new.csv"]) != 0
    assert "overwrite an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "options"), [("01 02 03", ""), ("EU NA AS", "--not-missing NA")]
)
def test_labels_stay_as_they_were_written(labels, options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    X, y = sample_table("multiclass", 100)
    spelled = dict(zip(["ash", "elm", "oak"], labels.split(), strict=True))
    X.assign(label=[*map(spelled.get, y)]).to_csv("train.csv", index=False)
    fit = f"fit train.csv --target label --method forest --set n_estimators=5 --output m {options}"
    assert main(fit.split()) == 0
    capsys.readouterr()
    assert main(["report", "m", "train.csv", "--output", "page.html", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 100
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(f"<bdi>{label}</bdi>" in page for label in labels.split())
    assert set(re.findall(r"(?:said|was) (?:<b><bdi>)?(\d+|[A-Z]+)\b", page)) <= {*labels.split()}


def test_a_class_called_na_is_not_missing_when_a_model_is_scored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = sample_table("binary", 100)
    y = np.where(y == "elm", "NA", "EU")
    save(DecisionTreeClassifier().fit(X, y), "m")
    X.assign(region=y).to_csv("rows.csv", index=False)
    assert main(["evaluate", "m", "rows.csv", "--target", "region", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 100
