"""The rounds of one gradient boosting fit."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.bins import bin_table
from committee.engine.grow.leafwise.booster import Booster
from committee.engine.grow.leafwise.records import LeafwiseParameters
from committee.engine.predict.predictor import add_values
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import Trees
from committee.ensembles.boosting.early_stopping import EarlyStopping
from committee.ensembles.boosting.leaf_values import make_monotone
from committee.ensembles.boosting.losses import RawPredictions


class Growth(NamedTuple):
    """How to grow the trees."""

    rules: LeafwiseParameters
    max_bins: int | None
    monotone: NDArray[np.int8]
    n_threads: int


class History(NamedTuple):
    """The rounds kept so far, and the mean losses after each round that was run."""

    seed: int
    n_rounds: int = 0
    trees: Trees | None = None
    train_losses: Floats = np.empty(0)
    validation_losses: Floats = np.empty(0)


class BoostingLoop:
    """Fit a tree to each output's gradient and step along it, in rounds that follow `past`."""

    def __init__(
        self,
        training: RawPredictions,
        validation: RawPredictions | None,
        growth: Growth,
        patience: EarlyStopping,
        past: History,
    ) -> None:
        table, weight = training.rows.table, training.rows.weight
        rules, max_bins, monotone, n_threads = growth
        bins = bin_table(
            table.numbers,
            table.schema.n_levels,
            n_threads,
            weight,
            max_bins,
            True,
            rules.min_level_rows,
        )
        self._booster = Booster(bins, training.objective, rules, monotone, n_threads)
        self._training, self._validation, self._growth = training, validation, growth
        self._patience, self._past = patience, past
        self._losses_before: list[float] = []
        self.loss, self.is_stale = training.loss, False
        if validation and past.n_rounds:  # Earlier losses may have been those of other rows.
            patience.runs_out(validation.mean_loss())

    def running(self) -> AbstractContextManager[None]:
        """Keep the threads at hand for `advance`."""
        return self._booster.running()

    def advance(self) -> dict[str, float]:
        """Run a round. Its training loss is the one before it, which comes at no cost."""
        figures = {"train_loss": self._grow()}
        self._losses_before.append(figures["train_loss"])
        if self._validation:
            figures["validation_loss"] = self._validate(self._validation)
            self.is_stale = self._patience.runs_out(figures["validation_loss"])
        return figures

    def history(self) -> History:
        """The past and the new rounds together. Early stopping drops none of the past ones."""
        past, n_new = self._past, len(self._losses_before)
        if not n_new:
            return past
        after = [*self._losses_before[1:], self._training.mean_loss()]
        validation_losses, n_kept = np.empty(0), n_new
        if self._validation:
            earlier = past.validation_losses
            earlier = earlier if len(earlier) else np.full(past.n_rounds, np.nan)
            validation_losses = np.append(earlier, self._patience.losses[-n_new:])
            n_kept = self._patience.n_rounds_to_keep - (past.n_rounds > 0)
        groups = self._booster.all_trees()
        trees = Trees.join(groups if past.trees is None else [past.trees, *groups])
        n_rounds = past.n_rounds + n_kept
        trees = trees.first(n_rounds * self.loss.n_outputs) if n_kept < n_new else trees
        return History(
            past.seed, n_rounds, trees, np.append(past.train_losses, after), validation_losses
        )

    def _grow(self) -> float:
        users_loss = self._training.prepare_round()
        number = self._past.n_rounds + len(self._losses_before)
        trees = self._booster.grow_round(self._past.seed << 32 | number)
        if users_loss is not None:
            return users_loss
        total = sum(self._booster.harvest.losses[trees].tolist())
        if not total < np.inf:
            raise ValueError(
                "The training loss overflowed. Lower learning_rate, or scale y or the weights down."
            )
        if self.loss.refits_leaves:
            self._refit(trees.start)
        return total / self._training.total_weight

    def _refit(self, tree: int) -> None:
        """Give the leaves their values, and add those to the scores."""
        harvest, (rules, _, monotone, _) = self._booster.harvest, self._growth
        leaves = harvest.row_leaves.astype(np.intp)
        if rules.subsample < 1:
            sampled, leaves = np.flatnonzero(leaves >= 0), np.maximum(leaves, ~leaves)
            steps = self._training.leaf_steps(leaves, sampled)
        else:
            steps = self._training.leaf_steps(leaves, slice(None))
        if len(monotone):
            make_monotone(harvest.splits[tree, : len(steps) - 1], monotone, steps)
        steps *= rules.learning_rate
        harvest.values[tree, : len(steps)] = steps
        self._training.raw[0] += steps.take(leaves)

    def _validate(self, validation: RawPredictions) -> float:
        trees, table = self._booster.new_trees(), validation.rows.table
        steps, columns = np.zeros((table.n_rows, len(trees))), np.arange(len(trees), dtype=np.int32)
        add_values(trees, table.numbers, steps, np.ones(len(trees)), columns, 1)
        validation.raw += steps.T
        return validation.mean_loss()
