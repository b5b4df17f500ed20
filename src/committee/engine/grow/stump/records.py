"""The records that the stump's kernels share.

A *sample* is one row of the table. The *statistics* of some samples are each class's weight or, in
regression, the weighted sum of the centred target and then the weight.

There is a histogram for each class. In regression there is one for the samples below the mean and
one for the others, as `criterion.upper_bound` needs. So there are as many histograms as statistics.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.grow.stump.coarse_bins import CoarseBinIndex
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.histogram.rowwise import RowwiseBins
from committee.engine.runtime.arrays import Codes, Floats, Integers, Records
from committee.engine.runtime.jit import CACHE_LINE_BYTES

LEFT, RIGHT, MISSING, N_LEAVES = range(4)

# A thread has its own best split, and a copy for the others to read after each step.
OWN, AFTER_SCAN, AFTER_REFINING, AFTER_ROUTING, N_SPLIT_COPIES = range(5)

# A thread's `statistics` are those left of a threshold, those before the current bin, and those of
# all samples whose value is present.
LEFT_SUMS, SUMS_BEFORE_BIN, PRESENT_SUMS, N_STATISTIC_SETS = range(4)
LEAF_VALUES = PRESENT_SUMS  # Once the search is over, that array is reused.

_BEST_SPLIT_FIELDS = {
    "score": "f8",
    "feature": "i8",  # It is -1 while there is no split.
    "threshold_code": "i8",  # The highest rank that goes left, or the one category's code.
    "threshold": "f8",
    # The nearest ranks on either side of the threshold, among the samples that have weight.
    "last_left": "i8",
    "first_right": "i8",
}
BEST_SPLIT = np.dtype(
    {
        "names": list(_BEST_SPLIT_FIELDS),
        "formats": list(_BEST_SPLIT_FIELDS.values()),
        "itemsize": CACHE_LINE_BYTES,  # No two threads then write to the same cache line.
    }
)


class StumpTrainingSet(NamedTuple):
    """What a stump learns from."""

    is_classifier: bool
    y: Floats  # Shape (n_rows,): class codes, or the target.
    sample_weight: Floats  # Shape (n_rows,).


class StumpQuantisation(NamedTuple):
    """How targets and weights become the integers that histograms sum."""

    mean: float  # It is subtracted from the target. It is 0 in classification.
    target_scale: float  # The factor for the weight times the centred target.
    weight_scale: float  # The factor for the weight.


class StumpSharedWorkspace(NamedTuple):
    """The arrays that the threads of a team share."""

    is_allowed: NDArray[np.uint8]  # Shape (n_features,): whether the stump may use each.
    upper_bounds: Floats  # For each cell of a histogram, the most that a threshold in it can score.
    base_scores: Floats  # Shape (n_lane_groups, LANES): what all splits of a feature score alike.
    present_sums: Floats  # Shape (n_lane_groups, n_statistics, LANES): missing values left out.
    # A row for each block of samples: three sums for quantisation, then each statistic by leaf.
    block_sums: Floats
    predictions: Floats  # Shape (padded n_rows,): each sample's predicted class or value.


class StumpThreadWorkspaces(NamedTuple):
    """The scratch arrays of all threads. The first axis of each is the thread."""

    # Shape (n_threads, n_histograms, layout.size). The first thread's receive the sums of all.
    histograms: Integers
    best_splits: Records  # Shape (n_threads, N_SPLIT_COPIES), of BEST_SPLIT.
    statistics: Floats  # Shape (n_threads, N_STATISTIC_SETS, n_statistics, LANES).
    pairs: Integers  # Shape (n_threads, 2 * ROW_BLOCK): what a block of samples adds to cells.
    scratch: Codes  # Shape (n_threads, ROW_BLOCK): a block's histogram numbers, rows or ranks.


class StumpContext(NamedTuple):
    """All that is kept from one stump to the next: the binned table and the workspaces."""

    ranks: Bins  # The table with a code for each distinct value.
    layout: HistogramLayout  # Where the coarse bins lie in a histogram.
    rowwise_bins: RowwiseBins  # The coarse bins of each row.
    coarse_index: CoarseBinIndex
    shared: StumpSharedWorkspace
    threads: StumpThreadWorkspaces
