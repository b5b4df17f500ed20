"""The rule of stacking: a fitted final estimator predicts from the members' meta-features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from committee.core.contracts import HeldOutPredictions, Members
from committee.core.rules.base import MemberEffects, Rule, SubsetPredictor
from committee.core.rules.weighted_sum import WeightedSum
from committee.core.shapley import AllCoalitions, Permutations, shapley_values
from committee.core.splitters import tested_rows
from committee.data.table import Table
from committee.data.task import REGRESSION, Task
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.blend import Blend, BlendRegressor
from committee.ensembles.stacking.fold_layout import FoldLayout
from committee.ensembles.stacking.meta_features import as_outputs, join_features, meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.rounding import round_meta_features
from committee.learners.external.estimators import fit_member, member_output, row_arguments
from committee.parallel.budget import thread_budget

_MAX_MEMBERS_FOR_EXACT_EFFECTS = 12


@dataclass(frozen=True, eq=False)
class FittedCombiner(Rule):
    """A final estimator, with the out-of-fold predictions that it learned from.

    With those it can be fitted again, to fewer members or fewer rows, and no member has to be.
    """

    estimator: BaseEstimator
    methods: tuple[str, ...]  # One of `STACK_METHODS` for each member.
    names: tuple[str, ...]  # One for each meta-feature.
    passthrough: bool  # Whether the estimator also reads the columns of the table.
    out_of_fold: OutOfFold
    steps: Floats | None = None  # The meta-features are rounded by these. See `rounding_steps`.

    @property
    def task(self) -> Task:
        return self.out_of_fold.target.task

    @property
    def needs_training_table(self) -> bool:
        return self.passthrough

    def member_weights(self) -> Floats:
        """Only the default final estimator states weights. Under any other, all count alike."""
        if isinstance(self.estimator, Blend):
            return self.estimator.weights_
        return np.full(len(self.methods), 1 / len(self.methods))

    def features(self, members: Members, table: Table, n_threads: int) -> TableLike:
        """What the final estimator reads."""
        with thread_budget(n_threads):
            return self._join(self._meta_features(members, table), table)

    def predict(self, members: Members, table: Table, n_threads: int) -> Floats:
        features = self.features(members, table, n_threads)
        with thread_budget(n_threads):
            return member_output(self.estimator, features, self.task)

    def outputs(self, members: Members, table: Table) -> Iterator[Floats]:
        """A regressor in a stack of classifiers votes for the class with the nearest code."""
        for member in members:
            if is_regressor(member):
                yield as_outputs(member_output(member, table, REGRESSION), "predict", self.task)
            else:
                yield member_output(member, table, self.task)

    def fitted_to(self, training: Table | None, entries: Indices | None = None) -> Self:
        """With a clone of the estimator that is fitted to these out-of-fold entries, or to all."""
        record = self.out_of_fold
        entries = np.flatnonzero(record.has_weight()) if entries is None else entries
        estimator = record.fit_with_repeats(
            lambda mixed: replace(self, out_of_fold=mixed)._fit_estimator(training, entries),
            lambda fitted: member_output(
                fitted, self._out_of_fold_features(entries, training), self.task
            ),
            entries,
        )
        return replace(self, estimator=estimator)

    def _fit_estimator(self, training: Table | None, entries: Indices) -> BaseEstimator:
        record = self.out_of_fold
        features = self._out_of_fold_features(entries, training)
        target = record.target.take(entries)
        weight = None if record.weight is None else record.weight[entries]
        estimator = clone(self.estimator)
        if isinstance(estimator, Blend):  # It must know every class, even one that these rows lack.
            folds = FoldLayout.of(record).take(entries)
            return estimator.fit(features, target, weight, folds=folds)
        groups = None if record.groups is None else record.groups[entries]
        fit_params = row_arguments(estimator, weight, groups)
        return fit_member(estimator, features, target, **fit_params)

    def cross_predict(self, training: Table | None) -> HeldOutPredictions | None:
        """Predict each fold by an estimator that is fitted without it; None if there is no fold."""
        folds = self.out_of_fold.splits()
        if not folds:
            return None
        predicted = [
            member_output(
                self.fitted_to(training, fold.train).estimator,
                self._out_of_fold_features(fold.test, training),
                self.task,
            )
            for fold in folds
        ]
        rows = self.out_of_fold.rows[tested_rows(folds)]
        return HeldOutPredictions(rows, np.vstack(predicted), "out of fold")

    def subset(self, positions: Indices, training: Table | None = None) -> Self:
        """The estimator is fitted again, to the out-of-fold predictions of the members kept."""
        if len(positions) == len(self.methods):
            return self
        if self.passthrough and training is None:
            raise ValueError(
                "This stack's combiner also reads the columns, so fitting it to fewer members "
                "needs the table that was given to fit. Pass that as X_train."
            )
        estimator = clone(self.estimator)
        if isinstance(estimator, Blend):
            estimator.kinds = tuple(estimator.kinds[position] for position in positions)
        is_kept = np.isin(self._member_of_feature(), positions)
        unfitted = replace(
            self,
            estimator=estimator,
            methods=tuple(self.methods[position] for position in positions),
            names=tuple(compress(self.names, is_kept)),
            out_of_fold=self.out_of_fold.take_members(positions),
            steps=None if self.steps is None else self.steps[is_kept],
        )
        return unfitted.fitted_to(training)

    def subset_predictor(
        self, members: Members, table: Table, training: Table | None = None
    ) -> SubsetPredictor:
        by_member = self._meta_features(members, table)

        def predict(kept: Indices) -> Floats:
            rule = self.subset(kept, training)
            features = rule._join([by_member[position] for position in kept], table)
            return member_output(rule.estimator, features, self.task)

        return predict

    def contributions(
        self,
        members: Members,
        table: Table,
        outputs: Floats,
        *,
        n_samples: int,
        random_state: RandomStateLike,
        n_threads: int,
    ) -> MemberEffects:
        """Shapley values, where an absent member gives its usual out-of-fold prediction.

        Passed-through columns keep their values, so their effect lies in the base.
        """
        is_exact = len(members) <= _MAX_MEMBERS_FOR_EXACT_EFFECTS
        coalitions = (
            AllCoalitions(len(members))
            if is_exact
            else Permutations.drawn(len(members), n_samples, random_state)
        )
        given = np.hstack(self._meta_features(members, table))
        usual = self._usual_meta_features()
        member_of_feature = self._member_of_feature()

        def predict(rows: Indices, numbers: Indices) -> Floats:
            is_present = coalitions.present(numbers)[:, member_of_feature]
            features = self._join([np.where(is_present, given[rows], usual)], table.take(rows))
            return member_output(self.estimator, features, self.task)

        row_width = len(self.names) + (table.schema.n_columns if self.passthrough else 0)
        values, base = shapley_values(predict, coalitions, table.n_rows, row_width)
        return MemberEffects(values, base, is_exact)

    def as_weighted_sum(self) -> WeightedSum | None:
        is_blend = isinstance(self.estimator, BlendRegressor)
        has_floor = is_blend and self.estimator.predictor_.min_value is not None
        return None if has_floor else self.sum_before_floor()

    def sum_before_floor(self) -> WeightedSum | None:
        """The default final estimator for values is linear, unless it reads the columns too."""
        if not isinstance(self.estimator, BlendRegressor) or self.passthrough:
            return None
        pool = self.estimator.predictor_
        return WeightedSum(pool.weights, np.array([pool.intercept]))

    def _meta_features(self, members: Members, table: Table) -> list[Floats]:
        return [
            meta_features(member, method, table, self.task)
            for member, method in zip(members, self.methods, strict=True)
        ]

    def _member_of_feature(self) -> Indices:
        widths = [columns.shape[1] for columns in self.out_of_fold.answers]
        return np.repeat(np.arange(len(widths)), widths)

    def _usual_meta_features(self) -> Floats:
        """Each member's mean out-of-fold prediction or, if it gives labels, its commonest."""
        record = self.out_of_fold
        usual = []
        for columns, method in zip(record.answers, self.methods, strict=True):
            if self.task.is_classification and method == "predict" and not (columns % 1).any():
                labels, codes = np.unique(columns[:, 0], return_inverse=True)
                usual.append(labels[np.bincount(codes, record.weight).argmax()])
            else:
                usual.append(np.average(columns, axis=0, weights=record.weight))
        return np.hstack(usual)

    def _join(self, by_member: Sequence[Floats], table: Table) -> TableLike:
        passed = table.source if self.passthrough else None
        return join_features(self._rounded(by_member), self.names, passed)

    def _rounded(self, by_member: Sequence[Floats]) -> Sequence[Floats]:
        if self.steps is None:
            return by_member
        return [round_meta_features(np.hstack(by_member), self.steps)]

    def _out_of_fold_features(self, entries: Indices, training: Table | None) -> TableLike:
        record = self.out_of_fold
        by_member = [columns[entries] for columns in record.answers]
        if not self.passthrough:
            return join_features(self._rounded(by_member), self.names)
        if training is None or training.n_rows != record.n_rows:
            raise ValueError("With passthrough the combiner reads X: pass the X given to fit.")
        return self._join(by_member, training.take(record.rows[entries]))
