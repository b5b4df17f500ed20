"""What voting and stacking share: a list of named members of different kinds."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from committee.core.base import Ensemble
from committee.core.parameters import ParameterError, draw_seeds
from committee.core.splitters import Fold, check_folds_have_weight, make_folds
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import Candidate, OutOfFold, Trained, train
from committee.learners.cross_validation import FoldFit
from committee.learners.external.estimators import (
    check_routing,
    row_arguments,
    seeded_clone,
)
from committee.parallel.budget import thread_budget


class FitPlan(NamedTuple):
    """The rows that `fit` was given, and the members to fit to them."""

    data: Dataset
    candidates: list[Candidate]
    seed: int  # It is for the folds.


class NamedEnsemble(TransformerMixin, Ensemble):
    """An ensemble of `estimators`, a list of (name, estimator or "drop")."""

    # Whoever routes these means the folds and the combiner to respect them.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    estimators: Any
    cv: Any
    random_state: Any
    verbose: Any

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members that are not dropped."""
        self._check_fitted()
        return list(self.members_)

    @property
    def named_estimators(self) -> Bunch:
        """The members as given, by name."""
        return Bunch(**dict(self._pairs()))

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, with "drop" for those left out."""
        fitted = dict(zip(self.member_names_, self.members_, strict=True))
        return Bunch(**dict.fromkeys(self.named_estimators, "drop") | fitted)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members, and whatever is learned from their out-of-fold answers.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            Members receive it in the same kind of container.
        y : array of shape (n_rows,)
            Labels or values.
        sample_weight : array of shape (n_rows,), default=None
            For the members and for combining them.
        groups : array of shape (n_rows,), default=None
            Rows that stay together: in the folds, and in every member whose `fit` takes `groups`.
        **fit_params
            With metadata routing on, for the members that request them.

        Returns
        -------
        self
        """
        check_routing(self, fit_params)
        methods = self._check_parameters()
        self._fit(self._read(methods, X, y, sample_weight, groups, fit_params))
        return self

    @abstractmethod
    def _check_parameters(self) -> list[str]:
        """Refuse bad parameters, and return the method by which each member is to answer."""

    @abstractmethod
    def _fit(self, plan: FitPlan) -> None:
        """Set `members_` and `rule_`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; if `deep`, also each member and, as `name__parameter`, its own."""
        params = super().get_params(deep)
        for name, member in self._pairs() if deep else ():
            params[name] = member
            if hasattr(member, "get_params"):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace or "drop" members by name, and set `name__parameter`."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(name, params.pop(name, member)) for name, member in self._pairs()]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `fit`'s metadata to the members that request it."""
        router = MetadataRouter(owner=self)
        router.add_self_request(BaseEstimator.get_metadata_routing(self))
        for name, member in self._active():
            mapping = MethodMapping().add(caller="fit", callee="fit")
            router.add(**{name: member}, method_mapping=mapping)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _member_names(self) -> tuple[str, ...]:
        return self.member_names_

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        names = tuple(self.member_names_[position] for position in positions)
        smaller.member_names_ = names
        smaller.estimators = [
            (name, member if name in names else "drop") for name, member in self.estimators
        ]
        if self._has_folds():
            smaller.out_of_fold_ = self.out_of_fold_.take_members(positions)
        return smaller

    def _was_fitted_on(self, target: Target) -> bool:
        return self._has_folds() and self.out_of_fold_.is_of(target)

    def _has_folds(self) -> bool:
        """A vote with given weights fits no member on folds."""
        return hasattr(self, "out_of_fold_")

    def _pairs(self) -> list[tuple[str, Any]]:
        """Empty where `estimators` is malformed: only `fit` may refuse a parameter."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        is_sound = all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in pairs
        )
        return list(pairs) if is_sound else []

    def _active(self) -> list[tuple[str, Any]]:
        return [(name, member) for name, member in self._pairs() if member != "drop"]

    def _templates(self) -> list[Any]:
        return [member for _, member in self._active() if hasattr(member, "__sklearn_tags__")]

    def _schema_of(self, X: Any) -> Schema:
        if len(X.shape) != 2 and X.shape and not self._encodes():
            return Schema(None, 0, ())  # documents or images, which the members can read
        return super()._schema_of(X)

    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "prefit"

    def _check_members(self, allows_regressors: bool = False) -> None:
        names = [name for name, _ in self._pairs()]
        if not names:
            raise ParameterError(
                "Invalid 'estimators' attribute, 'estimators' should be a non-empty list of "
                f"(string, estimator) tuples, not {self.estimators!r}."
            )
        if len(set(names)) < len(names):
            raise ValueError(f"Names provided are not unique: {names}")
        if taken := sorted(set(names) & set(self.get_params(deep=False))):
            raise ValueError(f"Estimator names conflict with constructor arguments: {taken}")
        if nested := [name for name in names if "__" in name]:
            raise ValueError(f"Estimator names must not contain __: got {nested}")
        if not self._active():
            raise ValueError("All estimators are dropped. At least one is required.")
        kind = "classifier" if is_classifier(self) else "regressor"
        for name, member in self._active():
            is_right = hasattr(member, "__sklearn_tags__") and (
                (is_classifier(member) and kind == "classifier")
                or (is_regressor(member) and (allows_regressors or kind == "regressor"))
            )
            if not is_right:
                raise ValueError(
                    f"The estimator {type(member).__name__} should be a {kind}. "
                    f"Replace member {name!r}, or set it to 'drop'."
                )

    def _read(
        self,
        methods: Sequence[str],
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        fit_params: dict[str, Any],
    ) -> FitPlan:
        data = self._start_fit(X, y, sample_weight, groups)
        data = replace(data, target=self._with_fitted_classes(data.target))
        routed = self._route(data.weight, groups, fit_params)
        seed, *seeds = draw_seeds(self.random_state, 1 + len(methods)).tolist()
        candidates = [
            Candidate(name, self._seeded(member, own_seed), method, routed[name])
            for (name, member), method, own_seed in zip(self._active(), methods, seeds, strict=True)
        ]
        self.member_names_ = tuple(each.name for each in candidates)
        return FitPlan(data, candidates, seed)

    def _seeded(self, estimator: Any, seed: int) -> Any:
        if self._is_prefit():
            check_is_fitted(estimator)
            return estimator
        return seeded_clone(estimator, seed, keep_seeds=True)

    def _with_fitted_classes(self, target: Target) -> Target:
        """Members that are fitted already may know classes that y lacks."""
        if target.task.is_regression:
            return target
        known = [
            np.asarray(member.classes_)
            for member in self._templates()
            if hasattr(member, "classes_")
            and (self._is_prefit() or isinstance(member, FrozenEstimator))
        ]
        own = set(target.task.classes.tolist())
        if strange := [labels.tolist() for labels in known if own.isdisjoint(labels.tolist())]:
            raise ValueError(
                f"A fitted member knows the labels {strange[0][:10]}, and y has none of them. "
                "Give y the same labels."
            )
        classes = np.unique(np.concatenate([target.task.classes, *known]))
        if len(classes) == target.n_outputs:
            return target
        codes = np.searchsorted(classes, target.task.classes).astype(np.int32)
        target = Target(codes[target.values], Task.classification(classes))
        self._record_task(target)
        return target

    def _route(
        self, weight: Floats | None, groups: Any, fit_params: dict[str, Any]
    ) -> dict[str, dict[str, Any]]:
        """Each member's arguments for `fit`."""
        if get_config()["enable_metadata_routing"]:
            given = {"sample_weight": weight, "groups": groups}
            given = {name: value for name, value in given.items() if value is not None}
            routed = process_routing(self, "fit", **given, **fit_params)
            return {name: dict(routed[name]["fit"]) for name, _ in self._active()}
        return {
            name: {} if self._is_prefit() else row_arguments(member, weight, groups)
            for name, member in self._active()
        }

    def _train(self, plan: FitPlan, folds: Sequence[Fold], refit: bool) -> list[Trained]:
        table, target = plan.data.table, plan.data.target
        if self._is_prefit():
            return [self._ask_fitted(each, plan, bool(folds)) for each in plan.candidates]
        if self._encodes():
            _ = table.numbers  # once, before the threads each want them
        return train(
            plan.candidates,
            table,
            target,
            folds,
            refit=refit,
            n_jobs=self.n_jobs,
            report=self._report,
        )

    def _ask_fitted(self, candidate: Candidate, plan: FitPlan, is_asked: bool) -> Trained:
        member, answers = candidate.estimator, np.empty((0, 0))
        if is_asked:
            with thread_budget(self._n_threads()):
                answers = meta_features(
                    member, candidate.method, plan.data.table, plan.data.target.task
                )
        return Trained(FoldFit(member, answers, 0.0), [FoldFit(member, answers, 0.0)])

    def _cross_fit(self, plan: FitPlan, refit: bool) -> list[Trained]:
        """Fit the members on the folds of `cv`, and record `out_of_fold_`."""
        data = plan.data
        if self._is_prefit():
            folds = [Fold(np.arange(0), np.arange(data.n_rows))]
        else:
            folds = make_folds(self.cv, data, plan.seed)
            check_folds_have_weight(folds, data.weight)
        results = self._train(plan, folds, refit)
        self.out_of_fold_ = OutOfFold.of(results, folds, data)
        return results

    def _report(self, n_done: int, n_fits: int, name: str, seconds: float) -> None:
        if self.verbose:
            family = type(self).__name__.removesuffix("Classifier").removesuffix("Regressor")
            print(f"[{family}] ({n_done} of {n_fits}) Processing {name}, total={seconds:6.1f}s")

    def _answer_names(self, widths: Sequence[int]) -> list[str]:
        """A name for each column of the members' answers."""
        prefix = type(self).__name__.lower()
        return [
            f"{prefix}_{name}{column if width > 1 else ''}"
            for name, width in zip(self.member_names_, widths, strict=True)
            for column in range(width)
        ]

    def _input_names(self, input_features: Any) -> NDArray[np.object_]:
        """The names of X's columns, checked against those of `fit`."""
        self._check_fitted()
        names, n_columns = self.schema_.names, self.schema_.n_columns
        if input_features is None:
            return np.array(names or [f"x{column}" for column in range(n_columns)], dtype=object)
        if names and tuple(input_features) != names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if n_columns and len(input_features) != n_columns:
            raise ValueError(
                f"input_features should have length equal to number of features ({n_columns}), "
                f"got {len(input_features)}"
            )
        return np.array(input_features, dtype=object)
