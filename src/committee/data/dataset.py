"""X, y and the weights of the same rows, kept together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats


class Dataset(NamedTuple):
    """Some rows, with their targets and weights."""

    table: Table
    target: Target
    weight: Floats | None

    def take(self, rows: NDArray[np.intp]) -> "Dataset":
        weight = None if self.weight is None else self.weight[rows]
        return Dataset(self.table.take(rows), self.target.take(rows), weight)
