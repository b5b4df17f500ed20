"""Read a Dask DataFrame on the workers: pair its rows with their targets, and count its classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import dask
import numpy as np
import pandas as pd
from dask.base import collections_to_expr
from distributed import Future, default_client
from numpy.typing import ArrayLike, NDArray

from committee.data.containers import as_dask_frame, is_dask
from committee.data.targets import Target
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats, Indices
from committee.parallel.payload import Payload, shared_payload


class Partition(NamedTuple):
    """Some rows of the arguments of `fit`, as pandas objects."""

    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    sample_weight: pd.Series | None = None
    groups: pd.Series | None = None

    def weight(self) -> Floats | None:
        """The checked weights. Unlike those of a whole table, they may all be zero."""
        if self.sample_weight is None:
            return None
        weight = np.asarray(self.sample_weight, np.float64)
        return check_weights(weight, len(self.X)) if weight.any() else weight


class TargetSummary(NamedTuple):
    """What a fit must know about all rows' targets. In regression they all count as one class."""

    target: Target  # It has the task and the number of outputs, but no rows.
    n_rows: NDArray[np.int64]  # Partitions by classes. Only rows of positive weight count.
    class_totals: Floats  # The total weight of each class.


class TargetReader(Protocol):
    """The method by which an unfitted model reads y."""

    def _target(self, y: ArrayLike) -> Target: ...


def partitions_of(X: object, **others: object) -> list[Future]:
    """A future `Partition` for each partition of X that has rows."""
    try:
        client = default_client()
    except ValueError:
        raise ValueError(
            "Fitting on a Dask DataFrame needs a cluster, or this process would hold all its rows. "
            "Make a dask.distributed.Client first."
        ) from None
    arguments = {"X": X} | {name: value for name, value in others.items() if value is not None}
    if local := [name for name, value in arguments.items() if not is_dask(value)]:
        raise TypeError(
            f"X is a Dask collection, whose rows may be in any order, and {local[0]} is not. "
            "Take both from one Dask DataFrame."
        )
    frames = [as_dask_frame(value) for value in arguments.values()]
    if frames[0].ndim != 2:
        raise ValueError("Expected a 2D table of rows and columns, and X is a single column.")

    # The frames are computed together, so that a shuffle or a merge that they share happens once
    # and gives one order. `dask.persist` does that too, but loses partitions where it joins small
    # files.
    expression = collections_to_expr(frames).optimize()
    computed = client.get(expression, expression.__dask_keys__(), sync=False)
    futures = dict(zip(arguments, computed, strict=True))
    lengths = client.gather({name: client.map(len, futures[name]) for name in arguments})
    starts = {name: np.cumsum([0, *lengths[name]]) for name in arguments}
    _check_lengths({name: int(starts[name][-1]) for name in arguments})

    # A Dask array has no index, so its rows are paired by position alone.
    indexed = [name for name, value in arguments.items() if hasattr(value, "index")]
    if "X" not in indexed:
        indexed = []
    partitions = []
    for start, stop in pairwise(starts["X"].tolist()):
        if stop > start:
            slices = {name: _slices(futures[name], starts[name], start, stop) for name in arguments}
            partitions.append(dask.delayed(_pair_rows)(slices, indexed))
    return client.compute(partitions)


def _check_lengths(n_rows: dict[str, int]) -> None:
    if not n_rows["X"]:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if len(set(n_rows.values())) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {n_rows}.")


def _slices(
    partitions: Sequence[Future], starts: Indices, start: int, stop: int
) -> list[tuple[Future, int, int]]:
    """The partitions that hold these rows of a collection, each with the range to take of it."""
    first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
    return [
        (partitions[index], max(start - int(starts[index]), 0), stop - int(starts[index]))
        for index in range(first, last + 1)
        if starts[index + 1] > starts[index]
    ]


def _pair_rows(
    slices: dict[str, list[tuple[pd.DataFrame | pd.Series, int, int]]], indexed: list[str]
) -> Partition:
    """Join the slices of each argument. The `indexed` arguments must have the index of X."""
    arguments = {
        name: pd.concat([partition.iloc[start:stop] for partition, start, stop in pieces])
        for name, pieces in slices.items()
    }
    for name in indexed:
        if not arguments[name].index.equals(arguments["X"].index):
            raise ValueError(
                f"The index of {name} differs from that of X, so their rows may not belong "
                "together. Take both from one Dask DataFrame or, to pair them by position, pass "
                f"{name}.to_dask_array()."
            )
    return Partition(**arguments)


def summarise(partitions: Sequence[Future], model: TargetReader) -> TargetSummary:
    """Read each partition's targets as the unfitted `model` would, and merge the results."""
    payload = shared_payload(model)
    tasks = [dask.delayed(_summarise_one)(partition, payload) for partition in partitions]
    summaries = dask.compute(*tasks)

    target = summaries[0].target
    if target.task.is_classification:
        labels = pd.concat([pd.Series(summary.target.task.classes) for summary in summaries])
        target = Target.of_labels(labels).take([])
    n_classes = 1 if target.task.is_regression else target.n_outputs
    n_rows = np.zeros((len(summaries), n_classes), np.int64)
    class_totals = np.zeros(n_classes)
    for index, summary in enumerate(summaries):
        codes = [0]
        if target.task.is_classification:
            codes = target.task.classes.searchsorted(summary.target.task.classes)
        n_rows[index, codes] = summary.n_rows
        class_totals[codes] += summary.class_totals
    if not class_totals.any():
        raise ValueError("sample_weight must contain at least one non-zero number.")
    return TargetSummary(target, n_rows, class_totals)


def _summarise_one(partition: Partition, payload: Payload[TargetReader]) -> TargetSummary:
    """The summary of one partition, whose `n_rows` has one entry for each of its own classes."""
    target = payload.open()._target(partition.y)
    weight = partition.weight()
    n_rows = np.bincount(target.strata, None if weight is None else weight > 0).astype(np.int64)
    class_totals = np.bincount(target.strata, weight).astype(np.float64)
    return TargetSummary(target.take([]), n_rows, class_totals)


def join_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of all the frames, with a new index."""
    X = pd.concat(frames, ignore_index=True)
    # pandas drops the categorical dtype where the frames' categories differ.
    return X.astype(dict.fromkeys(frames[0].select_dtypes("category").columns, "category"))
