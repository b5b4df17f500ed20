"""Cross-validated ridge regression on a sparse matrix that is held as a product of two.

One run of Lanczos's method serves every penalty, and all folds take each step together. No large
product goes through BLAS, whose rounding depends on its number of threads.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from committee.engine.runtime.arrays import Floats, Floats32, Indices
from committee.engine.runtime.threads import stop_if_cancelled

_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # They suit rows of length 1 and weights near 1.
_N_STEPS = 16
_MIN_NORM = 1e-5  # A shorter Lanczos vector is rounding error: the solution has been found.


@dataclass(frozen=True, eq=False)
class Product:
    """The matrix `left @ right`, which is never formed."""

    left: sparse.csr_array
    right: sparse.csr_array

    def compacted(self) -> "Product":
        """The same matrix, without the inner positions that add nothing to it."""
        is_used = np.bincount(self.left.indices, minlength=self.right.shape[0]) > 0
        kept = np.flatnonzero(is_used & (np.diff(self.right.indptr) > 0))
        return Product(self.left[:, kept], self.right[kept])

    def times(self, columns: Floats32) -> Floats32:
        return self.left @ (self.right @ columns)

    def transposed_times(self, columns: Floats32) -> Floats32:
        return self.right.T @ (self.left.T @ columns)


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """Predictions leave out the intercept, which would tell a fold's own mean by its absence."""

    coefficients: Floats32  # The mean over the folds.
    out_of_fold: Floats32
    correlation: float  # That of the out-of-fold predictions with the target.


def fit_ridge(X: Product, y: Floats, weight: Floats, folds: Indices) -> RidgeFit:
    """Fit without each fold in turn, with the penalty that predicts the folds best."""
    training_weight = weight[:, None] * (folds[:, None] != np.arange(folds.max() + 1))
    means = (training_weight * y[:, None]).sum(axis=0) / training_weight.sum(axis=0)
    root_weight = np.sqrt(training_weight).astype(np.float32)
    residuals = root_weight * (y[:, None] - means).astype(np.float32)
    relevance = _relevance(X, root_weight, residuals)

    # The dual problem is solved: (R X D X' R + penalty) a = residuals, where R and D are diagonal.
    rows = np.arange(len(y))
    basis = np.zeros((_N_STEPS, *residuals.shape), np.float32)
    held_out = np.zeros((_N_STEPS, len(y)), np.float32)  # What each vector predicts out of fold.
    tridiagonal = np.zeros((len(means), _N_STEPS, _N_STEPS))
    vector, first_norm = _normalised(residuals)
    for step in range(_N_STEPS):
        stop_if_cancelled()
        basis[step] = vector
        predictions = X.times(relevance * X.transposed_times(root_weight * vector))
        held_out[step] = predictions[rows, folds]
        vector = root_weight * predictions
        for earlier in range(max(step - 1, 0), step + 1):
            overlap = _column_sums(vector * basis[earlier])
            tridiagonal[:, earlier, step] = tridiagonal[:, step, earlier] = overlap
            vector -= overlap * basis[earlier]
        vector, _ = _normalised(vector)

    start = np.zeros((len(means), _N_STEPS, 1))
    start[:, 0, 0] = first_norm
    solutions = [
        np.linalg.solve(tridiagonal + penalty * np.eye(_N_STEPS), start)[:, :, 0].T
        for penalty in _PENALTIES
    ]
    out_of_fold = [(held_out * solution[:, folds]).sum(axis=0) for solution in solutions]
    correlations = [_correlation(each, y, weight) for each in out_of_fold]
    best = int(np.argmax(correlations))
    dual = np.einsum("srf,sf->rf", basis, solutions[best].astype(np.float32))
    coefficients = relevance * X.transposed_times(root_weight * dual)
    return RidgeFit(
        coefficients.mean(axis=1), out_of_fold[best].astype(np.float32), correlations[best]
    )


def _relevance(X: Product, root_weight: Floats32, residuals: Floats32) -> Floats32:
    """Each term's prior variance in each fold, which grows with its correlation with the target."""
    squares = Product(X.left.power(2), X.right.power(2)).transposed_times(root_weight**2)
    covariance = X.transposed_times(root_weight * residuals)
    relevance = np.abs(covariance) / np.maximum(np.sqrt(squares), _MIN_NORM)
    mean = _column_sums(relevance * squares) / np.maximum(_column_sums(squares), _MIN_NORM)
    return (relevance / np.maximum(mean, _MIN_NORM)).astype(np.float32, copy=False)


def _column_sums(values: Floats | Floats32) -> Floats32:
    return values.sum(axis=0, dtype=np.float64).astype(np.float32)


def _normalised(columns: Floats32) -> tuple[Floats32, Floats32]:
    norms = np.sqrt(_column_sums(columns**2))
    return np.divide(columns, norms, out=np.zeros_like(columns), where=norms > _MIN_NORM), norms


def _correlation(first: Floats, second: Floats, weight: Floats) -> float:
    first = first - np.average(first, weights=weight)
    second = second - np.average(second, weights=weight)
    scale = np.sqrt((weight * first**2).sum() * (weight * second**2).sum())
    return float((weight * first * second).sum() / scale) if scale > 0 else 0.0
