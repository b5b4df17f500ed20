"""Find new leaves' histograms and best splits, each thread of a crew doing its share."""

from typing import Any

from committee.engine.grow.leafwise.leaves import take_slot
from committee.engine.grow.leafwise.records import (
    Crew,
    Desk,
    Job,
    LeafwiseParameters,
    Worker,
    rows_in,
)
from committee.engine.grow.leafwise.search import beats, draw_columns, search_group
from committee.engine.histogram.build import (
    add_lane_group,
    build_histogram,
    restore_skipped_bins,
    subtract_lane_group,
)
from committee.engine.runtime.barrier import wait
from committee.engine.runtime.jit import device_function, inline, signed


@device_function
def examine(job: Job, worker: Worker, born: Any, search: bool) -> None:
    """Examine one leaf, or the two children of `family[0]`.

    Only the child with fewer rows is summed; the other has what is left of its parent's.
    """
    (_, layout, _, rules), (crew, desk, lens) = job, worker
    seat, scale = desk.seat[0], desk.scale[0]
    flipped = signed(rows_in(born[-1].packed, scale) < rows_in(born[0].packed, scale))
    small, large = born[flipped], born[len(born) - 1 - flipped]
    if len(born) == 2:
        large.slot = desk.family[0].slot
    if not _can_split(large, rules, desk):
        return
    _fill_share(job, crew, desk, small)
    for index in range(len(born) if rules.n_tried < lens.tried.shape[1] else 0):
        draw_columns(born[index], rules.n_tried, lens.tried[index])
    for number, group in enumerate(layout.lane_groups):
        if (number % seat.crew_size if seat.by_rows else group.owner) != seat.rank:
            continue
        histogram = crew.histograms[small.slot]
        for rank in range(len(crew.partials)):
            add_lane_group(group, crew.partials[rank], histogram)
        restore_skipped_bins(layout, number, small.gradient, small.packed, histogram)
        if len(born) == 2:
            subtract_lane_group(group, histogram, crew.histograms[large.slot])
        for index in range(len(born) * search):
            leaf, tried = born[index], lens.tried[index]
            if _can_split(leaf, rules, desk):
                own = crew.histograms[leaf.slot]
                search_group(layout, number, own, leaf, tried, rules, scale, lens)
    if seat.crew_size > 1:
        _agree(crew, desk, born)


@inline
def _can_split(leaf: Any, rules: LeafwiseParameters, desk: Desk) -> bool:
    enough = rows_in(leaf.packed, desk.scale[0]) >= rules.min_split_rows
    return enough and leaf.depth < rules.max_depth and desk.seat[0].n_splits + 1 < rules.max_leaves


@inline
def _fill_share(job: Job, crew: Crew, desk: Desk, leaf: Any) -> None:
    """Sum this thread's rows into all panels, or all rows into this thread's panels."""
    seat, leaf.slot = desk.seat[0], take_slot(desk)
    own = crew.partials[seat.rank - 1] if seat.by_rows and seat.rank else crew.histograms[leaf.slot]
    for feature_group in job.layout.feature_groups:
        if seat.by_rows or feature_group.owner == seat.rank:
            build_histogram(
                feature_group, job.lists, desk.rows[leaf.start : leaf.stop], crew.pairs, own
            )
    wait(crew.barrier, seat.crew_size if seat.by_rows else 1)


@device_function
def post(crew: Crew, desk: Desk, leaves: Any) -> int:
    """Post this thread's leaves for its crew, and return which of two boards has everyone's."""
    seat = desk.seat[0]
    desk.answered[1] ^= 1
    for index in range(len(leaves)):
        crew.proposals[desk.answered[1], seat.rank, index] = leaves[index]
    wait(crew.barrier, seat.crew_size)
    return desk.answered[1]


@inline
def _agree(crew: Crew, desk: Desk, born: Any) -> None:
    """Give each leaf the best split that any thread found."""
    board = crew.proposals[post(crew, desk, born)]
    for rank in range(len(board)):
        for index in range(len(born)):
            best, leaf = board[rank, index], born[index]
            if best.priority > 0 and beats(best.priority, best.feature, leaf):
                leaf.priority, leaf.feature, leaf.cut = best.priority, best.feature, best.cut
                leaf.group = best.group
                leaf.lane = best.lane
                leaf.missing_right = best.missing_right
                leaf.left_gradient, leaf.left_packed = best.left_gradient, best.left_packed
