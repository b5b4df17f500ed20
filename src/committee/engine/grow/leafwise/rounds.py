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
    estimate_dispersion,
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
from committee.engine.runtime.arrays import Floats, Integers, Record, Records
from committee.engine.runtime.barrier import (
    Barrier,
    notify_workers,
    should_suspend,
    wait,
    wait_for_task,
)
from committee.engine.runtime.intrinsics import bit_length
from committee.engine.runtime.jit import CACHE_LINE_BYTES, aligned, device_function, inline, kernel
from committee.engine.runtime.partition import partition
from committee.engine.runtime.random import mix_key, uniform
from committee.engine.runtime.row_blocks import sum_blocks
from committee.engine.runtime.simd import from_bits, load_pairs, maximum, store_pairs
from committee.engine.runtime.simd_math import to_integers
from committee.engine.runtime.system import read_clock
from committee.engine.runtime.vector_type import LANES

_HESSIAN_COUNT_BITS = 62  # A sum of hessians and its count together fit in so many bits.

# How far a thread has come in a round. No two threads write to the same cache line.
_PROGRESS = np.dtype(
    {"names": ["output", "has_root"], "formats": ["i8", "i8"], "itemsize": CACHE_LINE_BYTES}
)
_BEFORE_ROUND = -1  # This is the `output` of a thread that has not begun the round.


def make_progress(n_threads: int) -> Records:
    """A record for each thread, from which `boosting_kernel` resumes a suspended round."""
    progress = aligned(n_threads, _PROGRESS)
    progress["output"] = _BEFORE_ROUND
    return progress


@kernel
def boosting_kernel(
    fit_inputs: LeafwiseInputs,
    objective: Objective,
    buffer: LeafwiseTreeBuffer,
    all_threads: Barrier,
    progress: Records,
    max_ticks: int,
    worker: LeafwiseWorker,
) -> bool:
    """Grow a tree for each output, and tell the leader whether the round is finished.

    The round is suspended between two splits after `max_ticks`, or after long waits at barriers,
    and the next call resumes it. Only the leader returns to Python then, and after each round. The
    other threads stay here for as long as it keeps calling.
    """
    team, workspace, _ = worker
    thread = workspace.thread[0]
    own = progress[thread.number]
    n_outputs = len(objective.raw)
    is_leader = thread.number == 0
    if is_leader:
        notify_workers(all_threads)
    while is_leader or wait_for_task(all_threads, workspace.n_rounds_seen):
        deadline = read_clock() + max_ticks
        inputs = _inputs_for_round(fit_inputs, buffer.round_parameters[0])
        if own.output == _BEFORE_ROUND:
            own.output = thread.team
            if len(objective.log_sum_exp):
                compute_log_sum_exp(objective, thread.softmax_start, thread.softmax_stop)
                wait(all_threads, thread.n_threads)
        while own.output < n_outputs:
            if not own.has_root:
                _begin_tree(inputs, objective, worker, buffer, own.output)
            if not _grow_tree(inputs, worker, buffer, own, objective.raw[own.output], deadline):
                break
            if thread.rank == 0:
                buffer.losses[thread.tree] = sum_blocks(team.block_sums, SUM_LOSS)
                buffer.sizes[thread.tree, 0] = thread.n_splits
                buffer.sizes[thread.tree, 1] = thread.n_set_words
            own.has_root = False
            own.output += thread.n_teams
            if own.output < n_outputs:
                wait(team.barrier, thread.team_size)
        wait(all_threads, thread.n_threads)
        if is_leader:
            return _end_round(progress, thread.n_threads, n_outputs)
    return False


@inline
def _inputs_for_round(inputs: LeafwiseInputs, this_round: Record) -> LeafwiseInputs:
    """The inputs with this round's own parameters. Numba has no `_replace` for named tuples."""
    fit = inputs.parameters
    parameters = LeafwiseParameters(
        learning_rate=fit.learning_rate,
        max_leaves=this_round.max_leaves,
        max_depth=fit.max_depth,
        min_split_rows=fit.min_split_rows,
        min_leaf_rows=fit.min_leaf_rows,
        min_leaf_hessian=fit.min_leaf_hessian,
        min_gain=fit.min_gain,
        l2=this_round.l2,
        l2_per_dispersion=fit.l2_per_dispersion,
        unit_weight=fit.unit_weight,
        max_delta_step=fit.max_delta_step,
        subsample=fit.subsample,
        max_features=this_round.max_features,
        random_thresholds=this_round.random_thresholds != 0,
        min_category_rows=fit.min_category_rows,
        refits_leaves=fit.refits_leaves,
    )
    return LeafwiseInputs(inputs.bins, inputs.layout, inputs.rowwise, parameters)


@device_function
def _end_round(progress: Records, n_threads: int, n_outputs: int) -> bool:
    """If every thread has finished its trees, prepare for the next round and return True."""
    for number in range(n_threads):
        if progress[number].output < n_outputs:
            return False
    for each in progress:
        each.output = _BEFORE_ROUND
        each.has_root = False
    return True


@inline
def _begin_tree(
    inputs: LeafwiseInputs,
    objective: Objective,
    worker: LeafwiseWorker,
    buffer: LeafwiseTreeBuffer,
    output: int,
) -> None:
    """Compute the rows' pairs for one output, and leave the root in `workspace.nodes`."""
    team, workspace, _ = worker
    thread = workspace.thread[0]
    scale = workspace.scale[0]
    thread.tree = buffer.next_round[FIRST_TREE] + output
    compute_gradients(objective, output, thread.start, thread.stop, team.pairs, team.block_sums)
    wait(team.barrier, thread.team_size)
    _choose_scale(inputs.parameters, objective.n_rows, team.block_sums, scale)
    _quantise(team.pairs, thread.start, thread.stop, scale)
    key = buffer.next_round[ROUND_KEY]
    _sample_rows(inputs.bins.n_rows, key, inputs.parameters.subsample, workspace)
    _make_root(mix_key(~key, output), team, workspace)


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
    dispersion = estimate_dispersion(block_sums, parameters.unit_weight)
    scale.l2 = (parameters.l2 + parameters.l2_per_dispersion * dispersion) * scale.hessian_factor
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
    progress: Record,
    raw: Floats,
    deadline: int,
) -> bool:
    """Grow one tree, always splitting the leaf with the greatest gain, and add it to `raw`.

    Returns False if the tree was suspended. Its unfinished leaves are then all on the heap.
    """
    parameters = inputs.parameters
    workspace = worker.workspace
    thread = workspace.thread[0]
    while True:
        if not progress.has_root:
            progress.has_root = True
            new_leaves = workspace.nodes[ROOT : ROOT + 1]
        elif thread.heap_size > 0 and thread.n_splits + 1 < parameters.max_leaves:
            _split_best_leaf(inputs, worker, buffer)
            new_leaves = workspace.nodes[LEFT:]
        else:
            break
        find_best_splits(inputs, worker, new_leaves, SEARCH)
        for leaf in new_leaves:
            if leaf.priority > 0:
                workspace.heap[thread.heap_size] = leaf
                heap_push(workspace.heap, thread.heap_size)
                thread.heap_size += 1
            else:
                finalise_leaf(leaf, parameters, workspace, buffer, raw)
        if should_suspend(worker.team.barrier, thread.rank, thread.team_size, deadline):
            return False
    for leaf in workspace.heap[: thread.heap_size]:
        finalise_leaf(leaf, parameters, workspace, buffer, raw)
    return True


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
