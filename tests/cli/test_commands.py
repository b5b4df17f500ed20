import io
import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import committee
from committee.cli import main
from committee.cli.options import Method
from committee.io import delimited

FIT = "fit train.csv --target sold --ignore price"
SMALL = "--method forest --set n_estimators=10"


def houses(n_rows, seed):
    rng = np.random.default_rng(seed)
    area, soil = rng.normal(size=n_rows).round(3), rng.choice(["clay", "sand"], n_rows)
    price = area + 2 * (soil == "sand") + rng.normal(size=n_rows).round(2) / 2
    built = np.datetime64("2020-01-01") + rng.integers(900, size=n_rows)
    columns = {"id": [f"{n:05}" for n in range(n_rows)], "built": built, "area": area, "soil": soil}
    return pd.DataFrame(columns | {"price": price, "sold": np.where(price > 1, "yes", "no")})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses(200, 0).to_csv("train.csv", index=False)
    houses(80, 1).to_csv("new.csv", index=False)


@pytest.fixture
def run(capsys):
    def command(line, code=0):
        status, printed = main(line.split()), capsys.readouterr()
        assert status == code, printed.err
        return json.loads(printed.out) if line.endswith("--json") else printed

    return command


def scores_of(result):
    return {each["method"]: each for each in result["scores"]}


@pytest.mark.parametrize("method", sorted(set(get_args(Method)) - {"auto"}))
def test_every_method_learns_and_its_file_predicts(run, method):
    smaller = "forest__n_estimators" if method in ("voting", "stacking") else "n_estimators"
    options = f"--method {method} --set {smaller}=20 --folds 2 --output m"
    scores = scores_of(run(f"{FIT} {options} --json"))
    assert scores[method]["accuracy"] > 0.75 > scores["constant guess"]["accuracy"]
    assert ("member linear" in scores) == (method in ("voting", "stacking"))
    predicted = pd.read_csv(io.StringIO(run("predict m new.csv").out), dtype={"id": str})
    assert list(predicted) == ["id", "prediction", "probability_no", "probability_yes"]
    assert predicted["id"].tolist() == houses(80, 1)["id"].tolist()
    assert (predicted["prediction"] == houses(80, 1)["sold"]).mean() > 0.75


def test_the_saved_model_is_fitted_on_all_rows(run):
    run(f"fit train.csv --target price --ignore sold --ignore built {SMALL} --output m")
    run("predict m new.csv --output out.parquet")
    # The default parser of pandas 2 may be off in the last bit.
    train, new = (pd.read_csv(name, engine="pyarrow") for name in ("train.csv", "new.csv"))
    model = committee.RandomForestRegressor(n_estimators=10, random_state=0)
    expected = model.fit(train[["area", "soil"]], train["price"]).predict(new[["area", "soil"]])
    np.testing.assert_array_equal(pd.read_parquet("out.parquet")["prediction"], expected)


def test_scores_see_neither_their_rows_nor_their_groups(run):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"who": range(80), "x": rng.random(80), "y": rng.random(80)})
    people.to_csv("once.csv", index=False)
    people.loc[people.index.repeat(5)].to_csv("often.csv", index=False)

    def r2(options):
        return scores_of(run(f"fit {options} --target y {SMALL} --json"))["forest"]["r2"]

    assert r2("once.csv") < 0.1
    assert r2("often.csv --group who") < 0.1
    assert r2("often.csv") < 0.1  # Copies of a row stay in one fold, even with no groups.


def test_the_same_predictions_from_any_form_of_the_file_in_blocks_of_any_size(run, monkeypatch):
    run(f"{FIT} {SMALL} --output m")
    expected = run("predict m new.csv").out
    other = houses(80, 1).drop(columns="sold").iloc[:, ::-1].rename(columns=str.upper)
    other.to_csv("other.csv", sep=";", decimal=",", index=False, date_format="%d %b %Y")
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 500)
    assert run("predict m other.csv").out == expected


def test_evaluate_agrees_with_scikit_learn(run):
    run(f"{FIT} {SMALL} --calibrate --output m")
    result, y_true = run("evaluate m new.csv --json"), houses(80, 1)["sold"]
    model = committee.load("m")
    X = committee.read_table("new.csv", like=model)
    assert result["confusion"] == metrics.confusion_matrix(y_true, model.predict(X)).tolist()
    loss = metrics.log_loss(y_true, model.predict_proba(X))
    assert result["scores"]["log_loss"] == pytest.approx(loss)
    assert "flatter" in run("evaluate m train.csv").err
    houses(80, 1).assign(sold=["maybe"] * 79 + ["YES"]).to_csv("odd.csv", index=False)
    assert run("evaluate m odd.csv --json")["scores"]["accuracy"] <= 1 / 80


def test_compare_ranks_beside_baselines_and_names_a_leak(run):
    result = run("compare train.csv --target sold --method adaboost,boosting --time built --json")
    scores = scores_of(result)
    assert set(scores) == {"adaboost", "boosting", "linear", "tree", "constant"}
    assert [scores["constant"]["verdict"], result["scores"][0]["verdict"]] == ["worse", "best"]
    assert [note[:13] for note in result["notes"]] == ["'price' alone"]


def test_weights_from_a_column_or_an_arff_file(run):
    Path("w.csv").write_text("x,y,w\n" + "0,1.5,3\n0,5.5,1\n1,9,1\n" * 20)
    head = "@attribute x real\n@attribute y real\n@data\n"
    Path("w.arff").write_text(head + "0,1.5,{3}\n0,5.5\n1,9\n" * 20)
    for source in ("w.csv --weight w", "w.arff"):
        run(
            f"fit {source} --target y --method boosting --set n_estimators=200 --folds 2 --output m"
        )
        model = committee.load("m")
        assert model.predict(pd.DataFrame({"x": [0]})) == pytest.approx([2.5], abs=0.01)


def test_a_model_from_python_predicts(run):
    train, new = (houses(n, 0).assign(big=lambda t: t["area"] > 0) for n in (200, 9))
    columns = ["built", "soil", "big"]
    model = committee.RandomForestRegressor(n_estimators=5).fit(train[columns], train["price"])
    committee.save(model, "m")
    new.to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict m new.csv").out))["prediction"]
    np.testing.assert_allclose(predicted, model.predict(new[columns]))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["01", "02", "10"], SMALL),
        (["-1", "+1"], "--method voting --member tree,stump --set voting=hard"),
        (["0.0", "1.0"], f"{SMALL} --calibrate"),
        (["1.1", "1.10", "1.2"], f"{SMALL} --task classification"),
        (["2024-01", "2024-02"], f"{SMALL} --task classification"),
    ],
)
def test_labels_come_out_as_they_were_written(run, labels, options):
    table = pd.DataFrame({"x": list(range(len(labels))) * 20, "y": labels * 20})
    Path("odd.csv").write_text("x,y\n0,\n" + table.to_csv(index=False, header=False))
    assert run(f"fit odd.csv --target y {options} --output m --json")["classes"] == labels
    written = pd.read_csv(io.StringIO(run("predict m odd.csv --interval 0.8").out), dtype=str)[1:]
    assert written["prediction"].tolist() == written["prediction_set"].tolist() == labels * 20
    assert run("evaluate m odd.csv --json")["scores"]["accuracy"] == 1
    assert run("explain m odd.csv --row 3 --json")["prediction"] == labels[1]


def test_ids_are_copied_as_they_are(run):
    run(f"{FIT} --ignore id --missing 0 {SMALL} --output m")
    new = houses(3, 1).assign(id=["NA", "0", "007"], shelf=4e10 + np.arange(3))
    new.to_parquet("new.parquet")
    run("predict m new.parquet --id shelf --output out.jsonl")
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == ["NA", "0", "007"]
    assert [row["shelf"] for row in rows] == ["40000000000", "40000000001", "40000000002"]
    houses(1, 1).assign(soil="peat").to_csv("one.csv", index=False)
    assert run("predict m one.csv --id soil").out.splitlines()[1].startswith("peat,00000,")
    assert "no column 'shelf'" in run("predict m new.csv --id shelf", 1).err


def test_columns_may_be_listed_with_commas_or_hold_one(run):
    houses(60, 0).rename(columns={"price": "price, net"}).to_csv("train.csv", index=False)
    Path("train.csv").write_text(Path("train.csv").read_text().replace(", net", ",net"))
    found = run(
        f"fit train.csv --target sold --ignore price,net --ignore built,soil {SMALL} --json"
    )
    ignored = [each["column"] for each in found["columns"] if each["role"] == "ignored"]
    assert ignored == ["built", "soil", "price,net"]


def test_compare_weighs_the_rows_of_its_baselines_too(run):
    x, is_counted = np.arange(100) // 2, np.arange(100) % 2
    table = pd.DataFrame({"x": x, "y": np.where(is_counted, x, -x) + 0.5, "w": is_counted + 1e-9})
    table.to_csv("weighed.csv", index=False)
    found = run("compare weighed.csv --target y --weight w --keep x --method stump --json")
    assert scores_of(found)["linear"]["r2"] > 0.99


def test_a_fold_may_train_on_one_class(run):
    houses(20, 0).assign(sold=["yes"] + ["no"] * 19).to_csv("train.csv", index=False)
    found = run("compare train.csv --target sold --method logitboost --json")
    assert scores_of(found)["constant"]["accuracy"] == pytest.approx(0.95)


def test_rows_without_a_prediction_are_counted(run):
    run(f"{FIT} {SMALL} --output m")
    Path("empty_rows.csv").write_text("built,area,soil\n,,\n,1,\n,,\n")
    assert "2 row(s) are empty" in run("predict m empty_rows.csv").err


def test_a_combiner_is_chosen_by_name(run):
    options = "--method stacking --member stump,linear --folds 2 --set final_estimator=stump"
    run(f"{FIT} {options} --output m")
    assert isinstance(committee.load("m").final_estimator_, committee.DecisionStumpClassifier)


def test_a_target_of_mostly_single_rows_is_refused(run):
    houses(200, 0).assign(ticket=[f"T{n % 150}" for n in range(200)]).to_csv("train.csv")
    assert "looks like an id" in run("fit train.csv --target ticket", 1).err


def test_a_column_that_gives_a_rare_class_away_is_named(run):
    score, other = np.random.default_rng(0).random((2, 3000))
    pd.DataFrame({"score": score, "other": other, "y": score > 0.99}).to_csv("rare.csv")
    (note,) = run("fit rare.csv --target y --method boosting --set n_estimators=1 --json")["notes"]
    assert note.startswith("'score' alone")


def test_a_pruned_model_reads_files_and_has_no_stale_intervals(run):
    run(f"{FIT} {SMALL} --output m")
    model = committee.load("m")
    X, y = committee.read_table("new.csv", like=model), houses(80, 1)["sold"]
    committee.save(committee.analysis.prune(model, X, y, 100), "small")
    assert len(run("predict small new.csv").out.splitlines()) == 81
    assert "has none" in run("predict small new.csv --interval 0.9", 1).err


def test_an_unforeseen_error_gets_one_line(run, monkeypatch):
    monkeypatch.setattr("committee.cli.fit.prepare", lambda *_: [][0])
    assert run(FIT, 1).err.startswith("Error: IndexError")


def test_text_stays_text(run):
    labels = ["=1+1", "@x", "-2+3", "-1.5", "<=50K", "+", "\x1b[2Jgone", "a;=b"]
    table = pd.DataFrame({"\x1b[31mx": list(range(8)) * 20, "y": labels * 20})
    table.to_csv("odd.csv", index=False)
    shown = run(f"fit odd.csv --target y {SMALL} --output m"), run("evaluate m odd.csv")
    assert "\x1b" not in "".join(text for both in shown for text in both)
    written = run("predict m odd.csv").out
    predicted = pd.read_csv(io.StringIO(written))["prediction"][:8]
    assert predicted.tolist() == ["'=1+1", "'@x", "'-2+3", *labels[3:]]
    assert '"a;=b"' in written


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        ("fit absent.csv --target y", 1, "absent.csv"),
        ("fit train.csv", 2, "--target"),
        ("fit train.csv --target sole", 1, "Did you mean 'sold'"),
        ("fit train.csv --target id", 1, "looks like an id"),
        ("fit train.csv --target built", 1, "dates"),
        ("fit train.csv --target price --method logitboost", 1, "only classifies"),
        (f"{FIT} --method magic", 2, "magic"),
        (f"{FIT} --colour", 2, "--colour"),
        (f"{FIT} --ignore sold", 1, "both target and ignored"),
        (f"{FIT} --task regression", 1, "holds text"),
        (f"{FIT} --weight area", 1, "0 or more"),
        (f"{FIT} --time soil", 1, "dates or numbers"),
        (f"{FIT} --method forest --set max_dept=3", 1, "max_depth"),
        (f"{FIT} --set forest__max_depth=3", 1, "names none of auto"),
        (f"{FIT} --method boosting --set learning_rate=fast --json --seed 1", 1, "learning_rate"),
        (f"{FIT} --method forest --time-budget 5", 1, "only to --method auto"),
        (f"{FIT} --json --time-budget 0", 1, "time_budget"),
        (f"{FIT} --member linear", 1, "--member applies only"),
        (f"{FIT} --encoding klingon", 1, "klingon"),
        (f"{FIT} --output ./train.csv", 1, "overwrite an input"),
        (f"{FIT} --output nowhere/m", 1, "Cannot write"),
        ("predict train.csv new.csv", 1, "not a committee model"),
    ],
)
def test_a_mistake_gets_one_line(run, line, code, expected):
    printed = run(line, code)
    assert printed.out == ""
    assert len(printed.err.splitlines()) == 1
    assert expected in printed.err


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("io.reader.MAX_ROWS", 199),
        ("io.header.MAX_COLUMNS", 5),
        ("data.encoders.choice.MAX_CATEGORIES", 1),
        ("cli.targets.MAX_CLASSES", 1),
    ],
)
def test_limits_are_refused_before_training(run, monkeypatch, limit, value):
    monkeypatch.setattr(f"committee.{limit}", value)
    printed = run(FIT, 1)
    assert f"the limit is {value}." in printed.err
    assert printed.out == ""


def test_a_failed_prediction_leaves_the_earlier_output(run):
    run(f"{FIT} {SMALL} --output m")
    Path("out.csv").write_text("earlier")
    houses(5, 0).drop(columns=["soil", "area"]).to_csv("few.csv", index=False)
    assert "'area', 'soil'" in run("predict m few.csv --output out.csv", 1).err
    assert Path("out.csv").read_text() == "earlier"


def test_demo_shows_ensembles_beating_one_tree(run):
    scores = scores_of(run("demo --json"))
    assert all(scores[name]["auc"] > scores["tree"]["auc"] for name in scores if name != "tree")
    assert set(scores) == {"tree", "bagging", "boosting", "stacking"}


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    assert run(f"{FIT} {SMALL}").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "of 16" in run(f"{FIT} {SMALL} --output m").err
    assert committee.load("m").n_features_in_ == 3


@pytest.mark.parametrize("options", ["--calibrate", "--time built", "--group built"])
def test_by_default_one_fit_of_a_committee_gives_the_score_and_the_model(run, monkeypatch, options):
    fits, fit = [], committee.CommitteeClassifier._read
    monkeypatch.setattr(
        committee.CommitteeClassifier, "_read", lambda *a: fits.append(1) or fit(*a)
    )
    result = run(f"{FIT} {options} --folds 3 --time-budget 0.5 --output m --json")
    scores = scores_of(result)
    assert (len(fits), result["method"]) == (1, "auto")
    assert scores["auto"]["accuracy"] > 0.75 > scores["constant guess"]["accuracy"]
    assert sum(each["weight"] for each in result["members"]) == pytest.approx(1)
    assert run("evaluate m new.csv --json")["scores"]["accuracy"] > 0.75


def test_ctrl_c_keeps_the_best_committee_so_far(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("committee.auto.schedule.mean_weights", interrupt)
    assert "best committee so far" in run("fit train.csv --target price --output m").err
    assert committee.load("m").recipe_["stages"] == {"boosting": 1}


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("committee.cli.fit.fit_dataset", interrupt)
    assert run(f"{FIT} --output m", 130).err == ""
    assert not Path("m").exists()


def test_a_closed_pipe_ends_quietly(run):
    run(f"{FIT} {SMALL} --output m")
    houses(20_000, 2).to_csv("many.csv", index=False)
    command = [sys.executable, "-m", "committee", "predict", "m", "many.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"id,prediction")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "committee", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "pandas", "pyarrow", "sklearn"}


def test_na_is_a_class_among_codes_and_is_asked_about_among_words(run):
    def write(labels):
        table = pd.DataFrame({"x": np.arange(60) % 3, "y": labels * 20})
        table.to_csv("labels.csv", index=False)

    fit = f"fit labels.csv --target y {SMALL} --folds 2"
    write(["EU", "NA", "AS"])
    assert run(f"{fit} --json")["classes"] == ["AS", "EU", "NA"]
    assert run(f"{fit} --missing NA --json")["classes"] == ["AS", "EU"]
    write(["yes", "NA", "no"])
    assert "--not-missing NA" in run(fit, code=1).err
    assert run(f"{fit} --missing NA --json")["rows"] == 40
    assert run(f"{fit} --not-missing NA --json")["rows"] == 60
