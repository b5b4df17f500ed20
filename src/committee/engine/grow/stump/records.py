"""The data that the stump's kernels share.

There is a histogram, or *plane*, for each class; in regression, one for the rows above the mean
and one for the rest. A side is described by *channels*: the classes' weights, or the sum of the
target and then the weight.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import Bins
from committee.engine.grow.stump.coarse import Inside
from committee.engine.histogram.layout import HistogramLayout
from committee.engine.histogram.rowwise import RowwiseBins
from committee.engine.runtime.arrays import Codes, Floats, Integers

LEFT, RIGHT, MISSING = range(3)
OWN, AFTER_SCAN, AFTER_BINS, AFTER_ROWS = range(4)  # a best split, and its copies for the others
LEFTS, BEFORE, WHOLES = range(3)  # lines: left sums, those before the current bin, and of all rows
VALUES = WHOLES  # once the search is over
# The cut is the last rank on the left, or the category's code. A record fills a cache line.
BEST = np.dtype(
    {
        "names": ["score", "feature", "cut", "threshold", "last_left", "first_right"],
        "formats": ["f8", "i8", "i8", "f8", "i8", "i8"],
        "itemsize": 64,
    }
)


class Sample(NamedTuple):
    """What a stump learns from."""

    classify: bool
    y: Floats  # class codes or values
    weight: Floats


class Units(NamedTuple):
    """How rows become integers."""

    mean: float  # taken off the target
    per_amount: float
    per_weight: float


class Search(NamedTuple):
    """What the threads work out together."""

    allowed: NDArray[np.uint8]  # for each column
    bounds: Floats  # for each cell: no cut inside its bin scores more
    bases: Floats  # groups by lanes: what each score of the column has besides its two sides
    wholes: Floats  # groups by channels by lanes: the rows that are not missing
    block_sums: Floats  # three for the units, then branches by channels
    output: Floats  # each row's class or value, padded


class Desks(NamedTuple):
    """Each array has a row a thread."""

    planes: Integers  # by histogram; the first thread's end up with the sums of all
    bests: NDArray[Any]  # BEST, from OWN to AFTER_ROWS
    lines: Floats  # from LEFTS to WHOLES, by channels by lanes
    pairs: Integers  # for a block of rows
    codes: Codes  # likewise


class Job(NamedTuple):
    ranks: Bins
    layout: HistogramLayout
    lists: RowwiseBins
    inside: Inside
    search: Search
    desks: Desks
