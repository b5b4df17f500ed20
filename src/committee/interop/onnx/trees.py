"""Our trees as ONNX's TreeEnsemble, which compares and adds in float64."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.core.rules.weighted_sum import WeightedSum
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import FLAG_BITS, IS_SET, MISSING_RIGHT, SPLIT, Trees
from committee.interop.onnx.graph import Bulk, Value, apply, as_value, look_up

Indices = NDArray[np.int64]

_AT_MOST, _IS_MEMBER = 0, 6  # the operator's modes
_CELLS_A_ROW = 512  # of leaf values that are looked up at a time


def tree_sum(trees: Trees, numbers: Value, rule: WeightedSum) -> Value:
    """The rule's sum before its link.

    A leaf of the operator holds one number. Where ours hold several, it gives the leaf's row, and
    the rows are added in the trees' order, so that tied classes stay tied.
    """
    values = trees.values * _by_leaf(trees, rule.weights)[:, None]
    if values.shape[1] == 1:
        return _ensemble(trees, numbers, values[:, 0], rule.starts, len(rule.base)) + rule.base
    rows = _ensemble(trees, numbers, np.arange(float(len(values))), *_apart(trees))
    rows, step = apply("Transpose", rows.cast(np.int64)), 1 + _CELLS_A_ROW // values.shape[1]
    table, total = as_value(values), None
    for first in range(0, len(trees), step):
        terms = look_up(table, apply("Slice", rows, [first], [first + step]))
        terms = terms if total is None else apply("Concat", total, terms, axis=0)
        total = terms.reduce("Sum", axis=0)
    return apply("Squeeze", total, [0]) + rule.base


def tree_values(trees: Trees, numbers: Value) -> Value:
    """Rows by trees, for trees of one target."""
    return _ensemble(trees, numbers, trees.values[:, 0], *_apart(trees))


def _apart(trees: Trees) -> tuple[Indices, int]:
    return np.arange(len(trees)), len(trees)


def _by_leaf(trees: Trees, by_tree: NDArray[Any]) -> NDArray[Any]:
    return by_tree.repeat(np.diff(trees.starts[:, 1]))


def _ensemble(trees: Trees, numbers: Value, leaves: Floats, columns: Any, width: int) -> Value:
    """Each tree adds its leaf's number to its own one of `width` columns."""
    make = partial(_attributes, trees, leaves, columns)
    bulk = Bulk(make, _most_bytes(trees, width))
    return Value("TreeEnsemble", (numbers,), {"n_targets": width}, bulk)


def _most_bytes(trees: Trees, width: int) -> int:
    def listed(largest: int) -> int:  # a tag, and seven bits to a byte
        return 2 + largest.bit_length() // 7

    n_splits, n_leaves = len(trees.splits) + len(trees), len(trees.values) + 2 * len(trees)
    split = 9 + 3 * listed(1) + 2 * listed(n_splits + n_leaves) + listed(trees.n_columns)
    n_codes = len(trees.sets) + int(np.bitwise_count(trees.sets).sum())
    return n_splits * split + n_leaves * (8 + listed(width)) + 8 * n_codes


def _attributes(trees: Trees, leaves: Floats, columns: Any) -> Iterator[tuple[str, Any]]:
    splits, owners, roots = _splits(trees)
    is_set, gaps_go_right = splits["test"] & IS_SET != 0, splits["test"] & MISSING_RIGHT != 0
    if is_set.any():
        starts = trees.starts[owners[is_set], 2] + splits["threshold"][is_set].astype(np.int64)
        yield "membership_values", _members(trees.sets, starts)
    yield "tree_roots", roots.tolist()
    yield "nodes_modes", np.where(is_set, _IS_MEMBER, _AT_MOST).astype(np.uint8)
    yield "nodes_splits", np.where(is_set, 0, splits["threshold"])
    yield "nodes_featureids", (splits["test"] >> FLAG_BITS).tolist()
    yield "nodes_missing_value_tracks_true", (~is_set & ~gaps_go_right).view(np.uint8).tolist()

    children = np.array([splits["left"], splits["right"]])
    children = np.where(is_set & ~gaps_go_right, children[::-1], children)  # if true, if false
    is_leaf = children < 0
    ids = np.where(is_leaf, trees.starts[owners, 1] + ~children, np.arange(len(splits)) + children)
    copied = _part_equal_ids(ids, is_leaf, roots, len(leaves))
    for side, name in enumerate(("true", "false")):
        yield f"nodes_{name}nodeids", ids[side].tolist()
        yield f"nodes_{name}leafs", is_leaf[side].view(np.uint8).tolist()
    targets = _by_leaf(trees, columns)
    yield "leaf_weights", np.append(leaves, leaves[copied])
    yield "leaf_targetids", np.append(targets, targets[copied]).tolist()


def _splits(trees: Trees) -> tuple[NDArray[Any], Indices, Indices]:
    """All splits, each one's tree, and the roots. A lone leaf gets a split that leads to it."""
    splits, counts = trees.splits, np.diff(trees.starts[:, 0])
    if not counts.all():
        idle = np.array((0, ~0, ~0, 0, 0), SPLIT)
        splits, counts = np.insert(splits, trees.starts[:-1, 0][counts == 0], idle), counts.clip(1)
    return splits, np.arange(len(trees)).repeat(counts), counts.cumsum() - counts


def _part_equal_ids(ids: Indices, is_leaf: Any, roots: Indices, n_leaves: int) -> Indices:
    """Point roots whose two ids are equal at a copy of their leaf, and list the leaves to copy.

    Some releases of ONNX Runtime take such a root for a leaf, even if one id is a split's.
    """
    roots = roots[ids[0, roots] == ids[1, roots]]
    old, new = ids[0, roots], n_leaves + 2 * np.arange(len(roots))
    ids[is_leaf[:, roots].argmax(axis=0), roots] = new + (new == old)
    return old.repeat(2)


def _members(sets: NDArray[np.uint32], starts: Indices) -> Floats:
    """The codes of the sets at `starts`, each set ended by NaN. See `engine.sets`."""
    lengths, is_list = np.divmod(sets[starts].astype(np.int64), 2)
    owners = np.arange(len(starts)).repeat(lengths)
    places = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    words, is_code = sets[starts[owners] + 1 + places], is_list[owners] == 1
    bits = np.where(is_code, 1, words).astype("<u4")
    word, bit = np.divmod(np.flatnonzero(np.unpackbits(bits.view("u1"), bitorder="little")), 32)
    codes = np.where(is_code[word], words[word], 32 * places[word] + bit)
    # The operator takes no empty set, so one holds a number that is no code.
    counts = np.bincount(owners[word], minlength=len(starts))
    ends = (counts.clip(1) + 1).cumsum()
    members = np.full(ends[-1], 2.0**30)
    members[ends - 1] = np.nan
    members[np.arange(len(codes)) + (ends - 1 - counts.cumsum())[owners[word]]] = codes
    return members
