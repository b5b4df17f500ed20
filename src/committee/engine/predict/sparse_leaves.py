"""Predict with trees whose leaves have many outputs, nearly all of which are zero."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.binning.edges import DenseOrSparse
from committee.engine.predict.predictor import add_values, check_outputs, tree_outputs
from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.jit import kernel, unsigned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.threads import for_each_range
from committee.engine.tree.trees import Trees

_MAX_BLOCK_LEAVES = 1 << 20  # It limits the rows times trees whose leaves are held at a time.
_COST_PER_LEAF = 30  # Finding a leaf and adding its values takes so many steps.


class SparseLeafPredictor:
    """The splits of `trees`, with a row of `values` in place of each row of their own values."""

    def __init__(self, trees: Trees, values: sparse.csr_array) -> None:
        n_values, self._n_tree_outputs = values.shape
        # Each of these trees predicts the number of a row in `values`.
        self._trees = replace(trees, values=np.arange(float(n_values))[:, None])
        self._matrix = values
        self._starts = read_only(values.indptr, np.int64)
        self._outputs = read_only(values.indices, np.int32)
        self._values = read_only(values.data, np.float64)
        self._ones = np.ones(len(trees))
        self._tree_numbers = np.arange(len(trees), dtype=np.int32)

    def tree_outputs(self, numbers: DenseOrSparse) -> Iterator[Floats]:
        """As `predictor.tree_outputs`."""
        for leaves in tree_outputs(self._trees, numbers):
            yield self._matrix[leaves[:, 0].astype(np.intp)].toarray()

    def add_values(
        self,
        numbers: DenseOrSparse,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        n_threads: int,
    ) -> None:
        """As `predictor.add_values`."""
        n_rows = numbers.shape[0]
        n_trees = len(self._trees)
        weights = read_only(weights, np.float64)
        first_columns = read_only(first_columns, np.int32)
        check_outputs(n_trees, self._n_tree_outputs, n_rows, total, weights, first_columns)
        block_rows = max(1, _MAX_BLOCK_LEAVES // n_trees)

        def predict_range(rows: tuple[int, int]) -> None:
            for start in range(*rows, block_rows):
                stop = min(start + block_rows, rows[1])
                leaves = np.zeros((stop - start, n_trees))
                block = numbers[start:stop]
                add_values(self._trees, block, leaves, self._ones, self._tree_numbers, n_threads=1)
                _add_leaves(
                    leaves,
                    self._starts,
                    self._outputs,
                    self._values,
                    weights,
                    first_columns,
                    total[start:stop],
                )

        for_each_range(predict_range, n_rows, _COST_PER_LEAF * n_trees, n_threads)


@kernel
def _add_leaves(
    leaves: Floats,
    starts: Integers,
    outputs: NDArray[np.int32],
    values: Floats,
    weights: Floats,
    first_columns: NDArray[np.int32],
    total: Floats,
) -> None:
    """Add the weighted rows of a CSR matrix that `leaves` names for each row and tree."""
    for row in range(len(leaves)):
        for tree in range(len(weights)):
            leaf = int(leaves[row, tree])
            for entry in range(starts[leaf], starts[leaf + 1]):
                column = unsigned(first_columns[tree] + outputs[entry])
                total[row, column] += weights[tree] * values[entry]
