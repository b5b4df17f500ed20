"""A weighted sum of trees, in the form that the prediction kernels take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes, Floats, Integers, Records


class WeightedTrees(NamedTuple):
    """The arrays of `Trees`, and how each tree's leaf values are added to the result."""

    splits: Records  # Shape (n_splits,), of all the trees.
    sets: Codes  # Shape (n_words,): the packed category sets.
    starts: Integers  # Shape (n_trees + 1, 3): where each tree's splits, values and sets begin.
    values: Floats  # Shape (n_values, n_tree_outputs): the leaves' predictions.
    weights: Floats  # Shape (n_trees,): the factor of each tree's values.
    first_columns: NDArray[np.int32]  # Shape (n_trees,): the result's column for a tree's output 0.
