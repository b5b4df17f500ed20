"""A table gives the same model from Python and from the command line, whatever its format."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support.texts import reviews, vocabulary

import committee
from committee.cli import main

N_TRAINING_ROWS = 150


def _dates(rng, n_rows):
    return pd.Series(
        pd.Timestamp(2019, 1, 1) + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    )


def _seconds(rng, n_rows, limit):
    return pd.Series(pd.to_timedelta(rng.integers(limit, size=n_rows), "s"))


def _numerals(rng, n_rows, pattern, scale=100):
    return [pattern.format(value) for value in rng.uniform(1, scale, n_rows)]


COLUMNS = {
    "real": lambda rng, n: rng.normal(size=n).round(3),
    "whole": lambda rng, n: rng.integers(50, size=n),
    "marked": lambda rng, n: np.where(rng.random(n) < 0.1, "?", _numerals(rng, n, "{:.1f}")),
    "power": lambda rng, n: _numerals(rng, n, "{:.1f} bhp"),
    "fee": lambda rng, n: _numerals(rng, n, "${:,.2f}", 9000),
    "share": lambda rng, n: _numerals(rng, n, "{:.0f}%"),
    "views": lambda rng, n: np.char.add(_numerals(rng, n, "{:.1f}"), rng.choice(["K", "M"], n)),
    "region": lambda rng, n: rng.choice(["North", "north", "NORTH", "South", "south", "East"], n),
    "paid": lambda rng, n: pd.Series(rng.random(n) < 0.5, dtype="boolean"),
    "order_date": lambda rng, n: _dates(rng, n).dt.strftime("%Y%m%d").astype(int),
    "day": _dates,
    "written_day": lambda rng, n: _dates(rng, n).dt.strftime("%d/%m/%y"),
    "month": lambda rng, n: _dates(rng, n).dt.strftime("%B %Y"),
    "moment": lambda rng, n: _dates(rng, n) + _seconds(rng, n, 86_400),
    "clock": lambda rng, n: (_dates(rng, n) + _seconds(rng, n, 86_400)).dt.strftime("%H:%M"),
    "wait": lambda rng, n: _seconds(rng, n, 400_000),
    "review": lambda rng, n: reviews(n, rng.integers(100))[0],
}


def generated(seed, names, n_rows=200):
    """Each column moves the target, and about half of them lack some values."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: COLUMNS[name](rng, n_rows) for name in names})
    y = (table.rank(pct=True) @ rng.uniform(1, 2, len(names))).round(3)
    for name in names:
        if rng.random() < 0.5:
            table[name] = table[name].mask(rng.random(n_rows) < 0.08)
    return table.assign(y=y)


def _with_durations_as_text(table):
    names = table.select_dtypes("timedelta").columns
    return table.assign(**{name: table[name].map(str, "ignore") for name in names})


# ARFF declares every column's type, so its strings are never numbers or dates.
ARFF_TYPES = {
    **dict.fromkeys(["real", "whole", "y"], "numeric"),
    **dict.fromkeys(["day", "moment"], "date 'yyyy-MM-dd HH:mm:ss'"),
    "region": "{East, NORTH, North, South, north, south}",
    "review": "string",
}


def _write_arff(table, path):
    lines = ["@relation generated"]
    lines += [f"@attribute {name} {ARFF_TYPES[name]}" for name in table]
    lines.append("@data")
    for row in table.itertuples(index=False):
        lines.append(",".join("?" if pd.isna(value) else f"'{value}'" for value in row))
    path.write_text("\n".join(lines))


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "xlsx": lambda table, path: _with_durations_as_text(table).to_excel(path, index=False),
    "jsonl": lambda table, path: _with_durations_as_text(table).to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "arff": _write_arff,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, code=0):
        status, printed = main(line.split()), capsys.readouterr()
        assert status == code, printed.err
        return json.loads(printed.out) if line.endswith("--json") else printed

    return command


def predicted_from(run, model, file):
    run(f"predict {model} {file} --output out.parquet")
    return pd.read_parquet("out.parquet")["prediction"]


def forest(**parameters):
    return committee.RandomForestRegressor(5, random_state=0, **parameters)


FIT = "--target y --method forest --set n_estimators=5 --folds 2 --output m"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("suffix", WRITERS)
def test_python_and_the_command_line_give_the_same_predictions(run, tmp_path, suffix, seed):
    names = [name for name in COLUMNS if suffix != "arff" or name in ARFF_TYPES]
    names = np.random.default_rng(seed).permutation(names).tolist()
    table = generated([seed, list(WRITERS).index(suffix)], names)
    train, new = table[:N_TRAINING_ROWS], table[N_TRAINING_ROWS:]
    WRITERS[suffix](train, tmp_path / f"train.{suffix}")
    WRITERS[suffix](new, tmp_path / f"new.{suffix}")
    model = forest().fit(train[names], train["y"])
    expected = model.predict(new[names])

    columns = run(f"fit train.{suffix} {FIT} --json")["columns"]
    assert {each["column"]: each["kind"] for each in columns[:-1]} == model.column_kinds_
    assert committee.load("m").column_kinds_ == model.column_kinds_
    np.testing.assert_array_equal(predicted_from(run, "m", f"new.{suffix}"), expected)
    committee.save(model, "from_python")
    np.testing.assert_array_equal(predicted_from(run, "from_python", f"new.{suffix}"), expected)


def test_a_frame_from_read_csv_gives_the_model_of_its_file(run):
    generated(0, list(COLUMNS)).to_csv("train.csv", index=False)
    table = pd.read_csv("train.csv")
    X = table.drop(columns="y")
    run(f"fit train.csv {FIT}")
    expected = forest().fit(X, table["y"]).predict(X)
    np.testing.assert_array_equal(predicted_from(run, "m", "train.csv"), expected)
    np.testing.assert_array_equal(committee.load("m").predict(X), expected)


def test_two_digit_years_follow_the_typed_dates_of_training():
    X = pd.DataFrame({"born": pd.to_datetime(["1940-05-19", "1959-05-19", "1990-05-19"])})
    model = committee.DecisionTreeRegressor().fit(X, [0, 1, 2])
    assert model.predict({"born": "19 May 59"}).tolist() == [1]


def test_no_training_text_is_saved(run):
    table = generated(0, ["review", "real"])
    table.to_csv("train.csv", index=False)
    run(f"fit train.csv {FIT}")
    model = committee.load("m")
    assert model.column_kinds_["review"] == "text"
    assert all(column.levels is None for column in model.file_schema.columns)


def test_kinds_reach_the_reader_and_the_estimator(run):
    rng = np.random.default_rng(0)
    table = generated(0, ["region", "real"])
    table["shop"] = rng.integers(1, 9, len(table))
    table["doors"] = rng.choice(["2", "4", "many"], len(table))
    table["padded"] = rng.choice(["007", "012", "130"], len(table))
    table["since"] = rng.choice([20210305, 20220611], len(table))
    table.to_csv("train.csv", index=False)
    kinds = {"shop": "category", "doors": "number", "padded": "number", "since": "date"}
    flags = " ".join(f"--kind {name}={kind}" for name, kind in kinds.items())
    result = run(f"fit train.csv {FIT} {flags} --kind region=exact-category --kind real=id --json")
    kinds["region"] = "exact category"
    assert {each["column"]: each["kind"] for each in result["columns"] if each["kind"]} == kinds
    model = committee.load("m")
    assert model.column_kinds_ == model.column_kinds == kinds
    assert set(model.schema_.levels[0]) == set(table["region"].dropna())
    assert run("predict m train.csv").out.startswith("real,prediction")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind real", "takes COLUMN=KIND"),
        ("--kind real=float", "The kinds are number, date"),
        ("--kind reel=number", "no column 'reel'"),
        ("--kind region=date", "'region' is to be read as dates, but holds none"),
        ("--kind y=category", "--task"),
        ("--kind real=text --ignore real", "cannot be both"),
    ],
)
def test_a_kind_that_cannot_hold_is_refused(run, flags, message):
    generated(0, ["region", "real"]).to_csv("train.csv", index=False)
    assert message in run(f"fit train.csv {FIT} {flags}", code=1).err


def test_explanations_show_the_files_columns_as_people_write_them(run):
    table = generated(3, ["day", "clock", "review"]).dropna()
    table.to_csv("train.csv", index=False)
    run(f"fit train.csv {FIT}")
    printed = run("explain m train.csv --row 1").out
    first = table.iloc[0]
    assert re.search(rf"\nday +{first['day']:%Y-%m-%d}  ", printed)
    assert re.search(rf"\nclock +{first['clock']}:00  ", printed)
    assert re.search(rf"\nreview +{first['review'][:40]}\.\.\.  ", printed)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_explanations_name_the_word_that_decided(run, n_classes):
    texts, y = reviews(150, n_classes=n_classes)
    pd.DataFrame({"review": texts, "y": y}).to_csv("train.csv", index=False)
    run("fit train.csv --target y --method boosting --set n_estimators=20 --folds 2 --output m")
    row = 1 + np.flatnonzero(y == 0)[0]
    result = run(f"explain m train.csv --row {row} --json")
    words = pd.DataFrame(result["words"]["review"])
    assert words["word"][0] == vocabulary(300 + n_classes)[0]
    assert words["contribution"][0] > 0
    assert words["contribution"].sum() == pytest.approx(
        result["columns"]["parts"][0]["contribution"]
    )
    assert "Words of 'review'" in run(f"explain m train.csv --row {row} --top 2").out


@pytest.mark.parametrize("command", ["predict m new.csv --output p.csv", "evaluate m new.csv"])
def test_an_empty_or_unseen_column_gets_one_note(run, command):
    table = generated(0, ["region", "real", "whole"]).dropna()
    table.to_csv("train.csv", index=False)
    table.assign(region="Mars", real=np.nan).to_csv("new.csv", index=False)
    run(f"fit train.csv {FIT}")
    empty, unseen = run(f"{command} --json")["notes"]
    assert empty.startswith("'real' is empty")
    assert unseen.startswith("'region' holds only categories unseen in training, such as 'Mars'")
    assert "Warning" not in run(command).err
