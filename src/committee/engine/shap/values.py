"""Exact SHAP values of a weighted sum of trees."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import aligned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.simd import LANES
from committee.engine.runtime.threads import map_in_order, row_ranges, stop_if_cancelled
from committee.engine.shap.edge_list import Block, Forest, Tour, survey
from committee.engine.shap.interventional import WORD, Pairs, add_by_background
from committee.engine.shap.path_dependent import Paths, add_by_cover, points_needed
from committee.engine.tree.trees import Trees

_LINE_CELLS = 512  # rows times points: a few such lines fit the fastest cache
_BACKGROUND_BLOCK = 256
_SHARE_CELLS = 1 << 20


class TreeStatistics(NamedTuple):
    depth: int
    n_players: NDArray[np.int64]  # for each tree, the most distinct columns on one path
    means: Floats  # trees by outputs, over the training rows


def tree_statistics(trees: Trees) -> TreeStatistics:
    statistics = trees.cache.get("statistics")
    if not isinstance(statistics, TreeStatistics):
        depths, n_players = np.zeros((2, len(trees)), np.int64)
        means = np.zeros((len(trees), trees.values.shape[1]))
        forest = _forest(trees, trees.weights, depths, np.arange(trees.n_columns), 0)
        survey(forest, Tour.with_room(trees.starts, trees.n_columns), depths, n_players, means)
        statistics = TreeStatistics(int(depths.max()), n_players, means)
        trees.cache["statistics"] = statistics
    return statistics


def add_shap_values(
    trees: Trees,
    numbers: Any,
    background: Any,
    total: Floats,
    weights: Floats,
    first_columns: NDArray[np.integer],
    players: NDArray[np.integer],
    n_threads: int,
    n_skipped: int = 0,
) -> None:
    """Add to `total`, rows by players by outputs, as `scoring.add_values` adds the values.

    `players` gives each column's place in `total`. A `background` of None stands for the training
    rows' shares at each split. The trees' first `n_skipped` outputs are left out.
    """
    forest = _forest(trees, weights, first_columns, players, n_skipped)
    _check(forest, trees.n_columns, total, numbers)
    numbers, background = _by_row(numbers), _by_row(background)
    n_rows, n_players, n_outputs = total.shape
    shape = tree_statistics(trees)
    if shape.depth == 0:
        return
    n_points = points_needed(shape.n_players)
    size = _LINE_CELLS // int(n_points.max()) if background is None else _BACKGROUND_BLOCK
    size = min(size, _SHARE_CELLS // (n_players * n_outputs), -(-n_rows // n_threads))
    size = max(1, -(-size // LANES)) * LANES

    def explain_blocks(blocks: tuple[int, int]) -> None:
        tour = Tour.with_room(trees.starts, n_players)
        block = Block.with_room(trees.n_columns, shape.depth, size)
        shares = aligned(n_players * n_outputs * size, np.float64).reshape(-1, n_outputs, size)
        if background is None:
            paths = Paths.with_room(n_points, shape.depth, trees.values.shape[1], size)
        else:
            pairs = Pairs.with_room(trees.n_columns, shape.depth, max(shape.n_players), size)
        for start in range(blocks[0] * size, blocks[1] * size, size):
            count = _fill(block, numbers, start)
            shares[:] = 0
            if background is None:
                add_by_cover(forest, tour, block, count, paths, shares)
            else:
                for first in range(0, background.shape[0], WORD):
                    stop_if_cancelled()
                    n_filled = _fill(pairs.background, background, first)
                    add_by_background(forest, tour, block, count, pairs, n_filled, shares)
                shares /= background.shape[0]
            total[start : start + count] += shares[:, :, :count].transpose(2, 0, 1)

    n_words = 1 if background is None else 1 + background.shape[0] // WORD
    tasks = row_ranges(-(-n_rows // size), size * len(trees.splits) * n_words, n_threads)
    list(map_in_order(explain_blocks, tasks, min(n_threads, len(tasks))))


def _forest(trees: Trees, weights: Any, first_columns: Any, players: Any, n_skipped: int) -> Forest:
    return Forest(
        trees.splits,
        trees.sets,
        trees.starts,
        trees.values,
        read_only(weights, np.float64),
        np.array(first_columns, np.int32),
        np.array(players, np.int32),
        n_skipped,
    )


def _check(forest: Forest, n_columns: int, total: Floats, numbers: Any) -> None:
    """Kernels check no index."""
    n_rows, n_players, n_outputs = total.shape
    if not (
        forest.weights.shape == forest.first_columns.shape == (len(forest.starts) - 1,)
        and numbers.shape == (n_rows, n_columns) == (n_rows, *forest.players.shape)
        and forest.players.view(np.uint32).max() < n_players
        and forest.first_columns.view(np.uint32).max() <= n_outputs - forest.values.shape[1]
    ):
        raise ValueError("The model is damaged: its trees do not match its columns and outputs.")


def _by_row(numbers: Any) -> Any:
    """Each slice of rows from a CSC matrix would read all of it."""
    return numbers.tocsr() if sparse.issparse(numbers) else numbers


def _fill(block: Block, numbers: Any, start: int) -> int:
    """Copy in the rows from `start` on, and count them."""
    rows = numbers[start : start + block.columns.shape[1]]
    block.columns[:, : rows.shape[0]] = (rows if isinstance(rows, np.ndarray) else rows.toarray()).T
    return rows.shape[0]
