"""Minimal cost-complexity pruning, as in CART.

Each split costs a *price*, which is scikit-learn's `ccp_alpha` in the units of the tree's gains.
"""

import heapq
from typing import NamedTuple

import numpy as np

from committee.engine.runtime.arrays import Floats, Records
from committee.engine.runtime.jit import kernel
from committee.engine.tree.trees import Tree

# Gains are stored to seven digits, and a price from `price_path` must still prune its branch.
_PRICE_MARGIN = 1 + 1e-6


def prune(tree: Tree, price: float) -> Tree:
    """The subtree with the greatest total gain, less `price` for each of its splits."""
    if not tree.n_splits:
        return tree
    gains = _split_gains(tree)
    net_gains = gains - price * _PRICE_MARGIN
    means = np.empty((tree.n_splits, tree.values.shape[1]))
    _evaluate_branches(np.array(tree.splits), np.array(tree.values), net_gains, means)
    kept = np.flatnonzero(net_gains > 0)
    if not len(kept):
        return Tree.from_buffers(tree.splits[:0], gains[:0], means[:1], tree.sets[:0], tree.weight)

    # A child that is pruned becomes a leaf, with the mean of its branch as its value.
    children = tree.children[kept]
    stays_split = (children > 0) & (net_gains[children.clip(0)] > 0)
    all_values = np.concatenate([tree.values, means])
    value_rows = np.where(children < 0, ~children, len(tree.values) + children)
    used_rows, leaves = np.unique(value_rows[~stays_split], return_inverse=True)

    stored_children = np.searchsorted(kept, children) - np.arange(len(kept))[:, None]
    stored_children[~stays_split] = ~leaves
    splits = tree.splits[kept]
    splits["left"], splits["right"] = stored_children.T
    return Tree.from_buffers(splits, gains[kept], all_values[used_rows], tree.sets, tree.weight)


def _split_gains(tree: Tree) -> Floats:
    return tree.gain_shares.astype(np.float64) * tree.gain


@kernel
def _evaluate_branches(splits: Records, values: Floats, net_gains: Floats, means: Floats) -> None:
    """Write each split's mean value, and add to its net gain those of the branches worth keeping.

    Afterwards, the splits to keep are exactly those with a positive net gain.
    """
    for index in range(len(splits) - 1, -1, -1):
        split = splits[index]
        left = means[index + split.left] if split.left > 0 else values[~split.left]
        right = means[index + split.right] if split.right > 0 else values[~split.right]
        for output in range(len(left)):
            shift = (left[output] - right[output]) * np.float64(split.left_share)
            means[index, output] = right[output] + shift
        for child in (split.left, split.right):
            if child > 0:
                net_gains[index] += max(net_gains[index + child], 0.0)
    # Whatever is below a pruned split goes with it.
    for index in range(len(splits)):
        for child in (splits[index].left, splits[index].right):
            if child > 0 and net_gains[index] <= 0:
                net_gains[index + child] = 0.0


class _Branch(NamedTuple):
    """Splits that are pruned together. A min-heap of these has the highest price on top."""

    negated_price: float
    gain: float
    n_splits: int


def price_path(tree: Tree) -> tuple[Floats, Floats]:
    """The ascending prices at which a branch is pruned, and the gain that is lost at each.

    From the leaves up, a split absorbs every branch below it that would otherwise outlast it.
    """
    gains = _split_gains(tree).tolist()
    children = tree.children.tolist()
    heaps: dict[int, list[_Branch]] = {}  # The branches at and below each split.
    for index in reversed(range(tree.n_splits)):
        below = [heaps.pop(child) if child > 0 else [] for child in children[index]]
        smaller, heap = sorted(below, key=len)
        for branch in smaller:
            heapq.heappush(heap, branch)
        gain = gains[index]
        n_splits = 1
        while heap and -heap[0].negated_price >= gain / n_splits:
            absorbed = heapq.heappop(heap)
            gain += absorbed.gain
            n_splits += absorbed.n_splits
        heapq.heappush(heap, _Branch(-gain / n_splits, gain, n_splits))
        heaps[index] = heap
    path = sorted(heaps.get(0, []), reverse=True)
    prices = np.array([-branch.negated_price for branch in path])
    return prices, np.array([branch.gain for branch in path])
