"""Collect trees as they are grown, without holding a large forest twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.tree.trees import PARTS, Trees


class TreeAccumulator:
    """Copies trees to their final place, in arrays sized from the first of them."""

    def __init__(self, n_expected: int) -> None:
        self._n_expected, self._n_trees = n_expected, 0
        self._parts: dict[str, NDArray[Any]] = {}
        self._sizes = dict.fromkeys(PARTS, 0)
        self._starts = [np.zeros((1, 3), np.int64)]

    def add(self, trees: Trees) -> None:
        self._n_trees, self._n_columns = self._n_trees + len(trees), trees.n_columns
        self._starts.append(self._starts[-1][-1] + trees.starts[1:])
        for name, start in self._sizes.items():
            new = getattr(trees, name)
            old, stop = self._parts.setdefault(name, new[:0].copy()), start + len(new)
            if stop > len(old):  # Room that is never written to takes no memory.
                size = int(1.25 * stop * max(self._n_expected / self._n_trees, 1))
                self._parts[name] = np.empty((size, *old.shape[1:]), old.dtype)
                _copy(old[:start], self._parts[name][:start])
            _copy(new, self._parts[name][start:stop])
            self._sizes[name] = stop

    def trees(self, positions: Sequence[int]) -> Trees:
        """Some of the trees. Taking all of them copies nothing."""
        parts = {name: self._parts[name][:size] for name, size in self._sizes.items()}
        starts = np.concatenate(self._starts)
        return Trees(**parts, starts=starts, n_columns=self._n_columns).take(positions)


def _copy(source: Any, target: NDArray[Any]) -> None:
    """As plain bytes: NumPy copies records field by field."""
    target.view(np.uint8)[:] = source.view(np.uint8)
