"""Shuffle the rows of partitions into shards: random samples that each fit on one worker.

A partition is no such sample. In a file that is sorted by its label, it may hold a single class.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.utils import parse_bytes
from distributed import Future
from numpy.typing import NDArray

from committee.data.partitions import Partition, TargetSummary, join_frames
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices, ceil_div
from committee.parallel.payload import Payload, shared_payload

SIZE_SETTING = "committee.shard-size"
_DEFAULT_SIZE = "256 MiB"
_BYTES_PER_VALUE = 8
# A task splits its rows at most so many ways, or the graph would grow as partitions times shards.
_MAX_BRANCHES = 32


class Shard(NamedTuple):
    """Rows of positive weight: a whole shard, or a piece that is still being shuffled."""

    X: pd.DataFrame
    values: np.ndarray  # They are the values of a `Target`.
    weight: Floats | None
    groups: NDArray[np.uint64] | None  # The hash of each row's group label.
    destinations: NDArray[np.int64]  # The number of each row's shard.


def count_shards(summary: TargetSummary, n_features: int) -> int:
    """As few shards as their size allows, because members learn best from many rows.

    The count depends on the table and not on the cluster, so the model does too.
    """
    max_bytes = parse_bytes(dask.config.get(SIZE_SETTING, _DEFAULT_SIZE))
    if max_bytes <= 0:
        raise ValueError(f"The Dask setting {SIZE_SETTING} must be a positive number of bytes.")
    n_rows = int(summary.n_rows.sum())
    n_needed = ceil_div(_BYTES_PER_VALUE * n_rows * n_features, max_bytes)
    return min(n_rows, n_needed)


def shuffle_to_shards(
    partitions: Sequence[Future], summary: TargetSummary, n_shards: int, seed: int
) -> list[Delayed]:
    """Delayed shards, each with its share of every class. A group's rows stay together."""
    # Rows are assigned round-robin, ordered by class and then by partition. `offsets` holds the
    # place in that order of each partition's first row of each class.
    counts = summary.n_rows.T
    offsets = (counts.cumsum() - counts.ravel()).reshape(counts.shape).T
    target = shared_payload(summary.target)
    pieces = [
        dask.delayed(_assign_rows)(partition, target, offsets[index], n_shards, [seed, index])
        for index, partition in enumerate(partitions)
    ]
    return _route(pieces, 0, n_shards)


def _assign_rows(
    partition: Partition,
    whole_target: Payload[Target],
    offsets: NDArray[np.int64],
    n_shards: int,
    seed: list[int],
) -> Shard:
    """The partition's rows of positive weight, each with the shard that it is to go to."""
    task = whole_target.open().task
    weight = partition.weight()
    groups = _hash_groups(partition.groups)
    if task.is_regression:
        values = Target.of_numbers(partition.y, multi_output=True).values
    else:
        local = Target.of_labels(partition.y)
        values = task.classes.searchsorted(local.task.classes).astype(np.int32)[local.values]
    piece = Shard(partition.X, values, weight, groups, np.zeros(len(values), np.int64))
    if weight is not None:
        piece = _take(piece, np.flatnonzero(weight))
    if piece.groups is not None:
        return piece._replace(destinations=(piece.groups % n_shards).astype(np.int64))

    strata = Target(piece.values, task).strata
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    strata = strata[order]
    rank_in_class = np.arange(len(order)) - strata.searchsorted(strata)
    piece.destinations[order] = (offsets[strata] + rank_in_class) % n_shards
    return piece


def _hash_groups(groups: pd.Series | None) -> NDArray[np.uint64] | None:
    if groups is None:
        return None
    if groups.ndim != 1 or groups.isna().any():
        raise ValueError("groups must be one column, with a label in every row.")
    codes, labels = pd.factorize(groups)
    texts = [_label_text(label) for label in labels.tolist()]
    return pd.util.hash_array(np.array(texts, object))[codes]


def _label_text(label: object) -> str:
    """One partition may hold as 7.0 what another holds as 7, and both must hash alike."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _route(pieces: list[Delayed], first: int, stop: int) -> list[Delayed]:
    """The shards from `first` up to `stop`, out of pieces that hold all their rows."""
    n_branches = min(stop - first, _MAX_BRANCHES)
    edges = [first + (stop - first) * branch // n_branches for branch in range(n_branches + 1)]
    split = dask.delayed(_split, nout=n_branches)
    join = dask.delayed(_join)
    by_branch = zip(*(split(piece, edges) for piece in pieces), strict=True)
    shards = []
    for (start, end), branch in zip(pairwise(edges), by_branch, strict=True):
        if end - start == 1:
            shards.append(join(branch))
        else:
            starts = range(0, len(branch), n_branches)
            joined = [join(branch[index : index + n_branches]) for index in starts]
            shards += _route(joined, start, end)
    return shards


def _split(piece: Shard, edges: list[int]) -> list[Shard]:
    """A piece for each range of shards between two neighbouring edges."""
    order = np.argsort(piece.destinations, kind="stable")
    boundaries = piece.destinations[order].searchsorted(edges[1:-1])
    return [_take(piece, rows) for rows in np.split(order, boundaries)]


def _take(piece: Shard, rows: Indices) -> Shard:
    return Shard._make(None if field is None else field.take(rows, axis=0) for field in piece)


def _join(pieces: Sequence[Shard]) -> Shard:
    frames, *array_fields = zip(*pieces, strict=True)
    arrays = [None if field[0] is None else np.concatenate(field) for field in array_fields]
    return Shard._make([join_frames(frames), *arrays])
