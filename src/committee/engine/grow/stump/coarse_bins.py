"""Group the ranks of features with many values into coarse bins, and sort their rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import SPARSE, Bins, read_codes
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.jit import kernel, signed
from committee.engine.runtime.threads import map_in_order

LAST_OF_RANK = 1 << 31  # In `sorted_rows`, this bit marks the last row of each value.

_MIN_BINS = 32
_MAX_BINS = 1000
_MIN_RANKS_PER_BIN = 1.5  # A feature with no more keeps its exact bins.
_MAX_SERIAL_VALUES = 60_000  # Sorting so few does not repay threads.


class CoarseBinIndex(NamedTuple):
    """The rows and the ranks in each coarse bin."""

    slots: Integers  # Shape (n_features,): each one's row below, or -1 if its bins are exact.
    sorted_rows: Codes  # Shape (n_coarse_features, n_rows): by rank, with missing values first.
    bin_starts: Integers  # Shape (n_coarse_features, max_bins + 1): offsets in `sorted_rows`.
    last_ranks: Integers  # The same shape: the highest rank in each bin.


def coarsen(ranks: Bins, n_threads: int) -> tuple[Bins, CoarseBinIndex]:
    """The table with coarse bins for its many-valued numeric features, and their index.

    Sparse columns stay exact, since their sorted rows would list every zero.
    """
    columns = ranks.columns.copy()
    n_rows = ranks.n_rows
    # More bins take longer to score, but leave fewer rows to go through inside them.
    n_bins = min(max(4 * math.isqrt(n_rows), _MIN_BINS), _MAX_BINS)
    is_numeric = columns["categorical"] == 0
    has_many_values = columns["n_codes"] > _MIN_RANKS_PER_BIN * n_bins
    features = np.flatnonzero(is_numeric & has_many_values & (columns["width"] != SPARSE))
    slots = np.full(len(columns), -1)
    slots[features] = np.arange(len(features))

    # The coarse codes go behind the table's other 16-bit codes.
    n_exact_codes = len(ranks.codes16)
    codes = np.empty(n_exact_codes + len(features) * n_rows, np.uint16)
    codes[:n_exact_codes] = ranks.codes16
    columns["width"][features] = codes.itemsize
    columns["n_codes"][features] = n_bins
    columns["start"][features] = n_exact_codes + np.arange(len(features)) * n_rows

    # A feature is searched for as many bins as its lane group has, which an exact one may decide.
    max_bins = columns["n_codes"][is_numeric].max(initial=0)
    index = CoarseBinIndex(
        slots=slots,
        sorted_rows=np.empty((len(features), n_rows), np.uint32),
        bin_starts=np.zeros((len(features), max_bins + 1), np.int64),
        last_ranks=np.zeros((len(features), max_bins + 1), np.int64),
    )
    # A few rows can sway a small side, so bins narrow towards the ends to keep their bounds tight.
    ideal_stops = n_rows * np.sin(np.linspace(0, np.pi / 2, n_bins)) ** 2

    def sort(feature: int) -> None:
        _sort_feature(
            ranks,
            feature,
            ideal_stops,
            row_ranks=np.empty(n_rows, np.uint32),
            scratch=np.zeros((2, ranks.columns["n_codes"][feature]), np.uint32),
            index=index,
            row_bins=codes[columns["start"][feature] :],
        )

    is_large = index.sorted_rows.size > _MAX_SERIAL_VALUES
    list(map_in_order(sort, features.tolist(), n_threads if is_large else 1))
    return ranks._replace(columns=columns, codes16=codes), index


@kernel
def _sort_feature(
    ranks: Bins,
    feature: int,
    ideal_stops: Floats,
    row_ranks: Codes,
    scratch: Codes,
    index: CoarseBinIndex,
    row_bins: NDArray[np.uint16],
) -> None:
    """Fill one feature's part of `index` and its `row_bins`, by a counting sort of its ranks.

    Each bin ends as near to its ideal stop as it can without dividing the rows of one rank.
    """
    slot = index.slots[feature]
    sorted_rows = index.sorted_rows[slot]
    bin_starts = index.bin_starts[slot]
    last_ranks = index.last_ranks[slot]
    cursors = scratch[0]  # Each rank's count at first, and then the position of its next row.
    rank_bins = scratch[1]
    read_codes(ranks, feature, 0, row_ranks)
    for rank in row_ranks:
        cursors[rank] += 1

    bin_index = 0
    position = 0
    for rank in range(len(cursors)):
        count = signed(cursors[rank])
        # Bin 0 holds rank 0, the missing values, and nothing else.
        while (
            rank
            and bin_index < len(ideal_stops) - 1
            and (not bin_index or ideal_stops[bin_index] < position + count / 2)
        ):
            bin_index += 1
            bin_starts[bin_index] = position
            last_ranks[bin_index] = rank - 1
        cursors[rank] = position
        rank_bins[rank] = bin_index
        last_ranks[bin_index] = rank
        position += count
    for unused_bin in range(bin_index + 1, len(bin_starts)):
        bin_starts[unused_bin] = position
        last_ranks[unused_bin] = len(cursors) - 1

    for row in range(len(row_ranks)):
        rank = row_ranks[row]
        sorted_rows[cursors[rank]] = row
        row_bins[row] = rank_bins[rank]
        cursors[rank] += 1
    for stop in cursors[1:]:
        sorted_rows[stop - 1] |= LAST_OF_RANK
