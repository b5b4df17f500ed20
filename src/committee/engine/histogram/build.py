"""Add up the rows' pairs of integers into histograms.

Sums of integers are exact. So no way of dividing the work can change a bit, and the sums of a
sibling or of a skipped bin follow by subtraction. Totals stay below 2 ** 51, for `to_floats`.
"""

import math
from typing import NamedTuple

from committee.engine.histogram.layout import BIN_STRIDE, WORD_BITS, HistogramLayout
from committee.engine.histogram.rowwise import RowwiseBins
from committee.engine.runtime.arrays import Codes, Integers, Record
from committee.engine.runtime.intrinsics import load_item, prefetch
from committee.engine.runtime.jit import device_function, inline, signed, unsigned
from committee.engine.runtime.simd import (
    broadcast,
    extract_lane,
    load,
    load_pair,
    load_pairs,
    store,
)
from committee.engine.runtime.vector_type import LANES, Vector

SUM_BITS = 50
_MAX_SCALE_EXPONENT = 1000  # It keeps the scale of a tiny magnitude finite.
_PREFETCH_ROWS = 32  # A row is prefetched this many rows before its use.


@inline
def scale_for(magnitude: float, bits: int) -> float:
    """The power of two that brings `magnitude` just under 2 ** bits, to quantise floats with."""
    _, exponent = math.frexp(magnitude)
    return math.ldexp(1.0, min(bits - exponent, _MAX_SCALE_EXPONENT))


@inline
def clear(histogram: Integers, start: int, stop: int) -> None:
    """Set a range of whole vectors to zero."""
    for offset in range(start, stop, LANES):
        store(histogram, offset, broadcast(0))


@device_function
def build_histogram(
    feature_group: Record, rowwise: RowwiseBins, rows: Codes, pairs: Integers, histogram: Integers
) -> None:
    """Set one feature group of a histogram to the sums of `pairs[2 * row : 2 * row + 2]`."""
    clear(histogram, feature_group.start, feature_group.stop)
    cells = histogram[feature_group.start :]
    row_words = feature_group.row_words
    # Each branch passes constants, so that the inlined loop is compiled for that case.
    if feature_group.entry_bits == 32:
        _add_rows(_entries_of(feature_group, rowwise, row_words, 32), rows, pairs, cells)
    elif row_words:
        _add_rows(_entries_of(feature_group, rowwise, row_words, 16), rows, pairs, cells)
    else:
        _add_rows(_entries_of(feature_group, rowwise, 0, 16), rows, pairs, cells)


@device_function
def add_to_class_histograms(
    feature_group: Record,
    rowwise: RowwiseBins,
    first_row: int,
    pairs: Integers,
    classes: Codes,
    histograms: Integers,
) -> None:
    """Add consecutive rows to one feature group, each row in the histogram of its class.

    `pairs` and `classes` begin at `first_row`. In a sparse feature group, the first spare cell
    collects the total of the class, which `restore_skipped_bins` needs.
    """
    start = feature_group.start
    row_words = feature_group.row_words
    # Each branch passes constants, so that the inlined loop is compiled for that case.
    if feature_group.entry_bits == 32:
        entries = _entries_of(feature_group, rowwise, row_words, 32)
        _add_rows_by_class(entries, first_row, pairs, classes, histograms, start)
    elif row_words:
        entries = _entries_of(feature_group, rowwise, row_words, 16)
        _add_rows_by_class(entries, first_row, pairs, classes, histograms, start)
    else:
        entries = _entries_of(feature_group, rowwise, 0, 16)
        _add_rows_by_class(entries, first_row, pairs, classes, histograms, start)


class _Entries(NamedTuple):
    """One feature group's part of `RowwiseBins`."""

    words: Integers
    row_starts: Codes  # They are used only if `row_words` is 0.
    row_words: int
    row_entries: int
    entry_bits: int


@inline
def _entries_of(
    feature_group: Record, rowwise: RowwiseBins, row_words: int, entry_bits: int
) -> _Entries:
    words = rowwise.words[feature_group.first_word :]
    row_starts = rowwise.row_starts[0 if row_words else feature_group.sparse_index]
    return _Entries(words, row_starts, row_words, feature_group.row_entries, entry_bits)


@inline
def _add_rows(entries: _Entries, rows: Codes, pairs: Integers, cells: Integers) -> None:
    last = len(rows) - 1
    for index in range(len(rows)):
        row = signed(rows[index])
        later_row = signed(rows[unsigned(min(index + _PREFETCH_ROWS, last))])
        prefetch(pairs, 2 * later_row)
        if entries.row_words:
            prefetch(entries.words, later_row * entries.row_words)
            prefetch(entries.words, (later_row + 1) * entries.row_words - 1)
        else:
            # A row's start must have arrived before its words can be prefetched.
            prefetch(entries.row_starts, rows[unsigned(min(index + 2 * _PREFETCH_ROWS, last))])
            prefetch(entries.words, entries.row_starts[later_row])
        _add_row(entries, row, load_pair(pairs, 2 * row), cells, 0)


@inline
def _add_rows_by_class(
    entries: _Entries,
    first_row: int,
    pairs: Integers,
    classes: Codes,
    histograms: Integers,
    group_start: int,
) -> None:
    for index in range(len(classes)):
        pair = load_pair(pairs, 2 * index)
        origin = classes[index] * histograms.shape[1] + group_start
        if not entries.row_words:
            store(histograms, origin, load_pair(histograms, origin) + pair)
        _add_row(entries, first_row + index, pair, histograms, origin)


@inline
def _add_row(entries: _Entries, row: int, pair: Vector, cells: Integers, origin: int) -> None:
    """Add a pair to each of a row's cells. Its entries count from `cells[origin]`."""
    bits = entries.entry_bits
    per_word = WORD_BITS // bits
    if entries.row_words:
        # Stores are the bottleneck, so a row of known length leaves out its padding.
        start = row * entries.row_words
        stop = start + entries.row_entries // per_word
        n_in_last_word = entries.row_entries % per_word
    else:
        start = signed(load_item(entries.row_starts, row))
        stop = signed(load_item(entries.row_starts, row + 1))
        n_in_last_word = 0
    for offset in range(start, stop):
        _add_word(load_item(entries.words, offset), per_word, bits, pair, cells, origin)
    if n_in_last_word:
        _add_word(load_item(entries.words, stop), n_in_last_word, bits, pair, cells, origin)


@inline
def _add_word(
    word: int, n_entries: int, bits: int, pair: Vector, cells: Integers, origin: int
) -> None:
    mask = (1 << bits) - 1
    for entry in range(WORD_BITS // bits):  # The length is a constant, so LLVM unrolls the loop.
        if entry < n_entries:
            cell = origin + ((word >> (entry * bits)) & mask)
            store(cells, cell, load_pair(cells, cell) + pair)


@inline
def sum_pairs(rows: Codes, pairs: Integers) -> tuple[int, int]:
    """The sum of some rows' pairs."""
    sums = load_pair(pairs, 0) & 0  # This is a pair of zeros.
    for row in rows:
        sums += load_pair(pairs, 2 * row)
    return extract_lane(sums, 0), extract_lane(sums, 1)


@inline
def add_lane_group(group: Record, other: Integers, histogram: Integers) -> None:
    """Add one lane group of another histogram to `histogram`."""
    for offset in range(group.start, group.start + group.n_bins * BIN_STRIDE, LANES):
        store(histogram, offset, load(histogram, offset) + load(other, offset))


@inline
def subtract_lane_group(group: Record, other: Integers, histogram: Integers) -> None:
    """Subtract one lane group of another histogram from `histogram`."""
    for offset in range(group.start, group.start + group.n_bins * BIN_STRIDE, LANES):
        store(histogram, offset, load(histogram, offset) - load(other, offset))


@device_function
def restore_skipped_bins(
    layout: HistogramLayout,
    group_index: int,
    first_total: int,
    second_total: int,
    histogram: Integers,
) -> None:
    """Set a lane group's skipped bins to the total pair of the rows, less all the other bins."""
    group = layout.lane_groups[group_index]
    if not group.skips_bins:
        return
    first_remainders = broadcast(first_total)
    second_remainders = broadcast(second_total)
    for offset in range(group.start, group.start + group.n_bins * BIN_STRIDE, BIN_STRIDE):
        firsts, seconds = load_pairs(histogram, offset)
        first_remainders -= firsts
        second_remainders -= seconds
    for lane in range(LANES):
        code = layout.skipped_bins[group_index, lane]
        if code >= 0:
            cell = unsigned(group.start + code * BIN_STRIDE + 2 * lane)
            histogram[cell] = extract_lane(first_remainders, lane)
            histogram[cell + unsigned(1)] = extract_lane(second_remainders, lane)
