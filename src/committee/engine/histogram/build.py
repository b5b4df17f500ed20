"""Sum rows' pairs of integers into histograms.

Sums of integers are exact, so no way of dividing the work can change a bit, and a sibling's or a
skipped bin's sums follow by subtraction. Totals stay below 2 ** 51, for `to_floats`.
"""

import math
from typing import Any, NamedTuple

from committee.engine.histogram.layout import LINE, Layout
from committee.engine.histogram.row_lists import RowLists
from committee.engine.runtime.arrays import Cells, Codes
from committee.engine.runtime.intrinsics import item, prefetch
from committee.engine.runtime.jit import device_function, inline, signed, unsigned
from committee.engine.runtime.simd import (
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


@device_function
def fill(panel: Any, lists: RowLists, rows: Codes, pairs: Cells, histogram: Cells) -> None:
    """Set one panel of a histogram to the sums over some rows."""
    clear(histogram, panel.first, panel.stop)
    # The same call again and again, so that each loop is compiled for its case.
    if panel.entry_bits == 32:
        _add_listed(
            _shape(panel, lists, panel.row_words, 32), rows, pairs, histogram[panel.first :]
        )
    elif panel.row_words:
        _add_listed(
            _shape(panel, lists, panel.row_words, 16), rows, pairs, histogram[panel.first :]
        )
    else:
        _add_listed(_shape(panel, lists, 0, 16), rows, pairs, histogram[panel.first :])


@device_function
def add_to_planes(
    panel: Any, lists: RowLists, first_row: int, pairs: Cells, chosen: Codes, planes: Cells
) -> None:
    """Add a run of rows to one panel, each in the histogram chosen for it.

    In a panel that skips cells, the first cell of the spare line collects the rows' total.
    """
    run = first_row, pairs, chosen
    if panel.entry_bits == 32:
        _add_run(_shape(panel, lists, panel.row_words, 32), run, planes, panel.first)
    elif panel.row_words:
        _add_run(_shape(panel, lists, panel.row_words, 16), run, planes, panel.first)
    else:
        _add_run(_shape(panel, lists, 0, 16), run, planes, panel.first)


class _Shape(NamedTuple):
    """One panel's row lists."""

    words: Cells
    starts: Codes
    row_words: int
    row_entries: int
    bits: int


@inline
def _shape(panel: Any, lists: RowLists, row_words: int, bits: int) -> _Shape:
    starts = lists.starts[0 if row_words else panel.starts]
    return _Shape(lists.words[panel.first_word :], starts, row_words, panel.row_entries, bits)


@inline
def _add_listed(shape: _Shape, rows: Codes, pairs: Cells, cells: Cells) -> None:
    last = len(rows) - 1
    for index in range(len(rows)):
        row, coming = signed(rows[index]), signed(rows[unsigned(min(index + _AHEAD, last))])
        prefetch(pairs, 2 * coming)
        if shape.row_words:
            prefetch(shape.words, coming * shape.row_words)
            prefetch(shape.words, (coming + 1) * shape.row_words - 1)
        else:
            prefetch(shape.starts, rows[unsigned(min(index + 2 * _AHEAD, last))])
            prefetch(shape.words, shape.starts[coming])
        _add_row(shape, row, load_pair(pairs, 2 * row), cells, 0)


@inline
def _add_run(shape: _Shape, run: tuple[int, Cells, Codes], planes: Cells, first_cell: int) -> None:
    first_row, pairs, chosen = run
    for index in range(len(chosen)):
        pair, origin = load_pair(pairs, 2 * index), chosen[index] * planes.shape[1] + first_cell
        if not shape.row_words:
            store(planes, origin, load_pair(planes, origin) + pair)
        _add_row(shape, first_row + index, pair, planes, origin)


@inline
def _add_row(shape: _Shape, row: int, pair: Vector, cells: Cells, origin: int) -> None:
    """Stores set the pace, so rows of a known length leave out their padding."""
    per_word = 64 // shape.bits
    if shape.row_words:
        first = row * shape.row_words
        stop, n_more = first + shape.row_entries // per_word, shape.row_entries % per_word
    else:
        first = signed(item(shape.starts, row))
        stop, n_more = signed(item(shape.starts, row + 1)), 0
    for place in range(first, stop):
        _add_word(item(shape.words, place), per_word, shape.bits, pair, cells, origin)
    if n_more:
        _add_word(item(shape.words, stop), n_more, shape.bits, pair, cells, origin)


@inline
def _add_word(
    word: int, n_entries: int, bits: int, pair: Vector, cells: Cells, origin: int
) -> None:
    for entry in range(64 // bits):
        if entry < n_entries:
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


@device_function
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
