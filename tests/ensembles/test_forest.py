import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import recall_score

import committee
from committee import (
    BaggingClassifier,
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

X, VALUES = make_friedman1(900, noise=1.0, random_state=0)
LABELS = np.digitize(VALUES, [12, 17])
NAMES = [
    f"{family}{kind}"
    for family in ("RandomForest", "ExtraTrees")
    for kind in ("Classifier", "Regressor")
]


@pytest.mark.parametrize("name", NAMES)
def test_as_accurate_as_that_of_scikit_learn(name):
    y = LABELS if "Classifier" in name else VALUES
    ours, theirs = (
        getattr(library, name)(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:])
        for library in (committee, ensemble)
    )
    assert ours == pytest.approx(theirs, abs=0.04)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_of_scikit_learn_has_the_same_default(name):
    ours, theirs = (getattr(library, name)().get_params() for library in (committee, ensemble))
    assert {key for key in theirs if ours[key] != theirs[key]} <= {"categorical_features"}


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_of_the_tree_reaches_it(name):
    forest = getattr(committee, name)(1).fit(X, LABELS)
    own = {"class_weight", "random_state", "splitter", "n_jobs"}
    marks = {key: object() for key in forest.estimator_.get_params() if key not in own}
    assert marks.items() <= forest.set_params(**marks).estimator_.get_params().items()


def test_a_forest_is_bagging_over_a_tree():
    tree = DecisionTreeClassifier(max_features="sqrt", min_samples_leaf=3, max_bins=256)
    forest = RandomForestClassifier(10, min_samples_leaf=3, random_state=0).fit(X, LABELS)
    bagging = BaggingClassifier(tree, 10, random_state=0).fit(X, LABELS)
    assert_array_equal(forest.predict_proba(X), bagging.predict_proba(X))


def test_a_leaf_predicts_the_mean_of_the_drawn_rows_that_apply_puts_there():
    forest = RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, VALUES)
    expected = [
        [VALUES[rows][leaves[rows] == leaf].mean() for leaf in leaves[:50]]
        for leaves, rows in zip(forest.apply(X).T, forest.estimators_samples_, strict=True)
    ]
    assert_allclose(forest.predict(X[:50]), np.mean(expected, axis=0))


@pytest.mark.parametrize(
    "balance",
    [
        {"bootstrap": "balanced"},
        {"class_weight": "balanced"},
        {"class_weight": "balanced_subsample"},
        {"class_weight": "balanced_subsample", "bootstrap": False},
        {"class_weight": {0: 1, 1: 20}},
    ],
)
def test_balancing_finds_more_of_a_rare_class(balance):
    table, y = make_classification(3000, 6, weights=[0.95], class_sep=0.6, random_state=0)
    plain, balanced = (
        RandomForestClassifier(20, max_depth=3, random_state=0, **settings).fit(table[::2], y[::2])
        for settings in ({}, balance)
    )
    found = [recall_score(y[1::2], each.predict(table[1::2])) for each in (plain, balanced)]
    assert found[1] > found[0] + 0.2


def test_two_ways_of_balancing_are_refused_together():
    with pytest.raises(ValueError, match="only one of them"):
        RandomForestClassifier(bootstrap="balanced", class_weight="balanced").fit(X, LABELS)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_those_of_meinshausens_weights(kind, weighted, monkeypatch):
    monkeypatch.setattr("committee.ensembles.bagging.quantiles._WEIGHTS_PER_BLOCK", 300)
    rng = np.random.default_rng(0)
    y = np.column_stack([VALUES, X[:, 0]])[:200]
    weight = rng.random(200) * (rng.random(200) < 0.8) if weighted else np.ones(200)
    forest = kind(7, min_samples_leaf=4, keep_targets=True, random_state=0)
    forest.fit(X[:200], y, weight if weighted else None)
    levels = [0, 0.0713, 0.5137, 0.9271, 1]

    together = (forest.apply(X[200:230])[:, None] == forest.apply(X[:200])) * weight[:, None]
    shares = (together / together.sum(axis=1, keepdims=True)).mean(axis=2)
    expected = [
        np.quantile(y[own > 0], levels, axis=0, weights=own[own > 0], method="inverted_cdf").T
        for own in shares
    ]
    assert_array_equal(forest.predict_quantiles(X[200:230], levels), expected)


def test_quantiles_survive_saving(tmp_path):
    forest = RandomForestRegressor(3, keep_targets=True).fit(X, VALUES)
    expected = forest.predict_quantiles(X, 0.3)
    committee.save(forest, tmp_path / "model")
    assert_array_equal(committee.load(tmp_path / "model").predict_quantiles(X, 0.3), expected)


def test_the_shape_of_quantiles_and_their_errors():
    forest = RandomForestRegressor(3, keep_targets=True).fit(X, VALUES)
    assert forest.predict_quantiles(X[:4], 0.5).shape == (4,)
    assert forest.predict_quantiles(X[:4], [0.5]).shape == (4, 1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        forest.predict_quantiles(X, [5, 95])
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.set_params(keep_targets=False).fit(X, VALUES).predict_quantiles(X, 0.5)
