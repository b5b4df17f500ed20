"""Bagging: members learn from random parts of the table, and their outputs are averaged."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.callback import with_callbacks
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if

from committee.core.base import Classifier, Ensemble, Regressor
from committee.core.callbacks import Progress
from committee.core.contracts import HeldOutPredictions, Learner, OutOfBagPredictor
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.parameters import ParameterError, check_choice, check_flag, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum, mean_rule
from committee.data.containers import is_dask
from committee.data.dataset import Dataset
from committee.data.groups import group_codes
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.ensembles.bagging.draws import Draws, Sampling, checksum_of, plan_draws, take_draws
from committee.ensembles.bagging.out_of_bag import (
    OutOfBag,
    check_leaves_rows_out,
    out_of_bag_predictor,
)
from committee.ensembles.homogeneous import HomogeneousEnsemble
from committee.learners.dispatch import make_learner
from committee.learners.external.estimators import call_method, check_routing, group_arguments
from committee.learners.external.learner import ExternalLearner
from committee.learners.trees.base import EngineTree
from committee.learners.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from committee.learners.trees.members import TreeMembers

MAX_BINS = 256  # candidate cuts for each column in each node of a default tree


# With fewer, a row's prediction is worse than the model's, which would widen the intervals.
_MIN_MEMBERS_OUT_OF_BAG = 25


class BaggedEnsemble(HomogeneousEnsemble):
    """The algorithm behind bagging and forests."""

    __metadata_request__fit: ClassVar = {"groups": True}

    bootstrap: bool | str
    max_samples: float | None
    oob_score: bool | Callable[..., float]
    warm_start: bool
    draws_: tuple[Draws, ...]
    rule_: WeightedSum  # one for each warm start

    @with_callbacks
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members side by side.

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
            from committee.ensembles.bagging.sharded import fit_on_shards

            fit_on_shards(self, X, y, sample_weight, groups, fit_params)
            return self
        data = self._start_fit(X, y, sample_weight)
        table, target, weight = data.table, data.target, data.weight
        seeds, codes = self._new_seeds(), group_codes(groups, table.n_rows)
        draws = plan_draws(self._sampling(), seeds, table.schema.n_columns, target, weight, codes)
        out_of_bag = self._start_out_of_bag(table, target, draws) if self.oob_score else None
        learner = self._learner(table, weight, groups, fit_params)
        members: list[Any] = []

        def fitted() -> dict[str, Any] | None:
            return self._grown_by(learner.collect(members), draws, target) if members else None

        with Progress(self, len(draws), X, y, fitted, sample_weight=sample_weight) as progress:
            wants_outputs = out_of_bag is not None
            for index, (member, output) in zip(
                progress, learner.fit_many(target, draws, wants_outputs, self._votes), strict=False
            ):
                members.append(member)
                if out_of_bag is not None:
                    out_of_bag.add(draws, index, output)
        self._finish_members(fitted())
        if out_of_bag is not None:
            metric = self.oob_score if callable(self.oob_score) else None
            given = check_weights(sample_weight, table.n_rows)  # without the class weights
            self._set_fitted(out_of_bag.attributes(given, metric))
        self._finish_fit(table, target, weight)
        return self

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """Each member's rows, with repeats. They are drawn again at each access."""
        if not all(draws.n_units for draws, _ in self._each_draw()):
            raise AttributeError("The rows that members drew from a Dask DataFrame are not kept.")
        return [draws.rows(index) for draws, index in self._each_draw()]

    @available_if(lambda self: isinstance(self._template(), EngineTree))
    def apply(self, X: Any) -> NDArray[np.int32]:
        """The number of each row's leaf in each tree, in shape (n_samples, n_estimators)."""
        table = self._table(X)
        assert isinstance(self.members_, TreeMembers)
        return self.members_.apply(table, self._n_threads())

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes the metadata of `fit` to the callbacks, and to a member that requests them."""
        router, member = super().get_metadata_routing(), self._template()
        if isinstance(member, EngineTree):
            return router
        return router.add(
            estimator=member, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self, Regressor):
            given = self._templates()
            tags.target_tags.multi_output = all(get_tags(t).target_tags.multi_output for t in given)
        return tags

    @property
    def _votes(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _sampling(self) -> Sampling:
        raise NotImplementedError

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller._forget_out_of_bag_scores()
        smaller.draws_ = take_draws(self.draws_, positions)
        return smaller

    def _was_fitted_on(self, target: Target) -> bool:
        return all(each.checksum == checksum_of(target.values, each.groups) for each in self.draws_)

    def _out_of_bag_predictor(self, target: Target) -> OutOfBagPredictor | None:
        is_out = self._out_of_bag_mask(target)
        return None if is_out is None else out_of_bag_predictor(self._view(), is_out)

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        if not all(data.is_grouped_as(draws.groups) for draws in self.draws_):
            return None
        is_out = self._out_of_bag_mask(data.target)
        if is_out is None or is_out.sum() < _MIN_MEMBERS_OUT_OF_BAG * data.n_rows:
            return None
        is_predicted, predict = out_of_bag_predictor(self._view(), is_out)
        return HeldOutPredictions(np.flatnonzero(is_predicted), predict(data.table), "out of bag")

    def _out_of_bag_mask(self, target: Target) -> Mask | None:
        """Members by rows: whether the member drew neither the row nor its group."""
        if not self._was_fitted_on(target):
            return None
        is_out = []
        for draws, index in self._each_draw():
            counts = draws[index].counts if draws.groups is None else draws.bag(index)
            if counts is None:
                return None
            is_out.append(counts == 0)
        return np.array(is_out)

    def _forget_out_of_bag_scores(self) -> None:
        """They describe the members of one fit, and go when those change."""
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            if hasattr(self, name):
                delattr(self, name)

    def _finish_members(self, attributes: dict[str, Any] | None) -> None:
        self._forget_out_of_bag_scores()
        self._set_fitted(attributes)

    def _finish_fit(self, table: Table, target: Target, weight: Floats | None) -> None:
        """For what a subclass learns from the finished members."""

    def _check_parameters(self) -> None:
        classifies = is_classifier(self)
        self._check_shared_parameters(classifies)
        check_choice("bootstrap", self.bootstrap, [True, False] + ["balanced"] * classifies)
        check_choice("voting", getattr(self, "voting", "soft"), ("soft", "hard"))
        check_flag("bootstrap_features", getattr(self, "bootstrap_features", False))
        check_flag("warm_start", self.warm_start)
        if not callable(self.oob_score):
            check_flag("oob_score", self.oob_score)
        if self.bootstrap == "balanced" and getattr(self, "class_weight", None) is not None:
            raise ParameterError(
                "bootstrap='balanced' draws every class equally, which would undo class_weight. "
                "Set only one of them."
            )

    def _learner(
        self, table: Table, weight: Floats | None, groups: Any, fit_params: Any
    ) -> Learner:
        member = self._template()
        routed = process_routing(self, "fit", **fit_params) if fit_params else {}
        given = group_arguments(member, groups) | routed.get("estimator", {}).get("fit", {})
        if given:
            return ExternalLearner(member, table, self.n_jobs, given)
        return make_learner(member, table, weight, self.n_jobs)

    def _each_draw(self) -> list[tuple[Draws, int]]:
        self._check_fitted()
        return [(draws, index) for draws in self.draws_ for index in range(len(draws))]

    def _new_seeds(self) -> NDArray[np.int64]:
        """The seeds of the members still to be fitted."""
        n_fitted = len(getattr(self, "members_", ()))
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

    def _start_out_of_bag(self, table: Table, target: Target, draws: Draws) -> OutOfBag:
        """The out-of-bag sums of the members that a warm start keeps."""
        earlier = getattr(self, "draws_", ())
        if any(each.checksum != draws.checksum for each in earlier):
            raise ValueError(
                "An out-of-bag score needs the rows and groups that the earlier members were "
                "drawn from, in the same order. Set oob_score=False or warm_start=False."
            )
        check_leaves_rows_out([*earlier, draws])
        out_of_bag = OutOfBag(target)
        if earlier:
            outputs = self.members_.outputs(table, self._votes)
            for (each, index), output in zip(self._each_draw(), outputs, strict=True):
                out_of_bag.add(each, index, output[each[index].counts == 0])
        return out_of_bag

    def _grown_by(self, new: Any, draws: Draws, target: Target) -> dict[str, Any]:
        """The fitted attributes, with new members after those that a warm start keeps."""
        used = replace(draws, seeds=draws.seeds[: len(new)])  # a callback may have stopped the fit
        members = self.members_ + new if hasattr(self, "members_") else new
        rule = mean_rule(np.full(len(members), 1 / len(members)), target, self._votes)
        return {"members_": members, "rule_": rule, "draws_": (*getattr(self, "draws_", ()), used)}


class _Bagging(BaggedEnsemble):
    estimator: Any
    max_features: float
    bootstrap_features: bool

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """Each member's columns."""
        drawn = [draws.columns(index) for draws, index in self._each_draw()]
        return [np.arange(self.n_features_in_) if each is None else each for each in drawn]

    def _sampling(self) -> Sampling:
        return Sampling(
            self.bootstrap, self.max_samples, self.max_features, self.bootstrap_features
        )


class BaggingClassifier(Classifier, _Bagging):
    """A vote of classifiers, each fitted to a random draw of rows and columns.

    Parameters
    ----------
    estimator : classifier, default=None
        The member: any scikit-learn classifier or pipeline. None is a full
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
        estimator: Any = None,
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
        random_state: Any = None,
        verbose: int = 0,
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

    def _members_decide(self) -> bool:
        """A member whose draw lacked a class has no score for it, so no mean exists."""
        if not hasattr(self.estimator, "decision_function"):
            return False
        return all(len(each.classes_) == self.n_classes_ for each in getattr(self, "members_", ()))

    @available_if(_members_decide)
    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """The mean of the members' `decision_function`."""
        table = self._table(X)
        parts = (table.take(columns=draws.columns(index)) for draws, index in self._each_draw())
        pairs = zip(self.members_, parts, strict=True)
        total: Any = sum(call_method(member, "decision_function", part) for member, part in pairs)
        return total / len(self.members_)

    def _default_member(self) -> Any:
        return DecisionTreeClassifier(max_bins=MAX_BINS)


class BaggingRegressor(Regressor, _Bagging):
    """The mean of regressors, each fitted to a random draw of rows and columns.

    Parameters
    ----------
    estimator : regressor, default=None
        The member: any scikit-learn regressor or pipeline. None is a full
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
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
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

    def _default_member(self) -> Any:
        return DecisionTreeRegressor(max_bins=MAX_BINS)
