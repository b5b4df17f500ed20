import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import inspection
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from support.samples import EACH_TASK, fitted
from support.tables import sample_table

from committee import (
    BaggingRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from committee.analysis import permutation_importance
from committee.core.parameters import draw_seeds


@pytest.mark.parametrize("sample", EACH_TASK, ids=str)
def test_the_strongest_column_comes_first(sample):
    X, y = sample.table(seed=1)
    result = permutation_importance(sample.model, X, y, 1)
    assert result["importance"].idxmax() == "a"
    assert X.equals(sample.table(seed=1)[0])


def test_held_out_importance_agrees_with_scikit_learn():
    model, (X, y) = fitted("regression", "boosting"), sample_table("regression", 1000, seed=1)
    expected = inspection.permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", n_repeats=10, random_state=0
    )
    result = permutation_importance(model, X, y, 10)
    np.testing.assert_allclose(result["importance"], expected.importances_mean, atol=0.03)


@pytest.mark.parametrize("groups", [None, np.arange(200) // 3])
def test_out_of_bag_does_not_credit_memorised_noise(groups):
    X, y = sample_table("regression")
    forest = RandomForestRegressor(40, max_features=1, random_state=0).fit(X, y, groups=groups)
    honest = permutation_importance(forest, X, y)
    flattering = permutation_importance(forest, X, y, out_of_bag=False)
    assert honest.attrs["out_of_bag"]
    assert abs(honest["importance"]["noise"]) < 0.05 < 0.15 < flattering["importance"]["noise"]
    with pytest.raises(ValueError, match="training rows"):
        permutation_importance(forest, X[::-1], y[::-1], out_of_bag=True)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("member", [None, Ridge()])
@pytest.mark.parametrize(
    "container", [np.asfortranarray, sparse.csr_array, sparse.csc_matrix, pl.from_numpy]
)
def test_every_container_gives_the_same_result(container, member):
    X, y = sample_table("regression", numeric=True)
    X = X.to_numpy()
    model = BaggingRegressor(member, 3, random_state=0).fit(X, y)
    result = permutation_importance(model, container(X), y, 2)
    np.testing.assert_allclose(result, permutation_importance(model, X, y, 2), atol=1e-12)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("depth", [1, 6])  # Either few trees split on a column, or most do.
def test_shortcuts_give_the_rises_of_shuffling_the_frame(task, depth):
    kind = GradientBoostingRegressor if task == "regression" else GradientBoostingClassifier
    model, (X, y) = (
        kind(n_estimators=40, max_depth=depth).fit(*sample_table(task)),
        sample_table(task, seed=1),
    )

    def loss(X):
        if task == "regression":
            return root_mean_squared_error(y, model.predict(X))
        return log_loss(y, model.predict_proba(X))

    orders = [np.random.default_rng(seed).permutation(len(X)) for seed in draw_seeds(0, 2)]
    losses = [[loss(X.assign(**{c: X[c].to_numpy()[order]})) for order in orders] for c in X]
    result = permutation_importance(model, X, y, 2)["importance"]
    np.testing.assert_allclose(result, np.mean(losses, axis=1) - loss(X), atol=1e-12)
