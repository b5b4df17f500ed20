"""Members that answer from nearby rows: kernel ridge regression, and nearest neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from committee.auto.inputs import Block, Positions, some_rows
from committee.auto.smooth import Lesson, SmoothModel
from committee.engine.threads import stop_if_abandoned
from committee.members.base import Classifier, Regressor

CELL_ROWS = 1600  # the most rows in one system of equations
_TUNING_ROWS = 400
_PROBES = 600  # rows at which the slopes are measured
_REACHES = {"laplace": (0.3, 1.5), "gauss": (0.25, 1.0, 3.0)}  # over the mean (squared) distance
_PENALTIES = (0.003, 0.03, 0.3, 2.0)
_SHARPNESS = 7.0  # turns fitted class flags into rough log probabilities
TIE = 1e-4  # Squared distances that differ by less, in proportion or outright, are the same.
_PAIRS_AT_ONCE = 500_000


def squared_distances(these: Block, those: Block) -> Block:
    distances = these @ (-2 * those.T)
    distances += np.square(those).sum(axis=1)
    distances += np.square(these).sum(axis=1)[:, None]
    return np.maximum(distances, 0, out=distances)


def _similarities(these: Block, those: Block, shape: str) -> Block:
    values = squared_distances(these, those)
    if shape == "laplace":
        values += 1e-4  # or the root would magnify the rounding of equal rows' distance
        np.sqrt(values, out=values)
    np.minimum(values, 15, out=values)  # keeps slow subnormal numbers out of the solver
    return np.exp(np.negative(values, out=values), out=values)


def _factor(similarities: Block, ridge: Block) -> Block:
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

    shape: str
    metric: Block  # inputs by coordinates
    points: Block
    centres: Block
    rows: Positions  # cells by their points
    coefficients: Block  # cells by their points by outputs
    means: Block  # cells by outputs
    n_passes: int

    def scores(self, block: Block) -> Block:
        points = block @ self.metric
        scores = np.empty((len(points), self.means.shape[1]), np.float32)
        for cell, inside in self._cells(points):
            near = _similarities(points[inside], self.points[self.rows[cell]], self.shape)
            scores[inside] = near @ self.coefficients[cell] + self.means[cell]
        return scores

    def slopes(self, probes: Positions, rng: np.random.Generator) -> Block:
        """Gradients by the inputs at some of the points, of a random mixture of the outputs."""
        points = self.points[probes]
        slopes = np.empty_like(points)
        for cell, inside in self._cells(points):
            own, others = points[inside], self.points[self.rows[cell]]
            mixtures = rng.standard_normal((len(own), self.means.shape[1]), np.float32)
            near = _similarities(own, others, self.shape)
            pulls = near * (np.sign(mixtures) @ self.coefficients[cell].T)
            if self.shape == "laplace":
                pulls /= -np.log(near)
            slopes[inside] = pulls @ others - pulls.sum(axis=1, keepdims=True) * own
        return slopes @ self.metric.T

    def _cells(self, points: Block) -> Iterator[tuple[int, Positions]]:
        cells = squared_distances(points, self.centres).argmin(axis=1)
        return ((cell, np.flatnonzero(cells == cell)) for cell in np.unique(cells))


class _Kernel(SmoothModel):
    """Kernel ridge regression that learns its own metric, in time linear in the rows.

    Each pass after the first stretches the space where the last fit was steep, as a recursive
    feature machine does: along the columns or, if it `rotates`, in any direction. The kernel's
    reach and the penalty are those with the least leave-one-out error on a sample.
    """

    def __init__(
        self,
        shape: str = "laplace",
        *,
        rotates: bool = False,
        n_pieces: int = 0,
        n_passes: int = 2,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _learn(self, lesson: Lesson, past: LocalRidges | None) -> LocalRidges | None:
        for done in range(past.n_passes if past else 0, self.n_passes):
            rng = np.random.default_rng([lesson.seed, done])
            metric = self._metric(past, rng) if past else np.eye(lesson.block.shape[1])
            past = self._solve(lesson, metric.astype(np.float32), done + 1, rng)
        return past

    def _metric(self, past: LocalRidges, rng: np.random.Generator) -> Any:
        slopes = past.slopes(some_rows(len(past.points), _PROBES, rng), rng).astype(np.float64)
        if not slopes.any():
            return past.metric
        steepness = slopes.T @ slopes / np.square(slopes).sum()
        if not self.rotates:
            return np.diag(np.sqrt(steepness.diagonal()))
        values, directions = np.linalg.eigh(steepness)
        return directions * np.sqrt(values.clip(0))

    def _solve(
        self, lesson: Lesson, metric: Block, n_passes: int, rng: np.random.Generator
    ) -> LocalRidges:
        targets = lesson.targets * np.float32(_SHARPNESS if lesson.classifies else 1)
        weight, points = np.maximum(lesson.weight, 1e-9), lesson.block @ metric
        sample = some_rows(len(points), _TUNING_ROWS, rng)
        stretch, penalty = self._tune(points[sample], targets[sample], weight[sample])
        points *= stretch
        centres, rows = _overlapping_cells(points, rng)
        means = np.array([np.average(targets[own], 0, weight[own]) for own in rows])
        coefficients = []
        for own, mean in zip(rows, means, strict=True):
            stop_if_abandoned()
            near = _similarities(points[own], points[own], self.shape)
            factor = _factor(near, penalty / weight[own])
            coefficients.append(lapack.spotrs(factor, targets[own] - mean, lower=True)[0])
        fitted = centres, rows, np.array(coefficients), means
        return LocalRidges(self.shape, metric * stretch, points, *fitted, n_passes)

    def _tune(self, points: Block, targets: Block, weight: Block) -> tuple[float, float]:
        spread = float(np.sqrt(2 * points.var(axis=0).sum())) or 1.0
        power, centred = 1 if self.shape == "laplace" else 0.5, targets - targets.mean(axis=0)
        stretches = [reach**power / spread for reach in _REACHES[self.shape]]
        near = {each: _similarities(each * points, each * points, self.shape) for each in stretches}

        def left_out_error(setting: tuple[float, float]) -> float:
            stretch, penalty = setting
            inverse = lapack.strtri(_factor(near[stretch], penalty / weight), lower=True)[0]
            errors = inverse.T @ (inverse @ centred) / np.square(inverse).sum(axis=0)[:, None]
            return float(weight @ np.square(errors).sum(axis=1))

        return min(product(stretches, _PENALTIES), key=left_out_error)


def count_cells(n_rows: int) -> int:
    """So many that a cell's own rows fill about half of its system."""
    return 1 if n_rows <= CELL_ROWS else -(-2 * n_rows // CELL_ROWS)


def _overlapping_cells(points: Block, rng: np.random.Generator) -> tuple[Block, Positions]:
    """Centres by a few steps of k-means, and for each the rows that are least far outside."""
    centres = points[some_rows(len(points), count_cells(len(points)), rng)]
    for _ in range(3):
        cells = squared_distances(points, centres).argmin(axis=1)
        centres = np.array([points[cells == cell].mean(axis=0) for cell in np.unique(cells)])
    distances = np.sqrt(squared_distances(centres, points))
    outside = distances - distances.min(axis=0)
    outside += 1e-6 * rng.random(len(points), np.float32)  # a crowded cell takes a fair sample
    size = min(CELL_ROWS, len(points))
    return centres, np.sort(np.argpartition(outside, size - 1, axis=1)[:, :size], axis=1)


class KernelClassifier(Classifier, _Kernel):
    """Kernel ridge regression on a flag for each class: a least-squares support vector machine."""


class KernelRegressor(Regressor, _Kernel):
    """Kernel ridge regression."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    points: Block
    targets: Block
    weight: Block
    size: int
    classifies: bool

    def scores(self, block: Block) -> Block:
        n_parts = min(len(block), 1 + len(block) * len(self.points) // _PAIRS_AT_ONCE)
        means = np.vstack([*map(self._means, np.array_split(block, n_parts))])
        return np.log(means + 0.02 / means.shape[1]) if self.classifies else means

    def _means(self, block: Block) -> Block:
        distances = squared_distances(block, self.points)
        reach = np.partition(distances, self.size - 1, axis=1)[:, self.size - 1, None]
        # Rows as far as the last count too, so that neither their order nor rounding decides.
        rows, near = np.nonzero(distances <= reach * (1 + TIE) + TIE)
        say = self.weight[near] / (distances[rows, near] + 0.05 * reach[rows, 0] + 1e-3)
        shares = sparse.csr_array((say, (rows, near)), distances.shape)
        return shares @ self.targets / shares.sum(axis=1)[:, None]


class _Neighbours(SmoothModel):
    """The nearest rows' mean, in which the nearer count for more."""

    def __init__(
        self, n_neighbors: int = 10, *, warm_start: bool = False, random_state: Any = None
    ) -> None:
        self._keep_parameters(locals())

    def _learn(self, lesson: Lesson, past: Any) -> Neighbourhood:
        points, targets, weight = (each[lesson.weight > 0] for each in lesson[:3])
        size = min(self.n_neighbors, len(points))
        return Neighbourhood(points, targets, weight, size, lesson.classifies)


class NeighboursClassifier(Classifier, _Neighbours):
    """The classes' shares among the nearest rows."""


class NeighboursRegressor(Regressor, _Neighbours):
    """The mean of the nearest rows."""
