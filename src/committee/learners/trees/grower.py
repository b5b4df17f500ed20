"""Grow a decision tree with an estimator's parameters."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from committee.core.monotonic import monotonic_signs
from committee.core.parameters import check_choice, check_number
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.binning.bins import bin_table
from committee.engine.binning.columns import ColumnSubset
from committee.engine.grow.depthwise.grower import DepthwiseGrower
from committee.engine.grow.depthwise.records import DepthwiseParameters
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.pruning import prune
from committee.engine.tree.trees import Trees
from committee.learners.trees.learner import GrownTree
from committee.learners.trees.parameters import (
    NO_LIMIT,
    check_monotonic_outputs,
    resolve_count,
    resolve_limit,
    resolve_max_features,
)

if TYPE_CHECKING:
    from committee.learners.trees.decision_tree import BaseDecisionTree

LOGARITHMIC = ("entropy", "log_loss", "poisson")  # The other criteria are quadratic.

# The engine multiplies three weights together, and those by the square of the target's range.
# Within these limits, which are for the largest weight, the product stays in the range of float64.
_MIN_SAFE_WEIGHT = 1e-30
_MAX_SAFE_WEIGHT = 1e30
_MAX_TARGET_RANGE = 1e100

# A limit that is met exactly must not be missed through rounding, so each is eased by this share.
_LEAF_WEIGHT_TOLERANCE = 1e-12
_GAIN_TOLERANCE = 1e-9


def gain_unit(criterion: str, target: Target) -> float:
    """The engine's gain for a decrease of 1 in scikit-learn's impurity, over a weight of 1."""
    if target.task.is_regression:
        return target.n_outputs
    return math.log(2) if criterion in LOGARITHMIC else 1.0


class TreeGrower:
    """Checks the parameters of `tree`, bins some columns, and grows such trees on them."""

    def __init__(
        self, tree: "BaseDecisionTree", table: Table, subset: ColumnSubset, n_threads: int
    ) -> None:
        check_choice("criterion", tree.criterion, tree._criteria)
        check_choice("splitter", tree.splitter, ("best", "random"))
        check_number("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5)
        check_number("min_impurity_decrease", tree.min_impurity_decrease, 0)
        check_number("ccp_alpha", tree.ccp_alpha, 0)
        min_samples_leaf = resolve_count("min_samples_leaf", tree.min_samples_leaf, table.n_rows, 1)
        min_samples_split = resolve_count(
            "min_samples_split", tree.min_samples_split, table.n_rows, 2
        )
        max_bins = resolve_limit("max_bins", tree.max_bins, 2)
        max_leaves = resolve_limit("max_leaf_nodes", tree.max_leaf_nodes, 2)
        # Numbers become Python's own, since Numba compiles the grower again for any other type.
        min_leaf_fraction = float(tree.min_weight_fraction_leaf)
        self._min_impurity_decrease = float(tree.min_impurity_decrease)
        self._ccp_alpha = float(tree.ccp_alpha)
        self._parameters = DepthwiseParameters(
            logarithmic=tree.criterion in LOGARITHMIC,
            has_random_thresholds=tree.splitter == "random",
            max_bins=0 if max_bins == NO_LIMIT else max_bins,
            max_features=resolve_max_features(tree.max_features, subset.n_columns),
            max_depth=resolve_limit("max_depth", tree.max_depth, 1),
            max_splits=0 if max_leaves == NO_LIMIT else max_leaves - 1,
            min_samples_split=max(min_samples_split, min(2 * min_samples_leaf, NO_LIMIT)),
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_leaf_fraction * (1 - _LEAF_WEIGHT_TOLERANCE),
            min_gain=0.0,
            # Pruning may merge the missing values with the others again, out of their bounds.
            frees_missing=not self._ccp_alpha,
        )
        self._tree = tree
        self._monotone = monotonic_signs(tree.monotonic_cst, table.schema)
        self._checked_target: Target | None = None
        self._all_columns = np.arange(subset.n_columns)[None]
        n_levels = subset.select_items(table.schema.n_levels)
        bins = bin_table(subset.select(table.numbers), n_levels, n_threads, between=False)
        self._grower = DepthwiseGrower(bins, subset.select_items(self._monotone))

    def grow_one(
        self, target: Target, weight: Floats, columns: Indices | None, seed: int, n_threads: int
    ) -> GrownTree:
        one_row = None if columns is None else columns[None]
        trees = self.grow_many(target, weight[None], one_row, np.array([seed]))
        return GrownTree(trees[0], predictions=None)

    def grow_many(
        self, target: Target, weights: Floats, columns: Indices | None, seeds: NDArray[np.int64]
    ) -> Trees:
        self._check_target(target)
        tree = self._tree
        unit = gain_unit(tree.criterion, target)
        weights = _in_safe_range(weights)
        columns = self._all_columns if columns is None else columns.astype(np.int64)
        parameters = self._parameters._replace(
            max_features=resolve_max_features(tree.max_features, columns.shape[1]),
            min_gain=self._min_impurity_decrease * unit * (1 - _GAIN_TOLERANCE),
        )
        grown = self._grower.grow(
            target.values, target.n_outputs, weights, columns, parameters, seeds
        )
        if not self._ccp_alpha:
            return grown
        pruned = [
            prune(grown[index], self._ccp_alpha * unit * weight)
            for index, weight in enumerate(grown.weights)
        ]
        return Trees.of(pruned, grown.n_columns)

    def _check_target(self, target: Target) -> None:
        if target is self._checked_target:  # A forest's trees share one target.
            return
        max_outputs = 1 if target.task.is_regression else 2
        check_monotonic_outputs(self._monotone, target.n_outputs, max_outputs)
        low = float(target.values.min())
        high = float(target.values.max())
        if self._tree.criterion == "poisson" and (low < 0 or high == 0):
            raise ValueError(
                "criterion='poisson' needs a y with no negative values and a positive sum."
            )
        if high - low > _MAX_TARGET_RANGE:
            raise ValueError(
                f"y runs from {low:.3g} to {high:.3g}, so its squares overflow. Scale it down."
            )
        self._checked_target = target


def _in_safe_range(weights: Floats) -> Floats:
    """The weights of trees by rows. Those of a tree are scaled if they are too small or large."""
    largest = weights.max(axis=1)
    is_unsafe = ((largest > 0) & (largest < _MIN_SAFE_WEIGHT)) | (largest > _MAX_SAFE_WEIGHT)
    return weights / np.where(is_unsafe, largest, 1)[:, None] if is_unsafe.any() else weights
