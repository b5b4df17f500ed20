import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as theirs
from sklearn.base import clone
from support.random_columns import make_labels, make_signal

import committee
from committee import BaggingClassifier, DecisionTreeClassifier, DecisionTreeRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype(np.float32)
SIGNAL, WEIGHT = make_signal(RNG, X), RNG.lognormal(size=600)
LABELS = make_labels(SIGNAL, 3)


@pytest.mark.parametrize(
    ("name", "criterion", "y"),
    [
        ("DecisionTreeClassifier", "gini", LABELS),
        ("DecisionTreeClassifier", "log_loss", LABELS),
        ("DecisionTreeRegressor", "squared_error", np.column_stack([SIGNAL, X[:, 0] ** 2])),
        ("DecisionTreeRegressor", "poisson", np.exp(SIGNAL)),
    ],
    ids=["gini", "entropy", "two targets", "poisson"],
)
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 0.04},
        {"min_samples_split": 90},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"min_impurity_decrease": 0.015},
        {"ccp_alpha": 0.02},
    ],
    ids=str,
)
def test_each_limit_gives_the_tree_of_scikit_learn(name, criterion, y, limit):
    options = {"criterion": criterion, "min_samples_leaf": 10, "random_state": 0} | limit
    ours, expected = (
        getattr(home, name)(**options).fit(X, y, WEIGHT) for home in (committee, theirs)
    )
    method = "predict_proba" if name.endswith("Classifier") else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(expected, method)(X), atol=1e-6)
    assert_allclose(ours.feature_importances_, expected.feature_importances_, atol=1e-6)
    assert (ours.get_depth(), ours.get_n_leaves()) == (
        expected.get_depth(),
        expected.get_n_leaves(),
    )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 1, 2: 0.2}], ids=str)
def test_class_weights_count_once_alone_and_in_an_ensemble(class_weight):
    y, options = np.digitize(SIGNAL, [0, 1]), {"max_depth": 3, "class_weight": class_weight}
    expected = theirs.DecisionTreeClassifier(**options, random_state=0).fit(X, y).predict_proba(X)
    tree = DecisionTreeClassifier(**options, random_state=0)
    for model in tree, BaggingClassifier(tree, n_estimators=1, bootstrap=False, random_state=0):
        assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-12)


def test_a_member_reads_a_table_of_its_own_columns():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        soil=np.array(["clay", "sand", "peat"])[LABELS]
    )
    y = make_labels(SIGNAL + X[:, 0], 2)
    model = BaggingClassifier(n_estimators=5, max_features=3, random_state=0).fit(frame, y)
    members = zip(model.estimators_, model.estimators_features_, strict=True)
    outputs = [member.predict_proba(frame.iloc[:, columns]) for member, columns in members]
    assert_allclose(np.mean(outputs, axis=0), model.predict_proba(frame))
    assert [member.to_text() for member in model.estimators_[::-2]] == [
        model[i].to_text() for i in (4, 2, 0)
    ]


def test_a_tree_of_one_leaf():
    tree = DecisionTreeRegressor().fit(X, np.full(600, 0.1))
    assert (tree.get_depth(), tree.get_n_leaves(), tree.to_text()) == (0, 1, "0.1")
    assert_array_equal(tree.feature_importances_, np.zeros(4))
    assert_array_equal(tree.apply(X), np.zeros(600))
    assert tree.cost_complexity_pruning_path(X, np.ones(600)).ccp_alphas.tolist() == [0]


def test_the_text_tells_where_missing_values_go_once_and_can_be_cut_short():
    frame = pd.DataFrame({"age": [1, 2, 3, 3, np.nan]})
    tree = DecisionTreeRegressor().fit(frame, [0, 10, 12, 12, 0])
    assert tree.to_text().splitlines() == [
        "age <= 1.5 or missing: 0",
        "age > 1.5",
        "|   age <= 2.5: 10",
        "|   age > 2.5: 12",
    ]
    assert tree.to_text(max_depth=1).splitlines() == ["age <= 1.5 or missing: 0", "age > 1.5: ..."]
    with pytest.raises(ValueError, match="max_depth"):
        tree.to_text(0)


def test_the_text_abridges_long_sets_and_escapes_control_characters():
    frame = pd.DataFrame({"a\nb": [f"\x1b{number:02}" for number in range(40)] * 5})
    lines = DecisionTreeClassifier().fit(frame, np.arange(200) % 40 < 15).to_text().splitlines()
    assert len(lines) == 2
    assert all(line.isprintable() and "and 3 more}" in line for line in lines)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor()], ids=str)
def test_every_parameter_is_checked(model):
    for name in model.get_params().keys() - {"random_state"}:
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: "balanced_subsample"}).fit(X, LABELS)


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"criterion": "poisson"}, SIGNAL, "no negative"),
        ({"criterion": "poisson"}, 0 * LABELS, "positive sum"),
        ({}, SIGNAL * 1e200, "overflow"),
        ({"monotonic_cst": [1, 0, 0]}, SIGNAL, "each of the 4"),
        ({"monotonic_cst": [2, 0, 0, 0]}, SIGNAL, "-1, 0 or 1"),
        ({"monotonic_cst": {"age": 1}}, SIGNAL, "X lacks"),
        ({"monotonic_cst": [1, 0, 0, 0]}, X, "one target"),
        ({"monotonic_cst": [1, 0, 0, 0], "categorical_features": [0]}, SIGNAL, "no order"),
    ],
)
def test_what_cannot_be_fitted_is_explained(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**parameters).fit(X.round(), y)


@pytest.mark.parametrize("quantiles", [[0.5], [0.02, 0.04, 0.5]])
def test_a_column_of_ids_does_not_displace_a_real_signal(quantiles):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    noisy = x + rng.normal(size=2000)
    y = np.digitize(noisy, np.quantile(noisy, quantiles))
    X = pd.DataFrame({"x": x, "name": [f"n{each}" for each in rng.permutation(2000)]})
    for seed in range(4):
        tree = DecisionTreeClassifier(max_depth=1, random_state=seed).fit(X, y)
        assert tree.feature_importances_.tolist() == [1, 0]
