"""Divide a round's work among threads, and allocate the records of `state` for them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.grow.leafwise.objective import N_BLOCK_SUMS
from committee.engine.grow.leafwise.split_shares import quantise_weights
from committee.engine.grow.leafwise.state import (
    LEAF,
    ROUND_PARAMETERS,
    SCALE,
    THREAD,
    LeafwiseInputs,
    LeafwiseParameters,
    LeafwiseSearchScratch,
    LeafwiseTeam,
    LeafwiseTreeBuffer,
    LeafwiseWorker,
    LeafwiseWorkspace,
    RoundParameters,
)
from committee.engine.histogram.category_order import MAX_RANKS
from committee.engine.histogram.layout import BIN_STRIDE
from committee.engine.runtime.arrays import Floats, Records, ceil_div
from committee.engine.runtime.barrier import Barrier, make_barrier
from committee.engine.runtime.jit import CACHE_LINE_BYTES, aligned
from committee.engine.runtime.row_blocks import ROW_BLOCK, make_block_sums, row_range
from committee.engine.runtime.simd import padded
from committee.engine.runtime.vector_type import LANES
from committee.engine.tree.category_sets import max_set_words
from committee.engine.tree.splits import SPLIT

# A tree's work is estimated in units of adding one row to one feature's histogram.
_WORK_PER_ROW = 8  # Besides its features, a row has its gradient and its partitioning.
_WORK_PER_BIN = 30
_MIN_WORK_PER_THREAD = 20_000
_MIN_WORK_PER_TEAM_THREAD = 50_000  # It is more, since a team's threads wait for each other.
_TEAM_EFFICIENCY = 0.8
# With fewer rows per bin and thread, merging histograms costs more than dividing the rows saves.
_MIN_ROWS_PER_BIN = 12

_HISTOGRAM_POOL_BYTES = 1 << 29  # For all teams. Beyond it, some histograms are built twice.
_MIN_SLOTS = 3
_TREE_BUFFER_BYTES = 1 << 22
_MAX_BUFFERED_ROUNDS = 256
_BYTES_PER_LEAF = SPLIT.itemsize + 24  # A split, its gain, a value and a weight.
_SET_OVERHEAD_WORDS = 10  # A set takes at most so many words more than it has categories.


class LeafwiseDivision(NamedTuple):
    """How threads divide a round. Every division gives the same trees."""

    n_teams: int  # Teams divide the outputs.
    team_size: int
    by_rows: bool  # Whether a team's threads divide the rows. If not, they divide the features.


def divide_work(bins: Bins, n_outputs: int, n_threads: int) -> LeafwiseDivision:
    """Choose between a tree for each thread, which needs no barriers, and one team for all."""
    n_rows = bins.n_rows
    n_features = len(bins.columns)
    n_bins = int(bins.columns["n_codes"].sum())
    work = n_rows * (n_features + _WORK_PER_ROW) + _WORK_PER_BIN * n_bins
    n_threads = max(1, min(n_threads, n_outputs * work // _MIN_WORK_PER_THREAD))
    team_size = max(1, min(n_threads, work // _MIN_WORK_PER_TEAM_THREAD))

    n_teams = min(n_outputs, n_threads)
    speedup_by_outputs = n_outputs / ceil_div(n_outputs, n_teams)
    if speedup_by_outputs >= _TEAM_EFFICIENCY * team_size:
        return LeafwiseDivision(n_teams, team_size=1, by_rows=False)

    has_few_features = n_features < 2 * team_size
    has_many_rows = n_rows >= _MIN_ROWS_PER_BIN * n_bins * (team_size - 1) / 2
    if has_few_features or has_many_rows:
        return LeafwiseDivision(1, min(team_size, ceil_div(n_rows, ROW_BLOCK)), by_rows=True)
    return LeafwiseDivision(1, team_size, by_rows=False)


def make_tree_buffer(
    bins: Bins, parameters: LeafwiseParameters, n_outputs: int, weight: Floats | None
) -> LeafwiseTreeBuffer:
    """Room for the trees of a whole number of rounds."""
    n_leaves = parameters.max_leaves
    columns = bins.columns
    last_edges = bins.edges[columns["first_edge"] + columns["n_codes"] - 2]
    n_categories = int(last_edges[columns["categorical"] > 0].max(initial=0)) + 1
    max_codes = int(columns["n_codes"].max())
    n_set_words = n_leaves * min(max_set_words(n_categories), max_codes + _SET_OVERHEAD_WORDS)
    round_bytes = n_outputs * (_BYTES_PER_LEAF * n_leaves + 4 * n_set_words)
    n_rounds = min(max(_TREE_BUFFER_BYTES // round_bytes, 1), _MAX_BUFFERED_ROUNDS)
    n_trees = n_outputs * n_rounds
    first_round = tuple(getattr(parameters, name) for name in RoundParameters._fields)
    return LeafwiseTreeBuffer(
        next_round=np.zeros(2, np.int64),
        round_parameters=np.array([first_round], ROUND_PARAMETERS),
        row_leaves=np.empty(bins.n_rows if parameters.refits_leaves else 0, np.int32),
        row_weights=quantise_weights(weight),
        sizes=np.zeros((n_trees, 2), np.int64),
        splits=np.empty((n_trees, n_leaves), SPLIT),
        gains=np.empty((n_trees, n_leaves)),
        values=np.empty((n_trees, n_leaves)),
        leaf_weights=np.zeros((n_trees, n_leaves), np.int64),
        sets=np.empty((n_trees, n_set_words), np.uint32),
        losses=np.empty(n_trees),
    )


def make_workers(
    inputs: LeafwiseInputs,
    division: LeafwiseDivision,
    monotonic_signs: NDArray[np.int8],
    all_threads: Barrier,
) -> list[LeafwiseWorker]:
    """The memory of each thread, with the leader's first."""
    lane_signs = np.empty((0, LANES))
    if len(monotonic_signs):
        # An empty lane has the feature -1, and so gets the appended zero.
        lane_signs = np.append(monotonic_signs, 0.0)[inputs.layout.features]
    workers = []
    for team_number in range(division.n_teams):
        barrier = all_threads if division.n_teams == 1 else make_barrier()
        team = _make_team(inputs, division, barrier)
        for rank in range(division.team_size):
            thread = _make_thread(inputs.bins.n_rows, division, team_number, rank)
            workspace = _make_workspace(inputs, thread, n_slots=len(team.histograms))
            workers.append(LeafwiseWorker(team, workspace, _make_scratch(inputs, lane_signs)))
    return workers


def _make_team(
    inputs: LeafwiseInputs, division: LeafwiseDivision, barrier: Barrier
) -> LeafwiseTeam:
    size = inputs.layout.size
    n_rows = inputs.bins.n_rows
    n_affordable = _HISTOGRAM_POOL_BYTES // (8 * size * division.n_teams)
    n_slots = max(_MIN_SLOTS, min(inputs.parameters.max_leaves, n_affordable))
    n_partial = division.team_size - 1 if division.by_rows else 0
    return LeafwiseTeam(
        barrier=barrier,
        pairs=aligned(2 * padded(n_rows), np.int64),
        block_sums=make_block_sums(n_rows, N_BLOCK_SUMS),
        histograms=aligned((n_slots, size), np.int64, np.empty),
        partial_histograms=aligned((n_partial, size), np.int64, np.empty),
        mailboxes=np.zeros((2, division.team_size, 2), LEAF),
    )


def _make_thread(n_rows: int, division: LeafwiseDivision, team: int, rank: int) -> Records:
    number = team * division.team_size + rank
    n_threads = division.n_teams * division.team_size
    records = aligned(1, THREAD)
    thread = records[0]
    thread["number"] = number
    thread["n_threads"] = n_threads
    thread["team"] = team
    thread["n_teams"] = division.n_teams
    thread["rank"] = rank
    thread["team_size"] = division.team_size
    thread["by_rows"] = division.by_rows
    thread["start"], thread["stop"] = row_range(n_rows, rank, division.team_size)
    thread["softmax_start"], thread["softmax_stop"] = row_range(n_rows, number, n_threads)
    return records


def _make_workspace(inputs: LeafwiseInputs, thread: Records, n_slots: int) -> LeafwiseWorkspace:
    share = thread[0]
    n_rows = int(share["stop"] - share["start"]) if share["by_rows"] else inputs.bins.n_rows
    max_codes = int(inputs.bins.columns["n_codes"].max())
    return LeafwiseWorkspace(
        thread=thread,
        scale=aligned(1, SCALE),
        n_rounds_seen=aligned(CACHE_LINE_BYTES // 8, np.int64),  # It has a cache line to itself.
        heap=aligned(inputs.parameters.max_leaves + 2, LEAF),
        nodes=aligned(3, LEAF),
        free_slots=aligned(n_slots, np.int64),
        rows=aligned(padded(n_rows), np.uint32),
        spill=aligned(padded(n_rows), np.uint32),
        codes=aligned(padded(n_rows), np.uint32),
        goes_right=aligned(max(256, max_codes), np.uint8),  # Any one-byte code may be looked up.
    )


def _make_scratch(inputs: LeafwiseInputs, lane_signs: Floats) -> LeafwiseSearchScratch:
    groups = inputs.layout.lane_groups
    n_categories = padded(int(groups["n_bins"][groups["categorical"] > 0].max(initial=0)))
    return LeafwiseSearchScratch(
        monotonic_signs=lane_signs,
        is_drawn=np.ones((2, len(inputs.bins.columns)), np.uint8),
        lanes=aligned(2 * LANES, np.float64),
        ranked_cells=aligned((MAX_RANKS + 1) * BIN_STRIDE, np.int64),
        category_keys=aligned(n_categories, np.float64),
        category_codes=aligned(n_categories, np.uint32),
        category_ranks=aligned(n_categories, np.uint32),
    )
