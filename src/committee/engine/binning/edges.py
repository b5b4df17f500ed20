"""Choose the edges of each numeric column's bins."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.runtime.arrays import Floats, Indices, Integers
from committee.engine.runtime.jit import device_function, inline, kernel, unsigned
from committee.engine.runtime.matrix import Matrix, read_value
from committee.engine.runtime.threads import map_in_order

DenseOrSparse: TypeAlias = NDArray[np.floating] | sparse.sparray | sparse.spmatrix

_SAMPLE_ROWS = 100_000
_MAX_UNSAMPLED_ROWS = 3 * _SAMPLE_ROWS
_MIN_FRACTION_OF_BINS = 0.9  # A column that fills fewer bins from a sample is binned in full.
_VALUES_PER_THREAD = 30_000
_VALUES_PER_BATCH = 1 << 19
_BLOCK_ROWS = 256  # So many rows stay in cache while all their columns are copied.
_MIN_BINS = 32  # A short column may always have this many.
_MAX_DISTINCT_FRACTION = 0.8  # A column with more distinct values per row counts as continuous.
_ROUNDING_TOLERANCE = 1e-9


class _SortedColumns(NamedTuple):
    """The sorted values of several columns, concatenated."""

    values: Floats
    weights: Floats  # It is empty if all values weigh 1.
    starts: Indices  # Where each column begins, and then where the last ends.


class Edges(NamedTuple):
    """The edges of several columns."""

    values: Floats  # Those of one column follow those of the last.
    counts: Integers  # How many each column has.

    @classmethod
    def join(cls, groups: Iterable["Edges"]) -> Self:
        """Concatenate the groups as they arrive, since edges can outweigh the table itself."""
        values = np.empty(0)
        counts = [np.empty(0, np.int64)]
        for group in groups:
            start = len(values)
            values.resize(start + len(group.values), refcheck=False)
            values[start:] = group.values
            counts.append(group.counts)
        return cls(values, np.concatenate(counts))

    def with_columns(self, positions: Indices, others: "Edges") -> Self:
        """A copy in which the columns at these ascending positions have other edges."""
        is_replaced = np.zeros(len(self.counts), bool)
        is_replaced[positions] = True
        counts = self.counts.copy()
        counts[positions] = others.counts
        is_new = np.repeat(is_replaced, counts)
        values = np.empty(len(is_new))
        values[is_new] = others.values
        values[~is_new] = self.values[np.repeat(~is_replaced, self.counts)]
        return type(self)(values, counts)


def find_edges(
    numbers: DenseOrSparse,
    columns: Indices,
    weight: Floats | None,
    max_bins: int | None,
    between: bool,
    min_bin_rows: int,
    n_threads: int,
) -> Edges:
    """The upper edges of the bins of each of the given columns.

    Without `max_bins`, every distinct value has a bin. With it, there are at most that many bins,
    of nearly equal weight and not much smaller than `min_bin_rows`. An edge is the largest value
    in its bin or, with `between`, the midpoint to the next bin; the last edge is then infinity.
    """
    n_rows = numbers.shape[0]
    is_sparse = sparse.issparse(numbers)
    sort = _sort_sparse if is_sparse else _sort_dense
    bin_limit = int(max_bins or n_rows + 1)
    if not max_bins:
        weight = None
        min_bin_rows = 0

    def edges_of_batch(rows: Indices, batch: Indices) -> Edges:
        data = sort(numbers, rows, batch, weight)
        n_edges = np.empty(len(batch), np.int64)
        value_weights = np.empty(np.diff(data.starts).max())
        _write_edges(data, bin_limit, min_bin_rows, between, value_weights, n_edges)
        _pack_edges(data, n_edges)
        return Edges(data.values[: n_edges.sum()].copy(), n_edges)

    def edges_of(rows: Indices, chosen: Indices) -> Edges:
        n_values = numbers.size if is_sparse else len(rows) * len(chosen)
        n_workers = min(n_threads, 1 + n_values // _VALUES_PER_THREAD)
        n_batches = min(len(chosen), max(n_workers, n_values // _VALUES_PER_BATCH))
        batches = np.array_split(chosen, n_batches) if n_batches else []
        return Edges.join(map_in_order(partial(edges_of_batch, rows), batches, n_workers))

    if max_bins is None or n_rows <= _MAX_UNSAMPLED_ROWS or is_sparse:
        return edges_of(np.arange(n_rows), columns)
    sample = np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))
    edges = edges_of(sample, columns)
    # A column with bins to spare may have rare values that the sample missed.
    redone = np.flatnonzero(edges.counts < _MIN_FRACTION_OF_BINS * max_bins)
    return edges.with_columns(redone, edges_of(np.arange(n_rows), columns[redone]))


def _sort_dense(
    numbers: NDArray[np.floating], rows: Indices, columns: Indices, weight: Floats | None
) -> _SortedColumns:
    values = np.empty((len(columns), len(rows)))
    _copy_columns(Matrix.of(numbers), rows, columns, values)
    weights = np.empty(0) if weight is None else weight[rows][values.argsort(axis=1)]
    values.sort(axis=1)
    return _SortedColumns(values.ravel(), weights.ravel(), np.arange(len(columns) + 1) * len(rows))


def _sort_sparse(
    numbers: sparse.csc_array, rows: Indices, columns: Indices, weight: Floats | None
) -> _SortedColumns:
    """One zero in each column stands for all that are not stored, and has their total weight."""
    chosen = numbers[:, columns]
    weight = np.ones(len(rows)) if weight is None else weight
    n_stored = np.diff(chosen.indptr)
    stored_columns = np.repeat(np.arange(len(columns)), n_stored)
    stored_weights = weight[chosen.indices]
    with_zeros = np.flatnonzero(n_stored < len(rows))
    column_weights = np.bincount(stored_columns, stored_weights, len(columns))
    zero_weights = weight.sum() - column_weights[with_zeros]

    column_of_value = np.concatenate([stored_columns, with_zeros])
    values = np.concatenate([chosen.data, np.zeros(len(with_zeros))])
    weights = np.concatenate([stored_weights, zero_weights])
    order = np.lexsort((values, column_of_value))
    starts = np.searchsorted(column_of_value[order], np.arange(len(columns) + 1))
    return _SortedColumns(values[order], weights[order], starts)


@kernel
def _copy_columns(matrix: Matrix, rows: Indices, columns: Indices, out: Floats) -> None:
    """Fill each row of `out` with one column's values."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for position in range(len(columns)):
            column = columns[position]
            target = out[position, start:]
            for index in range(len(block)):
                target[index] = read_value(matrix, block[index], column)


@inline
def midpoint(low: float, high: float) -> float:
    """A threshold with `low <= threshold < high`, even for adjacent or infinite floats."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel
def _write_edges(
    data: _SortedColumns,
    bin_limit: int,
    min_bin_rows: int,
    between: bool,
    value_weights: Floats,
    n_edges: Integers,
) -> None:
    """Overwrite the start of each column's sorted values with its edges, and set `n_edges`.

    `value_weights` is scratch space, for the weight of each distinct value of a column.
    """
    for column in range(len(n_edges)):
        start = data.starts[column]
        values = data.values[start : data.starts[column + 1]]
        max_bins = _useful_bins(values, bin_limit, min_bin_rows)
        n_distinct = _merge_duplicates(values, data.weights[start:], value_weights)
        target = 0.0  # With a target weight of 0, every value gets a bin.
        if n_distinct > max_bins:
            target = _target_bin_weight(value_weights[:n_distinct], max_bins)
        count = 0
        filled = 0.0
        if n_distinct and not (target or between):  # The values are their own edges already.
            count = n_distinct - 1
        for index in range(count, n_distinct - 1):
            filled += min(value_weights[index], target)
            # A value that fills a bin by itself is kept apart from both of its neighbours.
            is_isolated = value_weights[index] >= target or value_weights[index + 1] >= target
            is_full = filled >= target * (1 - _ROUNDING_TOLERANCE)
            if (is_isolated or is_full) and count < max_bins - 1:
                value = values[index]
                values[count] = midpoint(value, values[index + 1]) if between else value
                count += 1
                filled = 0.0 if is_isolated else filled - target
        values[count] = np.inf if between or not n_distinct else values[n_distinct - 1]
        n_edges[column] = count + 1


@kernel
def _pack_edges(data: _SortedColumns, n_edges: Integers) -> None:
    """Move each column's edges to just behind those of the column before."""
    n_packed = 0
    for column in range(len(n_edges)):
        edges = data.values[data.starts[column] :]
        packed = data.values[n_packed:]
        for index in range(n_edges[column]):
            packed[index] = edges[index]
        n_packed += n_edges[column]


@device_function
def _useful_bins(values: Floats, bin_limit: int, min_bin_rows: int) -> int:
    """Lower the limit for a short continuous column, so that its bins have about `min_bin_rows`.

    A column of a few repeated values keeps a bin for each. Zeros are not counted, so that a dense
    column gets the same bins as a sparse one.
    """
    if min_bin_rows <= 1:
        return bin_limit
    n_rows = 0
    n_distinct = 0
    n_binnable = 0  # It counts at most `min_bin_rows` rows of any one value.
    for index in range(1, len(values)):
        is_counted = values[index] != 0 and values[index] == values[index]
        n_rows += is_counted
        n_distinct += is_counted & (values[index - 1] < values[index])
        n_binnable += is_counted & (values[max(index - min_bin_rows, 0)] < values[index])
    if n_distinct < bin_limit and n_distinct <= _MAX_DISTINCT_FRACTION * n_rows:
        return bin_limit
    # The three more are for the first value, for zero, and for the rows that the division drops.
    return min(bin_limit, max(n_binnable // min_bin_rows + 3, _MIN_BINS))


@device_function
def _merge_duplicates(values: Floats, weights: Floats, value_weights: Floats) -> int:
    """Keep each sorted value once, with its total weight, and return how many are left.

    NaN sorts last and is dropped.
    """
    last = -1
    previous = np.nan
    total = 0.0
    for index in range(len(values)):
        value = values[index]
        if value != value:
            break
        last += value != previous
        total = (total if value == previous else 0.0) + (weights[index] if len(weights) else 1.0)
        values[unsigned(last)] = value
        value_weights[unsigned(last)] = total
        previous = value
    return last + 1


@device_function
def _target_bin_weight(value_weights: Floats, max_bins: int) -> float:
    """The weight that an ordinary bin should have.

    A value of at least that weight is *heavy*. It takes a bin of its own, and ends the bin before
    it early. The other values share the remaining bins, which lowers the target and may make more
    values heavy, so this repeats until nothing changes.
    """
    target = np.inf
    n_heavy_before = -1
    while True:
        light_weight = 0.0
        n_heavy = 0
        n_ended_early = 0
        follows_light = False
        for weight in value_weights:
            is_heavy = weight >= target
            light_weight += 0.0 if is_heavy else weight
            n_heavy += is_heavy
            n_ended_early += is_heavy & follows_light
            follows_light = not is_heavy
        if n_heavy == n_heavy_before or n_heavy + n_ended_early >= max_bins:
            return target
        target = min(target, light_weight / (max_bins - n_heavy - n_ended_early))
        n_heavy_before = n_heavy
