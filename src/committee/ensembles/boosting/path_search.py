"""Find how far to boost, by a few quick rounds that are judged on held-out rows.

The search takes long steps, and the fit that follows covers the same path in many short ones.
`schedule` explains the path length.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from committee.data.dataset import Dataset
from committee.data.table import is_small
from committee.engine.grow.leafwise.losses import CustomLoss, Loss
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.predict.predictor import add_values
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.threads import map_in_order, stop_if_cancelled
from committee.engine.tree.trees import Trees
from committee.ensembles.boosting.held_out_loss import HeldOutLoss
from committee.ensembles.boosting.parameters import (
    FIXED_RATE,
    GradientBoostingParameters,
    or_default,
)
from committee.ensembles.boosting.search_splits import SearchSplit
from committee.ensembles.boosting.trainer import BoostingTrainer

_SEARCH_RATE = 0.25
# The loss is measured after these rounds. The search may stop at the end of each tuple.
_CHECKPOINTS = ((1, 2, 3, 4, 6, 8, 12, 16, 20), (26, 32), (40, 48), (56, 64))
# A search that may not be extrapolated goes on to these. Its rows are few, or its loss is unsteady.
_FURTHER_CHECKPOINTS = ((80, 96), (112, 128), (144, 160))
_MIN_ROWS_TO_EXTRAPOLATE = 400
_PATIENCE = 1.6  # The search stops once it has run so many times the best number of rounds.


class PathLosses(NamedTuple):
    """The held-out loss at some path lengths, of which the first is 0."""

    lengths: Floats
    losses: Floats
    shifts: Floats  # What was added to the intercept to measure each loss. See `rare_class`.
    best: int  # The position of the shortest path whose loss is within `tol` of the lowest.
    learning_rate: float
    n_training_rows: float  # In the mean split.
    n_validation_rows: int  # In all splits together.
    z_score: float  # By how many standard errors the lowest loss beats the first.


def accepts_subsets(loss: Loss, split: SearchSplit, initial_score: Floats) -> bool:
    """Whether the loss takes these rows. A user's may rely on an array as long as the whole y."""
    if isinstance(loss, CustomLoss):
        try:
            for data in (split.training, split.validation):
                _raw_predictions([data], loss, initial_score).mean_loss()
        except (ValueError, LookupError, AssertionError):
            return False
    return True


def search_path(
    model: GradientBoostingParameters,
    splits: Sequence[SearchSplit],
    loss: Loss,
    initial_score: Floats,
    seed: int,
    n_threads: int,
) -> PathLosses:
    """Boost on all splits in step, until the loss of all their held-out rows stops falling."""
    rate = _search_rate(model, loss)
    n_validation_rows = sum(split.validation.n_rows for split in splits)
    stages: tuple[tuple[int, ...], ...] = _CHECKPOINTS
    is_unsteady = isinstance(loss, CustomLoss) or loss.inverse_link == "exp"
    if is_unsteady or n_validation_rows < _MIN_ROWS_TO_EXTRAPOLATE:
        stages += _FURTHER_CHECKPOINTS
    # One split gets all threads. Several get a thread each, unless they call a user's function.
    threads_per_split = n_threads if len(splits) == 1 else 1
    if is_small(splits[0].training.table) or isinstance(loss, CustomLoss) or len(splits) == 1:
        n_threads = 1

    def start(split: SearchSplit) -> _SplitRun:
        predictions = _raw_predictions([split.training], loss, initial_score)
        trainer = BoostingTrainer(
            model, split.training.table, predictions, rate, threads_per_split, split.row_share
        )
        return _SplitRun(trainer, split.validation, seed)

    runs = list(map_in_order(start, splits, n_threads))
    held_out = HeldOutLoss(
        _raw_predictions([split.validation for split in splits], loss, initial_score)
    )
    rounds = [0]
    with ExitStack() as stack:
        for run in runs:
            stack.enter_context(run.trainer.booster.running())
        for checkpoints in stages:
            steps = map_in_order(
                partial(_SplitRun.advance, checkpoints=checkpoints), runs, n_threads
            )
            for step in np.concatenate(list(steps)).transpose(1, 2, 0):
                held_out.add(step)
            rounds += checkpoints
            best = held_out.best_position(model.tol)
            is_falling = held_out.losses[-1] < held_out.losses[-2]
            if rounds[-1] >= _PATIENCE * rounds[best] and not is_falling:
                break
    return PathLosses(
        lengths=rate * np.array(rounds),
        losses=np.array(held_out.losses),
        shifts=np.array(held_out.shifts),
        best=best,
        learning_rate=rate,
        n_training_rows=float(np.mean([split.training.n_rows for split in splits])),
        n_validation_rows=n_validation_rows,
        z_score=held_out.z_score(),
    )


def _search_rate(model: GradientBoostingParameters, loss: Loss) -> float:
    if isinstance(loss, CustomLoss):
        # Its hessians may understate its curvature, and then longer steps would diverge.
        return float(or_default(model.learning_rate, FIXED_RATE))
    return max(float(or_default(model.learning_rate, _SEARCH_RATE)), _SEARCH_RATE)


def _raw_predictions(parts: Sequence[Dataset], loss: Loss, initial_score: Floats) -> RawPredictions:
    """The scores of these datasets' rows, one after the other, before the first round."""
    y = np.concatenate([part.target.values.ravel() for part in parts])
    weights = [part.weight for part in parts if part.weight is not None]
    return RawPredictions(loss, y, np.concatenate(weights) if weights else None, initial_score)


class _SplitRun:
    """The rounds on one split."""

    def __init__(self, trainer: BoostingTrainer, validation: Dataset, seed: int) -> None:
        self.trainer = trainer
        self._table = validation.table
        self._seed = seed
        self._n_rounds = 0

    def advance(self, checkpoints: tuple[int, ...]) -> Floats:
        """Grow up to the last checkpoint, and return how the held-out scores moved before each.

        The result has shape (n_rows, n_checkpoints, n_outputs).
        """
        booster = self.trainer.booster
        n_outputs = booster.training.loss.n_outputs
        new_rounds = range(self._n_rounds, checkpoints[-1])
        n_old_batches = len(booster.all_trees())
        for round_number in new_rounds:
            stop_if_cancelled()
            self.trainer.grow_round(self._seed, round_number)
        self._n_rounds = checkpoints[-1]
        trees = Trees.join(booster.all_trees()[n_old_batches:])
        next_checkpoints = np.searchsorted(checkpoints, new_rounds, side="right")
        columns = n_outputs * next_checkpoints[:, None] + np.arange(n_outputs)
        steps = np.zeros((self._table.n_rows, len(checkpoints) * n_outputs))
        first_columns = columns.ravel().astype(np.int32)
        add_values(trees, self._table.numbers, steps, np.ones(len(trees)), first_columns, 1)
        return steps.reshape(-1, len(checkpoints), n_outputs)
