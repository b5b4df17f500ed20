"""Quantile regression forests, after Meinshausen: the targets that share a leaf with a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.data.records import FieldsOnly
from committee.engine.runtime.arrays import Floats, Indices

_CELLS = 2**22  # weights held at a time
_SLACK = 1e-9  # so that rounding cannot carry a quantile past a share that it meets exactly


@dataclass(frozen=True, eq=False)
class LeafTargets(FieldsOnly):
    """Every leaf of a forest, as a distribution over the training rows."""

    starts: NDArray[np.integer]  # where each leaf's part of `rows` and `shares` starts
    rows: NDArray[np.integer]
    shares: Floats  # those of a leaf sum to 1
    first_leaves: NDArray[np.int64]  # where each tree's leaves start
    values: Floats  # training rows by targets, each target in rising order
    ranks: NDArray[np.intp]  # targets by training rows: where each row is in `values`

    @classmethod
    def of(cls, leaves: NDArray[np.int32], values: Floats, weight: Floats | None) -> Self:
        """`leaves` has each training row's leaf in each tree."""
        if weight is not None:
            leaves, values, weight = leaves[weight > 0], values[weight > 0], weight[weight > 0]
        first_leaves = np.concatenate([[0], np.cumsum(leaves.max(axis=0) + 1)])
        shares = _indicator(leaves, first_leaves).T.tocsr()
        if weight is not None:
            shares.data = weight[shares.indices]
        shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        ranks = np.argsort(np.argsort(values.T, axis=1), axis=1)
        return cls(
            shares.indptr, shares.indices, shares.data, first_leaves, np.sort(values, axis=0), ranks
        )

    def take_trees(self, positions: Indices) -> Self:
        """The last entry of `first_leaves` is the count of all leaves, which stay as they are."""
        return replace(self, first_leaves=self.first_leaves[[*positions, -1]])

    @cached_property
    def _matrix(self) -> Any:
        """Leaves by training rows. SciPy trusts the indices, which may come from a file."""
        shape = (self.first_leaves[-1], len(self.values))
        matrix = sparse.csr_array((self.shares, self.rows, self.starts), shape)
        matrix.check_format(full_check=True)
        return matrix

    def quantiles(self, leaves: NDArray[np.int32], levels: Floats) -> Floats:
        """Rows by targets by levels: the lowest value with that much weight at or below it."""
        indicator = _indicator(leaves, self.first_leaves)
        indicator.check_format(full_check=True)
        starts, nodes = self.starts, indicator.indices.reshape(leaves.shape)
        n_cells = np.minimum((starts[nodes + 1] - starts[nodes]).sum(axis=1), len(self.values))
        _, firsts = np.unique(np.cumsum(n_cells) // _CELLS, return_index=True)
        result = np.empty((len(leaves), len(self.ranks), len(levels)))
        for block in map(slice, firsts, [*firsts[1:], len(leaves)]):
            neighbours = indicator[block] @ self._matrix
            for target, ranks in enumerate(self.ranks):
                places = _weighted_quantiles(neighbours, ranks, levels)
                result[block, target] = self.values[places, target]
        return result


def _indicator(leaves: NDArray[np.int32], first_leaves: NDArray[np.int64]) -> Any:
    """Rows by the leaves of all trees, with a 1 where the row falls."""
    kind = sparse.get_index_dtype(maxval=max(leaves.size, first_leaves[-1]))
    columns = (leaves + first_leaves[:-1].astype(kind)).ravel()
    starts = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=kind)
    return sparse.csr_array(
        (np.ones(leaves.size), columns, starts), (len(leaves), first_leaves[-1])
    )


def _weighted_quantiles(weights: Any, ranks: NDArray[np.intp], levels: Floats) -> NDArray[Any]:
    """For each row of a CSR matrix, the quantiles of its columns' ranks."""
    ranked = sparse.csr_array((weights.data.copy(), ranks[weights.indices], weights.indptr))
    ranked.sort_indices()
    below = np.concatenate([[0.0], np.cumsum(ranked.data)])
    first, end = ranked.indptr[:-1, None], ranked.indptr[1:, None]
    wanted = below[first] + (levels - _SLACK) * (below[end] - below[first])
    return ranked.indices[np.clip(np.searchsorted(below, wanted) - 1, first, end - 1)]
