"""Deal partitions' rows to shards: random samples of the table, each small enough for a worker.

A partition is no such sample. In a file that is sorted by its label, it may hold a single class.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.utils import parse_bytes
from numpy.typing import NDArray

from committee.data.partitions import Partition, TableSummary
from committee.data.targets import Target
from committee.parallel.payload import Payload, shared_payload

SIZE_SETTING = "committee.shard-size"
_MOST_BRANCHES = 32  # of one task, or the graph would grow as partitions times shards


class Shard(NamedTuple):
    """Rows of positive weight: a whole shard, or some on their way."""

    X: pd.DataFrame
    values: NDArray[Any]  # as in `Target`
    weight: NDArray[np.float64] | None
    groups: NDArray[np.uint64] | None  # hashes of the labels
    bound_for: NDArray[np.int64]  # each row's shard


def count_shards(survey: TableSummary) -> int:
    """As few as their size allows, for members learn best from many rows. Never all rows in one.

    It depends on the table alone, and so does the model: not on the cluster.
    """
    size, n_rows = parse_bytes(dask.config.get(SIZE_SETTING, "256 MiB")), int(survey.n_rows.sum())
    if size <= 0:
        raise ValueError(f"The Dask setting {SIZE_SETTING} must be a positive number of bytes.")
    n_holders = int(np.count_nonzero(survey.n_rows.any(axis=1)))
    return min(n_rows, max(min(n_holders, 2), -(-8 * n_rows * survey.schema.n_columns // size)))


def shuffle_to_shards(
    partitions: Sequence[Any], survey: TableSummary, n_shards: int, seed: int
) -> list[Any]:
    """Delayed shards, each with its share of every class. A group's rows stay together."""
    counts = survey.n_rows.T  # The rows take turns class by class, and then partition by partition.
    first_turns = (counts.cumsum() - counts.ravel()).reshape(counts.shape).T
    target = shared_payload(survey.target)
    marked = [
        dask.delayed(_mark)(partition, target, first_turns[index], n_shards, [seed, index])
        for index, partition in enumerate(partitions)
    ]
    return _route(marked, 0, n_shards)


def _mark(
    partition: Partition, whole: Payload, first_turns: NDArray[Any], n_shards: int, seed: list[int]
) -> Shard:
    task, weight, groups = whole.open().task, partition.weight(), _hashes(partition.groups)
    if task.is_regression:
        values = Target.of_numbers(partition.y, several=True).values
    else:
        own = Target.of_labels(partition.y)
        values = task.classes.searchsorted(own.task.classes).astype(np.int32)[own.values]
    shard = Shard(partition.X, values, weight, groups, np.zeros(len(values), np.int64))
    shard = shard if weight is None else _take(shard, np.flatnonzero(weight))
    if shard.groups is not None:
        return shard._replace(bound_for=(shard.groups % n_shards).astype(np.int64))
    strata = shard.bound_for if task.is_regression else shard.values
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    strata = strata[order]
    ranks = np.arange(len(order)) - strata.searchsorted(strata)
    shard.bound_for[order] = (first_turns[strata] + ranks) % n_shards
    return shard


def _hashes(groups: Any) -> NDArray[np.uint64] | None:
    if groups is None:
        return None
    if groups.ndim != 1 or groups.isna().any():
        raise ValueError("groups must be one column, with a label in every row.")
    codes, labels = pd.factorize(groups)
    # By their text, as one partition may hold as 7.0 what another holds as 7.
    texts = [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels.tolist()]
    return pd.util.hash_array(np.array(texts, object))[codes]


def _route(parts: list[Any], first: int, stop: int) -> list[Any]:
    """The shards from `first` up to `stop`, out of parts that hold all their rows."""
    n_branches = min(stop - first, _MOST_BRANCHES)
    edges = [first + (stop - first) * branch // n_branches for branch in range(n_branches + 1)]
    pieces = [[*dask.delayed(_split, nout=n_branches)(part, edges)] for part in parts]
    shards = []
    for (start, end), own in zip(pairwise(edges), zip(*pieces, strict=True), strict=True):
        if end - start == 1:
            shards.append(dask.delayed(_join)(own))
        else:
            runs = (own[at : at + n_branches] for at in range(0, len(own), n_branches))
            shards += _route([*map(dask.delayed(_join), runs)], start, end)
    return shards


def _split(part: Shard, edges: list[int]) -> list[Shard]:
    order = np.argsort(part.bound_for, kind="stable")
    cuts = part.bound_for[order].searchsorted(edges[1:-1])
    return [_take(part, rows) for rows in np.split(order, cuts)]


def _take(part: Shard, rows: NDArray[np.intp]) -> Shard:
    return Shard._make(None if each is None else each.take(rows, axis=0) for each in part)


def _join(pieces: Sequence[Shard]) -> Shard:
    frames, *arrays = zip(*pieces, strict=True)
    X = pd.concat(frames, ignore_index=True)
    # pandas gives up the type where the pieces' categories differ.
    X = X.astype(dict.fromkeys(frames[0].select_dtypes("category").columns, "category"))
    return Shard._make([X, *(None if own[0] is None else np.concatenate(own) for own in arrays)])
