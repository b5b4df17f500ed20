"""A tree as its edges in depth-first order, and a block of rows that follows all of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.jit import device_function, inline, kernel
from committee.engine.runtime.simd import LANES, load, store, where
from committee.engine.tree.splits import FLAG_BITS, goes_right

EDGE = np.dtype(
    [
        ("share", "f8"),  # of the training weight at the split
        ("cover", "f8"),  # the product of the shares of this player's edges, down to this one
        ("mass", "f8"),  # the product of all shares, down to this one
        ("split", "i4"),
        ("is_right", "i4"),
        ("leaf", "i4"),  # its row of the tree's values; below zero where a split follows
        ("player", "i4"),
        ("parent", "i4"),  # the edge above; edge 0 leads to the root
        ("earlier", "i4"),  # the nearest edge above that has the same player, or 0
        ("depth", "i4"),
        ("n_players", "i4"),  # distinct ones, down to this edge
    ]
)
# How a row stands to an edge, judged by the edges of that edge's player alone.
LEFT_EARLIER, LEAVES_HERE, FOLLOWS = range(3)


class Forest(NamedTuple):
    """Weighted trees. A player is what gets a Shapley value: one column, or its copies."""

    splits: Any
    sets: NDArray[np.uint32]
    starts: NDArray[np.int64]
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    first_columns: NDArray[np.int32]
    players: NDArray[np.int32]  # one a column
    n_skipped: int  # leading columns of `values` that are not explained


class Tour(NamedTuple):
    edges: Any
    latest: NDArray[np.int32]  # each player's lowest edge on the present path

    @classmethod
    def with_room(cls, starts: NDArray[np.int64], n_players: int) -> "Tour":
        edges = np.zeros(2 * np.diff(starts[:, 0]).max() + 1, EDGE)
        edges["cover"][0] = edges["mass"][0] = 1
        return cls(edges, np.zeros(n_players, np.int32))


class Block(NamedTuple):
    """Rows side by side, so that a vector holds eight of them."""

    columns: NDArray[np.float64]  # columns by rows
    sides: NDArray[np.uint8]  # depths by rows: 1 where the split there sends the row right
    states: NDArray[np.uint8]  # depths by rows

    @classmethod
    def with_room(cls, n_columns: int, depth: int, n_rows: int) -> "Block":
        sides, states = np.full((2, depth + 1, n_rows), FOLLOWS, np.uint8)
        return cls(np.zeros((n_columns, n_rows)), sides, states)


@device_function
def list_edges(forest: Forest, tree: int, tour: Tour) -> int:
    """Write the tree's edges from position 1 on, and count them."""
    edges, latest = tour
    split, is_right, parent = forest.starts[tree, 0], False, 0
    count = 2 * (forest.starts[tree + 1, 0] - split)
    for index in range(1, count + 1):
        edge, above, test = edges[index], edges[parent], forest.splits[split]
        child = test.right if is_right else test.left
        edge.split, edge.is_right, edge.parent, edge.leaf = split, is_right, parent, ~child
        edge.player = forest.players[test.test >> FLAG_BITS]
        edge.earlier = latest[edge.player]
        edge.depth, edge.n_players = above.depth + 1, above.n_players + (edge.earlier == 0)
        edge.share = 1 - np.float64(test.left_share) if is_right else np.float64(test.left_share)
        edge.cover, edge.mass = edge.share * edges[edge.earlier].cover, edge.share * above.mass
        if child > 0:
            latest[edge.player] = index
            split, is_right, parent = split + child, False, index
        else:
            while edge.is_right:
                edge = edges[edge.parent]
                latest[edge.player] = edge.earlier
            split, is_right, parent = edge.split, True, edge.parent
    return count


@kernel
def survey(forest: Forest, tour: Tour, depths: Any, n_players: Any, means: Any) -> None:
    """Each tree's depth, the most players on one of its paths, and its mean over training rows."""
    for tree in range(len(depths)):
        values = forest.values[forest.starts[tree, 1] :]
        count = list_edges(forest, tree, tour)
        # A tree without splits has only edge 0, whose leaf is 0 and whose mass is 1.
        for edge in tour.edges[min(count, 1) : count + 1]:
            if edge.leaf >= 0:
                depths[tree] = max(depths[tree], edge.depth)
                n_players[tree] = max(n_players[tree], edge.n_players)
                for output in range(values.shape[1]):
                    means[tree, output] += edge.mass * values[edge.leaf, output]


@inline
def follow(forest: Forest, tree: int, edges: Any, edge: Any, block: Block, n_rows: int) -> None:
    """Set the rows' states at the edge's depth."""
    sides, states = block.sides[edge.depth], block.states[edge.depth]
    if not edge.is_right:
        split, first_set = forest.splits[edge.split], forest.starts[tree, 2]
        column = block.columns[split.test >> FLAG_BITS]
        for row in range(n_rows):
            sides[row] = goes_right(split, column[row], forest.sets, first_set)
    before, side = block.states[edges[edge.earlier].depth], np.int64(edge.is_right)
    for row in range(0, n_rows, LANES):
        state = where(load(sides, row) == side, FOLLOWS, LEAVES_HERE)
        store(states, row, where(load(before, row) == FOLLOWS, state, LEFT_EARLIER))
