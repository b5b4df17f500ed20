"""Every tree of a model in one flat, immutable set of arrays.

Only splits are stored. A child above zero is the distance to a later split; a child below zero is
a leaf, and `~child` is its row in the tree's own values. No index refers outside its tree, so
trees are joined and sliced without being rewritten. Node 0 is a tree's root, and split `s` has
the nodes `2 s + 1` and `2 s + 2` below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.intrinsics import item
from committee.engine.runtime.jit import inline, kernel, signed
from committee.engine.tree.category_sets import contains, fits

SPLIT = np.dtype(
    [
        ("threshold", "<f8"),  # values above it go right; for a set, where the set begins
        ("left", "<i4"),
        ("right", "<i4"),
        ("test", "<u4"),  # the column, then the flags below
        ("left_share", "<f4"),  # of the training weight at the split; in boosting, of the rows
    ]
)
MISSING_RIGHT = 1
IS_SET = 2  # The set's categories go to the side that missing values do not.
FLAG_BITS = 2
PARTS = "splits", "gain_shares", "values", "sets", "gains", "weights"  # of `Trees`, end to end
_WORDS, _LEFT_WORD = SPLIT.itemsize // 4, 2


def copy_of(array: NDArray[Any]) -> NDArray[Any]:
    """A copy made as plain bytes: NumPy copies records field by field."""
    return array.view(np.uint8).copy().view(array.dtype)


class Tree(NamedTuple):
    """One tree, as a grower returns it."""

    splits: NDArray[Any]
    gain_shares: NDArray[np.float32]  # each split's part of `gain`
    values: NDArray[np.float64]  # leaves by outputs
    sets: NDArray[np.uint32]
    gain: float
    weight: float

    @classmethod
    def copy_of(cls, splits: Any, gains: Any, values: Any, sets: Any, weight: float) -> "Tree":
        """A tree with copies of these arrays, from each split's own gain."""
        gain = float(gains.sum())
        shares = (gains / (gain or 1)).astype(np.float32)
        return cls(copy_of(splits), shares, values.copy(), sets.copy(), gain, weight)


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees end to end. Every index is checked on construction, because kernels check none."""

    splits: NDArray[Any]
    gain_shares: NDArray[np.float32]
    values: NDArray[np.float64]
    sets: NDArray[np.uint32]
    starts: NDArray[np.int64]  # [tree, (split, value, set)], and a last row for the ends
    gains: NDArray[np.float64]
    weights: NDArray[np.float64]
    n_columns: int

    def __post_init__(self) -> None:
        n_trees, n_splits = len(self.gains), len(self.splits)
        for name, dtype, shape in [
            ("splits", SPLIT, (n_splits,)),
            ("gain_shares", np.float32, (n_splits,)),
            ("values", np.float64, (len(self.values), max(1, np.shape(self.values)[-1]))),
            ("sets", np.uint32, (len(self.sets),)),
            ("starts", np.int64, (n_trees + 1, 3)),
            ("gains", np.float64, (n_trees,)),
            ("weights", np.float64, (n_trees,)),
        ]:
            array = getattr(self, name)
            if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (dtype, shape):
                raise ValueError(f"The trees are damaged: {name} has the wrong type or shape.")
            array = np.ascontiguousarray(array) if array.flags.aligned else array.copy()
            array.setflags(write=False)
            object.__setattr__(self, name, array)
        ends = n_splits, len(self.values), len(self.sets)
        claimed = np.zeros(n_splits, np.uint8)
        if not _sound(self.splits, self.sets, self.starts, ends, int(self.n_columns), claimed):
            raise ValueError("The trees are damaged: an index points outside its tree.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def unchecked(cls, *given: Any) -> Self:
        """For trees straight from a grower, which are checked when they are joined."""
        trees = object.__new__(cls)
        trees.__dict__.update(zip(cls.__annotations__, given, strict=True))
        for array in given[:-1]:
            array.setflags(write=False)
        return trees

    @classmethod
    def of(cls, trees: Sequence[Tree], n_columns: int) -> Self:
        sizes = [(0, 0, 0)] + [(len(t.splits), len(t.values), len(t.sets)) for t in trees]
        splits, shares, values, sets, gains, weights = zip(*trees, strict=True)
        return cls(
            # Joined as plain bytes: NumPy copies records field by field.
            np.concatenate([part.view(np.uint8) for part in splits]).view(SPLIT),
            np.concatenate(shares),
            np.concatenate(values),
            np.concatenate(sets),
            np.cumsum(sizes, axis=0, dtype=np.int64),
            np.array(gains, np.float64),
            np.array(weights, np.float64),
            n_columns,
        )

    @classmethod
    def join(cls, groups: Sequence["Trees"]) -> Self:
        if len(groups) == 1:
            return cast(Self, groups[0])
        joined = {name: np.concatenate([getattr(each, name) for each in groups]) for name in PARTS}
        sizes = np.concatenate([[(0, 0, 0)], *(np.diff(group.starts, axis=0) for group in groups)])
        return cls(**joined, starts=sizes.cumsum(axis=0), n_columns=groups[0].n_columns)

    def first(self, count: int) -> Self:
        splits, values, sets = map(slice, self.starts[count].tolist())
        parts = self.splits[splits], self.gain_shares[splits], self.values[values], self.sets[sets]
        rest = self.starts[: count + 1], self.gains[:count], self.weights[:count]
        return type(self)(*parts, *rest, self.n_columns)

    def take(self, positions: Sequence[int]) -> Self:
        """Some of the trees, in the order given. Taking all of them copies nothing."""
        if list(positions) == list(range(len(self))):
            return self
        return self.of([self[position] for position in positions], self.n_columns)

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, index: int) -> Tree:
        splits, values, sets = map(slice, *self.starts[index : index + 2].tolist())
        parts = self.splits[splits], self.gain_shares[splits], self.values[values], self.sets[sets]
        return Tree(*parts, float(self.gains[index]), float(self.weights[index]))

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Room for what scorers derive from the trees. It is not saved."""
        return {}

    def importances(self) -> NDArray[np.float64]:
        """Trees by columns: each column's share of the tree's gain."""
        tree = np.repeat(np.arange(len(self)), np.diff(self.starts[:, 0]))
        cell = tree * self.n_columns + (self.splits["test"] >> FLAG_BITS)
        sums = np.bincount(cell, self.gain_shares, len(self) * self.n_columns)
        shares = sums.reshape(len(self), self.n_columns)
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)


@inline
def beyond_cut(split: Any, value: float) -> bool:
    return (value > split.threshold) | ((value != value) & (split.test & MISSING_RIGHT != 0))


@inline
def beyond_set(split: Any, value: float, sets: NDArray[np.uint32], first_set: int) -> bool:
    listed = contains(sets, first_set + int(split.threshold), value)
    return listed ^ (split.test & MISSING_RIGHT != 0)


@inline
def goes_right(split: Any, value: float, sets: NDArray[np.uint32], first_set: int) -> bool:
    """Route one value. `first_set` is where the split's tree begins in `sets`."""
    if split.test & IS_SET:
        return beyond_set(split, value, sets, first_set)
    return beyond_cut(split, value)


@inline
def child_of(splits: Any, index: int, right: int) -> int:
    """A split's `left` or `right`, found by its address: a choice might become a branch."""
    return signed(item(splits.view(np.int32), _WORDS * index + _LEFT_WORD + right))


@inline
def attach(splits: Any, node: int, child: int) -> None:
    """Make a node the split with index `child` or, if that is negative, the leaf `~child`."""
    parent = (node - 1) >> 1
    if node & 1:
        splits[parent].left = child - parent * (child > 0)
    elif node:
        splits[parent].right = child - parent * (child > 0)


@kernel
def _sound(
    splits: Any, sets: Any, starts: Any, ends: tuple[int, ...], n_columns: int, claimed: Any
) -> bool:
    """Whether every walk ends at a value, and each split but a root has exactly one parent."""
    for part in range(3):
        if starts[0, part] != 0 or starts[-1, part] != ends[part]:
            return False
        for tree in range(len(starts) - 1):
            if not 0 <= starts[tree, part] <= starts[tree + 1, part] - (part == 1):
                return False
    for tree in range(len(starts) - 1):
        own = splits[starts[tree, 0] : starts[tree + 1, 0]]
        own_sets = sets[starts[tree, 2] : starts[tree + 1, 2]]
        n_values = starts[tree + 1, 1] - starts[tree, 1]
        parents = claimed[starts[tree, 0] :]
        for index in range(len(own)):
            split = own[index]
            if parents[index] != (index > 0):
                return False
            for child in (split.left, split.right):
                if not (-n_values <= child < len(own) - index and child != 0):
                    return False
                below = index + max(child, 0)
                parents[below] = min(parents[below] + 1, 2)
            if split.test >> FLAG_BITS >= n_columns or split.threshold != split.threshold:
                return False
            if split.test & IS_SET and not fits(own_sets, split.threshold):
                return False
    return True
