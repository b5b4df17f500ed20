"""Collect trees as they are grown, without holding a large forest in memory twice."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from committee.engine.tree.trees import CONCATENATED_FIELDS, Trees

_HEADROOM = 1.25  # Too much is harmless: pages that are never written to take no memory.


class TreeAccumulator:
    """Copies trees into arrays whose final size is estimated from the trees so far."""

    def __init__(self, n_expected: int) -> None:
        self._n_expected = n_expected
        self._n_trees = 0
        self._n_columns = 0
        self._buffers: dict[str, NDArray] = {}
        self._lengths = dict.fromkeys(CONCATENATED_FIELDS, 0)  # How much of each buffer is used.
        self._starts = [np.zeros((1, 3), np.int64)]

    def add(self, trees: Trees) -> None:
        """Append copies of some trees."""
        self._n_trees += len(trees)
        self._n_columns = trees.n_columns
        self._starts.append(self._starts[-1][-1] + trees.starts[1:])
        for name in CONCATENATED_FIELDS:
            self._append(name, getattr(trees, name))

    def trees(self, positions: Sequence[int]) -> Trees:
        """Some of the trees. Taking all of them copies nothing."""
        arrays = {name: self._buffers[name][:length] for name, length in self._lengths.items()}
        starts = np.concatenate(self._starts)
        return Trees(**arrays, starts=starts, n_columns=self._n_columns).take(positions)

    def _append(self, name: str, items: NDArray[np.generic]) -> None:
        buffer = self._buffers.setdefault(name, items[:0].copy())
        start = self._lengths[name]
        stop = start + len(items)
        if stop > len(buffer):
            capacity = int(_HEADROOM * stop * max(self._n_expected / self._n_trees, 1))
            larger = np.empty((capacity, *buffer.shape[1:]), buffer.dtype)
            _copy_bytes(buffer[:start], larger[:start])
            buffer = self._buffers[name] = larger
        _copy_bytes(items, buffer[start:stop])
        self._lengths[name] = stop


def _copy_bytes(source: NDArray[np.generic], target: NDArray[np.generic]) -> None:
    """Copy as plain bytes, since NumPy copies records slowly, field by field."""
    target.view(np.uint8)[:] = source.view(np.uint8)
