"""Where each bin lies in a histogram. The package's docstring explains the terms."""

from typing import NamedTuple

import numpy as np

from committee.engine.binning.bins import SPARSE, Bins, gather_codes
from committee.engine.runtime.arrays import Codes, Floats, Integers, Records, ceil_div
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.vector_type import LANES

BIN_STRIDE = 2 * LANES  # The int64 from one bin of a feature to its next.
WORD_BITS = 64

_MAX_16_BIT_SIZE = 1 << 16  # The int64 that an entry of 16 bits can address.
_SAMPLE_ROWS = 1024
_MAX_DENSE_LANE_GROUPS = 4  # A dense feature group has at most so many.
_MAX_SPARSE_ENTRIES = 96  # A sparse feature group is full at so many entries per row.
_MAX_32_BIT_ENTRIES = 8  # With no more per row, a sparse feature group may outgrow 16 bits.
_SPARSE_OVERHEAD = 12  # A row of variable length costs as much as so many more entries.

LANE_GROUP = np.dtype(
    [
        ("start", "i8"),  # Its offset in a histogram.
        ("n_bins", "i8"),  # The most that any of its features has.
        ("categorical", "i8"),  # All of its features are categorical, or none is.
        ("skips_bins", "i8"),  # Whether its features' most frequent bins are skipped.
        ("owner", "i8"),  # The thread that builds it, where threads divide the features.
    ]
)
FEATURE_GROUP = np.dtype(
    [
        ("first_lane_group", "i8"),
        ("stop_lane_group", "i8"),
        ("start", "i8"),  # Its offset in a histogram, where its spare cells are.
        ("stop", "i8"),
        ("owner", "i8"),
        # The other fields say how its rows are stored in `RowwiseBins`.
        ("entry_bits", "i8"),  # 16 or 32.
        ("row_words", "i8"),  # The words per row if it is dense, or 0 if it is sparse.
        ("row_entries", "i8"),  # The entries in those words, without the padding.
        ("first_word", "i8"),
        ("sparse_index", "i8"),  # Its row in `RowwiseBins.row_starts`, if it is sparse.
    ]
)


class HistogramLayout(NamedTuple):
    """The positions that all histograms of one binned table share."""

    lane_groups: Records
    feature_groups: Records
    features: Integers  # Shape (n_lane_groups, LANES): each lane's feature, or -1.
    skipped_bins: Integers  # The same shape: the code of each lane's skipped bin, or -1.
    size: int  # The int64 in a histogram.


def make_layout(bins: Bins, n_owners: int = 1) -> HistogramLayout:
    """Group features with similar numbers of bins.

    With several owners, the features are divided among them, and no group has two owners.
    """
    columns = bins.columns
    most_frequent, density = _most_frequent_codes(bins)
    order = np.lexsort((density, columns["n_codes"], columns["categorical"]))
    # Owners take turns along that order, so that each gets a similar share of the work.
    owners = np.arange(len(order)) % n_owners
    order = order[np.argsort(owners, kind="stable")]
    owners = np.sort(owners)
    is_categorical = columns["categorical"][order]

    # Each run of features with the same owner and type fills lane groups of its own.
    runs = 2 * owners + is_categorical
    lanes = (np.arange(len(order)) - np.searchsorted(runs, runs)) % LANES
    firsts = np.flatnonzero(lanes == 0)
    features = np.full((len(firsts), LANES), -1)
    features[np.cumsum(lanes == 0) - 1, lanes] = order
    lane_groups = np.zeros(len(firsts), LANE_GROUP)
    lane_groups["owner"] = owners[firsts]
    lane_groups["categorical"] = is_categorical[firsts]
    lane_groups["n_bins"] = np.maximum.reduceat(columns["n_codes"][order], firsts)

    feature_groups = _make_feature_groups(
        lane_groups,
        feature_counts=(features >= 0).sum(axis=1).tolist(),
        densities=np.add.reduceat(density[order], firsts).tolist(),
    )
    is_skipped = (features >= 0) & (lane_groups["skips_bins"][:, None] > 0)
    skipped_bins = np.where(is_skipped, most_frequent[features], -1)
    size = int(feature_groups["stop"][-1])
    return HistogramLayout(lane_groups, feature_groups, features, skipped_bins, size)


def _make_feature_groups(
    lane_groups: Records, feature_counts: list[int], densities: list[float]
) -> Records:
    """Join consecutive lane groups into feature groups, and set their `start` and `skips_bins`.

    A dense feature group has an entry for every row and feature. A sparse one has none for the
    most frequent bins. `densities` holds the entries per row that each lane group would then have.
    """
    sizes = (lane_groups["n_bins"] * BIN_STRIDE).tolist()
    owners = lane_groups["owner"].tolist()
    lane_group_starts = []
    feature_groups = []
    first = 0
    offset = 0
    while first < len(sizes):
        start = offset
        offset += BIN_STRIDE  # The spare cells come first.
        stop = first
        n_features = 0
        n_entries = 0.0
        while stop < len(sizes) and owners[stop] == owners[first]:
            new_size = offset - start + sizes[stop]
            if stop > first and _is_full(stop - first, n_features, n_entries, new_size):
                break
            lane_group_starts.append(offset)
            offset += sizes[stop]
            n_features += feature_counts[stop]
            n_entries += densities[stop]
            stop += 1
        entry_bits = 16 if offset - start <= _MAX_16_BIT_SIZE else 32
        is_dense = _is_dense(n_features, n_entries)
        row_words = ceil_div(n_features * entry_bits, WORD_BITS) if is_dense else 0
        lane_groups["skips_bins"][first:stop] = not is_dense
        position = (first, stop, start, offset, owners[first])
        storage = (
            entry_bits,
            row_words,
            n_features,
            0,
            0,
        )  # `make_rowwise_bins` sets the last two.
        feature_groups.append(position + storage)
        first = stop
    lane_groups["start"] = lane_group_starts
    return np.array(feature_groups, FEATURE_GROUP)


def _is_dense(n_features: int, n_sparse_entries: float) -> bool:
    """Whether skipping the most frequent bins would save less than it costs."""
    return n_sparse_entries + _SPARSE_OVERHEAD >= n_features


def _is_full(n_lane_groups: int, n_features: int, n_sparse_entries: float, new_size: int) -> bool:
    """Whether a feature group should refuse the lane group that would bring it to `new_size`."""
    needs_32_bits = new_size > _MAX_16_BIT_SIZE
    if _is_dense(n_features, n_sparse_entries):
        return needs_32_bits or n_lane_groups >= _MAX_DENSE_LANE_GROUPS
    if needs_32_bits and n_sparse_entries > _MAX_32_BIT_ENTRIES:
        return True
    return n_sparse_entries >= _MAX_SPARSE_ENTRIES


def _most_frequent_codes(bins: Bins) -> tuple[Integers, Floats]:
    """Each column's most frequent code, and its *density*: the fraction of rows with another."""
    columns = bins.columns
    if (columns["width"] == SPARSE).all():
        return columns["zero_code"], (columns["stop"] - columns["start"]) / bins.n_rows
    sample = np.arange(0, bins.n_rows, bins.n_rows // _SAMPLE_ROWS + 1, dtype=np.uint32)
    most_frequent, frequencies = np.empty((2, len(columns)), np.int64)
    counts = np.zeros(columns["n_codes"].max(), np.int64)
    _find_most_frequent(bins, sample, np.empty_like(sample), counts, most_frequent, frequencies)
    return most_frequent, 1 - frequencies / len(sample)


@kernel
def _find_most_frequent(
    bins: Bins,
    rows: Codes,
    codes: Codes,
    counts: Integers,
    most_frequent: Integers,
    frequencies: Integers,
) -> None:
    """Fill the last two arrays. `codes` and `counts`, which starts as zeros, are scratch space."""
    for feature in range(len(most_frequent)):
        gather_codes(bins, feature, rows, codes)
        for code in codes:
            counts[code] += 1
        frequencies[feature] = 0
        for code in codes:
            if counts[code] > frequencies[feature]:
                most_frequent[feature] = code
                frequencies[feature] = counts[code]
            counts[code] = 0
