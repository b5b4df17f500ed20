"""Draw a node's columns, and send each to the search that suits it."""

from typing import Any

import numpy as np

from committee.engine.binning.bins import SPARSE, Bins, gather_codes
from committee.engine.grow.depthwise.batch_search import line_bits, search_batch
from committee.engine.grow.depthwise.criteria import score_unsplit
from committee.engine.grow.depthwise.entries import gather_entries, note_positions
from committee.engine.grow.depthwise.histogram_search import search_histogram
from committee.engine.grow.depthwise.records import (
    BATCH_ROWS,
    FEW_ROWS,
    MOST_BATCH_ROWS,
    DepthwiseParameters,
    Room,
    Sample,
)
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.simd import LANES, broadcast, lane_indices, load, store

_ROWS_PER_PLANE = 200
_RANDOM_BATCH_ROWS = 400
_THIN = 8  # rows an entry, from which a sparse column is searched by its entries


@inline
def search_node(
    bins: Bins, sample: Sample, rules: DepthwiseParameters, room: Room, rows: Codes
) -> None:
    """Try `n_tried` columns drawn at random, and more if none of them can be split."""
    node, n_features = room.node[0], len(sample.features)
    score_unsplit(node, room.planes)
    # Whichever column parts two rows is as good as any other.
    # Where cuts are random, a weight must still act as that many copies of its row would.
    is_pair = len(rows) == 2 and (node.weight == 2 or not rules.random_cuts)
    n_tried = 1 if is_pair else rules.n_tried
    # In a forest's small nodes a set would mostly fit by chance: there, codes serve as numbers.
    is_small = len(rows) <= min(BATCH_ROWS, len(sample.rows) >> 4) and rules.max_bins
    with_sets = node.has_categories != 0 and not is_small
    by_row = len(sample.by_row) and not with_sets and (len(rows) <= BATCH_ROWS or rules.random_cuts)
    if len(room.positions):
        note_positions(rows, room.positions)
    tried, n_lanes, chance = 0, 0, node.key
    while tried < n_features and (tried < n_tried or not _has_split(node)):
        if by_row:
            n_lanes = _gather_block(sample, room, rows, tried)
            tried += n_lanes
        else:
            chance = chance * 6364136223846793005 + 1442695040888963407
            feature = _draw(sample.features, tried, chance)
            n_lanes += _take_column(bins, sample, rules, room, rows, feature, with_sets, n_lanes)
            tried += 1
        if n_lanes == LANES or (n_lanes and (by_row or tried >= n_tried)):
            search_batch(bins, room, rules, n_lanes)
            n_lanes = 0


@inline
def _has_split(node: Any) -> bool:
    """A set that does not repay its penalty is a last resort."""
    return node.merit > (node.unsplit + node.offset if node.n_listed else -np.inf)


@inline
def _draw(features: np.ndarray, n_drawn: int, chance: int) -> int:
    """One step of a shuffle."""
    pick = unsigned(n_drawn + ((chance >> 32 & 0xFFFFFFFF) * (len(features) - n_drawn) >> 32))
    feature = features[pick]
    features[unsigned(n_drawn)], features[pick] = feature, features[unsigned(n_drawn)]
    return feature


@inline
def _take_column(
    bins: Bins,
    sample: Sample,
    rules: DepthwiseParameters,
    room: Room,
    rows: Codes,
    feature: int,
    with_sets: bool,
    lane: int,
) -> bool:
    """Search a column by itself, or else put it in a lane of the batch and return True."""
    node, column = room.node[0], bins.columns[unsigned(feature)]
    if node.constant >> min(feature, 63) & 1:
        return False
    sign = float(load_item(sample.monotone, feature)) if node.constrained else 0.0
    as_sets = with_sets and column.categorical != 0 and column.n_codes > 3  # Two make a cut.
    thin = column.width == SPARSE and _THIN * (column.stop - column.start) <= bins.n_rows
    thin &= not as_sets
    if thin or as_sets or not _suits_batch(len(rows), column.n_codes, node.n_planes, rules):
        n_entries = gather_entries(bins, feature, rows, room) if thin else len(rows)
        if not thin:
            gather_codes(bins, feature, rows, room.codes)
        if n_entries:
            search_histogram(bins, room, rules, feature, as_sets, sign, n_entries)
        return False
    gather_codes(bins, feature, rows, room.keys, lane, LANES)
    room.batch[unsigned(lane)], room.signs[unsigned(lane)] = feature, sign
    return True


@inline
def _suits_batch(n_rows: int, n_codes: int, n_planes: int, rules: DepthwiseParameters) -> bool:
    """Alone, a column pays for each plane's loops; in a batch, for the tallest column's bins."""
    if rules.random_cuts or n_rows <= FEW_ROWS:
        return n_rows <= _RANDOM_BATCH_ROWS
    if n_codes <= 1 << line_bits(n_rows, rules.max_bins):
        return n_rows <= min(max(BATCH_ROWS, _ROWS_PER_PLANE * n_planes), MOST_BATCH_ROWS)
    return n_rows <= BATCH_ROWS and rules.max_bins > 0


@inline
def _gather_block(sample: Sample, room: Room, rows: Codes, n_taken: int) -> int:
    """Fill the batch with the next eight neighbouring columns, starting from a random block."""
    node, width = room.node[0], sample.by_row.shape[1]
    first = ((node.key >> 8 & 0xFFFFFFFF) * (width // LANES) >> 32) * LANES + (
        n_taken + LANES - 1 & -LANES
    )
    first -= width * (first >= width)
    for index in range(len(rows)):
        store(room.keys, index * LANES, load(sample.by_row, rows[index] * width + first))
    store(room.batch, 0, lane_indices() + first)
    store(room.signs, 0, broadcast(0.0))
    return min(LANES, len(sample.features) - first)
