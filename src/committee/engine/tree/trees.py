"""One tree, and all the trees of a model in one flat, immutable set of arrays.

The decoded properties, such as `feature`, are computed on each access and are read-only. Keep the
array in a variable to index it in a loop.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.engine.runtime.arrays import (
    Codes,
    Floats,
    Floats32,
    Indices,
    Integers,
    Mask,
    Records,
)
from committee.engine.runtime.jit import kernel
from committee.engine.runtime.matrix import read_only
from committee.engine.tree.category_sets import decode_sets, is_in_bounds, read_set
from committee.engine.tree.splits import (
    FLAG_BITS,
    IS_SET,
    SPLIT,
    copy_records,
    decode_children,
    decode_features,
    decode_is_categorical,
    decode_missing_left,
    decode_thresholds,
    renumber_features,
)

# The fields of `Trees` in which the trees' own parts simply follow each other.
CONCATENATED_FIELDS = ("splits", "gain_shares", "values", "sets", "gains", "weights")
FIRST_SPLIT, FIRST_VALUE, FIRST_SET = range(3)  # These are the columns of `Trees.starts`.
_MIN_DIVISOR = 1e-300
_MAX_DENSE_IMPORTANCES = 1 << 20


class Tree(NamedTuple):
    """One tree. Its decoded properties have an item for each split, as those of `Trees` do."""

    splits: Records
    gain_shares: Floats32  # Each split's fraction of `gain`.
    values: Floats  # Shape (n_values, n_outputs): the leaves' predictions.
    sets: Codes
    gain: float  # The total gain of the splits.
    weight: float  # The total weight of the training rows.

    @classmethod
    def from_buffers(
        cls, splits: Records, gains: Floats, values: Floats, sets: Codes, weight: float
    ) -> Self:
        """A tree with copies of these arrays. `gains` holds each split's own gain."""
        gain = float(gains.sum())
        gain_shares = (gains / (gain or 1)).astype(np.float32)
        return cls(copy_records(splits), gain_shares, values.copy(), sets.copy(), gain, weight)

    @property
    def n_splits(self) -> int:
        return len(self.splits)

    @property
    def feature(self) -> Indices:
        """The feature that each split tests."""
        return read_only(decode_features(self.splits))

    @property
    def threshold(self) -> Floats:
        """Values up to the threshold go left. It is NaN for a categorical split."""
        return read_only(decode_thresholds(self.splits))

    @property
    def children(self) -> Indices:
        """Shape (n_splits, 2): left and right, each a later split or, if negative, a leaf.

        A leaf predicts `values[~child]`.
        """
        return read_only(decode_children(self.splits))

    @property
    def missing_left(self) -> Mask:
        """Whether each split sends missing values left."""
        return read_only(decode_missing_left(self.splits))

    @property
    def is_categorical(self) -> Mask:
        """Whether each split has `categories`. A categorical feature can have a threshold too."""
        return read_only(decode_is_categorical(self.splits))

    @property
    def left_share(self) -> Floats32:
        """The fraction of each split's training weight that went left."""
        return read_only(self.splits["left_share"])

    def categories(self, split: int) -> Integers:
        """The ascending codes that a categorical split sends away from the missing values' side."""
        record = self.splits[split]
        if not record["test"] & IS_SET:
            raise ValueError(f"Split {split} has a threshold, not a set of categories.")
        return read_set(self.sets, int(record["threshold"]))

    def with_features(self, new_features: Indices) -> Self:
        """A copy that reads feature `new_features[f]` wherever this tree reads feature `f`."""
        return self._replace(splits=renumber_features(self.splits, new_features, None))


@dataclass(frozen=True, eq=False)
class Trees:
    """The arrays of several trees, concatenated. The fields are part of the model file's format.

    Every index is checked on construction, because kernels check none.
    """

    splits: Records
    gain_shares: Floats32
    values: Floats
    sets: Codes
    starts: Integers  # Shape (n_trees + 1, 3): where each tree's splits, values and sets begin.
    gains: Floats
    weights: Floats
    n_columns: int

    def __post_init__(self) -> None:
        n_trees = len(self.gains)
        n_splits = len(self.splits)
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
        lengths = (n_splits, len(self.values), len(self.sets))
        n_parents = np.zeros(n_splits, np.uint8)
        n_columns = int(self.n_columns)
        if not _are_valid(self.splits, self.sets, self.starts, lengths, n_columns, n_parents):
            raise ValueError("The trees are damaged: an index points outside its tree.")

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        # Unpickling goes through the constructor, so that it checks the indices again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def unchecked(
        cls,
        splits: Records,
        gain_shares: Floats32,
        values: Floats,
        sets: Codes,
        starts: Integers,
        gains: Floats,
        weights: Floats,
        n_columns: int,
    ) -> Self:
        """Skip the checks, for trees straight from a grower. They are checked when joined."""
        arrays: dict[str, NDArray[np.generic]] = {
            "splits": splits,
            "gain_shares": gain_shares,
            "values": values,
            "sets": sets,
            "starts": starts,
            "gains": gains,
            "weights": weights,
        }
        for array in arrays.values():
            array.setflags(write=False)
        trees = object.__new__(cls)
        vars(trees).update(arrays, n_columns=n_columns)
        return trees

    @classmethod
    def of(cls, trees: Sequence[Tree], n_columns: int) -> Self:
        """Concatenate single trees."""
        sizes = [(len(tree.splits), len(tree.values), len(tree.sets)) for tree in trees]
        return cls(
            # They are joined as plain bytes, since NumPy copies records slowly, field by field.
            splits=np.concatenate([tree.splits.view(np.uint8) for tree in trees]).view(SPLIT),
            gain_shares=np.concatenate([tree.gain_shares for tree in trees]),
            values=np.concatenate([tree.values for tree in trees]),
            sets=np.concatenate([tree.sets for tree in trees]),
            starts=np.cumsum([(0, 0, 0), *sizes], axis=0, dtype=np.int64),
            gains=np.array([tree.gain for tree in trees], np.float64),
            weights=np.array([tree.weight for tree in trees], np.float64),
            n_columns=n_columns,
        )

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        """Concatenate several `Trees`."""
        if len(groups) == 1:
            return groups[0]
        arrays = {
            name: np.concatenate([getattr(group, name) for group in groups])
            for name in CONCATENATED_FIELDS
        }
        sizes = [np.diff(group.starts, axis=0) for group in groups]
        starts = np.concatenate([[(0, 0, 0)], *sizes]).cumsum(axis=0)
        return cls(**arrays, starts=starts, n_columns=groups[0].n_columns)

    def first(self, count: int) -> Self:
        """The first `count` trees, as views."""
        n_splits, n_values, n_words = self.starts[count].tolist()
        return type(self)(
            splits=self.splits[:n_splits],
            gain_shares=self.gain_shares[:n_splits],
            values=self.values[:n_values],
            sets=self.sets[:n_words],
            starts=self.starts[: count + 1],
            gains=self.gains[:count],
            weights=self.weights[:count],
            n_columns=self.n_columns,
        )

    def take(self, positions: Sequence[int]) -> Self:
        """Some of the trees, in the order given. Taking all of them copies nothing."""
        if list(positions) == list(range(len(self))):
            return self
        return self.of([self[position] for position in positions], self.n_columns)

    def with_features(self, new_features: Indices, n_columns: int) -> Self:
        """A copy for a table of `n_columns`, which reads `new_features[f]` in place of `f`."""
        splits = renumber_features(self.splits, new_features, n_columns)
        return replace(self, splits=splits, n_columns=n_columns)

    def __len__(self) -> int:
        return len(self.gains)

    def __getitem__(self, index: int) -> Tree:
        start, stop = self.starts[index : index + 2].tolist()
        own_splits = slice(start[FIRST_SPLIT], stop[FIRST_SPLIT])
        return Tree(
            splits=self.splits[own_splits],
            gain_shares=self.gain_shares[own_splits],
            values=self.values[start[FIRST_VALUE] : stop[FIRST_VALUE]],
            sets=self.sets[start[FIRST_SET] : stop[FIRST_SET]],
            gain=float(self.gains[index]),
            weight=float(self.weights[index]),
        )

    @cached_property
    def cache(self) -> dict[str, object]:
        """A place for whatever prediction and SHAP derive from the trees. It is not saved."""
        return {}

    # These have an item for each split of every tree.

    @property
    def feature(self) -> Indices:
        """The feature that each split tests."""
        return read_only(decode_features(self.splits))

    @property
    def threshold(self) -> Floats:
        """Values up to the threshold go left. It is NaN for a categorical split."""
        return read_only(decode_thresholds(self.splits))

    @property
    def children(self) -> Indices:
        """Shape (n_splits, 2): left and right, numbered within their tree as in `Tree.children`.

        Add the tree's `split_offsets` to a split, or its `value_offsets` to `~leaf`, to get a
        position in the concatenated arrays.
        """
        numbers = np.arange(len(self.splits)) - self.split_offsets[self.tree_of_split]
        return read_only(decode_children(self.splits, numbers))

    @property
    def missing_left(self) -> Mask:
        """Whether each split sends missing values left."""
        return read_only(decode_missing_left(self.splits))

    @property
    def is_categorical(self) -> Mask:
        """Whether each split has a set of categories, and no threshold."""
        return read_only(decode_is_categorical(self.splits))

    @property
    def left_share(self) -> Floats32:
        """The fraction of each split's training weight that went left."""
        return read_only(self.splits["left_share"])

    @property
    def split_gains(self) -> Floats:
        """The gain of each split."""
        return read_only(self.gain_shares * self.gains[self.tree_of_split])

    @property
    def tree_of_split(self) -> Indices:
        """The tree that each split belongs to."""
        return read_only(np.repeat(np.arange(len(self)), self.n_splits))

    def category_lists(self) -> tuple[Integers, Codes]:
        """`Tree.categories` of all categorical splits, in order, as `(offsets, codes)`.

        The i-th categorical split has `codes[offsets[i] : offsets[i + 1]]`.
        """
        chosen = self.is_categorical
        tree_starts = self.starts[self.tree_of_split[chosen], FIRST_SET]
        set_starts = self.splits["threshold"][chosen].astype(np.int64)
        return decode_sets(self.sets, tree_starts + set_starts)

    # The rest describe whole trees.

    @property
    def split_offsets(self) -> Integers:
        """Where each tree's splits begin, and then their total number."""
        return read_only(self.starts[:, FIRST_SPLIT])

    @property
    def value_offsets(self) -> Integers:
        """Where each tree's rows of `values` begin, and then their total number."""
        return read_only(self.starts[:, FIRST_VALUE])

    @property
    def tree_of_value(self) -> Indices:
        """The tree that each row of `values` belongs to."""
        return read_only(np.repeat(np.arange(len(self)), np.diff(self.value_offsets)))

    @property
    def n_splits(self) -> Integers:
        """The number of splits in each tree."""
        return read_only(np.diff(self.split_offsets))

    @property
    def n_leaves(self) -> Integers:
        """The number of leaves in each tree. A stump may have more rows of values than leaves."""
        return read_only(self.n_splits + 1)

    @property
    def depths(self) -> Integers:
        """For each tree, the most splits between the root and a leaf."""
        depths = np.zeros(len(self), np.int64)
        tree_of_split = self.tree_of_split
        level = self.split_offsets[:-1][self.n_splits > 0]  # The splits at the current depth.
        depth = 0
        while len(level):
            depth += 1
            depths[tree_of_split[level]] = depth
            distances = np.stack([self.splits["left"][level], self.splits["right"][level]])
            level = (level + distances)[distances > 0]
        return read_only(depths)

    def importances(self) -> Floats | sparse.sparray:
        """Shape (n_trees, n_columns): each feature's fraction of its tree's gain.

        It is sparse if it is large, since a tree uses few columns of a wide table.
        """
        shape = (len(self), self.n_columns)
        gain_shares = self.gain_shares.astype(np.float64)
        entries = sparse.coo_array((gain_shares, (self.tree_of_split, self.feature)), shape)
        sums = entries.tocsr() if math.prod(shape) > _MAX_DENSE_IMPORTANCES else entries.toarray()
        return sums / np.maximum(sums.sum(axis=1), _MIN_DIVISOR)[:, None]


@kernel
def _are_valid(
    splits: Records,
    sets: Codes,
    starts: Integers,
    lengths: tuple[int, int, int],
    n_columns: int,
    n_parents: NDArray[np.uint8],
) -> bool:
    """Whether every path ends at a value, and each split but a root has exactly one parent.

    `lengths` are those of the splits, values and sets. `n_parents` is scratch space, all zeros.
    """
    for part in range(3):
        if starts[0, part] != 0 or starts[-1, part] != lengths[part]:
            return False
        min_size = 1 if part == FIRST_VALUE else 0
        for tree in range(len(starts) - 1):
            if not 0 <= starts[tree, part] <= starts[tree + 1, part] - min_size:
                return False
    for tree in range(len(starts) - 1):
        tree_splits = splits[starts[tree, FIRST_SPLIT] : starts[tree + 1, FIRST_SPLIT]]
        tree_sets = sets[starts[tree, FIRST_SET] : starts[tree + 1, FIRST_SET]]
        n_values = starts[tree + 1, FIRST_VALUE] - starts[tree, FIRST_VALUE]
        counts = n_parents[starts[tree, FIRST_SPLIT] :]
        for index in range(len(tree_splits)):
            split = tree_splits[index]
            # A parent comes before its children, so this split's count is final.
            if counts[index] != (index > 0):
                return False
            for child in (split.left, split.right):
                if child == 0 or not -n_values <= child < len(tree_splits) - index:
                    return False
                # A leaf counts for this split, which is checked already. That saves a branch.
                below = index + max(child, 0)
                counts[below] = min(counts[below] + 1, 2)
            if split.test >> FLAG_BITS >= n_columns or split.threshold != split.threshold:
                return False
            if split.test & IS_SET and not is_in_bounds(tree_sets, split.threshold):
                return False
    return True
