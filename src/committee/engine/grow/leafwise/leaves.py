"""Split a leaf or finalise it, and manage the pool of the leaves' histograms."""

from committee.engine.binning.bins import Bins, count_below, gather_codes
from committee.engine.grow.leafwise.categories import rank_lane
from committee.engine.grow.leafwise.search import bounded_value
from committee.engine.grow.leafwise.state import (
    BEYOND_LAST_BIN,
    LEFT,
    NO_SLOT,
    PARENT,
    RIGHT,
    LeafwiseParameters,
    LeafwiseSearchScratch,
    LeafwiseTreeBuffer,
    LeafwiseWorkspace,
    count_rows,
)
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.runtime.arrays import Codes, Floats, Integers, Record
from committee.engine.runtime.intrinsics import atomic_add
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.partition import partition, partition_by_code
from committee.engine.runtime.random import mix_key
from committee.engine.tree.category_sets import write_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, link_child

_SLOTS_PER_EVICTION = 8  # A full pool gives up one histogram in so many.


@device_function
def write_split(
    bins: Bins,
    layout: HistogramLayout,
    histogram: Integers,
    parameters: LeafwiseParameters,
    workspace: LeafwiseWorkspace,
    scratch: LeafwiseSearchScratch,
    buffer: LeafwiseTreeBuffer,
) -> None:
    """Add the split of `nodes[PARENT]` to the tree, and set `workspace.goes_right` for each bin."""
    thread = workspace.thread[0]
    scale = workspace.scale[0]
    parent = workspace.nodes[PARENT]
    column = bins.columns[parent.feature]
    edges = bins.edges[column.first_edge :]
    test = parent.feature << FLAG_BITS | parent.missing_right

    # Bin 0 holds the missing values. Rare categories, which get no rank, go with them.
    goes_right = workspace.goes_right
    for code in range(column.n_codes):
        goes_right[code] = (
            parent.missing_right if column.categorical else code > parent.threshold_bin
        )
    goes_right[0] = parent.missing_right

    if column.categorical:
        group = layout.lane_groups[parent.lane_group]
        n_categories, _ = rank_lane(
            histogram[group.start :], group.n_bins, parent.lane, parameters, scale, scratch
        )
        # The split's set lists the categories that do not go with the missing values. They replace
        # the bin codes in the same array.
        categories = scratch.category_codes
        n_in_set = 0
        for index in range(n_categories):
            code = categories[index]
            goes_right[code] = scratch.category_ranks[index] > parent.threshold_bin
            categories[n_in_set] = edges[code - 1]
            n_in_set += goes_right[code] != parent.missing_right
        test |= IS_SET
        threshold = float(thread.n_set_words)
        if thread.rank == 0:
            sets = buffer.sets[thread.tree]
            thread.n_set_words = write_set(sets, thread.n_set_words, categories[:n_in_set])
    else:
        threshold = edges[min(parent.threshold_bin, column.n_codes - 1) - 1]

    if thread.rank == 0:
        split = buffer.splits[thread.tree, thread.n_splits]
        split.test = test
        split.threshold = threshold
        n_left = count_rows(parent.left_hessian_and_count, scale)
        split.left_share = n_left / count_rows(parent.hessian_and_count, scale)
        buffer.gains[thread.tree, thread.n_splits] = (
            parent.priority * scale.hessian_factor / scale.gradient_factor / scale.gradient_factor
        )
        link_child(buffer.splits[thread.tree], parent.node, thread.n_splits)


@device_function
def make_children(bins: Bins, workspace: LeafwiseWorkspace, monotonic_sign: float) -> None:
    """Divide the rows and sums of `nodes[PARENT]` between `nodes[LEFT]` and `nodes[RIGHT]`."""
    thread = workspace.thread[0]
    nodes = workspace.nodes
    for side in range(2):
        nodes[LEFT + side] = nodes[PARENT]
        child = nodes[LEFT + side]
        child.depth += 1
        child.node = 2 * thread.n_splits + 1 + side
        child.key = mix_key(child.key, side)
        child.slot = NO_SLOT
        child.priority = 0.0
    thread.n_splits += 1

    parent = nodes[PARENT]
    left = nodes[LEFT]
    right = nodes[RIGHT]
    left.sum_negative_gradient = parent.left_sum_negative_gradient
    left.hessian_and_count = parent.left_hessian_and_count
    right.sum_negative_gradient = parent.sum_negative_gradient - left.sum_negative_gradient
    right.hessian_and_count = parent.hessian_and_count - left.hessian_and_count

    sampled = workspace.rows[parent.start : parent.stop]
    n_left = _partition_rows(bins, parent.feature, sampled, workspace)
    left.stop = right.start = parent.start + n_left
    unsampled = workspace.rows[parent.unsampled_start : parent.unsampled_stop]
    n_left = _partition_rows(bins, parent.feature, unsampled, workspace)
    left.unsampled_stop = right.unsampled_start = parent.unsampled_start + n_left

    # Missing values have no place in the order, so setting them apart bounds neither side.
    if monotonic_sign and parent.threshold_bin != BEYOND_LAST_BIN:
        # No value below one child may cross the middle between the two children's values.
        scale = workspace.scale[0]
        middle = (
            bounded_value(parent, left.sum_negative_gradient, left.hessian_and_count, scale) / 2
        )
        middle += (
            bounded_value(parent, right.sum_negative_gradient, right.hessian_and_count, scale) / 2
        )
        if monotonic_sign > 0:
            left.upper_bound = right.lower_bound = middle
        else:
            left.lower_bound = right.upper_bound = middle


@device_function
def _partition_rows(bins: Bins, feature: int, rows: Codes, workspace: LeafwiseWorkspace) -> int:
    """Move the rows that go left to the front, in order, and return their number."""
    column = bins.columns[feature]
    goes_right = workspace.goes_right
    if column.width == 1:
        return partition_by_code(rows, bins.codes8[column.start :], goes_right, workspace.spill)
    codes = workspace.codes[: len(rows)]
    gather_codes(bins, feature, rows, codes)
    for index in range(len(codes)):
        codes[index] = goes_right[codes[index]]
    return partition(rows, codes, workspace.spill)


@device_function
def finalise_leaf(
    leaf: Record,
    parameters: LeafwiseParameters,
    workspace: LeafwiseWorkspace,
    buffer: LeafwiseTreeBuffer,
    raw: Floats,
) -> None:
    """Give a leaf its value, and add that to the raw scores of this thread's rows in it.

    With `refits_leaves` the scores are left alone, and each row's leaf is recorded for Python.
    """
    thread = workspace.thread[0]
    scale = workspace.scale[0]
    number = thread.n_leaves
    thread.n_leaves += 1
    value = 0.0  # This stays for the root of a round that sampled no row.
    if leaf.hessian_and_count:
        value = bounded_value(leaf, leaf.sum_negative_gradient, leaf.hessian_and_count, scale)
        value *= scale.hessian_factor / scale.gradient_factor
    limit = parameters.max_delta_step
    value = parameters.learning_rate * min(max(value, -limit), limit)
    if thread.rank == 0:
        buffer.values[thread.tree, number] = value
        link_child(buffer.splits[thread.tree], leaf.node, ~number)
    for start, stop, row_leaf in (
        (leaf.start, leaf.stop, number),
        (leaf.unsampled_start, leaf.unsampled_stop, ~number),
    ):
        rows = workspace.rows[start:stop]
        own_rows = rows[count_below(rows, thread.start) : count_below(rows, thread.stop)]
        if parameters.refits_leaves:
            for row in own_rows:
                buffer.row_leaves[row] = row_leaf
        else:
            for row in own_rows:
                raw[row] += value
        if len(buffer.row_weights) and row_leaf == number:
            weight = 0
            for row in own_rows:
                weight += buffer.row_weights[row]
            atomic_add(buffer.leaf_weights[thread.tree], number, weight)
    _release_slot(leaf, workspace)


@inline
def _release_slot(leaf: Record, workspace: LeafwiseWorkspace) -> None:
    """Return a leaf's histogram to the pool."""
    thread = workspace.thread[0]
    if leaf.slot != NO_SLOT:
        workspace.free_slots[thread.n_free_slots] = leaf.slot
        thread.n_free_slots += 1
        leaf.slot = NO_SLOT


@device_function
def acquire_slot(workspace: LeafwiseWorkspace) -> int:
    """A free slot in the pool of histograms.

    If there is none, it evicts leaves from the end of the heap, which are unlikely to be split
    soon. It evicts many at once, since a search of the heap for each would take quadratic time.
    """
    thread = workspace.thread[0]
    if thread.n_free_slots == 0:
        n_wanted = 1 + len(workspace.free_slots) // _SLOTS_PER_EVICTION
        position = thread.heap_size
        while thread.n_free_slots < n_wanted:
            position -= 1
            _release_slot(workspace.heap[position], workspace)
    thread.n_free_slots -= 1
    return workspace.free_slots[thread.n_free_slots]
