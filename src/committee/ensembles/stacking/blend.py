"""The default final estimator of a stack.

It has a few parameters for each member, not a few for each pair of member and class, and it starts
from the members' mean. So it can follow the best member on many classes, rare classes and few rows.

What it adds to a weighted mean is its correction: temperatures, factors and biases for classes, and
a slope and an intercept for values. It keeps that only if the folds show that it will transfer.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committee.core.base import Classifier, Regressor, SingleModel, as_decision
from committee.core.contracts import Predictor
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.data.types import NumericMatrix, TableLike
from committee.engine.runtime.arrays import Floats, Mask
from committee.ensembles.stacking import pooling
from committee.ensembles.stacking.fold_layout import FoldLayout
from committee.ensembles.stacking.value_losses import make_value_loss
from committee.learners.dense.standardiser import Standardiser
from committee.parallel.native_threads import limit_blas

# These are the precisions of the priors on a member's inverse temperature. Probabilities are
# trusted to be calibrated more than other scores are.
PROBABILITY_TEMPERATURE_PRECISION = 10.0
_SCORE_TEMPERATURE_PRECISION = 0.1

# These are the precisions of the priors on `ProbabilityPool.factors`. The mixture's factor moves
# freely from 1, whereas a single member needs evidence to move its own from 0.
_MIXTURE_FACTOR_PRECISION = 1.0
_MEMBER_FACTOR_PRECISION = 30.0


def meta_feature_widths(kinds: tuple[str, ...], n_classes: int) -> list[int]:
    """The number of meta-features of each member of a classifier."""
    by_class = 1 if n_classes == 2 else n_classes
    return [by_class if kind in ("predict_proba", "decision_function") else 1 for kind in kinds]


def probability_floor(counts: Floats, n_classes: int) -> float:
    """What to add before a logarithm, so that a forest's zero is unlikely and not impossible."""
    return float(1 / (counts.sum() * n_classes))


def log_probabilities(predicted: Floats, n_classes: int, floor: float) -> Floats:
    """Classes by rows, from the meta-features of a member that gives probabilities."""
    return np.log(pooling.classes_by_rows(predicted, n_classes).clip(0) + floor)


def best_mixture(likelihoods: Floats, counts: Floats, folds: FoldLayout, floor: float) -> Floats:
    """The weights of the mean of probabilities that should have the least log loss on new rows.

    `likelihoods` is members by rows: the probability that each gave to the true class.
    """
    loss_of = partial(_log_losses, floor=floor)
    fold_counts = folds.reweight(counts, loss_of(likelihoods))
    trusted = folds.trusted_members(likelihoods, loss_of, counts, fold_counts)
    weights = np.zeros(len(likelihoods))
    weights[trusted] = pooling.mixture_weights(likelihoods[trusted], fold_counts)
    return weights


def _log_losses(likelihoods: Floats, floor: float) -> Floats:
    return -np.log(likelihoods.clip(0) + floor)


def _member_predictions(table: Table, n_meta_features: int) -> Floats:
    """The first columns of the table. Any others were passed through."""
    predicted = table.numbers[:, :n_meta_features]
    predicted = predicted if isinstance(predicted, np.ndarray) else predicted.toarray()
    if not np.isfinite(predicted).all():
        raise ValueError("A member of the stack predicts NaN or infinity. Correct it or drop it.")
    return predicted.astype(np.float64, copy=False)


def _passed_columns(standardiser: Standardiser | None, table: Table) -> NumericMatrix | None:
    return None if standardiser is None else standardiser.transform(table)


@dataclass(frozen=True, eq=False)
class ProbabilityPool:
    """The fitted function of `BlendClassifier`, which has three steps.

    1. Each member is calibrated, as the softmax of its scores times its inverse temperature.
    2. The calibrated members are averaged with the weights `mixture`.
    3. The logarithms of that mean and of each calibrated member are multiplied by `factors` and
       summed. The result is the softmax of this sum plus a linear term.
    """

    kinds: tuple[str, ...]
    n_classes: int
    floor: float  # See `probability_floor`.
    inverse_temperatures: Floats
    mixture: Floats
    factors: Floats
    coefficients: Floats  # Each class has a bias, and then one for each standardised column.
    standardiser: Standardiser | None

    def member_scores(self, table: Table) -> Floats:
        """Members by classes by rows: their predictions on the scale of log probabilities."""
        edges = np.cumsum([0, *meta_feature_widths(self.kinds, self.n_classes)])
        predicted = _member_predictions(table, edges[-1])
        scores = np.empty((len(self.kinds), self.n_classes, table.n_rows))
        for member, (start, end) in enumerate(pairwise(edges)):
            scores[member] = self._as_scores(self.kinds[member], predicted[:, start:end])
        return scores

    def _as_scores(self, kind: str, predicted: Floats) -> Floats:
        if kind == "predict_proba":
            return log_probabilities(predicted, self.n_classes, self.floor)
        if kind == "decision_function":
            return np.vstack([-predicted.T, predicted.T]) if self.n_classes == 2 else predicted.T
        if kind == "predict":
            return one_hot(predicted[:, 0], self.n_classes).T
        # The member regresses on class codes, so the nearest code gets the highest score.
        codes = np.arange(self.n_classes)[:, None]
        return codes * (2 * predicted.T - codes)

    def calibrate(self, scores: Floats) -> Floats:
        """The members' probabilities, from `member_scores`."""
        return pooling.softmax_by_class(self.inverse_temperatures[:, None, None] * scores)

    def log_terms(self, probabilities: Floats) -> Floats:
        """What `factors` multiply: the logarithms of the mixture, and then of each member."""
        mixed = self.mixture @ probabilities.reshape(len(self.kinds), -1)
        terms = np.concatenate([mixed.reshape(1, self.n_classes, -1), probabilities])
        return np.log(terms + self.floor)

    def raw(self, table: Table) -> Floats:
        """Classes by rows, before the softmax."""
        terms = self.log_terms(self.calibrate(self.member_scores(table)))
        return self.combine(terms, _passed_columns(self.standardiser, table))

    def combine(self, terms: Floats, columns: NumericMatrix | None) -> Floats:
        """The raw scores, from `log_terms` and the standardised columns."""
        total = (self.factors @ terms.reshape(len(terms), -1)).reshape(self.n_classes, -1)
        return pooling.add_linear_term(total, self.coefficients, columns)

    def predict(self, table: Table) -> Floats:
        return np.ascontiguousarray(pooling.softmax_by_class(self.raw(table)).T)


@dataclass(frozen=True, eq=False)
class ValuePool:
    """The fitted function of `BlendRegressor`: a weighted sum of members plus a linear term."""

    weights: Floats
    intercept: float
    coefficients: Floats  # There is one for each standardised column.
    standardiser: Standardiser | None
    min_value: float | None = None  # Any lower sum is raised to this.

    def predict(self, table: Table) -> Floats:
        values = _member_predictions(table, len(self.weights)) @ self.weights + self.intercept
        if self.standardiser is not None:
            values += self.standardiser.transform(table) @ self.coefficients
        if self.min_value is not None:
            values = np.maximum(values, self.min_value)
        return values[:, None]


class Blend(SingleModel):
    """The default final estimator of a stack. `kinds` says what each member's columns hold."""

    weights_: Floats

    def __init__(self, kinds: tuple[str, ...] = ("predict",), *, corrects: bool = True) -> None:
        self.kinds = kinds
        self.corrects = corrects

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | Target,
        sample_weight: ArrayLike | None = None,
        *,
        folds: FoldLayout | None = None,
    ) -> Self:
        """Learn the blend from out-of-fold predictions. Without `folds`, all rows are alike."""
        data = self._start_fit(X, y, sample_weight)
        counts = pooling.as_counts(data.weight, data.n_rows)
        if not self.corrects:
            folds = FoldLayout.in_order(data.n_rows)
        # Threads make these thin matrix products ten times slower, and change their last bits.
        with limit_blas(1):
            self.predictor_ = self._learn(data, counts, folds or FoldLayout.single(data.n_rows))
        return self

    @abstractmethod
    def _learn(self, data: Dataset, counts: Floats, folds: FoldLayout) -> Predictor:
        """Set `weights_`, and return the fitted function. `counts` replace the rows' weights."""


class BlendClassifier(Classifier, Blend):
    """Calibrates each member, mixes them, and sharpens the mixture.

    Parameters
    ----------
    kinds : tuple of str
        What each member's columns of X hold: "predict_proba", "decision_function", "predict" (class
        codes) or "regression" (on class codes). Any further columns enter a penalised linear term.
    corrects : bool, default=True
        False only mixes the members, and takes their probabilities as they are.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's share of the result; they sum to one.
    """

    predictor_: ProbabilityPool

    def _learn(self, data: Dataset, counts: Floats, folds: FoldLayout) -> ProbabilityPool:
        table = data.table
        codes = data.target.values
        rows = np.arange(table.n_rows)
        kinds = tuple(self.kinds)
        n_classes = data.task.n_classes
        standardiser = Standardiser.of(table, sum(meta_feature_widths(kinds, n_classes)), counts)
        columns = _passed_columns(standardiser, table)
        # This is the members' plain mean. Its parts are learned one step after another.
        pool = ProbabilityPool(
            kinds=kinds,
            n_classes=n_classes,
            floor=probability_floor(counts, n_classes),
            inverse_temperatures=np.ones(len(kinds)),
            mixture=np.full(len(kinds), 1 / len(kinds)),
            factors=np.r_[1.0, np.zeros(len(kinds))],
            coefficients=np.zeros((n_classes, 1 if columns is None else 1 + columns.shape[1])),
            standardiser=standardiser,
        )
        scores = pool.member_scores(table)

        # Scores that are no probabilities need a temperature even in a plain mixture.
        needs_temperature = np.array(kinds) != "predict_proba"
        plain = _with_temperatures(pool, needs_temperature, scores, codes, counts)
        likelihoods = plain.calibrate(scores)[:, codes, rows]
        fold_counts = folds.reweight(counts, _log_losses(likelihoods, pool.floor))
        if needs_temperature.any() and (fold_counts != counts).any():
            plain = _with_temperatures(pool, needs_temperature, scores, codes, fold_counts)
            likelihoods = plain.calibrate(scores)[:, codes, rows]

        if self.corrects:
            pool = _with_temperatures(plain, ~needs_temperature, scores, codes, fold_counts)
            probabilities = pool.calibrate(scores)
            mixture = pooling.mixture_weights(probabilities[:, codes, rows], fold_counts)
            pool = replace(pool, mixture=mixture)
            terms = pool.log_terms(probabilities)
            is_mixture = np.arange(len(terms)) == 0
            precision = np.where(is_mixture, _MIXTURE_FACTOR_PRECISION, _MEMBER_FACTOR_PRECISION)
            factors, coefficients = pooling.fit_softmax(
                terms,
                codes,
                fold_counts,
                prior_mean=pool.factors,
                prior_precision=precision,
                has_linear_term=True,
                learns_biases=not folds.is_forward,
                columns=columns,
            )
            pool = replace(pool, factors=factors, coefficients=coefficients)
            corrected = pooling.softmax_by_class(pool.combine(terms, columns))[codes, rows]
            before, after = _log_losses(np.stack([mixture @ likelihoods, corrected]), pool.floor)
            if folds.transfers(before - after, counts):
                shares = factors[0] * mixture + factors[1:]
                self.weights_ = shares / shares.sum() if shares.any() else mixture
                return pool
        self.weights_ = best_mixture(likelihoods, counts, folds, pool.floor)
        return replace(plain, mixture=self.weights_)

    def decision_function(self, X: TableLike) -> Floats:
        """The scores before the softmax, by class; for two classes, the log odds of the second."""
        table = self._table(X)
        return as_decision(self.predictor_.raw(table).T)


def _with_temperatures(
    pool: ProbabilityPool, is_fitted: Mask, scores: Floats, codes: NDArray[np.int32], counts: Floats
) -> ProbabilityPool:
    """A copy in which the marked members are calibrated."""
    inverse_temperatures = pool.inverse_temperatures.copy()
    for member in np.flatnonzero(is_fitted):
        kind = pool.kinds[member]
        inverse_temperatures[member] = _inverse_temperature(kind, scores[member], codes, counts)
    return replace(pool, inverse_temperatures=inverse_temperatures)


def _inverse_temperature(
    kind: str, scores: Floats, codes: NDArray[np.int32], counts: Floats
) -> float:
    """The factor that calibrates one member."""
    if kind == "predict_proba":
        return pooling.fit_inverse_temperature(
            scores, codes, counts, PROBABILITY_TEMPERATURE_PRECISION
        )
    # Other scores may be in any unit, so they are standardised for the prior to make sense.
    scale = np.sqrt(np.average(scores.var(axis=0), weights=counts)) or 1.0
    factor = pooling.fit_inverse_temperature(
        scores / scale, codes, counts, _SCORE_TEMPERATURE_PRECISION
    )
    return factor / scale


class BlendRegressor(Regressor, Blend):
    """A weighted mean of the members with no negative weight, then a slope and an intercept.

    Parameters
    ----------
    kinds : tuple of str
        One for each member. The members' values are X's first columns, and any further columns
        enter a penalised linear term.
    loss : {"squared_error", "absolute_error", "quantile", "poisson"}, default="squared_error"
        What to minimise.
    alpha : float, default=0.9
        The level of the quantile.
    min_value : float, optional
        Any lower prediction is raised to this. Under "poisson", the default is just above zero.
    corrects : bool, default=True
        False takes the weighted mean as it is, apart from the shift to a quantile.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's share of the mean; they sum to one.
    """

    predictor_: ValuePool

    def __init__(
        self,
        kinds: tuple[str, ...] = ("predict",),
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        min_value: float | None = None,
        corrects: bool = True,
    ) -> None:
        super().__init__(kinds, corrects=corrects)
        self.loss = loss
        self.alpha = alpha
        self.min_value = min_value

    def _learn(self, data: Dataset, counts: Floats, folds: FoldLayout) -> ValuePool:
        loss = make_value_loss(self.loss, self.alpha)
        y = data.target.values[:, 0]
        predicted = _member_predictions(data.table, len(self.kinds))
        standardiser = Standardiser.of(data.table, len(self.kinds), counts)
        self.weights_, fold_counts = loss.best_mean(predicted, y, counts, folds)
        mean = predicted @ self.weights_
        shift = loss.shift(mean, y, fold_counts, folds)

        inputs = pooling.CorrectionInputs(
            mean=mean + shift,
            columns=_passed_columns(standardiser, data.table),
            moves_level=not folds.is_forward,
        )
        correction = pooling.LinearCorrection.none(inputs)
        if self.corrects:
            fitted = loss.correction(inputs, y, fold_counts)
            gains = loss.gains(inputs.mean, inputs.mean + fitted.predict(inputs), y)
            if folds.transfers(gains, counts):
                correction = fitted
        min_value = loss.min_prediction(y) if self.min_value is None else self.min_value
        return ValuePool(
            weights=(1 + correction.extra_slope) * self.weights_,
            intercept=float(correction.intercept + (1 + correction.extra_slope) * shift),
            coefficients=correction.coefficients,
            standardiser=standardiser,
            min_value=min_value,
        )
