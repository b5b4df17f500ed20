"""Apply a scikit-learn scorer to predictions that were made earlier, and find out what it rewards.

A scorer is a function of an estimator, X and y. Nothing else of it is public, so it is judged by
the scores that it gives to some simple predictions.
"""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning

from committee.core.metrics import predicted_classes
from committee.core.parameters import ParameterError
from committee.core.robust import weighted_quantile
from committee.data.dataset import Dataset
from committee.data.types import Container, Labels
from committee.engine.runtime.arrays import Floats

Scorer: TypeAlias = Callable[..., float]

_MAX_PROBED_ROWS = 1000
_TOLERANCE = 1e-6  # Scores that differ by a smaller share are equal but for rounding.
_QUANTILE_DECIMALS = 6


def without_scorer_warnings() -> AbstractContextManager[None]:
    """A search scores poor predictions on purpose, so an undefined precision, say, is no news."""
    return warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning)


class _StoredPredictions(BaseEstimator):
    """Stands in for a model that has already predicted the rows of X."""

    def __init__(self, X: Container, outputs: Floats) -> None:
        self.X = X
        self.outputs = outputs

    def _outputs_for(self, X: object) -> Floats:
        if X is not self.X:
            raise TypeError("The scorer must predict the X that it is given, and no other table.")
        return self.outputs.copy()


class _StoredValues(RegressorMixin, _StoredPredictions):
    def predict(self, X: object) -> Floats:
        return self._outputs_for(X)[:, 0]


class _StoredLabels(ClassifierMixin, _StoredPredictions):
    def __init__(self, X: Container, outputs: Floats, classes_: Labels) -> None:
        super().__init__(X, outputs)
        self.classes_ = classes_

    def predict(self, X: object) -> Labels:
        return self.classes_[predicted_classes(self._outputs_for(X))]


class _StoredProbabilities(_StoredLabels):
    def predict_proba(self, X: object) -> Floats:
        return self._outputs_for(X)

    def decision_function(self, X: object) -> Floats:
        scores = np.log(self._outputs_for(X).clip(np.finfo(float).tiny))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


@dataclass(frozen=True)
class ScorerMetric:
    """A scorer, as a function of some rows and their predictions. A higher score is better."""

    scorer: Scorer
    reads_codes: bool = False  # Whether the scorer is given each class's position for its label.

    def __call__(self, data: Dataset, outputs: Floats) -> float:
        """NaN where the score is not defined, as on a fold that lacks a class."""
        try:
            return self._score(data, outputs)
        except ValueError:
            return np.nan

    def check(self, data: Dataset) -> None:
        """Raise an error now, and not after the search, if the scorer cannot score this table."""
        sample = _probed_rows(data)
        outputs = _best_constant(sample)
        try:
            self._score(sample, outputs)
        except Exception as error:
            raise ParameterError(
                f"metric={self.scorer!r} cannot score this {data.task.kind}"
                f"{'' if data.weight is None else ' with sample_weight'}. A scorer takes "
                f"(estimator, X, y), as those of make_scorer do. It failed with: {error}"
            ) from error

    def reads_only_labels(self, data: Dataset) -> bool:
        """Whether it scores a classifier without asking for probabilities."""
        sample = _probed_rows(data)
        labels = _StoredLabels(sample.table.source, _best_constant(sample), self._classes(data))
        try:
            self._call(labels, sample)
        except AttributeError:
            return False
        return True

    def nearest_loss(self, data: Dataset) -> tuple[str, float | None]:
        """The name of the regression loss that is most like it, and the level of any quantile."""
        sample = _probed_rows(data)
        y = sample.target.values
        mean = _best_constant(sample)
        if y.min() >= 0 and y.any() and not np.isfinite(self(sample, np.zeros_like(y))):
            return "poisson", None
        alpha = self._quantile_level(sample)
        if alpha is not None and alpha != 0.5:
            return "quantile", alpha
        median = np.full_like(y, weighted_quantile(y[:, 0], sample.weight_shares, 0.5))
        of_mean = self(sample, mean)
        of_median = self(sample, median)
        is_tied = np.isclose(of_median, of_mean, rtol=_TOLERANCE, atol=_TOLERANCE**2)
        return "absolute_error" if of_median > of_mean and not is_tied else "squared_error", None

    def _quantile_level(self, data: Dataset) -> float | None:
        """The level of a score that falls in a straight line on each side of the targets."""
        y = data.target.values
        perfect = self(data, y)
        far_under, under, over, far_over = (
            perfect - self(data, y + steps * y.std()) for steps in (-2, -1, 1, 2)
        )
        is_linear = np.allclose([far_under, far_over], [2 * under, 2 * over], _TOLERANCE, atol=0)
        if not (is_linear and under > 0 and over > 0):
            return None
        return round(under / (under + over), _QUANTILE_DECIMALS)

    def _score(self, data: Dataset, outputs: Floats) -> float:
        X = data.table.source
        if data.task.is_regression:
            return self._call(_StoredValues(X, outputs), data)
        return self._call(_StoredProbabilities(X, outputs, self._classes(data)), data)

    def _classes(self, data: Dataset) -> Labels:
        return np.arange(data.task.n_classes) if self.reads_codes else data.task.classes

    def _call(self, model: _StoredPredictions, data: Dataset) -> float:
        weight = {} if data.weight is None else {"sample_weight": data.weight}
        y = data.target.values if self.reads_codes else data.target.as_y()
        return float(self.scorer(model, model.X, y, **weight))


def _probed_rows(data: Dataset) -> Dataset:
    """An even sample of the rows that have weight, with every class and the extreme values."""
    data = data.without_weightless_rows()
    y = data.target.values.ravel()
    even = np.arange(0, data.n_rows, 1 + data.n_rows // _MAX_PROBED_ROWS)
    first_of_class = np.unique(data.target.strata, return_index=True)[1]
    return data.take(np.unique([*even, *first_of_class, y.argmin(), y.argmax()]))


def _best_constant(data: Dataset) -> Floats:
    """The mean target, or the classes' shares, as a prediction for every row."""
    return np.tile(data.weight_shares @ data.target.as_outputs(), (data.n_rows, 1))
