"""What refitting any estimator to bootstrap samples tells: its error, its bias and its variance."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import is_classifier

from committee.core.metrics import LOSSES, choose_loss, error_rate, true_class_probability
from committee.core.parameters import check_choice, check_number, draw_seeds
from committee.data.containers import as_container, take
from committee.data.groups import group_codes
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats
from committee.ensembles.bagging.draws import Draws, Sampling, plan_draws
from committee.learners.external.estimators import (
    fit_keyword,
    fit_member,
    member_output,
    seeded_clone,
)
from committee.parallel.budget import count_threads, thread_budget
from committee.parallel.executor import Workload, run_tasks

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
    no_information : the loss if the columns said nothing of the target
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
    estimator: Any,
    X: Any,
    y: Any,
    n_rounds: int = 100,
    *,
    loss: str | None = None,
    level: float = 0.95,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BootstrapError:
    """Efron and Tibshirani's estimates of any estimator's loss on new rows.

    Parameters
    ----------
    estimator : classifier or regressor
        Its clones are fitted `n_rounds` times, and once more to all rows.
    X, y : the whole table and its answers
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
    refits = _Refits.of(estimator, X, y, groups, n_rounds, None, random_state)
    target = refits.target
    loss = choose_loss(loss, target.task)
    measure = LOSSES[loss]
    votes = loss == "error"
    n_rows = len(target.values)
    totals, counts, rounds = np.zeros(n_rows), np.zeros(n_rows), []
    for rows, predicted in refits.out_of_bag(votes, n_jobs):
        losses = measure.of_rows(target.take(rows), predicted)
        totals[rows] += losses
        counts[rows] += 1
        rounds.append(measure.of_mean(losses.mean()))
    if len(rounds) < 2:
        raise ValueError("Too few rounds left a row out. Give more rows, groups or n_rounds.")
    with thread_budget(count_threads(n_jobs)):
        whole = refits.fit(None, refits.draws.seeds[0])
        fitted = member_output(whole, refits.X, target.task, votes)
    apparent = float(measure.of_rows(target, fitted).mean())
    chance = _no_information(target, fitted, loss)
    out_of_bag = float(np.mean(totals[counts > 0] / counts[counts > 0]))
    e632 = _OUT_OF_BAG * apparent + _IN_BAG * out_of_bag
    gap = min(out_of_bag, chance) - apparent
    overfit = gap / (chance - apparent) if gap > 0 else 0.0
    best = measure.of_mean(
        e632 + gap * _OUT_OF_BAG * _IN_BAG * overfit / (1 - _OUT_OF_BAG * overfit)
    )
    reach = float(ndtri((1 + level) / 2) * np.std(rounds, ddof=1))
    interval = max(0.0, best - reach), min(1.0 if votes else np.inf, best + reach)
    e632, out_of_bag, apparent, chance = (
        measure.of_mean(each) for each in (e632, out_of_bag, apparent, chance)
    )
    return BootstrapError(
        loss, best, interval, e632, out_of_bag, apparent, chance, np.array(rounds)
    )


def _no_information(target: Target, predicted: Floats, loss: str) -> float:
    """The mean loss of every prediction against every row's answer, without forming the pairs."""
    if target.task.is_classification:
        shares = np.bincount(target.values) / len(predicted)
        as_if = (replace(target, values=np.full(len(predicted), k)) for k in range(len(shares)))
        return float(shares @ [LOSSES[loss].of_rows(each, predicted).mean() for each in as_if])
    if loss == "rmse":
        offset = target.values.mean(axis=0) - predicted.mean(axis=0)
        return np.mean(offset**2 + target.values.var(axis=0) + predicted.var(axis=0))
    across = _gaps(np.vstack([target.values, predicted])) - _gaps(target.values) - _gaps(predicted)
    return np.mean(across) / len(predicted) ** 2


def _gaps(values: Floats) -> Floats:
    """For each column, the sum of the distances between all pairs of its values."""
    n_below = np.arange(1.0, len(values))
    return (n_below * n_below[::-1]) @ np.diff(np.sort(values, axis=0), axis=0)


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    n_rounds: int = 50,
    *,
    train_size: float | None = None,
    method: str = "kohavi-wolpert",
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BiasVariance:
    """Split an estimator's error, or its mean squared error, into bias and variance.

    Each round fits a clone to a bootstrap sample, and predicts the rows that the sample lacks.

    Parameters
    ----------
    estimator : classifier or regressor
    X, y : the whole table and its answers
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
    refits = _Refits.of(estimator, X, y, groups, n_rounds, train_size, random_state)
    target = refits.target
    shape = len(target.values), target.n_outputs
    totals, squares, counts = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
    for rows, predicted in refits.out_of_bag(True, n_jobs):
        said = predicted - target.values[rows] if target.task.is_regression else predicted
        totals[rows] += said
        squares[rows] += said**2
        counts[rows] += 1
    if not (is_used := counts > 1).any():
        raise ValueError("No row was left out twice. Give more rows, groups or n_rounds.")
    target, count = target.take(is_used), counts[is_used, None]
    means, squares = totals[is_used] / count, squares[is_used] / count
    spread = (squares - means**2) * count / (count - 1)  # or few rounds would pass for bias
    if target.task.is_regression:
        error, variance = squares.mean().item(), spread.mean().item()
    else:
        error, variance = (
            1 - true_class_probability(target, means).mean().item(),
            spread.sum(1).mean().item() / 2,
        )
    if method == "domingos":
        return BiasVariance(error, error_rate(target, means), 1 - means.max(axis=1).mean().item())
    return BiasVariance(error, error - variance, variance)


@dataclass(frozen=True, eq=False)
class _Refits:
    """One estimator, one table, and the samples to fit it to."""

    estimator: Any
    X: Any
    target: Target
    draws: Draws

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, groups: Any, n_rounds: int, size: Any, seed: Any
    ) -> Self:
        check_number("n_rounds", n_rounds, 2, integer=True)
        X, classifies = as_container(X), is_classifier(estimator)
        target = Target.of_labels(y) if classifies else Target.of_numbers(y, several=True)
        if len(target.values) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows and y has {len(target.values)}.")
        codes, seeds = group_codes(groups, X.shape[0]), draw_seeds(seed, n_rounds)
        draws = plan_draws(Sampling(True, size), seeds, 1, target, None, codes)
        return cls(estimator, X, target, draws)

    def fit(self, rows: Any, seed: int) -> Any:
        model, extras = seeded_clone(self.estimator, seed, keep_seeds=True), {}
        if self.draws.groups is not None and (keyword := fit_keyword(model, "groups")):
            extras[keyword] = take(self.draws.groups, rows)
        return fit_member(model, take(self.X, rows), self.target.take(rows), **extras)

    def out_of_bag(self, votes: bool, n_jobs: int | None) -> Iterator[tuple[Any, Floats]]:
        """For each round that leaves rows out: those, and what its model says of them."""
        work = partial(self._round, votes)
        rounds = run_tasks(work, range(len(self.draws)), count_threads(n_jobs), Workload.FITS)
        return (each for each in rounds if each is not None)

    def _round(self, votes: bool, index: int) -> tuple[NDArray[np.intp], Floats] | None:
        left_out = np.flatnonzero(self.draws[index].counts == 0)
        if not len(left_out):
            return None
        model = self.fit(self.draws.rows(index), self.draws.seeds[index])
        return left_out, member_output(model, take(self.X, left_out), self.target.task, votes)
