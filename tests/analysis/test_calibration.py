"""Analysis of a model that `committee fit --calibrate` saved."""

import numpy as np
import pandas as pd
import pytest
from support.tables import sample_table

from committee import RandomForestClassifier, analysis
from committee.analysis.calibration import TemperatureScaling
from committee.io.file_schema import FileSchema
from committee.io.records import ReadOptions
from committee.pipeline import TrainedPipeline

X, y = sample_table("binary", seed=1)


@pytest.fixture(scope="module")
def model():
    forest = RandomForestClassifier(30, random_state=0).fit(*sample_table("binary"))
    file_schema = FileSchema(ReadOptions(), names=(), columns=(), features=())
    return TrainedPipeline(file_schema, forest, TemperatureScaling(2.0, 0.1))


@pytest.mark.parametrize("explain", [analysis.feature_contributions, analysis.member_contributions])
def test_contributions_add_up_before_the_calibration_and_say_so(model, explain):
    result = explain(model, X)
    np.testing.assert_allclose(model.calibration.apply(result.outputs), model.predict_proba(X))
    assert result.before_calibration
    assert not explain(model.ensemble, X).before_calibration


@pytest.mark.parametrize("name", ["error_curve", "diversity", "permutation_importance"])
def test_diagnostics_are_those_of_the_model_inside(model, name):
    diagnose = getattr(analysis, name)
    pd.testing.assert_frame_equal(diagnose(model, X, y), diagnose(model.ensemble, X, y))


def test_refits_are_of_the_model_inside(model):
    result = [analysis.bias_variance(each, X, y, n_rounds=2) for each in (model, model.ensemble)]
    assert result[0] == result[1]


def test_a_pruned_model_stays_calibrated(model):
    pruned = analysis.prune(model, X, y, tolerance=1)
    assert pruned.calibration == model.calibration
    assert len(pruned.ensemble.estimators_) < 30
