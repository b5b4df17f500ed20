"""`predict --interval`: conformal prediction from the held-out errors that a model carries."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from committee.analysis.conformal_prediction import classes_within, with_likeliest_certain
from committee.core.view import EnsembleView
from committee.engine.runtime.arrays import Floats
from committee.learners.external.estimators import member_output
from committee.pipeline import TrainedPipeline


class Intervals:
    """Further columns for the predictions: a value's interval, or the set of plausible labels."""

    def __init__(
        self, model: BaseEstimator, level: float, lowest: float | None, highest: float | None
    ) -> None:
        if not isinstance(model, TrainedPipeline) or model.held_out_errors is None:
            raise ValueError(
                "--interval needs the held-out errors that `committee fit` saves, and this model "
                "has none. Fit it with that, or use analysis.conformal in Python."
            )
        self._view = EnsembleView.of(model)
        if self._view.task.is_classification and (lowest is not None or highest is not None):
            raise ValueError(
                "--lowest and --highest bound a value, but this model predicts labels."
            )
        self._lowest, self._highest = lowest, highest
        self._errors = model.held_out_errors
        self._level = level
        self._limit = self._errors.limit(level)
        self.coverage = self._errors.coverage(level)

    def note(self) -> str:
        kind = "intervals" if self._view.task.is_regression else "sets"
        rows = f"{len(self._errors.errors):,} held-out rows"
        if np.isnan(self.coverage):
            return f"The {rows} are too few to measure the coverage of these {kind}"
        return f"These {100 * self._level:g}% {kind} covered {self.coverage:.1%} of {rows}"

    def columns(self, X: pd.DataFrame, predicted: Floats) -> dict[str, NDArray[np.generic]]:
        """`predicted` is what the model gave for X: probabilities if it has any, else `predict`."""
        view = self._view
        if view.task.is_regression:
            bounds = self._errors.intervals(predicted, self._limit, self._lowest, self._highest)
            return {"lower": bounds[:, 0], "upper": bounds[:, 1]}
        # The errors are those of probabilities before any calibration, or of votes.
        if view.is_calibrated or not view.has_probabilities:
            predicted = member_output(view.model, X, view.task)
        is_in_set = classes_within(with_likeliest_certain(predicted), self._limit)
        distinct_sets, set_of_row = np.unique(is_in_set, axis=0, return_inverse=True)
        texts = ["|".join(map(str, view.labels[mask])) for mask in distinct_sets]
        return {"prediction_set": np.array(texts, object)[set_of_row.ravel()]}
