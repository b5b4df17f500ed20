"""Write files of format 1 in which models are nested or unusual, with the release's predictions.

It was run at commit 00f8b34, the release 0.1.0, from the folder `tests`:

    python -m storage.write_nested_files

As with `write_released_files.py`, its outputs are never edited or written again.
"""

from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.released_files import features, references

import committee
from committee import analysis

FOLDER = Path(__file__).parent / "format_1_nested"
REFERENCES = {each.name: each for each in references()}
ROWS = REFERENCES["cli_voting_values"].rows("train")


class ShiftedForest(committee.RandomForestRegressor):
    """A user's subclass, with an attribute of its own."""

    def fit(self, X, y):
        self._shift = 100.0
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X) + self._shift


def table(name):
    """The X of the model of this name."""
    if not name.startswith("cli_"):
        return features(ROWS, "numbers")
    source = REFERENCES["cli_boosting_calibrated" if "calibrated" in name else "cli_forest_values"]
    return source.X(source.load(), "train")


def models():
    X, y, labels = table("numbers"), ROWS["crop"], ROWS["grade"]
    forest = committee.RandomForestRegressor(3, max_depth=2, random_state=0)
    stump = committee.DecisionStumpRegressor()
    stack = committee.StackingRegressor([("forest", forest), ("stump", stump)], cv=2)
    automatic = committee.CommitteeRegressor(cv=2, recipe={"stages": {"linear": 1}})
    yield "search", GridSearchCV(stack, {"passthrough": [False]}, cv=2).fit(X, y)
    yield "search_automatic", GridSearchCV(automatic, {"cv": [2]}, cv=2).fit(X, y)
    trees = committee.RandomForestClassifier(3, max_depth=2, random_state=0)
    calibrated = CalibratedClassifierCV(trees, cv=2)
    yield "wrapped_member", committee.VotingClassifier([("a", calibrated)]).fit(X, labels)
    yield "subclass", ShiftedForest(3, max_depth=2, random_state=0).fit(X, y)
    yield "one_member", clone(forest).fit(X, y).estimators_[1]
    prefit = [("forest", clone(forest).fit(X, y)), ("stump", clone(stump).fit(X, y))]
    yield "prefit", committee.StackingRegressor(prefit, cv="prefit").fit(X, y)
    yield "other_combiner", clone(stack).fit(X, y).with_final_estimator(Ridge())
    line = make_pipeline(StandardScaler(), Ridge()).set_output(transform="pandas")
    vote = committee.VotingRegressor([("line", line)]).set_output(transform="pandas")
    yield "set_output", vote.fit(X, y)
    odd = clone(forest).set_params(
        categorical_features=range(2, 3), random_state=np.random.default_rng(0)
    )
    repeated = RepeatedKFold(n_splits=2, n_repeats=1, random_state=0)
    yield "odd_parameters", committee.StackingRegressor([("odd", odd)], cv=repeated).fit(X, y)
    names = [name for name in committee.__all__ if name.endswith(("Classifier", "Regressor"))]
    named = ("Voting", "Stacking")
    templates = [
        (name, getattr(committee, name)(*[[("stump", stump)]] if name.startswith(named) else []))
        for name in names
    ]
    yield "unfitted", committee.VotingRegressor(templates)

    trained, X = REFERENCES["cli_forest_values"].load(), table("cli_")
    yield "cli_frozen", committee.VotingRegressor([("a", FrozenEstimator(trained))]).fit(X, y)
    yield "cli_template", committee.BaggingRegressor(trained, 2, random_state=0).fit(X, y)
    yield "cli_prefit", committee.StackingRegressor([("a", trained)], cv="prefit").fit(X, y)
    yield "cli_in_search", GridSearchCV(trained, {"max_depth": [1]}, cv=2).fit(X, y)
    yield "cli_pruned", analysis.prune(trained, X, y, 0.5)
    trained, X = REFERENCES["cli_boosting_calibrated"].load(), table("cli_calibrated")
    vote = committee.VotingClassifier([("a", FrozenEstimator(trained))], voting="soft")
    yield "cli_calibrated_frozen", vote.fit(X, labels)
    yield "cli_calibrated_unfitted", clone(trained)


def output(name, model):
    X = table(name)[:20]
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def main():
    FOLDER.mkdir()
    outputs = {}
    for name, model in models():
        committee.save(model, FOLDER / f"{name}.committee")
        if not name.endswith("unfitted"):
            found = np.asarray(output(name, model))
            outputs[name] = found.astype(str) if found.dtype == object else found
    np.savez_compressed(FOLDER / "expected.npz", **outputs)


if __name__ == "__main__":
    from storage import write_nested_files  # The subclass must not be saved as one of __main__.

    write_nested_files.main()
