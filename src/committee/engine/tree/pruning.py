"""Cost-complexity pruning: keep the splits that gain more than a price for each."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.jit import kernel
from committee.engine.tree.trees import Tree

_SLACK = 1 + 1e-6  # Gains are stored to seven digits; a price from `price_path` must still bite.


def prune(tree: Tree, price: float) -> Tree:
    """The subtree with the greatest gain less `price` for each split."""
    n_splits = len(tree.splits)
    if not n_splits:
        return tree
    gains = tree.gain_shares.astype(np.float64) * tree.gain
    means, worth = np.empty((n_splits, tree.values.shape[1])), gains - price * _SLACK
    _appraise(np.array(tree.splits), np.array(tree.values), worth, means)
    kept = np.flatnonzero(worth > 0)
    if not len(kept):
        return Tree.copy_of(tree.splits[:0], gains[:0], means[:1], tree.sets[:0], tree.weight)
    splits, candidates = tree.splits[kept], np.concatenate([tree.values, means])
    children = np.column_stack([splits["left"], splits["right"]])
    below = kept[:, None] + np.maximum(children, 0)
    stays = (children > 0) & (worth[below] > 0)
    leaf_rows = np.where(children < 0, ~children, len(tree.values) + below)[~stays]
    used, leaves = np.unique(leaf_rows, return_inverse=True)
    children = np.searchsorted(kept, below) - np.arange(len(kept))[:, None]
    children[~stays] = ~leaves
    splits["left"], splits["right"] = children.T
    return Tree.copy_of(splits, gains[kept], candidates[used], tree.sets, tree.weight)


@kernel
def _appraise(splits: Any, values: Any, worth: Any, means: Any) -> None:
    """Find each split's mean value, and its worth with all below it: 0 or less where it goes."""
    for index in range(len(splits) - 1, -1, -1):
        split = splits[index]
        left = means[index + split.left] if split.left > 0 else values[~split.left]
        right = means[index + split.right] if split.right > 0 else values[~split.right]
        for output in range(len(left)):
            lead = (left[output] - right[output]) * np.float64(split.left_share)
            means[index, output] = right[output] + lead
        for child in (split.left, split.right):
            worth[index] += max(worth[index + child], 0.0) if child > 0 else 0.0
    for index in range(len(splits)):
        for child in (splits[index].left, splits[index].right):
            if child > 0 and worth[index] <= 0:
                worth[index + child] = 0.0


def price_path(tree: Tree) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The rising prices at which a branch is cut off, and the gain lost with each.

    From the leaves up, a split takes in every branch below that would otherwise outlast it.
    """
    gains = (tree.gain_shares.astype(np.float64) * tree.gain).tolist()
    children = tree.splits[["left", "right"]].tolist()
    branches: dict[int, list[tuple[float, float, int]]] = {}  # heaps of (-price, gain, splits)
    for index in reversed(range(len(gains))):
        few, many = sorted(
            (branches.pop(index + c) if c > 0 else [] for c in children[index]), key=len
        )
        for branch in few:
            heapq.heappush(many, branch)
        gain, count = gains[index], 1
        while many and -many[0][0] >= gain / count:
            _, more_gain, more_splits = heapq.heappop(many)
            gain, count = gain + more_gain, count + more_splits
        heapq.heappush(many, (-gain / count, gain, count))
        branches[index] = many
    path = np.array(sorted(branches.get(0, []), reverse=True)).reshape(-1, 3)
    return -path[:, 0], path[:, 1]
