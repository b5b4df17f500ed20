"""Names for the types of arrays, and the arithmetic of their sizes."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Indices = NDArray[np.intp]  # Positions of rows, columns or members.
Mask = NDArray[np.bool_]
Codes = NDArray[np.uint32]  # Bin codes, or row numbers inside a kernel.
Cells = NDArray[np.int64]  # The exact integer sums of a histogram.


def ceil_div(count: int, size: int) -> int:
    """The number of parts of `size` items that it takes to hold `count` items."""
    return (count + size - 1) // size
