"""`predict --interval`: from the held-out errors that `committee fit` saved with the model."""

from typing import Any

import numpy as np
import pandas as pd

from committee.analysis.calibration import Calibrated
from committee.analysis.conformal_prediction import classes_within, sure_first
from committee.cli.options import Interval
from committee.core.metrics import predictions
from committee.io.file_schema import FileSchema


class Intervals:
    """Further columns for the predictions: a value's interval, or the set of plausible labels."""

    def __init__(self, model: Any, level: float, asked: Interval) -> None:
        if not hasattr(model, "held_out_errors_"):
            raise ValueError(
                "--interval needs the held-out errors that `committee fit` saves, and this model "
                "has none. Fit it with that, or use analysis.conformal in Python."
            )
        self._classes = getattr(model, "classes_", None)
        self._bounds = asked.lowest, asked.highest
        if self._classes is not None and self._bounds != (None, None):
            raise ValueError(
                "--lowest and --highest bound a value, but this model predicts labels."
            )
        self._errors, self._level = model.held_out_errors_, level
        self._limit, self._model = self._errors.limit(level), model
        self.coverage = self._errors.coverage(level)

    def note(self) -> str:
        kind = "intervals" if self._classes is None else "sets"
        rows = f"{len(self._errors.errors):,} held-out rows"
        if np.isnan(self.coverage):
            return f"The {rows} are too few to measure the coverage of these {kind}"
        return f"These {100 * self._level:g}% {kind} covered {self.coverage:.1%} of {rows}"

    def columns(self, X: pd.DataFrame, predicted: Any) -> dict[str, Any]:
        """`predicted` is what the model gave for X: values, or probabilities if it has any."""
        if self._classes is None:
            lower, upper = self._errors.intervals(predicted, self._limit, *self._bounds).T
            return {"lower": lower, "upper": upper}
        if isinstance(self._model, Calibrated):  # the errors are those of the model inside
            predicted = self._model.estimator.predict_proba(X)
        elif predicted.ndim == 1:
            predicted = predictions(self._model, X, self._classes)
        chosen = classes_within(sure_first(predicted), self._limit)
        distinct, places = np.unique(chosen, axis=0, return_inverse=True)
        labels = FileSchema.of(self._model).labels_of(self._model)
        texts = np.array(["|".join(map(str, labels[each])) for each in distinct], object)
        return {"prediction_set": texts[places.ravel()]}
