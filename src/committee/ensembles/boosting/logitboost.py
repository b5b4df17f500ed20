"""LogitBoost: Newton steps on the log loss, each taken by a weighted regression."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress
from committee.core.contracts import Learner, Member
from committee.core.parameters import check_choice, check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import ColumnKinds, RandomStateLike, TableLike
from committee.engine.grow.reweighting import WorkingResponses
from committee.engine.runtime.arrays import Floats, Indices, Integers
from committee.engine.runtime.team import Team
from committee.ensembles.boosting.base import CalibratedBoostedClassifier
from committee.ensembles.boosting.early_stopping import (
    FIT_REQUESTS,
    EarlyStopping,
    ValidationArguments,
    hold_out,
)
from committee.ensembles.boosting.resampling import weighted_draw
from committee.ensembles.homogeneous import HomogeneousEnsemble
from committee.learners.dispatch import make_learner
from committee.learners.trees.stump import DecisionStumpRegressor


class LogitBoostClassifier(CalibratedBoostedClassifier, HomogeneousEnsemble):
    """Additive logistic regression over any regressor.

    Each round fits one member for each class; with two classes, one in all.

    Parameters
    ----------
    estimator : regressor, default=None
        The member: any scikit-learn regressor. One that takes no `sample_weight` is fitted to
        weighted resamples. None is `DecisionStumpRegressor()`.
    n_estimators : int, default=50
        The maximum number of rounds.
    learning_rate : float, default=1.0
        Shrinks each round's step.
    n_iter_no_change : int, default=None
        Stop once this many rounds have lowered the validation loss by `tol` or less, and keep the
        rounds up to the lowest loss. None runs all rounds.
    validation_fraction : float, default=0.1
        The share of rows, or of groups, that early stopping holds out when `fit` gets no `X_val`.
    tol : float, default=1e-4
        The fall in log loss that counts as progress.
    probabilities : {"calibrated", "raw"}, default="calibrated"
        "raw" gives the textbook's probabilities, which are often far too sure. "calibrated" scales
        the scores to suit rows that the members did not see. The labels are the same.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, default=None
        The number of threads. None is all cores.
    random_state : int, RandomState or Generator, default=None
        Seeds the members, the resampling and the held-out split.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round.

    Attributes
    ----------
    estimators_ : sequence of regressors
        Round by round, and within a round class by class.
    n_estimators_ : int
        The number of rounds kept.
    train_score_, validation_score_ : array
        The log loss of the raw probabilities after each round that was run. The second is empty
        without validation rows.
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)
        The members', if they have any, weighted by how far their round lowered the loss.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LogitBoostClassifier(n_estimators=20, learning_rate=0.5).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, len(model.estimators_)
    (True, 60)
    """

    __metadata_request__fit: ClassVar = FIT_REQUESTS

    learning_rate: float
    n_iter_no_change: int | None
    tol: float
    n_estimators_: int
    train_score_: Floats
    validation_score_: Floats

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        probabilities: str = "calibrated",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.probabilities = probabilities
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    @with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
        groups : array of shape (n_samples,), default=None
            Rows with the same label stay together when some are held out, to stop or to calibrate.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows to validate on, instead of held-out ones.

        Returns
        -------
        self
        """
        self._check_shared_parameters(members_classify=False)
        check_number("learning_rate", self.learning_rate, 0, closed="neither")
        check_choice("probabilities", self.probabilities, ("calibrated", "raw"))
        data = self._start_fit(X, y, sample_weight, groups, scores_text=False)
        if self.task_.n_classes == 1:
            raise ValueError("LogitBoost needs two classes or more, and y has only one class.")
        seeds = draw_seeds(self.random_state, 1 + self.n_estimators * self._members_per_round)
        given = ValidationArguments(X_val, y_val, sample_weight_val)
        training, validation = hold_out(self, data, self.validation_fraction, seeds[0], given)
        metadata = {"sample_weight": sample_weight, **given._asdict()}
        make_progress = partial(Progress, self, self.n_estimators, X, y, **metadata)
        self._boost(training, validation, seeds[1:], make_progress)
        self._calibrate(training)
        return self

    def _boost_without_stopping(self, data: Dataset) -> None:
        seeds = draw_seeds(self.random_state, self.n_estimators * self._members_per_round)
        self._boost(data, None, seeds, partial(Progress, self, self.n_estimators, None, None))

    def _boost(
        self,
        training: Dataset,
        validation: Dataset | None,
        seeds: Integers,
        make_progress: Callable[..., Progress],
    ) -> None:
        """Run the rounds. `make_progress` takes the function that gives the attributes so far."""
        per_round = self._members_per_round
        member_seeds = seeds.reshape(self.n_estimators, per_round)
        learner = make_learner(self._template(), training.table, training.weight, self._n_threads())
        responses = self._initial_responses(training)
        if validation is not None:
            validation_responses = self._initial_responses(validation)
        early_stopping = EarlyStopping(self.n_iter_no_change, self.tol)
        members: list[object] = []
        losses: list[float] = []

        def fitted() -> dict[str, object] | None:
            if not members:
                return None
            return {
                "members_": learner.collect(members),
                "rule_": self._rule(len(members) // per_round),
                "n_estimators_": len(members) // per_round,
                "train_score_": np.array(losses),
                "validation_score_": np.array(early_stopping.losses),
            }

        with make_progress(fitted) as progress, Team():
            for index in progress:
                new_members = self._fit_round(learner, responses, member_seeds[index])
                members += new_members
                losses.append(responses.update())
                progress.note(train_loss=losses[-1])
                if validation is not None:
                    outputs = learner.collect(new_members).outputs(validation.table)
                    validation_loss = self._validate(validation_responses, outputs)
                    progress.note(train_loss=losses[-1], validation_loss=validation_loss)
                    if early_stopping.update(validation_loss):
                        break
            if validation is not None:
                del members[early_stopping.n_rounds_to_keep * per_round :]
        self._set_fitted(fitted())

    @property
    def _members_per_round(self) -> int:
        """With two classes the members would mirror each other, so only the second is fitted."""
        return 1 if self.n_classes_ == 2 else self.n_classes_

    @property
    def _step(self) -> float:
        """Each member's weight. The paper's centring is left out, since it changes no softmax."""
        return float(self.learning_rate * (self.n_classes_ - 1) / self._members_per_round)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = smaller.n_estimators
        return smaller

    def _initial_responses(self, data: Dataset) -> WorkingResponses:
        responses = WorkingResponses(data.target.values, data.task.n_classes, data.weight)
        responses.update()
        return responses

    def _fit_round(
        self, learner: Learner[Member], responses: WorkingResponses, seeds: Integers
    ) -> list[Member]:
        """Fit a member to each class's working response, and add its outputs to the scores."""
        members = []
        for k, seed in enumerate(seeds.tolist()):
            draw = weighted_draw(seed, responses.weight[k], resample=not learner.takes_weights)
            member, outputs = learner.fit_one(Target(responses.response[k, :, None]), draw)
            responses.advance(k, self._step, outputs)
            members.append(member)
        return members

    def _validate(self, responses: WorkingResponses, outputs: Iterator[Floats]) -> float:
        """Add a round's outputs to the validation rows' scores, and return their log loss."""
        for k, output in enumerate(outputs):
            responses.advance(k, self._step, output[:, 0])
        return responses.update()

    def _rule(self, n_rounds: int) -> WeightedSum:
        per_round = self._members_per_round
        return WeightedSum(
            weights=np.full(n_rounds * per_round, self._step),
            base=np.zeros(per_round),
            link="logistic" if self.n_classes_ == 2 else "softmax",
            first_columns=np.tile(np.arange(per_round, dtype=np.int32), n_rounds),
            members_per_round=per_round,
        )

    def _member_importance(self) -> Floats:
        losses = self.train_score_[: self.n_estimators_]
        gains = -np.diff(losses, prepend=np.log(self.n_classes_))
        return np.maximum(gains, 0).repeat(self._members_per_round)

    def _default_member(self) -> BaseEstimator:
        return DecisionStumpRegressor()
