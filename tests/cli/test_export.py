import json

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from support.serving import serve

import committee
from committee.cli import main
from committee.interop.onnx.calendar import calendar_tensors
from committee.interop.onnx.graph import apply, write
from committee.io.date_parts import DATE_PARTS

FEW = "--set n_estimators=5"
FEW_EACH = "--set forest__n_estimators=5 --set boosting__n_estimators=5"
METHODS = {
    "bagging": f"{FEW} --set voting=hard",
    "forest": f"{FEW} --set class_weight=balanced --calibrate",
    "extra-trees": FEW,
    "adaboost": f"{FEW} --member tree --set tree__max_depth=3",
    "logitboost": FEW,
    "boosting": FEW,
    "voting": FEW_EACH,
    "stacking": f"{FEW_EACH} --set passthrough=true --calibrate",
}


def visits(n_rows, seed):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(-(10**8), 10**8, n_rows)
    frame = pd.DataFrame({"at": seconds.astype("datetime64[s]"), "size": rng.normal(size=n_rows)})
    frame["wait"] = pd.to_timedelta(rng.integers(86_400, size=n_rows), "s")
    frame["shop"] = rng.choice(["north", "south", "east"], n_rows)
    frame["spent"] = frame["at"].dt.day_of_week + frame["at"].dt.month / 2 + frame["size"]
    frame["spent"] += frame["wait"].dt.seconds / 20_000 + 2 * (frame["shop"] == "east")
    frame["grade"] = pd.qcut(frame["spent"], 3, ["01", "02", "03"])
    for name in ("at", "size", "wait", "shop"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.05)
    return frame


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "new.csv"]):
        frame = visits(200, seed)
        frame["wait"] = (pd.Timestamp(0) + frame["wait"]).dt.strftime("%H:%M:%S")
        frame.to_csv(name, index=False)


def served_and_predicted(options):
    for line in (
        f"fit train.csv --folds 2 --output m {options}",
        "export m --output m.onnx",
        "predict m new.csv --output out.parquet",
    ):
        assert main(line.split()) == 0
    return serve(onnx.load("m.onnx"), visits(200, 1)), pd.read_parquet("out.parquet")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_serves_the_labels_that_predict_writes(method):
    options = f"--target grade --ignore spent --method {method} {METHODS[method]}"
    (labels, probabilities), predicted = served_and_predicted(options)
    assert labels.tolist() == predicted["prediction"].tolist()
    assert set(labels) <= {"01", "02", "03"}
    np.testing.assert_allclose(probabilities, predicted.filter(like="probability"), atol=1e-12)


@pytest.mark.parametrize("method", [f"stacking {FEW_EACH}", f"adaboost {FEW}"])
def test_values_are_served_as_predict_writes_them(method):
    (values,), predicted = served_and_predicted(f"--target spent --ignore grade --method {method}")
    np.testing.assert_allclose(values, predicted["prediction"], 1e-12)


def test_dates_come_apart_into_the_bits_that_the_file_schema_gives():
    microseconds = np.random.default_rng(0).integers(-2 * 10**15, 4 * 10**15, 5000)
    edges = np.array(["1600-02-29", "1969-12-31T23:59:59", "2100-03-01", "NaT"], "datetime64[us]")
    dates = pd.Series(np.r_[microseconds.astype("datetime64[us]"), edges])
    seconds, graph = apply("Input"), onnx.GraphProto(name="dates")
    parts = {
        name: part for name, part in calendar_tensors(seconds).items() if name in DATE_PARTS["date"]
    }
    write(graph, {"at": seconds}, parts)
    for name, ends in [("at", graph.input), *((name, graph.output) for name in parts)]:
        ends.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, [None]))
    opsets = [onnx.helper.make_opsetid("", 21)]
    proto = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    onnx.helper.set_model_props(proto, {"inputs": '{"at": {"column": "at"}}'})
    for name, served in zip(parts, serve(proto, dates.to_frame("at")), strict=True):
        np.testing.assert_array_equal(served, DATE_PARTS["date"][name](dates), name)
    assert parts.keys() == DATE_PARTS["date"].keys()


def test_json_tells_what_to_feed(capsys):
    served_and_predicted(f"--target grade --ignore spent --method forest {FEW}")
    capsys.readouterr()
    assert main(["export", "m", "--output", "m.onnx", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    kinds = {name: each["kind"] for name, each in printed["inputs"].items()}
    assert kinds == {"at": "date", "size": "number", "wait": "time", "shop": "category"}
    assert printed["classes"] == ["01", "02", "03"]
    assert printed["outputs"] == ["prediction", "probabilities"]


def test_a_refusal_names_the_member_and_writes_nothing(tmp_path, capsys):
    committee.save(committee.VotingClassifier([("nb", GaussianNB())]).fit([[0], [1]], [0, 1]), "m")
    before = set(tmp_path.iterdir())
    assert main(["export", "m", "--output", "m.onnx"]) == 1
    assert "member 'nb' of the model: GaussianNB" in capsys.readouterr().err
    assert main(["export", "m", "--output", "m"]) == 1
    assert "overwrite an input" in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before
