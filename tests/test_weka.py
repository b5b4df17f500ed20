"""Weka's recorded runs of DecisionStump, AdaBoostM1 and LogitBoost, reproduced to 1e-9."""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.estimators import output

from committee import (
    AdaBoostClassifier,
    DecisionStumpClassifier,
    DecisionStumpRegressor,
    LogitBoostClassifier,
)

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "weka" / "cases"
CASES = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))]
RUNS = {f"{case['case']}-{run['id']}": (case, run) for case in CASES for run in case["runs"]}

pytestmark = pytest.mark.skipif(not CASES, reason="Weka's results are not in ../shared/weka/cases")
assert_close = partial(np.testing.assert_allclose, atol=1e-9, rtol=1e-9)


def as_frame(case, rows):
    """Nominal columns keep the categories that the case declares."""
    frame = pd.DataFrame(rows, columns=case["features"], dtype=object)
    for name, levels in zip(case["features"], case["categories"], strict=True):
        frame[name] = frame[name].astype(pd.CategoricalDtype(levels) if levels else float)
    return frame


def read(case, part):
    lines = (FOLDER / case[f"{part}_file"]).read_text().split("@data")[1].split()
    rows = [[None if value == "?" else value for value in line.split(",")] for line in lines]
    width = len(case["features"])
    y = np.array([row[width] for row in rows], str if case["classes"] else float)
    return as_frame(case, [row[:width] for row in rows]), y


def model_for(case, run):
    if run["algorithm"] == "AdaBoostM1":
        return AdaBoostClassifier(n_estimators=run["n_rounds"], algorithm="M1", probabilities="raw")
    if run["algorithm"] == "LogitBoost":
        return LogitBoostClassifier(
            n_estimators=run["n_rounds"], learning_rate=run["shrinkage"], probabilities="raw"
        )
    return DecisionStumpClassifier() if case["classes"] else DecisionStumpRegressor()


def assert_same_stump(case, stump, expected, with_missing):
    """Compare predictions on each side of the expected split, and for a missing value."""
    if levels := case["categories"][expected["feature"]]:
        chosen = levels[expected["category"]]
        branches = {level: "left" if level == chosen else "right" for level in levels}
    else:
        threshold = expected["threshold"]
        margin = 1e-9 * (1 + abs(threshold))
        branches = {threshold - margin: "left", threshold + margin: "right"}
    if with_missing:
        branches[None] = "missing"
    rows = np.full((len(branches), len(case["features"])), None)
    rows[:, expected["feature"]] = list(branches)
    assert_close(output(stump, as_frame(case, rows)), [expected[b] for b in branches.values()])


def test_there_are_57_runs():
    assert len(RUNS) == 57


@pytest.mark.parametrize("name", RUNS)
def test_run(name):
    case, run = RUNS[name]
    (X, y), (X_test, _) = read(case, "train"), read(case, "test")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The first member's error")
        model = model_for(case, run).fit(X, y, sample_weight=case["train_weights"])

    kind = "proba" if case["classes"] else "pred"
    assert_close(output(model, X[: case["n_train_stored"]]), run[f"train_{kind}"])
    stumps, expected = [model], run["members"]
    if run["algorithm"] == "AdaBoostM1":
        stumps = model.estimators_
        assert (len(stumps), model.stop_reason_) == (run["n_members"], run["stop_reason"])
        assert_close(model.estimator_errors_, run["member_errors"])
        if run["stop_reason"]:
            assert_close(model.stop_error_, run["stop_error"])
        if len(stumps) > 1:  # Weka gives a lone member the weight 0.
            assert_close(model.estimator_weights_, run["member_weights"])
    elif run["algorithm"] == "LogitBoost":
        first = len(case["classes"]) == 2  # Weka also fits the mirror image, for the first class.
        stumps, expected = model.estimators_, [each for row in expected for each in row[first:]]
    if run["splits_tied"]:
        return

    assert_close(output(model, X_test), run[f"test_{kind}"])
    is_noisy = (case["case"], run["algorithm"]) == ("separable", "LogitBoost")
    for stump, recorded in zip(stumps, expected, strict=True):
        assert_same_stump(case, stump, recorded, with_missing=not is_noisy)
