"""The type of a number that is given as a parameter makes Numba compile nothing again."""

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import committee
from committee.engine.binning import edges
from committee.engine.grow.depthwise import builder
from committee.engine.grow.leafwise import rounds
from committee.engine.tree import pruning

PARAMETERS = {
    "n_estimators": 2,
    "learning_rate": 0.5,
    "max_depth": 4,
    "max_leaf_nodes": 8,
    "max_bins": 16,
    "max_features": 0.5,
    "max_samples": 0.75,
    "subsample": 0.75,
    "min_samples_leaf": 2,
    "min_samples_split": 4,
    "min_weight_fraction_leaf": 2**-6,
    "min_impurity_decrease": 2**-10,
    "ccp_alpha": 2**-10,
    "l2_regularization": 0.5,
    "random_state": 0,
    "n_jobs": 1,
}


def count_signatures():
    kernels = [
        each for module in (edges, builder, rounds, pruning) for each in vars(module).values()
    ]
    return sum(len(each.signatures) for each in kernels if isinstance(each, Dispatcher))


@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "RandomForestRegressor", "GradientBoostingRegressor"]
)
@pytest.mark.parametrize(("integer", "real"), [(np.int32, np.float32), (np.uint8, np.float16)])
def test_numpy_numbers_give_the_same_model_from_the_same_kernels(name, integer, real):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    model = getattr(committee, name)()
    parameters = {key: value for key, value in PARAMETERS.items() if key in model.get_params()}
    expected = model.set_params(**parameters).fit(X, y).predict(X)
    n_signatures = count_signatures()
    for key, value in parameters.items():
        model.set_params(**{key: integer(value) if isinstance(value, int) else real(value)})
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
    assert count_signatures() == n_signatures > 0
