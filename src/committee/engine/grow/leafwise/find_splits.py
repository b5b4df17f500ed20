"""Build new leaves' histograms and find their best splits, with the work divided among a team."""

from committee.engine.grow.leafwise.leaves import acquire_slot
from committee.engine.grow.leafwise.search import draw_features, is_better_split, search_lane_group
from committee.engine.grow.leafwise.state import (
    PARENT,
    LeafwiseInputs,
    LeafwiseParameters,
    LeafwiseTeam,
    LeafwiseWorker,
    LeafwiseWorkspace,
    count_rows,
)
from committee.engine.histogram.build import (
    add_lane_group,
    build_histogram,
    restore_skipped_bins,
    subtract_lane_group,
)
from committee.engine.runtime.arrays import Record, Records
from committee.engine.runtime.barrier import wait
from committee.engine.runtime.jit import device_function, inline, signed

# These name the values of the last argument of `find_best_splits`.
SEARCH = True
HISTOGRAM_ONLY = False


@device_function
def find_best_splits(
    inputs: LeafwiseInputs, worker: LeafwiseWorker, leaves: Records, search: bool
) -> None:
    """Give a histogram and a best split to one leaf, or to the two children of `nodes[PARENT]`.

    Of two children, only the one with fewer rows is summed. The other takes over the parent's
    histogram, from which its sibling's is subtracted.
    """
    _, layout, _, parameters = inputs
    team, workspace, scratch = worker
    thread = workspace.thread[0]
    scale = workspace.scale[0]
    n_first_rows = count_rows(leaves[0].hessian_and_count, scale)
    smaller_index = signed(count_rows(leaves[-1].hessian_and_count, scale) < n_first_rows)
    smaller = leaves[smaller_index]
    larger = leaves[len(leaves) - 1 - smaller_index]  # A single leaf is both.
    if len(leaves) == 2:
        larger.slot = workspace.nodes[PARENT].slot
    if not _can_split(larger, parameters, workspace):
        return

    _build_own_part(inputs, team, workspace, smaller)
    if parameters.max_features < scratch.is_drawn.shape[1]:
        for index in range(len(leaves)):
            draw_features(leaves[index], parameters.max_features, scratch.is_drawn[index])

    # Each lane group is completed and searched by one thread, while it is in that thread's cache.
    for group_index, group in enumerate(layout.lane_groups):
        owner = group_index % thread.team_size if thread.by_rows else group.owner
        if owner != thread.rank:
            continue
        histogram = team.histograms[smaller.slot]
        for index in range(len(team.partial_histograms)):
            add_lane_group(group, team.partial_histograms[index], histogram)
        restore_skipped_bins(
            layout, group_index, smaller.sum_negative_gradient, smaller.hessian_and_count, histogram
        )
        if len(leaves) == 2:
            subtract_lane_group(group, histogram, team.histograms[larger.slot])
        for index in range(len(leaves)):
            leaf = leaves[index]
            if search and _can_split(leaf, parameters, workspace):
                own = team.histograms[leaf.slot]
                is_drawn = scratch.is_drawn[index]
                search_lane_group(
                    layout, group_index, own, leaf, is_drawn, parameters, scale, scratch
                )
    if thread.team_size > 1:
        _synchronise_best_splits(team, workspace, leaves)


@inline
def _can_split(leaf: Record, parameters: LeafwiseParameters, workspace: LeafwiseWorkspace) -> bool:
    return (
        count_rows(leaf.hessian_and_count, workspace.scale[0]) >= parameters.min_split_rows
        and leaf.depth < parameters.max_depth
        and workspace.thread[0].n_splits + 1 < parameters.max_leaves
    )


@inline
def _build_own_part(
    inputs: LeafwiseInputs, team: LeafwiseTeam, workspace: LeafwiseWorkspace, leaf: Record
) -> None:
    """Sum this thread's rows for all features, or all rows for this thread's features."""
    thread = workspace.thread[0]
    leaf.slot = acquire_slot(workspace)
    if thread.by_rows and thread.rank > 0:
        histogram = team.partial_histograms[thread.rank - 1]
    else:
        histogram = team.histograms[leaf.slot]
    rows = workspace.rows[leaf.start : leaf.stop]
    for feature_group in inputs.layout.feature_groups:
        if thread.by_rows or feature_group.owner == thread.rank:
            build_histogram(feature_group, inputs.rowwise, rows, team.pairs, histogram)
    if thread.by_rows:
        wait(team.barrier, thread.team_size)


@device_function
def all_gather(team: LeafwiseTeam, workspace: LeafwiseWorkspace, leaves: Records) -> int:
    """Share this thread's copies of some leaves, and return the mailbox that has every thread's.

    Two mailboxes take turns, so that a fast thread cannot overwrite what a slow one still reads.
    """
    thread = workspace.thread[0]
    thread.mailbox = 1 - thread.mailbox
    for index in range(len(leaves)):
        team.mailboxes[thread.mailbox, thread.rank, index] = leaves[index]
    wait(team.barrier, thread.team_size)
    return thread.mailbox


@inline
def _synchronise_best_splits(
    team: LeafwiseTeam, workspace: LeafwiseWorkspace, leaves: Records
) -> None:
    """Give each leaf the best split that any thread of the team found."""
    gathered = team.mailboxes[all_gather(team, workspace, leaves)]
    for rank in range(len(gathered)):
        for index in range(len(leaves)):
            other = gathered[rank, index]
            leaf = leaves[index]
            if other.priority > 0 and is_better_split(other.priority, other.feature, leaf):
                leaf.priority = other.priority
                leaf.feature = other.feature
                leaf.lane_group = other.lane_group
                leaf.lane = other.lane
                leaf.threshold_bin = other.threshold_bin
                leaf.missing_right = other.missing_right
                leaf.left_sum_negative_gradient = other.left_sum_negative_gradient
                leaf.left_hessian_and_count = other.left_hessian_and_count
