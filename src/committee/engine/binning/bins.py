"""A table as bin codes, column by column, in the narrowest integers that hold them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.binning.edges import find_edges
from committee.engine.binning.mapper import Rulers, measure
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import either, item
from committee.engine.runtime.jit import aligned, device_function, inline, kernel, unsigned
from committee.engine.runtime.matrix import Matrix, read_column
from committee.engine.runtime.simd import LANES
from committee.engine.runtime.threads import for_each_range, map_in_order

SPARSE = 0  # as a column's width
_BLOCK = 512
_CACHED_EDGES = 1 << 18
COLUMN = np.dtype(
    [
        ("width", "i8"),  # bytes a code
        ("start", "i8"),  # in the array of that width; a sparse column uses `words`
        ("stop", "i8"),
        ("absent_code", "i8"),  # sparse only: the code of zero
        ("n_codes", "i8"),  # counting code 0, which is for missing values
        ("first_edge", "i8"),
        ("categorical", "i8"),
    ]
)


class Bins(NamedTuple):
    """Code `c` of a column holds the values up to its edge `c - 1`, or that category."""

    columns: NDArray[Any]
    edges: NDArray[np.float64]
    bytes: NDArray[np.uint8]
    shorts: NDArray[np.uint16]
    words: Codes
    sparse_rows: Codes
    n_rows: int


def bin_table(
    numbers: Any,
    n_levels: NDArray[np.int32],
    n_threads: int,
    weight: NDArray[np.float64] | None = None,
    max_bins: int | None = None,
    between: bool = True,
    min_level_rows: int = 0,
) -> Bins:
    """Bin a dense or sparse table; see `find_edges` for `weight`, `max_bins` and `between`.

    In a column of very many categories, those with fewer than `min_level_rows` count as missing.
    In a continuous column, bins hold about half that many rows or more.
    """
    if sparse.issparse(numbers):
        numbers = numbers.tocsc()
    numeric = np.flatnonzero(n_levels == 0)
    found = iter(
        find_edges(numbers, numeric, weight, max_bins, between, min_level_rows // 2, n_threads)
    )
    edges = [
        _levels(numbers, column, count, min_level_rows) if count else next(found)
        for column, count in enumerate(n_levels.tolist())
    ]
    rulers = Rulers.of(np.concatenate(edges), np.array([len(each) for each in edges], np.int64))
    columns = np.zeros(len(edges), COLUMN)
    columns["n_codes"] = rulers.columns["n_edges"] + 1
    columns["first_edge"], columns["categorical"] = rulers.columns["first_edge"], n_levels > 0
    encode = _bin_sparse if sparse.issparse(numbers) else _bin_dense
    return encode(numbers, columns, rulers, n_threads)


def _levels(numbers: Any, column: int, count: int, min_rows: int) -> NDArray[np.float64]:
    if count < 256 or min_rows < 2 or sparse.issparse(numbers):
        return np.arange(float(count))
    codes = numbers[:, column]
    n_rows = np.bincount(codes[codes >= 0].astype(np.intp), minlength=1)
    return np.flatnonzero(n_rows >= min(min_rows, int(n_rows.max()))).astype(np.float64)


def _bin_dense(numbers: Any, columns: NDArray[Any], rulers: Rulers, n_threads: int) -> Bins:
    n_rows, stores = len(numbers), []
    columns["width"] = 1 << np.searchsorted([1 << 8, 1 << 16], columns["n_codes"])
    for dtype in (np.uint8, np.uint16, np.uint32):
        own = np.flatnonzero(columns["width"] == np.dtype(dtype).itemsize)
        columns["start"][own] = np.arange(len(own)) * n_rows
        stores.append(np.empty(len(own) * n_rows, dtype))
    bins = Bins._make([columns, rulers.edges, *stores, np.empty(0, np.uint32), n_rows])
    matrix = Matrix.of(numbers)

    def encode(rows: tuple[int, int], features: tuple[int, int] = (0, len(columns))) -> None:
        buffers = np.empty(_BLOCK), np.empty(_BLOCK, np.uint32)
        _encode_dense(matrix, rulers, bins, rows, features, *buffers)

    if len(rulers.edges) <= _CACHED_EDGES:
        for_each_range(encode, n_rows, 2 * len(columns), n_threads)
    else:  # The rulers do not fit the cache together.
        list(
            map_in_order(
                lambda one: encode((0, n_rows), (one, one + 1)), range(len(columns)), n_threads
            )
        )
    return bins


def _bin_sparse(numbers: Any, columns: NDArray[Any], rulers: Rulers, n_threads: int) -> Bins:
    columns["start"], columns["stop"] = numbers.indptr[:-1], numbers.indptr[1:]
    words, rows = np.empty(numbers.nnz + 1, np.uint32), numbers.indices.astype(np.uint32)
    _encode_sparse(np.append(numbers.data, [0.0]), rulers, columns, words)
    no_bytes, no_shorts = np.empty(0, np.uint8), np.empty(0, np.uint16)
    return Bins(columns, rulers.edges, no_bytes, no_shorts, words, rows, numbers.shape[0])


@inline
def _convert(codes: Any, out: Any) -> None:
    for index in range(len(codes)):
        out[index] = codes[index]


@kernel
def _encode_dense(
    matrix: Matrix,
    rulers: Rulers,
    bins: Bins,
    rows: tuple[int, int],
    features: tuple[int, int],
    values: Any,
    codes: Codes,
) -> None:
    for first in range(rows[0], rows[1], _BLOCK):
        size = min(_BLOCK, rows[1] - first)
        for feature in range(features[0], features[1]):
            read_column(matrix, feature, first, values[:size])
            measure(rulers, feature, values[:size], codes)
            column = bins.columns[feature]
            if column.categorical:
                levels = bins.edges[column.first_edge :]
                for row in range(size):
                    codes[row] *= levels[unsigned(max(codes[row], 1) - 1)] == values[row]
            if column.width == 1:
                _convert(codes[:size], bins.bytes[column.start + first :])
            elif column.width == 2:
                _convert(codes[:size], bins.shorts[column.start + first :])
            else:
                _convert(codes[:size], bins.words[column.start + first :])


@kernel
def _encode_sparse(values: Any, rulers: Rulers, columns: Any, words: Codes) -> None:
    """`values` ends with a zero, which is measured for each column."""
    for feature in range(len(columns)):
        column = columns[feature]
        measure(rulers, feature, values[column.start : column.stop], words[column.start :])
        measure(rulers, feature, values[-1:], words[-1:])
        column.absent_code = words[-1]


@inline
def count_below(ascending: Any, value: Any) -> int:
    """Binary search without branches."""
    start, length = 0, len(ascending)
    while length > 1:
        half = length >> 1
        start = either(ascending[unsigned(start + half - 1)] < value, start + half, start)
        length -= half
    return start + (length > 0 and ascending[start] < value)


@inline
def _pick(codes: Any, start: int, rows: Codes, out: Codes, offset: int, spacing: int) -> None:
    whole = len(rows) & -4
    for first in range(0, whole, 4):
        for lane in range(4):
            index = first + lane
            out[unsigned(offset + index * spacing)] = item(codes, start + item(rows, index))
    for index in range(whole, len(rows)):
        out[unsigned(offset + index * spacing)] = item(codes, start + item(rows, index))


@inline
def gather(
    bins: Bins, feature: int, rows: Codes, out: Codes, offset: int = 0, spacing: int = 1
) -> None:
    """Write the codes of some rows in one column to `out[offset::spacing]`."""
    column = bins.columns[unsigned(feature)]
    if column.width == 1:
        _pick(bins.bytes, column.start, rows, out, offset, spacing)
    elif column.width == 2:
        _pick(bins.shorts, column.start, rows, out, offset, spacing)
    elif column.width == 4:
        _pick(bins.words, column.start, rows, out, offset, spacing)
    else:
        present, codes = bins.sparse_rows[column.start : column.stop], bins.words[column.start :]
        _gather_sparse(present, codes, column.absent_code, rows, out[offset:], spacing)


@device_function
def read_codes(bins: Bins, feature: int, first_row: int, out: Codes) -> None:
    """Fill `out` with one column's codes, from a row on."""
    column = bins.columns[feature]
    if column.width == 1:
        _convert(bins.bytes[column.start + first_row :][: len(out)], out)
    elif column.width == 2:
        _convert(bins.shorts[column.start + first_row :][: len(out)], out)
    elif column.width == 4:
        _convert(bins.words[column.start + first_row :][: len(out)], out)
    else:
        for index in range(len(out)):
            out[index] = column.absent_code
        present = bins.sparse_rows[column.start : column.stop]
        for entry in range(
            count_below(present, first_row), count_below(present, first_row + len(out))
        ):
            out[present[entry] - first_row] = bins.words[column.start + entry]


@device_function
def _gather_sparse(
    present: Codes, codes: Codes, absent_code: int, rows: Codes, out: Codes, spacing: int
) -> None:
    """Merge the rows with the column's entries. Fast while `rows` ascends, as it mostly does."""
    place, previous = 0, 0
    for index in range(len(rows)):
        row = rows[index]
        if row < previous:
            place = 0
        if place < len(present) and present[place] < row:
            reach = 1
            while place + reach < len(present) and present[place + reach] < row:
                reach *= 2
            place += count_below(present[place : place + reach], row)
        found = place < len(present) and present[place] == row
        out[index * spacing], previous = codes[place] if found else absent_code, row


def codes_by_row(bins: Bins) -> Codes:
    """Rows by columns, the columns padded to whole vectors."""
    width = -(-len(bins.columns) // LANES) * LANES
    codes = aligned(bins.n_rows * width, np.uint32)
    _transpose(bins, np.arange(bins.n_rows, dtype=np.uint32), codes, width)
    return codes.reshape(-1, width)


@kernel
def _transpose(bins: Bins, rows: Codes, codes: Codes, width: int) -> None:
    for first in range(0, len(rows), _BLOCK):
        for feature in range(len(bins.columns)):
            gather(
                bins, feature, rows[first : first + _BLOCK], codes, first * width + feature, width
            )
