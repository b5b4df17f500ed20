"""The release's model files: their rows, and how to compute every output that is pinned of them.

In tests/storage, `write_released_files.py` stored the release's outputs, and
`test_released_files.py` computes them again.
"""

import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from committee import analysis, load, read_table
from committee.analysis.linear import linear_model
from committee.cli import main
from support import estimators

FOLDER = Path(__file__).parents[1] / "storage" / "format_1"
NUMBERS = ["depth", "slope", "year"]
N_CALIBRATING = 60  # The first of the new rows calibrate intervals, and the others are predicted.

# The 21 oldest files in FOLDER were fitted on these rows, so they must never change.
ROWS = np.arange(90)
X = pd.DataFrame(
    {
        "size": np.where(ROWS % 11, ROWS * 37 % 50 / 7, np.nan),
        "soil": np.array(["clay", "sand", "löss", None, "peat"])[ROWS % 5],
        "year": 2000 + ROWS % 13,
    }
)
VALUES = X["size"].fillna(9).to_numpy() + 3 * (ROWS % 5 == 1) + ROWS % 4 / 3
LABELS = np.array(["low", "mid", "high"])[np.digitize(VALUES, [3, 6])]


def build(name):
    """Return a small estimator whose members are of many classes, as in the oldest files."""
    parameters = {"n_estimators": 4, "min_samples_leaf": 3}
    is_classifier = name.endswith("Classifier")
    if name.startswith(("Voting", "Stacking")):
        suffix = "Classifier" if is_classifier else "Regressor"
        parameters["estimators"] = [
            ("forest", build(f"RandomForest{suffix}")),
            ("boosting", build(f"GradientBoosting{suffix}")),
            ("line", linear_model(is_classifier)),
        ]
    if name.startswith("Committee"):
        members = "boosting", "forest", "linear", "network on ramps", "kernel", "neighbours"
        parameters |= {"cv": 2, "recipe": {"stages": dict.fromkeys(members, 1)}}
    return estimators.build(name, **parameters)


def fitted(name):
    """Return a new model, fitted on the rows of the oldest files."""
    return build(name).fit(X, LABELS if name.endswith("Classifier") else VALUES)


def output(model, X=X):
    """Return the model's output, by default on the rows of the oldest files."""
    return estimators.output(model, X)


@cache
def _rows(name):
    # Some versions of pandas misread a float's last digit, and Python's own parser never does.
    floats = "size", "depth", "slope", "crop", "straw"
    exact = dict.fromkeys(floats, lambda text: float(text or "nan"))
    return pd.read_csv(FOLDER / "rows" / f"{name}.csv", converters=exact)


def features(rows, form):
    """The X of these rows, in the form that a model was fitted on."""
    if form == "first":  # These are the columns of the first 21 reference files.
        return rows[["size", "soil", "year"]]
    if form == "mixed":
        return rows[["size", "soil", "wet", *NUMBERS]]
    if form == "typed":
        kinds = {"soil": "category", "year": "category", "day": "datetime64[s]"}
        return rows[["size", "soil", "wet", "day", *NUMBERS]].astype(kinds)
    numbers = rows[NUMBERS] - [0, 0, 2006]
    if form == "numbers":
        return numbers
    if form == "array":
        return numbers.to_numpy()
    if form == "sparse":
        return sparse.csr_array(numbers.to_numpy().clip(0))
    assert form == "wide"  # Smooth members project so many columns on principal components.
    return np.abs(numbers.to_numpy()[:, np.arange(600) % 3] - np.linspace(-2, 2, 600))


@dataclass(frozen=True)
class Reference:
    """A reference file, and how its model was fitted."""

    name: str
    file: str
    target: str | list[str]
    form: str = "mixed"  # "file" marks a model of `committee fit`.
    weight: str | None = None
    groups: str | None = None
    trusted: tuple[str, ...] = ()
    held_out: str | None = None  # This is the source of intervals, if it needs no new fit.
    is_float32: bool = False

    @property
    def path(self):
        return FOLDER / self.file

    def load(self, path=None):
        return load(path or self.path, self.trusted)

    def rows(self, part):
        return _rows(f"first_{part}" if self.form == "first" else part)

    def X(self, model, part):
        if self.form == "file":
            return read_table(FOLDER / "rows" / f"{part}.csv", like=model)
        return features(self.rows(part), self.form)

    def y(self, part):
        return self.rows(part)[self.target].to_numpy()

    def row_arguments(self):
        columns = {"sample_weight": self.weight, "groups": self.groups}
        return {key: self.rows("train")[name].to_numpy() for key, name in columns.items() if name}


def references():
    return [Reference(**each) for each in json.loads((FOLDER / "index.json").read_text("utf-8"))]


def is_conformal(model):
    return hasattr(model, "intervals") and hasattr(model, "sets")


def estimator_of(model):
    return model.model if is_conformal(model) else model


def predictions(reference, model):
    model = estimator_of(model)
    X = reference.X(model, "new")[N_CALIBRATING:]
    methods = "predict", "predict_proba", "decision_function"
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if getattr(model, "keep_targets", False):
        found["quantiles"] = model.predict_quantiles(X, [0.13, 0.51, 0.87])
    return found


def _contributions(found):
    return {key: getattr(found, key) for key in ("values", "base_values", "scale", "is_exact")}


def member_contributions(reference, model):
    model = estimator_of(model)
    return _contributions(analysis.member_contributions(model, reference.X(model, "new")[:3]))


def feature_contributions(reference, model):
    model = estimator_of(model)
    X, n_samples = reference.X(model, "new"), 1 if reference.form == "wide" else 4
    against = analysis.feature_contributions(model, X[:2], X[3:7], n_samples=n_samples)
    found = _contributions(against)
    if against.is_exact:  # With no background, they follow the training rows' shares in the file.
        found["values_by_cover"] = analysis.feature_contributions(model, X[:2]).values
    return found


def _intervals(conformal, X):
    ask = conformal.sets if hasattr(conformal.model, "classes_") else conformal.intervals
    return {"source": conformal.source, **{str(level): ask(X, level) for level in (0.6, 0.9)}}


def intervals(reference, model):
    """Those that a saved conformal object gives, or else those calibrated on new rows."""
    X, y = reference.X(estimator_of(model), "new"), reference.y("new")
    if not is_conformal(model):
        model = analysis.conformal(model, X[:N_CALIBRATING], y[:N_CALIBRATING], cv="prefit")
    return _intervals(model, X[N_CALIBRATING:])


def held_out_intervals(reference, model):
    """Those from the bags or the folds that the file records, with no member fitted again."""
    X, y = reference.X(model, "train"), reference.y("train")
    conformal = analysis.conformal(model, X, y, **reference.row_arguments())
    return _intervals(conformal, reference.X(model, "new")[N_CALIBRATING:])


def bags(reference, model):
    """The rows that each member drew, which a file holds only as seeds."""
    samples = model.estimators_samples_
    found = {"sizes": [*map(len, samples)], "rows": np.concatenate(samples).astype(np.int16)}
    if hasattr(model, "estimators_features_"):
        found["columns"] = np.concatenate(model.estimators_features_)
    return found


def attributes(reference, model):
    names = (
        *("classes_", "feature_names_in_", "n_features_in_", "feature_importances_"),
        *("oob_score_", "oob_prediction_", "oob_decision_function_", "member_names_", "weights_"),
        *("estimator_weights_", "estimator_errors_", "n_estimators_", "train_score_"),
    )
    model = estimator_of(model)
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


STEPS = {
    step.__name__: step
    for step in (
        predictions,
        member_contributions,
        feature_contributions,
        intervals,
        held_out_intervals,
        bags,
        attributes,
    )
}


def ask(step, reference, model):
    """A step's outputs as arrays that need no pickle."""
    arrays = {key: np.asarray(value) for key, value in STEPS[step](reference, model).items()}
    return {key: np.array(a.tolist()) if a.dtype == object else a for key, a in arrays.items()}


def run(*arguments):
    """What the `committee` command prints."""
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*map(str, arguments)]) == 0
    return printed.getvalue()


def command_output(command, path, folder):
    """The records of `committee predict`, or the JSON of `committee explain`."""
    rows = FOLDER / "rows" / "few.csv"
    if command == "explain":
        return json.loads(run("explain", path, rows, "--row", 2, "--json"))
    output = Path(folder, "predictions.jsonl")
    run("predict", path, rows, "--interval", 0.8, "--output", output)
    return [json.loads(line) for line in output.read_text("utf-8").splitlines()]
