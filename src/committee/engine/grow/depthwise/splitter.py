"""Draw a node's features, and pass each to the search that suits it."""

import numpy as np

from committee.engine.binning.bins import SPARSE, Bins, gather_codes
from committee.engine.grow.depthwise.batch_search import batch_bin_bits, search_batch
from committee.engine.grow.depthwise.criterion import score_unsplit
from committee.engine.grow.depthwise.histogram_search import search_histogram
from committee.engine.grow.depthwise.records import (
    MAX_BATCH_SAMPLES,
    MAX_PAIRWISE_SAMPLES,
    N_TRACKED_FEATURES,
    SMALL_NODE_SAMPLES,
    DepthwiseParameters,
    DepthwiseTrainingSet,
    DepthwiseWorkspace,
)
from committee.engine.grow.depthwise.sparse_entries import gather_entries, write_row_positions
from committee.engine.runtime.arrays import Codes, Integers, Record
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.simd import broadcast, lane_indices, load, store
from committee.engine.runtime.vector_type import LANES

_BATCH_SAMPLES_PER_STATISTIC = 200
_MAX_RANDOM_BATCH_SAMPLES = 400
_MIN_ROWS_PER_ENTRY = 8  # A column that is at least so sparse is searched by its entries.
_SMALL_NODE_SHIFT = 4  # A node that forgoes category sets has at most 1/16 of the tree's samples.
_BINARY_FEATURE_CODES = 3  # Two categories and the missing value, which a threshold can separate.

# Features are drawn with Knuth's 64-bit linear congruential generator.
_LCG_MULTIPLIER = 6364136223846793005
_LCG_INCREMENT = 1442695040888963407
_LOW_32_BITS = 0xFFFFFFFF


@inline
def find_best_split(
    bins: Bins,
    training: DepthwiseTrainingSet,
    parameters: DepthwiseParameters,
    workspace: DepthwiseWorkspace,
    samples: Codes,
) -> None:
    """Give the node the best split of `max_features` random features, or more if none splits."""
    node = workspace.node[0]
    n_samples = len(samples)
    n_features = len(training.features)
    score_unsplit(node, workspace.statistics)
    # Any feature that separates two samples is as good as another. But with random thresholds,
    # a weight must still act as that many copies of its sample would.
    is_pair = n_samples == 2 and (node.weight == 2 or not parameters.has_random_thresholds)
    max_features = 1 if is_pair else parameters.max_features
    # In a forest's small nodes a category set would mostly fit noise, so codes serve as numbers.
    small_size = min(SMALL_NODE_SAMPLES, len(training.samples) >> _SMALL_NODE_SHIFT)
    is_small = n_samples <= small_size and parameters.max_bins
    allows_sets = node.has_categories != 0 and not is_small
    is_row_major = (
        len(training.row_major_codes)
        and not allows_sets
        and (n_samples <= SMALL_NODE_SAMPLES or parameters.has_random_thresholds)
    )
    if len(workspace.row_positions):
        write_row_positions(samples, workspace.row_positions)

    n_drawn = 0
    n_lanes = 0
    random_bits = node.key
    while n_drawn < n_features and (n_drawn < max_features or not _has_useful_split(node)):
        if is_row_major:
            n_lanes = _gather_adjacent_features(training, workspace, samples, n_drawn)
            n_drawn += n_lanes
        else:
            random_bits = random_bits * _LCG_MULTIPLIER + _LCG_INCREMENT
            feature = _draw_feature(training.features, n_drawn, random_bits)
            n_lanes += _search_or_batch(
                bins, training, parameters, workspace, samples, feature, allows_sets, n_lanes
            )
            n_drawn += 1
        if n_lanes == LANES or (n_lanes and (is_row_major or n_drawn >= max_features)):
            search_batch(bins, workspace, parameters, n_lanes)
            n_lanes = 0


@inline
def _has_useful_split(node: Record) -> bool:
    """Whether the search may stop. A set that does not repay its penalty is a last resort."""
    to_beat = node.unsplit_score + node.score_offset if node.n_set_categories else -np.inf
    return node.penalised_score > to_beat


@inline
def _draw_feature(features: Integers, n_drawn: int, random_bits: int) -> int:
    """Take one step of a Fisher-Yates shuffle, and return the feature that it draws."""
    high_bits = (random_bits >> 32) & _LOW_32_BITS
    pick = unsigned(n_drawn + ((high_bits * (len(features) - n_drawn)) >> 32))
    feature = features[pick]
    features[pick] = features[unsigned(n_drawn)]
    features[unsigned(n_drawn)] = feature
    return feature


@inline
def _search_or_batch(
    bins: Bins,
    training: DepthwiseTrainingSet,
    parameters: DepthwiseParameters,
    workspace: DepthwiseWorkspace,
    samples: Codes,
    feature: int,
    allows_sets: bool,
    lane: int,
) -> bool:
    """Search a feature by itself, or else put it in a lane of the batch and return True."""
    node = workspace.node[0]
    column = bins.columns[unsigned(feature)]
    # Features that are not tracked all read the next bit, which is never set.
    if (node.constant_features >> min(feature, N_TRACKED_FEATURES)) & 1:
        return False
    constraint = float(load_item(training.monotonic_cst, feature)) if node.is_constrained else 0.0
    as_sets = allows_sets and column.categorical != 0 and column.n_codes > _BINARY_FEATURE_CODES
    by_entries = (
        column.width == SPARSE and _MIN_ROWS_PER_ENTRY * (column.stop - column.start) <= bins.n_rows
    )
    by_entries &= not as_sets
    if (
        by_entries
        or as_sets
        or not _suits_batch(len(samples), column.n_codes, node.n_statistics, parameters)
    ):
        if by_entries:
            n_entries = gather_entries(bins, feature, samples, workspace)
        else:
            n_entries = len(samples)
            gather_codes(bins, feature, samples, workspace.codes)
        if n_entries:
            search_histogram(bins, workspace, parameters, feature, as_sets, constraint, n_entries)
        return False
    gather_codes(bins, feature, samples, workspace.batch_codes, lane, LANES)
    workspace.batch_features[unsigned(lane)] = feature
    workspace.batch_constraints[unsigned(lane)] = constraint
    return True


@inline
def _suits_batch(
    n_samples: int, n_codes: int, n_statistics: int, parameters: DepthwiseParameters
) -> bool:
    """Whether a feature is searched faster in a batch, and as finely as the parameters ask.

    Alone, it pays for the loops of each statistic. In a batch, it pays for as many bins as any
    feature there has.
    """
    if parameters.has_random_thresholds or n_samples <= MAX_PAIRWISE_SAMPLES:
        return n_samples <= _MAX_RANDOM_BATCH_SAMPLES
    if n_codes <= 1 << batch_bin_bits(n_samples, parameters.max_bins):
        break_even = max(SMALL_NODE_SAMPLES, _BATCH_SAMPLES_PER_STATISTIC * n_statistics)
        return n_samples <= min(break_even, MAX_BATCH_SAMPLES)
    return n_samples <= SMALL_NODE_SAMPLES and parameters.max_bins > 0


@inline
def _gather_adjacent_features(
    training: DepthwiseTrainingSet, workspace: DepthwiseWorkspace, samples: Codes, n_drawn: int
) -> int:
    """Fill the batch with the next block of eight features, and return how many are not padding.

    Each node starts from a random block and wraps around.
    """
    codes = training.row_major_codes
    width = codes.shape[1]
    random_bits = (workspace.node[0].key >> 8) & _LOW_32_BITS
    first_block = (random_bits * (width // LANES)) >> 32
    n_passed = (n_drawn + LANES - 1) & -LANES  # This rounds up to whole blocks.
    first_feature = first_block * LANES + n_passed
    if first_feature >= width:
        first_feature -= width
    for index in range(len(samples)):
        block = load(codes, samples[index] * width + first_feature)
        store(workspace.batch_codes, index * LANES, block)
    store(workspace.batch_features, 0, lane_indices() + first_feature)
    store(workspace.batch_constraints, 0, broadcast(0.0))
    return min(LANES, len(training.features) - first_feature)
