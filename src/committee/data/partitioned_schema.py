"""Find one schema for all partitions of a Dask DataFrame, without bringing their rows together.

The columns' kinds and the texts' scorers come from a sample of the rows, and the levels from all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import dask
import numpy as np
import pandas as pd
from distributed import Future
from numpy.typing import ArrayLike

from committee.data.columns import Level, columns_at, levels_of
from committee.data.dataset import Dataset
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.choice import check_level_count
from committee.data.partitions import Partition, join_frames
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.training_table import with_text_scores
from committee.data.types import TableLike
from committee.parallel.payload import Payload, shared_payload

_MAX_SAMPLED_ROWS = 100_000
_MIN_SAMPLED_ROWS = 1000
_MAX_SAMPLED_VALUES = 5_000_000

_Levels = tuple[Level, ...]


class TableReader(Protocol):
    """The methods by which an unfitted model reads X and y."""

    def _new_training_table(self, X: TableLike) -> Table: ...

    def _reads_features(self) -> bool: ...

    def _target(self, y: ArrayLike) -> Target: ...


def schema_of_partitions(
    partitions: Sequence[Future], columns: pd.Index, n_rows: int, model: TableReader
) -> Schema:
    """The schema that the unfitted `model` would record. `n_rows` counts those that have weight."""
    layout = shared_payload(Schema.layout_of(pd.DataFrame(index=[0], columns=columns)))
    max_rows = np.clip(_MAX_SAMPLED_VALUES // len(columns), _MIN_SAMPLED_ROWS, _MAX_SAMPLED_ROWS)
    share = float(max_rows / n_rows)
    samples = [
        dask.delayed(_sample)(partition, layout, share, seed)
        for seed, partition in enumerate(partitions)
    ]
    schema = dask.delayed(_schema_of_samples)(samples, shared_payload(model)).compute().open()
    if share >= 1 or not schema.categorical:
        return schema
    positions = list(schema.categorical)
    tasks = [dask.delayed(_read_levels)(each, layout, positions) for each in partitions]
    encoders = list(schema.encoders)
    for position, *found in zip(positions, *dask.compute(*tasks), strict=True):
        encoder = encoders[position] = _with_levels(schema.categorical[position], found)
        check_level_count(schema.describe_column(position), len(encoder.levels))
    return replace(schema, encoders=tuple(encoders))


def _sample(partition: Partition, layout: Payload[Schema], share: float, seed: int) -> Partition:
    """At least one row, so that every partition's types and declared categories count."""
    n_rows = len(partition.X)
    n_sampled = int(np.clip(np.ceil(share * n_rows), 1, n_rows))
    rows = np.sort(np.random.default_rng(seed).choice(n_rows, n_sampled, replace=False))
    ordered = partition._replace(X=Table(layout.open(), partition.X).source)
    return Partition._make(None if field is None else field.iloc[rows] for field in ordered)


def _schema_of_samples(samples: list[Partition], reader: Payload[TableReader]) -> Payload[Schema]:
    model = reader.open()
    frames, *others = zip(*samples, strict=True)
    joined = (None if parts[0] is None else pd.concat(parts) for parts in others)
    sample = Partition(join_frames(frames), *joined)
    table = model._new_training_table(sample.X)
    weight = sample.weight()
    if model._reads_features() and (weight is None or weight.any()):
        groups = None if sample.groups is None else sample.groups.to_numpy()
        table = with_text_scores(Dataset(table, model._target(sample.y), weight, groups), 1).table
    return Payload(table.schema)


def _read_levels(
    partition: Partition, layout: Payload[Schema], positions: list[int]
) -> list[_Levels]:
    return list(map(levels_of, columns_at(Table(layout.open(), partition.X).source, positions)))


def _with_levels(sampled: CategoryEncoder, by_partition: Sequence[_Levels]) -> CategoryEncoder:
    """The sample's encoder, with the levels that the sample missed."""
    levels = np.array([level for levels in by_partition for level in levels], object)
    return sampled.with_levels(levels_of(levels))
