"""Weights for members, from their out-of-fold answers. Each is a small convex problem.

Every prior here is worth a fixed number of rows: it steadies a tiny table and fades on a large one.
Arrays of classes are laid out classes by rows, which NumPy reduces several times faster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, nnls
from sklearn.linear_model import Ridge

from committee.engine.runtime.arrays import Floats

_EVEN_WEIGHTS_PRIOR = 20.0  # rows that speak for equal weights, under squared error
_SLOPE_PRIOR = 400.0  # the slope of a weighted mean has a prior variance of 1 over this
_CLASS_BIAS_PRIOR = 10.0  # likewise a class's bias
_COLUMNS_PRIOR = 10.0  # likewise the summed effect of all passed-through columns


def as_counts(weight: Floats | None, n_rows: int) -> Floats:
    """Weights as numbers of rows. Small ones are scaled up, or a prior would outweigh the table."""
    if weight is None:
        return np.ones(n_rows)
    return weight * max(1.0, np.count_nonzero(weight) / weight.sum())


def classes_by_rows(probabilities: Floats, n_classes: int) -> Floats:
    """Classes by rows, from a member's answer, which for two classes is the second's alone."""
    if n_classes == 2:
        return np.vstack([1 - probabilities.T, probabilities.T])
    return probabilities.T


def least_squares_weights(errors: Floats, counts: Floats) -> Floats:
    """Weights, summing to one, of the mean with the least squared error, from rows by members.

    >>> errors = np.tile([[1.0, -3.0], [-1.0, 3.0]], (5000, 1))
    >>> least_squares_weights(errors, np.ones(10000)).round(2).tolist()
    [0.75, 0.25]
    """
    n_members = errors.shape[1]
    if not errors[counts > 0].any():
        return np.full(n_members, 1 / n_members)
    scaled = errors * np.sqrt(counts / counts.sum())[:, None]
    scaled /= np.abs(scaled).max()
    best = max(np.square(scaled).sum(axis=0).min(), 1e-200)
    prior = np.sqrt(_EVEN_WEIGHTS_PRIOR / counts.sum()) * np.eye(n_members)
    # Asking for a sum of one by a further row changes the solution's length, not its direction.
    system = np.vstack([np.linalg.qr(scaled / np.sqrt(best), mode="r"), prior, np.ones(n_members)])
    weights = nnls(system, np.eye(len(system))[-1])[0]
    return weights / weights.sum()


def mixture_weights(likelihoods: Floats, counts: Floats) -> Floats:
    """Weights, summing to one, of the mean with the least log loss, by expectation-maximisation.

    `likelihoods` is members by rows: the probability that each gave to the true class.
    """
    n_members, n_rows = len(likelihoods), counts.sum()
    likelihoods = likelihoods + 0.01 / n_rows
    weights = np.full(n_members, 1 / n_members)
    for _ in range(500):
        before = weights
        explained = weights * (likelihoods @ (counts / (weights @ likelihoods)))
        weights = (explained + 1 / n_members) / (n_rows + 1)  # one row speaks for equal weights
        if np.abs(weights - before).max() < 1e-4:
            break
    return weights


def softmax_by_class(scores: Floats) -> Floats:
    shares = np.exp(scores - scores.max(axis=-2, keepdims=True))
    shares /= shares.sum(axis=-2, keepdims=True)
    return shares


def add_linear_term(scores: Floats, coefficients: Floats, columns: Any) -> Floats:
    """Add each class's bias, which is its first coefficient, and the effect of the columns."""
    scores = scores + coefficients[:, :1]
    return (
        scores
        if columns is None
        else np.add(scores, (columns @ coefficients[:, 1:].T).T, out=scores)
    )


def fit_softmax(
    scores: Floats,
    codes: NDArray[np.int32],
    counts: Floats,
    prior: Floats,
    firmness: Floats,
    *,
    has_linear_term: bool = False,
    columns: Any = None,
) -> tuple[Floats, Floats]:
    """The factors, none negative, and linear term that give softmax(sum of scores) the least loss.

    `scores` is inputs by classes by rows. Each factor is drawn to its `prior` with its `firmness`.
    """
    n_inputs, n_classes, n_rows = scores.shape
    flat, truth = scores.reshape(n_inputs, -1), codes * np.intp(n_rows) + np.arange(n_rows)
    n_columns = 0 if columns is None else columns.shape[1]
    linear_firmness = np.r_[_CLASS_BIAS_PRIOR, np.full(n_columns, _COLUMNS_PRIOR * n_columns)]
    linear_firmness = np.tile(linear_firmness, n_classes * has_linear_term)
    start = np.r_[prior, np.zeros(len(linear_firmness))]
    firmness = np.r_[firmness, linear_firmness]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        total = (parameters[:n_inputs] @ flat).reshape(n_classes, n_rows)
        if has_linear_term:
            total = add_linear_term(total, parameters[n_inputs:].reshape(n_classes, -1), columns)
        total -= total.max(axis=0)
        loss = -counts @ total.ravel()[truth]
        errors = np.exp(total, out=total)
        sums = errors.sum(axis=0)
        loss += counts @ np.log(sums)
        errors *= counts / sums
        errors.ravel()[truth] -= counts
        pull = firmness * (parameters - start)
        gradient = pull.copy()
        gradient[:n_inputs] += flat @ errors.ravel()
        if has_linear_term:
            effects = [] if columns is None else [(columns.T @ errors.T).T]
            gradient[n_inputs:] += np.column_stack([errors.sum(axis=1), *effects]).ravel()
        return loss + 0.5 * pull @ (parameters - start), gradient

    bounds = [(0, None)] * n_inputs + [(None, None)] * len(linear_firmness)
    options = {"ftol": 1e-6, "maxiter": 200}
    best = minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    return best[:n_inputs], best[n_inputs:].reshape(n_classes, len(linear_firmness) // n_classes)


def fit_residuals(
    mean: Floats, values: Floats, counts: Floats, columns: Any
) -> tuple[float, float, Floats]:
    """The slope, intercept and columns' coefficients that correct the members' weighted mean."""
    centre = np.average(mean, weights=counts)
    offsets, residuals = mean - centre, values - mean
    bias = np.average(residuals, weights=counts)
    noise = np.average(np.square(residuals - bias), weights=counts)
    spread = counts @ np.square(offsets) + _SLOPE_PRIOR * noise
    stretch = (counts * offsets) @ (residuals - bias) / spread if spread > 0 else 0.0
    if columns is None:
        return 1 + stretch, bias - stretch * centre, np.empty(0)
    ridge = Ridge(_COLUMNS_PRIOR * columns.shape[1])
    ridge.fit(columns, residuals - stretch * offsets, counts)
    return 1 + stretch, ridge.intercept_ - stretch * centre, ridge.coef_
