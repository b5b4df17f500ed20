"""Exact SHAP values of a weighted sum of trees."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.columns import narrow
from committee.engine.binning.edges import DenseOrSparse
from committee.engine.runtime.arrays import Floats, Indices, Integers, ceil_div
from committee.engine.runtime.jit import aligned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.threads import map_in_order, row_ranges, stop_if_cancelled
from committee.engine.runtime.vector_type import LANES
from committee.engine.shap.edge_list import EdgeList, ExplainedTrees, compute_statistics
from committee.engine.shap.interventional import (
    BACKGROUND_BLOCK_ROWS,
    InterventionalWorkspace,
    add_interventional,
)
from committee.engine.shap.path_dependent import (
    PathDependentWorkspace,
    add_path_dependent,
    points_needed,
)
from committee.engine.shap.row_states import RowStates
from committee.engine.tree.trees import FIRST_SPLIT, Trees

# These limit the size of a block of rows.
_MAX_ROWS_TIMES_POINTS = 512  # The products of a few depths then fit in the fastest cache.
_MAX_INTERVENTIONAL_ROWS = 256
_MAX_BLOCK_SHAP_VALUES = 1 << 20
_SPLITS_PER_CALL = 100_000  # A kernel takes up to a few tenths of a second, and Ctrl-C waits.


class TreeStatistics(NamedTuple):
    """What TreeSHAP needs to know of the trees, whatever the rows."""

    max_depth: int  # The depth of the deepest tree.
    max_players: Integers  # Shape (n_trees,): the most distinct columns on one path.
    means: Floats  # Shape (n_trees, n_tree_outputs): the mean prediction over the training rows.


def tree_statistics(trees: Trees) -> TreeStatistics:
    """The statistics of the trees, which are computed once and kept with them."""
    statistics = trees.cache.get("statistics")
    if not isinstance(statistics, TreeStatistics):
        depths, max_players = np.zeros((2, len(trees)), np.int64)
        means = np.zeros((len(trees), trees.values.shape[1]))
        explained = _explained_trees(
            trees,
            weights=trees.weights,
            first_columns=np.zeros(len(trees), np.int32),
            players=np.arange(trees.n_columns),
            n_skipped=0,
        )
        edge_list = EdgeList.allocate(trees, trees.n_columns)
        compute_statistics(explained, edge_list, depths, max_players, means)
        statistics = TreeStatistics(int(depths.max()), max_players, means)
        trees.cache["statistics"] = statistics
    return statistics


def add_shap_values(
    trees: Trees,
    numbers: DenseOrSparse,
    background: DenseOrSparse | None,
    total: Floats,
    weights: Floats,
    first_columns: NDArray[np.integer],
    players: NDArray[np.integer],
    n_threads: int,
    n_skipped: int = 0,
) -> None:
    """Add to `total` the SHAP values of the sum that `predictor.add_values` computes.

    `total` has shape (n_rows, n_players, n_outputs), and `players` gives each column's player. The
    values are interventional if there is a `background`, and otherwise path-dependent. The trees'
    first `n_skipped` outputs are left out.
    """
    explained = _explained_trees(trees, weights, first_columns, players, n_skipped)
    _check_indices(explained, trees.n_columns, total, numbers)
    n_rows, n_players, n_outputs = total.shape
    used_players: Indices | slice = slice(None)
    if not isinstance(numbers, np.ndarray):
        # Blocks of rows are dense, so they get only the columns that are read.
        trees, columns = narrow(trees)
        numbers = columns.select(numbers)
        background = None if background is None else columns.select(background)
        used_players, players = np.unique(columns.select_items(players), return_inverse=True)
        n_players = len(used_players)
        explained = _explained_trees(trees, weights, first_columns, players, n_skipped)
    numbers = _sliceable_by_row(numbers)
    max_depth, max_players, _ = tree_statistics(trees)
    if max_depth == 0:
        return
    n_points = points_needed(max_players)
    if background is None:
        max_rows = _MAX_ROWS_TIMES_POINTS // int(n_points.max())
        n_passes = 1
    else:
        background = _sliceable_by_row(background)
        max_rows = _MAX_INTERVENTIONAL_ROWS
        n_passes = 1 + background.shape[0] // BACKGROUND_BLOCK_ROWS
    max_rows = min(
        max_rows, _MAX_BLOCK_SHAP_VALUES // (n_players * n_outputs), ceil_div(n_rows, n_threads)
    )
    block_rows = max(1, ceil_div(max_rows, LANES)) * LANES
    batches = _batches_of_trees(explained)

    def explain_blocks(blocks: tuple[int, int]) -> None:
        edge_list = EdgeList.allocate(trees, n_players)
        block = RowStates.allocate(trees.n_columns, max_depth, block_rows)
        shap_values = aligned((n_players, n_outputs, block_rows), np.float64)
        if background is None:
            path_dependent = PathDependentWorkspace.allocate(
                n_points, max_depth, trees.values.shape[1], block_rows
            )
        else:
            interventional = InterventionalWorkspace.allocate(
                trees.n_columns, max_depth, int(max_players.max()), block_rows
            )
        for start in range(blocks[0] * block_rows, blocks[1] * block_rows, block_rows):
            count = block.fill(numbers, start)
            shap_values[:] = 0
            if background is None:
                for positions, batch in batches:
                    stop_if_cancelled()
                    workspace = path_dependent._replace(n_points=n_points[positions])
                    add_path_dependent(batch, edge_list, block, count, workspace, shap_values)
            else:
                for first in range(0, background.shape[0], BACKGROUND_BLOCK_ROWS):
                    n_filled = interventional.background.fill(background, first)
                    for _, batch in batches:
                        stop_if_cancelled()
                        add_interventional(
                            batch, edge_list, block, count, interventional, n_filled, shap_values
                        )
                shap_values /= background.shape[0]
            by_row = shap_values[:, :, :count].transpose(2, 0, 1)
            total[start : start + count, used_players] += by_row

    cost_per_block = block_rows * len(trees.splits) * n_passes
    ranges = row_ranges(ceil_div(n_rows, block_rows), cost_per_block, n_threads)
    list(map_in_order(explain_blocks, ranges, min(n_threads, len(ranges))))


def _explained_trees(
    trees: Trees,
    weights: Floats,
    first_columns: NDArray[np.integer],
    players: NDArray[np.integer],
    n_skipped: int,
) -> ExplainedTrees:
    """The kernels' input, always with the same types, so that they are compiled only once."""
    return ExplainedTrees(
        splits=trees.splits,
        sets=trees.sets,
        starts=trees.starts,
        values=trees.values,
        weights=read_only(weights, np.float64),
        first_columns=np.array(first_columns, np.int32),
        players=np.array(players, np.int32),
        n_skipped=n_skipped,
    )


def _batches_of_trees(trees: ExplainedTrees) -> list[tuple[slice, ExplainedTrees]]:
    """Runs of consecutive trees with about `_SPLITS_PER_CALL` splits, and their positions."""
    batch_numbers = trees.starts[:-1, FIRST_SPLIT] // _SPLITS_PER_CALL
    firsts = np.flatnonzero(np.diff(batch_numbers, prepend=-1)).tolist()
    batches = []
    for first, stop in pairwise([*firsts, len(trees.weights)]):
        batch = trees._replace(
            starts=trees.starts[first : stop + 1],
            weights=trees.weights[first:stop],
            first_columns=trees.first_columns[first:stop],
        )
        batches.append((slice(first, stop), batch))
    return batches


def _check_indices(
    trees: ExplainedTrees, n_columns: int, total: Floats, numbers: DenseOrSparse
) -> None:
    """Refuse whatever would take a kernel out of bounds, since kernels check no index."""
    n_rows, n_players, n_outputs = total.shape
    # Read as unsigned, a negative index is huge, so one maximum checks both bounds.
    if not (
        trees.weights.shape == trees.first_columns.shape == (len(trees.starts) - 1,)
        and numbers.shape == (n_rows, n_columns)
        and trees.players.shape == (n_columns,)
        and trees.players.view(np.uint32).max() < n_players
        and trees.first_columns.view(np.uint32).max() <= n_outputs - trees.values.shape[1]
    ):
        raise ValueError("The model is damaged: its trees do not match its columns and outputs.")


def _sliceable_by_row(numbers: DenseOrSparse) -> DenseOrSparse:
    """Convert a sparse table to CSR, since each slice of rows from CSC would read all of it."""
    return numbers if isinstance(numbers, np.ndarray) else numbers.tocsr()
