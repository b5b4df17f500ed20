"""Bagging on a Dask DataFrame: each member learns from one shard, on the worker that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import dask
import numpy as np
import pandas as pd
from distributed import Future, default_client
from numpy.typing import ArrayLike

from committee.core.base import Model
from committee.core.contracts import Members
from committee.core.parameters import ParameterError
from committee.data.containers import as_dask_frame
from committee.data.dataset import Dataset
from committee.data.fingerprint import Fingerprint
from committee.data.groups import group_codes
from committee.data.partitioned_schema import schema_of_partitions
from committee.data.partitions import TargetSummary, partitions_of, summarise
from committee.data.schema import Schema
from committee.data.shards import SIZE_SETTING, Shard, count_shards, shuffle_to_shards
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.types import ClassWeight, TableLike
from committee.data.weights import balancing_factors, weigh_classes
from committee.engine.runtime.arrays import ceil_div
from committee.ensembles.bagging.draws import Draws, Seeds
from committee.ensembles.bagging.out_of_bag import OutOfBagSum, check_leaves_rows_out
from committee.ensembles.bagging.settings import BaggingSettings
from committee.parallel.budget import thread_budget
from committee.parallel.payload import Payload, shared_payload


class PartitionedDataset:
    """The arguments of `fit` on the workers of a cluster, read as the unfitted `model` would."""

    def __init__(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        model: Model,
    ) -> None:
        self._partitions = partitions_of(X, y=y, sample_weight=sample_weight, groups=groups)
        columns = as_dask_frame(X).columns
        self.header = pd.DataFrame(index=[0], columns=columns)  # It has X's columns and no data.
        self.summary = summarise(self._partitions, model)
        n_rows = int(self.summary.n_rows.sum())
        self.schema = schema_of_partitions(self._partitions, columns, n_rows, model)

    def move_to_shards(self, n_shards: int, seed: int) -> list[Future]:
        """Start to shuffle the rows into shards. It can be called only once."""
        shards = shuffle_to_shards(self._partitions, self.summary, n_shards, seed)
        futures = default_client().compute(shards)
        # Without this reference, the workers can drop each partition as soon as it is shuffled.
        del self._partitions
        return futures


class ShardedFit:
    """Members that are being fitted on a cluster. Member `i` learns from shard `i % n_shards`.

    They are fitted in batches: one for each shard, or more where threads would otherwise be idle.
    """

    def __init__(
        self,
        data: PartitionedDataset,
        settings: BaggingSettings,
        seeds: Seeds,
        *,
        schema: Schema,
        class_weight: ClassWeight,
    ) -> None:
        n_shards = count_shards(data.summary, schema.n_features)
        _check_enough_members(len(seeds), n_shards)
        self._seeds = seeds
        self._shards = data.move_to_shards(n_shards, seed=int(seeds[0]))
        class_weight = _class_weight_for_shards(class_weight, data.summary)
        reader = _ShardReader(settings, schema, data.summary.target.task, class_weight)
        self._reader = shared_payload(reader)
        self._futures = self._submit_batches()
        self._n_batches = len(self._futures)
        self._received: list[Members] = []
        self.n_members = 0  # This counts the members that have been waited for.

    def _submit_batches(self) -> list[Future]:
        client = default_client()
        n_shards = len(self._shards)
        n_threads = max(sum(client.nthreads().values()), 1)
        n_batches = n_shards * ceil_div(n_threads, n_shards)
        batches = [
            dask.delayed(_fit_batch)(
                self._shards[batch % n_shards], self._reader, self._seeds[batch::n_batches]
            )
            for batch in range(min(n_batches, len(self._seeds)))
        ]
        return client.compute(batches)

    def wait_for_next_member(self) -> None:
        """The members take turns among the batches, so the first few bring all the others."""
        if self.n_members < self._n_batches:
            self._received.append(self._futures[self.n_members].result().open())
        self.n_members += 1

    def close(self) -> None:
        """Cancel the batches that are still running."""
        self._futures.clear()

    def members(self) -> Members:
        """The members that have been waited for, in the order of their seeds."""
        batch_starts = np.cumsum([0, *map(len, self._received)])
        index_in_batch, batch = np.divmod(np.arange(self.n_members), self._n_batches)
        return _concatenate(self._received).take(batch_starts[batch] + index_in_batch)

    def fingerprint(self) -> Fingerprint:
        """That of the first shard, which is a random sample of the table."""
        task = dask.delayed(_fingerprint_shard)(self._shards[0], self._reader)
        first = task.compute()
        return replace(first, sampled_share=first.sampled_share / len(self._shards))

    def out_of_bag_score(self, members: Members) -> float:
        """The mean of the shards' scores, weighted by the total weight of their rows."""
        payload = shared_payload(members)
        n_shards = len(self._shards)
        results = [
            dask.delayed(_score_shard)(
                shard,
                self._reader,
                members=payload,
                seeds=self._seeds[index::n_shards],
                shard_index=index,
                n_shards=n_shards,
            )
            for index, shard in enumerate(self._shards)
        ]
        scores, weights = zip(*dask.compute(*results), strict=True)
        return float(np.average(scores, weights=weights))


@dataclass(frozen=True, eq=False)
class _ShardReader:
    """Turns a shard into training data on a worker, in the same way for every shard."""

    settings: BaggingSettings
    schema: Schema
    task: Task
    class_weight: ClassWeight

    def dataset(self, shard: Shard) -> Dataset:
        if len(shard.X) == 0:
            raise ValueError("There are too few groups for each shard to get some. Omit groups.")
        # The arrays are copied, because the kernels cannot read all that Dask hands over.
        target = Target(np.array(shard.values), self.task)
        weight = None if shard.weight is None else np.array(shard.weight)
        return Dataset(
            Table(self.schema, shard.X),
            target,
            weight=weigh_classes(self.class_weight, target, weight),
            groups=group_codes(shard.groups, len(shard.X)),
        )

    def read(self, shard: Shard, seeds: Seeds) -> tuple[Dataset, Draws]:
        data = self.dataset(shard)
        draws = self.settings.draws(data, seeds)
        if self.settings.oob_score:
            check_leaves_rows_out([draws])
        return data, draws


def _check_enough_members(n_members: int, n_shards: int) -> None:
    if n_members < n_shards:
        raise ParameterError(
            f"The table makes {n_shards} shards, and each needs a member of its own or its rows go "
            f"unused, but n_estimators adds {n_members}. Raise it, or the Dask setting "
            f"{SIZE_SETTING}."
        )


def _class_weight_for_shards(class_weight: ClassWeight, summary: TargetSummary) -> ClassWeight:
    """Turn "balanced" into factors, so that it balances the whole table and not each shard."""
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    classes = summary.target.task.classes
    factors = balancing_factors(np.arange(len(classes), dtype=np.int32), summary.class_totals)
    return dict(zip(classes.tolist(), factors.tolist(), strict=True))


def _concatenate(batches: Sequence[Members]) -> Members:
    if len(batches) == 1:
        return batches[0]
    half = len(batches) // 2  # Adding one at a time would copy the first batch again and again.
    return _concatenate(batches[:half]) + _concatenate(batches[half:])


def _fit_batch(shard: Shard, payload: Payload[_ShardReader], seeds: Seeds) -> Payload[Members]:
    """On a worker, fit a member to the shard for each seed."""
    reader = payload.open()
    with thread_budget(1):
        data, draws = reader.read(shard, seeds)
        learner = reader.settings.learner(data, routed_params={})
        members = [fitted.member for fitted in learner.fit_many(data.target, draws)]
        return Payload(learner.collect(members))


def _fingerprint_shard(shard: Shard, payload: Payload[_ShardReader]) -> Fingerprint:
    with thread_budget(1):
        return Fingerprint.of(payload.open().dataset(shard))


def _score_shard(
    shard: Shard,
    payload: Payload[_ShardReader],
    *,
    members: Payload[Members],
    seeds: Seeds,
    shard_index: int,
    n_shards: int,
) -> tuple[float, float]:
    """On a worker, find the out-of-bag score of a shard's rows, and their total weight.

    A row is out of bag for some of its own shard's members, and for all members of other shards,
    unless the table has copies of rows, which those may have seen.
    """
    reader = payload.open()
    data, draws = reader.read(shard, seeds)
    out_of_bag = OutOfBagSum(data)
    has_other_members = n_shards > 1 and data.copy_codes is None
    with thread_budget(1):
        for index, output in enumerate(members.open().outputs(data.table, reader.settings.votes)):
            index_in_shard, member_shard = divmod(index, n_shards)
            if member_shard == shard_index:
                out_of_bag.add_from_all_rows(draws, index_in_shard, output)
            elif has_other_members:
                out_of_bag.add_member_of_other_rows(output)
        if not has_other_members:
            learner = reader.settings.learner(data, routed_params={})
            out_of_bag.add_extra_members([draws], learner, reader.settings.votes)
    total_weight = data.n_rows if shard.weight is None else shard.weight.sum()
    return out_of_bag.score(shard.weight, reader.settings.oob_metric), total_weight
