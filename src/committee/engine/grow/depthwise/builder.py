"""Build trees: search a node, partition its samples, and put it on the frontier."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins, gather_codes
from committee.engine.binning.edges import midpoint
from committee.engine.grow.depthwise.monotonic import find_middle_value, set_bounds
from committee.engine.grow.depthwise.random_thresholds import AT_EDGE
from committee.engine.grow.depthwise.records import (
    DepthwiseInputs,
    DepthwiseOutput,
    DepthwiseParameters,
    DepthwiseTrainingSet,
    DepthwiseTree,
    DepthwiseWorkspace,
)
from committee.engine.grow.depthwise.splitter import find_best_split
from committee.engine.grow.depthwise.statistics import compute_statistics
from committee.engine.grow.heap import heap_pop, heap_push
from committee.engine.runtime.arrays import Codes, Record, Records
from committee.engine.runtime.intrinsics import unlikely
from committee.engine.runtime.jit import device_function, inline, kernel, unsigned
from committee.engine.runtime.partition import (
    NO_CODE,
    list_weighted_rows,
    pad_codes,
    partition,
    route_by_threshold,
)
from committee.engine.runtime.random import mix_key
from committee.engine.tree.category_sets import write_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, link_child

_WORK_PER_CALL = 30_000_000  # Searching so many codes takes a few tenths of a second at most.
_WORK_PER_NODE = 100  # Starting a search costs as much as so many codes.
_PARENT = -2  # The item of the frontier that holds the node whose children are being searched.
_SET_WORD_BITS = 32


@kernel
def grow_trees(
    bins: Bins,
    inputs: DepthwiseInputs,
    parameters: DepthwiseParameters,
    workspace: DepthwiseWorkspace,
    output: DepthwiseOutput,
) -> bool:
    """Continue to grow the trees, and return whether all are finished.

    It returns early so that Python can see Ctrl-C, or enlarge `values` or `sets`.
    """
    state = output.state[0]
    state.work = 0
    while state.tree < len(inputs.seeds):
        if not (state.n_values or state.n_frontier):
            _begin_tree(inputs, parameters, workspace, output)
        training = DepthwiseTrainingSet(
            samples=workspace.samples[: state.n_samples],
            sample_weight=inputs.sample_weights[state.tree],
            labels=inputs.labels,
            targets=inputs.targets,
            features=workspace.features,
            row_major_codes=inputs.row_major_codes,
            monotonic_cst=inputs.monotonic_cst,
        )
        starts = output.starts[state.tree]
        tree = DepthwiseTree(
            state=output.state,
            frontier=output.frontier,
            splits=output.splits[starts[0] :],
            gains=output.gains,
            ancestry=output.ancestry,
            values=output.values[starts[1] :],
            sets=output.sets[starts[2] :],
            pure_leaves=output.pure_leaves,
        )
        if not _grow_tree(bins, training, parameters, workspace, tree):
            return False
        _end_tree(output)
    return True


@device_function
def _begin_tree(
    inputs: DepthwiseInputs,
    parameters: DepthwiseParameters,
    workspace: DepthwiseWorkspace,
    output: DepthwiseOutput,
) -> None:
    """List the tree's samples and features, and reset the state."""
    state = output.state[0]
    node = workspace.node[0]
    sample_weight = inputs.sample_weights[state.tree]
    state.n_samples = list_weighted_rows(inputs.row_order, sample_weight, workspace.samples)
    state.min_gain = parameters.min_gain * inputs.total_weights[state.tree]
    node.min_weight_leaf = parameters.min_weight_fraction_leaf * inputs.total_weights[state.tree]
    node.min_samples_leaf = parameters.min_samples_leaf
    node.logarithmic = parameters.logarithmic
    node.is_constrained = len(inputs.monotonic_cst) > 0
    feature_list = min(state.tree, len(inputs.features) - 1)
    for index in range(len(workspace.features)):
        workspace.features[index] = inputs.features[feature_list, index]
    for label in range(len(output.pure_leaves)):
        output.pure_leaves[label] = -1

    # The root is the left child of a dummy parent, so that it needs no code of its own.
    parent = output.frontier[_PARENT]
    parent.start = 0
    parent.middle = state.n_samples
    parent.depth = -1
    parent.constant_features = 0
    parent.lower_bound = -np.inf
    parent.upper_bound = np.inf
    parent.key = inputs.seeds[state.tree]


@device_function
def _end_tree(output: DepthwiseOutput) -> None:
    """Record where the tree ends and what its splits gained, and move on to the next."""
    state = output.state[0]
    starts = output.starts[state.tree]
    stops = output.starts[state.tree + 1]
    stops[0] = starts[0] + state.n_splits
    stops[1] = starts[1] + state.n_values
    stops[2] = starts[2] + state.n_set_words
    gain = 0.0
    for index in range(state.n_splits):
        gain += output.gains[index]
    for index in range(state.n_splits):
        output.gain_shares[starts[0] + index] = output.gains[index] / gain if gain else 0.0
    output.tree_gains[state.tree] = gain
    state.tree = state.tree + 1
    state.n_splits = 0
    state.n_values = 0
    state.n_set_words = 0


@inline
def _grow_tree(
    bins: Bins,
    training: DepthwiseTrainingSet,
    parameters: DepthwiseParameters,
    workspace: DepthwiseWorkspace,
    tree: DepthwiseTree,
) -> bool:
    """Add the frontier's splits and search their children. Return whether the tree is finished."""
    state = tree.state[0]
    node = workspace.node[0]
    statistics = workspace.statistics
    parent = tree.frontier[_PARENT]
    while state.n_frontier or not state.n_values:
        # Each of the two children may need a category set and a leaf.
        words_per_set = len(workspace.is_in_set) // _SET_WORD_BITS + 2
        lacks_words = len(tree.sets) - state.n_set_words < 2 * words_per_set
        if state.work > _WORK_PER_CALL or lacks_words or len(tree.values) - state.n_values < 2:
            return False
        left_id = _add_next_split(tree, parameters.max_splits) if state.n_frontier else 0
        is_full = parameters.max_splits > 0 and state.n_splits == parameters.max_splits
        for side in range(2 if left_id else 1):  # The root has no sibling.
            start, stop = (parent.middle, parent.stop) if side else (parent.start, parent.middle)
            samples = training.samples[start:stop]
            node_id = left_id + side
            _begin_node(node, parent, side)
            if unlikely(node.is_constrained != 0) and node_id:
                set_bounds(
                    workspace, tree, node_id, training.monotonic_cst, parameters.frees_missing
                )
            is_impure = compute_statistics(training, samples, node, statistics, workspace.addends)
            if (
                is_impure
                and len(samples) >= parameters.min_samples_split
                and parent.depth + 1 < parameters.max_depth
                and not is_full
            ):
                find_best_split(bins, training, parameters, workspace, samples)
                state.work += len(samples) * parameters.max_features + _WORK_PER_NODE
            gain = max(node.score - node.score_offset - node.unsplit_score, 0.0)
            has_split = node.penalised_score > -np.inf and gain >= state.min_gain
            # A node on the frontier stays a leaf if the tree is full before its turn comes.
            if parameters.max_splits or not has_split:
                link_child(tree.splits, node_id, ~_write_leaf(tree, node, statistics))
            if has_split:
                child = tree.frontier[unsigned(state.n_frontier)]
                child.start = start
                child.stop = stop
                child.node_id = node_id
                child.depth = parent.depth + 1
                child.priority = gain
                _apply_split(bins, workspace, tree, samples, child)
                if parameters.max_splits:
                    heap_push(tree.frontier, state.n_frontier)
                state.n_frontier += 1
        if is_full:
            state.n_frontier = 0
    return True


@inline
def _add_next_split(tree: DepthwiseTree, max_splits: int) -> int:
    """Make the frontier's next node the parent, add its split, and return its left child's id."""
    state = tree.state[0]
    state.n_frontier -= 1
    if max_splits:
        heap_pop(tree.frontier, state.n_frontier)
    tree.frontier[_PARENT] = tree.frontier[unsigned(state.n_frontier)]
    parent = tree.frontier[_PARENT]
    index = state.n_splits
    tree.gains[unsigned(index)] = parent.priority
    split = tree.splits[unsigned(index)]
    split.threshold = parent.threshold
    split.test = parent.test
    split.left_share = parent.left_share
    if len(tree.ancestry):
        tree.ancestry[index].node_id = parent.node_id
        tree.ancestry[index].middle_value = parent.middle_value
    link_child(tree.splits, parent.node_id, index)
    state.n_splits += 1
    return 2 * index + 1


@inline
def _begin_node(node: Record, parent: Record, side: int) -> None:
    """Set what a node inherits from its parent. `side` is 0 for the left child, 1 for the right."""
    node.key = mix_key(parent.key, side)
    node.lower_bound = parent.lower_bound
    node.upper_bound = parent.upper_bound
    node.constant_features = parent.constant_features
    node.penalised_score = -np.inf


@inline
def _apply_split(
    bins: Bins, workspace: DepthwiseWorkspace, tree: DepthwiseTree, samples: Codes, record: Record
) -> None:
    """Partition the samples by the node's best split, and write that to a FRONTIER_NODE."""
    node = workspace.node[0]
    state = tree.state[0]
    codes = workspace.codes[: len(samples)]
    goes_right = workspace.sample_bins  # The search is over, so this array is free.
    gather_codes(bins, node.feature, samples, codes)
    if unlikely(node.is_constrained != 0):
        record.middle_value = find_middle_value(workspace, codes)
    record.test = node.feature << FLAG_BITS | node.missing_right
    if node.n_set_categories:
        categories = workspace.category_set[: node.n_set_categories]
        record.test = record.test | IS_SET
        record.threshold = state.n_set_words
        state.n_set_words = write_set(tree.sets, state.n_set_words, categories)
        _route_by_set(codes, categories, node.missing_right, workspace.is_in_set, goes_right)
    else:
        pad_codes(workspace.codes, len(samples))
        last_left, first_right = route_by_threshold(
            workspace.codes, len(samples), node.threshold_code, node.missing_right, goes_right
        )
        edges = bins.edges[bins.columns[node.feature].first_edge :]
        record.threshold = node.threshold
        if first_right == NO_CODE:  # Only the missing values go right.
            record.threshold = np.inf
        elif node.threshold == AT_EDGE:
            record.threshold = edges[node.threshold_code - 1]
        elif node.threshold != node.threshold:  # It is NaN, so it was not drawn at random.
            record.threshold = midpoint(edges[last_left - 1], edges[first_right - 1])
    record.middle = record.start + partition(samples, goes_right, workspace.codes)
    record.key = node.key
    record.lower_bound = node.lower_bound
    record.upper_bound = node.upper_bound
    record.constant_features = node.constant_features
    record.left_share = node.left_weight / node.weight


@inline
def _route_by_set(
    codes: Codes,
    categories: Codes,
    missing_right: int,
    is_in_set: NDArray[np.uint8],
    goes_right: Codes,
) -> None:
    """Set `goes_right` to 0 or 1 for each code. The categories go opposite to missing values."""
    for category in categories:
        is_in_set[category + 1] = 1
    for index in range(len(codes)):
        goes_right[index] = is_in_set[codes[index]] ^ missing_right
    for category in categories:
        is_in_set[category + 1] = 0


@inline
def _write_leaf(tree: DepthwiseTree, node: Record, statistics: Records) -> int:
    """Write the node's value and return its row in `values`. A class's pure leaves share a row."""
    state = tree.state[0]
    is_pure = not node.weight_statistic and node.n_outputs == 1 and not node.is_constrained
    leaf = tree.pure_leaves[statistics[0].label] if is_pure else -1
    if leaf < 0:
        leaf = state.n_values
        value = tree.values[leaf]
        state.n_values += 1
        if is_pure:
            tree.pure_leaves[statistics[0].label] = leaf
        for output in range(len(value)):
            value[output] = statistics[output].target_mean if node.weight_statistic else 0.0
        if not node.weight_statistic:
            for statistic in statistics[: node.n_outputs]:
                value[statistic.label] = statistic.total / node.weight
        if node.is_constrained:
            value[-1] = min(max(value[-1], node.lower_bound), node.upper_bound)
            if len(value) == 2:
                value[0] = 1 - value[1]
    return leaf
