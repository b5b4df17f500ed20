"""An exported graph derives the features of dates, numerals and labels as Python does."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from support.estimators import build, output

pytest.importorskip("onnxruntime")

from support.serving import serve

from committee import to_onnx

RNG = np.random.default_rng(0)
N_ROWS = 600
CHIPS = [
    f"{make} Core i{cores} {speed}00" for make in "AB" for cores in "357" for speed in range(9)
]
WEIGHT = RNG.uniform(1, 3, N_ROWS).round(2)
X = pd.DataFrame(
    {
        "placed": pd.to_datetime(RNG.integers(-(2**30), 2**31, N_ROWS), unit="s"),
        "weight": [f"{value} kg" for value in WEIGHT],
        "region": RNG.choice(["North", "north ", "South", None], N_ROWS),
        "chip": RNG.choice([*CHIPS, None], N_ROWS),
        "age": RNG.integers(18, 60, N_ROWS).astype(str),
        "order": [f"A{number:05}" for number in range(N_ROWS)],
    }
)
Y = (
    WEIGHT
    + (X["placed"].dt.day_of_week > 3)
    + (X["placed"].dt.hour > 11)
    + (X["region"] == "South")
    + 2 * X["chip"].isin([chip for chip in CHIPS if "i7" in chip])
    + (X["age"].astype(int) > 40)
)


@pytest.mark.parametrize(
    "name", ["GradientBoostingRegressor", "BaggingRegressor", "CommitteeClassifier"]
)
def test_the_graph_predicts_as_python_does(name):
    model = build(name, **({"max_features": 0.8} if name == "BaggingRegressor" else {}))
    model.fit(X, Y.gt(Y.median()) if is_classifier(model) else Y)
    assert model.column_kinds_["chip"] == "label"
    proto = to_onnx(model)
    assert_allclose(serve(proto, X.assign(weight=WEIGHT))[-1], output(model, X), atol=1e-5)
    inputs = json.loads({each.key: each.value for each in proto.metadata_props}["inputs"])
    assert inputs["weight"]["unit"] == "kg"
    assert inputs["placed"]["kind"] == "date"


def test_free_text_is_refused_by_name():
    model = build("GradientBoostingRegressor", column_kinds={"chip": "text"}).fit(X, Y)
    with pytest.raises(TypeError, match="column 'chip': it is free text"):
        to_onnx(model)
