"""What voting and stacking share: fitting a few named members of different kinds."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from committee.core.base import Ensemble
from committee.core.parameters import draw_seeds
from committee.core.splitters import CVLike, Fold, check_folds_have_weight, make_folds
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.types import Container, RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.composition import Composition
from committee.ensembles.stacking.cross_fitting import MemberFits, MemberSpec, fit_members
from committee.ensembles.stacking.meta_features import meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold, entry_order
from committee.ensembles.stacking.repeats import Repeats
from committee.learners.cross_validation import FoldFit
from committee.learners.external.estimators import check_routing, row_arguments, seeded_clone
from committee.parallel.budget import thread_budget


class FitInputs(NamedTuple):
    """The rows that `fit` was given, and the members to fit to them."""

    data: Dataset
    members: list[MemberSpec]
    fold_seed: int


class NamedEnsemble(TransformerMixin, Composition, Ensemble):
    """The base class of the voting and stacking estimators."""

    # Whoever routes these means the folds and the final estimator to respect them.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    cv: CVLike
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int
    member_names_: tuple[str, ...]
    out_of_fold_: OutOfFold

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted members that are not dropped."""
        self._check_fitted()
        return list(self.members_)

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, with "drop" for those left out."""
        fitted = dict(zip(self.member_names_, self.members_, strict=True))
        return Bunch(**dict.fromkeys(self.named_estimators, "drop") | fitted)

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **fit_params: object,
    ) -> Self:
        """Fit the members, and whatever is learned from their out-of-fold predictions.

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
        self._check_parameters()
        methods = [self._method_of(name, member) for name, member in self._active_members()]
        data = self._start_fit(X, y, sample_weight, groups)
        data = replace(data, target=self._with_classes_of_fitted_members(data.target))
        params_by_name = self._member_fit_params(data.weight, groups, fit_params)
        fold_seed, *seeds = draw_seeds(self.random_state, 1 + len(methods)).tolist()
        members = [
            MemberSpec(name, self._seeded(member, seed), method, params_by_name[name])
            for (name, member), method, seed in zip(
                self._active_members(), methods, seeds, strict=True
            )
        ]
        self.member_names_ = tuple(member.name for member in members)
        self._fit(FitInputs(data, members, fold_seed))
        return self

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _method_of(self, name: str, member: BaseEstimator) -> str:
        """The one of `STACK_METHODS` by which this member predicts. It must have that method."""

    @abstractmethod
    def _fit(self, inputs: FitInputs) -> None:
        """Set `members_` and `rule_`."""

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `fit`'s metadata to the members that request it."""
        router = MetadataRouter(owner=self)
        router.add_self_request(BaseEstimator.get_metadata_routing(self))
        for name, member in self._active_members():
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

    def _templates(self) -> list[BaseEstimator]:
        members = (member for _, member in self._active_members())
        return [member for member in members if hasattr(member, "__sklearn_tags__")]

    def _reads_features(self) -> bool:
        return False

    def _schema_of(self, X: Container, outer: Schema | None = None) -> Schema:
        if len(X.shape) not in (0, 2) and not self._encodes():
            # X is no table, but documents or images, say, which the members can read.
            return Schema(None, 0, ())
        return super()._schema_of(X, outer)

    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "prefit"

    def _seeded(self, estimator: BaseEstimator, seed: int) -> BaseEstimator:
        """A clone that has a seed or, with cv="prefit", the fitted estimator itself."""
        if self._is_prefit():
            check_is_fitted(estimator)
            return estimator
        return seeded_clone(estimator, seed, keep_seeds=True)

    def _with_classes_of_fitted_members(self, target: Target) -> Target:
        """Members that are fitted already may know classes that y lacks."""
        if target.task.is_regression:
            return target
        member_classes = [
            np.asarray(member.classes_)
            for member in self._templates()
            if hasattr(member, "classes_")
            and (self._is_prefit() or isinstance(member, FrozenEstimator))
        ]
        labels_in_y = set(target.task.classes.tolist())
        for labels in member_classes:
            if labels_in_y.isdisjoint(labels.tolist()):
                raise ValueError(
                    f"A fitted member knows the labels {labels[:10].tolist()}, and y has none of "
                    "them. Give y the same labels."
                )
        classes = np.unique(np.concatenate([target.task.classes, *member_classes]))
        if len(classes) == target.n_outputs:
            return target
        codes = np.searchsorted(classes, target.task.classes).astype(np.int32)
        target = Target(codes[target.values], Task.classification(classes))
        self._record_task(target)
        return target

    def _member_fit_params(
        self, weight: Floats | None, groups: ArrayLike | None, fit_params: Mapping[str, object]
    ) -> dict[str, dict[str, object]]:
        """The arguments of each member's `fit`, by its name. `groups` are as the user gave them."""
        if get_config()["enable_metadata_routing"]:
            given = {"sample_weight": weight, "groups": groups}
            given = {name: value for name, value in given.items() if value is not None}
            routed = process_routing(self, "fit", **given, **fit_params)
            return {name: dict(routed[name]["fit"]) for name, _ in self._active_members()}
        return {
            name: {} if self._is_prefit() else row_arguments(member, weight, groups)
            for name, member in self._active_members()
        }

    def _cross_fit(self, inputs: FitInputs, refit: bool) -> list[MemberFits]:
        """Fit the members on the folds of `cv`, and record `out_of_fold_`."""
        data = inputs.data
        if self._is_prefit():
            folds = [Fold(train=np.arange(0), test=np.arange(data.n_rows))]
        else:
            folds = make_folds(self.cv, data, inputs.fold_seed)
            check_folds_have_weight(folds, data.weight)
        by_member = self._fit_members(inputs, folds, refit)
        order = entry_order(folds)
        record = OutOfFold.without_members(folds, data)
        self.out_of_fold_ = record.with_members(
            [np.vstack([fit.predicted for fit in fits.on_folds])[order] for fits in by_member],
            on_repeats=self._predict_repeats(record.repeats, inputs, by_member),
            seconds=[fits.seconds for fits in by_member],
        )
        return by_member

    def _predict_repeats(
        self, repeats: Repeats | None, inputs: FitInputs, by_member: Sequence[MemberFits]
    ) -> list[Floats]:
        if repeats is None:
            return []
        table = inputs.data.table.take(repeats.rows)
        models = [(fits.on_all_rows or fits.on_folds[-1]).model for fits in by_member]
        with thread_budget(self._n_threads()):
            return [
                meta_features(model, member.method, table, inputs.data.task)
                for model, member in zip(models, inputs.members, strict=True)
            ]

    def _fit_members(
        self, inputs: FitInputs, folds: Sequence[Fold], refit: bool
    ) -> list[MemberFits]:
        if self._is_prefit():
            return [self._prefit(member, inputs.data, folds) for member in inputs.members]
        if self._encodes():
            _ = inputs.data.table.main_numbers  # Encode once, before each thread asks for it.
        return fit_members(
            inputs.members, inputs.data, folds, refit=refit, n_jobs=self.n_jobs, report=self._report
        )

    def _prefit(self, member: MemberSpec, data: Dataset, folds: Sequence[Fold]) -> MemberFits:
        """A fitted member stands for all its own fits. Its one fold, if any, tests every row."""
        predicted = np.empty((0, 0))
        if folds:
            with thread_budget(self._n_threads()):
                predicted = meta_features(member.estimator, member.method, data.table, data.task)
        fit = FoldFit(member.estimator, predicted, seconds=0.0)
        return MemberFits(on_all_rows=fit, on_folds=[fit])

    def _report(self, n_done: int, n_fits: int, name: str, seconds: float) -> None:
        if self.verbose:
            family = type(self).__name__.removesuffix("Classifier").removesuffix("Regressor")
            print(f"[{family}] ({n_done} of {n_fits}) Processing {name}, total={seconds:6.1f}s")

    def _meta_feature_names(self, widths: Sequence[int]) -> list[str]:
        """A name for each column of the members' predictions, given how many each member has."""
        prefix = type(self).__name__.lower()
        return [
            f"{prefix}_{name}{column if width > 1 else ''}"
            for name, width in zip(self.member_names_, widths, strict=True)
            for column in range(width)
        ]

    def _input_names(self, input_features: Sequence[str] | None) -> NDArray[np.object_]:
        """The names of X's columns, checked against those of `fit`."""
        self._check_fitted()
        names = self.schema_.names
        n_columns = self.schema_.n_columns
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
