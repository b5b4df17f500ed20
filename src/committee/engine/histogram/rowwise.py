"""The binned table again, row by row: the histogram cells that each row adds to.

An *entry* is a cell's offset from the start of its feature group. Entries are packed into 64-bit
*words*, four of 16 bits or two of 32. Each feature group stores its rows one after another. In a
dense group all rows have the same length; a sparse group has row starts, as in CSR format.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import SPARSE, Bins, count_below, read_codes
from committee.engine.histogram.layout import BIN_STRIDE, WORD_BITS, HistogramLayout
from committee.engine.runtime.arrays import Codes, Integers, Record, ceil_div
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.threads import for_each_range
from committee.engine.runtime.vector_type import LANES

_BLOCK_ROWS = 1024
# Rows are padded to whole words with entries for the spare cells. These are different cells, so
# that one addition need not wait for another, and never the first, which may hold a total.
_PADDING_16_BITS = 2 << 16 | 4 << 32 | 6 << 48
_PADDING_32_BITS = 2 << 32


class RowwiseBins(NamedTuple):
    """The entries of all feature groups."""

    words: Integers
    row_starts: Codes  # Shape (n_sparse_groups, n_rows + 1), in words from the group's first.


class _Scratch(NamedTuple):
    """One thread's space for a block of rows."""

    rows: Codes
    positions: Codes  # Of the rows that have an entry for the current feature, in the block.
    codes: Codes  # Of those rows.
    cursors: Integers  # Where each row's next entry goes.


def make_rowwise_bins(bins: Bins, layout: HistogramLayout, n_threads: int) -> RowwiseBins:
    """Store the table by rows, and set `first_word` and `sparse_index` in the feature groups."""
    groups = layout.feature_groups
    is_sparse = groups["row_words"] == 0
    groups["sparse_index"] = is_sparse.cumsum() - 1
    shape = (is_sparse.sum(), bins.n_rows + 1) if is_sparse.any() else (1, 0)
    row_starts = np.zeros(shape, np.uint32)

    def write_all(rowwise: RowwiseBins) -> None:
        entries16 = rowwise.words.view(np.uint16)
        entries32 = rowwise.words.view(np.uint32)

        def write(row_range: tuple[int, int]) -> None:
            rows, positions, codes = np.empty((3, _BLOCK_ROWS), np.uint32)
            scratch = _Scratch(rows, positions, codes, np.empty(_BLOCK_ROWS, np.int64))
            _write_rows(bins, layout, rowwise, entries16, entries32, row_range, scratch)

        for_each_range(write, bins.n_rows, cost_per_row=len(bins.columns), n_threads=n_threads)

    n_words = groups["row_words"] * bins.n_rows
    if is_sparse.any():
        write_all(RowwiseBins(np.empty(0, np.int64), row_starts))  # This pass only counts.
        row_starts.cumsum(axis=1, out=row_starts)
        n_words[is_sparse] = row_starts[:, -1]
    groups["first_word"] = n_words.cumsum() - n_words
    rowwise = RowwiseBins(np.empty(n_words.sum() + 1, np.int64), row_starts)
    write_all(rowwise)
    return rowwise


@kernel
def _write_rows(
    bins: Bins,
    layout: HistogramLayout,
    rowwise: RowwiseBins,
    entries16: NDArray[np.uint16],
    entries32: NDArray[np.uint32],
    row_range: tuple[int, int],
    scratch: _Scratch,
) -> None:
    """Write the entries of a range of rows. `entries16` and `entries32` are views of the words.

    While there are no words yet, it writes only the lengths of sparse rows, to `row_starts`.
    """
    only_counts = len(rowwise.words) == 0
    cursors = scratch.cursors
    for feature_group in layout.feature_groups:
        if only_counts and feature_group.row_words:
            continue
        entries_per_word = WORD_BITS // feature_group.entry_bits
        for first_row in range(row_range[0], row_range[1], _BLOCK_ROWS):
            size = min(_BLOCK_ROWS, row_range[1] - first_row)
            rows = scratch.rows[:size]
            _begin_block(feature_group, rowwise, first_row, cursors[:size], rows)
            for group in range(feature_group.first_lane_group, feature_group.stop_lane_group):
                for lane in range(LANES):
                    feature = layout.features[group, lane]
                    if feature < 0:
                        break
                    skipped = layout.skipped_bins[group, lane]
                    codes = scratch.codes
                    count = _find_entries(bins, feature, skipped, rows, scratch.positions, codes)
                    positions = scratch.positions[:count]
                    first_cell = layout.lane_groups[group].start - feature_group.start + 2 * lane
                    if only_counts:
                        for position in positions:
                            cursors[position] += 1
                    elif feature_group.entry_bits == 16:
                        _append_entries(entries16, cursors, positions, codes, first_cell)
                    else:
                        _append_entries(entries32, cursors, positions, codes, first_cell)
            if only_counts:
                lengths = rowwise.row_starts[feature_group.sparse_index, first_row + 1 :]
                for position in range(size):
                    lengths[position] = ceil_div(cursors[position], entries_per_word)


@device_function
def _begin_block(
    feature_group: Record, rowwise: RowwiseBins, first_row: int, cursors: Integers, rows: Codes
) -> None:
    """List the block's rows, point a cursor at each one's first entry, and write the padding."""
    for index in range(len(cursors)):
        rows[index] = first_row + index
        cursors[index] = 0
    if not len(rowwise.words):
        return
    entries_per_word = WORD_BITS // feature_group.entry_bits
    for index in range(len(cursors)):
        cursors[index] = _first_word(feature_group, rowwise, first_row + index) * entries_per_word
    padding = _PADDING_16_BITS if feature_group.entry_bits == 16 else _PADDING_32_BITS
    start = _first_word(feature_group, rowwise, first_row)
    stop = _first_word(feature_group, rowwise, first_row + len(cursors))
    words = rowwise.words[start:stop]
    for index in range(len(words)):
        words[index] = padding


@inline
def _first_word(feature_group: Record, rowwise: RowwiseBins, row: int) -> int:
    if feature_group.row_words:
        return feature_group.first_word + row * feature_group.row_words
    return feature_group.first_word + rowwise.row_starts[feature_group.sparse_index, row]


@device_function
def _find_entries(
    bins: Bins, feature: int, skipped_bin: int, rows: Codes, positions: Codes, codes: Codes
) -> int:
    """Of consecutive rows, list the positions and codes of those outside the skipped bin.

    Returns how many there are.
    """
    column = bins.columns[feature]
    count = unsigned(0)
    if column.width == SPARSE and skipped_bin >= 0:
        stored_rows = bins.sparse_rows[column.start : column.stop]
        start = count_below(stored_rows, rows[0])
        stop = count_below(stored_rows, rows[-1] + 1)
        for stored in range(start, stop):
            code = bins.codes32[column.start + stored]
            positions[count] = stored_rows[stored] - rows[0]
            codes[count] = code
            count += unsigned(code != skipped_bin)
        return signed(count)
    read_codes(bins, feature, signed(rows[0]), codes[: len(rows)])
    if skipped_bin < 0:
        for index in range(len(rows)):
            positions[index] = index
        return len(rows)
    for index in range(len(rows)):
        code = codes[index]
        positions[count] = index
        codes[count] = code
        count += unsigned(code != skipped_bin)
    return signed(count)


@inline
def _append_entries(
    entries: NDArray[np.unsignedinteger],
    cursors: Integers,
    positions: Codes,
    codes: Codes,
    first_cell: int,
) -> None:
    for index in range(len(positions)):
        position = positions[index]
        cursor = cursors[position]
        entries[unsigned(cursor)] = first_cell + codes[index] * BIN_STRIDE
        cursors[position] = cursor + 1
