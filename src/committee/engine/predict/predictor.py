"""Run trees over a table, with whichever scorer suits them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.predict import bitvector, traversal
from committee.engine.predict.bitvector_plan import BLOCK
from committee.engine.predict.cost_model import choose_plan
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.matrix import Matrix, read_only
from committee.engine.runtime.threads import for_each_range
from committee.engine.tree.trees import Tree, Trees

_NO_NODES, _NO_TOTAL = np.empty((0, 0), np.int32), np.empty((0, 0))
_ONE, _FIRST_COLUMN = read_only(np.ones(1)), read_only(np.zeros(1, np.int32))
_SPARSE_BLOCK_CELLS = 1 << 20
_OUTPUT_CELLS = 1 << 21


def add_values(
    trees: Trees,
    numbers: Any,
    total: Floats,
    weights: Floats,
    first_columns: NDArray[np.int32],
    n_threads: int,
) -> None:
    """Add each tree's weighted leaf values to `total`, from that tree's first column on."""
    weights = read_only(weights, np.float64)
    first_columns = read_only(first_columns, np.int32)
    fits = weights.shape == first_columns.shape == (len(trees),) and len(total) == numbers.shape[0]
    if not (fits and _within(first_columns, total.shape[1] - trees.values.shape[1])):
        raise ValueError("The model is damaged: its trees do not match its outputs.")
    _score(trees, numbers, weights, first_columns, total, _NO_NODES, n_threads)


@kernel
def _within(columns: NDArray[np.int32], last: int) -> bool:
    """NumPy's own minimum and maximum take longer than scoring a row."""
    sound = True
    for column in columns:
        sound &= 0 <= column <= last
    return sound


def tree_outputs(trees: Trees, numbers: Any) -> Iterator[Floats]:
    """Each tree's leaf values in turn. They are scored in batches, to read the table less often."""
    n_rows, width = numbers.shape[0], trees.values.shape[1]
    batch_size = max(1, _OUTPUT_CELLS // (n_rows * width))
    for first in range(0, len(trees), batch_size):
        batch = range(len(trees))[first : first + batch_size]
        some = trees.take(batch)
        outputs = np.zeros((n_rows, len(batch) * width))
        add_values(some, numbers, outputs, np.ones(len(batch)), np.arange(len(batch)) * width, 1)
        yield from np.hsplit(outputs, len(batch))


def tree_output(tree: Tree, numbers: Any, n_threads: int = 1) -> Floats:
    """The leaf values of one tree, straight from its grower."""
    starts = np.array([(0, 0, 0), (len(tree.splits), len(tree.values), len(tree.sets))])
    alone = Trees.unchecked(*tree[:4], starts, _ONE, _ONE, numbers.shape[1])
    total = np.zeros((numbers.shape[0], tree.values.shape[1]))
    _score(alone, numbers, _ONE, _FIRST_COLUMN, total, _NO_NODES, n_threads)
    return total


def leaf_nodes(trees: Trees, numbers: Any, n_threads: int) -> NDArray[np.int32]:
    """Rows by trees: the number of the node that the row ends in."""
    nodes = np.empty((numbers.shape[0], len(trees)), np.int32)
    unused = read_only(np.zeros(len(trees), np.int32))
    _score(trees, numbers, trees.weights, unused, _NO_TOTAL, nodes, n_threads)
    return nodes


def _score(
    trees: Trees,
    numbers: Any,
    weights: Floats,
    first_columns: NDArray[np.int32],
    total: Floats,
    nodes: NDArray[np.int32],
    n_threads: int,
) -> None:
    n_rows, n_columns = numbers.shape
    if n_columns != trees.n_columns:
        raise ValueError(f"The trees read {trees.n_columns} columns, not {n_columns}.")
    # Replaying pays on whole blocks only, and a wide sparse table is made dense in shorter ones.
    whole_blocks = isinstance(numbers, np.ndarray) or BLOCK * n_columns <= _SPARSE_BLOCK_CELLS
    plan, cost = choose_plan(trees, n_rows, may_replay=whole_blocks and total is not _NO_TOTAL)
    model = trees.starts, trees.values, weights, first_columns

    def score(rows: tuple[int, int]) -> None:
        room = plan and bitvector.make_room(plan, trees.values.shape[1], total.shape[1])
        for matrix, offset, start, stop in _dense_blocks(numbers, *rows):
            if plan and room:
                bitvector.replay(plan, *model, matrix, start, stop, total[offset:], *room)
            else:
                job = *model, matrix.values, matrix[2:], start, stop, total[offset:], nodes[offset:]
                traversal.walk(
                    trees.splits, trees.sets, *job, traversal.make_room(stop - start, n_columns)
                )

    for_each_range(score, n_rows, cost, n_threads, BLOCK if plan else 1)


def _dense_blocks(numbers: Any, start: int, stop: int) -> Iterator[tuple[Matrix, int, int, int]]:
    """Yield a matrix, the table row that is its first, and the range of its rows to score."""
    if isinstance(numbers, np.ndarray):
        yield Matrix.of(numbers), 0, start, stop
        return
    rows = numbers[start:stop].tocsr()
    size = min(stop - start, max(_SPARSE_BLOCK_CELLS // rows.shape[1], 16))
    block = np.zeros((size, rows.shape[1]), rows.dtype)
    for first in range(0, stop - start, size):
        bounds = rows.indptr[first : first + size + 1]
        entries = slice(bounds[0], bounds[-1])
        places = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), rows.indices[entries]
        block[places] = rows.data[entries]
        yield Matrix.of(block), start + first, 0, len(bounds) - 1
        block[places] = 0
