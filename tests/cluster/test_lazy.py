import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cluster_spies as spies
from support.samples import EACH_STRUCTURE, fitted
from support.tables import sample_table

import committee as c
from committee.analysis.calibration import TemperatureScaling
from committee.io.file_schema import FileSchema
from committee.pipeline import TrainedPipeline

METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


def assert_predicts_as_on_pandas(model, X):
    frame = dd.from_pandas(X[X.columns[::-1]].assign(extra=1), 4)
    frame, X = frame[frame.index.to_series() >= 70], X[70:]  # The first partition is empty.
    for method in filter(lambda name: hasattr(model, name), METHODS):
        lazy, expected = getattr(model, method)(frame), getattr(model, method)(X)
        found = lazy.compute()
        assert lazy.npartitions == 4
        assert found.index.equals(X.index)
        check = assert_allclose if expected.dtype == float else assert_array_equal
        check(found.to_numpy(), expected)
        if method == "predict_proba":
            assert list(found) == list(model.classes_)


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_every_model_predicts_as_on_pandas(sample):
    assert_predicts_as_on_pandas(sample.model, sample.table()[0])


def test_a_calibrated_model_and_several_targets():
    model = fitted("multiclass", "forest")
    X, _ = sample_table("multiclass")
    assert_predicts_as_on_pandas(
        TrainedPipeline(FileSchema.of(model), model, TemperatureScaling(2.0)), X
    )
    assert_predicts_as_on_pandas(c.BaggingRegressor().fit(X, X[["a", "noise"]]), X)


def test_nothing_is_read_before_it_is_asked_for_but_columns_are_checked():
    model = fitted("multiclass", "forest")
    X, _ = sample_table("multiclass")
    frame = dd.from_pandas(X, 2).map_partitions(spies.refuse, meta=X[:0])
    lazy = model.predict(frame)
    with pytest.raises(RuntimeError, match="was read"):
        lazy.compute()
    with pytest.raises(ValueError, match="lacks columns"):
        model.predict(frame[["a"]])
    with pytest.raises(TypeError, match="Dask collection"):
        model.apply(frame)


def test_a_later_fit_leaves_the_predictions_alone(client):
    X, y = (np.asarray(each) for each in sample_table("regression", 100, numeric=True))
    model = c.BaggingRegressor().fit(X, y)
    lazy, expected = model.predict(da.from_array(X, (30, 2))), model.predict(X)
    model.fit(X, -y)
    assert lazy.shape == (100,)
    assert_array_equal(lazy.compute(), expected)


def test_local_work_does_not_import_dask():
    script = """
import sys, committee.cli.compare, committee as c
c.BaggingRegressor().fit([[0], [1]], [0, 1]).predict([[0]])
assert not {"dask", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
