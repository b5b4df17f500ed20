"""Each script in examples/ runs on a few rows, prints its results and saves its figure."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from support.tables import sample_table

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {
    "additive_stumps": ("--rows 300 --rounds 40", r"boosted stumps: 1?\d\.\d%\n.*curves: \de-1\d"),
    "bagging": ("TABLE --members 3 --repeats 1 --rows 30", r"Out of bag: 3[5-8]\.\d%(?s:.*)trees "),
    "label_noise": ("--rows 100 --rounds 5 --repeats 1", r"\n30( +\d+\.\d){3}"),
    "letter_margins": ("TABLE --rounds 20", r"\n\d+ +\d+\.\d+ +0\.0+ "),
    "neural_committee": ("--members 3 --rows 60 --repeats 1", r"\n0\.5( +\d+\.\d){3}"),
    "overview": ("", r"One tree: 1\d\.\d%(?s:.*)SVM: \d\.\d%"),
    "resampling": ("--rows 200 --rounds 8 --repeats 1", r"resampling +8\.0 "),
    "stacking": ("TABLE --folds 2 --repeats 1", r"\ntrees( +\d+\.\d){4}"),
}


@pytest.mark.parametrize("name", SMALL)
def test_an_example_prints_its_results_and_saves_a_figure(name, tmp_path, monkeypatch, capsys):
    options, expected = SMALL[name]
    X, y = sample_table("multiclass", 120)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    X.assign(target=y).to_csv("trees.csv", index=False)
    monkeypatch.setattr(sys, "argv", [name, *options.replace("TABLE", "trees.csv").split()])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert re.search(expected, capsys.readouterr().out)
    assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")
