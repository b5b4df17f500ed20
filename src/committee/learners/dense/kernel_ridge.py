"""Members that answer from nearby rows: kernel ridge regression, and nearest neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import lapack

from committee.core.base import Classifier, Regressor
from committee.engine.runtime.arrays import Floats32, Indices
from committee.engine.runtime.threads import stop_if_cancelled
from committee.learners.dense.base import DenseBatch, DenseModel
from committee.learners.dense.distances import squared_distances
from committee.learners.dense.inputs import sample_rows

CELL_ROWS = 1600  # the most rows in one system of equations
# This is added to a squared distance before its root is taken. Otherwise the root would magnify the
# rounding error in the distance between equal rows.
LAPLACE_EPSILON = 1e-4
# Kernel values stop at exp(-MAX_EXPONENT), which keeps slow subnormal numbers out of the solver.
MAX_EXPONENT = 15
_TUNING_ROWS = 400
_PROBES = 600  # rows at which the slopes are measured
_REACHES = {"laplace": (0.3, 1.5), "gauss": (0.25, 1.0, 3.0)}  # over the mean (squared) distance
_PENALTIES = (0.003, 0.03, 0.3, 2.0)
_SHARPNESS = 7.0  # turns fitted class flags into rough log probabilities


def _similarities(these: Floats32, those: Floats32, kernel: str) -> Floats32:
    values = squared_distances(these, those)
    if kernel == "laplace":
        values += LAPLACE_EPSILON
        np.sqrt(values, out=values)
    np.minimum(values, MAX_EXPONENT, out=values)
    return np.exp(np.negative(values, out=values), out=values)


def _factor(similarities: Floats32, ridge: Floats32) -> Floats32:
    """The lower Cholesky factor. Where rounding defeats the ridge, a larger one is taken."""
    while True:
        system = similarities.copy()
        system.flat[:: len(system) + 1] += ridge
        factor, failed = lapack.spotrf(system.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        ridge = 10 * ridge


@dataclass(frozen=True, eq=False)
class LocalRidges:
    """A kernel ridge regression for each cell of the space, fitted to the rows in and around it."""

    kernel: str
    metric: Floats32  # inputs by coordinates
    points: Floats32
    centres: Floats32
    rows: Indices  # cells by their points
    coefficients: Floats32  # cells by their points by outputs
    means: Floats32  # cells by outputs
    n_passes: int

    def scores(self, block: Floats32) -> Floats32:
        points = block @ self.metric
        scores = np.empty((len(points), self.means.shape[1]), np.float32)
        for cell, inside in self._cells(points):
            near = _similarities(points[inside], self.points[self.rows[cell]], self.kernel)
            scores[inside] = near @ self.coefficients[cell] + self.means[cell]
        return scores

    def slopes(self, probes: Indices, rng: np.random.Generator) -> Floats32:
        """Gradients by the inputs at some of the points, of a random mixture of the outputs."""
        points = self.points[probes]
        slopes = np.empty_like(points)
        for cell, inside in self._cells(points):
            own, others = points[inside], self.points[self.rows[cell]]
            mixtures = rng.standard_normal((len(own), self.means.shape[1]), np.float32)
            near = _similarities(own, others, self.kernel)
            pulls = near * (np.sign(mixtures) @ self.coefficients[cell].T)
            if self.kernel == "laplace":
                pulls /= -np.log(near)
            slopes[inside] = pulls @ others - pulls.sum(axis=1, keepdims=True) * own
        return slopes @ self.metric.T

    def _cells(self, points: Floats32) -> Iterator[tuple[int, Indices]]:
        cells = squared_distances(points, self.centres).argmin(axis=1)
        return ((cell, np.flatnonzero(cells == cell)) for cell in np.unique(cells))


class _KernelRidge(DenseModel):
    """Kernel ridge regression that learns its own metric, in time linear in the rows.

    Each pass after the first stretches the space where the last fit was steep, as a recursive
    feature machine does: along the columns or, if it `rotates`, in any direction. The kernel's
    reach and the penalty are those with the least leave-one-out error on a sample.
    """

    def __init__(
        self,
        kernel: str = "laplace",
        *,
        rotates: bool = False,
        n_pieces: int = 0,
        n_passes: int = 2,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.rotates = rotates
        self.n_pieces = n_pieces
        self.n_passes = n_passes
        self.warm_start = warm_start
        self.random_state = random_state

    def _learn(self, lesson: DenseBatch, past: LocalRidges | None) -> LocalRidges | None:
        for done in range(past.n_passes if past else 0, self.n_passes):
            rng = np.random.default_rng([lesson.seed, done])
            metric = self._metric(past, rng) if past else np.eye(lesson.block.shape[1])
            past = self._solve(lesson, metric.astype(np.float32), done + 1, rng)
        return past

    def _metric(self, past: LocalRidges, rng: np.random.Generator) -> Any:
        slopes = past.slopes(sample_rows(len(past.points), _PROBES, rng), rng).astype(np.float64)
        if not slopes.any():
            return past.metric
        steepness = slopes.T @ slopes / np.square(slopes).sum()
        if not self.rotates:
            return np.diag(np.sqrt(steepness.diagonal()))
        values, directions = np.linalg.eigh(steepness)
        return directions * np.sqrt(values.clip(0))

    def _solve(
        self, lesson: DenseBatch, metric: Floats32, n_passes: int, rng: np.random.Generator
    ) -> LocalRidges:
        targets = lesson.targets * np.float32(_SHARPNESS if lesson.classifies else 1)
        weight, points = np.maximum(lesson.weight, 1e-9), lesson.block @ metric
        sample = sample_rows(len(points), _TUNING_ROWS, rng)
        stretch, penalty = self._tune(points[sample], targets[sample], weight[sample])
        points *= stretch
        centres, rows = _overlapping_cells(points, rng)
        means = np.array([np.average(targets[own], 0, weight[own]) for own in rows])
        coefficients = []
        for own, mean in zip(rows, means, strict=True):
            stop_if_cancelled()
            near = _similarities(points[own], points[own], self.kernel)
            factor = _factor(near, penalty / weight[own])
            coefficients.append(lapack.spotrs(factor, targets[own] - mean, lower=True)[0])
        fitted = centres, rows, np.array(coefficients), means
        return LocalRidges(self.kernel, metric * stretch, points, *fitted, n_passes)

    def _tune(self, points: Floats32, targets: Floats32, weight: Floats32) -> tuple[float, float]:
        spread = float(np.sqrt(2 * points.var(axis=0).sum())) or 1.0
        power, centred = 1 if self.kernel == "laplace" else 0.5, targets - targets.mean(axis=0)
        stretches = [reach**power / spread for reach in _REACHES[self.kernel]]
        near = {
            each: _similarities(each * points, each * points, self.kernel) for each in stretches
        }

        def left_out_error(setting: tuple[float, float]) -> float:
            stretch, penalty = setting
            inverse = lapack.strtri(_factor(near[stretch], penalty / weight), lower=True)[0]
            errors = inverse.T @ (inverse @ centred) / np.square(inverse).sum(axis=0)[:, None]
            return float(weight @ np.square(errors).sum(axis=1))

        return min(product(stretches, _PENALTIES), key=left_out_error)


def count_cells(n_rows: int) -> int:
    """So many that a cell's own rows fill about half of its system."""
    return 1 if n_rows <= CELL_ROWS else -(-2 * n_rows // CELL_ROWS)


def _overlapping_cells(points: Floats32, rng: np.random.Generator) -> tuple[Floats32, Indices]:
    """Centres by a few steps of k-means, and for each the rows that are least far outside."""
    centres = points[sample_rows(len(points), count_cells(len(points)), rng)]
    for _ in range(3):
        cells = squared_distances(points, centres).argmin(axis=1)
        centres = np.array([points[cells == cell].mean(axis=0) for cell in np.unique(cells)])
    distances = np.sqrt(squared_distances(centres, points))
    outside = distances - distances.min(axis=0)
    outside += 1e-6 * rng.random(len(points), np.float32)  # a crowded cell takes a fair sample
    size = min(CELL_ROWS, len(points))
    return centres, np.sort(np.argpartition(outside, size - 1, axis=1)[:, :size], axis=1)


class KernelRidgeClassifier(Classifier, _KernelRidge):
    """Kernel ridge regression on a flag for each class: a least-squares support vector machine."""


class KernelRidgeRegressor(Regressor, _KernelRidge):
    """Kernel ridge regression."""
