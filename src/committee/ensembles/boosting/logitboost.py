"""LogitBoost: Newton steps on the log loss, each taken by a weighted regression."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress
from committee.core.contracts import Learner
from committee.core.parameters import check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.grow.reweighting import WorkingResponses
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.team import Team
from committee.ensembles.boosting.base import BoostedClassifier
from committee.ensembles.boosting.early_stopping import FIT_REQUESTS, EarlyStopping, hold_out
from committee.ensembles.boosting.resampling import weighted_draw
from committee.ensembles.homogeneous import HomogeneousEnsemble
from committee.learners.dispatch import make_learner
from committee.learners.trees.stump import DecisionStumpRegressor


class LogitBoostClassifier(BoostedClassifier, HomogeneousEnsemble):
    """Additive logistic regression over any regressor.

    Each round fits one member for each class; with two classes, one in all.

    Parameters
    ----------
    estimator : regressor, default=None
        The member: any scikit-learn regressor. One that takes no `sample_weight` is fitted to
        weighted resamples. None is `DecisionStumpRegressor()`.
    n_estimators : int, default=50
        The most rounds to run.
    learning_rate : float, default=1.0
        Shrinks each round's step.
    n_iter_no_change : int, default=None
        Stop once this many rounds have lowered the validation loss by `tol` or less, and keep the
        rounds up to the lowest loss. None runs all rounds.
    validation_fraction : float, default=0.1
        The share of rows, or of groups, that early stopping holds out when `fit` gets no `X_val`.
    tol : float, default=1e-4
        The fall in log loss that counts as progress.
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
        The log loss after each round that was run. The second is empty without validation rows.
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
    train_score_: Floats

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
        groups : array of shape (n_samples,), default=None
            Rows with the same label stay on one side of the held-out split.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows to validate on, instead of held-out ones.

        Returns
        -------
        self
        """
        self._check_shared_parameters(members_classify=False)
        check_number("learning_rate", self.learning_rate, 0, closed="neither")
        rows = self._start_fit(X, y, sample_weight, groups)
        if self.n_classes_ == 1:
            raise ValueError("LogitBoost needs two classes or more, and y has only one class.")
        per_round = self._members_per_round
        split_seed, *seeds = draw_seeds(self.random_state, 1 + self.n_estimators * per_round)
        rows, held = hold_out(self, rows, split_seed, X_val, y_val, sample_weight_val)
        learner = make_learner(self._template(), rows.table, rows.weight, self._n_threads())
        training, validation = self._start(rows), held and self._start(held)
        patience = EarlyStopping(self.n_iter_no_change, self.tol)
        members: list[Any] = []
        losses: list[float] = []

        def fitted() -> dict[str, Any] | None:
            if not members:
                return None
            return {
                "members_": learner.collect(members),
                "rule_": self._rule(len(members) // per_round),
                "n_estimators_": len(members) // per_round,
                "train_score_": np.array(losses),
                "validation_score_": np.array(patience.losses),
            }

        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        progress = Progress(
            self, self.n_estimators, X, y, fitted, sample_weight=sample_weight, **given
        )
        with progress, Team():
            for index in progress:
                round_seeds = seeds[index * per_round : (index + 1) * per_round]
                members += self._fit_round(learner, training, round_seeds)
                losses.append(training.update())
                progress.note(train_loss=losses[-1])
                if held and validation:
                    loss = self._validate(
                        validation, learner.collect(members[-per_round:]).outputs(held.table)
                    )
                    progress.note(train_loss=losses[-1], validation_loss=loss)
                    if patience.runs_out(loss):
                        break
            if held:
                del members[patience.n_rounds_to_keep * per_round :]
        self._set_fitted(fitted())
        return self

    @property
    def _members_per_round(self) -> int:
        """With two classes the members would mirror each other, so only the second is fitted."""
        return 1 if self.n_classes_ == 2 else self.n_classes_

    @property
    def _step(self) -> float:
        """The paper also centres each round's members, which a softmax cannot tell."""
        return float(self.learning_rate * (self.n_classes_ - 1) / self._members_per_round)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = smaller.n_estimators
        return smaller

    def _start(self, rows: Dataset) -> WorkingResponses:
        state = WorkingResponses(rows.target.values, self.n_classes_, rows.weight)
        state.update()
        return state

    def _fit_round(self, learner: Learner, state: WorkingResponses, seeds: list[Any]) -> list[Any]:
        """Fit a member to each class's response, and add its outputs to the scores."""
        members = []
        for k, seed in enumerate(seeds):
            draw = weighted_draw(int(seed), state.weight[k], resample=not learner.takes_weights)
            member, outputs = learner.fit_one(Target(state.response[k, :, None]), draw)
            state.advance(k, self._step, outputs)
            members.append(member)
        return members

    def _validate(self, state: WorkingResponses, outputs: Iterator[Floats]) -> float:
        for k, output in enumerate(outputs):
            state.advance(k, self._step, output[:, 0])
        return state.update()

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

    def _default_member(self) -> Any:
        return DecisionStumpRegressor()
