"""Out-of-bag predictions, against those that a fit records as its members grow."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

from committee import BaggingClassifier, BaggingRegressor, RandomForestClassifier
from committee.analysis.arguments import read_arguments


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("n_columns", "contain"), [(4, np.asfortranarray), (4, sparse.csr_array), (200, np.asarray)]
)
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(min_samples_leaf=3),
        BaggingClassifier(voting="hard", max_features=0.5),
        BaggingRegressor(),
        BaggingRegressor(Ridge()),
    ],
)
@pytest.mark.parametrize("n_rows", [3, 80])  # With three rows, some bags hold them all.
def test_it_repeats_the_fits_own_record(model, n_columns, contain, n_rows):
    rng = np.random.default_rng(0)
    X, y = contain(rng.normal(size=(n_rows, n_columns))), np.arange(n_rows) % 3
    model = clone(model).set_params(n_estimators=9, oob_score=True, random_state=0).fit(X, y)
    view, data = read_arguments(model, X, y)
    is_scored, predict = view.out_of_bag_predictor(data)

    predicted = predict(data.table)

    record = (
        model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_[:, None]
    )
    np.testing.assert_allclose(predicted, record[is_scored], atol=1e-12)
