"""Weights for members, from their out-of-fold predictions. Each is a small convex problem.

Every prior here is worth a fixed number of rows: it steadies a tiny table and fades on a large one.
So rows are weighted by `counts`, the frequency weights that `as_counts` makes.
Arrays of classes are laid out classes by rows, which NumPy reduces several times faster.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, nnls
from sklearn.linear_model import Ridge

from committee.data.types import NumericMatrix
from committee.engine.runtime.arrays import Floats

# Under squared error, the prior of equal weights is worth this many rows.
_EQUAL_WEIGHTS_PRIOR_ROWS = 20.0
# Under log loss it is worth a row, or this many for each member, since more members fit more noise.
_PRIOR_ROWS_PER_MEMBER = 1 / 3

# A prior's precision is the inverse of its variance.
_SLOPE_PRECISION = 400.0  # It is for the slope that corrects a weighted mean.
_CLASS_BIAS_PRECISION = 10.0
_COLUMNS_PRECISION = 10.0  # It is for the summed effect of all passed-through columns.

_MIN_SQUARED_ERROR = 1e-200  # A member without any error must not cause a division by zero.
_LIKELIHOOD_FLOOR_ROWS = 0.01  # Every likelihood is raised by the share of this many rows.
_MAX_EM_ITERATIONS = 500
_EM_TOLERANCE = 1e-4
_LBFGS_OPTIONS = {"ftol": 1e-6, "maxiter": 200}


def as_counts(weight: Floats | None, n_rows: int) -> Floats:
    """Weights as numbers of rows, so that their unit does not set the strength of a prior.

    Where some weigh exactly 1, a larger weight counts copies of a row. Otherwise the mean is 1.
    """
    if weight is None:
        return np.ones(n_rows)
    mean = weight[weight > 0].mean()
    counts_copies = mean >= 1 and (weight == 1).any()
    return weight if counts_copies else weight / mean


def classes_by_rows(probabilities: Floats, n_classes: int) -> Floats:
    """Classes by rows, from meta-features, which for two classes hold only the second's column."""
    if n_classes == 2:
        return np.vstack([1 - probabilities.T, probabilities.T])
    return probabilities.T


def least_squares_weights(errors: Floats, counts: Floats, noise: float | None = None) -> Floats:
    """Weights, summing to one, of the mean with the least squared error, from rows by members.

    The prior grows with `noise`, which by default is the best member's mean squared error.

    >>> errors = np.tile([[1.0, -3.0], [-1.0, 3.0]], (5000, 1))
    >>> least_squares_weights(errors, np.ones(10000)).round(2).tolist()
    [0.75, 0.25]
    """
    n_members = errors.shape[1]
    if not errors[counts > 0].any():
        return np.full(n_members, 1 / n_members)
    scaled = errors * np.sqrt(counts / counts.sum())[:, None]
    largest = np.abs(scaled).max()
    scaled /= largest
    best = np.square(scaled).sum(axis=0).min() if noise is None else noise / largest / largest
    best = max(best, _MIN_SQUARED_ERROR)
    prior = np.sqrt(_EQUAL_WEIGHTS_PRIOR_ROWS / counts.sum()) * np.eye(n_members)
    # Asking for a sum of one by a further row changes the solution's length, not its direction.
    system = np.vstack([np.linalg.qr(scaled / np.sqrt(best), mode="r"), prior, np.ones(n_members)])
    right_side = np.zeros(len(system))
    right_side[-1] = 1
    weights, _ = nnls(system, right_side)
    return weights / weights.sum()


def mixture_weights(
    likelihoods: Floats, counts: Floats, tolerance: float = _EM_TOLERANCE
) -> Floats:
    """Weights, summing to one, of the mean with the least log loss, by expectation-maximisation.

    `likelihoods` is members by rows: the probability that each gave to the true class.
    It stops when no weight moves by `tolerance`.
    """
    n_members = len(likelihoods)
    n_rows = counts.sum()
    likelihoods = likelihoods + _LIKELIHOOD_FLOOR_ROWS / n_rows
    prior_rows = max(_PRIOR_ROWS_PER_MEMBER * n_members, 1)
    weights = np.full(n_members, 1 / n_members)
    for _ in range(_MAX_EM_ITERATIONS):
        previous = weights
        responsibilities = weights * (likelihoods @ (counts / (weights @ likelihoods)))
        weights = (responsibilities + prior_rows / n_members) / (n_rows + prior_rows)
        if np.abs(weights - previous).max() < tolerance:
            break
    return weights


def softmax_by_class(scores: Floats) -> Floats:
    """The softmax of scores whose last two axes are classes and rows."""
    probabilities = np.exp(scores - scores.max(axis=-2, keepdims=True))
    probabilities /= probabilities.sum(axis=-2, keepdims=True)
    return probabilities


def add_linear_term(scores: Floats, coefficients: Floats, columns: NumericMatrix | None) -> Floats:
    """Add each class's bias, which is its first coefficient, and the effect of the columns."""
    total = scores + coefficients[:, :1]
    if columns is not None:
        total += (columns @ coefficients[:, 1:].T).T
    return total


def fit_softmax(
    scores: Floats,
    codes: NDArray[np.int32],
    counts: Floats,
    *,
    prior_mean: Floats,
    prior_precision: Floats,
    has_linear_term: bool = False,
    learns_biases: bool = True,
    columns: NumericMatrix | None = None,
) -> tuple[Floats, Floats]:
    """Minimise the log loss of softmax(the sum of factors times scores + a linear term).

    `scores` is inputs by classes by rows. Each input has a factor, which is not negative and has a
    normal prior. The result is the factors, and the coefficients for `add_linear_term`, whose
    biases stay zero unless it `learns_biases`.
    """
    n_inputs, n_classes, n_rows = scores.shape
    flat_scores = scores.reshape(n_inputs, -1)
    true_class_positions = codes * np.intp(n_rows) + np.arange(n_rows)
    linear_precision = np.empty(0)
    if has_linear_term:
        n_columns = 0 if columns is None else columns.shape[1]
        of_columns = np.full(n_columns, _COLUMNS_PRECISION * n_columns)
        linear_precision = np.tile(np.r_[_CLASS_BIAS_PRECISION, of_columns], n_classes)
    n_coefficients = len(linear_precision)
    mean = np.r_[prior_mean, np.zeros(n_coefficients)]
    precision = np.r_[prior_precision, linear_precision]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        total = (parameters[:n_inputs] @ flat_scores).reshape(n_classes, n_rows)
        if has_linear_term:
            total = add_linear_term(total, parameters[n_inputs:].reshape(n_classes, -1), columns)
        total -= total.max(axis=0)
        loss = -counts @ total.ravel()[true_class_positions]
        errors = np.exp(total, out=total)
        sums = errors.sum(axis=0)
        loss += counts @ np.log(sums)
        errors *= counts / sums
        errors.ravel()[true_class_positions] -= counts
        prior_gradient = precision * (parameters - mean)
        gradient = prior_gradient.copy()
        gradient[:n_inputs] += flat_scores @ errors.ravel()
        if has_linear_term:
            by_column = [] if columns is None else [(columns.T @ errors.T).T]
            gradient[n_inputs:] += np.column_stack([errors.sum(axis=1), *by_column]).ravel()
        return loss + 0.5 * prior_gradient @ (parameters - mean), gradient

    upper = np.full((n_classes, n_coefficients // n_classes), np.inf)
    if not learns_biases:
        upper[:, :1] = 0
    bounds = [(0, np.inf)] * n_inputs + [(-limit, limit) for limit in upper.ravel()]
    best = minimize(
        loss_and_gradient, mean, jac=True, method="L-BFGS-B", bounds=bounds, options=_LBFGS_OPTIONS
    ).x
    return best[:n_inputs], best[n_inputs:].reshape(n_classes, n_coefficients // n_classes)


def fit_inverse_temperature(
    scores: Floats, codes: NDArray[np.int32], counts: Floats, prior_precision: float
) -> float:
    """The factor that calibrates scores, given as classes by rows. Its prior has the mean 1."""
    factors, _ = fit_softmax(
        scores[None],
        codes,
        counts,
        prior_mean=np.ones(1),
        prior_precision=np.array([prior_precision]),
    )
    return factors[0]


class CorrectionInputs(NamedTuple):
    """What a linear correction of the members' weighted mean may read."""

    mean: Floats
    columns: NumericMatrix | None  # These are passed through.
    moves_level: bool  # Without it there is no slope, and the correction averages zero.


class LinearCorrection(NamedTuple):
    """What to add to the members' weighted mean."""

    extra_slope: float
    intercept: float
    coefficients: Floats  # There is one for each passed-through column.

    @classmethod
    def none(cls, inputs: CorrectionInputs) -> Self:
        return cls(0.0, 0.0, np.zeros(0 if inputs.columns is None else inputs.columns.shape[1]))

    def predict(self, inputs: CorrectionInputs) -> Floats:
        values = self.extra_slope * inputs.mean + self.intercept
        return values if inputs.columns is None else values + inputs.columns @ self.coefficients


def fit_linear_correction(
    inputs: CorrectionInputs, residuals: Floats, counts: Floats
) -> LinearCorrection:
    """Regress the residuals on the members' weighted mean, with a small slope, and the columns."""
    centre = np.average(inputs.mean, weights=counts)
    centred = inputs.mean - centre
    bias = np.average(residuals, weights=counts)
    noise_variance = np.average(np.square(residuals - bias), weights=counts)
    sum_of_squares = counts @ np.square(centred) + _SLOPE_PRECISION * noise_variance
    extra_slope = 0.0
    if inputs.moves_level and sum_of_squares > 0:
        # The whole slope stays at or above zero, so that the blend never reverses its members.
        extra_slope = max((counts * centred) @ (residuals - bias) / sum_of_squares, -1.0)
    intercept = bias
    coefficients = np.empty(0)
    if inputs.columns is not None:
        ridge = Ridge(alpha=_COLUMNS_PRECISION * inputs.columns.shape[1])
        ridge.fit(inputs.columns, residuals - extra_slope * centred, sample_weight=counts)
        intercept = ridge.intercept_
        coefficients = ridge.coef_
    if not inputs.moves_level:
        intercept -= bias
    return LinearCorrection(extra_slope, intercept - extra_slope * centre, coefficients)
