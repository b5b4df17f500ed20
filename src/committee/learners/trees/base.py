"""What our trees and stumps share as estimators."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committee.core.base import Ensemble
from committee.core.contracts import Draw
from committee.core.parameters import check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import (
    TableLike,
)
from committee.engine.binning.columns import ColumnSubset
from committee.engine.runtime.arrays import Floats
from committee.learners.trees.learner import Grower, TreeLearner
from committee.learners.trees.members import TreeMembers
from committee.learners.trees.parameters import check_class_weight
from committee.learners.trees.text import tree_text


class EngineTree(Ensemble):
    """One tree: an ensemble of a single member."""

    members_: TreeMembers

    def fit(
        self, X: TableLike, y: ArrayLike | Target, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may hold missing values, categories and text.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
        """
        check_class_weight(self)
        data = self._start_fit(X, y, sample_weight)
        learner = TreeLearner(self, data.table, data.weight, self._n_threads())
        # A stump has no `random_state`, and makes no use of its seed.
        seed = int(draw_seeds(getattr(self, "random_state", 0), 1)[0])
        member = learner.fit_member(data.target, Draw(seed, weight=data.weight))
        return self._set_tree(learner.collect([member]))

    def make_learner(self, table: Table, weight: Floats | None, n_threads: int) -> TreeLearner:
        """A learner of trees with this one's parameters."""
        return TreeLearner(self, table, weight, n_threads, getattr(self, "class_weight", None))

    def _make_grower(self, table: Table, subset: ColumnSubset, n_threads: int) -> Grower:
        """A grower that sees only a subset of the table's columns, and numbers them from 0."""
        raise NotImplementedError

    def _fitted_members(self) -> TreeMembers:
        self._check_fitted()
        return self.members_

    def _set_tree(self, members: TreeMembers) -> Self:
        """Complete a fit with `members`, which holds the one tree."""
        self.members_ = members
        self.rule_ = WeightedSum(np.ones(1), np.zeros(members.n_outputs))
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the decrease in impurity."""
        return np.ones(1) @ self._fitted_members().importances()

    def apply(self, X: TableLike) -> NDArray[np.int32]:
        """The number of each row's leaf."""
        table = self._table(X)
        return self.members_.apply(table, self._n_threads())[:, 0]

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return int(self._fitted_members().trees.n_leaves[0])

    def get_depth(self) -> int:
        """The largest number of splits between the root and a leaf."""
        return int(self._fitted_members().trees.depths[0])

    def to_text(self, max_depth: int | None = 10) -> str:
        """The tree as indented rules, in the columns' own names and categories.

        Parameters
        ----------
        max_depth : int or None, default=10
            Deeper branches are shown as "...".
        """
        check_number("max_depth", max_depth, 1, integer=True, optional=True)
        return tree_text(self._fitted_members().tree_at(0), self.schema_, self.task_, max_depth)
