"""Path-dependent tree SHAP: an unknown column sends a row both ways, as the training rows went.

A Shapley value is the integral over t, from 0 to 1, of a player's effect when each other player is
known with chance t. A row then reaches a leaf with a product of one factor a player,
`cover + t * (follows - cover)`. That is a polynomial, so Gauss-Legendre points integrate it exactly
and an edge costs one step a point, where the original algorithm takes the square of the depth.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_legendre

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import aligned, inline, kernel
from committee.engine.runtime.simd import LANES, broadcast, load, padded, store, where
from committee.engine.shap.edge_list import (
    FOLLOWS,
    LEAVES_HERE,
    Block,
    Forest,
    Tour,
    follow,
    list_edges,
)

# What is kept of an edge, for each point: of its player's factor, the inverse and the weighted
# logarithmic derivative; and by the row's state, how the edge changes the product and the latter.
_INVERSE, _SLOPE, _RATIO_FOLLOWS, _RATIO_LEAVES, _GAIN_FOLLOWS, _GAIN_LEAVES = range(6)


def points_needed(n_players: NDArray[np.int64]) -> NDArray[np.int64]:
    """Half the degree; on very long paths fewer, as exp(-2 points² / degree) is below rounding."""
    return np.ceil(np.minimum(n_players / 2, 4.3 * np.sqrt(n_players))).astype(np.int64)


@cache
def _quadratures(most_points: int) -> Floats:
    """For each number of points: the points t, their weights, and weight / (t - 1)."""
    table = np.zeros((most_points + 1, 3, padded(most_points)))
    table[:, 0] = 0.5
    for count in range(1, most_points + 1):
        roots, weights = roots_legendre(count)
        table[count, :, :count] = (roots + 1) / 2, weights / 2, weights / (roots - 1)
    return table


class Paths(NamedTuple):
    """What is known of the present path, by depth. A line is vectors of rows by points."""

    n_points: NDArray[np.int64]  # one a tree
    quadratures: Floats
    terms: Floats  # depths by the six terms above by points
    reach: Floats  # depths by a line: the product of the factors so far
    sums: Floats  # depths by outputs by a line: of the leaves' values below, times their reach
    is_summed: NDArray[np.bool_]  # depths by outputs; most subtrees hold few of many classes

    @classmethod
    def with_room(cls, n_points: Any, depth: int, n_outputs: int, n_rows: int) -> "Paths":
        quadratures = _quadratures(int(n_points.max()))
        terms = np.zeros((depth + 1, 6, quadratures.shape[2]))
        line = n_rows * int(n_points.max())
        reach = aligned((depth + 1) * line, np.float64).reshape(depth + 1, line)
        sums = aligned(reach.size * n_outputs, np.float64).reshape(depth + 1, n_outputs, line)
        terms[0, _INVERSE] = reach[0] = 1
        return cls(n_points, quadratures, terms, reach, sums, np.zeros(sums.shape[:2], bool))


@kernel
def add_by_cover(
    forest: Forest, tour: Tour, block: Block, n_rows: int, paths: Paths, shares: Floats
) -> None:
    """Add the rows' SHAP values to `shares`, which is players by outputs by rows."""
    edges = tour.edges
    for tree in range(len(forest.weights)):
        n_points, weight = paths.n_points[tree], forest.weights[tree]
        values, first = forest.values[forest.starts[tree, 1] :], forest.first_columns[tree]
        for edge in edges[1 : list_edges(forest, tree, tour) + 1]:
            follow(forest, tree, edges, edge, block, n_rows)
            _write_terms(edge, edges[edge.earlier].depth, paths, n_points)
            _descend(edge, block, n_rows, paths, n_points)
            is_done = edge.leaf >= 0
            while is_done:
                for output in range(forest.n_skipped, values.shape[1]):
                    if edge.leaf >= 0:
                        below, factor = paths.reach[edge.depth], weight * values[edge.leaf, output]
                    else:
                        below = paths.sums[edge.depth, output]
                        factor = np.float64(paths.is_summed[edge.depth, output])
                        paths.is_summed[edge.depth, output] = False
                    if factor != 0:
                        own = shares[edge.player, first + output]
                        _climb(edge, output, below, factor, block, n_rows, paths, n_points, own)
                is_done = edge.is_right and edge.depth > 1
                edge = edges[edge.parent]


@inline
def _write_terms(edge: Any, earlier_depth: int, paths: Paths, n_points: int) -> None:
    """A player's later edge replaces the factor of its earlier one. No divisor is below t."""
    rule = paths.quadratures[n_points]
    own, earlier = paths.terms[edge.depth], paths.terms[earlier_depth]
    for point in range(0, n_points, LANES):
        t = load(rule[0], point)
        undo, slope_before = load(earlier[_INVERSE], point), load(earlier[_SLOPE], point)
        factor = edge.cover + t * (1 - edge.cover)
        inverse = 1.0 / factor
        slope = load(rule[1], point) * (1 - edge.cover) * inverse
        store(own[_INVERSE], point, inverse)
        store(own[_SLOPE], point, slope)
        store(own[_RATIO_FOLLOWS], point, factor * undo)
        store(own[_RATIO_LEAVES], point, edge.cover * (1.0 - t) * undo)
        store(own[_GAIN_FOLLOWS], point, slope - slope_before)
        store(own[_GAIN_LEAVES], point, load(rule[2], point) - slope_before)


@inline
def _descend(edge: Any, block: Block, n_rows: int, paths: Paths, n_points: int) -> None:
    above, here, share = paths.reach[edge.depth - 1], paths.reach[edge.depth], edge.share
    states, terms = block.states[edge.depth], paths.terms[edge.depth]
    if_follows, if_leaves, at = terms[_RATIO_FOLLOWS], terms[_RATIO_LEAVES], 0
    for row in range(0, n_rows, LANES):
        state = load(states, row)
        follows, leaves = state == FOLLOWS, state == LEAVES_HERE
        for point in range(n_points):
            ratio = where(follows, if_follows[point], where(leaves, if_leaves[point], share))
            store(here, at, load(above, at) * ratio)
            at += LANES


@inline
def _climb(
    edge: Any,
    output: int,
    below: Floats,
    factor: float,
    block: Block,
    n_rows: int,
    paths: Paths,
    n_points: int,
    shares: Floats,
) -> None:
    """Credit the edge's player with the leaves below it, and pass their sum to the edge above."""
    above, adds = paths.sums[edge.depth - 1, output], paths.is_summed[edge.depth - 1, output]
    paths.is_summed[edge.depth - 1, output] = edge.depth > 1
    states, terms = block.states[edge.depth], paths.terms[edge.depth]
    if_follows, if_leaves, at = terms[_GAIN_FOLLOWS], terms[_GAIN_LEAVES], 0
    for row in range(0, n_rows, LANES):
        following = leaving = broadcast(0.0)
        for point in range(n_points):
            leaves = load(below, at)
            following += leaves * if_follows[point]
            leaving += leaves * if_leaves[point]
            store(above, at, leaves * factor + load(above, at) if adds else leaves * factor)
            at += LANES
        state = load(states, row)
        gain = where(state == FOLLOWS, following, where(state == LEAVES_HERE, leaving, 0.0))
        store(shares, row, load(shares, row) + gain * factor)
