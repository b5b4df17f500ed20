"""The data that the leaf-wise kernels share. `allocation` makes it.

Histograms add up a *pair* of integers for each row. The first is the quantised *negative* gradient,
so a leaf's value is `sum_negative_gradient / (sum of hessians + l2)`, with no minus sign. The
second, `hessian_and_count`, has the quantised hessian in its high bits and a count of 1 in its low
bits, so one addition sums both.

A *team* is the threads that grow one tree together. Each of them keeps its own copy of the leaves
and reaches the same decisions, so only sums and best splits pass between them. With several
outputs, each thread may be a team of its own.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.histogram.rowwise import RowwiseBins
from committee.engine.runtime.arrays import Codes, Floats, Integers, Record, Records
from committee.engine.runtime.barrier import Barrier
from committee.engine.runtime.jit import inline
from committee.engine.runtime.vector_type import Vector


class LeafwiseParameters(NamedTuple):
    """How to grow a tree."""

    learning_rate: float
    max_leaves: int
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_hessian: float
    min_gain: float
    l2: float
    # Each tree adds this multiple of its dispersion to `l2`.
    l2_per_dispersion: float
    unit_weight: float  # The weight that counts as one row.
    max_delta_step: float  # The largest magnitude of a leaf's value, before the learning rate.
    subsample: float
    max_features: int  # Each node draws so many features.
    random_thresholds: bool
    min_category_rows: int  # A category with fewer rows in a node goes with the missing values.
    refits_leaves: bool  # If so, Python sets the leaves' values and updates the raw scores.


class RoundParameters(NamedTuple):
    """Those of the `LeafwiseParameters` that may change from one round to the next."""

    max_leaves: int
    l2: float
    max_features: int
    random_thresholds: bool


# This is the form in which Python passes them to threads that are already in the kernel.
ROUND_PARAMETERS = np.dtype(
    [("max_leaves", "i8"), ("l2", "f8"), ("max_features", "i8"), ("random_thresholds", "i8")]
)

# How one tree's gradients and hessians were quantised, and its parameters in those units.
SCALE = np.dtype(
    [
        ("count_bits", "i8"),  # The low bits of a `hessian_and_count` that hold the count.
        ("gradient_factor", "f8"),  # A gradient is multiplied by it, and then rounded.
        ("hessian_factor", "f8"),
        ("l2", "f8"),
        ("min_hessian", "f8"),
        ("min_gain", "f8"),
        ("mean_hessian", "f8"),
        ("chance_gain", "f8"),  # The gain that one free parameter finds in pure noise.
    ]
)

NO_SLOT = -1
BEYOND_LAST_BIN = 1 << 31  # The `threshold_bin` of a split that sends only missing values right.
LEAF = np.dtype(
    [
        ("start", "i8"),  # The leaf's sampled rows are `workspace.rows[start:stop]`.
        ("stop", "i8"),
        ("unsampled_start", "i8"),  # Its other rows are tracked too, to update their scores.
        ("unsampled_stop", "i8"),
        ("sum_negative_gradient", "i8"),
        ("hessian_and_count", "i8"),
        ("depth", "i8"),
        ("node", "i8"),  # The root is 0, and the children of split i are 2i + 1 and 2i + 2.
        ("key", "i8"),  # It seeds the leaf's random choices.
        ("slot", "i8"),  # Its row in `team.histograms`, or NO_SLOT.
        ("lower_bound", "f8"),  # Monotonic constraints keep its value between these bounds.
        ("upper_bound", "f8"),
        # The other fields describe its best split so far.
        ("priority", "f8"),  # The gain, by which the heap is ordered. It is 0 if there is no split.
        ("feature", "i8"),
        ("lane_group", "i8"),  # With `lane`, this is the feature's position in a histogram.
        ("lane", "i8"),
        ("threshold_bin", "i8"),  # The last bin, or rank of a category, that goes left.
        ("missing_right", "i8"),
        ("left_sum_negative_gradient", "i8"),
        ("left_hessian_and_count", "i8"),
    ]
)

# One thread's share of the work, and its progress.
THREAD = np.dtype(
    [
        ("number", "i8"),  # Among all threads. Thread 0 is the leader.
        ("n_threads", "i8"),
        ("team", "i8"),
        ("n_teams", "i8"),
        ("rank", "i8"),  # Within its team. Only rank 0 writes the tree.
        ("team_size", "i8"),
        ("by_rows", "i8"),  # Whether the team divides the rows. If not, it divides the features.
        ("start", "i8"),  # It computes the gradients and updates the scores of these rows.
        ("stop", "i8"),
        ("softmax_start", "i8"),  # It computes `log_sum_exp` of these rows, for all teams.
        ("softmax_stop", "i8"),
        ("mailbox", "i8"),  # The one of the team's two mailboxes that it used last.
        # The other fields are about the tree that it is growing.
        ("tree", "i8"),  # The tree's row in the `LeafwiseTreeBuffer`.
        ("n_splits", "i8"),
        ("n_leaves", "i8"),  # Only finalised leaves are counted.
        ("n_set_words", "i8"),
        ("heap_size", "i8"),
        ("n_free_slots", "i8"),
    ]
)


class LeafwiseInputs(NamedTuple):
    """What all threads read and none writes."""

    bins: Bins
    layout: HistogramLayout
    rowwise: RowwiseBins
    parameters: LeafwiseParameters


class LeafwiseTeam(NamedTuple):
    """What the threads that grow one tree share."""

    barrier: Barrier
    pairs: Integers  # Each row's pair.
    block_sums: Floats  # See `objective.compute_gradients`.
    histograms: Integers  # A pool, with one histogram in each slot.
    partial_histograms: Integers  # Where rows are divided, each rank after the first has one.
    mailboxes: Records  # LEAF records of shape (2, team_size, 2), for `all_gather`.


# These are positions in `LeafwiseWorkspace.nodes`. The root is made in the place of a left child.
PARENT, LEFT, RIGHT = range(3)
ROOT = LEFT


class LeafwiseWorkspace(NamedTuple):
    """One thread's own copy of the growing tree, and its scratch space for partitioning rows."""

    thread: Records  # One THREAD.
    scale: Records  # One SCALE.
    n_rounds_seen: Integers  # A worker's count for `wait_for_task`.
    heap: Records  # The leaves that have a split, by its gain.
    nodes: Records  # The leaf that is being split, and its two children.
    free_slots: Integers  # A stack of the unused rows of `team.histograms`.
    rows: Codes  # Row numbers, ordered so that each leaf's are consecutive.
    spill: Codes  # Scratch space for `partition`.
    codes: Codes  # Scratch space with an item for each row.
    goes_right: NDArray[np.uint8]  # For each bin of the feature that is being split on.


class LeafwiseSearchScratch(NamedTuple):
    """One thread's scratch space for searching a histogram."""

    monotonic_signs: Floats  # Shape (n_lane_groups, LANES), or empty without constraints.
    is_drawn: NDArray[np.uint8]  # For each new leaf and feature, whether it may be split on.
    lanes: Floats  # Two vectors: each lane's `min_left_rows`, and then its penalty.
    ranked_cells: Integers  # A lane group of categorical features, with ranks in place of bins.
    category_keys: Floats
    category_codes: Codes
    category_ranks: Codes


class LeafwiseWorker(NamedTuple):
    """All that one thread works with."""

    team: LeafwiseTeam
    workspace: LeafwiseWorkspace
    scratch: LeafwiseSearchScratch


FIRST_TREE, ROUND_KEY = range(2)  # These are positions in `LeafwiseTreeBuffer.next_round`.


class LeafwiseTreeBuffer(NamedTuple):
    """Where the kernel writes the trees of several rounds, until Python collects them."""

    next_round: Integers  # Python sets the row for the round's first tree, and its random key.
    round_parameters: Records  # One ROUND_PARAMETERS, which Python may set between rounds.
    row_leaves: NDArray[np.int32]  # With `refits_leaves`, each row's leaf, or ~leaf if unsampled.
    row_weights: Integers  # Each row's quantised weight. It is empty if all rows weigh the same.
    # The others have a row for each tree.
    sizes: Integers  # The number of splits, and of words in `sets`.
    splits: Records
    gains: Floats
    values: Floats
    leaf_weights: Integers  # The sum of `row_weights` over each leaf's sampled rows.
    sets: Codes
    losses: Floats  # The weighted sum of the rows' losses before the tree.


_Sum = TypeVar("_Sum", int, Vector)


@inline
def count_rows(hessian_and_count: _Sum, scale: Record) -> _Sum:
    """The number of rows in a sum of pairs."""
    return hessian_and_count & ((1 << scale.count_bits) - 1)
