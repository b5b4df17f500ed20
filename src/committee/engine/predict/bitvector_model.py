"""Convert trees to the form that bit-vector evaluation reads.

A *condition* is what a split asks of a row: whether a feature is above a threshold, or whether it
is in a set of categories. Splits with the same feature and threshold share one condition. The
conditions of categorical splits are numbered first, and each kind is grouped by feature.

Bitmask 0 is always empty. Each feature has its own range of the bitmasks after it, and the first in
that range holds the rows where the feature is missing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.mapper import BinMapper
from committee.engine.runtime.arrays import Codes, Floats, Indices, Integers, Mask, Records
from committee.engine.runtime.jit import kernel, signed
from committee.engine.tree.category_sets import decode_sets
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT
from committee.engine.tree.trees import FIRST_SET, FIRST_SPLIT, Trees

BLOCK_ROWS = 512  # A bitmask has a bit for each row of a block, and so fills one vector.
LEAF_BITS = 16  # The width of a leaf's number.
MAX_SPLITS = (1 << LEAF_BITS) - 1  # A larger tree has more leaves than can be numbered.

# A numeric feature's condition `c` is that its bin code is at least `c`. Codes 0 and 1 are those of
# missing values and of the lowest values, so its thresholds begin at this condition.
FIRST_THRESHOLD = 2

_MAX_CATEGORY = 1 << 13  # Every code up to a feature's highest needs a bitmask.
_MAX_SET_WORDS = 1 << 20  # This limits all the packed sets together.
# A numeric feature needs more bitmasks than thresholds: for missing values, and for what is written
# past the last threshold.
_SPARE_BITMASKS = 6

_BITVECTOR_SPLIT = np.dtype(
    [
        ("condition", "u4"),
        # Its rows count as meeting the condition: the feature's missing values, or bitmask 0.
        ("missing_bitmask", "u4"),
        ("leaf", "u4"),  # The leaf that the split divides.
    ]
)
_FEATURE_CONDITIONS = np.dtype(
    [
        ("column", "i8"),
        ("first_condition", "i8"),
        ("n_conditions", "i8"),  # The number of its sets, or of its distinct thresholds.
        ("first_bitmask", "i8"),
        ("n_categories", "i8"),  # The highest code in its sets, plus 1.
    ]
)


class BitvectorModel(NamedTuple):
    """Trees as lists of conditions, and of splits that refer to them.

    A tree begins as leaf 0, which holds every row. Its split `s` then divides one leaf: the rows
    that meet the condition form the new leaf `s + 1`, and the others stay.
    """

    splits: Records  # One _BITVECTOR_SPLIT for each of `Trees.splits`.
    value_rows: NDArray[np.int32]  # Shape (n_splits + n_trees,): a leaf's row in its tree's values.
    numeric_features: Records  # One _FEATURE_CONDITIONS for each feature that has thresholds.
    mapper: BinMapper  # Its edges are the thresholds of `numeric_features`.
    categorical_features: Records  # One _FEATURE_CONDITIONS for each feature that has sets.
    set_offsets: Integers  # Shape (n_sets + 1,): where each condition's set begins in `categories`.
    categories: Codes  # The codes of all the sets, concatenated.
    n_conditions: int
    n_bitmasks: int
    max_leaves: int  # The number of leaves in the largest tree.


def build_bitvector_model(trees: Trees) -> BitvectorModel | None:
    """Convert the trees, or return None if their sets would take too much memory."""
    # NumPy reads contiguous copies faster than fields, and sorts narrow integers in linear time.
    tests = trees.splits["test"].copy()
    thresholds = trees.splits["threshold"].copy()
    columns = (tests >> FLAG_BITS).astype(np.min_scalar_type(trees.n_columns))
    n_splits = trees.n_splits

    # List the splits of each kind in order of column, and the numeric ones then by threshold.
    is_categorical = tests & IS_SET != 0
    categorical = np.flatnonzero(is_categorical)
    categorical = categorical[np.argsort(columns[categorical], kind="stable")]
    numeric = np.flatnonzero(~is_categorical)
    numeric = numeric[np.argsort(thresholds[numeric])]
    numeric = numeric[np.argsort(columns[numeric], kind="stable")]

    tree_starts = trees.starts[:-1, FIRST_SET].repeat(n_splits)[categorical]
    set_starts = tree_starts + thresholds[categorical].astype(np.int64)
    listed = _list_sets(columns[categorical], trees.sets, set_starts)
    if listed is None:
        return None
    categorical_features, set_offsets, categories = listed
    numeric_features, mapper, conditions, feature_of_split = _list_thresholds(
        columns[numeric], thresholds[numeric], first_condition=len(categorical)
    )

    counts = 1 + categorical_features["n_categories"] + categorical_features["n_conditions"]
    n_bitmasks = _assign_bitmasks(categorical_features, counts, first_bitmask=1)
    # Only thresholds that divide a block's rows differently need bitmasks of their own.
    counts = np.minimum(numeric_features["n_conditions"], BLOCK_ROWS) + _SPARE_BITMASKS
    n_bitmasks = _assign_bitmasks(numeric_features, counts, first_bitmask=n_bitmasks)

    splits = np.zeros(len(tests), _BITVECTOR_SPLIT)
    splits["condition"][categorical] = np.arange(len(categorical))
    splits["condition"][numeric] = conditions
    missing_bitmasks = numeric_features["first_bitmask"][feature_of_split]
    # Multiplying by the flag selects the empty bitmask 0 where missing values go left.
    splits["missing_bitmask"][numeric] = missing_bitmasks * (tests[numeric] & MISSING_RIGHT)
    value_rows = np.zeros(len(tests) + len(trees), np.int32)
    _number_leaves(trees.splits, trees.starts, splits, value_rows)

    n_numeric_conditions = int((FIRST_THRESHOLD + numeric_features["n_conditions"]).sum())
    return BitvectorModel(
        splits=splits,
        value_rows=value_rows,
        numeric_features=numeric_features,
        mapper=mapper,
        categorical_features=categorical_features,
        set_offsets=set_offsets,
        categories=categories,
        n_conditions=len(categorical) + n_numeric_conditions,
        n_bitmasks=n_bitmasks,
        max_leaves=int(n_splits.max()) + 1,
    )


def _list_sets(
    columns: NDArray[np.integer], sets: Codes, set_starts: Integers
) -> tuple[Records, Integers, Codes] | None:
    """List the conditions of categorical splits that are sorted by column.

    Returns the features' records and what `decode_sets` returns, or None if the sets are too large.
    """
    n_words = int((sets[set_starts] >> 1).sum())  # A set's header holds its length.
    if n_words > min(len(sets), _MAX_SET_WORDS):  # It exceeds `len(sets)` if splits share sets.
        return None
    offsets, categories = decode_sets(sets, set_starts)
    if categories.max(initial=0) > _MAX_CATEGORY:
        return None
    features = _group_by_feature(columns, first_condition=0, n_reserved=0)
    by_feature = np.split(categories, offsets[features["first_condition"]])[1:]
    features["n_categories"] = [int(codes.max(initial=0)) + 1 for codes in by_feature]
    return features, offsets, categories


def _list_thresholds(
    columns: NDArray[np.integer], thresholds: Floats, first_condition: int
) -> tuple[Records, BinMapper, Indices, Indices]:
    """List the conditions of numeric splits that are sorted by column and threshold.

    Returns the features' records, their mapper, and each split's condition and record.
    """
    starts_feature = _starts_run(columns)
    feature_of_split = starts_feature.cumsum() - 1
    is_distinct = starts_feature | _starts_run(thresholds)
    features = _group_by_feature(columns[is_distinct], first_condition, n_reserved=FIRST_THRESHOLD)
    # A last edge at infinity makes a bin for the values above a feature's highest threshold.
    edges = np.insert(thresholds[is_distinct], features["n_conditions"].cumsum(), np.inf)
    mapper = BinMapper.from_edges(edges, features["n_conditions"] + 1)
    n_reserved = FIRST_THRESHOLD * (feature_of_split + 1)
    conditions = first_condition - 1 + is_distinct.cumsum() + n_reserved
    return features, mapper, conditions, feature_of_split


def _starts_run(items: NDArray[np.number]) -> Mask:
    """Whether each item is the first in a run of equal ones."""
    return np.concatenate([[True], items[1:] != items[:-1]])[: len(items)]


def _group_by_feature(
    columns: NDArray[np.integer], first_condition: int, n_reserved: int
) -> Records:
    """A record for each run of one column, which takes `n_reserved` conditions besides its own."""
    run_starts = np.flatnonzero(_starts_run(columns))
    features = np.zeros(len(run_starts), _FEATURE_CONDITIONS)
    features["column"] = columns[run_starts]
    features["n_conditions"] = np.diff(run_starts, append=len(columns))
    reserved_before = n_reserved * np.arange(len(run_starts))
    features["first_condition"] = first_condition + run_starts + reserved_before
    return features


def _assign_bitmasks(features: Records, counts: Integers, first_bitmask: int) -> int:
    """Give each feature its count of consecutive bitmasks, and return the next free one."""
    features["first_bitmask"] = first_bitmask + counts.cumsum() - counts
    return first_bitmask + int(counts.sum())


@kernel
def _number_leaves(
    tree_splits: Records, starts: Integers, splits: Records, value_rows: NDArray[np.int32]
) -> None:
    """Fill in the leaf that each of `splits` divides, and each final leaf's row of values."""
    for tree in range(len(starts) - 1):
        first = starts[tree, FIRST_SPLIT]
        for index in range(first, starts[tree + 1, FIRST_SPLIT]):
            split = tree_splits[index]
            if_unmet, if_met = split.left, split.right
            if split.test & IS_SET and split.test & MISSING_RIGHT:  # Then the set goes left.
                if_unmet, if_met = if_met, if_unmet
            old_leaf = signed(splits[index].leaf)
            new_leaf = index - first + 1
            for child, leaf in ((if_unmet, old_leaf), (if_met, new_leaf)):
                if child > 0:
                    splits[index + child].leaf = leaf
                else:
                    value_rows[first + tree + leaf] = ~child
