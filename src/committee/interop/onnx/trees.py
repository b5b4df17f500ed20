"""Our trees as ONNX's TreeEnsemble operator, which compares and adds in float64."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.core.rules.weighted_sum import WeightedSum
from committee.engine.runtime.arrays import Codes, Floats, Indices, Integers, Mask
from committee.engine.tree.trees import Trees
from committee.interop.onnx.graph import (
    LazyAttributes,
    NodeAttribute,
    Tensor,
    apply,
    as_tensor,
    gather,
)

# These are the operator's modes of a split.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
_NOT_A_CODE = 2.0**30
_LEAF_VALUES_PER_BATCH = 512  # This limits the memory that the runtime needs for each row.
_FLOAT_BYTES = 8


def tree_sum(trees: Trees, numbers: Tensor, rule: WeightedSum) -> Tensor:
    """The rule's sum before its link.

    A leaf of the operator holds one number. Where ours hold several, the operator gives the leaf's
    index, and the leaves' values are added in the trees' order, so that tied classes stay tied.
    """
    values = trees.values * rule.weights[trees.tree_of_value, None]
    if values.shape[1] == 1:
        return _tree_ensemble(trees, numbers, values[:, 0], rule.starts, len(rule.base)) + rule.base
    leaves = _column_per_tree(trees, numbers, np.arange(len(values), dtype=np.float64))
    leaves_by_tree = apply("Transpose", leaves.cast(np.int64))
    table = as_tensor(values)
    batch_size = 1 + _LEAF_VALUES_PER_BATCH // values.shape[1]

    def batch(first_tree: int) -> Tensor:
        return gather(
            table, apply("Slice", leaves_by_tree, [first_tree], [first_tree + batch_size])
        )

    total = batch(0).reduce("Sum", axis=0)
    for first_tree in range(batch_size, len(trees), batch_size):
        total = apply("Concat", total, batch(first_tree), axis=0).reduce("Sum", axis=0)
    return apply("Squeeze", total, [0]) + rule.base


def tree_values(trees: Trees, numbers: Tensor) -> Tensor:
    """The predictions of trees that have one target, as rows by trees."""
    return _column_per_tree(trees, numbers, trees.values[:, 0])


def _column_per_tree(trees: Trees, numbers: Tensor, leaf_values: Floats) -> Tensor:
    return _tree_ensemble(trees, numbers, leaf_values, np.arange(len(trees)), len(trees))


def _tree_ensemble(
    trees: Trees, numbers: Tensor, leaf_values: Floats, columns: NDArray[np.integer], n_columns: int
) -> Tensor:
    """Each tree adds the value of its leaf to the output column that `columns` gives for it."""
    compute = partial(_attributes, trees, leaf_values, columns)
    lazy_attributes = LazyAttributes(compute, _max_bytes(trees, n_columns))
    return Tensor("TreeEnsemble", (numbers,), {"n_targets": n_columns}, lazy_attributes)


def _max_bytes(trees: Trees, n_columns: int) -> int:
    """An upper bound on the size of `_attributes`."""

    def integer_bytes(largest: int) -> int:
        # Protobuf writes an item of a list as a tag, and then seven bits to a byte.
        return 2 + largest.bit_length() // 7

    # Each tree may get one more split, and two more leaves.
    n_splits = int(trees.n_splits.sum()) + len(trees)
    n_leaves = len(trees.values) + 2 * len(trees)
    # A split has a threshold, a mode of one byte, three flags, two children and a feature.
    split_bytes = _FLOAT_BYTES + 1 + 3 * integer_bytes(1)
    split_bytes += 2 * integer_bytes(n_splits + n_leaves) + integer_bytes(trees.n_columns)
    leaf_bytes = _FLOAT_BYTES + integer_bytes(n_columns)
    offsets, codes = trees.category_lists()
    n_membership_values = len(codes) + 2 * len(offsets)
    return n_splits * split_bytes + n_leaves * leaf_bytes + _FLOAT_BYTES * n_membership_values


class _SplitNodes(NamedTuple):
    """The splits of all trees. Each tree needs one, so a lone leaf gets a dummy split."""

    feature: Indices
    threshold: Floats
    is_categorical: Mask
    missing_left: Mask
    children: Indices  # As in `Trees.children`, they are numbered within their tree.
    tree: Indices
    roots: Indices  # This alone has an item for each tree.


def _split_nodes(trees: Trees) -> _SplitNodes:
    dummies = trees.split_offsets[:-1][trees.n_splits == 0]
    counts = np.maximum(trees.n_splits, 1)
    return _SplitNodes(
        feature=np.insert(trees.feature, dummies, 0),
        threshold=np.insert(trees.threshold, dummies, 0.0),
        is_categorical=np.insert(trees.is_categorical, dummies, False),
        missing_left=np.insert(trees.missing_left, dummies, True),
        children=np.insert(trees.children, dummies, ~0, axis=0),  # Both are the tree's one leaf.
        tree=np.arange(len(trees)).repeat(counts),
        roots=counts.cumsum() - counts,
    )


def _attributes(
    trees: Trees, leaf_values: Floats, columns: NDArray[np.integer]
) -> Iterator[tuple[str, NodeAttribute]]:
    nodes = _split_nodes(trees)
    is_categorical = nodes.is_categorical
    if is_categorical.any():
        yield "membership_values", _membership_values(*trees.category_lists())
    yield "tree_roots", nodes.roots.tolist()
    yield "nodes_modes", np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)
    yield "nodes_splits", np.where(is_categorical, 0, nodes.threshold)
    yield "nodes_featureids", nodes.feature.tolist()
    yield "nodes_missing_value_tracks_true", _as_integers(~is_categorical & nodes.missing_left)

    # Row 0 is the child where the test is true, and row 1 where it is false. A split's categories
    # go to the side that missing values do not, so there the true child may be the right one.
    left_and_right = nodes.children.T
    children = np.where(is_categorical & nodes.missing_left, left_and_right[::-1], left_and_right)
    is_leaf = children < 0
    leaf_ids = trees.value_offsets[nodes.tree] + ~children
    ids = np.where(is_leaf, leaf_ids, nodes.roots[nodes.tree] + children)
    copied = _separate_equal_ids(ids, is_leaf, nodes.roots, len(leaf_values))
    for side, name in enumerate(("true", "false")):
        yield f"nodes_{name}nodeids", ids[side].tolist()
        yield f"nodes_{name}leafs", _as_integers(is_leaf[side])
    leaf_columns = columns[trees.tree_of_value]
    yield "leaf_weights", np.append(leaf_values, leaf_values[copied])
    yield "leaf_targetids", np.append(leaf_columns, leaf_columns[copied]).tolist()


def _as_integers(mask: Mask) -> list[int]:
    return mask.view(np.uint8).tolist()


def _separate_equal_ids(ids: Indices, is_leaf: Mask, roots: Indices, n_leaves: int) -> Indices:
    """Point each root whose two child ids are equal at a copy of its leaf, by changing `ids`.

    Some releases of ONNX Runtime take such a root for a leaf, even if one id is a split's. The
    result lists the leaves to append. Each is there twice, in case the first copy has the old id.
    """
    roots = roots[ids[0, roots] == ids[1, roots]]
    old_ids = ids[0, roots]
    new_ids = n_leaves + 2 * np.arange(len(roots))
    leaf_sides = is_leaf[:, roots].argmax(axis=0)
    ids[leaf_sides, roots] = np.where(new_ids == old_ids, new_ids + 1, new_ids)
    return old_ids.repeat(2)


def _membership_values(offsets: Integers, codes: Codes) -> Floats:
    """The sets of `Trees.category_lists` as the operator takes them: each is ended by NaN."""
    counts = np.diff(offsets)
    # The operator takes no empty set, so such a set holds one number that is not a code.
    sizes = np.maximum(counts, 1) + 1
    ends = sizes.cumsum()
    values = np.full(ends[-1], _NOT_A_CODE)
    values[ends - 1] = np.nan
    shifts = ends - sizes - offsets[:-1]
    values[np.arange(len(codes)) + shifts.repeat(counts)] = codes
    return values
