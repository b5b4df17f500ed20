"""`explain`, and `predict --interval`."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import committee
from committee.cli import main
from committee.io import delimited

FOREST = "--method forest --set n_estimators=30"
BOOSTING = "--method boosting --set n_estimators=20"
STACK = "--method stacking --member tree,linear --folds 2"
VALUES, LABELS = "--target fare --ignore kind", "--target kind --ignore fare"
NOISE = 4 * np.sqrt(0.9 * 0.1 * (1 / 600 + 1 / 1500))  # four standard errors of a coverage


def trips(n_rows, seed):
    rng = np.random.default_rng(seed)
    miles, zone = rng.exponential(2, n_rows).round(2), rng.choice(["north", "south"], n_rows)
    fare = np.abs(2 * miles + (zone == "south") + rng.normal(size=n_rows)).round(2)
    day = np.datetime64("2024-01-01") + rng.integers(300, size=n_rows)
    kind = np.where(fare + 3 * rng.normal(size=n_rows) > 4, "long", "short")
    return pd.DataFrame({"day": day, "miles": miles, "zone": zone, "fare": fare, "kind": kind})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, n_rows in [("train", 600), ("new", 1500), ("one", 1)]:
        trips(n_rows, n_rows).to_csv(f"{name}.csv", index=False)

    def command(line, code=0):
        status, printed = main(line.split()), capsys.readouterr()
        assert status == code, printed.err
        return printed

    return command


def table_of(printed):
    return pd.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize("target", [VALUES, LABELS])
@pytest.mark.parametrize("method", [FOREST, BOOSTING, STACK])
def test_members_and_columns_add_up_to_what_predict_writes(run, target, method):
    run(f"fit train.csv {target} {method} --output m")
    written = table_of(run("predict m new.csv"))
    for row in (written["prediction"].argmin(), written["prediction"].argmax()):
        found = json.loads(run(f"explain m new.csv --row {row + 1} --json").out)
        expected = written["prediction"][row]
        assert found["prediction"] == pytest.approx(expected)
        if target == LABELS:
            expected = written[f"probability_{expected}"][row]
            expected = np.log(expected / (1 - expected)) if method == BOOSTING else expected
        for section in (found["members"], found["columns"]):
            total = section["base"] + sum(each["contribution"] for each in section["parts"])
            assert total == pytest.approx(expected)
        values = {each["column"]: each["value"] for each in found["columns"]["parts"]}
        assert set(values) == {"day", "miles", "zone"}
        assert values["miles"] == trips(1500, 1500)["miles"][row]
        assert found["columns"]["is_exact"] == (method != STACK)


def test_an_explanation_as_text_and_its_refusals(run):
    run(f"fit train.csv {LABELS} {STACK} --calibrate --output m")
    alone = json.loads(run("explain m one.csv --json").out)
    total = alone["columns"]["base"] + sum(p["contribution"] for p in alone["columns"]["parts"])
    assert total == pytest.approx(alone["output"])
    assert "a row of missing values" in " ".join(alone["notes"])
    assert "has 1,500" in run("explain m new.csv --row 1501", code=1).err
    printed = run("explain m one.csv --background train.csv --top 2")
    assert "before calibration" in printed.err
    for text in ("linear", "Columns: estimated, against 128", "(1 more)", "(probability)"):
        assert text in printed.out


def test_a_row_is_found_in_any_block(run, monkeypatch):
    run(f"fit train.csv {VALUES} {STACK} --output m")
    whole = run("explain m new.csv --row 1234 --json").out
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 4000)
    assert run("explain m new.csv --row 1234 --json").out == whole


@pytest.mark.parametrize("options", [FOREST, f"{BOOSTING} --time day", f"{STACK} --group day"])
def test_intervals_cover_new_rows_within_their_bounds(run, options):
    run(f"fit train.csv {VALUES} {options} --output m")
    printed = run("predict m new.csv --interval 0.9")
    found, fare = table_of(printed), trips(1500, 1500)["fare"]
    assert fare.between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=NOISE)
    assert found["lower"].min() == 0
    assert "90% intervals covered" in printed.err
    bounded = table_of(run("predict m new.csv --interval 0.9 --lowest=-inf --highest 9"))
    assert bounded["lower"].min() < 0
    assert bounded["upper"].max() == 9


@pytest.mark.parametrize("options", [FOREST, f"{BOOSTING} --calibrate"])
def test_sets_cover_new_rows_and_hold_the_prediction(run, options):
    run(f"fit train.csv {LABELS} {options} --output m")
    summary = json.loads(run("predict m new.csv --interval 0.9 --output out.csv --json").out)
    found = pd.read_csv("out.csv")
    sets = found["prediction_set"].str.split("|")
    assert all(map(list.__contains__, sets, found["prediction"]))
    covered = np.mean(list(map(list.__contains__, sets, trips(1500, 1500)["kind"])))
    assert [covered, summary["coverage"]] == pytest.approx([0.9, 0.9], abs=NOISE)
    assert "predicts labels" in run("predict m new.csv --interval 0.9 --lowest 0", code=1).err


def test_intervals_that_cannot_be_given(run):
    run(f"fit train.csv {VALUES} {FOREST} --output m")
    assert "(0, 1)" in run("predict m new.csv --interval 90", code=1).err
    assert "needs 999 held-out rows" in run("predict m new.csv --interval 0.999", code=1).err
    assert "Add --interval" in run("predict m new.csv --lowest 0", code=1).err
    data = trips(50, 0)
    committee.save(committee.DecisionTreeRegressor().fit(data[["miles"]], data["fare"]), "own")
    assert "committee fit" in run("predict own new.csv --interval 0.9", code=1).err
    assert "miles" in run("explain own new.csv").out
