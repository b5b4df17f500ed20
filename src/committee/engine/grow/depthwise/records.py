"""The data that the deep grower's kernels share.

A node's rows are described as *planes*: each is an amount a row, to be summed on the left of a
cut. There is one for each class in the node or for each target; then, in regression, one of
weights; then, where leaves have a least size, one of ones. The searches know only planes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats

FEW_ROWS = 16  # up to here, comparing all rows with all beats a histogram
BATCH_ROWS = 255  # up to here, a batch of columns beats one at a time
MOST_BATCH_ROWS = 16_384  # even with many classes


class DepthwiseParameters(NamedTuple):
    logarithmic: bool  # entropy or Poisson deviance; otherwise Gini or squared error
    random_cuts: bool
    max_bins: int  # candidates for a column in one node; 0: every value
    n_tried: int  # columns a node
    max_depth: int
    max_splits: int  # 0: no limit, and depth first
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_share: float  # of the tree's weight
    min_gain: float  # over the tree's weight


class Lot(NamedTuple):
    """Trees to grow in one call: a small one takes less time than the call."""

    seeds: NDArray[np.int64]
    weights: Floats  # trees by rows
    total_weights: Floats
    columns: NDArray[np.int64]  # trees by the columns that they may use, or one row for all
    order: Codes  # every row, by class if there are classes
    labels: NDArray[np.int32]  # This and the rest are as in `Sample`.
    targets: Floats
    by_row: Codes
    monotone: NDArray[np.int8]


class Sample(NamedTuple):
    """What one tree learns from."""

    rows: Codes  # those with weight, by class and then ascending; rearranged as the tree grows
    weight: Floats  # for every row of the table
    labels: NDArray[np.int32]  # empty in regression
    targets: Floats  # rows by targets; empty in classification
    features: NDArray[np.int64]  # the columns it may use; shuffled as the tree grows
    by_row: Codes  # every code again, rows by padded columns, if each node tries them all; or empty
    monotone: NDArray[np.int8]  # a sign for every column, or empty


PLANE = np.dtype(
    [
        ("first", "i8"),  # the node's rows that have an amount here: a class's are together
        ("stop", "i8"),
        ("amounts", "i8"),  # where the amount of the node's first row is in `Room.amounts`
        ("total", "f8"),
        ("label", "i8"),
        ("mean", "f8"),
    ]
)
NODE = np.dtype(
    [
        # The node being searched:
        ("key", "i8"),  # for its random choices
        ("constant", "i8"),  # a bit for each of the first 63 columns known to hold one value
        ("n_rows", "i8"),
        ("n_values", "i8"),  # planes of classes or targets
        ("n_planes", "i8"),
        ("weight_plane", "i8"),  # 0: none, the classes add up to the weight
        ("count_plane", "i8"),  # 0: none
        ("weight", "f8"),
        ("impurity", "f8"),
        ("unsplit", "f8"),  # its score in one piece
        ("offset", "f8"),  # keeps scores away from zero, where `blur` would not hide noise
        ("centre", "f8"),  # taken off the last target's amounts
        ("lowest", "f8"),  # bounds on its values under monotonic constraints
        ("highest", "f8"),
        ("min_leaf_rows", "f8"),
        ("min_leaf_weight", "f8"),
        ("logarithmic", "i8"),
        ("constrained", "i8"),
        ("has_categories", "i8"),
        ("most_bins", "i8"),  # that `Room.cells` has room for
        # Its best split so far:
        ("merit", "f8"),  # the score, less any penalty
        ("score", "f8"),
        ("feature", "i8"),
        ("cut", "i8"),  # the last code on the left
        ("threshold", "f8"),  # NaN unless it was drawn at random; or AT_EDGE
        ("missing_right", "i8"),
        ("n_listed", "i8"),  # categories in `Room.listed`; 0 for a cut
        ("left_weight", "f8"),
        ("left_value", "f8"),  # the last class's or target's sum
    ]
)
PENDING = np.dtype(
    [
        ("priority", "f8"),  # the gain
        ("threshold", "f8"),
        ("test", "i8"),
        ("left_share", "f8"),
        ("start", "i8"),
        ("middle", "i8"),
        ("stop", "i8"),
        ("depth", "i8"),
        ("number", "i8"),  # as a node
        ("key", "i8"),
        ("constant", "i8"),
        ("lowest", "f8"),
        ("highest", "f8"),
        ("boundary", "f8"),  # between the children's values, where the column is constrained
    ]
)
PROGRESS = np.dtype(
    [(name, "i8") for name in ("tree", "n_rows", "n_splits", "n_values", "n_words", "n_pending")]
    + [("work", "i8"), ("min_gain", "f8")]
)


class Room(NamedTuple):
    """One thread's scratch space for searching a node."""

    node: NDArray[Any]  # one NODE
    planes: NDArray[Any]
    amounts: Floats
    codes: Codes  # one column's, for the node's rows
    positions: Codes  # for a sparse table: each row's in the node
    entries: Codes  # those of the rows that the codes belong to
    places: Codes  # those rows' bins
    cells: Floats  # planes by bins
    pairs: Floats  # two planes while they are filled: copies by bins by 2
    keys: Codes  # rows by eight columns, for a batch
    batch: NDArray[np.int64]  # those columns
    signs: Floats  # their constraints
    cuts: Codes  # lines by columns
    scores: Floats  # likewise
    thresholds: Floats  # their random thresholds
    ladders: NDArray[np.int64]  # every column's, for them
    marks: NDArray[np.int64]  # a bit a code, then a bit for each of those words; kept clear
    marks_before: Codes
    offsets: Codes  # what each bin stands for
    level_keys: Floats
    level_bins: Codes
    level_ranks: Codes
    listed: Codes
    sides: NDArray[np.uint8]  # a mark for each listed category; kept clear
    rows: Codes  # for `Sample`
    features: NDArray[np.int64]


class Growing(NamedTuple):
    """A tree under way."""

    progress: NDArray[Any]  # one PROGRESS
    pending: NDArray[Any]  # nodes whose split is found and whose children are not searched
    splits: NDArray[Any]
    gains: Floats
    values: Floats
    sets: Codes
    pure_values: NDArray[np.int64]  # for each class, the row of `values` that its pure leaves share


class Grove(NamedTuple):
    """A lot's trees end to end, as in `Trees`, and the parts of `Growing` that they share."""

    splits: NDArray[Any]
    gain_shares: NDArray[np.float32]
    values: Floats
    sets: Codes
    starts: NDArray[np.int64]
    tree_gains: Floats
    progress: NDArray[Any]
    pending: NDArray[Any]
    gains: Floats
    pure_values: NDArray[np.int64]
