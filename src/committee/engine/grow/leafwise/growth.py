"""Grow one tree, the leaf with the greatest gain first, as every thread of its crew does."""

import numpy as np

from committee.engine.binning.bins import count_below
from committee.engine.grow.heap import heap_pop, heap_push
from committee.engine.grow.leafwise.find_splits import examine, post
from committee.engine.grow.leafwise.leaves import finish_leaf, make_children, write_split
from committee.engine.grow.leafwise.records import Crew, Desk, Harvest, Job, Worker
from committee.engine.histogram.build import sum_pairs
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.barrier import wait
from committee.engine.runtime.jit import device_function, inline
from committee.engine.runtime.partition import partition
from committee.engine.runtime.random import mix_key, uniform


@inline
def grow_tree(job: Job, worker: Worker, harvest: Harvest, output: int, scores: Floats) -> None:
    desk, seat, key = worker.desk, worker.desk.seat[0], harvest.plan[1]
    _list_rows(job.bins.n_rows, key, job.rules.subsample, desk)
    _make_root(mix_key(~key, output), worker.crew, desk)
    born = desk.family[1:2]
    while True:
        examine(job, worker, born, True)
        for leaf in born:
            if leaf.priority > 0:
                desk.leaves[seat.n_pending] = leaf
                heap_push(desk.leaves, seat.n_pending)
                seat.n_pending += 1
            else:
                finish_leaf(leaf, job.rules, desk, harvest, scores)
        if not seat.n_pending or seat.n_splits + 1 == job.rules.max_leaves:
            break
        _split_best(job, worker, harvest)
        born = desk.family[1:]
    for leaf in desk.leaves[: seat.n_pending]:
        finish_leaf(leaf, job.rules, desk, harvest, scores)


@inline
def _split_best(job: Job, worker: Worker, harvest: Harvest) -> None:
    crew, desk, lens = worker
    seat, parent = desk.seat[0], desk.family[0]
    seat.n_pending -= 1
    heap_pop(desk.leaves, seat.n_pending)
    desk.family[0] = desk.leaves[seat.n_pending]
    if parent.slot < 0:  # Its histogram was given up for want of memory.
        examine(job, worker, desk.family[:1], False)
    write_split(job.bins, job.layout, crew.histograms[parent.slot], job.rules, desk, lens, harvest)
    make_children(job.bins, desk, lens.signs[parent.group, parent.lane] if len(lens.signs) else 0.0)
    if job.layout.lane_groups[parent.group].categorical:
        wait(crew.barrier, seat.crew_size)  # Others may still be reading its histogram.


@device_function
def _list_rows(n_rows: int, key: int, subsample: float, desk: Desk) -> None:
    """List this thread's rows for the root, in `family[1]`: those sampled, then the others."""
    seat, root = desk.seat[0], desk.family[1]
    first, count = (seat.start, seat.stop - seat.start) if seat.by_rows else (0, n_rows)
    rows, n_sampled = desk.rows[:count], count
    for index in range(count):
        rows[index] = first + index
    if subsample < 1:
        for index in range(count):
            desk.codes[index] = uniform(key, first + index) >= subsample
        n_sampled = partition(rows, desk.codes, desk.spill)
    root.start, root.stop, root.other_start, root.other_stop = 0, n_sampled, n_sampled, count


@device_function
def _make_root(key: int, crew: Crew, desk: Desk) -> None:
    seat, root = desk.seat[0], desk.family[1]
    root.depth, root.number, root.slot, root.priority = 0, 0, -1, 0.0
    root.key, root.lowest, root.highest = key, -np.inf, np.inf
    seat.n_splits = seat.n_leaves = seat.n_words = seat.n_pending = 0
    seat.n_free = len(desk.free_slots)
    for index in range(seat.n_free):
        desk.free_slots[index] = seat.n_free - 1 - index
    rows = desk.rows[: root.stop]
    own = rows[count_below(rows, seat.start) : count_below(rows, seat.stop)]
    root.gradient, root.packed = sum_pairs(own, crew.pairs)
    shares = crew.proposals[post(crew, desk, desk.family[1:2])]
    root.gradient = root.packed = 0
    for rank in range(seat.crew_size):
        root.gradient += shares[rank, 0].gradient
        root.packed += shares[rank, 0].packed
