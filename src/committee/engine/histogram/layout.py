"""Where each bin lies in a histogram.

A *cell* is two int64: one bin's sums. A *group* is up to eight columns side by side, a line of
eight cells for each code, so that one vector instruction works on all of them. A *panel* is a few
groups that are filled in one pass over the rows, and that stay in cache meanwhile.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins, gather
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.simd import LANES

LINE = 2 * LANES  # int64 in a line of cells
NARROW_CELLS = 1 << 16  # int64 that 16 bits can address
_SAMPLE_ROWS = 1024
_DENSE_GROUPS = 4  # in a panel
_SPARSE_ENTRIES = 96  # a row, in a panel
_SPARSE_OVERHEAD = 12  # what a row of unknown length costs, in entries

GROUP = np.dtype([(name, "i8") for name in ("first", "height", "categorical", "skips", "owner")])
PANEL = np.dtype(
    [
        ("first_group", "i8"),
        ("stop_group", "i8"),
        ("first", "i8"),  # a spare line, which padding is added to; then the groups
        ("stop", "i8"),
        ("entry_bits", "i8"),
        ("row_words", "i8"),  # 0 where rows differ in length
        ("row_entries", "i8"),  # in those words, without the padding
        ("first_word", "i8"),
        ("starts", "i8"),  # its row in `RowLists.starts`, if they do
        ("owner", "i8"),
    ]
)


class Layout(NamedTuple):
    groups: NDArray[Any]
    panels: NDArray[Any]
    features: NDArray[np.int64]  # groups by lanes; -1 for an unused lane
    skipped: NDArray[np.int64]  # likewise: a code that is not filled but found by subtraction
    size: int  # of a histogram


def lay_out(bins: Bins, n_owners: int = 1) -> Layout:
    """Group columns of like height. With several owners, each gets panels of its own."""
    columns = bins.columns
    common, rare_share = _commonest_codes(bins)
    order = np.lexsort((rare_share, columns["n_codes"], columns["categorical"]))
    order = order[np.argsort(np.arange(len(order)) % n_owners, kind="stable")]
    kinds = np.sort(np.arange(len(order)) % n_owners) * 2 + columns["categorical"][order]
    rank = np.arange(len(order)) - np.searchsorted(kinds, kinds)
    heads = np.flatnonzero(rank % LANES == 0)
    features = np.full((len(heads), LANES), -1)
    features[np.cumsum(rank % LANES == 0) - 1, rank % LANES] = order
    groups = np.zeros(len(heads), GROUP)
    groups["owner"], groups["categorical"] = np.divmod(kinds[heads], 2)
    groups["height"] = np.maximum.reduceat(columns["n_codes"][order], heads)
    entries = np.add.reduceat(rare_share[order], heads)
    panels = _panels(groups, (features >= 0).sum(axis=1).tolist(), entries.tolist())
    skipped = np.where((features >= 0) & (groups["skips"][:, None] > 0), common[features], -1)
    return Layout(groups, panels, features, skipped, int(panels["stop"][-1]))


def _panels(groups: NDArray[Any], widths: list[int], entries: list[float]) -> NDArray[Any]:
    """Gather groups into panels, which list all cells of a row or only its uncommon ones."""
    heights, owners = groups["height"].tolist(), groups["owner"].tolist()
    panels, firsts, first, size = [], [], 0, 0
    while first < len(heights):
        stop, start, width, listed = first, size, 0, 0.0
        size += LINE
        while stop < len(heights) and owners[stop] == owners[first]:
            dense = listed + _SPARSE_OVERHEAD >= width
            full = stop - first >= _DENSE_GROUPS if dense else listed >= _SPARSE_ENTRIES
            too_far = size - start + heights[stop] * LINE > NARROW_CELLS and (dense or listed > 8)
            if stop > first and (full or too_far):
                break
            firsts.append(size)
            size += heights[stop] * LINE
            width, listed, stop = width + widths[stop], listed + entries[stop], stop + 1
        bits = 16 if size - start <= NARROW_CELLS else 32
        row_words = -(-width * bits // 64) if listed + _SPARSE_OVERHEAD >= width else 0
        groups["skips"][first:stop] = not row_words
        panels.append((first, stop, start, size, bits, row_words, width, 0, 0, owners[first]))
        first = stop
    groups["first"] = firsts
    return np.array(panels, PANEL)


def _commonest_codes(bins: Bins) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each column's commonest code, and the share of rows that have another."""
    columns = bins.columns
    if not columns["width"].any():
        return columns["absent_code"], (columns["stop"] - columns["start"]) / bins.n_rows
    rows = np.arange(0, bins.n_rows, bins.n_rows // _SAMPLE_ROWS + 1, dtype=np.uint32)
    common, counts = np.empty((2, len(columns)), np.int64)
    tally = np.zeros(columns["n_codes"].max(), np.int64)
    _count_commonest(bins, rows, np.empty_like(rows), tally, common, counts)
    return common, 1 - counts / len(rows)


@kernel
def _count_commonest(
    bins: Bins, rows: Any, codes: Any, tally: Any, common: Any, counts: Any
) -> None:
    for feature in range(len(common)):
        gather(bins, feature, rows, codes)
        for code in codes:
            tally[code] += 1
        counts[feature] = 0
        for code in codes:
            if tally[code] > counts[feature]:
                common[feature], counts[feature] = code, tally[code]
            tally[code] = 0
