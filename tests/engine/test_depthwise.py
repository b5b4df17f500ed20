"""The grower of trees and forests, against brute force on raw rows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from support.random_columns import make_labels, make_signal, make_table
from support.references import (
    all_sides,
    best_gain,
    gains,
    goes_right,
    impurity,
    newton_leaves,
    steps_along,
    visit,
)

from committee import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreesRegressor
from committee.engine.tree.splits import FLAG_BITS, IS_SET

# Each case is a criterion and a number of classes or targets.
CRITERIA = [("gini", 2), ("gini", 5), ("entropy", 2), ("entropy", 4)]
CRITERIA += [("squared_error", 1), ("squared_error", 3), ("poisson", 1)]
SINGLE_OUTPUT_CRITERIA = [("gini", 2), ("entropy", 2), ("squared_error", 1), ("poisson", 1)]


def grow(rng, X, case, weight=None, to_input=np.asarray, **parameters):
    """Fit a tree to a made-up target. Return it, and the target with a column for each output."""
    criterion, n_outputs = case
    if criterion in ("gini", "entropy"):
        estimator_class, y = DecisionTreeClassifier, make_labels(make_signal(rng, X), n_outputs)
        Y = np.eye(n_outputs)[y]
    else:
        estimator_class = DecisionTreeRegressor
        Y = np.column_stack([make_signal(rng, X) for _ in range(n_outputs)])
        y = Y = rng.poisson(np.exp(Y)).astype(float) if criterion == "poisson" else Y
    model = estimator_class(criterion=criterion, random_state=0, **parameters).fit(
        to_input(X), y, weight
    )
    return model.estimators_.trees[0], Y


def gain_of(criterion, tree, split, X, Y, weight):
    right = goes_right(tree, split, X)
    children = [impurity(criterion, Y[side], weight[side]) for side in (right, ~right)]
    return impurity(criterion, Y, weight) - sum(children)


def assert_greedy(tree, criterion, X, Y, weight, min_samples_leaf=1, categorical=False):
    """Every split is the best there is, and every leaf is a mean that could not be split."""
    for _, rows, split, value in visit(tree, X):
        node = X[rows], Y[rows], weight[rows]
        assert len(rows) >= min_samples_leaf
        is_impure = np.ptp(Y[rows], axis=0).any()
        best = best_gain(criterion, *node, min_samples_leaf, categorical) if is_impure else -np.inf
        if split is None:
            assert best == -np.inf
            assert_allclose(value, np.average(Y[rows], 0, weight[rows]), atol=1e-12)
        else:
            assert gain_of(criterion, tree, split, *node) == pytest.approx(best, rel=1e-6, abs=1e-7)
            left_share = np.average(~goes_right(tree, split, X[rows]), weights=weight[rows])
            assert split["left_share"] == pytest.approx(left_share, rel=1e-5)


@pytest.mark.parametrize("case", CRITERIA, ids=str)
@pytest.mark.parametrize(
    ("n_rows", "missing_share", "weighted", "min_samples_leaf"),
    [
        (6, 0.3, False, 1),
        (16, 0.2, True, 2),
        (17, 0, False, 1),
        (120, 0.2, True, 1),
        (400, 0.1, True, 7),
    ],
)
def test_every_split_is_the_best(case, n_rows, missing_share, weighted, min_samples_leaf):
    rng = np.random.default_rng(n_rows)
    X = make_table(rng, n_rows, gaps=missing_share)
    weight = rng.lognormal(size=n_rows) if weighted else np.ones(n_rows)
    tree, Y = grow(rng, X, case, weight, min_samples_leaf=min_samples_leaf)
    assert_greedy(tree, case[0], X, Y, weight, min_samples_leaf)


@pytest.mark.parametrize("case", CRITERIA, ids=str)
def test_sparse_columns_are_searched_alike(case):
    rng = np.random.default_rng(0)
    X = make_table(rng, 200, ["zero_heavy", "zero_heavy", "flag", "digits", "infinite"], gaps=0.05)
    tree, Y = grow(rng, X, case, to_input=sparse.csr_array)
    assert_greedy(tree, case[0], X, Y, np.ones(200))


@pytest.mark.parametrize("n_rows", [5000, 70_000])
def test_features_of_many_values_are_searched_in_full(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    tree, Y = grow(rng, X, ("squared_error", 1), max_depth=6)
    for _, rows, split, _ in visit(tree, X):
        if split is not None:
            sums = (Y[rows, 0] - Y[rows].mean())[X[rows].argsort(axis=0)].cumsum(axis=0)[:-1]
            sizes = np.arange(1, len(rows))[:, None]
            best = (sums**2 * len(rows) / sizes / sizes[::-1]).max()
            found = gain_of("squared_error", tree, split, X[rows], Y[rows], np.ones(len(rows)))
            assert found == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("max_bins", [None, 8])
def test_thresholds_lie_midway_and_unseen_missing_values_go_to_the_heavier_side(max_bins):
    rng = np.random.default_rng(0)
    X, weight = make_table(rng, 600, ["normal", "digits", "timestamps"]), rng.lognormal(size=600)
    tree, _ = grow(rng, X, ("gini", 3), weight, max_bins=max_bins)
    for _, rows, split, _ in visit(tree, X):
        if split is not None:
            values, right = X[rows, split["test"] >> FLAG_BITS], goes_right(tree, split, X[rows])
            assert split["threshold"] == values[~right].max() / 2 + values[right].min() / 2
            is_heavier = np.average(right, weights=weight[rows]) > 0.5
            assert goes_right(tree, split, np.full((1, 3), np.nan))[0] == is_heavier


@pytest.mark.parametrize("case", SINGLE_OUTPUT_CRITERIA[:3], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_a_set_is_the_best_of_all_subsets(case, seed):
    rng = np.random.default_rng(seed)
    X, weight = rng.permutation(np.arange(200.0) % 8)[:, None], rng.lognormal(size=200)
    X[rng.random(200) < 0.1 * (seed % 2)] = np.nan
    tree, Y = grow(rng, X, case, weight, categorical_features=[0])
    assert_greedy(tree, case[0], X, Y, weight, categorical=True)


@pytest.mark.parametrize("case", CRITERIA, ids=str)
def test_a_set_is_chosen_only_where_it_beats_every_threshold(case):
    rng = np.random.default_rng(0)
    X, weight = make_table(rng, 300, ["digits", "digits", "normal"], 0.1), rng.lognormal(size=300)
    tree, Y = grow(rng, X, case, weight, categorical_features=[0, 1], min_samples_leaf=3)
    assert (tree.splits["test"] & IS_SET).any()
    for _, rows, split, _ in visit(tree, X):
        assert len(rows) >= 3
        if split is not None:
            best_threshold_gain = best_gain(case[0], X[rows, 2:], Y[rows], weight[rows], 3)
            assert (
                gain_of(case[0], tree, split, X[rows], Y[rows], weight[rows])
                >= best_threshold_gain - 1e-7
            )


@pytest.mark.parametrize("case", CRITERIA[:-1], ids=str)
@pytest.mark.parametrize("max_bins", [None, 2, 256])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_tells_all_distinct_rows_apart(case, max_bins, splitter):
    rng = np.random.default_rng(0)
    categories = np.column_stack([rng.permutation(1500) % count for count in (700, 5)])
    X = np.column_stack(
        [categories, make_table(rng, 1500, ["infinite", "tiny", "huge", "neighbours"])]
    )
    X[:, 1:][rng.random((1500, 5)) < 0.2] = np.nan
    options = {"max_bins": max_bins, "splitter": splitter, "max_features": 1}
    tree, Y = grow(rng, X, case, categorical_features=[0, 1], **options)
    for _, rows, split, value in visit(tree, X):
        assert len(rows)
        if split is None:
            assert_allclose(value, Y[rows].mean(axis=0), atol=1e-12)
            assert not np.ptp(Y[rows], axis=0).any() or not any(
                len(all_sides(x)) for x in X[rows].T
            )


def test_random_thresholds_are_uniform_over_the_range_not_the_ranks():
    X = np.random.default_rng(0).lognormal(size=(50, 1))
    stumps = [
        DecisionTreeRegressor(splitter="random", max_depth=1, random_state=seed)
        for seed in range(200)
    ]
    thresholds = [
        stump.fit(X, X[:, 0]).estimators_.trees.splits["threshold"][0] for stump in stumps
    ]
    assert stats.kstest(thresholds, stats.uniform(X.min(), np.ptp(X)).cdf).pvalue > 0.01


def test_features_are_drawn_evenly():
    rng = np.random.default_rng(0)
    tree, _ = grow(rng, rng.normal(size=(3000, 11)), ("squared_error", 1), max_features=1)
    assert stats.chisquare(np.bincount(tree.splits["test"] >> FLAG_BITS)).pvalue > 0.001


@pytest.mark.parametrize("n_leaves", [2, 3, 10, 40])
def test_with_few_leaves_the_greatest_gains_come_first(n_leaves):
    rng = np.random.default_rng(n_leaves)
    X, weight = make_table(rng, 200, gaps=0.1), rng.lognormal(size=200)
    tree, Y = grow(rng, X, ("squared_error", 1), weight, max_leaf_nodes=n_leaves)
    leaves = [(rows, value) for _, rows, split, value in visit(tree, X) if split is None]
    expected = newton_leaves(X, Y[:, 0] * weight, weight, n_leaves)
    assert {tuple(rows) for rows, _ in leaves} == set(map(tuple, expected))
    for rows, value in leaves:
        assert_allclose(value, np.average(Y[rows], 0, weight[rows]))


@pytest.mark.parametrize("case", CRITERIA, ids=str)
@pytest.mark.parametrize("n_leaves", [2, 9])
def test_a_tree_with_limited_leaves_predicts_their_means(case, n_leaves):
    rng = np.random.default_rng(0)
    X, weight = make_table(rng, 300, gaps=0.1), rng.lognormal(size=300)
    tree, Y = grow(rng, X, case, weight, max_leaf_nodes=n_leaves, categorical_features=[1])
    assert len(tree.splits) == n_leaves - 1
    for _, rows, split, value in visit(tree, X):
        if split is None:
            assert_allclose(value, np.average(Y[rows], 0, weight[rows]), atol=1e-12)


@pytest.mark.parametrize("case", CRITERIA, ids=str)
def test_each_split_records_its_gain(case):
    rng = np.random.default_rng(0)
    X, weight = make_table(rng, 200, ["digits", "normal", "normal"], 0.1), rng.lognormal(size=200)
    tree, Y = grow(rng, X, case, weight, categorical_features=[0], max_depth=5)
    expected = [
        gains(case[0], goes_right(tree, split, X[rows])[None], Y[rows], weight[rows])[0]
        for _, rows, split, _ in visit(tree, X)
        if split is not None
    ]
    assert_allclose(np.sort(tree.gain_shares * tree.gain), np.sort(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("max_leaf_nodes", [None, 25])
def test_monotonic_constraints_hold_everywhere(criterion, splitter, max_leaf_nodes):
    rng = np.random.default_rng(0)
    X = make_table(rng, 500, ["normal", "normal", "digits", "normal"], gaps=0.15)
    y = make_labels(np.nan_to_num(X[:, 0]) - X[:, 1] + make_signal(rng, X), 2)
    is_classifier = criterion in ("gini", "entropy")
    model = (DecisionTreeClassifier if is_classifier else DecisionTreeRegressor)(
        criterion=criterion,
        splitter=splitter,
        max_leaf_nodes=max_leaf_nodes,
        monotonic_cst=[1, -1, 0, 0],
        categorical_features=[2],
        random_state=0,
    ).fit(X, y, rng.lognormal(size=500))
    predict = (lambda rows: model.predict_proba(rows)[:, 1]) if is_classifier else model.predict
    for feature, sign in (0, 1), (1, -1):
        steps = sign * steps_along(predict, X, feature)
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    ("scaled", "scale"), [("y", 2.0**-300), ("y", 2.0**300), ("weight", 1e-300), ("weight", 1e300)]
)
def test_the_unit_of_targets_and_weights_changes_no_split(scaled, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y, weight = make_signal(rng, X), rng.lognormal(size=200)
    model = DecisionTreeRegressor(max_depth=4, min_samples_leaf=5, random_state=0)
    expected = model.fit(X, y, weight).apply(X)
    model.fit(X, *((y * scale, weight) if scaled == "y" else (y, weight * scale)))
    assert_array_equal(model.apply(X), expected)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_random_thresholds_found_by_skip_points_are_uniform_and_match_the_partition():
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=0.5, size=(300_000, 1))
    forest = ExtraTreesRegressor(100, max_depth=1, random_state=0).fit(X, X[:, 0])
    splits = forest.members_.trees.splits
    inner = splits["threshold"][splits["threshold"] < np.quantile(X, 0.997)]
    assert stats.kstest(inner, stats.uniform(X.min(), inner.max() - X.min()).cdf).pvalue > 0.01
    assert len(inner) < 60  # If they were drawn by rank, nearly all would be below the quantile.
    assert_allclose(splits["left_share"], (splits["threshold"] >= X).mean(axis=0), rtol=1e-6)


def test_uneven_weights_do_not_make_many_categories_of_noise_look_useful():
    chosen = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.normal(size=5000), rng.integers(100, size=5000)])
        y, weight = X[:, 0] + 2 * rng.normal(size=5000) > 0, rng.lognormal(sigma=2, size=5000)
        tree = DecisionTreeClassifier(max_depth=1, categorical_features=[1]).fit(X, y, weight)
        chosen.append(tree.feature_importances_.argmax())
    assert chosen == [0] * 10


@pytest.mark.parametrize("seed", range(5))
def test_with_random_thresholds_a_weight_acts_as_copies_of_its_row(seed):
    rng = np.random.default_rng(seed)
    X, y, copies = rng.random((15, 30)), rng.integers(3, size=15), rng.integers(1, 4, size=15)
    make = partial(DecisionTreeClassifier, splitter="random", max_features=5, random_state=seed)
    weighted, repeated = make().fit(X, y, copies), make().fit(X.repeat(copies, 0), y.repeat(copies))
    new = rng.random((200, 30))
    assert_array_equal(weighted.predict(new), repeated.predict(new))
