"""The share of each split's weight that goes left, for rows of unequal weight.

Histograms hold hessians and counts, but no weights. So the weights are added up in the leaves, as
integers whose sums do not depend on the threads, and a finished tree's shares follow from those.
"""

import numpy as np

from committee.engine.grow.leafwise.state import LeafwiseTreeBuffer
from committee.engine.histogram.build import SUM_BITS
from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.jit import inline, kernel


def quantise_weights(weight: Floats | None) -> Integers:
    """Positive integers in proportion to the weights, or none if all rows weigh the same."""
    if weight is None or weight.min() == weight.max():
        return np.empty(0, np.int64)
    return np.ceil(weight / weight.sum() * 2.0**SUM_BITS).clip(1).astype(np.int64)


def weigh_left_shares(buffer: LeafwiseTreeBuffer, n_trees: int) -> None:
    """Turn the first trees' shares of rows into shares of weight, and clear their leaf weights."""
    if len(buffer.row_weights):
        _set_left_shares(buffer, n_trees, np.empty(buffer.splits.shape[1], np.int64))
        buffer.leaf_weights[:n_trees] = 0


@kernel
def _set_left_shares(buffer: LeafwiseTreeBuffer, n_trees: int, split_weights: Integers) -> None:
    """Add up the weights from the leaves to the root. `split_weights` is scratch space."""
    for tree in range(n_trees):
        leaf_weights = buffer.leaf_weights[tree]
        for index in range(buffer.sizes[tree, 0] - 1, -1, -1):
            split = buffer.splits[tree, index]
            left = _child_weight(split.left, split_weights[index:], leaf_weights)
            right = _child_weight(split.right, split_weights[index:], leaf_weights)
            split_weights[index] = left + right
            split.left_share = left / (left + right)


@inline
def _child_weight(child: int, later_split_weights: Integers, leaf_weights: Integers) -> int:
    """The weight below a stored child, which is the distance to a later split or else `~leaf`."""
    return later_split_weights[child] if child > 0 else leaf_weights[~child]
