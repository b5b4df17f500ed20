"""Voting: a weighted mean of members of different kinds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from committee.core.base import Classifier, Regressor
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.metrics import error_rate
from committee.core.parameters import check_choice, check_flag
from committee.core.rules.weighted_sum import WeightedSum, mean_rule
from committee.core.splitters import CVLike
from committee.data.targets import Target, one_hot
from committee.data.types import ColumnKinds, RandomStateLike, TableLike
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.base import FitInputs, NamedEnsemble
from committee.ensembles.stacking.blend import best_mixture, probability_floor
from committee.ensembles.stacking.composition import NamedEstimator
from committee.ensembles.stacking.fold_layout import (
    FoldLayout,
    is_outdated_by_refit,
    is_surely_positive,
)
from committee.ensembles.stacking.meta_features import as_outputs
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.value_losses import SquaredError
from committee.learners.external.members import EstimatorMembers
from committee.parallel.budget import thread_budget
from committee.parallel.native_threads import limit_blas

_SHARED_DOCS = """weights : array of shape (n_members,) or "learn", default=None
        Each member's weight; None gives all the same. "learn" finds the weights with the lowest
        out-of-fold loss: log loss for soft votes, otherwise squared error.
    cv : int, float, splitter, list of splits or "prefit", default=None
        The folds for `weights="learn"`, as in stacking. With "prefit" the members are fitted
        already, and any weights are learned on the rows given to `fit`.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        Threads, shared by all members and folds. None means all cores. If it is set and no member
        is ours, the members are fitted in worker processes.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the members whose own `random_state` is None.
    verbose : bool, default=False
        Whether to print a line as each fit ends.

    Attributes
    ----------
    estimators_ : list
        The fitted members that are not dropped.
    named_estimators_ : Bunch
        The same by name.
    weights_ : ndarray
        Their weights, which sum to one.
    out_of_fold_ : OutOfFold
        With `weights="learn"`, the members' predictions that the weights were learned from.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any."""


class _Voting(NamedEnsemble):
    weights: ArrayLike | str | None
    rule_: WeightedSum

    @property
    def weights_(self) -> Floats:
        """The weights of the members that are not dropped; they sum to one."""
        self._check_fitted()
        return self.rule_.weights

    def _check_parameters(self) -> None:
        self._check_members()

    def _method_of(self, name: str, member: BaseEstimator) -> str:
        return "predict"

    def _fit(self, inputs: FitInputs) -> None:
        data = inputs.data
        weights = self._given_weights()
        if weights is None:
            by_member = self._cross_fit(inputs, refit=True)
            # BLAS gets one thread, so that the number of threads changes no bit.
            with limit_blas(1):
                weights = self._learned_weights(self.out_of_fold_)
        else:
            by_member = self._fit_members(inputs, folds=[], refit=True)
        members = [fits.on_all_rows.model for fits in by_member if fits.on_all_rows is not None]
        self.members_ = EstimatorMembers.of(members, data.table, data.target)
        self.rule_ = mean_rule(weights, data.target, votes=self._is_hard())

    def _is_hard(self) -> bool:
        return False

    def _given_weights(self) -> Floats | None:
        """The active members' weights, scaled to sum to one; None if they are to be learned."""
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, ("learn",))
            return None
        is_active = [member != "drop" for _, member in self._given_members()]
        given = np.ones(len(is_active)) if self.weights is None else np.atleast_1d(self.weights)
        if len(given) != len(is_active):
            raise ValueError(
                "Number of `estimators` and weights must be equal; "
                f"got {len(given)} weights, {len(is_active)} estimators"
            )
        weights = check_weights(given[is_active], sum(is_active), "weights")
        assert weights is not None
        return weights / weights.sum()

    def _learned_weights(self, record: OutOfFold) -> Floats:
        n_entries = len(record.rows)
        folds = FoldLayout.of(record)
        if is_outdated_by_refit(record, self.cv):
            folds = FoldLayout.in_order(n_entries)
        method = "predict" if self._is_hard() else "predict_proba"

        def fit(mixed: OutOfFold) -> Floats:
            return self._best_weights(mixed, pooling.as_counts(mixed.weight, n_entries), folds)

        def predict(weights: Floats) -> Floats:
            outputs = [as_outputs(columns, method, self.task_) for columns in record.answers]
            return np.tensordot(weights, outputs, axes=1)

        loss = error_rate if self._is_hard() else None
        return record.fit_with_repeats(fit, predict, np.arange(n_entries), loss)

    def _best_weights(self, record: OutOfFold, counts: Floats, folds: FoldLayout) -> Floats:
        y = record.target.values[:, 0]
        return SquaredError().best_mean(np.hstack(record.answers), y, counts, folds).weights

    def _outputs(self, X: TableLike) -> list[Floats]:
        table = self._table(X)
        with thread_budget(self._n_threads()):
            return list(self.members_.outputs(table, self._is_hard()))


def _is_soft(vote: "VotingClassifier") -> bool:
    if vote.voting == "hard":
        raise AttributeError("predict_proba is not available when voting='hard'")
    return True


class VotingClassifier(Classifier, _Voting):
    __doc__ = f"""A majority vote, or a mean of probabilities, over classifiers of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. "drop" leaves one out; a `FrozenEstimator` is not fitted again.
    voting : {{"hard", "soft"}}, default="hard"
        Whether to count the members' labels or to average their probabilities.
    flatten_transform : bool, default=True
        Whether a soft `transform` lays the members side by side, rather than along a first axis.
    {_SHARED_DOCS}
    classes_ : ndarray
        The labels, sorted.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> members = [("line", LogisticRegression()), ("bayes", GaussianNB())]
    >>> VotingClassifier(members, voting="soft").fit(X, y).predict([[1], [8]]).tolist()
    ['low', 'high']
    """

    _rounds_ties = True

    def __init__(
        self,
        estimators: Sequence[NamedEstimator],
        *,
        voting: str = "hard",
        flatten_transform: bool = True,
        weights: ArrayLike | str | None = None,
        cv: CVLike = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: bool = False,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimators = estimators
        self.voting = voting
        self.flatten_transform = flatten_transform
        self.weights = weights
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    @available_if(_is_soft)
    @lazy_on_dask
    def predict_proba(self, X: TableLike) -> Floats:
        """The weighted mean of the members' probabilities, in the order of `classes_`."""
        return self._predict_outputs(X)

    @available_if(_is_soft)
    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithms of `predict_proba`."""
        return super().predict_log_proba(X)

    def transform(self, X: TableLike) -> Floats | Indices:
        """Each member's probabilities or, for hard votes, its label's position in `classes_`."""
        outputs = self._outputs(X)
        if self._is_hard():
            return np.column_stack([output.argmax(axis=1) for output in outputs])
        return np.hstack(outputs) if self.flatten_transform else np.array(outputs)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """The names of the columns of `transform`."""
        self._input_names(input_features)
        if not self._is_hard() and not self.flatten_transform:
            raise ValueError(
                "get_feature_names_out is not supported when `voting='soft'` and "
                "`flatten_transform=False`"
            )
        width = 1 if self._is_hard() else len(self.classes_)
        return np.array(self._meta_feature_names([width] * len(self.members_)), dtype=object)

    def _is_hard(self) -> bool:
        return self.voting == "hard"

    def _current_rule(self) -> WeightedSum:
        """`voting` may be switched on a fitted model, as in scikit-learn."""
        if self.rule_.votes == self._is_hard():
            return self.rule_
        return replace(self.rule_, votes=self._is_hard())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("voting", self.voting, ("hard", "soft"))
        check_flag("flatten_transform", self.flatten_transform)

    def _method_of(self, name: str, member: BaseEstimator) -> str:
        if self._is_hard():
            return "predict"
        if not hasattr(member, "predict_proba"):
            raise ValueError(
                f"voting='soft' needs probabilities, and member {name!r} "
                f"({type(member).__name__}) has no predict_proba. Use voting='hard', or "
                "StackingClassifier, which calibrates its scores."
            )
        return "predict_proba"

    def _best_weights(self, record: OutOfFold, counts: Floats, folds: FoldLayout) -> Floats:
        by_member = record.answers
        target = record.target
        n_classes = target.n_outputs
        if self._is_hard():
            return _hard_vote_weights(np.hstack(by_member).T, target, counts, folds)
        entries = np.arange(len(counts))
        likelihoods = np.array(
            [
                pooling.classes_by_rows(probabilities, n_classes)[target.values, entries]
                for probabilities in by_member
            ]
        )
        return best_mixture(likelihoods, counts, folds, probability_floor(counts, n_classes))


def _hard_vote_weights(codes: Floats, target: Target, counts: Floats, folds: FoldLayout) -> Floats:
    """The weights of the votes with the least squared error. `codes` is members by entries.

    Those weights may let weak members outvote a strong one, which then gets all the weight.
    """
    n_classes = target.n_outputs
    is_wrong = (codes != target.values).astype(np.float64)
    counts = folds.reweight(counts, is_wrong)
    # Each pair of a row and a class is one term of the squared error.
    y_true = target.as_outputs()
    errors = np.column_stack([(one_hot(each, n_classes) - y_true).ravel() for each in codes])
    weights = pooling.least_squares_weights(errors, np.repeat(counts / n_classes, n_classes))
    shares = y_true + (errors @ weights).reshape(y_true.shape)
    best = (is_wrong @ counts).argmin()
    if is_surely_positive(error_rate.of_rows(target, shares) - is_wrong[best], counts):
        return (np.arange(len(codes)) == best).astype(np.float64)
    return weights


class VotingRegressor(Regressor, _Voting):
    __doc__ = f"""A weighted mean of regressors of different kinds.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. "drop" leaves one out; a `FrozenEstimator` is not fitted again.
    {_SHARED_DOCS}

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> members = [("line", LinearRegression()), ("mean", DummyRegressor())]
    >>> vote = VotingRegressor(members, weights=[3, 1]).fit([[0], [1], [2]], [0, 4, 8])
    >>> vote.predict([[3]]).round(6).tolist()
    [10.0]
    """

    def __init__(
        self,
        estimators: Sequence[NamedEstimator],
        *,
        weights: ArrayLike | str | None = None,
        cv: CVLike = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: bool = False,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def transform(self, X: TableLike) -> Floats:
        """Each member's values, side by side."""
        return np.hstack(self._outputs(X))

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """The names of the columns of `transform`."""
        self._input_names(input_features)
        return np.array(self._meta_feature_names([1] * len(self.members_)), dtype=object)
