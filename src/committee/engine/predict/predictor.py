"""Predict with trees on a dense or sparse table, by whichever method is quicker."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.binning.columns import narrow
from committee.engine.binning.edges import DenseOrSparse
from committee.engine.predict import bitvector, traversal
from committee.engine.predict.bitvector_model import BLOCK_ROWS
from committee.engine.predict.cost_model import choose_method
from committee.engine.predict.weighted_trees import WeightedTrees
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.matrix import Matrix, read_only
from committee.engine.runtime.threads import for_each_range
from committee.engine.tree.trees import Tree, Trees

# The kernels always take both kinds of result. These stand for the one that is not wanted.
_NO_NODES = np.empty((0, 0), np.int32)
_NO_TOTAL = np.empty((0, 0))

_ONE = read_only(np.ones(1))
_FIRST_COLUMN = read_only(np.zeros(1, np.int32))

_MAX_DENSE_BLOCK_VALUES = 1 << 20  # A sparse table is made dense in blocks of this size.
_MIN_DENSE_BLOCK_ROWS = 16
_MAX_BATCH_VALUES = 1 << 21  # It limits the outputs that `tree_outputs` holds at a time.


def add_values(
    trees: Trees,
    numbers: DenseOrSparse,
    total: Floats,
    weights: Floats,
    first_columns: NDArray[np.int32],
    n_threads: int,
) -> None:
    """Add each tree's weighted leaf values to `total`, from that tree's first column on."""
    weights = read_only(weights, np.float64)
    first_columns = read_only(first_columns, np.int32)
    n_tree_outputs = trees.values.shape[1]
    check_outputs(len(trees), n_tree_outputs, numbers.shape[0], total, weights, first_columns)
    _predict(trees, numbers, weights, first_columns, total, _NO_NODES, n_threads)


def check_outputs(
    n_trees: int,
    n_tree_outputs: int,
    n_rows: int,
    total: Floats,
    weights: Floats,
    first_columns: NDArray[np.int32],
) -> None:
    """Refuse whatever would take a kernel outside `total`, since kernels check no index."""
    if not (
        weights.shape == first_columns.shape == (n_trees,)
        and len(total) == n_rows
        and _are_in_range(first_columns, total.shape[1] - n_tree_outputs)
    ):
        raise ValueError("The model is damaged: its trees do not match its outputs.")


@kernel
def _are_in_range(columns: NDArray[np.int32], last: int) -> bool:
    """Whether all are from 0 to `last`. NumPy's `min` and `max` outlast one row's prediction."""
    in_range = True
    for column in columns:
        in_range &= 0 <= column <= last
    return in_range


def tree_outputs(trees: Trees, numbers: DenseOrSparse) -> Iterator[Floats]:
    """Each tree's predictions in turn. They are made in batches, to read the table less often."""
    n_rows = numbers.shape[0]
    n_tree_outputs = trees.values.shape[1]
    batch_size = max(1, _MAX_BATCH_VALUES // (n_rows * n_tree_outputs))
    for first in range(0, len(trees), batch_size):
        batch = trees.take(range(first, min(first + batch_size, len(trees))))
        outputs = np.zeros((n_rows, len(batch) * n_tree_outputs))
        first_columns = np.arange(len(batch), dtype=np.int32) * n_tree_outputs
        add_values(batch, numbers, outputs, np.ones(len(batch)), first_columns, n_threads=1)
        yield from np.hsplit(outputs, len(batch))


def tree_output(tree: Tree, numbers: DenseOrSparse, n_threads: int = 1) -> Floats:
    """The predictions of one tree. It must come straight from a grower, as it is not checked."""
    trees = Trees.unchecked(
        splits=tree.splits,
        gain_shares=tree.gain_shares,
        values=tree.values,
        sets=tree.sets,
        starts=np.array([(0, 0, 0), (len(tree.splits), len(tree.values), len(tree.sets))]),
        gains=_ONE,
        weights=_ONE,
        n_columns=numbers.shape[1],
    )
    total = np.zeros((numbers.shape[0], tree.values.shape[1]))
    _predict(trees, numbers, _ONE, _FIRST_COLUMN, total, _NO_NODES, n_threads)
    return total


def leaf_nodes(trees: Trees, numbers: DenseOrSparse, n_threads: int) -> NDArray[np.int32]:
    """Shape (n_rows, n_trees): the node number of the leaf that each row reaches."""
    nodes = np.empty((numbers.shape[0], len(trees)), np.int32)
    unused_columns = read_only(np.zeros(len(trees), np.int32))
    _predict(trees, numbers, trees.weights, unused_columns, _NO_TOTAL, nodes, n_threads)
    return nodes


def _predict(
    trees: Trees,
    numbers: DenseOrSparse,
    weights: Floats,
    first_columns: NDArray[np.int32],
    total: Floats,
    nodes: NDArray[np.int32],
    n_threads: int,
) -> None:
    """Add the weighted leaf values to `total`, or else write the leaves' numbers to `nodes`."""
    n_rows, n_columns = numbers.shape
    if n_columns != trees.n_columns:
        raise ValueError(f"The trees read {trees.n_columns} columns, not {n_columns}.")
    if _MIN_DENSE_BLOCK_ROWS * n_columns > _MAX_DENSE_BLOCK_VALUES and sparse.issparse(numbers):
        # Even the shortest dense block would be large, so it gets only the columns that are read.
        trees, columns = narrow(trees)
        numbers = columns.select(numbers)
        n_columns = columns.n_columns
    # Bit-vector evaluation pays only on whole blocks, and a wide sparse table has shorter ones.
    has_whole_blocks = (
        isinstance(numbers, np.ndarray) or BLOCK_ROWS * n_columns <= _MAX_DENSE_BLOCK_VALUES
    )
    allow_bitvector = has_whole_blocks and total is not _NO_TOTAL
    model, cost_per_row = choose_method(trees, n_rows, allow_bitvector)
    weighted = WeightedTrees(
        trees.splits, trees.sets, trees.starts, trees.values, weights, first_columns
    )

    def predict_range(rows: tuple[int, int]) -> None:
        blocks = _dense_blocks(numbers, rows)
        if model is None:
            for matrix, offset, start, stop in blocks:
                traversal.traverse_trees(
                    weighted,
                    matrix.values,
                    matrix.row_stride,
                    matrix.column_stride,
                    start,
                    stop,
                    total[offset:],
                    nodes[offset:],
                    traversal.make_workspace(stop - start, n_columns),
                )
        else:
            n_tree_outputs = trees.values.shape[1]
            conditions, leaves = bitvector.make_workspaces(model, n_tree_outputs, total.shape[1])
            for matrix, offset, start, stop in blocks:
                bitvector.evaluate_trees(
                    model, weighted, matrix, start, stop, total[offset:], conditions, leaves
                )

    block_rows = 1 if model is None else BLOCK_ROWS
    for_each_range(predict_range, n_rows, cost_per_row, n_threads, block_rows)


def _dense_blocks(
    numbers: DenseOrSparse, rows: tuple[int, int]
) -> Iterator[tuple[Matrix, int, int, int]]:
    """Cover a range of the table's rows with dense matrices, each valid until the next one.

    Yields a matrix, the table's row that is its row 0, and the start and stop of its rows to read.
    """
    start, stop = rows
    if isinstance(numbers, np.ndarray):
        yield Matrix.of(numbers), 0, start, stop
        return
    csr = numbers[start:stop].tocsr()
    n_rows, n_columns = csr.shape
    block_rows = min(n_rows, max(_MAX_DENSE_BLOCK_VALUES // n_columns, _MIN_DENSE_BLOCK_ROWS))
    block = np.zeros((block_rows, n_columns), csr.dtype)
    for first in range(0, n_rows, block_rows):
        indptr = csr.indptr[first : first + block_rows + 1]
        n_filled = len(indptr) - 1
        entries = slice(indptr[0], indptr[-1])
        entry_rows = np.repeat(np.arange(n_filled), np.diff(indptr))
        entry_columns = csr.indices[entries]
        block[entry_rows, entry_columns] = csr.data[entries]
        yield Matrix.of(block), start + first, 0, n_filled
        block[entry_rows, entry_columns] = 0
