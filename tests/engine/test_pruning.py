import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import tree as sklearn_tree
from support.random_columns import make_labels, make_signal, make_table
from support.references import impurity, steps_along, visit

import committee


def min_cost(tree, X, cost_as_leaf):
    """The lowest cost of any pruning, by trying both choices at each split from the leaves up."""
    costs = []
    for _, rows, split, _ in reversed(list(visit(tree, X))):
        own = cost_as_leaf(rows)
        costs.append(own if split is None else min(own, costs.pop() + costs.pop()))
    return costs.pop()


@pytest.mark.parametrize("alpha", [1e-4, 2e-3, 0.01, 0.05, 1.0])
def test_the_pruned_tree_has_the_min_cost(alpha):
    rng = np.random.default_rng(0)
    X, weight = make_table(rng, 300, ["digits", "normal", "normal"], 0.1), rng.lognormal(size=300)
    y = make_labels(make_signal(rng, X), 3)
    Y = np.eye(3)[y]
    model = committee.DecisionTreeClassifier(categorical_features=[0], random_state=0)
    full = model.fit(X, y, weight).estimators_.trees[0]
    pruned = model.set_params(ccp_alpha=alpha).fit(X, y, weight).estimators_.trees[0]

    def cost(rows):
        return impurity("gini", Y[rows], weight[rows]) / weight.sum() + alpha

    leaves = [(rows, value) for _, rows, split, value in visit(pruned, X) if split is None]
    assert sum(cost(rows) for rows, _ in leaves) == pytest.approx(min_cost(full, X, cost))
    for rows, value in leaves:
        assert_allclose(value, np.average(Y[rows], 0, weight[rows]), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "criterion", "n_outputs"),
    [
        ("DecisionTreeClassifier", "gini", 3),
        ("DecisionTreeClassifier", "entropy", 3),
        ("DecisionTreeRegressor", "squared_error", 1),
        ("DecisionTreeRegressor", "squared_error", 2),
        ("DecisionTreeRegressor", "poisson", 1),
    ],
)
def test_the_path_is_that_of_scikit_learn_and_each_alpha_prunes_a_branch(
    name, criterion, n_outputs
):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(400, 3)).astype(np.float32), rng.lognormal(size=400)
    y = np.exp(np.column_stack([make_signal(rng, X) for _ in range(n_outputs)]))
    y = make_labels(y[:, 0], n_outputs) if name.endswith("Classifier") else y
    options = {"criterion": criterion, "min_samples_leaf": 15, "random_state": 0}
    model = getattr(committee, name)(**options)
    path = model.cost_complexity_pruning_path(X, y, weight)
    expected = getattr(sklearn_tree, name)(**options).cost_complexity_pruning_path(X, y, weight)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, rtol=1e-5)
    assert_allclose(path.impurities, expected.impurities, rtol=1e-5)
    sizes = [
        model.set_params(ccp_alpha=alpha).fit(X, y, weight).get_n_leaves()
        for alpha in path.ccp_alphas
    ]
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


def test_pruning_keeps_constraints():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = X[:, 0] + make_signal(rng, X)
    model = committee.DecisionTreeRegressor(monotonic_cst=[1, 0], ccp_alpha=0.002, random_state=0)
    assert steps_along(model.fit(X, y).predict, X, 0).min() >= 0
