"""Kernel ridge regression, fitted to clusters of the rows so that its time is linear in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from committee.core.base import Classifier, Regressor
from committee.core.parameters import check_number
from committee.data.types import RandomStateLike
from committee.engine.runtime.arrays import Floats32, Indices, ceil_div
from committee.engine.runtime.threads import stop_if_cancelled
from committee.learners.dense.base import DenseData, DenseModel
from committee.learners.dense.distances import squared_distances
from committee.learners.dense.inputs import sample_rows

MAX_CLUSTER_ROWS = 1600  # The largest number of rows in one cluster's system of equations.
# This is added to a squared distance before its root is taken. Otherwise the root would magnify the
# rounding error in the distance between equal rows.
LAPLACE_EPSILON = 1e-4
# Kernel values stop at exp(-MAX_EXPONENT), which keeps slow subnormal numbers out of the solver.
MAX_EXPONENT = 15
# Centres whose squared distances from a row differ by less than this are tied, and the first wins.
CENTRE_TIE_TOLERANCE = 1e-10

# Every pair of a gamma and a penalty is tried on a sample of the rows. A gamma is in units of one
# over the mean distance between rows, or for the Gaussian kernel the mean squared distance.
_GAMMAS = {"laplace": (0.3, 1.5), "gauss": (0.25, 1.0, 3.0)}
_PENALTIES = (0.003, 0.03, 0.3, 2.0)
_TUNING_ROWS = 400

_GRADIENT_ROWS = 600  # The metric is learned from the gradients at so many rows.
_INVERSE_TEMPERATURE = 7.0  # It turns fitted one-hot targets into rough log probabilities.
_PENALTY_GROWTH = 10
_MIN_WEIGHT = 1e-9  # A row's penalty is divided by its weight.
_K_MEANS_STEPS = 3
_TIE_JITTER = 1e-6


def _kernel_matrix(these: Floats32, those: Floats32, kernel: str) -> Floats32:
    values = squared_distances(these, those)
    if kernel == "laplace":
        values += LAPLACE_EPSILON
        np.sqrt(values, out=values)
    np.minimum(values, MAX_EXPONENT, out=values)
    return np.exp(np.negative(values, out=values), out=values)


def _cholesky(gram: Floats32, penalties: Floats32) -> Floats32:
    """The lower factor of `gram + diag(penalties)`. They are raised if rounding makes it fail."""
    while True:
        system = gram.copy()
        system.flat[:: len(system) + 1] += penalties
        factor, failed = lapack.spotrf(system.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        penalties = _PENALTY_GROWTH * penalties


@dataclass(frozen=True, eq=False)
class LocalRidges:
    """A kernel ridge regression for each cluster, fitted to the rows in and around it.

    A *point* is a row of inputs times `metric`. The cluster with the nearest centre predicts it.
    """

    kernel: str
    metric: Floats32  # Inputs by coordinates.
    points: Floats32  # Those of all training rows.
    # The nearest centre is found in the type of the centres. It is float64, so that rounding error
    # does not decide which cluster predicts a row. Older files have float32.
    centres: NDArray[np.floating]
    rows: Indices  # Clusters by the positions of their points.
    coefficients: Floats32  # Clusters by their points by outputs.
    means: Floats32  # Clusters by outputs.
    n_passes: int

    def scores(self, inputs: Floats32) -> Floats32:
        points = inputs @ self.metric
        scores = np.empty((len(points), self.means.shape[1]), np.float32)
        for cluster, inside in _by_cluster(self._nearest_clusters(inputs)):
            gram = _kernel_matrix(points[inside], self.points[self.rows[cluster]], self.kernel)
            scores[inside] = gram @ self.coefficients[cluster] + self.means[cluster]
        return scores

    def gradients(self, rows: Indices, rng: np.random.Generator) -> Floats32:
        """At some training rows, the gradient by the inputs of the outputs with random signs."""
        points = self.points[rows]
        gradients = np.empty_like(points)
        nearest = squared_distances(points, self.centres.astype(np.float32)).argmin(axis=1)
        for cluster, inside in _by_cluster(nearest):
            queries = points[inside]
            fitted = self.points[self.rows[cluster]]
            signs = np.sign(rng.standard_normal((len(queries), self.means.shape[1]), np.float32))
            gram = _kernel_matrix(queries, fitted, self.kernel)
            terms = gram * (signs @ self.coefficients[cluster].T)
            if self.kernel == "laplace":
                terms /= -np.log(gram)  # This is the distance.
            gradients[inside] = terms @ fitted - terms.sum(axis=1, keepdims=True) * queries
        return gradients @ self.metric.T

    def _nearest_clusters(self, inputs: Floats32) -> Indices:
        if len(self.centres) == 1:
            return np.zeros(len(inputs), np.intp)
        points = inputs.astype(self.centres.dtype) @ self.metric
        distances = squared_distances(points, self.centres)
        limit = distances.min(axis=1, keepdims=True) + CENTRE_TIE_TOLERANCE
        return (distances <= limit).argmax(axis=1)


def _by_cluster(nearest: Indices) -> Iterator[tuple[int, Indices]]:
    """Each cluster that is nearest to some rows, with their positions."""
    return ((cluster, np.flatnonzero(nearest == cluster)) for cluster in np.unique(nearest))


class _KernelRidge(DenseModel[LocalRidges]):
    """Kernel ridge regression that learns its own metric, in time linear in the rows.

    Each pass after the first scales the inputs by the average gradient outer product of the last
    fit, as a recursive feature machine does. It uses the whole matrix if it `rotates`, or else the
    diagonal. The kernel's gamma and the penalty minimise the leave-one-out error on a sample.
    """

    def __init__(
        self,
        kernel: str = "laplace",
        *,
        rotates: bool = False,
        n_pieces: int = 0,
        n_passes: int = 2,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.kernel = kernel
        self.rotates = rotates
        self.n_pieces = n_pieces
        self.n_passes = n_passes
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, data: DenseData, previous: LocalRidges | None) -> LocalRidges:
        check_number("n_passes", self.n_passes, 1, integer=True)
        ridges = previous or self._run_pass(data, None)
        while ridges.n_passes < self.n_passes:
            ridges = self._run_pass(data, ridges)
        return ridges

    def _run_pass(self, data: DenseData, previous: LocalRidges | None) -> LocalRidges:
        n_done = previous.n_passes if previous else 0
        rng = np.random.default_rng([data.seed, n_done])
        metric = self._next_metric(previous, rng) if previous else np.eye(data.inputs.shape[1])
        return self._solve(data, metric.astype(np.float32), n_done + 1, rng)

    def _next_metric(self, ridges: LocalRidges, rng: np.random.Generator) -> NDArray[np.floating]:
        rows = sample_rows(len(ridges.points), _GRADIENT_ROWS, rng)
        gradients = ridges.gradients(rows, rng).astype(np.float64)
        if not gradients.any():
            return ridges.metric
        outer_product = gradients.T @ gradients / np.square(gradients).sum()
        if not self.rotates:
            return np.diag(np.sqrt(outer_product.diagonal()))
        eigenvalues, eigenvectors = np.linalg.eigh(outer_product)
        return eigenvectors * np.sqrt(eigenvalues.clip(0))

    def _solve(
        self, data: DenseData, metric: Floats32, n_passes: int, rng: np.random.Generator
    ) -> LocalRidges:
        targets = data.targets * np.float32(_INVERSE_TEMPERATURE if data.is_classification else 1)
        weight = np.maximum(data.weight, _MIN_WEIGHT)
        points = data.inputs @ metric
        sample, sample_weight = _tuning_sample(weight, data.find_copies(), rng)
        scale, penalty = self._tune(points[sample], targets[sample], sample_weight)
        points *= scale
        centres, cluster_rows = _overlapping_clusters(points, rng)
        means = np.array(
            [np.average(targets[rows], axis=0, weights=weight[rows]) for rows in cluster_rows]
        )
        coefficients = []
        for rows, mean in zip(cluster_rows, means, strict=True):
            stop_if_cancelled()
            gram = _kernel_matrix(points[rows], points[rows], self.kernel)
            factor = _cholesky(gram, penalty / weight[rows])
            coefficients.append(lapack.spotrs(factor, targets[rows] - mean, lower=True)[0])
        return LocalRidges(
            kernel=self.kernel,
            metric=metric * scale,
            points=points,
            centres=centres.astype(np.float64),
            rows=cluster_rows,
            coefficients=np.array(coefficients),
            means=means,
            n_passes=n_passes,
        )

    def _tune(self, points: Floats32, targets: Floats32, weight: Floats32) -> tuple[float, float]:
        """The best scale of the points, which stands in for gamma, and the best penalty."""
        mean_distance = float(np.sqrt(2 * points.var(axis=0).sum())) or 1.0
        power = 1 if self.kernel == "laplace" else 0.5
        scales = [gamma**power / mean_distance for gamma in _GAMMAS[self.kernel]]
        grams = {
            scale: _kernel_matrix(scale * points, scale * points, self.kernel) for scale in scales
        }
        centred = targets - targets.mean(axis=0)

        def leave_one_out_error(setting: tuple[float, float]) -> float:
            scale, penalty = setting
            inverse = lapack.strtri(_cholesky(grams[scale], penalty / weight), lower=True)[0]
            errors = inverse.T @ (inverse @ centred) / np.square(inverse).sum(axis=0)[:, None]
            return float(weight @ np.square(errors).sum(axis=1))

        return min(product(scales, _PENALTIES), key=leave_one_out_error)


def _tuning_sample(
    weight: Floats32, copies: Indices | None, rng: np.random.Generator
) -> tuple[Indices, Floats32]:
    """Rows and their weights. Copies are merged, or a row that is left out would still be seen."""
    rows = np.arange(len(weight))
    if copies is not None:
        rows = np.unique(copies, return_index=True)[1]
        weight = np.bincount(copies, weight).astype(np.float32)
    sample = sample_rows(len(rows), _TUNING_ROWS, rng)
    return rows[sample], weight[sample]


def count_clusters(n_rows: int) -> int:
    """The number of clusters, chosen so that a cluster's own rows fill about half of its system."""
    return 1 if n_rows <= MAX_CLUSTER_ROWS else ceil_div(2 * n_rows, MAX_CLUSTER_ROWS)


def _overlapping_clusters(points: Floats32, rng: np.random.Generator) -> tuple[Floats32, Indices]:
    """Centres by a few steps of k-means, and for each the rows that are least far outside it."""
    centres = points[sample_rows(len(points), count_clusters(len(points)), rng)]
    for _ in range(_K_MEANS_STEPS):
        nearest = squared_distances(points, centres).argmin(axis=1)
        centres = np.array([points[nearest == each].mean(axis=0) for each in np.unique(nearest)])
    distances = np.sqrt(squared_distances(centres, points))
    outside = distances - distances.min(axis=0)
    # A cluster's own rows all tie at 0. If there are too many, the jitter picks a random sample.
    outside += _TIE_JITTER * rng.random(len(points), np.float32)
    size = min(MAX_CLUSTER_ROWS, len(points))
    return centres, np.sort(np.argpartition(outside, size - 1, axis=1)[:, :size], axis=1)


class KernelRidgeClassifier(Classifier, _KernelRidge):
    """Kernel ridge regression on one-hot classes: a least-squares support vector machine."""


class KernelRidgeRegressor(Regressor, _KernelRidge):
    """Kernel ridge regression."""
