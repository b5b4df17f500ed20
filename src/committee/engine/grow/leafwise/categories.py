"""Order a leaf's categories by gradient over hessian, so that they can be split like numbers."""

from committee.engine.grow.leafwise.state import (
    LeafwiseParameters,
    LeafwiseSearchScratch,
    count_rows,
)
from committee.engine.histogram.build import clear
from committee.engine.histogram.category_order import rank_categories
from committee.engine.histogram.layout import BIN_STRIDE
from committee.engine.runtime.arrays import Integers, Record
from committee.engine.runtime.jit import device_function, signed, unsigned
from committee.engine.runtime.simd import broadcast, extract_lane, load_pair, load_pairs, store
from committee.engine.runtime.vector_type import LANES

# Ordering categories by their gradients finds gain even in pure noise. So each category after the
# second is charged this multiple of `scale.chance_gain`.
_PENALTY_PER_CATEGORY = 0.5


@device_function
def rank_lane(
    cells: Integers,
    n_bins: int,
    lane: int,
    parameters: LeafwiseParameters,
    scale: Record,
    scratch: LeafwiseSearchScratch,
) -> tuple[int, int]:
    """Rank one feature's categories, except the rare ones, into `scratch`.

    Returns the number of ranked categories, and the highest rank.
    """
    smoothing = scale.mean_hessian * parameters.min_category_rows
    n_common = unsigned(0)
    for code in range(1, n_bins):
        pair = load_pair(cells, code * BIN_STRIDE + 2 * lane)
        hessian_and_count = extract_lane(pair, 1)
        hessian = (hessian_and_count >> scale.count_bits) + smoothing
        # A rare category is written too, and then overwritten, which saves a branch.
        scratch.category_keys[n_common] = extract_lane(pair, 0) / hessian
        scratch.category_codes[n_common] = code
        n_common += unsigned(count_rows(hessian_and_count, scale) >= parameters.min_category_rows)
    count = signed(n_common)
    return count, rank_categories(scratch.category_keys, count, scratch.category_ranks)


@device_function
def rank_lane_group(
    cells: Integers,
    n_bins: int,
    features: Integers,
    parameters: LeafwiseParameters,
    scale: Record,
    scratch: LeafwiseSearchScratch,
) -> int:
    """Fill `scratch.ranked_cells` with a bin for each rank, and return the number of bins.

    Rare categories join the missing values in bin 0. Each lane's penalty goes to `scratch.lanes`.
    """
    sum_negative_gradient = broadcast(0)
    hessian_and_count = broadcast(0)
    for code in range(n_bins):
        bin_gradient, bin_hessian_count = load_pairs(cells, code * BIN_STRIDE)
        sum_negative_gradient += bin_gradient
        hessian_and_count += bin_hessian_count

    ranked = scratch.ranked_cells
    clear(ranked, 0, BIN_STRIDE)
    n_ranked_bins = 1
    for lane in range(LANES):
        if features[lane] < 0:
            break
        n_categories, max_rank = rank_lane(cells, n_bins, lane, parameters, scale, scratch)
        clear(ranked, n_ranked_bins * BIN_STRIDE, (max_rank + 1) * BIN_STRIDE)
        n_ranked_bins = max(n_ranked_bins, max_rank + 1)
        # Bin 0 gets what remains of the total after the ranked categories are taken out.
        ranked[2 * lane] = extract_lane(sum_negative_gradient, lane)
        ranked[2 * lane + 1] = extract_lane(hessian_and_count, lane)
        remainder = load_pair(ranked, 2 * lane)
        for index in range(n_categories):
            pair = load_pair(cells, scratch.category_codes[index] * BIN_STRIDE + 2 * lane)
            cell = scratch.category_ranks[index] * BIN_STRIDE + 2 * lane
            store(ranked, cell, load_pair(ranked, cell) + pair)
            remainder -= pair
        store(ranked, 2 * lane, remainder)
        penalty = _PENALTY_PER_CATEGORY * max(n_categories - 2, 0) * scale.chance_gain
        scratch.lanes[LANES + lane] = penalty
    return n_ranked_bins
