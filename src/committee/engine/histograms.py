"""Sum rows' pairs of integers into histograms.

Sums of integers are exact, so no way of dividing the work can change a bit, and a sibling's or a
skipped bin's sums follow by subtraction. Totals stay below 2 ** 51, for `to_floats`.
"""

import math
from typing import Any

from committee.engine.arrays import Cells, Codes
from committee.engine.layout import LINE, Layout
from committee.engine.native import inline, item, prefetch, signed, step, unsigned
from committee.engine.row_lists import RowLists
from committee.engine.vectors import (
    LANES,
    Vector,
    lane_of,
    load,
    load_pair,
    load_pairs,
    spread,
    store,
)

SUM_BITS = 50
_AHEAD = 32  # rows between a prefetch and its use


@inline
def scale_for(magnitude: float, bits: int) -> float:
    """A power of two that brings `magnitude` just under 2 ** bits."""
    return math.ldexp(1.0, min(bits - math.frexp(magnitude)[1], 1000))


@inline
def clear(cells: Cells, first: int, stop: int) -> None:
    for place in range(first, stop, LANES):
        store(cells, place, spread(0))


@step
def fill(panel: Any, lists: RowLists, rows: Codes, pairs: Cells, histogram: Cells) -> None:
    """Set one panel of a histogram to the sums over some rows."""
    clear(histogram, panel.first, panel.stop)
    cells, words = histogram[panel.first :], lists.words[panel.first_word :]
    starts = lists.starts[panel.starts] if not panel.row_words else rows[:0]
    if panel.entry_bits == 32:
        _add_rows(words, panel.row_words, starts, rows, pairs, cells, 32)
    elif panel.row_words:  # The same call twice, so that each loop is compiled for its case.
        _add_rows(words, panel.row_words, starts, rows, pairs, cells, 16)
    else:
        _add_rows(words, 0, starts, rows, pairs, cells, 16)


@inline
def _add_rows(
    words: Cells, row_words: int, starts: Codes, rows: Codes, pairs: Cells, cells: Cells, bits: int
) -> None:
    last = len(rows) - 1
    for index in range(len(rows)):
        row, coming = signed(rows[index]), signed(rows[unsigned(min(index + _AHEAD, last))])
        prefetch(pairs, 2 * coming)
        if row_words:
            prefetch(words, coming * row_words)
            prefetch(words, (coming + 1) * row_words - 1)
            first, stop = row * row_words, (row + 1) * row_words
        else:
            prefetch(starts, rows[unsigned(min(index + 2 * _AHEAD, last))])
            prefetch(words, starts[coming])
            first, stop = signed(starts[row]), signed(starts[row + 1])
        _add_row(words, first, stop, load_pair(pairs, 2 * row), cells, bits)


@step
def add_to_planes(
    panel: Any, lists: RowLists, first_row: int, pairs: Cells, chosen: Codes, planes: Cells
) -> None:
    """Add a run of rows to one panel, each in the histogram chosen for it.

    In a panel that skips cells, the first cell of the spare line collects the rows' total.
    """
    if panel.entry_bits == 32:
        _add_run(panel, panel.row_words, lists, first_row, pairs, chosen, planes, 32)
    elif panel.row_words:
        _add_run(panel, panel.row_words, lists, first_row, pairs, chosen, planes, 16)
    else:
        _add_run(panel, 0, lists, first_row, pairs, chosen, planes, 16)


@inline
def _add_run(
    panel: Any,
    row_words: int,
    lists: RowLists,
    first_row: int,
    pairs: Cells,
    chosen: Codes,
    planes: Cells,
    bits: int,
) -> None:
    words, first_cell = lists.words[panel.first_word :], panel.first
    starts = lists.starts[panel.starts] if not row_words else chosen[:0]
    for index in range(len(chosen)):
        row, pair = first_row + index, load_pair(pairs, 2 * index)
        cells = planes[chosen[index]]
        if row_words:
            first, stop = row * row_words, (row + 1) * row_words
        else:
            first, stop = signed(item(starts, row)), signed(item(starts, row + 1))
            store(cells, first_cell, load_pair(cells, first_cell) + pair)
        _add_row(words, first, stop, pair, cells, bits, first_cell)


@inline
def _add_row(
    words: Cells, first: int, stop: int, pair: Vector, cells: Cells, bits: int, origin: int = 0
) -> None:
    for place in range(first, stop):
        word = words[unsigned(place)]
        for entry in range(64 // bits):
            cell = origin + (word >> entry * bits & (1 << bits) - 1)
            store(cells, cell, load_pair(cells, cell) + pair)


@inline
def sum_pairs(rows: Codes, pairs: Cells) -> tuple[int, int]:
    sums = load_pair(pairs, 0) & 0
    for row in rows:
        sums += load_pair(pairs, 2 * row)
    return lane_of(sums, 0), lane_of(sums, 1)


@inline
def add_group(group: Any, other: Cells, histogram: Cells) -> None:
    for place in range(group.first, group.first + group.height * LINE, LANES):
        store(histogram, place, load(histogram, place) + load(other, place))


@inline
def subtract_group(group: Any, other: Cells, histogram: Cells) -> None:
    for place in range(group.first, group.first + group.height * LINE, LANES):
        store(histogram, place, load(histogram, place) - load(other, place))


@step
def restore_skipped(
    layout: Layout, number: int, firsts: int, seconds: int, histogram: Cells
) -> None:
    """Give a group's skipped cells what its other cells leave of the rows' total pair."""
    group = layout.groups[number]
    if not group.skips:
        return
    left_firsts, left_seconds = spread(firsts), spread(seconds)
    for place in range(group.first, group.first + group.height * LINE, LINE):
        first, second = load_pairs(histogram, place)
        left_firsts, left_seconds = left_firsts - first, left_seconds - second
    for lane in range(LANES):
        if layout.skipped[number, lane] >= 0:
            cell = unsigned(group.first + layout.skipped[number, lane] * LINE + 2 * lane)
            histogram[cell] = lane_of(left_firsts, lane)
            histogram[cell + unsigned(1)] = lane_of(left_seconds, lane)
