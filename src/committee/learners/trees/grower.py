"""Grow a decision tree with an estimator's parameters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.core.parameters import check_choice, check_number
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.binning.bins import bin_table
from committee.engine.grow.depthwise.grower import DepthwiseGrower
from committee.engine.grow.depthwise.records import DepthwiseParameters
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.pruning import prune
from committee.engine.tree.trees import Tree, Trees
from committee.learners.trees.parameters import (
    NO_LIMIT,
    check_monotone_outputs,
    columns_to_try,
    count_of,
    limit_of,
    monotone_signs,
)

LOGARITHMIC = ("entropy", "log_loss", "poisson")
_TAME_WEIGHTS = 1e-30, 1e30  # for the heaviest: the engine multiplies three weights together
_WIDEST_SPREAD = 1e100  # of a target, whose square it multiplies them by


def gain_unit(criterion: str, target: Target) -> float:
    """The engine's gain for a fall of 1 in scikit-learn's impurity, over a weight of 1."""
    if target.task.is_regression:
        return target.n_outputs
    return math.log(2) if criterion in LOGARITHMIC else 1.0


class TreeGrower:
    """Checks the parameters of `tree`, bins the table, and grows such trees on it."""

    def __init__(self, tree: Any, table: Table, n_threads: int) -> None:
        check_choice("criterion", tree.criterion, tree._criteria)
        check_choice("splitter", tree.splitter, ("best", "random"))
        check_number("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5)
        check_number("min_impurity_decrease", tree.min_impurity_decrease, 0)
        check_number("ccp_alpha", tree.ccp_alpha, 0)
        min_leaf_rows = count_of("min_samples_leaf", tree.min_samples_leaf, table.n_rows, 1)
        min_split_rows = count_of("min_samples_split", tree.min_samples_split, table.n_rows, 2)
        self._rules = DepthwiseParameters(
            logarithmic=tree.criterion in LOGARITHMIC,
            random_cuts=tree.splitter == "random",
            max_bins=limit_of("max_bins", tree.max_bins, 2) % NO_LIMIT,
            n_tried=columns_to_try(tree.max_features, table.schema.n_columns),
            max_depth=limit_of("max_depth", tree.max_depth, 1),
            max_splits=max(limit_of("max_leaf_nodes", tree.max_leaf_nodes, 2) % NO_LIMIT - 1, 0),
            min_split_rows=max(min_split_rows, min(2 * min_leaf_rows, NO_LIMIT)),
            min_leaf_rows=min_leaf_rows,
            min_leaf_share=tree.min_weight_fraction_leaf * (1 - 1e-12),
            min_gain=0.0,
        )
        self._tree, self._monotone = tree, monotone_signs(tree.monotonic_cst, table.schema)
        self._checked: Target | None = None
        self._all_columns = np.arange(table.schema.n_columns)[None]
        bins = bin_table(table.numbers, table.schema.n_levels, n_threads, between=False)
        self._grower = DepthwiseGrower(bins, self._monotone)

    def grow_one(
        self, target: Target, weight: Floats, columns: Any, seed: int, n_threads: int
    ) -> tuple[Tree, None]:
        chosen = None if columns is None else columns[None]
        return self.grow_many(target, weight[None], chosen, np.array([seed]))[0], None

    def grow_many(
        self, target: Target, weights: Floats, columns: Any, seeds: NDArray[np.int64]
    ) -> Trees:
        self._check(target)
        tree, unit, heaviest = (
            self._tree,
            gain_unit(self._tree.criterion, target),
            weights.max(axis=1),
        )
        wild = (heaviest > 0) & (heaviest < _TAME_WEIGHTS[0]) | (heaviest > _TAME_WEIGHTS[1])
        if wild.any():
            weights = weights / np.where(wild, heaviest, 1)[:, None]
        columns = self._all_columns if columns is None else columns.astype(np.int64)
        rules = self._rules._replace(
            n_tried=columns_to_try(tree.max_features, columns.shape[1]),
            min_gain=tree.min_impurity_decrease * unit * (1 - 1e-9),
        )
        grown = self._grower.grow(target.values, target.n_outputs, weights, columns, rules, seeds)
        if not tree.ccp_alpha:
            return grown
        pruned = [
            prune(grown[index], tree.ccp_alpha * unit * weight)
            for index, weight in enumerate(grown.weights)
        ]
        return Trees.of(pruned, grown.n_columns)

    def _check(self, target: Target) -> None:
        if target is self._checked:  # A forest's trees share one target.
            return
        check_monotone_outputs(
            self._monotone, target.n_outputs, 1 if target.task.is_regression else 2
        )
        low, high = float(target.values.min()), float(target.values.max())
        if self._tree.criterion == "poisson" and (low < 0 or high == 0):
            raise ValueError(
                "criterion='poisson' needs a y with no negative values and a positive sum."
            )
        if high - low > _WIDEST_SPREAD:
            raise ValueError(
                f"y runs from {low:.3g} to {high:.3g}, so its squares overflow. Scale it down."
            )
        self._checked = target
