"""What a search aims at: the metric that judges a committee, and the loss that its members fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from committee.auto.scorers import Scorer, ScorerMetric, without_scorer_warnings
from committee.core.metrics import METRICS, pinball_losses, poisson_deviances
from committee.core.parameters import ParameterError, check_number
from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.blend import Blend, BlendClassifier, BlendRegressor
from committee.ensembles.stacking.value_losses import ValueLoss, make_value_loss

_DEFAULT_ALPHA = 0.9

_CLASS_METRICS = ("log_loss", "accuracy", "balanced_accuracy", "roc_auc", "average_precision")
_LOSS_OF_VALUE_METRIC = {
    "rmse": "squared_error",
    "mae": "absolute_error",
    "poisson": "poisson",
    "quantile": "quantile",
}
# These scorers rank predictions just as a loss does, so they give the same committee.
_LOSS_OF_SCORER = {
    "neg_log_loss": "log_loss",
    "d2_log_loss_score": "log_loss",
    "r2": "squared_error",
    "neg_mean_squared_error": "squared_error",
    "neg_root_mean_squared_error": "squared_error",
    "neg_mean_absolute_error": "absolute_error",
    "d2_absolute_error_score": "absolute_error",
    "neg_mean_poisson_deviance": "poisson",
}


@dataclass(frozen=True, eq=False)
class Objective:
    name: str  # It heads the leaderboard's first column.
    evaluate: Callable[[Dataset, Floats], float]
    loss: str  # It is named as in gradient boosting.
    # Whether the metric ranks predictions as the loss does. If not, a higher score is better.
    follows_loss: bool = True
    alpha: float = _DEFAULT_ALPHA  # This is the level of a quantile.
    tunes_threshold: bool = False  # Whether the blend's biases are chosen by the metric.
    min_value: float | None = None  # No lower value is predicted.

    @classmethod
    def of(cls, metric: str | Scorer, quantile: float | None, data: Dataset) -> Self:
        """The objective that a committee's parameters describe, checked against its table."""
        check_number("quantile", quantile, 0, 1, closed="neither", optional=True)
        if quantile is not None and metric != "quantile":
            raise ParameterError(f"quantile goes with metric='quantile', not with {metric!r}.")
        names = _CLASS_METRICS if data.task.is_classification else tuple(_LOSS_OF_VALUE_METRIC)
        if isinstance(metric, str) and metric in names:
            objective = cls._of_name(metric, quantile or _DEFAULT_ALPHA)
        else:
            with without_scorer_warnings():
                objective = cls._of_scorer(metric, _as_scorer(metric, names), data)
        if data.task.is_classification:
            return objective
        y = data.without_weightless_rows().target.values[:, 0]
        objective.value_loss.check_targets(y)
        if y.min() < 0:
            return objective
        if objective.loss == "poisson" and not objective.follows_loss and y.min() > 0:
            # Under the gamma deviance, say, one prediction near zero outweighs all the others.
            return replace(objective, min_value=float(y.min()))
        return replace(objective, min_value=objective.value_loss.min_prediction(y) or 0.0)

    @classmethod
    def _of_name(cls, name: str, alpha: float) -> Self:
        loss = _LOSS_OF_VALUE_METRIC.get(name, "log_loss")
        if name == "quantile":
            return cls(name, partial(_mean_pinball_loss, alpha=alpha), loss, alpha=alpha)
        if name == "poisson":
            return cls(name, _mean_poisson_deviance, loss)
        metric = METRICS[name]
        return cls(
            name,
            lambda data, outputs: metric.evaluate(data.target, outputs, data.weight),
            loss,
            follows_loss=not metric.greater_is_better,
        )

    @classmethod
    def _of_scorer(cls, given: str | Scorer, scorer: Scorer, data: Dataset) -> Self:
        # A name cannot say which class is positive, and stands for a scorer that looks for a 1.
        lacks_positive_label = data.task.n_classes == 2 and 1 not in data.task.classes.tolist()
        metric = ScorerMetric(scorer, reads_codes=isinstance(given, str) and lacks_positive_label)
        metric.check(data)
        name = given if isinstance(given, str) else "score"
        loss = _LOSS_OF_SCORER.get(name)
        if loss is not None:
            if (loss == "log_loss") != data.task.is_classification:
                raise ParameterError(f"metric={name!r} cannot score a {data.task.kind}.")
            return cls(name, metric, loss)
        if data.task.is_classification:
            reads_labels = metric.reads_only_labels(data)
            return cls(name, metric, "log_loss", follows_loss=False, tunes_threshold=reads_labels)
        loss, alpha = metric.nearest_loss(data)
        return cls(name, metric, loss, follows_loss=False, alpha=alpha or _DEFAULT_ALPHA)

    @cached_property
    def value_loss(self) -> ValueLoss:
        """The loss of a regression."""
        return make_value_loss(self.loss, self.alpha)

    @property
    def is_robust(self) -> bool:
        """Whether the loss is least at the median or another quantile."""
        return self.loss != "log_loss" and self.value_loss.is_robust

    def score(self, data: Dataset, outputs: Floats) -> float:
        """The metric of predictions for these rows."""
        if self.min_value is not None:
            outputs = np.maximum(outputs, self.min_value)
        return self.evaluate(data, outputs)

    def make_blend(self, n_members: int, corrects: bool) -> Blend:
        if self.loss == "log_loss":
            return BlendClassifier(("predict_proba",) * n_members, corrects=corrects)
        return BlendRegressor(
            ("predict",) * n_members,
            loss=self.loss,
            alpha=self.alpha,
            min_value=self.min_value,
            corrects=corrects,
        )


def _mean_pinball_loss(data: Dataset, outputs: Floats, alpha: float) -> float:
    return float(data.weight_shares @ pinball_losses(outputs - data.target.values, alpha)[:, 0])


def _mean_poisson_deviance(data: Dataset, outputs: Floats) -> float:
    return float(data.weight_shares @ poisson_deviances(data.target.values, outputs)[:, 0])


def _as_scorer(metric: object, own_names: tuple[str, ...]) -> Scorer:
    from sklearn import metrics  # It is slow to import, and most fits do without.

    if callable(metric):
        return metric
    if isinstance(metric, str) and metric in metrics.get_scorer_names():
        return metrics.get_scorer(metric)
    raise ParameterError(
        f"metric must be one of {list(own_names)}, a name from sklearn.metrics.get_scorer_names() "
        f"or a scorer, not {metric!r}."
    )
