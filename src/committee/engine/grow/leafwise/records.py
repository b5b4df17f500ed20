"""The data that the boosting kernels share.

A row's *pair* is its negative gradient, and its hessian above a count of 1 in the low bits, each
scaled to an integer. A *crew* is the threads that grow one tree together: every one keeps its own
copy of the leaves and reaches the same decisions, so only sums and proposals pass between them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.histogram.rowwise import RowwiseBins
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.jit import inline


class LeafwiseParameters(NamedTuple):
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_hessian: float
    min_gain: float
    l2: float
    max_step: float  # of a leaf, before the learning rate
    subsample: float
    n_tried: int  # columns a node
    random_cuts: bool
    min_level_rows: int  # a rarer category in a node goes with the missing values
    deferred: bool  # Python sets the leaves' values and updates the scores


SCALE = np.dtype(  # One tree's rules, in the units of its pairs.
    [
        ("count_bits", "i8"),
        ("per_gradient", "f8"),
        ("per_hessian", "f8"),
        ("l2", "f8"),
        ("min_hessian", "f8"),
        ("min_gain", "f8"),
        ("mean_hessian", "f8"),
        ("noise", "f8"),  # the gain that one free parameter finds by chance
    ]
)
LEAF = np.dtype(
    [
        ("start", "i8"),  # this thread's sampled rows in the leaf
        ("stop", "i8"),
        ("other_start", "i8"),  # and its rows that are not sampled
        ("other_stop", "i8"),
        ("gradient", "i8"),
        ("packed", "i8"),
        ("depth", "i8"),
        ("number", "i8"),  # as a node
        ("key", "i8"),  # for its random choices
        ("slot", "i8"),  # its histogram, or -1
        ("lowest", "f8"),  # bounds on gradient / hessian, under monotonic constraints
        ("highest", "f8"),
        # Its best split:
        ("priority", "f8"),  # the gain; 0 for none
        ("feature", "i8"),
        ("group", "i8"),
        ("lane", "i8"),
        ("cut", "i8"),  # the last code or rank on the left
        ("missing_right", "i8"),
        ("left_gradient", "i8"),
        ("left_packed", "i8"),
    ]
)
SEAT = np.dtype(  # A thread's place in the work, and the count of things in its tree so far.
    [
        (name, "i8")
        for name in (
            *("thread", "n_threads", "rank", "crew_size", "crew", "n_crews"),
            "by_rows",  # The crew divides the rows; otherwise it divides the panels.
            *("start", "stop"),  # the rows whose derivatives and scores it works out
            *("softmax_start", "softmax_stop"),
            *("tree", "n_splits", "n_leaves", "n_words", "n_pending", "n_free"),
        )
    ]
)


class Crew(NamedTuple):
    barrier: Integers
    pairs: Integers
    block_sums: Floats
    histograms: Integers  # one a slot
    partials: Integers  # one a rank after the first, where rows are divided
    proposals: NDArray[Any]  # LEAF: [turn, rank, child]


class Desk(NamedTuple):
    """One thread's own."""

    seat: NDArray[Any]  # one SEAT
    scale: NDArray[Any]  # one SCALE
    answered: Integers  # calls of the leader, and turns at proposing
    leaves: NDArray[Any]  # a heap of those that can be split
    family: NDArray[Any]  # the leaf being split, its left child and its right
    free_slots: Integers
    rows: Codes
    spill: Codes
    codes: Codes
    sides: NDArray[np.uint8]  # a side for each code


class Lens(NamedTuple):
    """One thread's room for searching a histogram."""

    signs: Floats  # groups by lanes: the monotonic constraints; empty if there are none
    tried: NDArray[np.uint8]  # for each child and column, whether it may be used
    lanes: Floats  # the least rows on the left in each lane, then the penalties
    ranked: Integers  # a group of categories, in the order of their means
    level_keys: Floats
    level_codes: Codes
    level_ranks: Codes


class Job(NamedTuple):
    """What no thread writes to."""

    bins: Bins
    layout: HistogramLayout
    lists: RowwiseBins
    rules: LeafwiseParameters


class Worker(NamedTuple):
    crew: Crew
    desk: Desk
    lens: Lens


class Harvest(NamedTuple):
    """Room for the trees of several rounds; each array has a row a tree."""

    plan: Integers  # the next round's first tree, and its key
    sizes: Integers  # splits and words of sets
    splits: NDArray[Any]
    gains: Floats
    values: Floats
    sets: Codes
    losses: Floats  # before the tree
    row_leaves: NDArray[np.int32]  # of the last tree, if deferred; `~leaf` for a row not sampled


@inline
def rows_in(packed: Any, scale: Any) -> Any:
    """The count in the low bits of a sum of pairs."""
    return packed & (1 << scale.count_bits) - 1
