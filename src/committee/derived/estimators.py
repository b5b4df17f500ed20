"""A `DerivedFeatures` and the estimator that learns from it, as one ensemble.

The automatic committee has such members. Analysis and export see a pipeline of the two as one, too.
"""

from copy import copy
from dataclasses import replace
from typing import Self, TypeGuard
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from committee.core.base import Classifier, Ensemble, Regressor, is_ours, reads_tables
from committee.core.monotonic import monotonic_signs
from committee.core.parameters import draw_seeds
from committee.core.rules.weighted_sum import mean_rule
from committee.data.column_settings import ColumnSettings
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import MonotonicConstraints, RandomStateLike, TableLike
from committee.derived.members import DerivedMembers
from committee.derived.transformer import DerivedFeatures
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.cross_validation import fit_dataset
from committee.learners.external.estimators import task_of
from committee.learners.external.members import EstimatorMembers

# While a fold's table lives, its members and their stages share each fitted transformer and the
# out-of-fold features, under a digest of the settings and of all else that was learned from.
_shared: WeakKeyDictionary[Table, dict[str, tuple[DerivedFeatures, Floats]]] = WeakKeyDictionary()


class _Derived(Ensemble):
    """Its members and rule are the estimator's.

    `n_estimators`, `monotonic_cst` and `warm_start` are passed on to the estimator where they are
    set. `random_state` seeds the estimator, and the transformer unless that has a seed. A warm
    start keeps the features that were chosen at first.
    """

    transformer_: DerivedFeatures
    estimator_: BaseEstimator

    def __init__(
        self,
        estimator: BaseEstimator,
        transformer: DerivedFeatures,
        *,
        n_estimators: int | None = None,
        monotonic_cst: MonotonicConstraints = None,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.transformer = transformer
        self.n_estimators = n_estimators
        self.monotonic_cst = monotonic_cst
        self.warm_start = warm_start
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | Target,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the transformer, and then the estimator to its out-of-fold features."""
        data = self._start_fit(X, y, sample_weight, groups)
        is_warm = self.__sklearn_is_fitted__()
        shared = _shared.setdefault(X, {}) if isinstance(X, Table) else {}
        if is_warm:
            transformer, derived = self._derive_again(data, shared)
            estimator = copy(self.estimator_)
        else:
            transformer, derived = self._derive(data, shared)
            estimator = clone(self.estimator)
        estimator.set_params(**self._estimator_settings(transformer))
        widened = transformer._widen(transformer._table(data.table), derived)
        self._adopt(
            transformer, fit_dataset(estimator, replace(data, table=Table.unshared(widened)))
        )
        return self

    def _derive(
        self, data: Dataset, shared: dict[str, tuple[DerivedFeatures, Floats]]
    ) -> tuple[DerivedFeatures, Floats]:
        transformer = clone(self.transformer).set_output(transform="default")
        seed = self.random_state if transformer.random_state is None else transformer.random_state
        if not isinstance(transformer.random_state, int):
            transformer.random_state = int(draw_seeds(seed, 1)[0])
        if self.monotonic_cst is not None:
            transformer.monotonic_cst = self.monotonic_cst
        digest = _digest(transformer, data)
        if digest not in shared:
            _, derived = transformer._fit(data.table, data.target, data.weight, data.groups)
            shared[digest] = transformer, derived
        return shared[digest]

    def _derive_again(
        self, data: Dataset, shared: dict[str, tuple[DerivedFeatures, Floats]]
    ) -> tuple[DerivedFeatures, Floats]:
        """The same features as before, with the statistics of these rows."""
        known = shared.get(_digest(self.transformer_, data))
        if known and known[0].derivation_.formulas == self.transformer_.derivation_.formulas:
            return known
        transformer = copy(self.transformer_)
        data = replace(data, table=transformer._table(data.table))
        return transformer, transformer._learn_statistics(transformer.derivation_.formulas, data)

    def _estimator_settings(self, transformer: DerivedFeatures) -> dict[str, object]:
        settings: dict[str, object] = {}
        if self.n_estimators is not None:
            settings["n_estimators"] = self.n_estimators
        if self.warm_start:
            settings["warm_start"] = True
        if self.random_state is not None:
            settings["random_state"] = self.random_state
        if len(signs := monotonic_signs(self.monotonic_cst, transformer.schema_)):
            settings["monotonic_cst"] = np.pad(signs, (0, len(transformer.derivation_.formulas)))
        return settings

    def _adopt(self, transformer: DerivedFeatures, estimator: BaseEstimator) -> None:
        """Take the members and the rule from a fitted estimator, or make it the only member."""
        self.transformer_ = transformer
        self.estimator_ = estimator
        if _shows_members(estimator):
            self.members_ = DerivedMembers(transformer, estimator.members_, estimator.schema_)
            self.rule_ = estimator._current_rule()
            return
        n_features = len(transformer.get_feature_names_out())
        only = EstimatorMembers((estimator,), (None,), n_features, self.task_)
        self.members_ = DerivedMembers(transformer, only, None)
        self.rule_ = mean_rule(np.ones(1), Target(np.empty((0, self.n_outputs_)), self.task_))

    def _with_members(self, positions: Indices, training: Table | None) -> Self:
        smaller = copy(self)
        smaller._adopt(self.transformer_, self.estimator_._with_members(positions, None))
        return smaller

    def _member_names(self) -> tuple[str, ...] | None:
        return self.estimator_._member_names() if _shows_members(self.estimator_) else None

    def _n_threads(self) -> int:
        return (self.estimator if reads_tables(self.estimator) else self.transformer)._n_threads()

    def _encodes(self) -> bool:
        return True

    def _reads_features(self) -> bool:
        return False

    def _column_settings(self) -> ColumnSettings:
        return self.transformer._column_settings()


class DerivedClassifier(Classifier, _Derived):
    """A classifier on a table's own features and on derived ones."""


class DerivedRegressor(Regressor, _Derived):
    """A regressor on a table's own features and on derived ones."""


def join(transformer: DerivedFeatures, estimator: BaseEstimator) -> _Derived:
    """One fitted model from a fitted transformer and the estimator that learned from it."""
    transformer._check_fitted()
    check_is_fitted(estimator)
    joined = (DerivedClassifier if is_classifier(estimator) else DerivedRegressor)(
        estimator, transformer
    )
    no_rows = np.empty((0, transformer.n_outputs_))
    joined._record(transformer.schema_, Target(no_rows, task_of(estimator)))
    joined.fingerprints_ = transformer.fingerprints_
    joined._adopt(transformer, estimator)
    return joined


def _shows_members(estimator: BaseEstimator) -> TypeGuard[Ensemble]:
    """Whether it is an ensemble of ours whose rule reads nothing but its members' outputs."""
    is_ensemble = is_ours(estimator) and isinstance(estimator, Ensemble)
    return is_ensemble and not estimator.rule_.needs_training_table


def _digest(transformer: DerivedFeatures, data: Dataset) -> str:
    target = data.target
    learned_from = (target.values, target.task.classes, data.weight, data.group_codes)
    return joblib.hash((transformer.get_params(), learned_from))
