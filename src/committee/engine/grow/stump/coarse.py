"""Bins over the exact ranks of columns with many values, and their rows in order."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins, read_codes
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.jit import kernel, signed
from committee.engine.runtime.threads import map_in_order

LAST_OF_RANK = 1 << 31  # marks the last row of each value
_FEWEST_CODES, _MOST_CODES = 32, 1000


class Inside(NamedTuple):
    """What the bins of coarsened columns hold."""

    places: NDArray[np.int64]  # each column's row in the arrays below; -1 if its bins are exact
    rows: Codes  # by rank, missing values first
    starts: NDArray[np.int64]  # where each code's rows begin, and the end
    last_ranks: NDArray[np.int64]  # each code's highest


def coarsen(ranks: Bins, n_threads: int) -> tuple[Bins, Inside]:
    """Sparse columns stay exact: their order would list every zero."""
    columns, n_rows = ranks.columns.copy(), ranks.n_rows
    # More bins take longer to score, and leave fewer rows to look at.
    n_codes = min(max(4 * math.isqrt(n_rows), _FEWEST_CODES), _MOST_CODES)
    numeric = (columns["width"] > 0) & (columns["categorical"] == 0)
    wide = np.flatnonzero(numeric & (columns["n_codes"] > 1.5 * n_codes))
    places = np.full(len(columns), -1)
    places[wide] = np.arange(len(wide))
    codes = np.empty(len(ranks.codes16) + len(wide) * n_rows, np.uint16)
    codes[: len(ranks.codes16)] = ranks.codes16
    columns["width"][wide], columns["n_codes"][wide] = 2, n_codes
    columns["start"][wide] = len(ranks.codes16) + np.arange(len(wide)) * n_rows
    # A column is searched up to the height of its group, which an exact column may set.
    height = columns["n_codes"][columns["categorical"] == 0].max(initial=0)
    tables = np.zeros((2, len(wide), height + 1), np.int64)
    inside = Inside(places, np.empty((len(wide), n_rows), np.uint32), *tables)
    # A few rows can sway a small side, so bins narrow towards the ends, to be bounded as tightly.
    limits = n_rows * np.sin(np.linspace(0, np.pi / 2, n_codes)) ** 2

    def sort(feature: int) -> None:
        tally = np.zeros((2, ranks.columns["n_codes"][feature]), np.uint32)
        own = codes[columns["start"][feature] :]
        _sort_column(ranks, feature, limits, np.empty(n_rows, np.uint32), tally, inside, own)

    list(map_in_order(sort, wide.tolist(), n_threads if inside.rows.size > 60_000 else 1))
    return ranks._replace(columns=columns, codes16=codes), inside


@kernel
def _sort_column(
    ranks: Bins,
    feature: int,
    limits: Any,
    own: Codes,
    tally: Codes,
    inside: Inside,
    codes: Any,
) -> None:
    place, cursors, rank_codes = inside.places[feature], tally[0], tally[1]
    rows, starts, last_ranks = inside.rows[place], inside.starts[place], inside.last_ranks[place]
    read_codes(ranks, feature, 0, own)
    for rank in own:
        cursors[rank] += 1
    code, position = 0, 0
    for rank in range(len(cursors)):
        count = signed(cursors[rank])
        while rank and code < len(limits) - 1 and (not code or limits[code] < position + count / 2):
            code += 1
            starts[code], last_ranks[code] = position, rank - 1
        cursors[rank], rank_codes[rank], last_ranks[code] = position, code, rank
        position += count
    for later in range(code + 1, len(starts)):
        starts[later], last_ranks[later] = position, len(cursors) - 1
    for row in range(len(own)):
        rank = own[row]
        rows[cursors[rank]], codes[row] = row, rank_codes[rank]
        cursors[rank] += 1
    for stop in cursors[1:]:
        rows[stop - 1] |= LAST_OF_RANK
