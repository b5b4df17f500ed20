"""Pass a half-grown tree from one team to another of a different size."""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.leafwise.state import NO_SLOT, LeafwiseInputs, LeafwiseWorker
from committee.engine.runtime.arrays import Records
from committee.engine.runtime.vector_type import LANES

_TREE_FIELDS = ("tree", "n_splits", "n_leaves", "n_set_words", "heap_size")
# A leaf has two ranges of rows: those that the tree is grown on, and the others.
_RANGE_FIELDS = (("start", "stop"), ("unsampled_start", "unsampled_stop"))


def hand_over(old: list[LeafwiseWorker], new: list[LeafwiseWorker], inputs: LeafwiseInputs) -> None:
    """Let the `new` team, whose inputs are given, go on from where the `old` one was suspended.

    The leaves lose their histograms, which are built again when they are needed.
    """
    leader = old[0].workspace
    new[0].team.pairs[:] = old[0].team.pairs
    new[0].team.block_sums[:] = old[0].team.block_sums

    leaves = _open_leaves(old[0]).copy()
    leaves["slot"] = NO_SLOT
    features = inputs.layout.features.ravel()
    positions = np.empty(len(inputs.bins.columns), np.int64)
    positions[features[features >= 0]] = np.flatnonzero(features >= 0)
    leaves["lane_group"], leaves["lane"] = np.divmod(positions[leaves["feature"]], LANES)
    range_numbers = _range_of_each_row(old, inputs.bins.n_rows)

    for worker in new:
        workspace = worker.workspace
        for field in _TREE_FIELDS:
            workspace.thread[field] = leader.thread[field]
        workspace.scale[:] = leader.scale
        workspace.thread["n_free_slots"] = len(workspace.free_slots)
        workspace.free_slots[:] = np.arange(len(workspace.free_slots))[::-1]
        _open_leaves(worker)[:] = leaves
        _deal_rows(worker, range_numbers)


def _open_leaves(worker: LeafwiseWorker) -> Records:
    """The leaves that may yet be split, which every thread of a team has in the same order."""
    return worker.workspace.heap[: worker.workspace.thread[0]["heap_size"]]


def _range_of_each_row(team: list[LeafwiseWorker], n_rows: int) -> NDArray[np.unsignedinteger]:
    """Number the open leaves' ranges, side by side. Rows of finished leaves get the next number."""
    n_ranges = len(_RANGE_FIELDS) * len(_open_leaves(team[0]))
    # NumPy sorts narrow integers in linear time.
    range_numbers = np.full(n_rows, n_ranges, np.min_scalar_type(n_ranges))
    by_rows = team[0].workspace.thread[0]["by_rows"]
    for worker in team if by_rows else team[:1]:
        leaves = _open_leaves(worker)
        starts = np.concatenate([leaves[start] for start, _ in _RANGE_FIELDS])
        lengths = np.concatenate([leaves[stop] for _, stop in _RANGE_FIELDS]) - starts
        places = np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
        range_numbers[worker.workspace.rows[places]] = np.repeat(np.arange(n_ranges), lengths)
    return range_numbers


def _deal_rows(worker: LeafwiseWorker, range_numbers: NDArray[np.unsignedinteger]) -> None:
    """Give a thread its rows, in ascending order within each range of each open leaf."""
    thread = worker.workspace.thread[0]
    first = thread["start"] if thread["by_rows"] else 0
    own = range_numbers[first : thread["stop"]] if thread["by_rows"] else range_numbers
    worker.workspace.rows[: len(own)] = first + np.argsort(own, kind="stable")

    leaves = _open_leaves(worker)
    n_ranges = len(_RANGE_FIELDS) * len(leaves)
    lengths = np.bincount(own, minlength=n_ranges)[:n_ranges]
    stops = lengths.cumsum()
    for index, (start, stop) in enumerate(_RANGE_FIELDS):
        ranges = slice(index * len(leaves), (index + 1) * len(leaves))
        leaves[start] = stops[ranges] - lengths[ranges]
        leaves[stop] = stops[ranges]
