"""The decoded properties of trees, against a walk that knows nothing of the packed records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import committee
from committee.engine.predict.predictor import tree_outputs
from committee.engine.tree.trees import Tree, Trees


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 2)), rng.integers([6, 400], size=(600, 2))])
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


@pytest.fixture(scope="module")
def trees(X):
    """Trees of several depths, with thresholds and sets, and one without any split."""
    filled = np.nan_to_num(X)
    y = filled[:, 0] + np.sin(filled[:, 1]) + filled[:, 2] % 2 + filled[:, 3] % 3
    grown = []
    for max_depth, target in [(3, y), (1, np.ones(len(y))), (None, y), (1, y)]:
        model = committee.DecisionTreeRegressor(
            max_depth=max_depth, categorical_features=[2, 3], random_state=0
        )
        grown.append(model.fit(X, target).estimators_.trees)
    trees = Trees.join(grown)
    assert trees.is_categorical.any()
    assert not trees.is_categorical.all()
    return trees


def walk(tree, X):
    """Yield the leaf that each row ends in, and the number of splits on its way there."""
    feature, threshold, children = tree.feature, tree.threshold, tree.children
    missing_left, is_categorical = tree.missing_left, tree.is_categorical
    for row in X:
        node = 0 if tree.n_splits else ~0
        depth = 0
        while node >= 0:
            value = row[feature[node]]
            if is_categorical[node]:
                goes_left = (value in tree.categories(node)) != missing_left[node]
            else:
                goes_left = missing_left[node] if np.isnan(value) else value <= threshold[node]
            node = children[node, 0 if goes_left else 1]
            depth += 1
        yield ~node, depth


@pytest.fixture(scope="module")
def encoded(X):
    """X as the trees read it, with each category replaced by its position among those seen."""
    encoded = X.copy()
    for column in (2, 3):
        present = ~np.isnan(X[:, column])
        encoded[present, column] = np.unique_inverse(X[present, column]).inverse_indices
    return encoded


def test_walking_the_views_gives_the_predictions_depths_and_leaves(trees, encoded):
    for index, outputs in enumerate(tree_outputs(trees, encoded)):
        leaves, depths = np.transpose(list(walk(trees[index], encoded)))
        assert_array_equal(trees[index].values[leaves], outputs)
        assert trees.depths[index] == depths.max()
        assert trees.n_leaves[index] == len(set(leaves))


@pytest.mark.parametrize(
    "name", ["feature", "threshold", "children", "missing_left", "is_categorical", "left_share"]
)
def test_the_views_of_all_trees_concatenate_those_of_each(trees, name):
    each = [getattr(trees[index], name) for index in range(len(trees))]
    assert_array_equal(getattr(trees, name), np.concatenate(each))
    assert not getattr(trees, name).flags.writeable
    assert not each[0].flags.writeable


def test_offsets_and_owners_locate_each_tree(trees):
    for index in range(len(trees)):
        tree = trees[index]
        own_splits = np.arange(*trees.split_offsets[index : index + 2])
        own_values = np.arange(*trees.value_offsets[index : index + 2])
        assert_array_equal(np.flatnonzero(trees.tree_of_split == index), own_splits)
        assert_array_equal(np.flatnonzero(trees.tree_of_value == index), own_values)
        assert_array_equal(trees.values[own_values], tree.values)
        assert trees.n_splits[index] == tree.n_splits == len(own_splits)
        assert_allclose(trees.split_gains[own_splits].sum(), tree.gain, rtol=1e-5)


def test_category_lists_hold_the_categories_of_each_split(trees):
    each = [trees[index] for index in range(len(trees))]
    expected = [
        tree.categories(split).tolist()
        for tree in each
        for split in np.flatnonzero(tree.is_categorical)
    ]
    offsets, codes = trees.category_lists()
    assert [part.tolist() for part in np.split(codes, offsets[1:-1])] == expected
    assert_array_equal(np.isnan(trees.threshold), trees.is_categorical)


def test_a_split_with_a_threshold_has_no_categories(trees):
    tree = trees[2]
    with pytest.raises(ValueError, match="has a threshold"):
        tree.categories(np.flatnonzero(~tree.is_categorical)[0])


def test_renumbered_features_read_a_rearranged_table(trees, encoded):
    new_features = np.array([5, 0, 3, 1])
    wider = np.zeros((len(encoded), 6))
    wider[:, new_features] = encoded
    expected = list(tree_outputs(trees, encoded))
    assert_array_equal(list(tree_outputs(trees.with_features(new_features, 6), wider)), expected)
    one = trees[2].with_features(new_features)
    assert isinstance(one, Tree)
    assert_array_equal(next(tree_outputs(Trees.of([one], 6), wider)), expected[2])


@pytest.mark.parametrize("number", [-1, 4])
def test_a_used_feature_needs_a_valid_new_number(trees, number):
    with pytest.raises(ValueError, match="no valid new number"):
        trees.with_features(np.array([number, 1, 2, 3]), 4)
