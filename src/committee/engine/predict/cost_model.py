"""Choose between traversal and bit-vector evaluation by an estimate of their times.

Costs are in nanoseconds, roughly. The coefficients are empirical, and affect no result.
"""

import math

import numpy as np

from committee.engine.predict.bitvector_model import (
    BLOCK_ROWS,
    MAX_SPLITS,
    BitvectorModel,
    build_bitvector_model,
)
from committee.engine.runtime.arrays import ceil_div
from committee.engine.tree.trees import Trees

# A call with fewer rows, or fewer rows times trees, uses traversal without a detailed estimate.
_MIN_ROWS = 8
_MIN_ROWS_TIMES_TREES = 1000
_COST_PER_LEVEL = 1.5  # It is for one row in one tree, in such a call.

_TRAVERSAL_OVERHEAD_ROWS = 20  # Traversal is less efficient on few rows, as if there were more.
_BITVECTOR_COST_PER_CALL = 10_000
_BLOCK_COST_PER_CATEGORY = 0.5
_BUILD_COST = 100_000
_BUILD_COST_PER_SPLIT = 50.0


class _PredictionCosts:
    """The estimated costs for one `Trees`, and its bit-vector model once that has been built.

    The model is built when traversal has lost, over all calls, as much time as building takes.
    """

    def __init__(self, trees: Trees) -> None:
        n_splits = trees.n_splits
        total_splits = len(trees.splits)
        n_tree_outputs = trees.values.shape[1]

        descent_costs = 0.17 * np.log2(n_splits + 1) ** 2 + 2
        self.traversal_per_row = float((descent_costs + n_tree_outputs / 4).sum())

        n_features = min(trees.n_columns, total_splits)
        binning_cost = 1.5 * n_features
        comparison_cost = n_features / 6 + total_splits / 60
        leaf_cost = len(trees) * (0.2 + n_tree_outputs / 6)
        self.bitvector_per_row = leaf_cost + min(binning_cost, comparison_cost)

        # The splits of a large tree cost more, because its bitmasks do not stay in cache.
        split_cost = float(n_splits @ (1.5 + np.minimum(n_splits / 2500, 2.5)))
        set_cost = 4 * len(trees.sets)
        tree_cost = 30 * len(trees)
        self.bitvector_per_block = split_cost + set_cost + tree_cost

        self.model: BitvectorModel | None = None
        self.time_until_build = math.inf  # The time that traversal has yet to lose.
        if n_splits.max() <= MAX_SPLITS:
            self.time_until_build = _BUILD_COST + _BUILD_COST_PER_SPLIT * total_splits

    def bitvector_cost(self, n_rows: int) -> float:
        """The cost of one call of bit-vector evaluation."""
        block_cost = ceil_div(n_rows, BLOCK_ROWS) * self.bitvector_per_block
        return _BITVECTOR_COST_PER_CALL + n_rows * self.bitvector_per_row + block_cost

    def build_model(self, trees: Trees) -> None:
        """Try, only once, to build the model, and add the costs that are known from it."""
        self.model = build_bitvector_model(trees)
        self.time_until_build = math.inf
        if self.model is not None:
            n_categories = int(self.model.categorical_features["n_categories"].sum())
            self.bitvector_per_block += _BLOCK_COST_PER_CATEGORY * n_categories


def choose_method(
    trees: Trees, n_rows: int, allow_bitvector: bool
) -> tuple[BitvectorModel | None, float]:
    """The model for bit-vector evaluation, or None if traversal is quicker; and a row's cost."""
    n_trees = len(trees)
    if n_rows < _MIN_ROWS or n_rows * n_trees < _MIN_ROWS_TIMES_TREES or n_trees == 1:
        depth = (1 + len(trees.splits) // n_trees).bit_length()
        return None, _COST_PER_LEVEL * n_trees * depth
    costs = trees.cache.get("costs")
    if not isinstance(costs, _PredictionCosts):
        costs = trees.cache["costs"] = _PredictionCosts(trees)
    traversal_cost = (n_rows + _TRAVERSAL_OVERHEAD_ROWS) * costs.traversal_per_row
    bitvector_cost = costs.bitvector_cost(n_rows)
    if allow_bitvector and bitvector_cost < traversal_cost:
        costs.time_until_build -= traversal_cost - bitvector_cost
        if costs.time_until_build <= 0:
            costs.build_model(trees)
            return choose_method(trees, n_rows, allow_bitvector)
        if costs.model is not None:
            return costs.model, bitvector_cost / n_rows
    return None, costs.traversal_per_row
