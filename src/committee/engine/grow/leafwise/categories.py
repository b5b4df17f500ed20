"""Order a leaf's categories by their gradients, so that they can be cut like numbers."""

from typing import Any

from committee.engine.grow.leafwise.records import LeafwiseParameters, Lens, rows_in
from committee.engine.histogram.build import clear
from committee.engine.histogram.category_order import rank_categories
from committee.engine.histogram.layout import BIN_STRIDE
from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.jit import device_function, signed, unsigned
from committee.engine.runtime.simd import (
    LANES,
    broadcast,
    extract_lane,
    load_pair,
    load_pairs,
    store,
)

# Ordering categories by their gradient finds gain in pure noise, this much for each.
_CHANCE_GAIN = 0.5


@device_function
def rank_lane(
    cells: Integers, height: int, lane: int, rules: LeafwiseParameters, scale: Any, lens: Lens
) -> tuple[int, int]:
    """Rank a column's categories that are not rare. Returns their number and the highest rank."""
    smoothing, n_levels = scale.mean_hessian * rules.min_level_rows, unsigned(0)
    for code in range(1, height):
        pair = load_pair(cells, code * BIN_STRIDE + 2 * lane)
        hessian = (extract_lane(pair, 1) >> scale.count_bits) + smoothing
        lens.level_keys[n_levels], lens.level_codes[n_levels] = (
            extract_lane(pair, 0) / hessian,
            code,
        )
        n_levels += unsigned(rows_in(extract_lane(pair, 1), scale) >= rules.min_level_rows)
    count = signed(n_levels)
    return count, rank_categories(lens.level_keys, count, lens.level_ranks)


@device_function
def rank_group(
    cells: Integers, height: int, features: Any, rules: LeafwiseParameters, scale: Any, lens: Lens
) -> int:
    """Move categories to the lines of their ranks, and rare ones to the missing values' line."""
    ranked, n_lines = lens.ranked, 1
    all_gradient, all_packed = broadcast(0), broadcast(0)
    for code in range(height):
        gradient, packed = load_pairs(cells, code * BIN_STRIDE)
        all_gradient, all_packed = all_gradient + gradient, all_packed + packed
    clear(ranked, 0, BIN_STRIDE)
    for lane in range(LANES):
        if features[lane] < 0:
            break
        n_levels, last = rank_lane(cells, height, lane, rules, scale, lens)
        clear(ranked, n_lines * BIN_STRIDE, (last + 1) * BIN_STRIDE)
        n_lines = max(n_lines, last + 1)
        ranked[2 * lane] = extract_lane(all_gradient, lane)
        ranked[2 * lane + 1] = extract_lane(all_packed, lane)
        rest = load_pair(ranked, 2 * lane)
        for level in range(n_levels):
            pair = load_pair(cells, lens.level_codes[level] * BIN_STRIDE + 2 * lane)
            place = lens.level_ranks[level] * BIN_STRIDE + 2 * lane
            store(ranked, place, load_pair(ranked, place) + pair)
            rest -= pair
        store(ranked, 2 * lane, rest)
        lens.lanes[LANES + lane] = _CHANCE_GAIN * max(n_levels - 2, 0) * scale.noise
    return n_lines
