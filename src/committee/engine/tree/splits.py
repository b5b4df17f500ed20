"""The packed record of a split: how kernels follow it, and how Python decodes it.

A stored child above zero is the distance to a later split. A child below zero is a leaf, and
`~child` is its row in the tree's own values. No index refers outside its tree, so trees are joined
and sliced without being rewritten. The record is part of the model file's format.
"""

import numpy as np

from committee.engine.runtime.arrays import Codes, Floats, Indices, Mask, Record, Records
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import inline, signed
from committee.engine.tree.category_sets import contains

SPLIT = np.dtype(
    [
        # Values above it go right. In a categorical split, it is where the set begins.
        ("threshold", "<f8"),
        ("left", "<i4"),
        ("right", "<i4"),
        # It is `feature << FLAG_BITS | flags`.
        ("test", "<u4"),
        # The fraction of the split's training weight that went left.
        ("left_share", "<f4"),
    ]
)
FLAG_BITS = 2
MISSING_RIGHT = 1
IS_SET = 2  # The split is categorical. Its set goes to the side that missing values do not.

_FLAG_MASK = (1 << FLAG_BITS) - 1
_INT32_PER_SPLIT = SPLIT.itemsize // 4
_INT32_BEFORE_LEFT = 2


@inline
def goes_right(split: Record, value: float, sets: Codes, first_set: int) -> bool:
    """Whether a value goes right. `first_set` is where the split's tree begins in `sets`."""
    if split.test & IS_SET:
        return goes_right_categorical(split, value, sets, first_set)
    return goes_right_numeric(split, value)


@inline
def goes_right_numeric(split: Record, value: float) -> bool:
    """As `goes_right`, for a split that is known to have a threshold."""
    is_missing = value != value
    return (value > split.threshold) | (is_missing & (split.test & MISSING_RIGHT != 0))


@inline
def goes_right_categorical(split: Record, value: float, sets: Codes, first_set: int) -> bool:
    """As `goes_right`, for a split that is known to have a set."""
    is_in_set = contains(sets, first_set + int(split.threshold), value)
    return is_in_set ^ (split.test & MISSING_RIGHT != 0)


@inline
def child_of(splits: Records, index: int, right: int) -> int:
    """A split's stored `left` or `right`, read by its address so that there is no branch."""
    offset = _INT32_PER_SPLIT * index + _INT32_BEFORE_LEFT + right
    return signed(load_item(splits.view(np.int32), offset))


@inline
def link_child(splits: Records, node: int, child: int) -> None:
    """Record that a node is the split with index `child` or, if that is negative, a leaf."""
    parent = (node - 1) >> 1
    stored = child - parent if child > 0 else child
    if node & 1:
        splits[parent].left = stored
    elif node:
        splits[parent].right = stored


def copy_records(records: Records) -> Records:
    """A copy that is made as plain bytes, since NumPy copies records slowly, field by field."""
    return records.view(np.uint8).copy().view(records.dtype)


def decode_features(splits: Records) -> Indices:
    """The feature that each split tests."""
    return (splits["test"] >> FLAG_BITS).astype(np.intp)


def decode_is_categorical(splits: Records) -> Mask:
    """Whether each split has a set of categories, and no threshold."""
    return splits["test"] & IS_SET != 0


def decode_missing_left(splits: Records) -> Mask:
    """Whether each split sends missing values left."""
    return splits["test"] & MISSING_RIGHT == 0


def decode_thresholds(splits: Records) -> Floats:
    """Each split's threshold, or NaN if it is categorical."""
    return np.where(decode_is_categorical(splits), np.nan, splits["threshold"])


def decode_children(splits: Records, numbers: Indices | None = None) -> Indices:
    """Each split's left and right child, as a split's number in its tree or as `~leaf`.

    If the splits are not those of one tree, `numbers` holds each one's own number in its tree.
    """
    if numbers is None:
        numbers = np.arange(len(splits))
    stored = np.column_stack([splits["left"], splits["right"]]).astype(np.intp)
    return np.where(stored > 0, stored + numbers[:, None], stored)


def renumber_features(splits: Records, new_features: Indices, n_features: int | None) -> Records:
    """A copy of the splits, in which feature `f` has become `new_features[f]`."""
    features = np.asarray(new_features)[decode_features(splits)]
    limit = 1 << (32 - FLAG_BITS) if n_features is None else n_features
    if ((features < 0) | (features >= limit)).any():
        raise ValueError("A feature that the trees use has no valid new number.")
    return replace_features(splits, features)


def replace_features(splits: Records, features: Indices) -> Records:
    """A copy of the splits, in which split `i` tests `features[i]`."""
    replaced = copy_records(splits)
    replaced["test"] = features << FLAG_BITS | splits["test"] & _FLAG_MASK
    return replaced
