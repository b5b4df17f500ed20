"""Find the calibration of AdaBoost's and LogitBoost's scores, at little cost.

Their scores are far too sure wherever the members can fit noise, and the training rows cannot show
it. So the calibration is learned on held-out rows, from a copy that is fitted to the other half.
Where the members are tiny beside the evidence, the training rows serve, with van Houwelingen and le
Cessie's heuristic shrinkage for the members' degrees of freedom, and nothing is fitted again.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from committee.core.rules.calibration import ScoreCalibration, class_scores_of
from committee.core.splitters import Fold, make_folds
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import Trees

# It fits a copy of the model to some rows, and returns None if they are too few for that.
FitCopy = Callable[[Dataset], EnsembleView | None]

_MAX_SCORES = 16_000  # Rows times classes. More add nothing to an estimate of two parameters.
_MIN_SAMPLED_ROWS = 1000
_ENOUGH_HELD_OUT_ROWS = 200  # With fewer in one half, the other half is held out in its turn.
_N_PARAMETERS = 2
# The greatest shrinkage that is left to the heuristic, whose own error is then of no consequence.
_MAX_HEURISTIC_SHRINKAGE = 0.2
_NEGLIGIBLE_DEVIANCE = 0.05  # A share of a constant guess's. Within it, too, the heuristic serves.
_MIN_SCALE = 1e-3  # Of standardised scores. It keeps their order where they predict nothing.
_MIN_CLASS_SHARE = 1e-12
_MAX_NEWTON_STEPS = 30
_NEWTON_TOLERANCE = 1e-3  # A step that promises less, in log likelihood, is the last.


class _Scored(NamedTuple):
    """Rows to calibrate on. Arrays of classes are classes by rows, which NumPy reduces faster."""

    scores: Floats  # They are in units of their spread on the rows that their model learned from.
    labels: Indices
    weight: Floats


class _Fit(NamedTuple):
    """softmax(scale * scores + (1 + shift) * log shares), and its gain over the shares alone."""

    scale: float
    shift: float
    chi_squared: float  # The likelihood ratio statistic, for the effective number of rows.
    n_rows: float

    def shrunk(self, degrees_of_freedom: float) -> "_Fit":
        """Without the part of the improvement that so many parameters would find in noise."""
        if self.scale <= 0 or self.chi_squared <= degrees_of_freedom:
            return self._replace(scale=0.0, shift=0.0)
        factor = 1 - degrees_of_freedom / self.chi_squared
        return self._replace(scale=factor * self.scale, shift=factor * self.shift)


def calibrate_scores(view: EnsembleView, data: Dataset, fit_copy: FitCopy) -> ScoreCalibration:
    """The calibration of a model that was fitted to `data`, and has none yet."""
    data = data.without_weightless_rows()
    shares = np.bincount(data.target.values, data.weight_shares, data.task.n_classes)
    log_shares = np.log(np.maximum(shares, _MIN_CLASS_SHARE))
    sample = _sample(data)
    scores = _scores(view, sample.table, data)
    spread = _spread(scores, sample)
    fit = _fit_in_sample(view, data, _scored(scores / spread, sample), log_shares)
    if fit is None:
        fit = _fit_held_out(data, fit_copy, log_shares)
    return ScoreCalibration(max(fit.scale, _MIN_SCALE) / spread, (1 + fit.shift) * log_shares)


def _fit_in_sample(
    view: EnsembleView, data: Dataset, sample: _Scored, log_shares: Floats
) -> _Fit | None:
    """None unless the members are our trees, and what they can find in noise matters little."""
    trees = view.members.as_trees()
    if trees is None:
        return None
    degrees_of_freedom = _degrees_of_freedom(trees, data.table)
    n_rows = _effective_rows(data.weight_shares)
    constant_deviance = -2 * n_rows * (np.exp(log_shares) @ log_shares)
    if degrees_of_freedom > _MAX_HEURISTIC_SHRINKAGE * constant_deviance:
        return None
    fit = _maximise_likelihood(sample, log_shares)
    fit = fit._replace(chi_squared=fit.chi_squared * n_rows / fit.n_rows)
    is_small_beside_gain = degrees_of_freedom <= _MAX_HEURISTIC_SHRINKAGE * fit.chi_squared
    is_small_beside_loss = degrees_of_freedom <= _NEGLIGIBLE_DEVIANCE * constant_deviance
    return fit.shrunk(degrees_of_freedom) if is_small_beside_gain or is_small_beside_loss else None


def _degrees_of_freedom(trees: Trees, table: Table) -> float:
    """About how much chi squared the trees' splits would gain on pure noise."""
    # A stump's second split only sets missing values apart, and is not searched for.
    n_searches = np.where(trees.n_leaves <= 3, 1, trees.n_leaves - 1).sum()
    # The best of m independent tests gains about 2 ln m. Neighbouring thresholds are nearly the
    # same test, so a column counts as the logarithm of its rows.
    n_tests = table.schema.n_features * np.log2(table.n_rows + 1)
    n_categories = table.schema.n_levels[trees.feature[trees.is_categorical]].sum()
    return float(2 * np.log(n_tests + 1) * n_searches + n_categories)


def _fit_held_out(data: Dataset, fit_copy: FitCopy, log_shares: Floats) -> _Fit:
    held_out = []
    for fold in _halves(data):
        training = data.take(fold.train)
        if (copy := fit_copy(training)) is None:
            continue
        seen = _sample(training)
        unseen = _sample(data.take(fold.test))
        spread = _spread(_scores(copy, seen.table, data), seen)
        held_out.append(_scored(_scores(copy, unseen.table, data) / spread, unseen))
        if unseen.n_rows >= _ENOUGH_HELD_OUT_ROWS:
            break
    if not held_out:
        return _Fit(scale=0.0, shift=0.0, chi_squared=0.0, n_rows=0.0)
    together = _Scored(*(np.hstack(parts) for parts in zip(*held_out, strict=True)))
    return _maximise_likelihood(together, log_shares).shrunk(_N_PARAMETERS)


def _halves(data: Dataset) -> list[Fold]:
    """The seed is fixed, so that members that draw nothing give one model whatever their seed."""
    try:
        return make_folds(2, data, seed=0)
    except ValueError:  # There is only one row or group.
        return []


def _sample(data: Dataset) -> Dataset:
    max_rows = max(_MAX_SCORES // (2 * data.task.n_classes), _MIN_SAMPLED_ROWS)
    if data.n_rows <= max_rows:
        return data
    rows = np.random.default_rng(0).choice(data.n_rows, max_rows, replace=False, shuffle=False)
    return data.take(np.sort(rows))


def _scores(view: EnsembleView, table: Table, data: Dataset) -> Floats:
    """Classes by rows, centred in each row. A class that the model lacks gets the lowest score."""
    own = class_scores_of(view.raw(view.read(table))).T
    scores = np.tile(own.min(axis=0), (data.task.n_classes, 1))
    scores[np.searchsorted(data.task.classes, view.task.classes)] = own
    return scores - scores.mean(axis=0)


def _spread(scores: Floats, data: Dataset) -> float:
    """A model of fewer rows has larger scores, so each is measured against its own."""
    return float(np.sqrt((np.square(scores) * data.weight_shares).sum())) or 1.0


def _scored(scores: Floats, data: Dataset) -> _Scored:
    weight = np.ones(data.n_rows) if data.weight is None else data.weight
    return _Scored(scores, data.target.values.astype(np.intp), weight)


def _effective_rows(weight: Floats) -> float:
    """Kish's effective sample size."""
    return float(1 / np.square(weight / weight.sum()).sum())


def _maximise_likelihood(rows: _Scored, log_shares: Floats) -> _Fit:
    """Newton's method from the classes' shares, halving any step that overshoots."""
    n_rows = _effective_rows(rows.weight)
    weight = rows.weight * (n_rows / rows.weight.sum())
    features = np.stack([rows.scores, np.broadcast_to(log_shares[:, None], rows.scores.shape)])
    # As Platt does, it aims at labels that are slightly unsure, or separable rows would have no
    # optimum. Here one row's worth of them is spread as the classes' shares are.
    shares = np.exp(log_shares)
    targets = np.tile(shares[:, None] / (n_rows + 1), len(weight))
    targets[rows.labels, np.arange(len(weight))] += n_rows / (n_rows + 1)
    observed = np.einsum("fkr,kr,r->f", features, targets, weight)

    def evaluate(parameters: Floats) -> tuple[float, Floats]:
        logits = parameters[0] * rows.scores + (1 + parameters[1]) * log_shares[:, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return -float(np.einsum("kr,kr,r->", targets, logits, weight)), np.exp(logits)

    parameters = np.zeros(_N_PARAMETERS)
    loss, probabilities = evaluate(parameters)
    constant_loss = loss
    for _ in range(_MAX_NEWTON_STEPS):
        means = np.einsum("fkr,kr->fr", features, probabilities)
        gradient = np.einsum("fr,r->f", means, weight) - observed
        centred = features - means[:, None]
        hessian = np.einsum("fkr,gkr->fg", centred * (probabilities * weight), centred)
        step = -np.linalg.lstsq(hessian, gradient, rcond=1e-10)[0]
        while -gradient @ step > _NEWTON_TOLERANCE:
            new_loss, new_probabilities = evaluate(parameters + step)
            if new_loss < loss:
                break
            step /= 2
        else:
            break
        parameters, loss, probabilities = parameters + step, new_loss, new_probabilities
    return _Fit(float(parameters[0]), float(parameters[1]), 2 * (constant_loss - loss), n_rows)
