"""Histograms of residuals over sums, differences, products and ratios of features.

A combination is a row of five integers: an operand, an operator, an operand, an operator and an
operand. It is read from the left, and ends at the first operator that is `NONE`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats, Floats32, Indices
from committee.engine.runtime.jit import device_function, kernel, unsigned

NONE, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)
# It stands in for a divisor of zero, so that 0 / 0 is 0 and any other ratio is huge but finite.
TINY_DIVISOR = 1e-150

N_BINS = 32  # One more bin, the last, is for missing values.
N_EDGE_ROWS = 3 * N_BINS  # The edges are quantiles of so many values, from the first rows.
_N_EDGES = N_BINS - 1


class Workspace(NamedTuple):
    """Space for one combination. The first three have an entry for each row that is read."""

    values: Floats
    rounded: Floats32
    bins: NDArray[np.int32]
    sample: Floats32
    edges: Floats32

    @classmethod
    def of(cls, n_rows: int) -> "Workspace":
        return cls(
            values=np.empty(n_rows),
            rounded=np.empty(n_rows, np.float32),
            bins=np.empty(n_rows, np.int32),
            sample=np.empty(N_EDGE_ROWS, np.float32),
            edges=np.empty(_N_EDGES, np.float32),
        )


@kernel
def fill_histograms(
    operands: Floats,
    combinations: Indices,
    residuals: Floats,
    variances: Floats,
    space: Workspace,
    histograms: Floats,
) -> None:
    """Add up the residuals and their variances in the bins of each combination.

    `operands` has a row for each feature, and the next two a row for each output. `histograms` is
    combinations by outputs by bins by the two sums. `space.bins` ends as the last combination's.
    """
    for index in range(len(combinations)):
        _evaluate(operands, combinations[index], space.values)
        for row in range(len(space.values)):
            space.rounded[row] = space.values[row]
        _find_edges(space.rounded, space.sample, space.edges)
        _assign_bins(space.rounded, space.edges, space.bins)
        for output in range(len(residuals)):
            _accumulate(space.bins, residuals[output], variances[output], histograms[index, output])


@device_function
def _evaluate(operands: Floats, combination: Indices, values: Floats) -> None:
    first = operands[combination[0]]
    for row in range(len(values)):
        values[row] = first[row]
    for position in range(1, len(combination), 2):
        operator = combination[position]
        operand = operands[combination[position + 1]]
        if operator == ADD:
            for row in range(len(values)):
                values[row] += operand[row]
        elif operator == SUBTRACT:
            for row in range(len(values)):
                values[row] -= operand[row]
        elif operator == MULTIPLY:
            for row in range(len(values)):
                values[row] *= operand[row]
        elif operator == DIVIDE:
            for row in range(len(values)):
                values[row] /= TINY_DIVISOR if operand[row] == 0 else operand[row]


@device_function
def _find_edges(values: Floats32, sample: Floats32, edges: Floats32) -> None:
    """A value that fills two quantiles gets a bin of its own, as where an identity gives 0 or 1."""
    size = 0
    for value in values:
        if size == len(sample):
            break
        if not np.isnan(value):
            _insert_in_order(sample, size, value)
            size += 1
    for edge in range(_N_EDGES):
        edges[edge] = sample[(edge + 1) * size // N_BINS] if size else 0
    for edge in range(_N_EDGES - 1):
        if edges[edge] == edges[edge + 1]:
            edges[edge] = np.nextafter(edges[edge], np.float32(-np.inf))


@device_function
def _insert_in_order(sample: Floats32, size: int, value: np.float32) -> None:
    while size > 0 and sample[size - 1] > value:
        sample[size] = sample[size - 1]
        size -= 1
    sample[size] = value


@device_function
def _assign_bins(values: Floats32, edges: Floats32, bins: NDArray[np.int32]) -> None:
    """Counting the edges below a value vectorises, and so is quicker than a binary search."""
    for row in range(len(values)):
        bins[row] = N_BINS if np.isnan(values[row]) else 0
    for edge in edges:
        for row in range(len(values)):
            bins[row] += values[row] > edge


@device_function
def _accumulate(
    bins: NDArray[np.int32], residuals: Floats, variances: Floats, histogram: Floats
) -> None:
    for row in range(len(bins)):
        code = unsigned(bins[row])
        histogram[code, 0] += residuals[row]
        histogram[code, 1] += variances[row]
