"""A tree as the list of its edges in depth-first order, left before right."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats, Integers, Records
from committee.engine.runtime.jit import device_function, kernel
from committee.engine.tree.splits import FLAG_BITS
from committee.engine.tree.trees import FIRST_SPLIT, FIRST_VALUE, Trees

# An edge leads from a split to one child. Its *path* is the edges from the root down to and
# including itself. Edge 0 is a placeholder that leads to the root.
EDGE = np.dtype(
    [
        ("share", "f8"),  # The fraction of the split's training weight that took this edge.
        # The product of the shares of this player's edges on the path, as in TreeSHAP.
        ("zero_fraction", "f8"),
        ("path_share", "f8"),  # The product of all the shares on the path.
        ("split", "i4"),  # The split's index among those of all the trees.
        ("is_right", "i4"),
        ("leaf", "i4"),  # The child's row in the tree's values. It is negative for a split.
        ("player", "i4"),  # The player that the split tests.
        ("parent", "i4"),  # The edge that leads to the split.
        ("previous", "i4"),  # The nearest edge above that has the same player, or 0.
        ("depth", "i4"),  # The number of edges on the path.
        ("n_players", "i4"),  # The number of distinct players on the path.
    ]
)


class ExplainedTrees(NamedTuple):
    """A weighted sum of trees, as in `WeightedTrees`, and what is to be explained of it."""

    splits: Records  # Shape (n_splits,), of all the trees.
    sets: Codes  # Shape (n_words,): the packed category sets.
    starts: Integers  # Shape (n_trees + 1, 3): where each tree's splits, values and sets begin.
    values: Floats  # Shape (n_values, n_tree_outputs): the leaves' predictions.
    weights: Floats  # Shape (n_trees,): the factor of each tree's values.
    first_columns: NDArray[np.int32]  # Shape (n_trees,): the result's output for a tree's output 0.
    players: NDArray[np.int32]  # Shape (n_columns,): each column's player.
    n_skipped: int  # So many leading columns of `values` are not explained.


class EdgeList(NamedTuple):
    """Space for the edges of one tree at a time."""

    edges: Records  # Shape (2 * max_splits + 1,), of dtype EDGE.
    # Shape (n_players,): each player's deepest edge on the current path, or 0.
    deepest_edges: NDArray[np.int32]

    @classmethod
    def allocate(cls, trees: Trees, n_players: int) -> Self:
        """A list that is long enough for any of the trees."""
        edges = np.zeros(2 * trees.n_splits.max() + 1, EDGE)
        edges["zero_fraction"][0] = edges["path_share"][0] = 1
        return cls(edges, np.zeros(n_players, np.int32))


@device_function
def list_edges(trees: ExplainedTrees, tree: int, edge_list: EdgeList) -> int:
    """Write one tree's edges from position 1 on, and return how many there are."""
    edges, deepest_edges = edge_list
    split_index = trees.starts[tree, FIRST_SPLIT]
    n_edges = 2 * (trees.starts[tree + 1, FIRST_SPLIT] - split_index)
    is_right = False
    parent = 0
    for index in range(1, n_edges + 1):
        edge = edges[index]
        above = edges[parent]
        split = trees.splits[split_index]
        child = split.right if is_right else split.left
        edge.split = split_index
        edge.is_right = is_right
        edge.parent = parent
        edge.leaf = ~child
        edge.player = trees.players[split.test >> FLAG_BITS]
        edge.previous = deepest_edges[edge.player]
        edge.depth = above.depth + 1
        edge.n_players = above.n_players + (edge.previous == 0)
        left_share = np.float64(split.left_share)
        edge.share = 1 - left_share if is_right else left_share
        edge.zero_fraction = edge.share * edges[edge.previous].zero_fraction
        edge.path_share = edge.share * above.path_share
        if child > 0:
            deepest_edges[edge.player] = index
            split_index += child
            is_right = False
            parent = index
        else:
            # Go back up to the nearest left edge. Its right sibling is next.
            while edge.is_right:
                edge = edges[edge.parent]
                deepest_edges[edge.player] = edge.previous
            split_index = edge.split
            is_right = True
            parent = edge.parent
    return n_edges


@kernel
def compute_statistics(
    trees: ExplainedTrees, edge_list: EdgeList, depths: Integers, n_players: Integers, means: Floats
) -> None:
    """Find each tree's depth, the most players on one path, and its mean over the training rows.

    The three arrays for them must hold zeros.
    """
    for tree in range(len(depths)):
        values = trees.values[trees.starts[tree, FIRST_VALUE] :]
        n_edges = list_edges(trees, tree, edge_list)
        # A tree without splits has only edge 0, whose leaf is 0 and whose path share is 1.
        for edge in edge_list.edges[min(n_edges, 1) : n_edges + 1]:
            if edge.leaf >= 0:
                depths[tree] = max(depths[tree], edge.depth)
                n_players[tree] = max(n_players[tree], edge.n_players)
                for output in range(values.shape[1]):
                    means[tree, output] += edge.path_share * values[edge.leaf, output]
