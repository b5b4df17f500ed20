"""What refitting any estimator to bootstrap samples tells: its error, its bias and its variance."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator, is_classifier

from committee.analysis.diagnostics.bootstrap_fits import BootstrapFits
from committee.core.metrics import LOSSES, choose_loss, error_rate, true_class_probability
from committee.core.parameters import check_choice, check_number
from committee.data.targets import Target
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats

# These are the expected shares of the rows that a bootstrap sample holds and leaves out.
_IN_BAG = 0.632
_OUT_OF_BAG = 0.368


@dataclass(frozen=True, eq=False)
class BootstrapError:
    """Estimates of the loss on new rows.

    Attributes
    ----------
    loss : the name of the loss
    e632_plus : the estimate to quote
    interval : lower and upper bounds around it
    e632 : too low for a model that memorises its rows
    out_of_bag : a little high, as each sample holds only 63.2% of the rows
    apparent : the loss on the training rows themselves
    no_information : the loss if the target were independent of the columns
    rounds : each round's loss on the rows that it left out
    """

    loss: str
    e632_plus: float
    interval: tuple[float, float]
    e632: float
    out_of_bag: float
    apparent: float
    no_information: float
    rounds: Floats = field(repr=False)


class BiasVariance(NamedTuple):
    """An expected loss and its parts. The noise in the target counts as bias."""

    error: float
    bias: float
    variance: float


def bootstrap_error(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    n_rounds: int = 100,
    *,
    loss: str | None = None,
    level: float = 0.95,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = 0,
) -> BootstrapError:
    """Efron and Tibshirani's estimates of any estimator's loss on new rows.

    Parameters
    ----------
    estimator : classifier or regressor
        Its clones are fitted `n_rounds` times, and once more to all rows.
    X, y : the whole table and its targets
    n_rounds : int, default=100
    loss : {"error", "log_loss", "rmse", "mae"}, optional
        By default "error" or "rmse".
    level : float, default=0.95
        The interval's. Its width comes from the spread between rounds.
    groups : array of shape (n_rows,), optional
        Rows that are drawn together.
    n_jobs : int, optional
    random_state : int or None, default=0
        Seeds the samples, and the estimator if its own `random_state` is None.

    Examples
    --------
    >>> from committee import DecisionTreeClassifier
    >>> X, coin = np.arange(2000)[:, None], np.random.default_rng(0).integers(2, size=2000)
    >>> found = bootstrap_error(DecisionTreeClassifier(), X, coin, 30)
    >>> found.apparent, round(found.e632, 1), round(found.e632_plus, 1)
    (0.0, 0.3, 0.5)
    """
    check_number("level", level, 0, 1, closed="neither")
    fits = BootstrapFits.of(
        estimator, X, y, n_rounds=n_rounds, groups=groups, random_state=random_state
    )
    target = fits.target
    loss = choose_loss(loss, target.task)
    loss_function = LOSSES[loss]
    is_error_rate = loss == "error"
    loss_sums = np.zeros(len(target.values))
    counts = np.zeros(len(target.values))
    round_losses = []
    for rows, predicted in fits.out_of_bag(votes=is_error_rate, n_jobs=n_jobs):
        losses = loss_function.of_rows(target.take(rows), predicted)
        loss_sums[rows] += losses
        counts[rows] += 1
        round_losses.append(loss_function.of_mean(losses.mean()))
    if len(round_losses) < 2:
        raise ValueError("Too few rounds left a row out. Give more rows, groups or n_rounds.")

    # The estimates are combined as means over rows, and `of_mean` takes any root only afterwards.
    predicted = fits.training_predictions(votes=is_error_rate, n_jobs=n_jobs)
    apparent = float(loss_function.of_rows(target, predicted).mean())
    no_information = _no_information(target, predicted, loss)
    out_of_bag = float(np.mean(loss_sums[counts > 0] / counts[counts > 0]))
    e632 = _OUT_OF_BAG * apparent + _IN_BAG * out_of_bag
    optimism = min(out_of_bag, no_information) - apparent
    overfitting = optimism / (no_information - apparent) if optimism > 0 else 0.0
    correction = optimism * _OUT_OF_BAG * _IN_BAG * overfitting / (1 - _OUT_OF_BAG * overfitting)
    e632_plus = loss_function.of_mean(e632 + correction)
    half_width = float(ndtri((1 + level) / 2) * np.std(round_losses, ddof=1))
    max_loss = 1.0 if is_error_rate else np.inf
    return BootstrapError(
        loss=loss,
        e632_plus=e632_plus,
        interval=(max(0.0, e632_plus - half_width), min(max_loss, e632_plus + half_width)),
        e632=loss_function.of_mean(e632),
        out_of_bag=loss_function.of_mean(out_of_bag),
        apparent=loss_function.of_mean(apparent),
        no_information=loss_function.of_mean(no_information),
        rounds=np.array(round_losses),
    )


def _no_information(target: Target, predicted: Floats, loss: str) -> float:
    """The mean loss of every prediction against every row's target, without forming the pairs."""
    n_rows = len(predicted)
    if target.task.is_classification:
        shares = np.bincount(target.values) / n_rows
        constants = (replace(target, values=np.full(n_rows, code)) for code in range(len(shares)))
        return float(shares @ [LOSSES[loss].of_rows(each, predicted).mean() for each in constants])
    if loss == "rmse":
        offset = target.values.mean(axis=0) - predicted.mean(axis=0)
        return np.mean(offset**2 + target.values.var(axis=0) + predicted.var(axis=0))
    # Of all pairs, those that remain hold one target and one prediction.
    all_pairs = _sum_of_distances(np.vstack([target.values, predicted]))
    mixed_pairs = all_pairs - _sum_of_distances(target.values) - _sum_of_distances(predicted)
    return np.mean(mixed_pairs) / n_rows**2


def _sum_of_distances(values: Floats) -> Floats:
    """For each column, the sum of the distances between all pairs of its values."""
    n_below = np.arange(1.0, len(values))
    return (n_below * n_below[::-1]) @ np.diff(np.sort(values, axis=0), axis=0)


def bias_variance(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    n_rounds: int = 50,
    *,
    train_size: float | None = None,
    method: str = "kohavi-wolpert",
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = 0,
) -> BiasVariance:
    """Split an estimator's error, or its mean squared error, into bias and variance.

    Each round fits a clone to a bootstrap sample, and predicts the rows that the sample lacks.

    Parameters
    ----------
    estimator : classifier or regressor
    X, y : the whole table and its targets
    n_rounds : int, default=50
    train_size : int or float, optional
        The rows in a sample, as a count or a fraction; by default as many as X has. Small samples
        from a large table overlap least, and so show the most of the variance.
    method : {"kohavi-wolpert", "domingos"}, default="kohavi-wolpert"
        For a classifier. By the first, as for squared error, bias and variance add up to the error.
        By the second, bias is the error of the commonest prediction and variance is how often
        another is made.
    groups, n_jobs, random_state : as in `bootstrap_error`
    """
    methods = ["kohavi-wolpert", "domingos"] if is_classifier(estimator) else ["kohavi-wolpert"]
    check_choice("method", method, methods)
    check_number("train_size", train_size, 0, closed="neither", optional=True)
    fits = BootstrapFits.of(
        estimator,
        X,
        y,
        n_rounds=n_rounds,
        groups=groups,
        random_state=random_state,
        train_size=train_size,
    )
    target = fits.target
    n_rows = len(target.values)
    # These add up each row's residuals or, for a classifier, its one-hot votes.
    sums = np.zeros((n_rows, target.n_outputs))
    sums_of_squares = np.zeros((n_rows, target.n_outputs))
    counts = np.zeros(n_rows)
    for rows, predicted in fits.out_of_bag(votes=True, n_jobs=n_jobs):
        outcome = predicted - target.values[rows] if target.task.is_regression else predicted
        sums[rows] += outcome
        sums_of_squares[rows] += outcome**2
        counts[rows] += 1
    is_used = counts > 1
    if not is_used.any():
        raise ValueError("No row was left out twice. Give more rows, groups or n_rounds.")
    target = target.take(is_used)
    count = counts[is_used, None]
    means = sums[is_used] / count
    mean_squares = sums_of_squares[is_used] / count
    # Without Bessel's correction, the variance that few rounds miss would count as bias.
    variances = (mean_squares - means**2) * count / (count - 1)
    if target.task.is_regression:
        error = mean_squares.mean().item()
        variance = variances.mean().item()
    else:
        error = 1 - true_class_probability(target, means).mean().item()
        variance = variances.sum(axis=1).mean().item() / 2
    if method == "domingos":
        variance = 1 - means.max(axis=1).mean().item()
        return BiasVariance(error, bias=error_rate(target, means), variance=variance)
    return BiasVariance(error, bias=error - variance, variance=variance)
