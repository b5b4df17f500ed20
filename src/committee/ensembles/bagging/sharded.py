"""Bagging on a Dask DataFrame: each member learns from one shard, on the worker that holds it."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from distributed import default_client
from numpy.typing import NDArray

from committee.core.callbacks import Progress
from committee.core.parameters import ParameterError
from committee.data.containers import as_dask_frame
from committee.data.groups import group_codes
from committee.data.partitions import TableSummary, partitions_of, summarise
from committee.data.schema import Schema
from committee.data.shards import SIZE_SETTING, Shard, count_shards, shuffle_to_shards
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.weights import balancing_factors, weigh_classes
from committee.engine.runtime.arrays import Floats
from committee.ensembles.bagging.draws import Draws, column_draws, plan_draws
from committee.ensembles.bagging.out_of_bag import OutOfBag, check_leaves_rows_out
from committee.parallel.budget import thread_budget
from committee.parallel.payload import Payload, shared_payload

Seeds = NDArray[np.int64]


class _Plan(NamedTuple):
    """What every shard's members have in common."""

    model: Any  # unfitted
    schema: Schema
    task: Task
    class_weight: Any

    def read(self, shard: Shard, seeds: Seeds) -> tuple[Table, Target, Floats | None, Draws]:
        if not len(shard.X):
            raise ValueError("There are too few groups for each shard to get some. Omit groups.")
        target = Target(np.array(shard.values), self.task)  # a copy that kernels can read
        weight = None if shard.weight is None else np.array(shard.weight)
        weight = weigh_classes(self.class_weight, target, weight)
        groups, sampling = group_codes(shard.groups, len(shard.X)), self.model._sampling()
        draws = plan_draws(sampling, seeds, self.schema.n_columns, target, weight, groups)
        if self.model.oob_score:
            check_leaves_rows_out([draws])
        return Table(self.schema, shard.X), target, weight, draws


def fit_on_shards(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, fit_params: Any
) -> None:
    """Set the fitted attributes of a `BaggedEnsemble`. Member `i` learns from shard `i % n`."""
    is_warm = model.warm_start and model.__sklearn_is_fitted__()
    _check_options(model, is_warm, fit_params)
    bare = type(model)(**model.get_params(deep=False))  # without its members and callbacks
    partitions = partitions_of(X, y=y, sample_weight=sample_weight, groups=groups)
    columns = as_dask_frame(X).columns
    found = summarise(partitions, columns, bare)
    if is_warm:
        model._table(pd.DataFrame(index=[0], columns=columns))
        model._check_same_target(found.target)
    else:
        model._record(found.schema, found.target)
    seeds, n_shards = model._new_seeds(), count_shards(found)
    if not len(seeds):
        return
    _check_enough_members(len(seeds), n_shards)
    draws = column_draws(model._sampling(), seeds, model.schema_.n_columns)
    shards = default_client().compute(shuffle_to_shards(partitions, found, n_shards, int(seeds[0])))
    del partitions  # The workers may now drop each one as soon as it is dealt.
    plan = shared_payload(
        _Plan(bare, model.schema_, found.target.task, _class_weight(model, found))
    )
    lots = _Lots(shards, plan, seeds)

    def fitted() -> dict[str, Any] | None:
        return model._grown_by(lots.members(), draws, found.target) if lots.n_grown else None

    progress = Progress(model, len(seeds), X, y, fitted, sample_weight=sample_weight)
    with closing(lots), progress:
        for _ in progress:
            lots.await_next()
    model._finish_members(fitted())
    model._finish_fit(None, found.target, None)
    if model.oob_score:
        model.oob_score_ = _oob_score(model.members_, shards, plan, seeds)


def _check_options(model: Any, is_warm: bool, fit_params: Any) -> None:
    if fit_params:
        raise ValueError(f"Metadata cannot be routed on a Dask DataFrame. Got: {set(fit_params)}")
    if getattr(model, "keep_targets", False):
        raise ParameterError(
            "keep_targets=True would gather a Dask DataFrame's targets in the model. Set it False."
        )
    if is_warm and model.oob_score:
        raise ParameterError(
            "On a Dask DataFrame, the rows that earlier members drew are not known. "
            "Set oob_score=False or warm_start=False."
        )


def _check_enough_members(n_members: int, n_shards: int) -> None:
    if n_members < n_shards:
        raise ParameterError(
            f"The table makes {n_shards} shards, and each needs a member of its own or its rows go "
            f"unused, but n_estimators adds {n_members}. Raise it"
            + (f", or the Dask setting {SIZE_SETTING}." if n_shards > 2 else ".")
        )


def _class_weight(model: Any, found: TableSummary) -> Any:
    """Classes are balanced over the table, and not over each shard."""
    given, classes = getattr(model, "class_weight", None), found.target.task.classes
    if isinstance(given, str) and given == "balanced" and found.target.task.is_classification:
        factors = balancing_factors(np.arange(len(classes), dtype=np.int32), found.class_totals)
        return dict(zip(classes.tolist(), factors.tolist(), strict=True))
    return None if model._sampling().balanced_subsample else given


class _Lots:
    """Members that are growing, in lots: one for each shard, or more where threads would idle."""

    def __init__(self, shards: Sequence[Any], plan: Any, seeds: Seeds) -> None:
        client, n_shards = default_client(), len(shards)
        n_lots = n_shards * -(-max(sum(client.nthreads().values()), 1) // n_shards)
        self._futures = client.compute(
            [
                dask.delayed(_grow)(shards[lot % n_shards], plan, seeds[lot::n_lots])
                for lot in range(min(n_lots, len(seeds)))
            ]
        )
        self._arrived: list[Any] = []
        self._n_lots, self.n_grown = len(self._futures), 0

    def await_next(self) -> None:
        if self.n_grown < self._n_lots:
            self._arrived.append(self._futures[self.n_grown].result().open())
        self.n_grown += 1

    def close(self) -> None:
        self._futures.clear()

    def members(self) -> Any:
        """Those awaited so far, in the order of their seeds."""
        starts = np.cumsum([0, *map(len, self._arrived)])
        places, lots = np.divmod(np.arange(self.n_grown), self._n_lots)
        return _joined(self._arrived).take(starts[lots] + places)


def _joined(lots: Sequence[Any]) -> Any:
    half = len(lots) // 2  # Adding one at a time would copy the first lot again and again.
    return _joined(lots[:half]) + _joined(lots[half:]) if half else lots[0]


def _grow(shard: Shard, packed: Payload, seeds: Seeds) -> Payload:
    plan = packed.open()
    with thread_budget(1):
        table, target, weight, draws = plan.read(shard, seeds)
        learner = plan.model._learner(table, weight, draws.groups, {})
        return Payload(learner.collect([each.member for each in learner.fit_many(target, draws)]))


def _oob_score(members: Any, shards: Sequence[Any], plan: Any, seeds: Seeds) -> float:
    """The mean of the shards' scores, by their weight."""
    packed, n_shards = shared_payload(members), len(shards)
    scored = (
        dask.delayed(_score)(shard, plan, packed, seeds[first::n_shards], first, n_shards)
        for first, shard in enumerate(shards)
    )
    scores, weights = zip(*dask.compute(*scored), strict=True)
    return float(np.average(scores, weights=weights))


def _score(
    shard: Shard, packed: Payload, members: Payload, seeds: Seeds, first: int, n_shards: int
) -> tuple[float, float]:
    """A row is out of the bags of some of its own shard's members, and of all the others."""
    plan = packed.open()
    table, target, _, draws = plan.read(shard, seeds)
    out_of_bag, metric = OutOfBag(target), plan.model.oob_score
    with thread_budget(1):
        for index, output in enumerate(members.open().outputs(table, plan.model._votes)):
            place, own_shard = divmod(index, n_shards)
            if own_shard == first:
                out_of_bag.add(draws, place, output[draws[place].counts == 0])
            else:
                out_of_bag.add_stranger(output)
    found = out_of_bag.attributes(shard.weight, metric if callable(metric) else None)
    return found["oob_score_"], table.n_rows if shard.weight is None else shard.weight.sum()
