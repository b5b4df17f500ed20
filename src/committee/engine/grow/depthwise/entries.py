"""A node's part of a sparse column, in time that depends on its entries and not on its rows."""

from typing import Any

from committee.engine.binning.bins import Bins, gather_codes
from committee.engine.grow.depthwise.records import Room
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import device_function, inline, signed, unsigned

_ENTRIES_PER_SEARCH = 16  # that can be passed over in the time of looking one row up


@inline
def note_positions(rows: Codes, positions: Codes) -> None:
    for index in range(len(rows)):
        positions[rows[index]] = index


@inline
def gather_entries(bins: Bins, feature: int, rows: Codes, room: Room) -> int:
    """Write the entries' codes and positions in the node, and return how many there are.

    The code of zero follows them if any row is absent.
    """
    column, count = bins.columns[unsigned(feature)], unsigned(0)
    if column.stop - column.start > _ENTRIES_PER_SEARCH * len(rows):
        gather_codes(bins, feature, rows, room.codes)
        for index in range(len(rows)):
            code = room.codes[index]
            room.codes[count], room.entries[count] = code, index
            count += unsigned(code != column.zero_code)
    else:
        for entry in range(column.start, column.stop):
            row: int = load_item(bins.sparse_rows, entry)
            # The position is stale for a row of another node.
            position = min(room.positions[row], len(rows) - 1)
            room.codes[count], room.entries[count] = load_item(bins.codes32, entry), position
            count += unsigned(load_item(rows, position) == row)
    room.codes[count] = column.zero_code
    return signed(count)


@device_function
def fill_entries(
    node: Any, planes: Any, amounts: Any, entries: Codes, places: Codes, cells: Any, stride: int
) -> None:
    """Add the entries to cleared cells, and what they leave of each plane to the bin of zero."""
    for number in range(node.n_planes):
        plane, own, rest = planes[number], cells[number * stride :], planes[number].total
        for index in range(len(entries)):
            position = entries[index]
            amount = load_item(amounts, plane.amounts + position) * (
                plane.first <= position < plane.stop
            )
            own[places[index]] += amount
            rest -= amount
        if len(entries) < node.n_rows:
            own[places[len(entries)]] += rest
