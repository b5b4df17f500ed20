"""Traversal and bit-vector evaluation against a plain Python traversal, on random trees."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.references import walk

from committee.engine.predict import predictor
from committee.engine.predict.bitvector_model import build_bitvector_model
from committee.engine.predict.cost_model import choose_method
from committee.engine.predict.predictor import add_values, leaf_nodes, tree_outputs
from committee.engine.tree.category_sets import max_set_words, read_set, store_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, SPLIT
from committee.engine.tree.trees import Tree, Trees

THRESHOLDS = np.concatenate([np.arange(-400, 400) / 8, [-np.inf, -1e30, 2.0**-100, np.inf]])
N_CATEGORIES = [5, 300, 4000]  # These are for the last three of the six columns.


def packed(codes, n_categories):
    words = np.empty(max_set_words(n_categories), np.uint32)
    return words[: store_set(words, np.array(codes, np.uint32))]


def random_tree(rng, n_splits, n_outputs):
    splits = np.zeros(n_splits, SPLIT)
    sets = np.empty(0, np.uint32)
    free_children = []
    for index, split in enumerate(splits):
        if index:
            parent, side = free_children.pop(rng.integers(len(free_children)))
            splits[side][parent] = index - parent
        free_children += [(index, "left"), (index, "right")]
        column = rng.integers(6)
        split["test"] = column << FLAG_BITS | rng.integers(2)
        split["threshold"] = rng.choice(THRESHOLDS)
        if column >= 3 and rng.random() < 0.8:
            n_categories = N_CATEGORIES[column - 3]
            codes = np.flatnonzero(rng.random(n_categories) < rng.choice([0.004, 0.5]))
            split["test"] |= IS_SET
            split["threshold"] = len(sets)
            sets = np.append(sets, packed(codes, n_categories))
    for leaf, (parent, side) in enumerate(free_children):
        splits[side][parent] = ~leaf
    values = rng.normal(size=(n_splits + 1, n_outputs))
    return Tree.from_buffers(splits, np.ones(n_splits), values, sets, 1.0)


def random_trees(rng, n_trees, max_splits, n_outputs=1):
    sizes = [max_splits, 0, *rng.integers(max_splits + 1, size=n_trees - 2)]
    return Trees.of([random_tree(rng, size, n_outputs) for size in sizes], 6)


def random_rows(rng, n_rows):
    """Values on the thresholds, beside them, missing and zero, all exact in float32."""
    numbers = rng.choice(THRESHOLDS, (n_rows, 3)).astype(np.float32)
    numbers = np.nextafter(numbers, numbers + rng.integers(-1, 2, numbers.shape).astype(np.float32))
    X = np.column_stack([numbers, rng.integers(N_CATEGORIES, size=(n_rows, 3))])
    return np.choose(rng.choice(3, X.shape, p=[0.8, 0.1, 0.1]), [X, np.nan, 0.0])


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize(
    ("n_trees", "max_splits", "n_outputs", "n_rows"),
    [
        (5, 9, 1, 1),
        (1100, 1, 1, 3),
        (3, 700, 3, 1500),
        (60, 120, 1, 2100),
        (30, 255, 2, 1700),
        (30, 512, 1, 1700),
        (3, 3000, 7, 600),
    ],
)
def test_predictions_have_the_bits_of_a_plain_traversal(
    n_trees, max_splits, n_outputs, n_rows, convert, monkeypatch
):
    rng = np.random.default_rng(n_trees)
    trees = random_trees(rng, n_trees, max_splits, n_outputs)
    X = random_rows(rng, n_rows)
    weights = rng.normal(size=n_trees)
    first_columns = rng.integers(3, size=n_trees, dtype=np.int32)
    start = rng.normal(size=(n_rows, n_outputs + 2))
    references = [walk(trees[index], X) for index in range(n_trees)]
    expected = start.copy()
    for (_, values), weight, first in zip(references, weights, first_columns, strict=True):
        expected[:, first : first + n_outputs] += weight * values

    model = build_bitvector_model(trees)
    for rows, chosen in product([slice(20), slice(None), slice(70)], [None, model]):
        monkeypatch.setattr(predictor, "choose_method", lambda *_, chosen=chosen, **__: (chosen, 1))
        total = start[rows].copy()
        add_values(trees, convert(X[rows]), total, weights, first_columns, 1)
        assert_array_equal(total, expected[rows])
    monkeypatch.undo()
    assert_array_equal(leaf_nodes(trees, convert(X), 1).T, [nodes for nodes, _ in references])
    assert_array_equal(list(tree_outputs(trees, convert(X))), [values for _, values in references])


@pytest.mark.parametrize("max_splits", [30, 400])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_threads_change_no_bit(max_splits, convert):
    rng = np.random.default_rng(0)
    trees = random_trees(rng, 30, max_splits)
    X = convert(random_rows(rng, 70_001))
    totals = np.zeros((4, 70_001, 1))
    for total, n_threads in zip(totals, (1, 2, 3, 5), strict=True):
        add_values(trees, X, total, np.ones(30), np.zeros(30, np.int32), n_threads)
        assert_array_equal(total, totals[0])
    assert_array_equal(leaf_nodes(trees, X, 3), leaf_nodes(trees, X, 1))


@pytest.mark.parametrize(
    "codes", [[], [0], [31, 32], [255], [256], [3, 70_000], range(0, 9000, 3)], ids=str
)
def test_a_set_is_stored_compactly_and_reads_back(codes):
    words = packed(codes, max(codes, default=0) + 1)
    assert read_set(words, 0).tolist() == list(codes)
    assert len(words) <= 1 + max(len(codes), 8)


def test_trees_are_joined_and_sliced_without_change():
    rng = np.random.default_rng(0)
    first = random_trees(rng, 4, 9)
    second = random_trees(rng, 3, 20)
    X = random_rows(rng, 50)
    expected = [*tree_outputs(first, X), *tree_outputs(second, X)]
    joined = pickle.loads(pickle.dumps(Trees.join([first, second])))
    assert_array_equal(list(tree_outputs(joined, X)), expected)
    assert_array_equal(list(tree_outputs(joined.first(5), X)), expected[:5])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left", 0),
        ("left", 30),
        ("left", 2**31 - 1),
        ("right", -32),
        ("right", -(2**31)),
        ("test", 6 << FLAG_BITS),
        ("threshold", np.nan),
        ("threshold", -1),
        ("threshold", 1e6),
        ("threshold", np.inf),
    ],
)
def test_a_damaged_split_is_refused(field, value):
    trees = random_trees(np.random.default_rng(0), 3, 30)
    splits = trees.splits.copy()
    splits[field][np.flatnonzero(splits["test"] & IS_SET)[0]] = value
    with pytest.raises(ValueError, match="damaged"):
        replace(trees, splits=splits)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("values", lambda values: values[:-1]),
        ("values", lambda values: values[:, :0]),
        ("values", np.float32),
        ("values", np.ravel),
        ("sets", lambda sets: sets | 1 << 31),
        ("starts", lambda starts: starts[[0, 2, 1, 3]]),
        ("starts", lambda starts: starts - 1),
        ("gains", lambda gains: gains[1:]),
        ("splits", lambda splits: splits[::-1]),
        ("n_columns", lambda _: 2),
    ],
)
def test_damaged_arrays_are_refused(name, damage):
    trees = random_trees(np.random.default_rng(0), 3, 30)
    with pytest.raises(ValueError, match="damaged"):
        replace(trees, **{name: damage(getattr(trees, name))})


@pytest.mark.parametrize(
    ("n_columns", "total_shape", "first_columns"),
    [
        (5, (4, 2), [0, 0]),
        (6, (3, 2), [0, 0]),
        (6, (4, 1), [0, 0]),
        (6, (4, 2), [0, 1]),
        (6, (4, 2), [0, -1]),
        (6, (4, 2), [0]),
    ],
)
def test_arguments_that_do_not_match_the_trees_are_refused(n_columns, total_shape, first_columns):
    trees = random_trees(np.random.default_rng(0), 2, 5, n_outputs=2)
    with pytest.raises(ValueError, match="trees"):
        add_values(
            trees, np.zeros((4, n_columns)), np.zeros(total_shape), np.ones(2), first_columns, 1
        )


def test_the_bitvector_model_is_built_only_once_it_would_have_paid():
    trees = random_trees(np.random.default_rng(0), 100, 60)
    splits = trees.splits.copy()
    splits["test"] &= ~np.uint32(IS_SET)
    trees = replace(trees, splits=splits, sets=trees.sets[:0], starts=trees.starts * [1, 1, 0])
    is_built = [choose_method(trees, 40, allow_bitvector=True)[0] is not None for _ in range(100)]
    assert not is_built[0]
    assert is_built[-1]
    assert choose_method(trees, 1, allow_bitvector=True)[0] is None
    assert choose_method(trees, 10_000, allow_bitvector=False)[0] is None


@pytest.mark.parametrize(("n_columns", "uses_bitvector"), [(6, True), (50_000, False)])
def test_a_wide_sparse_table_uses_traversal(n_columns, uses_bitvector):
    split = np.array([(0.5, ~0, ~1, 0, 0.5)], SPLIT)
    stump = Tree.from_buffers(
        split, np.ones(1), np.array([[0.0], [1.0]]), np.empty(0, np.uint32), 1.0
    )
    trees = Trees.of([stump] * 200, n_columns)
    total = np.zeros((2000, 1))
    X = sparse.eye_array(2000, n_columns, format="csr")
    add_values(trees, X, total, np.ones(200), np.zeros(200, np.int32), 1)
    assert_array_equal(total[:, 0], 200 * (np.arange(2000) == 0))
    assert (trees.cache["costs"].model is not None) == uses_bitvector


def test_a_huge_category_code_gets_no_bitvector_model():
    split = np.array([(0.0, ~0, ~1, IS_SET, 0.5)], SPLIT)
    tree = Tree.from_buffers(split, np.ones(1), np.zeros((2, 1)), packed([2**31], 64), 1.0)
    assert build_bitvector_model(Trees.of([tree], 1)) is None
