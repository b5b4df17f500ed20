"""One round of boosting, as every thread runs it. The package's docstring lists the steps."""

import numpy as np

from committee.engine.binning.bins import count_below
from committee.engine.grow.heap import heap_pop, heap_push
from committee.engine.grow.leafwise.find_splits import (
    HISTOGRAM_ONLY,
    SEARCH,
    all_gather,
    find_best_splits,
)
from committee.engine.grow.leafwise.leaves import finalise_leaf, make_children, write_split
from committee.engine.grow.leafwise.objective import (
    SUM_ABSOLUTE_GRADIENT,
    SUM_HESSIAN,
    SUM_LOSS,
    SUM_SQUARED_GRADIENT,
    Objective,
    compute_gradients,
    compute_log_sum_exp,
)
from committee.engine.grow.leafwise.state import (
    FIRST_TREE,
    LEFT,
    NO_SLOT,
    PARENT,
    ROOT,
    ROUND_KEY,
    LeafwiseInputs,
    LeafwiseParameters,
    LeafwiseTeam,
    LeafwiseTreeBuffer,
    LeafwiseWorker,
    LeafwiseWorkspace,
)
from committee.engine.histogram.build import SUM_BITS, scale_for, sum_pairs
from committee.engine.runtime.arrays import Floats, Integers, Record
from committee.engine.runtime.barrier import Barrier, notify_workers, wait, wait_for_task
from committee.engine.runtime.intrinsics import bit_length
from committee.engine.runtime.jit import device_function, inline, kernel
from committee.engine.runtime.partition import partition
from committee.engine.runtime.random import mix_key, uniform
from committee.engine.runtime.row_blocks import sum_blocks
from committee.engine.runtime.simd import from_bits, load_pairs, maximum, store_pairs
from committee.engine.runtime.simd_math import to_integers
from committee.engine.runtime.vector_type import LANES

_HESSIAN_COUNT_BITS = 62  # A sum of hessians and its count together fit in so many bits.


@kernel
def boosting_kernel(
    inputs: LeafwiseInputs,
    objective: Objective,
    buffer: LeafwiseTreeBuffer,
    all_threads: Barrier,
    worker: LeafwiseWorker,
) -> None:
    """Grow a tree for each output.

    The leader returns to Python after one round. The other threads stay here for as long as it
    keeps starting rounds.
    """
    team, workspace, _ = worker
    thread = workspace.thread[0]
    scale = workspace.scale[0]
    is_leader = thread.number == 0
    if is_leader:
        notify_workers(all_threads)
    while is_leader or wait_for_task(all_threads, workspace.n_rounds_seen):
        if len(objective.log_sum_exp):
            compute_log_sum_exp(objective, thread.softmax_start, thread.softmax_stop)
            wait(all_threads, thread.n_threads)
        for output in range(thread.team, len(objective.raw), thread.n_teams):
            thread.tree = buffer.next_round[FIRST_TREE] + output
            compute_gradients(
                objective, output, thread.start, thread.stop, team.pairs, team.block_sums
            )
            wait(team.barrier, thread.team_size)
            _choose_scale(inputs.parameters, objective.n_rows, team.block_sums, scale)
            _quantise(team.pairs, thread.start, thread.stop, scale)
            _grow_tree(inputs, worker, buffer, output, objective.raw[output])
            if thread.rank == 0:
                buffer.losses[thread.tree] = sum_blocks(team.block_sums, SUM_LOSS)
                buffer.sizes[thread.tree, 0] = thread.n_splits
                buffer.sizes[thread.tree, 1] = thread.n_set_words
            wait(team.barrier, thread.team_size)
        if thread.n_teams > 1:
            wait(all_threads, thread.n_threads)
        if is_leader:
            return


@device_function
def _choose_scale(
    parameters: LeafwiseParameters, n_rows: int, block_sums: Floats, scale: Record
) -> None:
    """Choose the factors by the sums of magnitudes, so that no subset's sum can overflow."""
    scale.count_bits = bit_length(n_rows)
    sum_hessian = sum_blocks(block_sums, SUM_HESSIAN)
    hessian_bits = min(SUM_BITS, _HESSIAN_COUNT_BITS - scale.count_bits)
    scale.gradient_factor = scale_for(sum_blocks(block_sums, SUM_ABSOLUTE_GRADIENT), SUM_BITS)
    scale.hessian_factor = scale_for(sum_hessian, hessian_bits)
    scale.l2 = parameters.l2 * scale.hessian_factor
    scale.min_hessian = parameters.min_leaf_hessian * scale.hessian_factor
    scale.mean_hessian = sum_hessian * scale.hessian_factor / n_rows
    gain_factor = scale.gradient_factor / scale.hessian_factor * scale.gradient_factor
    scale.min_gain = parameters.min_gain * gain_factor if parameters.min_gain else 0.0
    chance_gain = sum_blocks(block_sums, SUM_SQUARED_GRADIENT) / sum_hessian * gain_factor
    scale.chance_gain = chance_gain if chance_gain < np.inf else 0.0


@device_function
def _quantise(pairs: Integers, start: int, stop: int, scale: Record) -> None:
    """Turn the floats that `compute_gradients` left into the pairs that `state` describes."""
    gradient_factor = -scale.gradient_factor  # A pair holds the negative gradient.
    hessian_factor = scale.hessian_factor
    count_bits = scale.count_bits
    for row in range(start, stop, LANES):
        gradient_bits, hessian_bits = load_pairs(pairs, 2 * row)
        gradient = to_integers(from_bits(gradient_bits) * gradient_factor)
        hessian = maximum(to_integers(from_bits(hessian_bits) * hessian_factor), 1)
        store_pairs(pairs, 2 * row, gradient, (hessian << count_bits) | 1)


@inline
def _grow_tree(
    inputs: LeafwiseInputs,
    worker: LeafwiseWorker,
    buffer: LeafwiseTreeBuffer,
    output: int,
    raw: Floats,
) -> None:
    """Grow one tree, always splitting the leaf with the greatest gain, and add it to `raw`."""
    parameters = inputs.parameters
    workspace = worker.workspace
    thread = workspace.thread[0]
    key = buffer.next_round[ROUND_KEY]
    _sample_rows(inputs.bins.n_rows, key, parameters.subsample, workspace)
    _make_root(mix_key(~key, output), worker.team, workspace)
    new_leaves = workspace.nodes[ROOT : ROOT + 1]
    while True:
        find_best_splits(inputs, worker, new_leaves, SEARCH)
        for leaf in new_leaves:
            if leaf.priority > 0:
                workspace.heap[thread.heap_size] = leaf
                heap_push(workspace.heap, thread.heap_size)
                thread.heap_size += 1
            else:
                finalise_leaf(leaf, parameters, workspace, buffer, raw)
        if thread.heap_size == 0 or thread.n_splits + 1 == parameters.max_leaves:
            break
        _split_best_leaf(inputs, worker, buffer)
        new_leaves = workspace.nodes[LEFT:]
    for leaf in workspace.heap[: thread.heap_size]:
        finalise_leaf(leaf, parameters, workspace, buffer, raw)


@device_function
def _sample_rows(n_rows: int, key: int, subsample: float, workspace: LeafwiseWorkspace) -> None:
    """Give the root this thread's rows: first those that are sampled, and then the others."""
    thread = workspace.thread[0]
    first = thread.start if thread.by_rows else 0
    count = thread.stop - thread.start if thread.by_rows else n_rows
    rows = workspace.rows[:count]
    for index in range(count):
        rows[index] = first + index
    n_sampled = count
    if subsample < 1:
        is_left_out = workspace.codes
        for index in range(count):
            is_left_out[index] = uniform(key, first + index) >= subsample
        n_sampled = partition(rows, is_left_out, workspace.spill)
    root = workspace.nodes[ROOT]
    root.start = 0
    root.stop = root.unsampled_start = n_sampled
    root.unsampled_stop = count


@device_function
def _make_root(key: int, team: LeafwiseTeam, workspace: LeafwiseWorkspace) -> None:
    """Start an empty tree, and add up the pairs of the sampled rows."""
    thread = workspace.thread[0]
    thread.n_splits = thread.n_leaves = thread.n_set_words = thread.heap_size = 0
    thread.n_free_slots = len(workspace.free_slots)
    for index in range(thread.n_free_slots):
        workspace.free_slots[index] = thread.n_free_slots - 1 - index

    root = workspace.nodes[ROOT]
    root.depth = root.node = 0
    root.key = key
    root.slot = NO_SLOT
    root.priority = 0.0
    root.lower_bound = -np.inf
    root.upper_bound = np.inf

    rows = workspace.rows[: root.stop]
    own_rows = rows[count_below(rows, thread.start) : count_below(rows, thread.stop)]
    root.sum_negative_gradient, root.hessian_and_count = sum_pairs(own_rows, team.pairs)
    roots = team.mailboxes[all_gather(team, workspace, workspace.nodes[ROOT : ROOT + 1])]
    root.sum_negative_gradient = root.hessian_and_count = 0
    for rank in range(thread.team_size):
        root.sum_negative_gradient += roots[rank, 0].sum_negative_gradient
        root.hessian_and_count += roots[rank, 0].hessian_and_count


@inline
def _split_best_leaf(
    inputs: LeafwiseInputs, worker: LeafwiseWorker, buffer: LeafwiseTreeBuffer
) -> None:
    """Split the leaf at the top of the heap, which leaves its children in `workspace.nodes`."""
    bins, layout, _, parameters = inputs
    team, workspace, scratch = worker
    thread = workspace.thread[0]
    thread.heap_size -= 1
    heap_pop(workspace.heap, thread.heap_size)
    workspace.nodes[PARENT] = workspace.heap[thread.heap_size]
    parent = workspace.nodes[PARENT]
    if parent.slot == NO_SLOT:  # The pool was full, so its histogram was evicted.
        find_best_splits(inputs, worker, workspace.nodes[:LEFT], HISTOGRAM_ONLY)
    write_split(bins, layout, team.histograms[parent.slot], parameters, workspace, scratch, buffer)
    signs = scratch.monotonic_signs
    make_children(bins, workspace, signs[parent.lane_group, parent.lane] if len(signs) else 0.0)
    if layout.lane_groups[parent.lane_group].categorical:
        # Other threads may still be ranking the categories, from the parent's histogram.
        wait(team.barrier, thread.team_size)
