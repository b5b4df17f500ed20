"""Fit any estimator to bootstrap samples, and predict the rows that each sample left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier

from committee.core.leakage import check_frozen_members
from committee.core.parameters import check_number, draw_seeds
from committee.data.containers import as_container, take
from committee.data.dataset import Dataset
from committee.data.groups import group_codes
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.bagging.draws import Draws, Sampling, plan_draws
from committee.learners.external.estimators import (
    fit_keyword,
    fit_member,
    member_output,
    seeded_clone,
)
from committee.parallel.budget import count_threads, thread_budget
from committee.parallel.executor import Workload, run_tasks


@dataclass(frozen=True, eq=False)
class BootstrapFits:
    """One estimator, one table, and a bootstrap sample of its rows for each round."""

    estimator: BaseEstimator
    X: TableLike
    target: Target
    groups: Indices | None
    draws: Draws

    @classmethod
    def of(
        cls,
        estimator: BaseEstimator,
        X: TableLike,
        y: ArrayLike,
        *,
        n_rounds: int,
        groups: ArrayLike | None,
        random_state: RandomStateLike,
        train_size: float | None = None,
    ) -> Self:
        check_number("n_rounds", n_rounds, 2, integer=True)
        container = as_container(X)
        n_rows = container.shape[0]
        if is_classifier(estimator):
            target = Target.of_labels(y)
        else:
            target = Target.of_numbers(y, multi_output=True)
        if len(target.values) != n_rows:
            raise ValueError(f"X has {n_rows} rows and y has {len(target.values)}.")
        codes = group_codes(groups, n_rows)
        # X may be no table, but documents or images.
        is_table = len(container.shape) == 2
        table = Table.unshared(container) if is_table else Table(Schema(None, 0, ()), container)
        data = Dataset(table, target, groups=codes)
        check_frozen_members(estimator, data)
        # Copies of a row are drawn together, or a model would be tested on rows that it has seen.
        units = data.split_units
        if units is not None and codes is None and isinstance(train_size, Integral):
            train_size = max(1, round(int(train_size) * (int(units.max()) + 1) / n_rows))
        seeds = draw_seeds(random_state, n_rounds)
        sampling = Sampling(bootstrap=True, max_samples=train_size)
        # No columns are drawn, so their number does not matter.
        draws = plan_draws(sampling, seeds, n_columns=1, target=target, weight=None, groups=units)
        return cls(estimator, container, target, codes, draws)

    def training_predictions(self, *, votes: bool, n_jobs: int | None) -> Floats:
        """What a model fitted to all the rows predicts for those same rows."""
        with thread_budget(count_threads(n_jobs)):
            model = self._fit(None, self.draws.seeds[0])
            return member_output(model, self.X, self.target.task, votes)

    def out_of_bag(self, *, votes: bool, n_jobs: int | None) -> Iterator[tuple[Indices, Floats]]:
        """For each round that leaves rows out: those rows, and its model's predictions for them."""
        run_round = partial(self._run_round, votes)
        rounds = run_tasks(run_round, range(len(self.draws)), count_threads(n_jobs), Workload.FITS)
        return (result for result in rounds if result is not None)

    def _run_round(self, votes: bool, index: int) -> tuple[Indices, Floats] | None:
        left_out = np.flatnonzero(self.draws[index].counts == 0)
        if not len(left_out):
            return None
        model = self._fit(self.draws.rows(index).astype(np.intp), self.draws.seeds[index])
        return left_out, member_output(model, take(self.X, left_out), self.target.task, votes)

    def _fit(self, rows: Indices | None, seed: int) -> BaseEstimator:
        model = seeded_clone(self.estimator, seed, keep_seeds=True)
        fit_params = {}
        if self.groups is not None and (keyword := fit_keyword(model, "groups")):
            fit_params[keyword] = take(self.groups, rows)
        return fit_member(model, take(self.X, rows), self.target.take(rows), **fit_params)
