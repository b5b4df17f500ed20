"""The fit that the gradient boosting classifier and regressor share."""

import sys
import warnings
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress, ProgressMixin
from committee.core.parameters import draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import (
    TableLike,
)
from committee.engine.grow.leafwise.losses import Loss
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.boosting.early_stopping import (
    FIT_REQUESTS,
    EarlyStopping,
    ValidationArguments,
    hold_out,
)
from committee.ensembles.boosting.loop import BoostingHistory, BoostingLoop, BoostingValidation
from committee.ensembles.boosting.parameters import (
    FIXED_ROUNDS,
    asks_for_randomness,
    check_parameters,
    early_stopping_fraction,
    is_auto,
    make_loss,
    or_default,
)
from committee.ensembles.boosting.path_search import accepts_subsets, search_path
from committee.ensembles.boosting.plan import (
    BoostingPlan,
    describe_choices,
    plan_for_early_stopping,
    plan_from_search,
)
from committee.ensembles.boosting.rare_class import needs_shift
from committee.ensembles.boosting.search_splits import SearchSplit, make_search_splits
from committee.ensembles.boosting.trainer import BoostingTrainer
from committee.learners.trees.decision_tree import DecisionTreeRegressor
from committee.learners.trees.members import TreeMembers


class BaseGradientBoosting(ProgressMixin, Ensemble):
    """What the classifier and the regressor share."""

    __metadata_request__fit = FIT_REQUESTS

    members_: TreeMembers
    rule_: WeightedSum
    # The score that the rounds started from, if early stopping has shifted `rule_.base` from it.
    unshifted_base_: Floats | None
    n_estimators_: int
    chosen_params_: dict[str, object]
    n_trees_per_iteration_: int
    train_score_: Floats
    validation_score_: Floats
    seed_: int
    held_rows_out_: bool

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
            It may hold missing values, categories and text.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with the same label stay on one side of the held-out split.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, optional
            Rows to validate on, instead of held-out ones.
        """
        self._check_parameters()
        self._forget_rounds_in_the_way()
        data = self._start_fit(X, y, sample_weight, groups, scores_text=False)
        past = self._past_rounds()
        given = ValidationArguments(X_val, y_val, sample_weight_val)
        training, validation = hold_out(self, data, early_stopping_fraction(self), past.seed, given)
        training = training.without_weightless_rows()
        holds_rows_out = validation is not None and X_val is None

        loss = make_loss(self, training)
        if past.n_rounds:
            self._check_warm_start(loss, holds_rows_out)
        loss.check_targets(training.target.values.ravel())
        if validation is not None:
            loss.check_targets(validation.target.values.ravel())
        initial_score = self._initial_score(training, loss)
        plan = self._plan(data, training, validation, loss, initial_score, past.seed)
        predictions = self._raw_predictions(training, loss, initial_score)
        trainer = BoostingTrainer(
            self, training.table, predictions, plan.automatic_rate, self._n_threads()
        )
        if self.verbose and plan.automatic_rate is not None:
            lines = describe_choices(type(self).__name__, plan, trainer.choices(plan.n_rounds))
            print(lines, file=sys.stderr, flush=True)
        loop = BoostingLoop(
            trainer,
            None if validation is None else self._make_validation(validation, loss, initial_score),
            past,
        )

        def fitted() -> dict[str, object] | None:
            history = loop.history()
            if plan.shift:
                history = history._replace(shift=plan.shift)
            choices = self.chosen_params_ if past.n_rounds else trainer.choices(history.n_rounds)
            return self._fitted_attributes(history, loss, initial_score, holds_rows_out, choices)

        n_rounds = plan.n_rounds - past.n_rounds
        metadata = {"sample_weight": sample_weight, **given._asdict()}
        with Progress(self, n_rounds, X, y, fitted, **metadata) as progress, loop.running():
            for _ in progress:
                progress.note(**loop.run_round())
                if loop.should_stop:
                    break
        self._set_fitted(fitted())
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        trees = self.members_.trees
        gains = trees.split_gains
        shares = gains / (gains.sum() or 1)
        columns = self.schema_.sources[trees.feature]
        return np.bincount(columns, shares, self.schema_.n_columns).astype(float)

    def apply(self, X: TableLike) -> NDArray[np.int32]:
        """Each row's leaf in each tree, with shape (n_samples, n_estimators).

        A classifier's result has a third axis, for the trees of a round.
        """
        table = self._table(X)
        leaves = self.members_.apply(table, self._n_threads())
        if self.task_.is_classification:
            return leaves.reshape(table.n_rows, -1, self.n_trees_per_iteration_)
        return leaves.reshape(table.n_rows, -1)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = smaller.n_estimators = len(positions) // self.n_trees_per_iteration_
        return smaller

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _continues_fit(self) -> bool:
        """Whether this is a warm start. `_start_fit` has forgotten the rounds of any other fit."""
        return self.__sklearn_is_fitted__()

    def _is_automatic(self) -> bool:
        """A fit that more rounds may follow must not depend on where it stops, so it never is."""
        return is_auto(self.n_estimators) and not self.warm_start

    def _forget_rounds_in_the_way(self) -> None:
        """Start again where a warm start could follow the fixed defaults, but not what was chosen.

        Whoever asks for 200 rounds after a default fit cannot know that it chose 250.
        """
        if not (self.warm_start and self.__sklearn_is_fitted__()) or self.n_estimators == "auto":
            return
        was_chosen = self.chosen_params_.get("n_estimators") == self.n_estimators_
        if not (was_chosen and FIXED_ROUNDS <= self.n_estimators < self.n_estimators_):
            return
        warnings.warn(
            f"n_estimators={self.n_estimators} is below the {self.n_estimators_} rounds that "
            'n_estimators="auto" chose, so warm_start starts again. To add rounds, ask for more '
            "than n_estimators_.",
            stacklevel=4,
        )
        del self.rule_

    def _plan(
        self,
        data: Dataset,
        training: Dataset,
        validation: Dataset | None,
        loss: Loss,
        initial_score: Floats,
        seed: int,
    ) -> BoostingPlan:
        """The rounds and the rate. `data` is as the user gave it, with no scores for its texts."""
        if not self._is_automatic():
            default = self.n_estimators_ if self._continues_fit() else FIXED_ROUNDS
            return BoostingPlan(or_default(self.n_estimators, default))
        if self.n_iter_no_change is not None:
            return plan_for_early_stopping(self)
        n_threads = self._n_threads()
        if validation is None:
            splits = make_search_splits(data, self.validation_fraction, seed, n_threads)
        else:
            splits = [SearchSplit(training, validation)]
        search = None
        if splits and accepts_subsets(loss, splits[0], initial_score):
            search = search_path(self, splits, loss, initial_score, seed, n_threads)
        return plan_from_search(self, search, training)

    def _past_rounds(self) -> BoostingHistory:
        """What a warm start continues from."""
        if not self._continues_fit():
            random_state = self.random_state
            if random_state is None and self._is_automatic() and not asks_for_randomness(self):
                random_state = 0
            return BoostingHistory(seed=int(draw_seeds(random_state, 1)[0]))
        return BoostingHistory(
            seed=self.seed_,
            n_rounds=self.n_estimators_,
            trees=self.members_.trees,
            train_losses=self.train_score_[: self.n_estimators_],
            validation_losses=self.validation_score_[: self.n_estimators_],
            shift=float(self.rule_.base[0] - self._unshifted_rule().base[0]),
        )

    def _unshifted_rule(self) -> WeightedSum:
        """The fitted rule as the training rows saw it."""
        if self.unshifted_base_ is None:
            return self.rule_
        return replace(self.rule_, base=self.unshifted_base_)

    def _check_warm_start(self, loss: Loss, holds_rows_out: bool) -> None:
        if or_default(self.n_estimators, self.n_estimators_) < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the "
                f"{self.n_estimators_} rounds already fitted, when warm_start=True."
            )
        if loss.inverse_link != self.rule_.link:
            raise ValueError(
                f"warm_start cannot go on with loss={self.loss!r}, whose scores are on another "
                "scale than the fitted rounds'. Set warm_start=False to start again."
            )
        if holds_rows_out and not self.held_rows_out_:
            raise ValueError(
                "warm_start cannot hold rows out for early stopping, because the fitted rounds "
                "have learned from all of them. Pass X_val and y_val, or set warm_start=False."
            )

    def _initial_score(self, training: Dataset, loss: Loss) -> Floats:
        """The constant raw score of each output, which the very first round starts from."""
        if self._continues_fit():
            return self._unshifted_rule().base
        if self.init == "zero":
            return np.zeros(loss.n_outputs)
        return loss.initial_score(training.target.values.ravel(), training.weight)

    def _raw_predictions(self, data: Dataset, loss: Loss, initial_score: Floats) -> RawPredictions:
        """These rows' raw scores before the new rounds."""
        raw = initial_score
        if self._continues_fit():
            raw = self._unshifted_rule().raw(self.members_, data.table, self._n_threads())
        return RawPredictions(loss, data.target.values.ravel(), data.weight, raw)

    def _make_validation(
        self, data: Dataset, loss: Loss, initial_score: Floats
    ) -> BoostingValidation:
        predictions = self._raw_predictions(data, loss, initial_score)
        if self.n_iter_no_change and np.isnan(predictions.mean_loss()):
            raise ValueError(
                "To stop early, the loss function must return (gradient, hessian, loss)."
            )
        initial_loss = None
        if self.task_.is_regression:
            y = data.target.values.ravel()
            initial_loss = RawPredictions(loss, y, data.weight, initial_score).mean_loss()
        early_stopping = EarlyStopping(self.n_iter_no_change, self.tol, initial_loss)
        shifts_intercept = self.n_iter_no_change is not None and needs_shift(predictions)
        return BoostingValidation(data.table, predictions, early_stopping, shifts_intercept)

    def _fitted_attributes(
        self,
        history: BoostingHistory,
        loss: Loss,
        initial_score: Floats,
        holds_rows_out: bool,
        choices: dict[str, object],
    ) -> dict[str, object] | None:
        """The attributes of the model so far, or None before the first round."""
        trees = history.trees
        if trees is None:
            return None
        rule = WeightedSum(
            weights=np.ones(len(trees)),
            base=initial_score + history.shift,
            link=loss.inverse_link,
            first_columns=np.arange(len(trees), dtype=np.int32) % loss.n_outputs,
            members_per_round=loss.n_outputs,
        )
        return {
            "members_": TreeMembers(trees, DecisionTreeRegressor(), self.schema_),
            "rule_": rule,
            "n_estimators_": history.n_rounds,
            "chosen_params_": choices,
            "n_trees_per_iteration_": loss.n_outputs,
            "train_score_": history.train_losses,
            "validation_score_": history.validation_losses,
            "unshifted_base_": initial_score if history.shift else None,
            "seed_": history.seed,
            "held_rows_out_": holds_rows_out,
        }
