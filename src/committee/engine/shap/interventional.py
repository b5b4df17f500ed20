"""Interventional TreeSHAP: an absent player takes its value from each background row in turn.

Some mixture of a row and a background row reaches a leaf, unless both diverge from its path at the
same player. Say that the background row diverges at `a` players, and the row at `c` others. Each of
the first gains the leaf's value divided by `a * binomial(a + c, a)`, and each of the others loses
the value divided by `c * binomial(a + c, a)`.

Background rows are taken 64 at a time, as the bits of an int64. So one population count handles all
those with the same `a`.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import types

from committee.engine.runtime.arrays import Floats, Integers, Record
from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Definition,
    Signature,
    Value,
    Values,
    call_llvm,
    intrinsic,
)
from committee.engine.runtime.jit import aligned, inline, kernel, signed, unsigned
from committee.engine.runtime.simd import broadcast, load, maximum, store, to_bitmask, where
from committee.engine.runtime.vector_type import FLOATS, LANES, VectorType
from committee.engine.shap.edge_list import EdgeList, ExplainedTrees, list_edges
from committee.engine.shap.row_states import DIVERGES_HERE, FOLLOWS, RowStates, update_states
from committee.engine.tree.trees import FIRST_VALUE

BACKGROUND_BLOCK_ROWS = 64  # A bitmask has a bit for each of them.


class InterventionalWorkspace(NamedTuple):
    """What is known at each depth of the current path. Bitmasks are of background rows."""

    background: RowStates
    # Shape (max_depth + 1, block_rows): a bitmask of those with which each row can get this far.
    reaching: Integers
    n_diverged: Floats  # Shape (max_depth + 1, block_rows): each row's `c`.
    by_count: Integers  # Shape (max_depth + 1, max_players + 2): a bitmask for each value of `a`.
    diverging: Integers  # Shape (max_depth + 1,): a bitmask of those that diverge at this edge.
    players: Integers  # Shape (max_depth + 1,): the edge's player.
    # Shape (max_depth + 1, LANES): the part of one leaf's value that the edge's player gets.
    coefficients: Floats

    @classmethod
    def allocate(cls, n_columns: int, max_depth: int, max_players: int, block_rows: int) -> Self:
        """A workspace for paths with up to `max_depth` edges and `max_players` distinct players."""
        n_depths = max_depth + 1
        return cls(
            background=RowStates.allocate(n_columns, max_depth, BACKGROUND_BLOCK_ROWS),
            reaching=np.zeros((n_depths, block_rows), np.int64),
            n_diverged=np.zeros((n_depths, block_rows)),
            by_count=np.zeros((n_depths, max_players + 2), np.int64),
            diverging=np.zeros(n_depths, np.int64),
            players=np.zeros(n_depths, np.int64),
            coefficients=aligned((n_depths, LANES), np.float64),
        )


@intrinsic
def _popcount_lanes(_: object, bitmasks: VectorType) -> Definition:
    """The number of bits that are set in each lane, as floats."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        counts = call_llvm(builder, f"llvm.ctpop.v{LANES}i64", args[0].type, args[0])
        return builder.sitofp(counts, context.get_value_type(FLOATS))

    return FLOATS(bitmasks), codegen


@intrinsic
def _reduce_or(_: object, bitmasks: VectorType) -> Definition:
    """The bitwise OR of the lanes."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        name = f"llvm.vector.reduce.or.v{LANES}i64"
        return call_llvm(builder, name, args[0].type.element, args[0])

    return types.int64(bitmasks), codegen


@kernel
def add_interventional(
    trees: ExplainedTrees,
    edge_list: EdgeList,
    block: RowStates,
    n_rows: int,
    workspace: InterventionalWorkspace,
    n_background: int,
    shap_values: Floats,
) -> None:
    """Add a block's SHAP values, summed over the workspace's background rows, to `shap_values`.

    That has shape (n_players, n_outputs, block_rows).
    """
    edges = edge_list.edges
    all_background = ~(-2 << (n_background - 1))  # The lowest bits, without a shift by 64.
    workspace.by_count[0, 0] = all_background
    for row in range(workspace.reaching.shape[1]):
        workspace.reaching[0, row] = all_background if row < n_rows else 0
    for tree in range(len(trees.weights)):
        n_edges = list_edges(trees, tree, edge_list)
        depth_limit = 1  # It skips the subtree below an edge that no mixture of rows can take.
        for edge in edges[1 : n_edges + 1]:
            if edge.depth > depth_limit:
                continue
            update_states(trees, tree, edges, edge, block, n_rows)
            update_states(trees, tree, edges, edge, workspace.background, n_background)
            is_reached = _extend_path(edge, block, n_rows, workspace)
            depth_limit = edge.depth + is_reached
            if edge.leaf >= 0:
                for row in range(0, n_rows, LANES):
                    if _compute_coefficients(edge.depth, row, block, workspace):
                        _add_leaf(trees, tree, edge, row, workspace, shap_values)


@inline
def _extend_path(
    edge: Record, block: RowStates, n_rows: int, workspace: InterventionalWorkspace
) -> bool:
    """Fill the workspace at the edge's depth, and return whether any mixture of rows gets there."""
    depth = signed(edge.depth)
    following = 0
    diverging = 0
    for first in range(0, BACKGROUND_BLOCK_ROWS, LANES):
        state = load(workspace.background.states[depth], first)
        following |= to_bitmask(state == FOLLOWS) << first
        diverging |= to_bitmask(state == DIVERGES_HERE) << first
    workspace.diverging[depth] = diverging
    workspace.players[depth] = edge.player

    carried = 0  # The background rows that diverge here move up to the next count.
    for count in range(edge.n_players + 1):
        above = workspace.by_count[depth - 1, count]
        workspace.by_count[depth, count] = (above & ~diverging) | carried
        carried = above & diverging
    workspace.by_count[depth, edge.n_players + 1] = 0

    any_reaching = broadcast(0)
    for row in range(0, n_rows, LANES):
        state = load(block.states[depth], row)
        reaching = load(workspace.reaching[depth - 1], row) & where(state == FOLLOWS, -1, following)
        store(workspace.reaching[depth], row, reaching)
        diverges = where(state == DIVERGES_HERE, 1.0, 0.0)
        n_diverged = load(workspace.n_diverged[depth - 1], row) + diverges
        store(workspace.n_diverged[depth], row, n_diverged)
        any_reaching |= reaching
    return _reduce_or(any_reaching) != 0


@inline
def _compute_coefficients(
    leaf_depth: int, row: int, block: RowStates, workspace: InterventionalWorkspace
) -> bool:
    """Fill `coefficients` for eight rows from `row` on, or return False if none reach the leaf."""
    reaching = load(workspace.reaching[leaf_depth], row)
    n_diverged = load(workspace.n_diverged[leaf_depth], row)
    remaining = _reduce_or(reaching)
    if not remaining:
        return False
    coefficients = workspace.coefficients
    for depth in range(1, leaf_depth + 1):
        store(coefficients, depth * LANES, broadcast(0.0))
    count = 0  # This is `a`.
    inverse_binomial = broadcast(1.0)
    loss = broadcast(0.0)
    while remaining:
        with_count = workspace.by_count[leaf_depth, count] & remaining
        if with_count:
            counted = reaching & with_count
            gain = inverse_binomial * (1 / max(count, 1))
            loss += _popcount_lanes(counted) * inverse_binomial
            for depth in range(1, leaf_depth + 1):
                gained = _popcount_lanes(counted & workspace.diverging[unsigned(depth)]) * gain
                store(coefficients, depth * LANES, load(coefficients, depth * LANES) + gained)
        remaining ^= with_count
        count += 1
        inverse_binomial *= count / (n_diverged + count)
    loss /= maximum(n_diverged, 1.0)
    for depth in range(1, leaf_depth + 1):
        lost = where(load(block.states[unsigned(depth)], row) == DIVERGES_HERE, loss, 0.0)
        store(coefficients, depth * LANES, load(coefficients, depth * LANES) - lost)
    return True


@inline
def _add_leaf(
    trees: ExplainedTrees,
    tree: int,
    edge: Record,
    row: int,
    workspace: InterventionalWorkspace,
    shap_values: Floats,
) -> None:
    """Give each player on the path its part of the leaf's values, for eight rows from `row` on."""
    values = trees.values[trees.starts[tree, FIRST_VALUE] + edge.leaf]
    _, n_outputs, block_rows = shap_values.shape
    for output in range(trees.n_skipped, len(values)):
        value = trees.weights[tree] * values[output]
        if value != 0:
            first = (trees.first_columns[tree] + output) * block_rows + row
            for depth in range(1, edge.depth + 1):
                offset = workspace.players[unsigned(depth)] * n_outputs * block_rows + first
                contribution = load(workspace.coefficients, depth * LANES) * value
                store(shap_values, offset, load(shap_values, offset) + contribution)
