"""The rounds of one gradient boosting fit, with their validation and their history."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from committee.data.table import Table
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.predict.predictor import add_values
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import Trees
from committee.ensembles.boosting.early_stopping import EarlyStopping
from committee.ensembles.boosting.rare_class import best_shift
from committee.ensembles.boosting.trainer import BoostingTrainer


class BoostingHistory(NamedTuple):
    """The rounds kept so far, and the mean losses after each round that was run."""

    seed: int
    n_rounds: int = 0
    trees: Trees | None = None
    train_losses: Floats = np.empty(0)
    validation_losses: Floats = np.empty(0)
    shift: float = 0.0  # What the validation rows add to the intercept of the kept rounds.


class BoostingValidation(NamedTuple):
    """The validation rows, their raw scores so far, and the rule for stopping on their loss."""

    table: Table
    predictions: RawPredictions
    early_stopping: EarlyStopping
    shifts_intercept: bool  # Whether each round is judged at its best intercept. See `rare_class`.


class BoostingLoop:
    """Runs the rounds that follow `past`, which has none unless the fit is a warm start."""

    def __init__(
        self, trainer: BoostingTrainer, validation: BoostingValidation | None, past: BoostingHistory
    ) -> None:
        self._trainer = trainer
        self._booster = trainer.booster
        self._validation = validation
        self._past = past
        self._losses_before_rounds: list[float] = []
        self._shifts: list[float] = []  # It has one for each validation loss.
        self.should_stop = False
        if validation is not None and past.n_rounds:
            # The loss to beat is measured anew, since the past ones may be those of other rows.
            validation.early_stopping.update(self._validation_loss(validation))

    def running(self) -> AbstractContextManager[None]:
        """Keep the worker threads alive. `run_round` must be called inside this context."""
        return self._booster.running()

    def run_round(self) -> dict[str, float]:
        """Add a tree for each output, and return the losses to report.

        The training loss is the one before the round, which comes free with the gradients.
        """
        round_number = self._past.n_rounds + len(self._losses_before_rounds)
        train_loss = self._trainer.grow_round(self._past.seed, round_number)
        self._losses_before_rounds.append(train_loss)
        if self._validation is None:
            return {"train_loss": train_loss}
        validation_loss = self._validate(self._validation)
        self.should_stop = self._validation.early_stopping.update(validation_loss)
        return {"train_loss": train_loss, "validation_loss": validation_loss}

    def history(self) -> BoostingHistory:
        """The past and the new rounds together. Early stopping drops none of the past ones."""
        past = self._past
        n_new = len(self._losses_before_rounds)
        if n_new == 0:
            return past
        training = self._booster.training
        losses_after_rounds = [*self._losses_before_rounds[1:], training.mean_loss()]

        n_kept = n_new
        shift = 0.0
        validation_losses = np.empty(0)
        if self._validation is not None:
            early_stopping = self._validation.early_stopping
            earlier = past.validation_losses
            if len(earlier) == 0:
                earlier = np.full(past.n_rounds, np.nan)
            validation_losses = np.append(earlier, early_stopping.losses[-n_new:])
            n_kept = early_stopping.n_rounds_to_keep
            shift = self._shifts[n_kept - 1]
            if past.n_rounds:
                n_kept -= 1  # Its first loss was that of the past rounds.

        batches = self._booster.all_trees()
        trees = Trees.join(batches if past.trees is None else [past.trees, *batches])
        n_rounds = past.n_rounds + n_kept
        if n_kept < n_new:
            trees = trees.first(n_rounds * training.loss.n_outputs)
        train_losses = np.append(past.train_losses, losses_after_rounds)
        return BoostingHistory(past.seed, n_rounds, trees, train_losses, validation_losses, shift)

    def _validate(self, validation: BoostingValidation) -> float:
        """Add the round's trees to the validation rows' scores, and return their mean loss."""
        trees = self._booster.collect_new_trees()
        steps = np.zeros((validation.table.n_rows, len(trees)))
        outputs = np.arange(len(trees), dtype=np.int32)
        add_values(trees, validation.table.numbers, steps, np.ones(len(trees)), outputs, 1)
        validation.predictions.add(steps.T)
        return self._validation_loss(validation)

    def _validation_loss(self, validation: BoostingValidation) -> float:
        """The mean loss at the current scores. The shift at which it is measured is recorded."""
        if validation.shifts_intercept:
            shift, loss = best_shift(validation.predictions)
        else:
            shift, loss = 0.0, validation.predictions.mean_loss()
        self._shifts.append(shift)
        return loss
