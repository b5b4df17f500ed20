"""The table again, by rows: for each row and panel, the histogram cells that it adds to."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import SPARSE, Bins, count_below, read_codes
from committee.engine.histogram.layout import LINE, Layout
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.simd import LANES
from committee.engine.runtime.threads import for_each_range

_BLOCK = 1024
# Lists are padded to whole words with entries for the panel's spare line, each for its own cell.
_NARROW_PADDING, _WIDE_PADDING = 2 << 16 | 4 << 32 | 6 << 48, 2 << 32


class RowLists(NamedTuple):
    words: NDArray[np.int64]  # four 16-bit or two 32-bit offsets from the start of the panel
    starts: NDArray[np.uint32]  # for panels whose rows differ in length: where each row begins


def list_rows(bins: Bins, layout: Layout, n_threads: int) -> RowLists:
    """Make the lists, and note in the layout's panels where they are."""
    panels, n_rows = layout.panels, bins.n_rows
    ragged = panels["row_words"] == 0
    panels["starts"] = ragged.cumsum() - 1
    starts = np.zeros((ragged.sum(), n_rows + 1) if ragged.any() else (1, 0), np.uint32)

    def run(lists: RowLists) -> None:
        views = lists.words.view(np.uint16), lists.words.view(np.uint32)

        def write(rows: tuple[int, int]) -> None:
            buffers = np.empty((3, _BLOCK), np.uint32), np.empty(_BLOCK, np.int64)
            _write_lists(bins, layout, lists, *views, *rows, *buffers)

        for_each_range(write, n_rows, len(bins.columns), n_threads)

    sizes = panels["row_words"] * n_rows
    if ragged.any():
        run(RowLists(np.empty(0, np.int64), starts))
        sizes[ragged] = starts.cumsum(axis=1, out=starts)[:, -1]
    panels["first_word"] = sizes.cumsum() - sizes
    lists = RowLists(np.empty(sizes.sum() + 1, np.int64), starts)
    run(lists)
    return lists


@kernel
def _write_lists(
    bins: Bins,
    layout: Layout,
    lists: RowLists,
    narrow: Any,
    wide: Any,
    start: int,
    stop: int,
    buffers: Codes,
    cursors: NDArray[np.int64],
) -> None:
    """Write some rows' lists or, while there are no words yet, only their lengths."""
    counting = not len(lists.words)
    for panel in layout.panels:
        per_word = 64 // panel.entry_bits
        for first in range(start, start if counting and panel.row_words else stop, _BLOCK):
            size = min(_BLOCK, stop - first)
            _begin_block(panel, lists, first, cursors[:size], buffers[0])
            for group in range(panel.first_group, panel.stop_group):
                for lane in range(LANES):
                    feature, skipped = layout.features[group, lane], layout.skipped[group, lane]
                    if feature < 0:
                        break
                    count = _entries(
                        bins, feature, skipped, buffers[0, :size], buffers[1], buffers[2]
                    )
                    rows, codes = buffers[1, :count], buffers[2]
                    origin = layout.groups[group].first - panel.first + 2 * lane
                    if counting:
                        for row in rows:
                            cursors[row] += 1
                    elif per_word == 4:
                        _append(narrow, cursors, rows, codes, origin)
                    else:
                        _append(wide, cursors, rows, codes, origin)
            for row in range(size * counting):
                lists.starts[panel.starts, first + row + 1] = -(-cursors[row] // per_word)


@device_function
def _begin_block(panel: Any, lists: RowLists, first: int, cursors: Any, rows: Codes) -> None:
    """Number the block's rows, point a cursor at each one's list, and pad the lists."""
    for index in range(len(cursors)):
        rows[index], cursors[index] = first + index, 0
    if not len(lists.words):
        return
    for index in range(len(cursors)):
        cursors[index] = first_word(panel, lists, first + index) * (64 // panel.entry_bits)
    padding = _NARROW_PADDING if panel.entry_bits == 16 else _WIDE_PADDING
    words = lists.words[
        first_word(panel, lists, first) : first_word(panel, lists, first + len(cursors))
    ]
    for index in range(len(words)):
        words[index] = padding


@inline
def first_word(panel: Any, lists: RowLists, row: int) -> int:
    if panel.row_words:
        return panel.first_word + row * panel.row_words
    return panel.first_word + lists.starts[panel.starts, row]


@device_function
def _entries(
    bins: Bins, feature: int, skipped: int, block: Codes, rows: Codes, codes: Codes
) -> int:
    """Of a block of rows, the positions and codes of those without the skipped code."""
    column, count = bins.columns[feature], unsigned(0)
    if column.width == SPARSE and skipped >= 0:
        present = bins.sparse_rows[column.start : column.stop]
        for entry in range(count_below(present, block[0]), count_below(present, block[-1] + 1)):
            rows[count], codes[count] = present[entry] - block[0], bins.words[column.start + entry]
            count += unsigned(codes[count] != skipped)
        return signed(count)
    read_codes(bins, feature, signed(block[0]), codes[: len(block)])
    if skipped < 0:
        for index in range(len(block)):
            rows[index] = index
        return len(block)
    for index in range(len(block)):
        code = codes[index]
        rows[count], codes[count] = index, code
        count += unsigned(code != skipped)
    return signed(count)


@inline
def _append(entries: Any, cursors: Any, rows: Codes, codes: Codes, origin: int) -> None:
    for index in range(len(rows)):
        cursor = cursors[rows[index]]
        entries[unsigned(cursor)], cursors[rows[index]] = origin + codes[index] * LINE, cursor + 1
