"""Names for the types of arrays, and the arithmetic of their sizes."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Indices = NDArray[np.intp]  # Positions of rows, columns or members.
Mask = NDArray[np.bool_]
Codes = NDArray[np.uint32]  # Bin codes, or row numbers inside a kernel.
Integers = NDArray[np.int64]  # Counts, offsets, or the exact sums of a histogram.
Records = NDArray[np.void]  # An array with a structured dtype.
Record = np.record  # One item of `Records` inside a kernel, where its fields are attributes.


def ceil_div(count: int, size: int) -> int:
    """The number of parts of `size` items that it takes to hold `count` items."""
    return (count + size - 1) // size
