"""The trees of an automatic fit, which start small and grow as boosting goes on.

The *path length* of a fit is its number of rounds times its learning rate. Fits of the same path
length are much alike, so the trees' size and L2 are functions of it. Noisy tables are best served
by a short path of small trees, and clean ones by a long path that ends in large trees. So the one
number that `path_search` finds decides the rounds, the rate and the size of the trees together.
"""

from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from typing import Self

import numpy as np

from committee.data.types import NumericMatrix
from committee.engine.grow.leafwise.losses import CustomLoss, PoissonLoss
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.grow.leafwise.state import LeafwiseParameters, RoundParameters
from committee.ensembles.boosting.parameters import (
    GradientBoostingParameters,
    TreeParameters,
    is_auto,
)

_FIRST_LEAVES = 4
# Between these numbers of rows, the next two settings rise with the logarithm of the rows.
_TABLE_ROWS = (1_000, 10_000, 100_000)
_LEAVES_PER_PATH_LENGTH = (1.5, 4.0, 14.0)
_MAX_LEAVES = (32, 80, 128)

# L2 counts as so many rows, divided by the tree's leaves, but as at most this share of the rows.
_L2_ROWS_TIMES_LEAVES = 256
_MAX_L2_ROW_SHARE = 0.5

_SUBSAMPLE = 0.9
_BEST_SPLIT_FEATURES = 0.7  # The share of features that a node draws, if it tries all thresholds.
_SHRUNK_LEAF_ROWS = 2  # Leaves may be so small where L2 shrinks them.
_MIN_CATEGORY_ROWS = 3
_ROWS_PER_BIN = 8
_BINS = (32, 255)

# In a wide table of mostly zeros, the time goes into features that few rows have. Larger leaves let
# the engine skip those, and draws of features or thresholds would cost more than they bring.
_WIDE_TABLE_FEATURES = 1000
_MAX_SPARSE_DENSITY = 0.05
_TABLE_ROWS_PER_SPARSE_LEAF_ROW = 200
_MAX_SPARSE_LEAF_ROWS = 10


def is_wide_and_sparse(numbers: NumericMatrix) -> bool:
    """Whether there are many features and few values but zero, however the table is stored."""
    n_rows, n_features = numbers.shape
    if n_features < _WIDE_TABLE_FEATURES:
        return False
    values = numbers if isinstance(numbers, np.ndarray) else numbers.data
    return bool(np.count_nonzero(values) < _MAX_SPARSE_DENSITY * n_rows * n_features)


def automatic_tree_parameters(
    model: GradientBoostingParameters,
    training: RawPredictions,
    learning_rate: float,
    is_sparse: bool,
    row_share: float,
) -> TreeParameters:
    """The user's settings, and for the others the limits within which a `TreeSchedule` works."""
    n_rows = len(training.data.y)
    parameters = TreeParameters.of(
        model,
        subsample=_SUBSAMPLE,
        max_leaf_nodes=round(_by_rows(n_rows, _MAX_LEAVES)),
        max_bins=int(np.clip(n_rows // _ROWS_PER_BIN, *_BINS)),
    )
    # A search may take longer steps than the user has set for the fit.
    parameters = replace(parameters, learning_rate=learning_rate)
    # On fewer rows, the user's counts would forbid splits that the final fit can make.
    if isinstance(leaf_rows := model.min_samples_leaf, Integral) and leaf_rows > 1:
        parameters = replace(parameters, min_samples_leaf=ceil(row_share * leaf_rows))
    if isinstance(split_rows := model.min_samples_split, Integral) and split_rows > 2:
        parameters = replace(parameters, min_samples_split=max(ceil(row_share * split_rows), 2))
    shrinks_leaves = model.l2_regularization is None and not training.loss.refits_leaves
    if model.min_samples_leaf is None and shrinks_leaves:
        # A tiny table needs leaves of one row, and so do classes that have no more.
        needs_single_rows = n_rows <= _SHRUNK_LEAF_ROWS * max(3, training.loss.n_outputs - 1)
        min_rows = 1 if needs_single_rows else _SHRUNK_LEAF_ROWS
        if is_sparse:
            sparse_rows = min(n_rows // _TABLE_ROWS_PER_SPARSE_LEAF_ROW, _MAX_SPARSE_LEAF_ROWS)
            min_rows = max(min_rows, sparse_rows)
        return replace(parameters, min_samples_leaf=min_rows, min_category_rows=_MIN_CATEGORY_ROWS)
    return parameters


@dataclass(frozen=True)
class TreeSchedule:
    """Each round's parameters. One that the user has set is the same in all rounds."""

    model: GradientBoostingParameters
    limits: LeafwiseParameters
    leaves_per_round: float
    l2_times_leaves: float
    is_sparse: bool

    @classmethod
    def of(
        cls,
        model: GradientBoostingParameters,
        limits: LeafwiseParameters,
        training: RawPredictions,
        is_sparse: bool,
    ) -> Self:
        """`training` must still have the scores from before the first round."""
        n_rows = len(training.data.y)
        leaves_per_round = limits.learning_rate * _by_rows(n_rows, _LEAVES_PER_PATH_LENGTH)
        l2_rows = min(_L2_ROWS_TIMES_LEAVES, _MAX_L2_ROW_SHARE * n_rows)
        row_hessian = limits.unit_weight * _mean_hessian(training)
        return cls(model, limits, leaves_per_round, l2_rows * row_hessian, is_sparse)

    def at(self, round_number: int) -> RoundParameters:
        """The parameters of a round, which is numbered from 0."""
        model, limits = self.model, self.limits
        n_leaves = _FIRST_LEAVES + self.leaves_per_round * round_number
        max_leaves = limits.max_leaves
        if is_auto(model.max_leaf_nodes):
            max_leaves = min(int(n_leaves), max_leaves)
        l2 = limits.l2
        if model.l2_regularization is None:
            l2 += self.l2_times_leaves / n_leaves
        if self.is_sparse:
            return RoundParameters(max_leaves, l2, limits.max_features, limits.random_thresholds)
        # Random thresholds give a smooth fit, and the best ones find sharp steps. They take turns.
        is_random = round_number % 2 == 1 if is_auto(model.splitter) else limits.random_thresholds
        max_features = limits.max_features
        if is_auto(model.max_features) and not is_random:
            max_features = ceil(_BEST_SPLIT_FEATURES * max_features)
        return RoundParameters(max_leaves, l2, max_features, is_random)

    def summary(self, n_rounds: int) -> dict[str, object]:
        """The parameters of so many rounds. A pair stands for one that differs between rounds."""
        first, second, last = self.at(0), self.at(min(1, n_rounds - 1)), self.at(n_rounds - 1)
        splitters = ["random" if each.random_thresholds else "best" for each in (first, second)]
        return {
            "max_leaf_nodes": _one_or_pair(first.max_leaves, last.max_leaves),
            "l2_regularization": _one_or_pair(rounded(first.l2), rounded(last.l2)),
            "splitter": _one_or_pair(*splitters),
            "max_features": _one_or_pair(first.max_features, second.max_features),
            "min_samples_leaf": self.limits.min_leaf_rows,
            "subsample": self.limits.subsample,
        }


def rounded(value: float) -> float:
    """The value to two significant digits, which is how choices are shown."""
    return float(f"{value:.2g}")


def _one_or_pair(first: object, second: object) -> object:
    return first if first == second else (first, second)


def _by_rows(n_rows: int, values: tuple[float, ...]) -> float:
    return float(np.interp(np.log(n_rows), np.log(_TABLE_ROWS), values))


def _mean_hessian(training: RawPredictions) -> float:
    """About what one row of weight 1 adds to the hessian of a leaf in the first round."""
    loss, data = training.loss, training.data
    if isinstance(loss, CustomLoss):
        _, hessian, _ = loss.call(data.y, data.raw, data.weight)
        return float(np.average(hessian, axis=0, weights=data.weight).mean())
    if isinstance(loss, PoissonLoss):
        return float(np.average(data.y, weights=data.weight))
    if loss.task == "regression":
        return 1.0
    shares = np.bincount(data.y, data.weight) / training.total_weight
    return float(np.mean(shares * (1 - shares)))
