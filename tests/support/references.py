"""Slow, plain reference implementations of the engine, which work on raw rows."""

from itertools import product

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from committee.engine.tree.category_sets import read_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT


def goes_right(tree, split, X):
    values = X[:, split["test"] >> FLAG_BITS]
    missing_right = bool(split["test"] & MISSING_RIGHT)
    if split["test"] & IS_SET:
        return np.isin(values, read_set(tree.sets, int(split["threshold"]))) != missing_right
    return np.where(np.isnan(values), missing_right, values > split["threshold"])


def visit(tree, X):
    """Yield each node's number, its rows, and either its split or its row of `tree.values`."""
    stack = [(0, np.arange(len(X)), 0 if len(tree.splits) else ~0)]
    while stack:
        number, rows, index = stack.pop()
        if index < 0:
            yield number, rows, None, tree.values[~index]
            continue
        split = tree.splits[index]
        yield number, rows, split, None
        right = goes_right(tree, split, X[rows])
        for side, child in enumerate((int(split["left"]), int(split["right"]))):
            stack.append((2 * index + 1 + side, rows[right == side], child + index * (child > 0)))


def walk(tree, X):
    """Each row's leaf number and values."""
    numbers, values = np.empty(len(X), int), np.empty((len(X), tree.values.shape[1]))
    for number, rows, split, value in visit(tree, X):
        if split is None:
            numbers[rows], values[rows] = number, value
    return numbers, values


def impurity(criterion, Y, weight):
    """The rows' total loss about their mean. `Y` has a column a target, or a class."""
    if not weight.sum():
        return 0.0
    mean = weight @ Y / weight.sum()
    if criterion in ("entropy", "poisson"):
        return weight @ (xlogy(Y, Y) - xlogy(Y, mean)).sum(axis=1)
    return weight @ ((Y - mean) ** 2).sum(axis=1)


def gains(criterion, sides, Y, weight):
    """The fall in impurity for each row of `sides`, a mask of the rows that go right."""
    Y = Y if criterion in ("entropy", "poisson") else Y - Y.mean(axis=0)

    def score(masks):
        totals, sums = (masks @ weight)[:, None], masks @ (weight[:, None] * Y)
        means = sums / np.where(totals > 0, totals, 1)
        terms = xlogy(sums, means) if criterion in ("entropy", "poisson") else sums * means
        terms[(sums == 0) & (criterion == "poisson")] = -np.inf
        return terms.sum(axis=1)

    return score(sides) + score(~sides) - score(np.ones((1, len(Y)), bool))


def all_sides(values, categorical=False):
    """Every way to divide a column in two, as masks of the rows that go right."""
    missing = np.isnan(values)
    levels = np.unique(values[~missing])
    if categorical:
        subsets = product((False, True), repeat=len(levels))
        sides = np.array([np.isin(values, levels[list(subset)]) for subset in subsets])
    else:
        sides = values > levels[:, None]
    sides = np.vstack([sides | missing, sides]) if missing.any() else sides
    return sides[sides.any(axis=1) & ~sides.all(axis=1)]


def best_gain(criterion, X, Y, weight, min_rows=1, categorical=False):
    """Of any split of any column; minus infinity where there is none."""
    sides = np.vstack([all_sides(values, categorical) for values in X.T])
    sides = sides[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= min_rows]
    return gains(criterion, sides, Y, weight).max(initial=-np.inf)


def derivatives(loss, y, raw, parameter=0.5):
    """Each row's gradient, hessian and loss, from the textbook formulas."""
    if raw.ndim == 2:
        share, own = softmax(raw, axis=1), np.eye(raw.shape[1])[y]
        hessian = share * (1 - share) * raw.shape[1] / (raw.shape[1] - 1)
        return share - own, hessian, logsumexp(raw, axis=1) - (raw * own).sum(axis=1)
    error, ones = y - raw, np.ones(len(y))
    if loss == "squared_error":
        return -error, ones, error**2
    if loss == "absolute_error":
        return -np.sign(error), ones, np.abs(error)
    if loss == "quantile":
        slope = parameter * (error > 0) + (parameter - 1) * (error < 0)
        return -slope, ones, slope * error
    if loss == "huber":
        far = parameter * (np.abs(error) - parameter / 2)
        losses = np.where(np.abs(error) <= parameter, error**2 / 2, far)
        return -np.clip(error, -parameter, parameter), ones, losses
    if loss == "log_loss":
        return expit(raw) - y, expit(raw) * expit(-raw), np.logaddexp(0, raw) - y * raw
    if loss == "exponential":
        sign = 2 * y - 1
        losses = np.exp(-sign * raw / 2)
        return -sign * losses / 2, losses / 4, losses
    mean = np.exp(raw)
    if loss == "poisson":
        return mean - y, mean, xlogy(y, y / mean) - y + mean
    return 1 - y / mean, y / mean, y / mean - 1 - np.log(y / mean)


def newton_leaves(X, gradient, hessian, max_leaves, min_rows=1, l2=0.0, max_depth=np.inf):
    """The rows of each leaf of a tree that always makes the split with the greatest gain."""

    def leaf(rows, depth):
        sides = np.vstack([all_sides(values) for values in X[rows].T])
        sides = sides[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= min_rows]
        if depth >= max_depth or not len(sides):
            return 0.0, rows, depth, None
        g, h = gradient[rows], hessian[rows]
        scores = sum((side @ g) ** 2 / (side @ h + l2) for side in (sides, ~sides))
        return scores.max() - g.sum() ** 2 / (h.sum() + l2), rows, depth, sides[scores.argmax()]

    leaves = [leaf(np.arange(len(X)), 0)]
    while len(leaves) < max_leaves:
        leaves.sort(key=lambda each: each[0])
        if leaves[-1][0] <= 1e-12:
            break
        _, rows, depth, right = leaves.pop()
        leaves += [leaf(rows[~right], depth + 1), leaf(rows[right], depth + 1)]
    return [rows for _, rows, _, _ in leaves]


def weighted_quantile(values, level, weight):
    """The middle of the values that have the lowest pinball loss."""
    errors = values - values[:, None]
    losses = np.maximum(level * errors, (level - 1) * errors) @ weight
    best = values[losses <= losses.min() * (1 + 1e-12)]
    return (best.min() + best.max()) / 2


def steps_along(predict, X, column):
    """How each row's prediction changes as one column runs through its values."""
    grid = np.unique(X[:, column][~np.isnan(X[:, column])])
    probes = np.repeat(X[:60], len(grid), axis=0)
    probes[:, column] = np.tile(grid, len(probes) // len(grid))
    return np.diff(predict(probes).reshape(-1, len(grid)), axis=1)
