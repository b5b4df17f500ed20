"""Path-dependent TreeSHAP: an absent player sends a row both ways, as the training rows went.

A Shapley value is the integral over `t`, from 0 to 1, of a player's effect when each other player
is present with probability `t`. A row then reaches a leaf with a probability that is a product.
Each player on the path has the factor `zero_fraction + t * (follows - zero_fraction)`, where
`follows` is 1 if the row follows all that player's edges, and otherwise 0.

The product is a polynomial, so Gauss-Legendre quadrature integrates it exactly. An edge costs one
step for each quadrature point, where the original algorithm takes the square of the depth.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import roots_legendre

from committee.engine.runtime.arrays import Floats, Integers, Mask, Record
from committee.engine.runtime.jit import aligned, inline, kernel
from committee.engine.runtime.simd import broadcast, load, padded, store, where
from committee.engine.runtime.vector_type import LANES
from committee.engine.shap.edge_list import EdgeList, ExplainedTrees, list_edges
from committee.engine.shap.row_states import DIVERGES_HERE, FOLLOWS, RowStates, update_states
from committee.engine.tree.trees import FIRST_VALUE

# A quadrature has the points `t`, their weights, and `weight / (t - 1)`. The last is the slope, as
# defined below, of a row that diverges.
_POINTS, _WEIGHTS, _DIVERGED_SLOPES = range(3)

# An edge has these terms at each point. The first two are for a row that follows: the inverse of
# the player's factor, and its *slope*, which is the player's effect on the factor, divided by the
# factor, times the point's weight. The others depend on the row's state: the ratio by which the
# edge changes the product, and the amount by which it changes the slope.
_N_TERMS = 6
_INVERSE, _SLOPE, _RATIO_FOLLOWS, _RATIO_DIVERGES, _DELTA_FOLLOWS, _DELTA_DIVERGES = range(_N_TERMS)

# The error is about exp(-2 * n_points ** 2 / degree). With this many points for each square root of
# the degree, that is below rounding.
_POINTS_PER_ROOT_DEGREE = 4.3


def points_needed(n_players: Integers) -> Integers:
    """The quadrature points for paths with so many players: half as many, or fewer if very long."""
    enough_for_rounding = _POINTS_PER_ROOT_DEGREE * np.sqrt(n_players)
    return np.ceil(np.minimum(n_players / 2, enough_for_rounding)).astype(np.int64)


@cache
def _quadratures(max_points: int) -> Floats:
    """The Gauss-Legendre quadrature on (0, 1) for each number of points up to `max_points`."""
    table = np.zeros((max_points + 1, 3, padded(max_points)))
    table[:, _POINTS] = 0.5  # Kernels compute with the padding too, and must not divide by zero.
    for n_points in range(1, max_points + 1):
        roots, weights = roots_legendre(n_points)
        table[n_points, _POINTS, :n_points] = (roots + 1) / 2
        table[n_points, _WEIGHTS, :n_points] = weights / 2
        table[n_points, _DIVERGED_SLOPES, :n_points] = weights / (roots - 1)
    return table


class PathDependentWorkspace(NamedTuple):
    """What is known at each depth of the current path.

    The last axis of `products` and `sums` is a flattened (block_rows / LANES, n_points, LANES).
    """

    n_points: Integers  # Shape (n_trees,): the number of quadrature points for each tree.
    quadratures: Floats  # Shape (max_points + 1, 3, padded points), indexed by `n_points`.
    terms: Floats  # Shape (max_depth + 1, _N_TERMS, padded points).
    # Shape (max_depth + 1, block_rows * max_points): the product of the factors down to this edge.
    products: Floats
    # Shape (max_depth + 1, n_tree_outputs, block_rows * max_points): the sum, over the finished
    # leaves below this edge, of each leaf's weighted value times its product.
    sums: Floats
    # Shape (max_depth + 1, n_tree_outputs): whether `sums` holds anything there. It saves work,
    # since most subtrees have only a few of many classes.
    has_sum: Mask

    @classmethod
    def allocate(
        cls, n_points: Integers, max_depth: int, n_tree_outputs: int, block_rows: int
    ) -> Self:
        """A workspace for trees up to `max_depth` deep, with `n_points` for each of them."""
        n_depths = max_depth + 1
        max_points = int(n_points.max())
        quadratures = _quadratures(max_points)
        terms = np.zeros((n_depths, _N_TERMS, quadratures.shape[2]))
        terms[0, _INVERSE] = 1
        products = aligned((n_depths, block_rows * max_points), np.float64)
        products[0] = 1
        sums = aligned((n_depths, n_tree_outputs, block_rows * max_points), np.float64)
        has_sum = np.zeros((n_depths, n_tree_outputs), bool)
        return cls(n_points, quadratures, terms, products, sums, has_sum)


@kernel
def add_path_dependent(
    trees: ExplainedTrees,
    edge_list: EdgeList,
    block: RowStates,
    n_rows: int,
    workspace: PathDependentWorkspace,
    shap_values: Floats,
) -> None:
    """Add a block's SHAP values to `shap_values`, of shape (n_players, n_outputs, block_rows)."""
    edges = edge_list.edges
    for tree in range(len(trees.weights)):
        n_points = workspace.n_points[tree]
        weight = trees.weights[tree]
        values = trees.values[trees.starts[tree, FIRST_VALUE] :]
        first_column = trees.first_columns[tree]
        n_edges = list_edges(trees, tree, edge_list)
        for edge in edges[1 : n_edges + 1]:
            update_states(trees, tree, edges, edge, block, n_rows)
            _compute_terms(edge, edges[edge.previous].depth, workspace, n_points)
            _extend_path(edge, block, n_rows, workspace, n_points)
            # A leaf finishes its edge, and a finished right edge finishes the one above it.
            is_finished = edge.leaf >= 0
            while is_finished:
                for output in range(trees.n_skipped, values.shape[1]):
                    if edge.leaf >= 0:
                        below = workspace.products[edge.depth]
                        scale = weight * values[edge.leaf, output]
                    else:
                        below = workspace.sums[edge.depth, output]
                        scale = np.float64(workspace.has_sum[edge.depth, output])
                        workspace.has_sum[edge.depth, output] = False
                    if scale != 0:
                        out = shap_values[edge.player, first_column + output]
                        _finish_edge(
                            edge, output, below, scale, block, n_rows, workspace, n_points, out
                        )
                is_finished = edge.is_right and edge.depth > 1
                edge = edges[edge.parent]


@inline
def _compute_terms(
    edge: Record, previous_depth: int, workspace: PathDependentWorkspace, n_points: int
) -> None:
    """Fill `terms` at the edge's depth. Its factor replaces that of the player's previous edge."""
    quadrature = workspace.quadratures[n_points]
    terms = workspace.terms[edge.depth]
    previous_terms = workspace.terms[previous_depth]
    for point in range(0, n_points, LANES):
        t = load(quadrature[_POINTS], point)
        previous_inverse = load(previous_terms[_INVERSE], point)
        previous_slope = load(previous_terms[_SLOPE], point)
        factor = edge.zero_fraction + t * (1 - edge.zero_fraction)
        inverse = 1.0 / factor  # This is safe, because the factor is at least `t`.
        slope = load(quadrature[_WEIGHTS], point) * (1 - edge.zero_fraction) * inverse
        store(terms[_INVERSE], point, inverse)
        store(terms[_SLOPE], point, slope)
        store(terms[_RATIO_FOLLOWS], point, factor * previous_inverse)
        store(terms[_RATIO_DIVERGES], point, edge.zero_fraction * (1.0 - t) * previous_inverse)
        store(terms[_DELTA_FOLLOWS], point, slope - previous_slope)
        diverged_slope = load(quadrature[_DIVERGED_SLOPES], point)
        store(terms[_DELTA_DIVERGES], point, diverged_slope - previous_slope)


@inline
def _extend_path(
    edge: Record, block: RowStates, n_rows: int, workspace: PathDependentWorkspace, n_points: int
) -> None:
    """Fill `products` at the edge's depth. A row that diverged earlier gets the edge's share."""
    above = workspace.products[edge.depth - 1]
    products = workspace.products[edge.depth]
    share = edge.share
    states = block.states[edge.depth]
    terms = workspace.terms[edge.depth]
    if_follows = terms[_RATIO_FOLLOWS]
    if_diverges = terms[_RATIO_DIVERGES]
    offset = 0
    for row in range(0, n_rows, LANES):
        state = load(states, row)
        follows = state == FOLLOWS
        diverges = state == DIVERGES_HERE
        for point in range(n_points):
            ratio = where(follows, if_follows[point], where(diverges, if_diverges[point], share))
            store(products, offset, load(above, offset) * ratio)
            offset += LANES


@inline
def _finish_edge(
    edge: Record,
    output: int,
    below: Floats,
    scale: float,
    block: RowStates,
    n_rows: int,
    workspace: PathDependentWorkspace,
    n_points: int,
    out: Floats,
) -> None:
    """Add the edge's part of its player's SHAP values to `out`, and its sum to the edge above.

    The sum over the leaves below the edge is `scale * below`.
    """
    above = workspace.sums[edge.depth - 1, output]
    above_has_sum = workspace.has_sum[edge.depth - 1, output]
    workspace.has_sum[edge.depth - 1, output] = edge.depth > 1
    states = block.states[edge.depth]
    terms = workspace.terms[edge.depth]
    if_follows = terms[_DELTA_FOLLOWS]
    if_diverges = terms[_DELTA_DIVERGES]
    offset = 0
    for row in range(0, n_rows, LANES):
        following = diverging = broadcast(0.0)
        for point in range(n_points):
            sums = load(below, offset)
            following += sums * if_follows[point]
            diverging += sums * if_diverges[point]
            scaled = sums * scale
            store(above, offset, scaled + load(above, offset) if above_has_sum else scaled)
            offset += LANES
        state = load(states, row)
        integral = where(state == FOLLOWS, following, where(state == DIVERGES_HERE, diverging, 0.0))
        store(out, row, load(out, row) + integral * scale)
