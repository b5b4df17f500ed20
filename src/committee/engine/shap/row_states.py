"""Track which rows of a block follow each edge on the current path through a tree."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.edges import DenseOrSparse
from committee.engine.runtime.arrays import Floats, Record, Records
from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import load, store, where
from committee.engine.runtime.vector_type import LANES
from committee.engine.shap.edge_list import ExplainedTrees
from committee.engine.tree.splits import FLAG_BITS, goes_right
from committee.engine.tree.trees import FIRST_SET

# A row's *state* at an edge is judged only by the splits of that edge's player on the path. The row
# has gone the other way at an earlier one, or it first does so here, or it follows them all.
DIVERGED_EARLIER, DIVERGES_HERE, FOLLOWS = range(3)


class RowStates(NamedTuple):
    """A block of rows and their states. Rows are the last axis, so a vector holds eight."""

    columns: Floats  # Shape (n_columns, block_rows): the rows' values.
    # Shape (max_depth + 1, block_rows): 1 if the path's split at that depth sends the row right.
    sides: NDArray[np.uint8]
    states: NDArray[np.uint8]  # Shape (max_depth + 1, block_rows): the state at the path's edges.

    @classmethod
    def allocate(cls, n_columns: int, max_depth: int, block_rows: int) -> Self:
        """An empty block. At depth 0, every row always follows."""
        sides, states = np.full((2, max_depth + 1, block_rows), FOLLOWS, np.uint8)
        return cls(np.zeros((n_columns, block_rows)), sides, states)

    def fill(self, numbers: DenseOrSparse, start: int) -> int:
        """Copy in as many of a table's rows from `start` on as fit, and return their number."""
        rows = numbers[start : start + self.columns.shape[1]]
        dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
        self.columns[:, : len(dense)] = dense.T
        return len(dense)


@inline
def update_states(
    trees: ExplainedTrees, tree: int, edges: Records, edge: Record, block: RowStates, n_rows: int
) -> None:
    """Set the rows' states at the edge's depth."""
    sides = block.sides[edge.depth]
    states = block.states[edge.depth]
    if not edge.is_right:  # A right edge reuses the sides that were found for its sibling.
        split = trees.splits[edge.split]
        first_set = trees.starts[tree, FIRST_SET]
        column = block.columns[split.test >> FLAG_BITS]
        for row in range(n_rows):
            sides[row] = goes_right(split, column[row], trees.sets, first_set)
    previous_states = block.states[edges[edge.previous].depth]
    side = np.int64(edge.is_right)
    for row in range(0, n_rows, LANES):
        state = where(load(sides, row) == side, FOLLOWS, DIVERGES_HERE)
        store(states, row, where(load(previous_states, row) == FOLLOWS, state, DIVERGED_EARLIER))
