"""Quantile regression forests, after Meinshausen: the targets that share a leaf with a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.data.dataset import Dataset
from committee.data.records import FieldsOnly
from committee.engine.runtime.arrays import Floats, Indices

# Rows are predicted in blocks that have about this many nonzero weights, to bound the memory.
_WEIGHTS_PER_BLOCK = 2**22
# Levels are lowered by this, so that rounding cannot carry one past a share that it meets exactly.
_LEVEL_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class LeafTargets(FieldsOnly):
    """Every leaf of a forest, as a distribution over the training rows.

    `starts`, `rows` and `shares` are the arrays of a CSR matrix of leaves by training rows.
    """

    starts: NDArray[np.integer]
    rows: NDArray[np.integer]
    shares: Floats  # Those of a leaf sum to 1.
    first_leaves: NDArray[np.int64]  # Each tree's leaves start here. The last counts all leaves.
    values: Floats  # These are training rows by targets, with each target in rising order.
    ranks: Indices  # These are targets by training rows, and say where each row is in `values`.

    @classmethod
    def of(cls, leaves: NDArray[np.int32], data: Dataset) -> Self:
        """`leaves` has each training row's leaf in each tree."""
        values = data.target.values
        weight = data.weight
        if weight is not None:
            has_weight = weight > 0
            leaves = leaves[has_weight]
            values = values[has_weight]
            weight = weight[has_weight]
        first_leaves = np.concatenate([[0], np.cumsum(leaves.max(axis=0) + 1)])
        shares = _indicator(leaves, first_leaves).T.tocsr()
        if weight is not None:
            shares.data = weight[shares.indices]
        shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        return cls(
            starts=shares.indptr,
            rows=shares.indices,
            shares=shares.data,
            first_leaves=first_leaves,
            values=np.sort(values, axis=0),
            ranks=np.argsort(np.argsort(values.T, axis=1), axis=1),
        )

    def take_trees(self, positions: Indices) -> Self:
        """For a forest of only these trees. The other trees' leaves stay, and are never reached."""
        return replace(self, first_leaves=self.first_leaves[[*positions, -1]])

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """Leaves by training rows. SciPy trusts the indices, which may come from a file."""
        shape = (self.first_leaves[-1], len(self.values))
        matrix = sparse.csr_array((self.shares, self.rows, self.starts), shape)
        matrix.check_format(full_check=True)
        return matrix

    def quantiles(self, leaves: NDArray[np.int32], levels: Floats) -> Floats:
        """Rows by targets by levels: the lowest value with that much weight at or below it."""
        indicator = _indicator(leaves, self.first_leaves)
        indicator.check_format(full_check=True)
        result = np.empty((len(leaves), len(self.ranks), len(levels)))
        for block in self._row_blocks(indicator.indices.reshape(leaves.shape)):
            weights = indicator[block] @ self._matrix
            for target, ranks in enumerate(self.ranks):
                quantile_ranks = _weighted_quantiles(weights, ranks, levels)
                result[block, target] = self.values[quantile_ranks, target]
        return result

    def _row_blocks(self, forest_leaves: NDArray[np.integer]) -> list[slice]:
        """`forest_leaves` is rows by trees, and numbers the leaves through the whole forest."""
        leaf_sizes = self.starts[forest_leaves + 1] - self.starts[forest_leaves]
        n_weights = np.minimum(leaf_sizes.sum(axis=1), len(self.values))
        _, block_starts = np.unique(np.cumsum(n_weights) // _WEIGHTS_PER_BLOCK, return_index=True)
        return [slice(start, end) for start, end in pairwise([*block_starts, len(forest_leaves)])]


def _indicator(leaves: NDArray[np.int32], first_leaves: NDArray[np.int64]) -> sparse.csr_array:
    """Rows by the leaves of all trees, with a 1 where the row falls."""
    index_dtype = sparse.get_index_dtype(maxval=max(leaves.size, first_leaves[-1]))
    columns = (leaves + first_leaves[:-1].astype(index_dtype)).ravel()
    starts = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=index_dtype)
    shape = (len(leaves), first_leaves[-1])
    return sparse.csr_array((np.ones(leaves.size), columns, starts), shape)


def _weighted_quantiles(weights: sparse.csr_array, ranks: Indices, levels: Floats) -> Indices:
    """For each row of `weights`, the weighted quantiles of its columns' ranks."""
    ranked = sparse.csr_array((weights.data.copy(), ranks[weights.indices], weights.indptr))
    ranked.sort_indices()
    cumulative = np.concatenate([[0.0], np.cumsum(ranked.data)])
    start = ranked.indptr[:-1, None]
    end = ranked.indptr[1:, None]
    row_totals = cumulative[end] - cumulative[start]
    wanted = cumulative[start] + (levels - _LEVEL_TOLERANCE) * row_totals
    return ranked.indices[np.clip(np.searchsorted(cumulative, wanted) - 1, start, end - 1)]
