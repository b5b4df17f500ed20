"""Load the files that `write_nested_files.py` wrote, and compare them with the release."""

import numpy as np
from storage.write_nested_files import FOLDER, ShiftedForest, output

from committee import load

SEARCH = [
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._search.GridSearchCV",
    "sklearn.model_selection._split.KFold",
]
CALIBRATION = ["CalibratedClassifierCV", "_CalibratedClassifier", "_SigmoidCalibration"]
ODD = [
    "numpy.random._generator.Generator",
    "builtins.range",
    "sklearn.model_selection._split.RepeatedKFold",
    "sklearn.model_selection._split.KFold",
]
TRUSTED = {
    "search": SEARCH,
    "search_automatic": SEARCH,
    "cli_in_search": SEARCH,
    "wrapped_member": [f"sklearn.calibration.{name}" for name in CALIBRATION],
    "subclass": [ShiftedForest],
    "odd_parameters": ODD,
}


def released(name):
    return load(FOLDER / f"{name}.committee", TRUSTED.get(name))


def assert_predicts_as_released(name, model):
    tolerance = 1e-4 if name == "search_automatic" else 1e-9  # That one works in float32.
    with np.load(FOLDER / "expected.npz") as expected:
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(output(name, model), expected[name], tolerance)
        else:
            np.testing.assert_array_equal(output(name, model), expected[name])
