"""Stacked generalisation (Wolpert, 1992): a final estimator learns from out-of-fold predictions."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if

from committee.core.base import Classifier, Ensemble, Regressor, flatten
from committee.core.contracts import HeldOutPredictions
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.parameters import ParameterError, check_choice, check_flag, draw_seeds
from committee.core.splitters import CVLike
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import ColumnKinds, Labels, RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.base import FitInputs, NamedEnsemble
from committee.ensembles.stacking.blend import Blend, BlendClassifier, BlendRegressor
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.composition import NamedEstimator
from committee.ensembles.stacking.cross_fitting import MemberFits
from committee.ensembles.stacking.fold_average import average_fold_models
from committee.ensembles.stacking.fold_layout import is_outdated_by_refit
from committee.ensembles.stacking.leaderboard import stack_leaderboard
from committee.ensembles.stacking.meta_features import STACK_METHODS, distinct_from, meta_features
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.rounding import rounding_steps
from committee.ensembles.stacking.value_losses import make_value_loss
from committee.learners.external.estimators import class_codes, seeded_clone
from committee.learners.external.members import EstimatorMembers
from committee.parallel.budget import thread_budget

_SHARED_DOCS = """cv : int, float, splitter, list of splits or "prefit", default=None
        How the final estimator gets predictions of rows that the members did not learn from.

        - None or an integer: 5 or that many folds, shuffled and stratified, with `groups` whole.
        - A fraction: the final estimator learns on this share of the rows, and members on the rest.
        - A splitter or a list of (train, test) positions, which need not cover every row.
        - "prefit": the members are fitted already, on other rows than those given to `fit`.
    refit : bool or "auto", default="auto"
        True fits each member again on all rows. False keeps its fold models and averages them.
        "auto" refits, unless `cv` is a fraction.
    passthrough : bool, default=False
        Whether the final estimator also reads the columns of X.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        Threads, shared by all members and folds. None means all cores. If it is set and no member
        is ours, the members are fitted in worker processes.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the estimators whose own `random_state` is None.
    verbose : int, default=0
        Whether to print a line as each fit ends.

    Attributes
    ----------
    estimators_ : list
        The fitted members that are not dropped.
    named_estimators_ : Bunch
        The same by name.
    final_estimator_ : estimator
        The fitted final estimator. The default one has each member's share in `weights_`.
    stack_method_ : list of str
        The method by which each member predicts.
    out_of_fold_ : OutOfFold
        What the final estimator learned from: the members' predictions as `answers`, with their
        `rows` and `target`.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any."""


def _final_estimator_has(method: str) -> Callable[["StackedEnsemble"], bool]:
    def check(stack: "StackedEnsemble") -> bool:
        estimator = stack._current_final_estimator()
        # `available_if` shows an AttributeError from here as the cause of its own.
        return estimator is None or bool(getattr(estimator, method))

    return check


class StackedEnsemble(NamedEnsemble):
    """The base class of the two stacking estimators."""

    final_estimator: BaseEstimator | None
    passthrough: bool
    refit: bool | str
    stack_method_: list[str]
    rule_: FittedCombiner

    @property
    def final_estimator_(self) -> BaseEstimator:
        """The fitted final estimator."""
        self._check_fitted()
        return self.rule_.estimator

    def _current_final_estimator(self) -> BaseEstimator | None:
        """The fitted one if there is any, and otherwise the parameter."""
        return self.rule_.estimator if self.__sklearn_is_fitted__() else self.final_estimator

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.stack_method_ = [self.stack_method_[position] for position in positions]
        return smaller

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        if not self.out_of_fold_.is_valid_for(data):
            return None
        with thread_budget(self._n_threads()):
            return self.rule_.cross_predict(data.table)

    def _refits(self) -> bool:
        """Whether the members that predict are fitted again on all rows."""
        if self.refit != "auto":
            return bool(self.refit)
        is_holdout = isinstance(self.cv, Real) and not isinstance(self.cv, Integral)
        return not (is_holdout or self._is_prefit())

    @abstractmethod
    def _make_blend(self, kinds: tuple[str, ...], corrects: bool) -> Blend:
        """The default final estimator, unfitted."""

    def _fit(self, inputs: FitInputs) -> None:
        data = inputs.data
        members = [_model_to_keep(fits, data) for fits in self._cross_fit(inputs, self._refits())]
        self.members_ = EstimatorMembers.of(members, data.table, data.target)
        self.stack_method_ = [member.method for member in inputs.members]
        self._fit_rule(data.table)

    def with_final_estimator(
        self, final_estimator: BaseEstimator | None, X: TableLike | None = None
    ) -> Self:
        """A copy with another final estimator, fitted to `out_of_fold_`. No member is refitted.

        Parameters
        ----------
        final_estimator : estimator or None
            None is the default one.
        X : array, sparse matrix or data frame, default=None
            The training table, which is needed with `passthrough` because it is not kept.

        Returns
        -------
        A fitted stack that shares this one's members.
        """
        table = self._training_table(X)
        other = copy(self)
        other.final_estimator = final_estimator
        other._check_final_estimator()
        other._fit_rule(table)
        return other

    def leaderboard(self, X: TableLike | None = None) -> pd.DataFrame:
        """Each member's out-of-fold scores and seconds, and the stack's on the same rows.

        For the stack's row, the final estimator is fitted again without each fold in turn.

        Parameters
        ----------
        X : array, sparse matrix or data frame, default=None
            The training table, which is needed with `passthrough` because it is not kept.

        Returns
        -------
        A pandas frame with a row for each member and a last one, "(stack)". Its columns are
        `log_loss` (NaN without probabilities) and `accuracy`, or `rmse` and `mae`; and `seconds`.
        """
        table = self._training_table(X)
        with thread_budget(self._n_threads()):
            return stack_leaderboard(self.rule_, self.member_names_, table)

    def transform(self, X: TableLike) -> TableLike:
        """The members' predictions and, with `passthrough`, X's columns after them."""
        return self._features(X)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """The names of the columns of `transform`."""
        input_names = self._input_names(input_features)
        passed = input_names.tolist() if self.rule_.passthrough else []
        return np.array([*distinct_from(self.rule_.names, passed), *passed], object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `fit`'s metadata to the members, and `predict`'s to the final estimator."""
        router = super().get_metadata_routing()
        mapping = MethodMapping().add(caller="predict", callee="predict")
        return router.add(final_estimator_=self._current_final_estimator(), method_mapping=mapping)

    def _check_parameters(self) -> None:
        self._check_members(allows_regressors=True)
        self._check_final_estimator()
        check_flag("passthrough", self.passthrough)
        check_choice("refit", self.refit, ("auto", True, False))
        if self._is_prefit() and self.refit != "auto" and self.refit:
            raise ValueError("cv='prefit' fits no member, so refit=True cannot hold. Drop one.")

    def _check_final_estimator(self) -> None:
        estimator = self.final_estimator
        kind = "classifier" if is_classifier(self) else "regressor"
        is_same_kind = is_classifier if is_classifier(self) else is_regressor
        if estimator is not None and not (hasattr(estimator, "fit") and is_same_kind(estimator)):
            raise ParameterError(f"'final_estimator' parameter should be a {kind}. Got {estimator}")

    def _requested_method(self) -> str:
        """One of `STACK_METHODS`, or "auto" for the first of them that a member has."""
        return "predict"

    def _method_of(self, name: str, member: BaseEstimator) -> str:
        requested = self._requested_method()
        check_choice("stack_method", requested, ("auto", *STACK_METHODS))
        for method in STACK_METHODS if requested == "auto" else (requested,):
            if hasattr(member, method):
                return method
        raise ValueError(
            f"Underlying estimator {name} does not implement the method {requested}. "
            "Use stack_method='auto', or another member."
        )

    def _training_table(self, X: TableLike | None) -> Table | None:
        self._check_fitted()
        return self._table(X) if self.passthrough and X is not None else None

    def _fit_rule(self, training: Table | None) -> None:
        """Fit the final estimator to `out_of_fold_`."""
        if self.final_estimator is None:
            estimator = self._default_final_estimator()
        else:
            seed = draw_seeds(self.random_state, 1)[0]
            estimator = seeded_clone(self.final_estimator, seed, keep_seeds=True)
        with thread_budget(self._n_threads()):
            self.rule_ = self._rule_with(estimator).fitted_to(training)

    def _default_final_estimator(self) -> Blend:
        record = self.out_of_fold_
        for name, columns in zip(self.member_names_, record.answers, strict=True):
            if columns.shape[1] not in (1, record.target.n_outputs):
                raise ValueError(
                    f"The default combiner needs one score a class, and member {name!r} gives "
                    f"{columns.shape[1]}. Use decision_function_shape='ovr', or a final_estimator."
                )
        kinds = tuple(
            "regression" if is_regressor(member) else method
            for member, method in zip(self.members_, self.stack_method_, strict=True)
        )
        corrects = not (self._refits() and is_outdated_by_refit(record, self.cv))
        return self._make_blend(kinds, corrects)

    def _rule_with(self, final_estimator: BaseEstimator) -> FittedCombiner:
        widths = [columns.shape[1] for columns in self.out_of_fold_.answers]
        return FittedCombiner(
            final_estimator,
            methods=tuple(self.stack_method_),
            names=tuple(self._meta_feature_names(widths)),
            passthrough=bool(self.passthrough),
            out_of_fold=self.out_of_fold_,
            steps=rounding_steps(final_estimator, self.out_of_fold_.answers),
        )

    def _features(self, X: TableLike) -> TableLike:
        """As `transform`, but unaffected by `set_output`."""
        table = self._table(X)
        return self.rule_.features(self.members_, table, self._n_threads())

    def _final_predictions(self, X: TableLike, params: Mapping[str, object]) -> NDArray:
        features = self._features(X)
        if params and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "predict", **params)["final_estimator_"]["predict"]
        with thread_budget(self._n_threads()):
            return self.final_estimator_.predict(features, **params)


def _model_to_keep(fits: MemberFits, data: Dataset) -> BaseEstimator:
    if fits.on_all_rows is not None:
        return fits.on_all_rows.model
    return average_fold_models([fit.model for fit in fits.on_folds], data)


class StackingClassifier(Classifier, StackedEnsemble):
    __doc__ = f"""A classifier that learns how to combine classifiers of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, which may be ensembles or stacks themselves. "drop" leaves one out.
    final_estimator : classifier, default=None
        The meta-learner. The default calibrates and mixes the members, with no negative weight.
    stack_method : {{"auto", "predict_proba", "decision_function", "predict"}}, default="auto"
        How members predict. "auto" takes the first of these that a member has.
    {_SHARED_DOCS}
    classes_ : ndarray
        The labels, sorted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> stack = StackingClassifier([("svm", SVC()), ("bayes", GaussianNB())]).fit(X, y)
    >>> stack.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    >>> (stack.leaderboard()["accuracy"] > 0.9).to_dict()
    {{'svm': True, 'bayes': True, '(stack)': True}}
    """

    def __init__(
        self,
        estimators: Sequence[NamedEstimator],
        final_estimator: BaseEstimator | None = None,
        *,
        cv: CVLike = None,
        stack_method: str = "auto",
        refit: bool | str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.stack_method = stack_method
        self.refit = refit
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    @lazy_on_dask
    def predict(self, X: TableLike, **predict_params: object) -> Labels:
        """The final estimator's label for each row. It also receives `predict_params`."""
        labels = np.asarray(self._final_predictions(X, predict_params)).ravel()
        return self.classes_[class_codes(self.final_estimator_, labels, self.task_)]

    @available_if(_final_estimator_has("predict_proba"))
    @lazy_on_dask
    def predict_proba(self, X: TableLike) -> Floats:
        """The final estimator's probabilities, in the order of `classes_`."""
        return self._predict_outputs(X)

    @available_if(_final_estimator_has("predict_proba"))
    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithms of `predict_proba`."""
        return super().predict_log_proba(X)

    @available_if(_final_estimator_has("decision_function"))
    @lazy_on_dask
    def decision_function(self, X: TableLike) -> Floats:
        """The final estimator's score of each class, or for two classes of the second."""
        features = self._features(X)
        return flatten(
            meta_features(self.final_estimator_, "decision_function", features, self.task_)
        )

    def _requested_method(self) -> str:
        return self.stack_method

    def _make_blend(self, kinds: tuple[str, ...], corrects: bool) -> Blend:
        return BlendClassifier(kinds, corrects=corrects)


class StackingRegressor(Regressor, StackedEnsemble):
    __doc__ = f"""A regressor that learns how to combine regressors of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, which may be ensembles or stacks themselves. "drop" leaves one out.
    final_estimator : regressor, default=None
        The meta-learner. The default is a weighted mean with no negative weight, then a line.
    loss : {{"squared_error", "absolute_error", "quantile", "poisson"}}, default="squared_error"
        What the default final estimator minimises, so whether it aims at the mean or a quantile.
    alpha : float, default=0.9
        The level of the quantile, with `loss="quantile"`.
    {_SHARED_DOCS}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [("line", LinearRegression()), ("near", KNeighborsRegressor())]
    >>> stack = StackingRegressor(members).fit(X, y)
    >>> stack.final_estimator_.weights_.round(1).tolist()
    [0.7, 0.3]
    """

    def __init__(
        self,
        estimators: Sequence[NamedEstimator],
        final_estimator: BaseEstimator | None = None,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        cv: CVLike = None,
        refit: bool | str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.loss = loss
        self.alpha = alpha
        self.cv = cv
        self.refit = refit
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    @lazy_on_dask
    def predict(self, X: TableLike, **predict_params: object) -> Floats:
        """The final estimator's value for each row. It also receives `predict_params`."""
        return self._final_predictions(X, predict_params)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        make_value_loss(self.loss, self.alpha)

    def _fit(self, inputs: FitInputs) -> None:
        if self.final_estimator is None:
            make_value_loss(self.loss, self.alpha).check_targets(inputs.data.target.values)
        super()._fit(inputs)

    def _make_blend(self, kinds: tuple[str, ...], corrects: bool) -> Blend:
        return BlendRegressor(kinds, loss=self.loss, alpha=self.alpha, corrects=corrects)


def assemble_stack(
    templates: Sequence[NamedEstimator],
    *,
    members: Sequence[BaseEstimator],
    blend: Blend,
    out_of_fold: OutOfFold,
    data: Dataset,
    refit: bool,
) -> StackedEnsemble:
    """A fitted stack, out of members and a blend that were fitted to `data` elsewhere.

    `templates` and `refit` become its parameters, so that it can be cloned and fitted again.
    """
    stack: StackedEnsemble
    if isinstance(blend, BlendRegressor):
        stack = StackingRegressor(templates, loss=blend.loss, alpha=blend.alpha, refit=refit)
    else:
        stack = StackingClassifier(templates, refit=refit)
    stack._record(data.table.schema, data.target)
    stack._record_rows(data)
    stack.member_names_ = tuple(name for name, _ in templates)
    stack.out_of_fold_ = out_of_fold
    stack.members_ = EstimatorMembers.of(members, data.table, data.target)
    stack.stack_method_ = list(blend.kinds)
    stack.rule_ = stack._rule_with(blend)
    return stack
