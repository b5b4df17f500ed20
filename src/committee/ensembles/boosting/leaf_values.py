"""Refit the leaves of a new tree, for a loss that has no useful hessian."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.leafwise.booster import LeafwiseBooster
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import Tree


def refit_leaves(booster: LeafwiseBooster) -> None:
    """Give each leaf of the last tree the value that minimises the loss of its sampled rows."""
    loss = booster.training.loss
    data = booster.training.data
    leaves, sampled = booster.row_leaves
    residuals = (data.y - data.raw[0])[sampled]
    weight = None if data.weight is None else data.weight[sampled]
    if len(residuals):
        values = loss.leaf_values(residuals, weight, leaves[sampled], data.parameters)
    else:  # No row was sampled, so the tree is a single leaf.
        values = np.zeros(1)
    if len(booster.monotonic_signs):
        values = make_monotonic(booster.last_tree(), booster.monotonic_signs, values)
    booster.set_leaf_values(values)


def make_monotonic(tree: Tree, signs: NDArray[np.int8], leaf_values: Floats) -> Floats:
    """Clip the leaves' values, so that the two sides of a constrained split never cross."""
    # A split at infinity only sets the missing values apart, which have no place in the order.
    split_signs = np.where(tree.threshold == np.inf, 0, signs[tree.feature]).tolist()
    if not any(split_signs):
        return leaf_values
    values = leaf_values.tolist()
    children = tree.children.tolist()
    left_shares = tree.left_share.tolist()

    # From the bottom up, find the middle between the mean values of each split's two sides.
    means = [0.0] * tree.n_splits
    middles = [0.0] * tree.n_splits
    for split in reversed(range(tree.n_splits)):
        left, right = children[split]
        left_mean = means[left] if left > 0 else values[~left]
        right_mean = means[right] if right > 0 else values[~right]
        means[split] = left_shares[split] * left_mean + (1 - left_shares[split]) * right_mean
        middles[split] = (left_mean + right_mean) / 2

    # From the top down, that middle bounds both sides of each constrained split.
    bounds = {0: (-np.inf, np.inf)}
    for split, sign in enumerate(split_signs):
        lower, upper = left_bounds = right_bounds = bounds[split]
        if sign:
            middle = min(max(middles[split], lower), upper)
            below, above = (lower, middle), (middle, upper)
            left_bounds, right_bounds = (below, above) if sign > 0 else (above, below)
        left, right = children[split]
        bounds[left] = left_bounds
        bounds[right] = right_bounds

    for leaf, value in enumerate(values):
        lower, upper = bounds[~leaf]
        if not lower <= value <= upper:
            values[leaf] = min(max(value, lower), upper)
    return np.array(values)
