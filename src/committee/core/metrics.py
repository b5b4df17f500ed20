"""Every metric of predictions that the library reports or optimises.

Predictions are probabilities as rows by classes, or values as rows by targets. A class code of -1
stands for a label that the model does not know, which it gives no probability.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from committee.core.parameters import check_choice
from committee.data.targets import Target
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats, Indices

# Without a floor, one row that a tree is sure and wrong about would decide the log loss.
MIN_PROBABILITY = 1e-6
# Shares that agree to so many decimals are tied, however their sums were rounded.
TIE_DECIMALS = 14


def predicted_classes(probabilities: Floats) -> Indices:
    """The code of each row's likeliest class. The first class wins a tie."""
    return probabilities.round(TIE_DECIMALS).argmax(axis=1)


def true_class_probability(target: Target, probabilities: Floats) -> Floats:
    own = probabilities[np.arange(len(probabilities)), target.values]
    return np.where(target.values >= 0, own, 0.0)


@dataclass(frozen=True)
class PointwiseLoss:
    """A loss that is a function of the mean over rows, so that it can be averaged in parts."""

    of_rows: Callable[[Target, Floats], Floats]
    of_mean: Callable[[float], float] = float

    def __call__(self, target: Target, predicted: Floats, weight: Floats | None = None) -> float:
        """NaN where there is no prediction, because no member has any weight."""
        if np.isnan(predicted[0, 0]):
            return np.nan
        return self.of_mean(float(np.average(self.of_rows(target, predicted), weights=weight)))


def _is_wrong(target: Target, probabilities: Floats) -> Floats:
    return (predicted_classes(probabilities) != target.values).astype(np.float64)


def _negative_log_likelihood(target: Target, probabilities: Floats) -> Floats:
    return -np.log(np.maximum(true_class_probability(target, probabilities), MIN_PROBABILITY))


def _squared_error(target: Target, predicted: Floats) -> Floats:
    return np.square(predicted - target.values).mean(axis=1)


def _absolute_error(target: Target, predicted: Floats) -> Floats:
    return np.abs(predicted - target.values).mean(axis=1)


def pinball_losses(errors: Floats, alpha: float) -> Floats:
    """The loss that the quantile `alpha` minimises, of predictions minus targets."""
    return np.maximum(-alpha * errors, (1 - alpha) * errors)


def poisson_deviances(y: Floats, predicted: Floats) -> Floats:
    """The deviance of each prediction, which must be positive."""
    return 2 * (xlogy(y, y / predicted) - y + predicted)


error_rate = PointwiseLoss(_is_wrong)
log_loss = PointwiseLoss(_negative_log_likelihood)
rmse = PointwiseLoss(_squared_error, lambda mean: float(np.sqrt(mean)))
mae = PointwiseLoss(_absolute_error)
LOSSES = {"error": error_rate, "log_loss": log_loss, "rmse": rmse, "mae": mae}


def accuracy(target: Target, probabilities: Floats, weight: Floats | None = None) -> float:
    return float(np.average(predicted_classes(probabilities) == target.values, weights=weight))


def balanced_accuracy(target: Target, probabilities: Floats, weight: Floats | None = None) -> float:
    """The mean recall of the classes that occur."""
    matrix = confusion_matrix(target, probabilities, weight)
    return float(np.nanmean(class_scores(matrix)["recall"]))


def roc_auc(target: Target, probabilities: Floats, weight: Floats | None = None) -> float:
    """The AUC of each class that occurs against the rest, averaged; NaN if only one occurs."""
    from sklearn.metrics import roc_auc_score  # It is slow to import, and most fits do without.

    return _one_against_rest(roc_auc_score, target, probabilities, weight)


def average_precision(target: Target, probabilities: Floats, weight: Floats | None = None) -> float:
    """That of the second of two classes, or the mean over more; NaN if only one class occurs."""
    from sklearn.metrics import average_precision_score

    return _one_against_rest(average_precision_score, target, probabilities, weight)


def _one_against_rest(
    score: Callable[..., float], target: Target, probabilities: Floats, weight: Floats | None
) -> float:
    present = np.unique(target.values if weight is None else target.values[weight > 0])
    if len(present) < 2:
        return np.nan
    if probabilities.shape[1] == 2:
        present = present[1:]
    by_class = [
        score(target.values == code, probabilities[:, code], sample_weight=weight)
        for code in present
    ]
    return float(np.mean(by_class))


def r2(target: Target, predicted: Floats, weight: Floats | None = None) -> float:
    """NaN for a constant target."""
    mean = np.average(target.values, axis=0, weights=weight)
    variance = np.average(_squared_error(target, mean), weights=weight)
    if not (np.ptp(target.values) and variance):
        return np.nan
    return float(1 - np.average(_squared_error(target, predicted), weights=weight) / variance)


class Metric(NamedTuple):
    evaluate: Callable[[Target, Floats, Floats | None], float]
    greater_is_better: bool


METRICS = {
    **{name: Metric(loss, greater_is_better=False) for name, loss in LOSSES.items()},
    "accuracy": Metric(accuracy, greater_is_better=True),
    "balanced_accuracy": Metric(balanced_accuracy, greater_is_better=True),
    "roc_auc": Metric(roc_auc, greater_is_better=True),
    "average_precision": Metric(average_precision, greater_is_better=True),
}


def loss_names(task: Task) -> tuple[str, str]:
    """The keys in `LOSSES` that suit the task. The first needs no probabilities."""
    return ("error", "log_loss") if task.is_classification else ("rmse", "mae")


def choose_loss(name: str | None, task: Task, has_probabilities: bool = False) -> str:
    """The name that the user gave, checked, or else the usual one."""
    if name is None:
        return "log_loss" if has_probabilities else loss_names(task)[0]
    check_choice("loss", name, loss_names(task))
    return name


def usual_scores(
    target: Target, predicted: Floats, weight: Floats | None = None
) -> dict[str, float]:
    """The scores to show, by name. The first is the loss that ranks models.

    Of several regression targets, each score is the mean over the targets.

    >>> usual_scores(Target.of_numbers([1.0, 3.0]), np.array([[2.0], [2.0]]))
    {'rmse': 1.0, 'mae': 1.0, 'r2': 0.0}
    """
    if target.task.is_classification:
        scores = {
            "log_loss": log_loss(target, predicted, weight),
            "accuracy": accuracy(target, predicted, weight),
        }
        if target.n_outputs == 2 and target.values.min() >= 0:
            scores["auc"] = roc_auc(target, predicted, weight)
        return scores
    by_target = [
        [metric(Target(values[:, None]), own[:, None], weight) for metric in (rmse, mae, r2)]
        for values, own in zip(target.values.T, predicted.T, strict=True)
    ]
    means = np.ma.masked_where(np.isnan(by_target), by_target).mean(axis=0).filled(np.nan)
    return dict(zip(("rmse", "mae", "r2"), means.tolist(), strict=True))


def confusion_matrix(
    target: Target, probabilities: Floats, weight: Floats | None = None
) -> NDArray[np.number]:
    """Rows, or their weight, by true class (down) and predicted class (across).

    If there are labels that the model does not know, they count as one further class.
    """
    size = probabilities.shape[1] + int(target.values.min() < 0)
    pairs = target.values.astype(np.intp) % size * size + predicted_classes(probabilities)
    return np.bincount(pairs, weight, size * size).reshape(size, size)


def class_scores(matrix: NDArray[np.number]) -> dict[str, Floats]:
    """Each class's scores from a confusion matrix; NaN where it was never true or predicted."""
    hits = np.diag(matrix)
    n_true = matrix.sum(axis=1)
    n_predicted = matrix.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "precision": hits / n_predicted,
            "recall": hits / n_true,
            "f1": 2 * hits / (n_true + n_predicted),
        }
