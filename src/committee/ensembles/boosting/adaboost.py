"""AdaBoost: each member concentrates on the rows that those before it got wrong.

M1, SAMME and R2 are one loop. They differ in a row's loss, in the error at which a member is no
better than chance, and in the rule that combines the members.
"""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress
from committee.core.contracts import Learner, Member
from committee.core.parameters import ParameterError, check_choice, check_number, draw_seeds
from committee.core.rules.base import Rule
from committee.core.rules.weighted_median import WeightedMedian
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import ColumnKinds, RandomStateLike, TableLike
from committee.engine.grow.reweighting import AdaptiveWeights
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.team import Team
from committee.ensembles.boosting.base import (
    BoostedRegressor,
    CalibratedBoostedClassifier,
)
from committee.ensembles.boosting.resampling import weighted_draw
from committee.ensembles.homogeneous import HomogeneousEnsemble
from committee.learners.dispatch import make_learner
from committee.learners.trees.decision_tree import DecisionTreeRegressor
from committee.learners.trees.stump import DecisionStumpClassifier

# An error this close to that of chance counts as no better, since one half often rounds downwards.
_TOLERANCE = 1e-6
_MAX_SEED = 2**31 - 1
_RELATIVE_ROUNDING_ERROR = 1e-15
_R2_BINS = 1024  # Fewer bins cannot set apart the few rows that late rounds concentrate on.
_R2_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda relative: relative,
    "square": np.square,
    "exponential": lambda relative: -np.expm1(-relative),
}


class _AdaBoost(HomogeneousEnsemble):
    """The loop that the classifier and the regressor share."""

    # Whoever routes groups means the calibration to respect them.
    __metadata_request__fit: ClassVar = {"groups": True}

    _members_classify: ClassVar[bool]
    estimator_errors_: Floats
    estimator_weights_: Floats
    n_estimators_: int
    resampled_: bool
    stop_reason_: str | None
    stop_error_: float | None
    learning_rate: float
    resample: bool | str
    max_redraws: int
    staged_predict: Callable[[TableLike], Iterator[NDArray[np.generic]]]

    @with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit members in turn, until `n_estimators` or a member that is perfect or too weak.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            The rows' weights in the first round.
        groups : array of shape (n_samples,), default=None
            Rows with the same label stay together when a classifier holds some out to calibrate.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = self._start_fit(X, y, sample_weight, groups)
        self._boost(
            data, partial(Progress, self, self.n_estimators, X, y, sample_weight=sample_weight)
        )
        if self.estimator_errors_[0] > self._chance_error() - _TOLERANCE:
            self._warn_of_weak_start(self.estimator_errors_[0], self._chance_error())
        self._calibrate(data)
        return self

    def _boost(self, data: Dataset, make_progress: Callable[..., Progress]) -> None:
        """Run the rounds. `make_progress` takes the function that gives the attributes so far."""
        learner = make_learner(self._template(), data.table, data.weight, self._n_threads())
        resample = self._resamples(learner)
        labels = data.target.values if data.task.is_classification else None
        weights = AdaptiveWeights(data.n_rows, data.weight, labels)
        seeds = draw_seeds(self.random_state, self.n_estimators).tolist()
        chance = self._chance_error()
        # On millions of rows, an error below the tolerance can still be a whole rare class.
        perfect = min(_TOLERANCE, 0.5 / data.n_rows)
        members: list[object] = []
        alphas: list[float] = []  # As in the papers, alpha is a member's weight.
        errors: list[float] = []

        def fitted() -> dict[str, object] | None:
            if not members:
                return None
            return {
                "members_": learner.collect(members),
                "rule_": self._rule(np.array(alphas)),
                "estimator_weights_": np.array(alphas),
                "estimator_errors_": np.array(errors),
            }

        reason = None
        with make_progress(fitted) as progress, Team():
            for index in progress:
                member, error = self._fit_member(
                    learner, data.target, weights, seeds[index], resample
                )
                progress.note(error=error)
                if error < perfect:
                    reason = "perfect"
                    alpha = self._alpha(perfect)
                elif error > chance - _TOLERANCE:
                    reason = "error_too_high"
                    if members:
                        break
                    alpha = 1.0
                else:
                    alpha = self._alpha(error)
                members.append(member)
                alphas.append(alpha)
                errors.append(error)
                if reason is not None:
                    break
                weights.update(alpha)
        self._set_fitted(fitted())
        self.n_estimators_ = len(members)
        self.resampled_ = resample
        self.stop_reason_ = reason or (None if len(members) == len(seeds) else "callback")
        self.stop_error_ = None if reason is None else error

    def staged_score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """`score` after each round."""
        # This module is slow to import, and nothing else here needs it.
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if self._members_classify else r2_score
        return (metric(y, each, sample_weight=sample_weight) for each in self.staged_predict(X))

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = len(positions)
        smaller.estimator_weights_ = self.estimator_weights_[positions]
        smaller.estimator_errors_ = self.estimator_errors_[positions]
        return smaller

    def _fit_member(
        self,
        learner: Learner[Member],
        target: Target,
        weights: AdaptiveWeights,
        seed: int,
        resample: bool,
    ) -> tuple[Member, float]:
        """A member and its error on all rows. One no better than chance is drawn again."""
        max_redraws = self.max_redraws if resample else 0
        for _ in range(1 + max_redraws):
            member, y_pred = learner.fit_one(target, weighted_draw(seed, weights.weight, resample))
            error = self._error(target, y_pred, weights)
            if error <= self._chance_error() - _TOLERANCE:
                break
            seed = int(np.random.default_rng(seed).integers(_MAX_SEED))
        return member, error

    def _alpha(self, error: float) -> float:
        """The log odds of being right, less those of chance. For SAMME that adds ln(K - 1)."""
        chance = self._chance_error()
        return self.learning_rate * math.log((1 - error) / error * chance / (1 - chance))

    def _resamples(self, learner: Learner) -> bool:
        if self.resample == "auto":
            return not learner.takes_weights
        if not self.resample and not learner.takes_weights:
            raise ParameterError(
                f"resample=False reweights the rows, but {type(self._template()).__name__} takes "
                "no sample_weight. Use resample='auto'."
            )
        return bool(self.resample)

    def _warn_of_weak_start(self, error: float, chance: float) -> None:
        warnings.warn(
            f"The first member's error, {error:.3g}, is not below {chance:.3g}, so boosting "
            f"stopped and the model is that member alone. {self._advice_on_weak_start()}.",
            stacklevel=4,
        )

    def _check_parameters(self) -> None:
        self._check_shared_parameters(self._members_classify)
        check_number("learning_rate", self.learning_rate, 0, closed="neither")
        check_choice("resample", self.resample, ("auto", True, False))
        check_number("max_redraws", self.max_redraws, 0, integer=True)

    def _calibrate(self, data: Dataset) -> None:
        """Only a classifier has anything to calibrate."""

    def _advice_on_weak_start(self) -> str:
        return "Choose a stronger estimator"

    def _chance_error(self) -> float:
        """The error at which a member is no better than guessing."""
        return 0.5

    @abstractmethod
    def _error(self, target: Target, y_pred: Floats, weights: AdaptiveWeights) -> float:
        """Write each row's loss to `weights.loss`, and return their weighted mean."""

    @abstractmethod
    def _rule(self, alphas: Floats) -> Rule:
        """The rule that combines members of these weights."""


class AdaBoostClassifier(CalibratedBoostedClassifier, _AdaBoost):
    """AdaBoost.M1 and SAMME, by reweighting or by resampling.

    The raw probabilities are the softmax of the members' weighted votes, or for a model of one
    member that member's own.

    Parameters
    ----------
    estimator : classifier, default=None
        The member: any scikit-learn classifier. None is `DecisionStumpClassifier()`.
    n_estimators : int, default=50
        The maximum number of rounds.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    algorithm : {"SAMME", "M1"}, default="SAMME"
        M1 needs members with an error below 1/2; SAMME, below 1 - 1/n_classes. For two classes
        they are the same.
    resample : bool or "auto", default="auto"
        Fit each member to rows drawn in proportion to their weights, instead of passing it the
        weights. "auto" does so only for a member that takes none.
    max_redraws : int, default=10
        When resampling, how many times in one round a member that is too weak is discarded and
        drawn again before boosting stops.
    probabilities : {"calibrated", "raw"}, default="calibrated"
        "raw" gives the textbook's probabilities, which are often far too sure. "calibrated" scales
        the scores to suit rows that the members did not see. The labels are the same.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        The number of threads. None is all cores.
    random_state : int, RandomState or Generator, default=None
        Seeds the members and the resampling.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round.

    Attributes
    ----------
    estimators_ : sequence of classifiers
    estimator_weights_, estimator_errors_ : array of shape (n_estimators_,)
        Each member's vote, and its weighted error in its round.
    n_estimators_ : int
        The number of members kept.
    stop_reason_ : {"perfect", "error_too_high", "callback"} or None
        What stopped the boosting; None if all rounds ran.
    stop_error_ : float or None
        The error of the member that stopped it.
    resampled_ : bool
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)
        The weighted mean of the members', if they have any.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = AdaBoostClassifier(algorithm="M1").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, model.n_estimators_, model.stop_reason_
    (True, 50, None)
    """

    _members_classify = True

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        algorithm: str = "SAMME",
        resample: bool | str = "auto",
        max_redraws: int = 10,
        probabilities: str = "calibrated",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.resample = resample
        self.max_redraws = max_redraws
        self.probabilities = probabilities
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def _default_member(self) -> BaseEstimator:
        return DecisionStumpClassifier()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("algorithm", self.algorithm, ("SAMME", "M1"))
        check_choice("probabilities", self.probabilities, ("calibrated", "raw"))

    def _boost_without_stopping(self, data: Dataset) -> None:
        self._boost(data, partial(Progress, self, self.n_estimators, None, None))

    def _advice_on_weak_start(self) -> str:
        advice = super()._advice_on_weak_start()
        if self.algorithm == "M1" and self.n_classes_ > 2:
            return f"{advice}, or algorithm='SAMME'"
        return advice

    def _chance_error(self) -> float:
        return 0.5 if self.algorithm == "M1" else 1 - 1 / max(self.n_classes_, 2)

    def _error(self, target: Target, y_pred: Floats, weights: AdaptiveWeights) -> float:
        return weights.error(y_pred)

    def _rule(self, alphas: Floats) -> WeightedSum:
        if len(alphas) == 1:
            return WeightedSum(np.ones(1), np.zeros(self.n_classes_))
        return WeightedSum(alphas, np.zeros(self.n_classes_), "softmax", votes=True)


class AdaBoostRegressor(BoostedRegressor, _AdaBoost):
    """AdaBoost.R2: the weighted median of regressors fitted to ever harder resamples.

    Parameters
    ----------
    estimator : regressor, default=None
        The member: any scikit-learn regressor. None is
        `DecisionTreeRegressor(max_depth=3, max_bins=1024)`.
    n_estimators : int, default=50
        The maximum number of rounds.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    loss : {"linear", "square", "exponential"}, default="linear"
        A row's loss, as r, r² or 1 - exp(-r), where r is its error over the largest error.
    resample : bool or "auto", default=True
        Fit each member to rows drawn in proportion to their weights. False passes it the weights
        instead, and "auto" does that where it takes them.
    max_redraws : int, default=0
        When resampling, how many times in one round a member with a mean loss of 1/2 or more is
        discarded and drawn again before boosting stops.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        The number of threads. None is all cores.
    random_state : int, RandomState or Generator, default=None
        Seeds the members and the resampling.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round.

    Attributes
    ----------
    estimators_ : sequence of regressors
    estimator_weights_, estimator_errors_ : array of shape (n_estimators_,)
        Each member's weight in the median, and its weighted mean loss in its round.
    n_estimators_ : int
        The number of members kept.
    stop_reason_ : {"perfect", "error_too_high", "callback"} or None
        What stopped the boosting; None if all rounds ran.
    stop_error_ : float or None
        The mean loss of the member that stopped it.
    resampled_ : bool
    feature_importances_ : array of shape (n_features,)
        The weighted mean of the members', if they have any.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(600, random_state=0)
    >>> model = AdaBoostRegressor(random_state=0).fit(X[:400], y[:400])
    >>> first, *_, last = model.staged_score(X[400:], y[400:])
    >>> last > first + 0.1
    True
    """

    _members_classify = False

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        loss: str = "linear",
        resample: bool | str = True,
        max_redraws: int = 0,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.resample = resample
        self.max_redraws = max_redraws
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def _default_member(self) -> BaseEstimator:
        return DecisionTreeRegressor(max_depth=3, max_bins=_R2_BINS)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("loss", self.loss, _R2_LOSSES)

    def _error(self, target: Target, y_pred: Floats, weights: AdaptiveWeights) -> float:
        distance = np.abs(y_pred - target.values[:, 0])
        distance[weights.weight == 0] = 0
        largest = distance.max()
        if not np.isfinite(largest):
            raise ValueError(f"The member {self._template()!r} predicted NaN or infinity.")
        # What is left after rounding a perfect fit must not be scaled up to a loss of 1.
        rounding = _RELATIVE_ROUNDING_ERROR * max(y_pred.max(), -y_pred.min())
        weights.loss[:] = _R2_LOSSES[self.loss](distance / largest) if largest > rounding else 0
        return weights.error()

    def _rule(self, alphas: Floats) -> WeightedMedian:
        return WeightedMedian(alphas)
