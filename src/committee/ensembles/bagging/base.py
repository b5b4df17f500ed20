"""The algorithm of bagging and forests: average members that learn from random draws of rows."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.callback import with_callbacks
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if

from committee.core.base import Ensemble, Regressor, flatten
from committee.core.callbacks import Progress
from committee.core.contracts import HeldOutPredictions, Members, OutOfBagPredictor
from committee.core.leakage import check_frozen_members
from committee.core.parameters import ParameterError, check_choice, check_flag, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum, mean_rule
from committee.data.containers import is_dask
from committee.data.dataset import Dataset
from committee.data.fingerprint import Fingerprint
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import ClassWeight, TableLike
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.bagging.draws import (
    Draws,
    Sampling,
    Seeds,
    checksum_of,
    column_draws,
    take_draws,
)
from committee.ensembles.bagging.extra_members import ENOUGH_MEMBERS, ExtraDraws
from committee.ensembles.bagging.out_of_bag import (
    MaskedMembers,
    OutOfBagSum,
    check_leaves_rows_out,
    out_of_bag_predictor,
)
from committee.ensembles.bagging.settings import BaggingSettings
from committee.ensembles.homogeneous import HomogeneousEnsemble
from committee.learners.dispatch import grows_in_engine
from committee.learners.external.estimators import check_routing
from committee.learners.trees.members import TreeMembers

# A default tree tries this many thresholds for each column in each node.
MAX_BINS = 256


class BaggedEnsemble(HomogeneousEnsemble):
    """The base class of the bagging estimators and the forests."""

    __metadata_request__fit: ClassVar = {"groups": True}

    bootstrap: bool | str
    max_samples: float | None
    oob_score: bool | Callable[..., float]
    warm_start: bool
    n_jobs: int | None
    draws_: tuple[Draws, ...]  # The first fit and each warm start add one.
    rule_: WeightedSum
    oob_score_: float
    oob_prediction_: Floats
    oob_decision_function_: Floats

    @with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **fit_params: object,
    ) -> Self:
        """Fit the members in parallel.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            With a Dask DataFrame, each member learns from a random shard of it, on a worker.
        y : array of shape (n_samples,), or (n_samples, n_targets) for a regressor
        sample_weight : array of shape (n_samples,), default=None
            A bootstrap of rows draws them in proportion to these. Other kinds of draw pass them
            on to the members.
        groups : array of shape (n_samples,), default=None
            Rows with the same label are drawn together, so that a group is in or out of bag as a
            whole. `max_samples` then counts groups. Members that take `groups` are given them.
        **fit_params
            With metadata routing on, what the member has requested for its own `fit`.

        Returns
        -------
        self
        """
        check_routing(self, fit_params)
        self._check_parameters()
        if is_dask(X) and y is not None:
            self._check_dask_options(fit_params)
            self._fit_on_dask(X, y, sample_weight, groups)
        else:
            self._fit_in_memory(X, y, sample_weight, groups, fit_params)
        return self

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """Each member's rows, with repeats. They are drawn again at each access."""
        if not all(draws.has_rows for draws, _ in self._member_draws()):
            raise AttributeError("The rows that members drew from a Dask DataFrame are not kept.")
        return [draws.rows(index) for draws, index in self._member_draws()]

    @available_if(lambda self: grows_in_engine(self._template()))
    def apply(self, X: TableLike) -> NDArray[np.int32]:
        """The number of each row's leaf in each tree, in shape (n_samples, n_estimators)."""
        table = self._table(X)
        assert isinstance(self.members_, TreeMembers)
        return self.members_.apply(table, self._n_threads())

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes the metadata of `fit` to the callbacks, and to a member that requests them."""
        router = super().get_metadata_routing()
        template = self._template()
        if grows_in_engine(template):
            return router
        own = BaseEstimator.get_metadata_routing(self)
        is_undecided = own.fit.requests.get("sample_weight") is None
        if is_undecided and get_routing_for_object(template).consumes("fit", ["sample_weight"]):
            # The weights reach the member through the bag's draws, so its request is the bag's.
            own.fit.add_request(param="sample_weight", alias=True)
            router.add_self_request(own)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=template, method_mapping=mapping)

    @abstractmethod
    def _sampling(self) -> Sampling:
        """How rows and columns are to be drawn."""

    def _votes(self) -> bool:
        """Whether the members' predicted classes are averaged, in place of their probabilities."""
        return False

    def _table_class_weight(self) -> ClassWeight:
        """The class weights that apply to the table as a whole, and not within each draw."""
        return None

    def _finish_fit(self, data: Dataset | None) -> None:
        """A subclass learns more from the fitted members here. A Dask DataFrame gives None."""

    def _settings(self) -> BaggingSettings:
        return BaggingSettings(
            template=self._template(),
            sampling=self._sampling(),
            votes=self._votes(),
            oob_score=self.oob_score,
            n_jobs=self.n_jobs,
        )

    def _check_parameters(self) -> None:
        self._check_shared_parameters(members_classify=is_classifier(self))
        bootstraps = (True, False, "balanced") if is_classifier(self) else (True, False)
        check_choice("bootstrap", self.bootstrap, bootstraps)
        check_flag("warm_start", self.warm_start)
        if not callable(self.oob_score):
            check_flag("oob_score", self.oob_score)

    def _check_dask_options(self, fit_params: Mapping[str, object]) -> None:
        if fit_params:
            raise ValueError(
                f"Metadata cannot be routed on a Dask DataFrame. Got: {set(fit_params)}"
            )
        if self.oob_score and self._continues_fit():
            raise ParameterError(
                "On a Dask DataFrame, the rows that earlier members drew are not known. "
                "Set oob_score=False or warm_start=False."
            )

    def _record_rows(self, data: Dataset) -> None:
        """The rows are recorded once they have members, because a warm start may be refused."""

    def _continues_fit(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _fit_in_memory(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        fit_params: Mapping[str, object],
    ) -> None:
        data = self._start_fit(X, y, sample_weight, groups)
        settings = self._settings()
        draws = settings.draws(data, self._new_seeds())
        out_of_bag = self._start_out_of_bag(data, draws) if self.oob_score else None
        routed = process_routing(self, "fit", **fit_params) if fit_params else {}
        learner = settings.learner(data, routed.get("estimator", {}).get("fit", {}))
        members: list[object] = []

        def fitted_so_far() -> dict[str, object] | None:
            if not members:
                return None
            return self._attributes_with(learner.collect(members), draws, data.target)

        progress = Progress(self, len(draws), X, y, fitted_so_far, sample_weight=sample_weight)
        with progress:
            # Do not bind the generator to a name: dropping it is what cancels the pending fits.
            for index, (member, output) in zip(
                progress,
                learner.fit_many(
                    data.target, draws, out_of_bag=out_of_bag is not None, votes=settings.votes
                ),
                strict=False,
            ):
                members.append(member)
                if out_of_bag is not None:
                    out_of_bag.add(draws, index, output)
        self._forget_out_of_bag_scores()
        self._set_fitted(fitted_so_far())
        if members:
            self._add_fingerprint(Fingerprint.of(data))
        if out_of_bag is not None:
            out_of_bag.add_extra_members(self.draws_, learner, settings.votes)
            # Unlike `data.weight`, these weights do not include the class weights.
            weight = check_weights(sample_weight, data.n_rows)
            self.oob_score_ = out_of_bag.score(weight, settings.oob_metric)
            self._set_out_of_bag_predictions(out_of_bag.mean())
        self._finish_fit(data)

    def _fit_on_dask(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> None:
        # This module imports Dask, which other fits do without.
        from committee.ensembles.bagging.sharded import PartitionedDataset, ShardedFit

        # The workers get a copy that has neither members nor callbacks.
        unfitted = type(self)(**self.get_params(deep=False))
        data = PartitionedDataset(X, y, sample_weight=sample_weight, groups=groups, model=unfitted)
        target = data.summary.target
        if self._continues_fit():
            self._table(data.header)  # This refuses other columns than those of the first fit.
            self._check_same_target(target)
            self._add_levels(self.schema_.with_levels_in(data.schema))
        else:
            self._record(data.schema, target)
        seeds = self._new_seeds()
        if len(seeds) == 0:
            return
        draws = column_draws(self._sampling(), seeds, self.schema_.n_columns)
        fit = ShardedFit(
            data,
            self._settings(),
            seeds,
            schema=self.schema_,
            class_weight=self._table_class_weight(),
        )

        def fitted_so_far() -> dict[str, object] | None:
            return self._attributes_with(fit.members(), draws, target) if fit.n_members else None

        progress = Progress(self, len(seeds), X, y, fitted_so_far, sample_weight=sample_weight)
        with closing(fit), progress:
            for _ in progress:
                fit.wait_for_next_member()
        self._forget_out_of_bag_scores()
        self._set_fitted(fitted_so_far())
        self._add_fingerprint(fit.fingerprint())
        self._finish_fit(None)
        if self.oob_score:
            self.oob_score_ = fit.out_of_bag_score(self.members_)

    def _new_seeds(self) -> Seeds:
        """The seeds of the members still to be fitted."""
        n_fitted = len(self.members_) if self._continues_fit() else 0
        if self.n_estimators < n_fitted:
            raise ParameterError(
                f"n_estimators={self.n_estimators} is fewer than the {n_fitted} members that "
                "warm_start continues from. Raise it, or set warm_start=False."
            )
        if self.n_estimators == n_fitted:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators adds no members.", stacklevel=2
            )
        return draw_seeds(self.random_state, self.n_estimators)[n_fitted:]

    def _attributes_with(self, members: Members, draws: Draws, target: Target) -> dict[str, object]:
        """The fitted attributes, with these members after any that a warm start keeps."""
        # A callback may have stopped the fit before every seed had its member.
        all_draws: tuple[Draws, ...] = (replace(draws, seeds=draws.seeds[: len(members)]),)
        if self._continues_fit():
            members = self.members_ + members
            all_draws = self.draws_ + all_draws
        rule = mean_rule(np.full(len(members), 1 / len(members)), target, self._votes())
        return {"members_": members, "rule_": rule, "draws_": all_draws}

    def _member_draws(self) -> list[tuple[Draws, int]]:
        """For each member, the `Draws` of the fit that added it and its index in them."""
        self._check_fitted()
        return [(draws, index) for draws in self.draws_ for index in range(len(draws))]

    def _start_out_of_bag(self, data: Dataset, draws: Draws) -> OutOfBagSum:
        """The out-of-bag sum of the members that a warm start keeps, or else an empty one."""
        earlier = self.draws_ if self._continues_fit() else ()
        is_same_table = all(fingerprint.is_of(data) for fingerprint in self.fingerprints_)
        if not is_same_table or any(each.checksum != draws.checksum for each in earlier):
            raise ValueError(
                "An out-of-bag score needs the rows and groups that the earlier members were "
                "drawn from, in the same order. Set oob_score=False or warm_start=False."
            )
        check_leaves_rows_out([*earlier, draws])
        check_frozen_members(self, data)
        out_of_bag = OutOfBagSum(data)
        if earlier:
            outputs = self.members_.outputs(data.table, self._votes())
            for (each, index), output in zip(self._member_draws(), outputs, strict=True):
                out_of_bag.add_from_all_rows(each, index, output)
        return out_of_bag

    def _set_out_of_bag_predictions(self, predicted: Floats) -> None:
        if self.task_.is_regression:
            self.oob_prediction_ = flatten(predicted)
        else:
            self.oob_decision_function_ = predicted

    def _forget_out_of_bag_scores(self) -> None:
        """They describe the members of one fit, so they must go when the members change."""
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            if hasattr(self, name):
                delattr(self, name)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller._forget_out_of_bag_scores()
        smaller.draws_ = take_draws(self.draws_, positions)
        return smaller

    def _was_fitted_on(self, target: Target) -> bool:
        return all(each.checksum == checksum_of(target, each.groups) for each in self.draws_)

    def _out_of_bag_predictor(self, data: Dataset) -> OutOfBagPredictor | None:
        if not self._has_out_of_bag_rows(data):
            return None
        check_frozen_members(self, data)
        return self._predictor_of_training_rows(data)

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        is_grouped_alike = all(data.is_grouped_as(draws.groups) for draws in self.draws_)
        if not (is_grouped_alike and self._has_out_of_bag_rows(data)):
            return None
        # With fewer, a row's prediction is worse than the model's, which widens the intervals.
        n_out = sum(draws.is_out(index, None).sum() for draws, index in self._member_draws())
        if n_out < ENOUGH_MEMBERS * data.n_rows:
            return None
        is_predicted, predict = self._predictor_of_training_rows(data)
        return HeldOutPredictions(np.flatnonzero(is_predicted), predict(data.table), "out of bag")

    def _has_out_of_bag_rows(self, data: Dataset) -> bool:
        """Whether all members were drawn from these rows in this order, and left some out."""
        return (
            all(draws.leaves_rows_out for draws in self.draws_)
            and self._was_fitted_on(data.target)
            and self._view().may_be_training_table(data)
        )

    def _predictor_of_training_rows(self, data: Dataset) -> OutOfBagPredictor:
        latest = self.draws_[-1]
        data = replace(data, weight=latest.row_weight, groups=latest.groups)
        # Without a record of X, as in an older file, only y suggests that these are the training
        # rows. Nothing may then be learned from them.
        is_confirmed = bool(self.fingerprints_)
        units = data.split_units if is_confirmed else None
        is_out = np.array([draws.is_out(index, units) for draws, index in self._member_draws()])
        parts = [MaskedMembers(self.members_, is_out)]
        extra = ExtraDraws.plan(self.draws_, data, is_out.sum(axis=0)) if is_confirmed else None
        if extra is not None:
            learner = self._settings().learner(data, routed_params={})
            members = [fitted.member for fitted in learner.fit_many(data.target, extra)]
            parts.append(MaskedMembers(learner.collect(members), np.array(list(extra.masks()))))
        return out_of_bag_predictor(self._view(), parts)


class BaggedRegressor(Regressor, BaggedEnsemble):
    """A bagged ensemble of regressors, which takes several targets if its members do."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = all(
            get_tags(template).target_tags.multi_output for template in self._templates()
        )
        return tags
