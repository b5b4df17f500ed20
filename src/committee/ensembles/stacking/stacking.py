"""Stacked generalisation (Wolpert, 1992): a combiner learns from members' out-of-fold answers."""

from collections.abc import Callable, Sequence
from copy import copy
from numbers import Integral, Real
from typing import Any, Self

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
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.blend import Blend, BlendClassifier, BlendRegressor
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.fold_average import FoldAverageClassifier, FoldAverageRegressor
from committee.ensembles.stacking.leaderboard import stack_leaderboard
from committee.ensembles.stacking.meta_features import (
    STACK_METHODS,
    distinct_from,
    meta_features,
)
from committee.ensembles.stacking.named import FitPlan, NamedEnsemble
from committee.ensembles.stacking.out_of_fold import OutOfFold, Trained
from committee.learners.external.estimators import (
    class_codes,
    seeded_clone,
)
from committee.learners.external.members import ExternalMembers
from committee.parallel.budget import thread_budget

_SHARED_DOCS = """cv : int, float, splitter, list of splits or "prefit", default=None
        How the combiner gets answers on rows that the members did not learn from.

        - None or an integer: 5 or that many folds, shuffled and stratified, with `groups` whole.
        - A fraction: members learn on one part, and the combiner on this share of the rows.
        - A splitter or a list of (train, test) positions, which need not cover every row.
        - "prefit": the members are fitted already, on other rows than those given to `fit`.
    refit : bool or "auto", default="auto"
        True fits each member again on all rows. False keeps its fold models and averages them.
        "auto" refits, unless `cv` is a fraction.
    passthrough : bool, default=False
        Whether the combiner also reads the columns of X.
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
        The fitted combiner. The default one has each member's share in `weights_`.
    stack_method_ : list of str
        The method by which each member answers.
    out_of_fold_ : OutOfFold
        The members' `answers` that the combiner learned from, with their `rows` and `target`.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any."""


def _combiner_has(method: str) -> Callable[[Any], bool]:
    def check(stack: Any) -> bool:
        combiner = getattr(stack, "final_estimator_", stack.final_estimator)
        return combiner is None or bool(getattr(combiner, method))

    return check


class _Stacking(NamedEnsemble):
    final_estimator: Any
    passthrough: bool
    refit: bool | str
    rule_: FittedCombiner

    @property
    def final_estimator_(self) -> Any:
        """The fitted combiner."""
        self._check_fitted()
        return self.rule_.estimator

    def _adopt(
        self, members: Sequence[BaseEstimator], blend: Blend, record: OutOfFold, table: Table
    ) -> Self:
        """In place of `fit`: take members, and a default combiner, that were fitted elsewhere."""
        self._record(table.schema, record.target)
        self.member_names_ = tuple(self.named_estimators)
        self.out_of_fold_ = record
        self.members_ = ExternalMembers.of(members, table, record.target)
        self.stack_method_ = list(blend.kinds)
        self.rule_ = self._combiner(blend)
        return self

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.stack_method_ = [self.stack_method_[position] for position in positions]
        return smaller

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        if not self.out_of_fold_.is_valid_for(data):
            return None
        with thread_budget(self._n_threads()):
            return self.rule_.cross_predict(data.table)

    def _fit(self, plan: FitPlan) -> None:
        is_holdout = isinstance(self.cv, Real) and not isinstance(self.cv, Integral)
        refit = not is_holdout if self.refit == "auto" else bool(self.refit)
        results = self._cross_fit(plan, refit)
        members = [self._kept_model(result, plan) for result in results]
        self.members_ = ExternalMembers.of(members, plan.data.table, plan.data.target)
        self.stack_method_ = [candidate.method for candidate in plan.candidates]
        self._fit_rule(plan.data.table)

    def with_final_estimator(self, final_estimator: Any, X: Any = None) -> Self:
        """A copy with another combiner, fitted to the kept answers. No member is fitted again.

        Parameters
        ----------
        final_estimator : estimator or None
            None is the default combiner.
        X : array, sparse matrix or data frame, default=None
            The training table, which is needed with `passthrough` because it is not kept.

        Returns
        -------
        A fitted stack that shares this one's members.
        """
        table = self._training_table(X)
        other = copy(self)
        other.final_estimator = final_estimator
        other._check_combiner()
        other._fit_rule(table)
        return other

    def leaderboard(self, X: Any = None) -> pd.DataFrame:
        """Each member's out-of-fold scores and seconds, and the stack's on the same rows.

        For the stack's row the combiner is fitted again for each fold, without that fold's rows.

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

    def transform(self, X: Any) -> Any:
        """What the combiner reads: the members' answers and, with `passthrough`, X's columns."""
        return self._features(X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`."""
        passed = self._input_names(input_features)
        kept = passed.tolist() if self.rule_.passthrough else []
        return np.array([*distinct_from(self.rule_.names, kept), *kept], object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `fit`'s metadata to the members, and `predict`'s to the combiner."""
        combiner = getattr(self, "final_estimator_", self.final_estimator)
        mapping = MethodMapping().add(caller="predict", callee="predict")
        return super().get_metadata_routing().add(final_estimator_=combiner, method_mapping=mapping)

    def _check_parameters(self) -> list[str]:
        self._check_members(allows_regressors=True)
        self._check_combiner()
        check_flag("passthrough", self.passthrough)
        check_choice("refit", self.refit, ("auto", True, False))
        if self._is_prefit() and self.refit != "auto" and self.refit:
            raise ValueError("cv='prefit' fits no member, so refit=True cannot hold. Drop one.")
        return [self._method_of(name, member) for name, member in self._active()]

    def _check_combiner(self) -> None:
        combiner = self.final_estimator
        kind, is_right = (
            ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        )
        if combiner is not None and not (hasattr(combiner, "fit") and is_right(combiner)):
            raise ParameterError(f"'final_estimator' parameter should be a {kind}. Got {combiner}")

    def _method_of(self, name: str, member: Any) -> str:
        wanted = getattr(self, "stack_method", "predict")
        check_choice("stack_method", wanted, ("auto", *STACK_METHODS))
        for method in STACK_METHODS if wanted == "auto" else (wanted,):
            if hasattr(member, method):
                return method
        raise ValueError(
            f"Underlying estimator {name} does not implement the method {wanted}. "
            "Use stack_method='auto', or another member."
        )

    def _kept_model(self, result: Trained, plan: FitPlan) -> Any:
        if result.whole is not None:
            return result.whole.model
        models = [fit.model for fit in result.folds]
        average = FoldAverageClassifier if is_classifier(models[0]) else FoldAverageRegressor
        return (
            models[0] if len(models) == 1 else average.of(models, plan.data.table, plan.data.target)
        )

    def _kinds(self) -> tuple[str, ...]:
        return tuple(
            "regression" if is_regressor(member) else method
            for member, method in zip(self.members_, self.stack_method_, strict=True)
        )

    def _training_table(self, X: TableLike | None) -> Table | None:
        self._check_fitted()
        return self._table(X) if self.passthrough and X is not None else None

    def _fit_rule(self, table: Table | None) -> None:
        if self.final_estimator is None:
            self._check_widths()
            blend = BlendClassifier if self.task_.is_classification else BlendRegressor
            estimator = blend(self._kinds())
        else:
            seed = draw_seeds(self.random_state, 1)[0]
            estimator = seeded_clone(self.final_estimator, seed, keep_seeds=True)
        with thread_budget(self._n_threads()):
            self.rule_ = self._combiner(estimator).refit(table)

    def _combiner(self, estimator: BaseEstimator) -> FittedCombiner:
        widths = [columns.shape[1] for columns in self.out_of_fold_.answers]
        return FittedCombiner(
            estimator,
            methods=tuple(self.stack_method_),
            names=tuple(self._answer_names(widths)),
            passthrough=bool(self.passthrough),
            out_of_fold=self.out_of_fold_,
        )

    def _check_widths(self) -> None:
        record = self.out_of_fold_
        for name, answers in zip(self.member_names_, record.answers, strict=True):
            if answers.shape[1] not in (1, record.target.n_outputs):
                raise ValueError(
                    f"The default combiner needs one score a class, and member {name!r} gives "
                    f"{answers.shape[1]}. Use decision_function_shape='ovr', or a final_estimator."
                )

    def _features(self, X: Any) -> Any:
        table = self._table(X)
        return self.rule_.features(self.members_, table, self._n_threads())

    def _ask_combiner(self, X: Any, params: dict[str, Any]) -> Any:
        features = self._features(X)
        if params and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "predict", **params)["final_estimator_"]["predict"]
        with thread_budget(self._n_threads()):
            return self.final_estimator_.predict(features, **params)


class StackingClassifier(Classifier, _Stacking):
    __doc__ = f"""A classifier that learns how to combine classifiers of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, which may be ensembles or stacks themselves. "drop" leaves one out.
    final_estimator : classifier, default=None
        The combiner. The default calibrates and mixes the members, with no negative weight.
    stack_method : {{"auto", "predict_proba", "decision_function", "predict"}}, default="auto"
        How members answer. "auto" takes the first of these that a member has.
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
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        refit: bool | str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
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

    @lazy_on_dask
    def predict(self, X: Any, **predict_params: Any) -> NDArray[Any]:
        """The combiner's label for each row. It also receives `predict_params`."""
        labels = np.asarray(self._ask_combiner(X, predict_params)).ravel()
        return self.classes_[class_codes(self.final_estimator_, labels, self.task_)]

    @available_if(_combiner_has("predict_proba"))
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """The combiner's probabilities, in the order of `classes_`."""
        return self._predict_outputs(X)

    @available_if(_combiner_has("predict_proba"))
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`."""
        return super().predict_log_proba(X)

    @available_if(_combiner_has("decision_function"))
    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """The combiner's scores: one a class, or for two classes the second's."""
        features = self._features(X)
        return flatten(
            meta_features(self.final_estimator_, "decision_function", features, self.task_)
        )


class StackingRegressor(Regressor, _Stacking):
    __doc__ = f"""A regressor that learns how to combine regressors of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members, which may be ensembles or stacks themselves. "drop" leaves one out.
    final_estimator : regressor, default=None
        The combiner. The default is a weighted mean with no negative weight, then a line.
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
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        refit: bool | str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.refit = refit
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @lazy_on_dask
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """The combiner's value for each row. It also receives `predict_params`."""
        return self._ask_combiner(X, predict_params)
