"""Read a Dask DataFrame where it lies: pair its rows with their labels, and find one schema."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.base import collections_to_expr
from distributed import default_client
from numpy.typing import NDArray

from committee.data.columns import levels_of
from committee.data.containers import as_dask_frame, is_dask
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.weights import check_weights
from committee.parallel.payload import Payload, shared_payload


class Partition(NamedTuple):
    """Some rows of the arguments of `fit`, as pandas objects."""

    X: pd.DataFrame
    y: Any
    sample_weight: Any = None
    groups: Any = None

    def weight(self) -> NDArray[np.float64] | None:
        """Unlike those of a whole table, they may all be zero."""
        if self.sample_weight is None:
            return None
        weight = np.asarray(self.sample_weight, np.float64)
        return check_weights(weight, len(self.X)) if weight.any() else weight


class TableSummary(NamedTuple):
    """What a fit must know of all rows. Values of a regression count as one class."""

    schema: Schema
    target: Target  # without rows
    n_rows: NDArray[np.int64]  # of positive weight: partitions by classes
    class_totals: NDArray[np.float64]  # of weight


def partitions_of(X: Any, **others: Any) -> list[Any]:
    """A future `Partition` for each of X's that has rows."""
    try:
        client = default_client()
    except ValueError:
        raise ValueError(
            "Fitting on a Dask DataFrame needs a cluster, or this process would hold all its rows. "
            "Make a dask.distributed.Client first."
        ) from None
    given = {"X": X} | {name: each for name, each in others.items() if each is not None}
    if plain := [name for name, each in given.items() if not is_dask(each)]:
        raise TypeError(
            f"X is a Dask collection, whose rows may be in any order, and {plain[0]} is not. "
            "Take both from one Dask DataFrame."
        )
    frames = [*map(as_dask_frame, given.values())]
    if frames[0].ndim != 2:
        raise ValueError("Expected a 2D table of rows and columns, and X is a single column.")
    # Together, so that a shuffle or a merge that they share happens once, and gives one order.
    # `dask.persist` would do that too, but loses partitions where it joins small files.
    plan = collections_to_expr(frames).optimize()
    parts = dict(zip(given, client.get(plan, plan.__dask_keys__(), sync=False), strict=True))
    lengths = client.gather({name: client.map(len, own) for name, own in parts.items()})
    starts = {name: np.cumsum([0, *own]) for name, own in lengths.items()}
    _check_lengths({name: int(own[-1]) for name, own in starts.items()})
    indexed = [name for name in given if hasattr(given[name], "index") and hasattr(X, "index")]
    paired = [
        dask.delayed(_paired)(
            {name: _slices(parts[name], starts[name], start, stop) for name in given}, indexed
        )
        for start, stop in zip(starts["X"][:-1].tolist(), starts["X"][1:].tolist(), strict=True)
        if stop > start
    ]
    return client.compute(paired)


def _check_lengths(n_rows: dict[str, int]) -> None:
    if not n_rows["X"]:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if len(set(n_rows.values())) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {n_rows}.")


def _slices(parts: Sequence[Any], starts: NDArray[Any], start: int, stop: int) -> list[Any]:
    """The partitions that hold these rows of a collection, each with the range to take of it."""
    first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
    return [
        [parts[at], max(start - int(starts[at]), 0), stop - int(starts[at])]
        for at in range(first, last + 1)
        if starts[at + 1] > starts[at]
    ]


def _paired(slices: dict[str, list[Any]], indexed: list[str]) -> Partition:
    rows = {
        name: pd.concat([part.iloc[start:stop] for part, start, stop in own])
        for name, own in slices.items()
    }
    for name in indexed:
        if not rows[name].index.equals(rows["X"].index):
            raise ValueError(
                f"The index of {name} differs from that of X, so their rows may not belong "
                "together. Take both from one Dask DataFrame or, to pair them by position, pass "
                f"{name}.to_dask_array()."
            )
    return Partition(**rows)


def summarise(partitions: Sequence[Any], columns: pd.Index, model: Any) -> TableSummary:
    """Read each partition as the unfitted `model` would, and merge what they say."""
    layout = Schema.layout_of(pd.DataFrame(index=[0], columns=columns))
    reading = shared_payload((layout, model))
    found = dask.compute(*(dask.delayed(_survey_one)(each, reading) for each in partitions))
    target = found[0].target
    if target.task.is_classification:
        labels = pd.concat([pd.Series(each.target.task.classes) for each in found])
        target = Target.of_labels(labels).take([])
    n_classes = 1 if target.task.is_regression else target.n_outputs
    n_rows, totals = np.zeros((len(found), n_classes), np.int64), np.zeros(n_classes)
    for own_rows, each in zip(n_rows, found, strict=True):
        places = (
            [0]
            if target.task.is_regression
            else target.task.classes.searchsorted(each.target.task.classes)
        )
        own_rows[places] = each.n_rows
        totals[places] += each.class_totals
    if not totals.any():
        raise ValueError("sample_weight must contain at least one non-zero number.")
    return TableSummary(
        _merged([each.schema for each in found], partitions), target, n_rows, totals
    )


def _survey_one(partition: Partition, reading: Payload) -> TableSummary:
    layout, model = reading.open()
    schema = model._schema_of(Table(layout, partition.X).source)
    target, weight = model._target(partition.y), partition.weight()
    codes = target.strata
    n_rows = np.bincount(codes, None if weight is None else weight > 0).astype(np.int64)
    return TableSummary(
        schema, target.take([]), n_rows, np.bincount(codes, weight).astype(np.float64)
    )


def _merged(schemas: list[Schema], partitions: Sequence[Any]) -> Schema:
    """A column that holds categories in any partition holds them in all."""
    coded = sorted({position for schema in schemas for position in schema.codes})
    complete = dask.compute(
        *(
            schema.levels
            if len(schema.codes) == len(coded)
            else dask.delayed(_levels_of)(partition, shared_payload(schema), coded)
            for schema, partition in zip(schemas, partitions, strict=True)
        ),
        traverse=False,
    )
    return replace(schemas[0], levels=tuple(map(_union, zip(*complete, strict=True))))


def _levels_of(partition: Partition, schema: Payload, coded: list[int]) -> Any:
    return Schema.of(Table(schema.open(), partition.X).source, coded).levels


def _union(levels: Sequence[Any]) -> Any:
    """Where all partitions agree, a declared order is kept."""
    if all(each == levels[0] for each in levels):
        return levels[0]
    return levels_of(np.array([level for each in levels for level in each], object))
