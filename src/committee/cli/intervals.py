"""`predict --interval`: from the held-out errors that `committee fit` saved with the model."""

from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.conformal_prediction import classes_within, sure_first
from committee.cli.options import Interval
from committee.learners.external.estimators import member_output
from committee.pipeline import TrainedPipeline


class Intervals:
    """Further columns for the predictions: a value's interval, or the set of plausible labels."""

    def __init__(self, model: Any, level: float, asked: Interval) -> None:
        if not isinstance(model, TrainedPipeline) or model.held_out_errors is None:
            raise ValueError(
                "--interval needs the held-out errors that `committee fit` saves, and this model "
                "has none. Fit it with that, or use analysis.conformal in Python."
            )
        self._task = model.estimator.task_
        self._bounds = asked.lowest, asked.highest
        if self._task.is_classification and self._bounds != (None, None):
            raise ValueError(
                "--lowest and --highest bound a value, but this model predicts labels."
            )
        self._errors, self._level = model.held_out_errors, level
        self._limit, self._model = self._errors.limit(level), model
        self.coverage = self._errors.coverage(level)

    def note(self) -> str:
        kind = "intervals" if self._task.is_regression else "sets"
        rows = f"{len(self._errors.errors):,} held-out rows"
        if np.isnan(self.coverage):
            return f"The {rows} are too few to measure the coverage of these {kind}"
        return f"These {100 * self._level:g}% {kind} covered {self.coverage:.1%} of {rows}"

    def columns(self, X: pd.DataFrame, predicted: Any) -> dict[str, Any]:
        """`predicted` is what the model gave for X: values, or probabilities if it has any."""
        if self._task.is_regression:
            lower, upper = self._errors.intervals(predicted, self._limit, *self._bounds).T
            return {"lower": lower, "upper": upper}
        # The errors are those of probabilities before any calibration, or of votes.
        if self._model.calibration is not None or predicted.ndim == 1:
            predicted = member_output(self._model.estimator, X, self._task)
        chosen = classes_within(sure_first(predicted), self._limit)
        distinct, places = np.unique(chosen, axis=0, return_inverse=True)
        labels = self._model.file_schema.labels_of(self._task)
        texts = np.array(["|".join(map(str, labels[each])) for each in distinct], object)
        return {"prediction_set": texts[places.ravel()]}
