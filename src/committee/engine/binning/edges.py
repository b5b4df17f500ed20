"""Where to cut each column into bins."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import device_function, inline, kernel, unsigned
from committee.engine.runtime.matrix import Matrix, read_cell
from committee.engine.runtime.threads import map_in_order

_SAMPLE_ROWS = 100_000
_CELLS_PER_THREAD = 30_000
_FEW_BINS = 32
_BATCH_CELLS = 1 << 19


def find_edges(
    numbers: Any,
    columns: NDArray[np.intp],
    weight: Floats | None,
    max_bins: int | None,
    between: bool,
    bin_rows: int,
    n_threads: int,
) -> list[Floats]:
    """Each column's upper bin edges: one a distinct value, or `max_bins` of like weight.

    Edges are the bins' largest values, or with `between` the midpoints between neighbouring bins
    and then infinity. Where `max_bins` is set, bins are not made much smaller than `bin_rows`.
    """
    n_rows, sort = numbers.shape[0], _sort_sparse if sparse.issparse(numbers) else _sort_dense
    most_bins, least_rows = (max_bins, bin_rows) if max_bins else (n_rows + 1, 0)

    def cut(rows: NDArray[np.intp], batch: NDArray[np.intp]) -> list[Floats]:
        values, weights, starts = sort(numbers, rows, batch, weight if max_bins else None)
        n_edges, masses = np.empty(len(batch), np.int64), np.empty(np.diff(starts).max())
        _cut_columns(values, weights, starts, most_bins, least_rows, between, masses, n_edges)
        spans = zip(starts.tolist(), n_edges.tolist(), strict=False)
        return [values[start : start + size].copy() for start, size in spans]

    def cut_all(rows: NDArray[np.intp], chosen: NDArray[np.intp]) -> list[Floats]:
        n_cells = numbers.nnz if sparse.issparse(numbers) else len(rows) * len(chosen)
        n_workers = min(n_threads, 1 + n_cells // _CELLS_PER_THREAD)
        n_batches = min(len(chosen), max(n_workers, n_cells // _BATCH_CELLS))
        batches = np.array_split(chosen, n_batches) if n_batches else []
        return list(chain.from_iterable(map_in_order(partial(cut, rows), batches, n_workers)))

    if max_bins is None or n_rows <= 3 * _SAMPLE_ROWS or sparse.issparse(numbers):
        return cut_all(np.arange(n_rows), columns)
    sample = np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))
    edges = cut_all(sample, columns)
    # A column with bins to spare may have rare values that the sample missed.
    roomy = np.flatnonzero([len(own) < 0.9 * max_bins for own in edges])
    for place, own in zip(roomy, cut_all(np.arange(n_rows), columns[roomy]), strict=True):
        edges[place] = own
    return edges


def _sort_dense(numbers: Any, rows: Any, columns: Any, weight: Floats | None) -> tuple[Any, ...]:
    """The columns' sorted values end to end, their weights (or none), and where each begins."""
    values = np.empty((len(columns), len(rows)))
    _gather(Matrix.of(numbers), rows, columns, values)
    weights = np.empty(0) if weight is None else weight[rows][values.argsort(axis=1)]
    values.sort(axis=1)
    return values.ravel(), weights.ravel(), np.arange(len(columns) + 1) * len(rows)


def _sort_sparse(numbers: Any, rows: Any, columns: Any, weight: Floats | None) -> tuple[Any, ...]:
    """As `_sort_dense`, with one zero a column standing for all the absent entries."""
    part = numbers[:, columns]
    weight = np.ones(len(rows)) if weight is None else weight
    sizes = np.diff(part.indptr)
    owners = np.repeat(np.arange(len(columns)), sizes)
    weights = weight[part.indices]
    gappy = np.flatnonzero(sizes < len(rows))
    absent = weight.sum() - np.bincount(owners, weights, len(columns))[gappy]
    owners = np.concatenate([owners, gappy])
    values = np.concatenate([part.data, np.zeros(len(gappy))])
    order = np.lexsort((values, owners))
    starts = np.searchsorted(owners[order], np.arange(len(columns) + 1))
    return values[order], np.concatenate([weights, absent])[order], starts


@kernel
def _gather(matrix: Matrix, rows: Any, columns: Any, out: Floats) -> None:
    for start in range(0, len(rows), 256):  # A block of rows stays in cache for all the columns.
        block = rows[start : start + 256]
        for place in range(len(columns)):
            column, line = columns[place], out[place, start:]
            for index in range(len(block)):
                line[index] = read_cell(matrix, block[index], column)


@inline
def midpoint(low: float, high: float) -> float:
    """A threshold that `low` does not exceed and `high` does, even at the ends of the floats."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel
def _cut_columns(
    values: Floats,
    weights: Floats,
    starts: Any,
    most_bins: int,
    bin_rows: int,
    between: bool,
    masses: Floats,
    n_edges: Any,
) -> None:
    """Overwrite the start of each column's sorted values with its edges."""
    for column in range(len(n_edges)):
        own = values[starts[column] : starts[column + 1]]
        max_bins = _bins_worth_having(own, most_bins, bin_rows)
        n_distinct = _merge_repeats(own, weights[starts[column] :], masses)
        quota = _quota(masses[:n_distinct], max_bins) if n_distinct > max_bins else 0.0
        count, filled = 0, 0.0
        if n_distinct and not (quota or between):  # The values are their own edges.
            count = n_distinct - 1
        for index in range(count, n_distinct - 1):
            filled += min(masses[index], quota)
            # A value that fills a bin by itself is kept apart from the one before it, too.
            alone = masses[index] >= quota or masses[index + 1] >= quota
            if (alone or filled >= quota * (1 - 1e-9)) and count < max_bins - 1:
                own[count] = midpoint(own[index], own[index + 1]) if between else own[index]
                count, filled = count + 1, 0.0 if alone else filled - quota
        own[count] = np.inf if between or not n_distinct else own[n_distinct - 1]
        n_edges[column] = count + 1


@device_function
def _bins_worth_having(values: Floats, most_bins: int, bin_rows: int) -> int:
    """Fewer bins for a short continuous column. One of a few repeated values keeps a bin for each.

    Zeros are left out, as they are in a sparse column.
    """
    n_rows = n_distinct = n_spread = 0
    for index in range(1, len(values) if bin_rows > 1 else 0):
        counts = values[index] != 0 and values[index] == values[index]
        n_rows += counts
        n_distinct += counts & (values[index - 1] < values[index])
        n_spread += counts & (values[max(index - bin_rows, 0)] < values[index])
    if n_distinct < most_bins and n_distinct <= 0.8 * n_rows:
        return most_bins
    return min(most_bins, max(n_spread // bin_rows + 3, _FEW_BINS))


@device_function
def _merge_repeats(values: Floats, weights: Floats, masses: Floats) -> int:
    """Keep each value once, with its total weight in `masses`; NaN sorts last and is dropped."""
    place, previous, mass = -1, np.nan, 0.0
    for index in range(len(values)):
        value = values[index]
        if value != value:
            break
        place += value != previous
        mass = (mass if value == previous else 0.0) + (weights[index] if len(weights) else 1.0)
        values[unsigned(place)], masses[unsigned(place)], previous = value, mass, value
    return place + 1


@device_function
def _quota(masses: Floats, max_bins: int) -> float:
    """The weight of a bin, once each frequent value has one and has cut another short."""
    quota, n_frequent = np.inf, -1
    while True:
        light, count, n_runs, after_light = 0.0, 0, 0, False
        for mass in masses:
            frequent = mass >= quota
            light += 0.0 if frequent else mass
            count += frequent
            n_runs += frequent & after_light
            after_light = not frequent
        if count == n_frequent or count + n_runs >= max_bins:
            return quota
        quota, n_frequent = min(quota, light / (max_bins - count - n_runs)), count
