"""The records that the depthwise grower's kernels share.

A *sample* is one row of the table. A *statistic* is a sum over samples that the criterion needs,
and an *addend* is what one sample adds to it. A node has these statistics, in this order:

- the weight of each class that occurs in it, or the weighted sum of each target;
- in regression, the weight;
- if `min_samples_leaf` is above 1, the number of samples.

The searches add up every statistic in the same way, whatever it stands for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats, Floats32, Integers, Records

MAX_PAIRWISE_SAMPLES = 16  # Up to here, comparing all samples with each other beats a histogram.
SMALL_NODE_SAMPLES = 255  # Up to here, a batch of features beats one feature at a time.
MAX_BATCH_SAMPLES = 16_384  # A larger node is not searched in batches, even with many classes.
N_TRACKED_FEATURES = 63  # So many features have a bit in `constant_features`.


class DepthwiseParameters(NamedTuple):
    """The criterion, the splitter and the limits of growth."""

    logarithmic: bool  # Entropy or Poisson deviance if true, else Gini or squared error.
    has_random_thresholds: bool  # It is true for splitter="random".
    max_bins: int  # The most thresholds to try for one feature in one node, or 0 for all.
    max_features: int  # The features to try in each node: scikit-learn's `max_features`.
    max_depth: int
    max_splits: int  # With a limit, growth is best first. With 0, it is depth first.
    min_samples_split: int  # scikit-learn's `min_samples_split`.
    min_samples_leaf: int  # scikit-learn's `min_samples_leaf`.
    min_weight_fraction_leaf: float  # The least weight of a leaf, as a fraction of the tree's.
    min_gain: float  # The least gain of a split, divided by the tree's weight.
    # Whether a constrained feature's missing values, once split off, lose the bounds that it set.
    frees_missing: bool


class DepthwiseInputs(NamedTuple):
    """The inputs of several trees, since a small tree takes less time than a call of the kernel."""

    seeds: Integers  # Shape (n_trees,).
    sample_weights: Floats  # Shape (n_trees, n_rows).
    total_weights: Floats  # Shape (n_trees,).
    features: Integers  # Shape (n_trees or 1, n_features): those that each tree may use.
    row_order: Codes  # Shape (n_rows,): every row, sorted by class if there are classes.
    # The other fields are as in `DepthwiseTrainingSet`.
    labels: NDArray[np.int32]
    targets: Floats
    row_major_codes: Codes
    monotonic_cst: NDArray[np.int8]


class DepthwiseTrainingSet(NamedTuple):
    """What one tree learns from."""

    # The rows that have weight. Each node owns a slice, which is sorted by class and then by row.
    samples: Codes
    sample_weight: Floats  # Shape (n_rows,).
    labels: NDArray[np.int32]  # Shape (n_rows,): class codes. It is empty in regression.
    targets: Floats  # Shape (n_rows, n_targets). It is empty in classification.
    features: Integers  # Shape (n_features,): those that it may use, shuffled as it grows.
    # Shape (n_rows, padded n_features): a copy of the codes. It is empty unless every node tries
    # every feature.
    row_major_codes: Codes
    monotonic_cst: NDArray[np.int8]  # -1, 0 or 1 for each column. It is empty if there are none.


STATISTIC = np.dtype(
    [
        # The range of the node's samples that add to it. Those of one class are adjacent.
        ("start", "i8"),
        ("stop", "i8"),
        ("first_addend", "i8"),  # The node's sample `i` adds `addends[first_addend + i]`.
        ("total", "f8"),  # Its sum over the node.
        ("label", "i8"),  # Its class, if it is a class's weight.
        ("target_mean", "f8"),  # The target's weighted mean, if it is a target's sum.
    ]
)
NODE = np.dtype(
    [
        # These fields describe the node that is being searched.
        ("key", "i8"),  # The key of its random numbers.
        ("constant_features", "i8"),  # A bit for each feature that is known to be constant in it.
        ("n_samples", "i8"),
        ("n_outputs", "i8"),  # The number of its statistics that belong to classes or targets.
        ("n_statistics", "i8"),
        ("weight_statistic", "i8"),  # Its index, or 0 in classification, where classes sum to it.
        ("count_statistic", "i8"),  # Its index, or 0 if samples are not counted.
        ("weight", "f8"),
        ("impurity", "f8"),  # Summed over the samples, and not divided by their weight.
        ("unsplit_score", "f8"),  # Its score as a single leaf, without the offset.
        ("score_offset", "f8"),  # Keeps scores from zero, where `round_for_ties` leaves noise.
        ("target_shift", "f8"),  # What was subtracted from the last target in its addends.
        ("lower_bound", "f8"),  # The bounds that monotonic constraints put on its values.
        ("upper_bound", "f8"),
        # These are the same throughout a tree.
        ("min_samples_leaf", "f8"),
        ("min_weight_leaf", "f8"),
        ("logarithmic", "i8"),  # As in `DepthwiseParameters`.
        ("is_constrained", "i8"),  # Whether there are monotonic constraints.
        ("has_categories", "i8"),  # Whether any feature is categorical.
        ("bin_capacity", "i8"),  # The most bins that fit in `DepthwiseWorkspace.sums`.
        # These describe the node's best split so far.
        ("penalised_score", "f8"),  # Splits compete on this. It is -inf while there is none.
        ("score", "f8"),
        ("feature", "i8"),
        ("threshold_code", "i8"),  # The highest code that goes left.
        ("threshold", "f8"),  # A random threshold, AT_EDGE, or NaN for the midpoint.
        ("missing_right", "i8"),
        ("n_set_categories", "i8"),  # The size of its category set, or 0 if it has a threshold.
        ("left_weight", "f8"),
        ("left_output_sum", "f8"),  # The last class's or target's statistic on the left.
    ]
)
# A node whose split is chosen and whose samples are partitioned, but whose children are not yet
# searched.
FRONTIER_NODE = np.dtype(
    [
        ("priority", "f8"),  # The split's gain: the decrease in summed impurity.
        # These three are as in SPLIT.
        ("threshold", "f8"),
        ("test", "i8"),
        ("left_share", "f8"),
        # The left child has `samples[start:middle]`, and the right one `samples[middle:stop]`.
        ("start", "i8"),
        ("middle", "i8"),
        ("stop", "i8"),
        ("depth", "i8"),
        ("node_id", "i8"),  # 0 for the root. The children of split `i` are `2i + 1` and `2i + 2`.
        # These four are as in NODE.
        ("key", "i8"),
        ("constant_features", "i8"),
        ("lower_bound", "f8"),
        ("upper_bound", "f8"),
        ("middle_value", "f8"),  # Midway between the children's values, if there are constraints.
    ]
)
# What monotonic constraints need to know of a split, to climb from a node to the root. Its fields
# are as in FRONTIER_NODE.
ANCESTOR = np.dtype([("node_id", "i8"), ("middle_value", "f8")])
BUILDER_STATE = np.dtype(
    [
        ("tree", "i8"),  # The index of the tree that is being grown.
        ("n_samples", "i8"),  # Its rows that have weight.
        # How much it has used of `splits`, `values`, `sets` and `frontier`.
        ("n_splits", "i8"),
        ("n_values", "i8"),
        ("n_set_words", "i8"),
        ("n_frontier", "i8"),
        ("work", "i8"),  # About how many codes this call of the kernel has searched.
        ("min_gain", "f8"),  # The parameter, times the tree's weight.
    ]
)


class DepthwiseWorkspace(NamedTuple):
    """One thread's scratch arrays for searching a node.

    Shapes are those in use. Most arrays are flat and longer, and are padded to whole vectors.
    """

    node: Records  # One NODE.
    statistics: Records  # Shape (n_statistics,), of STATISTIC.
    addends: Floats  # Runs of `n_samples`: the weights, then each target's, and ones at the end.
    # Shape (n_statistics, n_bins) for one feature, or (n_candidates, n_statistics, LANES) for a
    # batch: first histograms, and then the sums on the left of each threshold.
    sums: Floats

    # These serve the search of one feature.
    codes: Codes  # Shape (n_samples,): the feature's codes.
    sample_bins: Codes  # Shape (n_samples,): the bin of each of those codes.
    cells: Floats  # Shape (n_copies, n_bins, 2): two statistics while they are being summed.
    occupied_bits: Integers  # A bit for each bin, then one for each of those words. Kept clear.
    n_occupied_before: Codes  # For each word of bins, the occupied bins in earlier words.
    original_bins: Codes  # Shape (n_bins,): each bin's number before empty ones were dropped.

    # These are empty unless the table is sparse.
    row_positions: Codes  # Shape (n_rows,): each row's position among the node's samples.
    entry_positions: Codes  # Shape (n_entries,): the position of the sample of each of `codes`.

    # These serve the search of a batch of features, one in each lane.
    batch_features: Integers  # Shape (LANES,).
    batch_codes: Codes  # Shape (n_samples, LANES).
    batch_constraints: Floats  # Shape (LANES,): the features' monotonic constraints.
    batch_thresholds: Floats  # Shape (LANES,): the features' random thresholds.
    candidate_codes: Codes  # Shape (n_candidates, LANES): the highest code that goes left.
    candidate_scores: Floats  # Shape (n_candidates, LANES).

    skip_index: Integers  # Shape (n_columns, 2) if thresholds are random: see `make_skip_index`.

    # These have an item for each category that occurs in the node.
    category_keys: Floats  # What the categories are ordered by.
    category_bins: Codes
    category_ranks: Codes

    category_set: Codes  # The best split's categories that go opposite to the missing values.
    is_in_set: NDArray[np.uint8]  # For each code, whether it is in that set. Kept clear.

    # If there are constraints, whether each column is missing throughout the node. Kept clear.
    is_missing: NDArray[np.uint8]

    # These hold the fields of `DepthwiseTrainingSet` that change as the tree grows.
    samples: Codes
    features: Integers


class DepthwiseTree(NamedTuple):
    """The tree that is being grown, as views of the arrays in `DepthwiseOutput`."""

    state: Records  # One BUILDER_STATE.
    frontier: Records  # Of FRONTIER_NODE. Its last two items are the parent and the heap's scratch.
    splits: Records  # Shape (max_splits,), of SPLIT.
    gains: Floats  # Shape (max_splits,).
    ancestry: Records  # Shape (max_splits,), of ANCESTOR. It is empty if there are no constraints.
    values: Floats  # Shape (max_values, n_outputs): the leaves' values.
    sets: Codes  # The words of its category sets.
    pure_leaves: Integers  # For each class, the row of `values` that its pure leaves share, or -1.


class DepthwiseOutput(NamedTuple):
    """The trees of one `DepthwiseInputs`, and the state from which the kernel resumes them."""

    # The trees lie end to end in these, as in `Trees`.
    splits: Records  # Shape (max_splits,), of SPLIT.
    gain_shares: Floats32  # Shape (max_splits,).
    values: Floats  # Shape (max_values, n_outputs).
    sets: Codes
    starts: Integers  # Shape (n_trees + 1, 3): where each tree begins in splits, values and sets.
    tree_gains: Floats  # Shape (n_trees,).
    # These are as in `DepthwiseTree`, and each tree reuses them.
    state: Records
    frontier: Records
    gains: Floats
    ancestry: Records
    pure_leaves: Integers
