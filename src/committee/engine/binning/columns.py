"""Leave out the columns of a sparse table that are of no use, so that they cost nothing.

A hashing vectoriser makes a million columns, of which a table may fill only a few thousand.
"""

from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.binning.edges import DenseOrSparse
from committee.engine.runtime.arrays import Indices, Mask
from committee.engine.tree.splits import replace_features
from committee.engine.tree.trees import Tree, Trees

_Item = TypeVar("_Item", bound=np.generic)

_MAX_KEPT_FRACTION = 0.5  # Leaving out fewer columns would not repay the copy.


class ColumnSubset(NamedTuple):
    """Some columns of a table, and the way between their numbers and the table's."""

    kept: Indices | None  # They ascend. None means all.
    n_table_columns: int

    @classmethod
    def of(cls, kept: Indices, n_table_columns: int) -> Self:
        """These ascending columns, or all of them unless these are few. It is never empty."""
        if len(kept) >= _MAX_KEPT_FRACTION * n_table_columns:
            return cls(None, n_table_columns)
        return cls(kept if len(kept) else np.zeros(1, np.intp), n_table_columns)

    @classmethod
    def non_empty(cls, numbers: DenseOrSparse) -> Self:
        """The columns to grow trees on: those with an entry, if most of a sparse table has none."""
        n_columns = numbers.shape[1]
        if isinstance(numbers, np.ndarray):
            return cls(None, n_columns)
        if numbers.format == "csc":
            return cls.of(np.flatnonzero(np.diff(numbers.indptr)), n_columns)
        has_entry = np.zeros(n_columns, bool)
        has_entry[numbers.indices] = True
        return cls.of(np.flatnonzero(has_entry), n_columns)

    @property
    def n_columns(self) -> int:
        return self.n_table_columns if self.kept is None else len(self.kept)

    def select(self, numbers: DenseOrSparse) -> DenseOrSparse:
        """These columns of a table, in time that does not depend on how many others there are."""
        if self.kept is None:
            return numbers
        if isinstance(numbers, np.ndarray) or numbers.format == "csc":
            return numbers[:, self.kept]
        positions, is_kept = _find(self.kept, numbers.indices)
        entries = np.flatnonzero(is_kept)
        row_starts = entries.searchsorted(numbers.indptr)
        shape = (numbers.shape[0], len(self.kept))
        return sparse.csr_array((numbers.data[entries], positions[entries], row_starts), shape)

    def select_items(self, items: NDArray[_Item]) -> NDArray[_Item]:
        """These columns' part of an array that has an item for each column, or else is empty."""
        return items if self.kept is None or not len(items) else items[self.kept]

    def positions_of(self, columns: Indices) -> Indices:
        """The numbers in this subset of some of the table's columns, without those left out."""
        if self.kept is None:
            return columns
        positions, is_kept = _find(self.kept, columns)
        return positions[is_kept]

    def restore_tree(self, tree: Tree) -> Tree:
        """A tree that was grown on these columns, as it reads the whole table."""
        return tree if self.kept is None else tree.with_features(self.kept)

    def restore_trees(self, trees: Trees) -> Trees:
        """As `restore_tree`, for several."""
        return trees if self.kept is None else trees.with_features(self.kept, self.n_table_columns)


class NarrowedTrees(NamedTuple):
    """Trees that read a subset of the table's columns."""

    trees: Trees
    columns: ColumnSubset


def narrow(trees: Trees) -> NarrowedTrees:
    """The trees over only the columns that they split on, if those are few. It is cached."""
    if "narrowed" not in trees.cache:
        used, features = np.unique(trees.feature, return_inverse=True)
        columns = ColumnSubset.of(used, trees.n_columns)
        # The trees themselves are not cached, since a cycle of references would keep them alive.
        trees.cache["narrowed"] = None
        if columns.kept is not None:
            splits = replace_features(trees.splits, features)
            narrower = replace(trees, splits=splits, n_columns=columns.n_columns)
            trees.cache["narrowed"] = NarrowedTrees(narrower, columns)
    narrowed = trees.cache["narrowed"]
    if isinstance(narrowed, NarrowedTrees):
        return narrowed
    return NarrowedTrees(trees, ColumnSubset(None, trees.n_columns))


def _find(ascending: Indices, wanted: NDArray[np.integer]) -> tuple[Indices, Mask]:
    """Where each wanted number is among the ascending ones, and whether it is there at all."""
    positions = ascending.searchsorted(wanted)
    return positions, ascending.take(positions, mode="clip") == wanted
