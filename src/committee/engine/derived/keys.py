"""Hashes of values, a hash table of keys, and out-of-fold means within the levels of a key."""

import numpy as np

from committee.engine.runtime.arrays import Floats, Indices, Integers
from committee.engine.runtime.jit import kernel, signed, unsigned
from committee.engine.runtime.random import mix_key

EMPTY = -1  # No key is negative.
# The sum of so many hashes cannot overflow, which ONNX leaves undefined.
MAX_KEY_FEATURES = 512
_DROPPED_BITS = 10


@kernel
def add_hashes(values: Floats, feature: int, keys: Integers) -> None:
    """Add the hash of each value of a feature to its row's key. Model files hold such keys."""
    seed = mix_key(0, feature)
    for row in range(len(values)):
        value = values[row] + 0.0  # Adding zero turns -0.0 into 0.0.
        # Processors differ in the bits that they give a NaN.
        bits = -1 if np.isnan(value) else np.float64(value).view(np.int64).item()
        keys[row] += signed(unsigned(mix_key(seed, bits)) >> unsigned(_DROPPED_BITS))


@kernel
def insert_keys(keys: Integers, slots: Integers, codes: Indices) -> int:
    """Number the distinct keys in order of appearance, and return their count.

    `slots` is a hash table with a key and its code in each row. It starts as all `EMPTY`, and its
    length is a power of two above the number of keys.
    """
    mask = len(slots) - 1
    n_levels = 0
    for row in range(len(keys)):
        key = keys[row]
        slot = key & mask
        while slots[slot, 0] != key and slots[slot, 0] != EMPTY:
            slot = (slot + 1) & mask
        if slots[slot, 0] == EMPTY:
            slots[slot, 0] = key
            slots[slot, 1] = n_levels
            n_levels += 1
        codes[row] = slots[slot, 1]
    return n_levels


@kernel
def find_keys(keys: Integers, slots: Integers, codes: Indices) -> None:
    """Give each key its code in a table that `insert_keys` filled, or `EMPTY` if it has none."""
    mask = len(slots) - 1
    for row in range(len(keys)):
        key = keys[row]
        slot = key & mask
        while slots[slot, 0] != key and slots[slot, 0] != EMPTY:
            slot = (slot + 1) & mask
        codes[row] = slots[slot, 1]


@kernel
def sum_out_of_fold(
    terms: Floats,
    codes: Indices,
    rows_by_fold: Indices,
    fold_starts: Indices,
    level_sums: Floats,
    row_sums: Floats,
) -> None:
    """Give each row the sum of the terms of its level's rows in the other folds.

    `level_sums` must be zero, and ends as the sum over all folds. The earlier and the later folds
    are added in a pass each, since subtracting a row's own fold would leave its rounding error.
    """
    n_folds = len(fold_starts) - 1
    for fold in range(n_folds):
        rows = rows_by_fold[fold_starts[fold] : fold_starts[fold + 1]]
        for row in rows:
            row_sums[row] = level_sums[codes[row]]
        for row in rows:
            level_sums[codes[row]] += terms[row]
    level_sums[:] = 0.0
    for fold in range(n_folds - 1, -1, -1):
        rows = rows_by_fold[fold_starts[fold] : fold_starts[fold + 1]]
        for row in rows:
            row_sums[row] += level_sums[codes[row]]
        for row in rows:
            level_sums[codes[row]] += terms[row]
