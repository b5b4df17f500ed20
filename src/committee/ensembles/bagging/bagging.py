"""Bagging of any estimator, with draws of columns as well as of rows."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from committee.core.base import Classifier
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.parameters import check_choice, check_flag
from committee.data.types import ColumnKinds, RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.bagging.base import MAX_BINS, BaggedEnsemble, BaggedRegressor
from committee.ensembles.bagging.draws import Sampling
from committee.learners.external.estimators import call_method
from committee.learners.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor


class _Bagging(BaggedEnsemble):
    max_features: float
    bootstrap_features: bool

    @property
    def estimators_features_(self) -> list[Indices]:
        """Each member's columns."""
        drawn = [draws.columns(index) for draws, index in self._member_draws()]
        return [np.arange(self.n_features_in_) if each is None else each for each in drawn]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("bootstrap_features", self.bootstrap_features)

    def _sampling(self) -> Sampling:
        return Sampling(
            bootstrap=self.bootstrap,
            max_samples=self.max_samples,
            max_features=self.max_features,
            bootstrap_features=self.bootstrap_features,
        )


class BaggingClassifier(Classifier, _Bagging):
    """A vote of classifiers, each fitted to a random draw of rows and columns.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator: any scikit-learn classifier or pipeline. None is a full
        `DecisionTreeClassifier(max_bins=256)`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        The rows in each draw: a count, or a fraction (for a bootstrap, of the total
        `sample_weight`). None is as many as there are.
    max_features : int or float, default=1.0
        The columns in each draw: a count or a fraction.
    bootstrap : bool or "balanced", default=True
        Whether rows are drawn with replacement. "balanced" draws equally many of each class: by
        default, as many as the smallest class has.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement.
    voting : {"soft", "hard"}, default="soft"
        Average the members' probabilities, or count their predicted labels. A member without
        `predict_proba` always gives its label.
    oob_score : bool or callable, default=False
        Score each row by the members that did not draw it: by accuracy, or by a
        `metric(y_true, y_pred)` of positions in `classes_`.
    warm_start : bool, default=False
        Keep the fitted members, and add more up to `n_estimators`.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        The number of threads. None is all cores. If it is set and the member is from another
        package, the members are fitted in worker processes.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws and the members.
    verbose : int, default=0
        1 prints progress about every second; 2, after every member.

    Attributes
    ----------
    estimators_ : sequence of classifiers
    estimators_samples_, estimators_features_ : list of arrays
        The rows and the columns that each member drew.
    classes_ : array of shape (n_classes,)
    oob_score_ : float
    oob_decision_function_ : array of shape (n_samples, n_classes)
        Out-of-bag probabilities; NaN for a row that every member drew.
    feature_importances_ : array of shape (n_features,)
        The mean of the members', if they have any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BaggingClassifier(SVC(), 30, oob_score=True, random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.9
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool | str = True,
        bootstrap_features: bool = False,
        voting: str = "soft",
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.voting = voting
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def _members_have_decision_function(self) -> bool:
        if not hasattr(self.estimator, "decision_function"):
            return False
        if not self.__sklearn_is_fitted__():
            return True
        # A member whose draw lacked a class has no score for it, so no mean would exist.
        return all(len(member.classes_) == self.n_classes_ for member in self.members_)

    @available_if(_members_have_decision_function)
    @lazy_on_dask
    def decision_function(self, X: TableLike) -> Floats:
        """The mean of the members' `decision_function`."""
        table = self._table(X)
        scores = (
            call_method(member, "decision_function", table.take(columns=draws.columns(index)))
            for member, (draws, index) in zip(self.members_, self._member_draws(), strict=True)
        )
        return np.asarray(sum(scores) / len(self.members_))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("voting", self.voting, ("soft", "hard"))

    def _votes(self) -> bool:
        return self.voting == "hard"

    def _default_member(self) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(max_bins=MAX_BINS)


class BaggingRegressor(BaggedRegressor, _Bagging):
    """The mean of regressors, each fitted to a random draw of rows and columns.

    Parameters
    ----------
    estimator : regressor, default=None
        The base estimator: any scikit-learn regressor or pipeline. None is a full
        `DecisionTreeRegressor(max_bins=256)`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        The rows in each draw: a count, or a fraction (for a bootstrap, of the total
        `sample_weight`). None is as many as there are.
    max_features : int or float, default=1.0
        The columns in each draw: a count or a fraction.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement.
    oob_score : bool or callable, default=False
        Score each row by the members that did not draw it: by R², or by a
        `metric(y_true, y_pred)`.
    warm_start : bool, default=False
        Keep the fitted members, and add more up to `n_estimators`.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        The number of threads. None is all cores. If it is set and the member is from another
        package, the members are fitted in worker processes.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws and the members.
    verbose : int, default=0
        1 prints progress about every second; 2, after every member.

    Attributes
    ----------
    estimators_ : sequence of regressors
    estimators_samples_, estimators_features_ : list of arrays
        The rows and the columns that each member drew.
    oob_score_ : float
    oob_prediction_ : array of shape (n_samples,) or (n_samples, n_targets)
        Out-of-bag predictions; NaN for a row that every member drew.
    feature_importances_ : array of shape (n_features,)
        The mean of the members', if they have any.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(600, random_state=0)
    >>> model = BaggingRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.7
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def _default_member(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(max_bins=MAX_BINS)
