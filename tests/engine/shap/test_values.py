"""TreeSHAP interventional Shapley values from all coalitions, on random trees."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from support.shapley_references import brute_force, expected_by_cover

from committee.engine.predict.predictor import add_values
from committee.engine.shap import values as module
from committee.engine.shap.values import add_shap_values, tree_statistics
from committee.engine.tree.splits import FLAG_BITS, IS_SET, SPLIT
from committee.engine.tree.trees import Tree, Trees


def make_tree(rng, columns, n_outputs, is_chain=False):
    """A random tree with a split on each of `columns`. Column 0 holds categories."""
    splits = np.zeros(len(columns), SPLIT)
    free_children = []
    for index, column in enumerate(columns):
        if index:
            parent, side = free_children.pop(-1 if is_chain else rng.integers(len(free_children)))
            splits[side][parent] = index - parent
        share = 0.002 if is_chain else rng.choice([0, 1, *rng.random(6)])
        test = column << FLAG_BITS | rng.integers(2)
        if column == 0:
            test |= IS_SET
            threshold = 2 * index
        else:
            threshold = 0 if is_chain else rng.integers(4)
        splits[index] = threshold, 0, 0, test, share
        free_children += [(index, "left"), (index, "right")]
    for leaf, (parent, side) in enumerate(free_children):
        splits[side][parent] = ~leaf
    shape = len(columns) + 1, n_outputs
    values = rng.normal(size=shape) * (rng.random(shape) < 0.6)
    sets = np.array([(2, rng.integers(32)) for _ in columns], np.uint32).ravel()
    return Tree(splits, np.zeros(len(splits), np.float32), values, sets, 0.0, 1.0)


def make_case(seed, n_rows, n_columns=4):
    rng = np.random.default_rng(seed)
    n_outputs = 1 + seed % 3
    trees = [make_tree(rng, rng.integers(n_columns, size=n), n_outputs) for n in (14, 0, 1, 5)]
    X = rng.integers(5, size=(n_rows, n_columns)).astype(float)
    X[rng.random(X.shape) < 0.15] = np.nan
    return Trees.of(trees, n_columns), X


def explain(trees, X, background=None, players=None, n_threads=1):
    players = np.arange(trees.n_columns) if players is None else players
    total = np.zeros((X.shape[0], players.max() + 1, trees.values.shape[1] + 1))
    add_shap_values(trees, X, background, total, *weights_and_columns(trees), players, n_threads)
    return total


def weights_and_columns(trees):
    return 1.0 + np.arange(len(trees)), np.arange(len(trees)) % 2


def predict(trees, X):
    total = np.zeros((len(X), trees.values.shape[1] + 1))
    add_values(trees, X, total, *weights_and_columns(trees), 1)
    return total


def path_dependent_value(trees, row, coalition):
    total = np.zeros(trees.values.shape[1] + 1)
    for tree, (weight, first) in enumerate(zip(*weights_and_columns(trees), strict=True)):
        total[first:][: len(total) - 1] += weight * expected_by_cover(trees[tree], row, coalition)
    return total


@pytest.mark.parametrize("seed", range(6))
def test_path_dependent_values_equal_brute_force(seed):
    trees, X = make_case(seed, 11, n_columns=2 + seed)
    for row, found in zip(X, explain(trees, X), strict=True):
        expected = brute_force(
            lambda coalition, row=row: path_dependent_value(trees, row, coalition), len(row)
        )
        np.testing.assert_allclose(found, expected, atol=1e-12)
    means = [expected_by_cover(trees[tree], X[0], ()) for tree in range(len(trees))]
    np.testing.assert_allclose(tree_statistics(trees).means, means, atol=1e-14)


@pytest.mark.parametrize(("seed", "n_background"), [*enumerate([1, 7, 63, 64, 65, 150])])
def test_interventional_values_equal_brute_force(seed, n_background):
    trees, X = make_case(seed, 11 + n_background, n_columns=2 + seed)
    X, background = X[:11], X[11:]
    for row, found in zip(X, explain(trees, X, background), strict=True):

        def coalition_value(coalition, row=row):
            mixed = np.where([column in coalition for column in range(len(row))], row, background)
            return predict(trees, mixed).mean(axis=0)

        np.testing.assert_allclose(found, brute_force(coalition_value, len(row)), atol=1e-12)


def test_copies_of_a_column_are_one_player():
    trees, X = make_case(1, 9, n_columns=5)
    players = np.array([0, 1, 2, 1, 2])
    for row, found in zip(X, explain(trees, X, players=players), strict=True):

        def coalition_value(coalition, row=row):
            return path_dependent_value(
                trees, row, set(np.flatnonzero(np.isin(players, list(coalition))))
            )

        np.testing.assert_allclose(found, brute_force(coalition_value, 3), atol=1e-12)


@pytest.mark.parametrize("has_background", [False, True])
def test_threads_blocks_and_containers_change_no_bit(has_background):
    trees, X = make_case(2, 9000)
    background = X[:70] if has_background else None
    expected = explain(trees, X, background)
    np.testing.assert_array_equal(explain(trees, X, background, n_threads=3), expected)
    np.testing.assert_array_equal(explain(trees, X[-1:], background), expected[-1:])
    for convert in (sparse.csr_array, sparse.csc_array, np.asfortranarray, np.float32):
        other = convert(background) if has_background else None
        np.testing.assert_array_equal(explain(trees, convert(X[:99]), other), expected[:99])


@pytest.mark.parametrize("n_columns", [3, 1200])
def test_trees_of_over_a_thousand_levels(n_columns, monkeypatch):
    rng = np.random.default_rng(0)
    chain = make_tree(rng, 1 + np.arange(1200) % n_columns, 1, is_chain=True)
    trees = Trees.of([chain], n_columns + 1)
    X = (rng.random((12, n_columns + 1)) > np.geomspace(1e-4, 0.9, 12)[:, None]).astype(float)
    found = explain(trees, X)
    predicted = predict(trees, X)
    mean = tree_statistics(trees).means[0, 0]
    np.testing.assert_allclose(found.sum(axis=1)[:, 0] + mean, predicted[:, 0], atol=1e-10)
    interventional = explain(trees, X, X).sum(axis=1)
    np.testing.assert_allclose(interventional, predicted - predicted.mean(axis=0), atol=1e-10)
    monkeypatch.setattr(module, "points_needed", lambda n_players: (n_players + 1) // 2)
    np.testing.assert_allclose(found, explain(trees, X), atol=1e-10)


def test_trees_that_do_not_fit_the_result_are_refused():
    trees, X = make_case(0, 3)
    wider = replace(trees, values=np.tile(trees.values, 3))
    for model, players in [(wider, np.arange(4)), (trees, np.arange(4) + 1), (trees, np.arange(3))]:
        with pytest.raises(ValueError, match="damaged"):
            add_shap_values(
                model, X, None, np.zeros((3, 4, 2)), *weights_and_columns(trees), players, 1
            )
