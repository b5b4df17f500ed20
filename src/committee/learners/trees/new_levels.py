"""Keep fitted trees as they are when a warm start adds categories to their columns.

To those trees a new category must remain a missing value. A split by a set already sends it that
way, but a split that compares codes with a threshold would take its code for a large number.
"""

import numpy as np

from committee.data.schema import Schema
from committee.engine.runtime.arrays import Mask
from committee.engine.tree.category_sets import max_set_words, store_set
from committee.engine.tree.splits import IS_SET, copy_records
from committee.engine.tree.trees import Tree, Trees

_MAX_SET_WORDS = 2**27  # These take half a gigabyte.


def ignoring_new_levels(trees: Trees, old: Schema, new: Schema) -> Trees:
    """Trees that predict under the `new` schema as these do under the `old` one."""
    feature = trees.feature
    n_levels = old.n_levels[feature]
    has_grown = (new.n_levels > old.n_levels)[feature]
    sends_them_as_missing = ~trees.missing_left & (trees.threshold < n_levels)
    is_affected = has_grown & ~trees.is_categorical & ~sends_them_as_missing
    if not is_affected.any():
        return trees
    if sum(map(max_set_words, n_levels[is_affected].tolist())) > _MAX_SET_WORDS:
        raise ValueError(
            f"{old.describe_column(feature[is_affected][n_levels[is_affected].argmax()])} has too "
            "many categories for warm_start to add more. Declare all of them in a categorical "
            "dtype at the first fit, or set warm_start=False."
        )
    by_tree = np.split(is_affected, trees.split_offsets[1:-1])
    changed = [_with_sets(trees[index], chosen, old) for index, chosen in enumerate(by_tree)]
    return Trees.of(changed, trees.n_columns)


def _with_sets(tree: Tree, chosen: Mask, schema: Schema) -> Tree:
    """The tree with each chosen threshold replaced by the set of codes that it splits off."""
    splits = copy_records(tree.splits)
    sets = [tree.sets]
    start = len(tree.sets)
    n_levels = schema.n_levels[tree.feature]
    threshold = tree.threshold
    missing_left = tree.missing_left
    for split in np.flatnonzero(chosen):
        codes = np.arange(n_levels[split], dtype=np.uint32)
        goes_right = codes > threshold[split]
        words = np.empty(max_set_words(len(codes)), np.uint32)
        n_words = store_set(words, codes[goes_right == missing_left[split]])
        sets.append(words[:n_words])
        splits["threshold"][split] = start
        start += n_words
    splits["test"][chosen] |= IS_SET
    return tree._replace(splits=splits, sets=np.concatenate(sets))
