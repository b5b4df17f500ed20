"""A table as bin codes, column by column, in the narrowest integers that hold them.

A dense column is `n_rows` consecutive codes in one of three arrays, according to its width. A
sparse table is stored as in CSC format: its codes are in `codes32` and their rows in `sparse_rows`.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.binning.edges import DenseOrSparse, Edges, find_edges
from committee.engine.binning.mapper import BinMapper, transform
from committee.engine.runtime.arrays import Codes, Floats, Records, ceil_div
from committee.engine.runtime.intrinsics import load_item, select
from committee.engine.runtime.jit import aligned, device_function, inline, kernel, unsigned
from committee.engine.runtime.matrix import Matrix, read_column
from committee.engine.runtime.threads import for_each_range, map_in_order
from committee.engine.runtime.vector_type import LANES

SPARSE = 0  # This is the width of a sparse column.
COLUMN = np.dtype(
    [
        ("width", "i8"),  # The bytes in a code: 1, 2, 4 or SPARSE.
        ("start", "i8"),  # Where the column begins in the array of that width.
        ("stop", "i8"),  # Where a sparse column ends.
        ("zero_code", "i8"),  # The code of the zeros that a sparse column leaves out.
        ("n_codes", "i8"),  # The number of bins, counting the one for missing values.
        ("first_edge", "i8"),  # Where the column's `n_codes - 1` edges begin in `Bins.edges`.
        ("categorical", "i8"),
    ]
)

_BLOCK_ROWS = 512  # So many rows stay in cache while all their columns are processed.
_MAX_EDGES_IN_CACHE = 1 << 18
_EDGES_PER_GROUP = 1 << 15
_MANY_CATEGORIES = 256  # From so many on, a column's rare categories count as missing.
_UNROLL = 4


class Bins(NamedTuple):
    """A binned table."""

    columns: Records  # One COLUMN for each.
    edges: Floats  # The edges of all columns, concatenated.
    codes8: NDArray[np.uint8]
    codes16: NDArray[np.uint16]
    codes32: Codes
    sparse_rows: Codes
    n_rows: int


def bin_table(
    numbers: DenseOrSparse,
    n_levels: NDArray[np.int32],
    n_threads: int,
    weight: Floats | None = None,
    max_bins: int | None = None,
    between: bool = True,
    min_category_rows: int = 0,
) -> Bins:
    """Bin a dense or sparse table.

    `n_levels` is each column's number of categories, or 0 if it is numeric. See `find_edges` for
    `weight`, `max_bins` and `between`. In a column of very many categories, those with fewer than
    `min_category_rows` rows count as missing. The bins of a continuous column hold about half that
    many rows or more.
    """
    if not isinstance(numbers, np.ndarray):
        numbers = numbers.tocsc()
    is_numeric = n_levels == 0
    edges = find_edges(
        numbers,
        columns=np.flatnonzero(is_numeric),
        weight=weight,
        max_bins=max_bins,
        between=between,
        min_bin_rows=min_category_rows // 2,
        n_threads=n_threads,
    )
    if len(categorical := np.flatnonzero(n_levels)):
        counts = np.zeros(len(n_levels), np.int64)
        counts[is_numeric] = edges.counts
        kept = [
            _kept_categories(numbers, column, int(n_levels[column]), min_category_rows)
            for column in categorical.tolist()
        ]
        categories = Edges(np.concatenate(kept), np.array([len(each) for each in kept]))
        edges = Edges(edges.values, counts).with_columns(categorical, categories)
    columns = np.zeros(len(n_levels), COLUMN)
    columns["n_codes"] = edges.counts + 1
    columns["first_edge"] = np.cumsum(edges.counts) - edges.counts
    columns["categorical"] = ~is_numeric
    if isinstance(numbers, np.ndarray):
        return _bin_dense(numbers, columns, edges.values, n_threads)
    return _bin_sparse(numbers, columns, edges.values)


def _kept_categories(
    numbers: DenseOrSparse, column: int, n_categories: int, min_rows: int
) -> Floats:
    """The categories of a column that get a bin. The most frequent always does."""
    if n_categories < _MANY_CATEGORIES or min_rows < 2 or sparse.issparse(numbers):
        return np.arange(float(n_categories))
    categories = numbers[:, column]
    counts = np.bincount(categories[categories >= 0].astype(np.intp), minlength=1)
    is_kept = counts >= min_rows
    is_kept[counts.argmax()] = True  # Only one, since in a column of ids they are all as frequent.
    return np.flatnonzero(is_kept).astype(np.float64)


def _bin_dense(
    numbers: NDArray[np.floating], columns: Records, edges: Floats, n_threads: int
) -> Bins:
    n_rows, n_columns = numbers.shape
    columns["width"] = 1 << np.searchsorted([1 << 8, 1 << 16], columns["n_codes"])

    def allocate(dtype: type[np.unsignedinteger]) -> NDArray:
        """Make the array for all columns of one width, and note where each begins in it."""
        chosen = np.flatnonzero(columns["width"] == np.dtype(dtype).itemsize)
        columns["start"][chosen] = np.arange(len(chosen)) * n_rows
        return np.empty(len(chosen) * n_rows, dtype)

    bins = Bins(
        columns=columns,
        edges=edges,
        codes8=allocate(np.uint8),
        codes16=allocate(np.uint16),
        codes32=allocate(np.uint32),
        sparse_rows=np.empty(0, np.uint32),
        n_rows=n_rows,
    )
    matrix = Matrix.of(numbers)

    def encode(mapper: BinMapper, first_feature: int, rows: tuple[int, int]) -> None:
        values = np.empty(_BLOCK_ROWS)
        codes = np.empty(_BLOCK_ROWS, np.uint32)
        _encode_dense(matrix, mapper, bins, rows, first_feature, values, codes)

    def encode_group(group: slice) -> None:
        encode(_make_mapper(columns[group], edges), group.start, (0, n_rows))

    if len(edges) <= _MAX_EDGES_IN_CACHE:
        encode_rows = partial(encode, _make_mapper(columns, edges), 0)
        for_each_range(encode_rows, n_rows, cost_per_row=2 * n_columns, n_threads=n_threads)
    else:  # The edges of all columns do not fit in the cache together.
        list(map_in_order(encode_group, _column_groups(columns), n_threads))
    return bins


def _column_groups(columns: Records) -> list[slice]:
    """Runs of columns that share a mapper. One for all would be four times the edges' size."""
    _, starts = np.unique(columns["first_edge"] // _EDGES_PER_GROUP, return_index=True)
    return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(columns)])]


def _make_mapper(columns: Records, edges: Floats) -> BinMapper:
    """The mapper for a run of the table's columns, which it numbers from 0."""
    n_edges = columns["n_codes"] - 1
    return BinMapper.from_edges(edges[columns["first_edge"][0] :][: n_edges.sum()], n_edges)


def _bin_sparse(numbers: sparse.csc_array, columns: Records, edges: Floats) -> Bins:
    columns["start"] = numbers.indptr[:-1]
    columns["stop"] = numbers.indptr[1:]
    codes = np.empty(numbers.nnz + 1, np.uint32)
    values = np.append(numbers.data, [0.0])
    for group in _column_groups(columns):
        _encode_sparse(values, _make_mapper(columns[group], edges), columns[group], codes)
    return Bins(
        columns=columns,
        edges=edges,
        codes8=np.empty(0, np.uint8),
        codes16=np.empty(0, np.uint16),
        codes32=codes,
        sparse_rows=numbers.indices.astype(np.uint32),
        n_rows=numbers.shape[0],
    )


@inline
def _copy_codes(codes: NDArray[np.unsignedinteger], out: NDArray[np.unsignedinteger]) -> None:
    for index in range(len(codes)):
        out[index] = codes[index]


@kernel
def _encode_dense(
    matrix: Matrix,
    mapper: BinMapper,
    bins: Bins,
    rows: tuple[int, int],
    first_feature: int,
    values: Floats,
    codes: Codes,
) -> None:
    """Write the codes of some rows in the mapper's columns. `values` and `codes` are scratch."""
    for start in range(rows[0], rows[1], _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, rows[1] - start)
        for position in range(len(mapper.columns)):
            feature = first_feature + position
            read_column(matrix, feature, start, values[:size])
            transform(mapper, position, values[:size], codes)
            column = bins.columns[feature]
            if column.categorical:  # A category that has no bin of its own gets code 0.
                categories = bins.edges[column.first_edge :]
                for row in range(size):
                    codes[row] *= categories[unsigned(max(codes[row], 1) - 1)] == values[row]
            if column.width == 1:
                _copy_codes(codes[:size], bins.codes8[column.start + start :])
            elif column.width == 2:
                _copy_codes(codes[:size], bins.codes16[column.start + start :])
            else:
                _copy_codes(codes[:size], bins.codes32[column.start + start :])


@kernel
def _encode_sparse(values: Floats, mapper: BinMapper, columns: Records, codes: Codes) -> None:
    """Write the codes of the stored values. A zero follows them, to find each `zero_code`."""
    for feature in range(len(columns)):
        column = columns[feature]
        transform(mapper, feature, values[column.start : column.stop], codes[column.start :])
        transform(mapper, feature, values[-1:], codes[-1:])
        column.zero_code = codes[-1]


@inline
def count_below(ascending: NDArray[np.number], value: float) -> int:
    """As `np.searchsorted`, by a binary search without branches."""
    start = 0
    length = len(ascending)
    while length > 1:
        half = length >> 1
        start = select(ascending[unsigned(start + half - 1)] < value, start + half, start)
        length -= half
    return start + (length > 0 and ascending[start] < value)


@inline
def gather_codes(
    bins: Bins, feature: int, rows: Codes, out: Codes, offset: int = 0, stride: int = 1
) -> None:
    """Write the codes of some rows in one column to `out[offset::stride]`."""
    column = bins.columns[unsigned(feature)]
    if column.width == 1:
        _gather_dense(bins.codes8, column.start, rows, out, offset, stride)
    elif column.width == 2:
        _gather_dense(bins.codes16, column.start, rows, out, offset, stride)
    elif column.width == 4:
        _gather_dense(bins.codes32, column.start, rows, out, offset, stride)
    else:
        stored_rows = bins.sparse_rows[column.start : column.stop]
        codes = bins.codes32[column.start :]
        _gather_sparse(stored_rows, codes, column.zero_code, rows, out[offset:], stride)


@inline
def _gather_dense(
    codes: NDArray[np.unsignedinteger],
    start: int,
    rows: Codes,
    out: Codes,
    offset: int,
    stride: int,
) -> None:
    # The loop is unrolled by hand, since kernels are compiled without run-time unrolling.
    unrolled_stop = len(rows) & -_UNROLL
    for first in range(0, unrolled_stop, _UNROLL):
        for step in range(_UNROLL):
            index = first + step
            row = load_item(rows, index)
            out[unsigned(offset + index * stride)] = load_item(codes, start + row)
    for index in range(unrolled_stop, len(rows)):
        row = load_item(rows, index)
        out[unsigned(offset + index * stride)] = load_item(codes, start + row)


@device_function
def _gather_sparse(
    stored_rows: Codes, codes: Codes, zero_code: int, rows: Codes, out: Codes, stride: int
) -> None:
    """Find each row by a galloping search from the last, which is fast while `rows` ascends."""
    entry = 0
    previous_row = 0
    for index in range(len(rows)):
        row = rows[index]
        if row < previous_row:
            entry = 0
        if entry < len(stored_rows) and stored_rows[entry] < row:
            step = 1
            while entry + step < len(stored_rows) and stored_rows[entry + step] < row:
                step *= 2
            entry += count_below(stored_rows[entry : entry + step], row)
        is_stored = entry < len(stored_rows) and stored_rows[entry] == row
        out[index * stride] = codes[entry] if is_stored else zero_code
        previous_row = row


@device_function
def read_codes(bins: Bins, feature: int, first_row: int, out: Codes) -> None:
    """Fill `out` with one column's codes, from `first_row` on."""
    column = bins.columns[feature]
    if column.width == 1:
        _copy_codes(bins.codes8[column.start + first_row :][: len(out)], out)
    elif column.width == 2:
        _copy_codes(bins.codes16[column.start + first_row :][: len(out)], out)
    elif column.width == 4:
        _copy_codes(bins.codes32[column.start + first_row :][: len(out)], out)
    else:
        for index in range(len(out)):
            out[index] = column.zero_code
        stored_rows = bins.sparse_rows[column.start : column.stop]
        first_entry = count_below(stored_rows, first_row)
        stop_entry = count_below(stored_rows, first_row + len(out))
        for entry in range(first_entry, stop_entry):
            out[stored_rows[entry] - first_row] = bins.codes32[column.start + entry]


def codes_by_row(bins: Bins) -> Codes:
    """All codes in row-major order, with each row padded to whole vectors."""
    row_length = ceil_div(len(bins.columns), LANES) * LANES
    codes = aligned(bins.n_rows * row_length, np.uint32)
    _transpose(bins, np.arange(bins.n_rows, dtype=np.uint32), codes, row_length)
    return codes.reshape(-1, row_length)


@kernel
def _transpose(bins: Bins, rows: Codes, codes: Codes, row_length: int) -> None:
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for feature in range(len(bins.columns)):
            gather_codes(bins, feature, block, codes, start * row_length + feature, row_length)
