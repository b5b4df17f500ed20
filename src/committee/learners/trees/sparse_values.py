"""The leaf values of trees of many classes, without their zeros.

A leaf has a probability for every class, but holds rows of only a few. So the probabilities go in a
sparse matrix, and the trees' own values become one column: each leaf's likeliest class.
"""

import numpy as np
from scipy import sparse

from committee.data.task import Task
from committee.engine.runtime.arrays import Floats, Records

# One entry of that matrix. It is part of the model file's format.
ENTRY = np.dtype([("row", "<i4"), ("label", "<i4"), ("probability", "<f8")])

_MIN_CLASSES = 32
_MAX_DENSITY = 1 / 8  # Values that are denser predict faster as they are, and take little more.


def has_many_classes(task: Task) -> bool:
    """Whether trees for this task may have sparse values."""
    return task.is_classification and task.n_classes >= _MIN_CLASSES


def is_worth_keeping(matrix: sparse.csr_array) -> bool:
    """Whether the values are better kept in this form than dense."""
    n_rows, n_classes = matrix.shape
    return matrix.nnz <= _MAX_DENSITY * n_rows * n_classes


def likeliest_classes(values: Floats) -> Floats:
    """One column of class codes, as a tree's values. The first class wins a tie."""
    return values.argmax(axis=1, keepdims=True).astype(np.float64)


def to_sparse(values: Floats) -> sparse.csr_array:
    """As `csr_array(values)`, which takes several times as long to find the entries."""
    positions = np.flatnonzero(values != 0)
    row_starts = positions.searchsorted(np.arange(len(values) + 1) * values.shape[1])
    labels = positions % values.shape[1]
    return sparse.csr_array((values.take(positions), labels, row_starts), values.shape)


def to_entries(matrix: sparse.csr_array) -> Records:
    """The matrix as an array of ENTRY."""
    entries = np.empty(matrix.nnz, ENTRY)
    entries["row"] = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    entries["label"] = matrix.indices
    entries["probability"] = matrix.data
    return entries


def from_entries(entries: Records, shape: tuple[int, int]) -> sparse.csr_array:
    """The inverse of `to_entries`. It checks every index, since kernels check none."""
    if not isinstance(entries, np.ndarray) or entries.dtype != ENTRY or entries.ndim != 1:
        raise ValueError("The trees are damaged: their values have the wrong type or shape.")
    for name, size in zip(("row", "label"), shape, strict=True):
        if ((entries[name] < 0) | (entries[name] >= size)).any():
            raise ValueError("The trees are damaged: a value lies outside its leaves or classes.")
    return sparse.csr_array((entries["probability"], (entries["row"], entries["label"])), shape)
