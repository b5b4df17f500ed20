"""Interventional tree SHAP: an unknown column takes its value from each background row in turn.

A row and a background row together reach a leaf unless both leave the path at the same player.
If the background row leaves it at `a` players and the row at `c` others, each of the first gains
the leaf's value over `a * binomial(a + c, a)`, and each of the others loses it over `c * binomial`.
Background rows are the 64 bits of a word, so all those with the same `a` are counted at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.intrinsics import call_llvm, intrinsic
from committee.engine.runtime.jit import aligned, inline, kernel
from committee.engine.runtime.simd import LANES, broadcast, load, maximum, store, to_bitmask, where
from committee.engine.runtime.vector_type import FLOATS
from committee.engine.shap.edge_list import (
    FOLLOWS,
    LEAVES_HERE,
    Block,
    Forest,
    Tour,
    follow,
    list_edges,
)

WORD = 64


class Pairs(NamedTuple):
    """What is known of the present path, by depth. A word has a bit for each background row."""

    background: Block
    partners: NDArray[np.int64]  # depths by rows: a word of those with which the row gets here
    n_left: Floats  # depths by rows: `c`
    by_count: NDArray[np.int64]  # depths by `a`: a word
    leaving: NDArray[np.int64]  # one a depth: a word of those that leave the path there
    players: NDArray[np.int64]  # one a depth
    gains: Floats  # depths by lanes, for one leaf

    @classmethod
    def with_room(cls, n_columns: int, depth: int, n_players: int, n_rows: int) -> "Pairs":
        return cls(
            Block.with_room(n_columns, depth, WORD),
            np.zeros((depth + 1, n_rows), np.int64),
            np.zeros((depth + 1, n_rows)),
            np.zeros((depth + 1, n_players + 2), np.int64),
            np.zeros(depth + 1, np.int64),
            np.zeros(depth + 1, np.int64),
            aligned((depth + 1) * LANES, np.float64).reshape(-1, LANES),
        )


@intrinsic
def _count_bits(_: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        counts = call_llvm(builder, f"llvm.ctpop.v{LANES}i64", given[0].type, *given)
        return builder.sitofp(counts, context.get_value_type(FLOATS))

    return FLOATS(words), emit


@intrinsic
def _union(_: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        name = f"llvm.vector.reduce.or.v{LANES}i64"
        return call_llvm(builder, name, given[0].type.element, *given)

    return types.int64(words), emit


@kernel
def add_by_background(
    forest: Forest,
    tour: Tour,
    block: Block,
    n_rows: int,
    pairs: Pairs,
    n_background: int,
    shares: Floats,
) -> None:
    """Add the rows' SHAP values, summed over the background, to players by outputs by rows."""
    edges, everyone = tour.edges, ~(-2 << (n_background - 1))
    pairs.by_count[0, 0] = everyone
    for row in range(pairs.partners.shape[1]):
        pairs.partners[0, row] = everyone if row < n_rows else 0
    for tree in range(len(forest.weights)):
        deepest = 1  # Below an edge that no pair gets through, there is nothing to do.
        for edge in edges[1 : list_edges(forest, tree, tour) + 1]:
            if edge.depth > deepest:
                continue
            follow(forest, tree, edges, edge, block, n_rows)
            follow(forest, tree, edges, edge, pairs.background, n_background)
            deepest = edge.depth + _descend(edge, block, n_rows, pairs)
            for row in range(0, n_rows if edge.leaf >= 0 else 0, LANES):
                if _weigh(edge.depth, row, block, pairs):
                    _credit(forest, tree, edge, row, pairs, shares)


@inline
def _descend(edge: Any, block: Block, n_rows: int, pairs: Pairs) -> bool:
    """Take the edge, and tell whether any pair gets through it."""
    depth, following, leaving = np.int64(edge.depth), 0, 0
    for first in range(0, WORD, LANES):
        state = load(pairs.background.states[depth], first)
        following |= to_bitmask(state == FOLLOWS) << first
        leaving |= to_bitmask(state == LEAVES_HERE) << first
    pairs.leaving[depth], pairs.players[depth] = leaving, edge.player
    moving = 0
    for count in range(edge.n_players + 1):
        above = pairs.by_count[depth - 1, count]
        pairs.by_count[depth, count], moving = above & ~leaving | moving, above & leaving
    pairs.by_count[depth, edge.n_players + 1] = 0
    anyone = broadcast(0)
    for row in range(0, n_rows, LANES):
        state = load(block.states[depth], row)
        partners = load(pairs.partners[depth - 1], row) & where(state == FOLLOWS, -1, following)
        store(pairs.partners[depth], row, partners)
        n_left = load(pairs.n_left[depth - 1], row) + where(state == LEAVES_HERE, 1.0, 0.0)
        store(pairs.n_left[depth], row, n_left)
        anyone |= partners
    return _union(anyone) != 0


@inline
def _weigh(depth: int, row: int, block: Block, pairs: Pairs) -> bool:
    """Write each edge's part of a leaf for eight rows, unless none of them can reach it."""
    partners, n_left = load(pairs.partners[depth], row), load(pairs.n_left[depth], row)
    waiting = _union(partners)
    if not waiting:
        return False
    for level in range(1, depth + 1):
        store(pairs.gains, level * LANES, broadcast(0.0))
    count, chance, loss = 0, broadcast(1.0), broadcast(0.0)  # chance: 1 / binomial(a + c, a)
    while waiting:
        group = pairs.by_count[depth, count] & waiting
        if group:
            alike, gain = partners & group, chance * (1 / max(count, 1))
            loss += _count_bits(alike) * chance
            for level in range(1, depth + 1):
                gained = _count_bits(alike & pairs.leaving[np.uint64(level)]) * gain
                store(pairs.gains, level * LANES, load(pairs.gains, level * LANES) + gained)
        waiting, count = waiting ^ group, count + 1
        chance *= count / (n_left + count)
    loss /= maximum(n_left, 1.0)
    for level in range(1, depth + 1):
        lost = where(load(block.states[np.uint64(level)], row) == LEAVES_HERE, loss, 0.0)
        store(pairs.gains, level * LANES, load(pairs.gains, level * LANES) - lost)
    return True


@inline
def _credit(forest: Forest, tree: int, edge: Any, row: int, pairs: Pairs, shares: Floats) -> None:
    values = forest.values[forest.starts[tree, 1] + edge.leaf]
    _, n_outputs, width = shares.shape
    for output in range(forest.n_skipped, len(values)):
        value = forest.weights[tree] * values[output]
        if value != 0:
            first = (forest.first_columns[tree] + output) * width + row
            for level in range(1, edge.depth + 1):
                at = pairs.players[np.uint64(level)] * n_outputs * width + first
                store(shares, at, load(shares, at) + load(pairs.gains, level * LANES) * value)
