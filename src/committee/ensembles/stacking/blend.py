"""The default combiner of a stack.

It has a few parameters a member, not a few for each pair of member and class, and it starts from
the members' mean. So it can follow the best member on many classes, rare classes and few rows.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from committee.core.base import Classifier, Regressor, SingleModel, as_decision
from committee.core.contracts import Predictor
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking import pooling
from committee.learners.dense.standardiser import Standardiser
from committee.parallel.native_threads import limit_blas


def _answers(table: Table, width: int) -> Floats:
    answers = table.numbers[:, :width]
    answers = answers.toarray() if sparse.issparse(answers) else answers
    if not np.isfinite(answers).all():
        raise ValueError("A member of the stack predicts NaN or infinity. Correct it or drop it.")
    return answers.astype(np.float64, copy=False)


def widths_of(kinds: tuple[str, ...], n_classes: int) -> list[int]:
    by_class = 1 if n_classes == 2 else n_classes
    return [by_class if kind in ("predict_proba", "decision_function") else 1 for kind in kinds]


@dataclass(frozen=True, eq=False)
class ProbabilityPool:
    """softmax(factors · the logarithms of the members' mixture and of each member + a linear term).

    A member's probabilities here are the softmax of its scores times its `inverse_temperatures`.
    """

    kinds: tuple[str, ...]
    n_classes: int
    floor: float  # added before a logarithm, so that a forest's zero is unlikely, not impossible
    inverse_temperatures: Floats
    mixture: Floats
    factors: Floats
    coefficients: Floats  # classes by the bias and the standardised columns
    standardiser: Standardiser | None

    def scores(self, table: Table) -> Floats:
        """Members by classes by rows: each member's answer on the scale of log probabilities."""
        ends = np.cumsum(widths_of(self.kinds, self.n_classes))
        answers = _answers(table, ends[-1])
        scores = np.empty((len(self.kinds), self.n_classes, table.n_rows))
        for own, kind, start, end in zip(scores, self.kinds, [0, *ends], ends, strict=False):
            own[:] = self._as_scores(kind, answers[:, start:end])
        return scores

    def _as_scores(self, kind: str, answer: Floats) -> Floats:
        if kind == "predict_proba":
            return np.log(pooling.classes_by_rows(answer, self.n_classes).clip(0) + self.floor)
        if kind == "decision_function":
            return np.vstack([-answer.T, answer.T]) if self.n_classes == 2 else answer.T
        if kind == "predict":
            return one_hot(answer[:, 0], self.n_classes).T
        codes = np.arange(self.n_classes)[:, None]  # a regressor's: the nearest code is likeliest
        return codes * (2 * answer.T - codes)

    def probabilities(self, scores: Floats) -> Floats:
        return pooling.softmax_by_class(self.inverse_temperatures[:, None, None] * scores)

    def inputs(self, probabilities: Floats) -> Floats:
        mixed = (self.mixture @ probabilities.reshape(len(self.kinds), -1)).reshape(
            1, self.n_classes, -1
        )
        return np.log(np.concatenate([mixed, probabilities]) + self.floor)

    def raw(self, table: Table) -> Floats:
        """Classes by rows, before the softmax."""
        inputs = self.inputs(self.probabilities(self.scores(table)))
        total = (self.factors @ inputs.reshape(len(inputs), -1)).reshape(self.n_classes, -1)
        columns = self.standardiser and self.standardiser.columns(table)
        return pooling.add_linear_term(total, self.coefficients, columns)

    def predict(self, table: Table) -> Floats:
        return np.ascontiguousarray(pooling.softmax_by_class(self.raw(table)).T)


@dataclass(frozen=True, eq=False)
class ValuePool:
    """The members' values times `weights`, plus an intercept and a linear term."""

    weights: Floats
    intercept: float
    coefficients: Floats  # of the standardised columns
    standardiser: Standardiser | None

    def predict(self, table: Table) -> Floats:
        values = _answers(table, len(self.weights)) @ self.weights + self.intercept
        if self.standardiser:
            values += self.standardiser.columns(table) @ self.coefficients
        return values[:, None]


class Blend(SingleModel):
    """The default final estimator of a stack. `kinds` says what each member's columns hold."""

    weights_: Floats

    def __init__(self, kinds: tuple[str, ...] = ("predict",)) -> None:
        self.kinds = kinds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the blend from out-of-fold answers."""
        data = self._start_fit(X, y, sample_weight)
        table, target, weight = data.table, data.target, data.weight
        with limit_blas(1):  # threads make these thin products ten times slower, and move bits
            predictor = self._learn(table, target, pooling.as_counts(weight, table.n_rows))
        self.predictor_ = predictor
        return self

    @abstractmethod
    def _learn(self, table: Table, target: Target, counts: Floats) -> Predictor: ...


class BlendClassifier(Classifier, Blend):
    """Calibrates each member, mixes them, and sharpens the mixture.

    Parameters
    ----------
    kinds : tuple of str
        What each member's columns of X hold: "predict_proba", "decision_function", "predict" (class
        codes) or "regression" (on class codes). Any further columns enter a penalised linear term.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's share of the result; they sum to one.
    """

    predictor_: ProbabilityPool

    def _learn(self, table: Table, target: Target, counts: Floats) -> ProbabilityPool:
        codes = target.values
        kinds, n_classes, unset = tuple(self.kinds), target.n_outputs, np.empty(0)
        standardiser = Standardiser.of(table, sum(widths_of(kinds, n_classes)), counts)
        floor = float(1 / (counts.sum() * n_classes))
        pool = ProbabilityPool(kinds, n_classes, floor, unset, unset, unset, unset, standardiser)

        scores = pool.scores(table)
        inverse_temperatures = [
            _inverse_temperature(*each, codes, counts) for each in zip(kinds, scores, strict=True)
        ]
        pool = replace(pool, inverse_temperatures=np.array(inverse_temperatures))
        probabilities = pool.probabilities(scores)
        likelihoods = probabilities[:, codes, np.arange(table.n_rows)]
        pool = replace(pool, mixture=pooling.mixture_weights(likelihoods, counts))

        # The mixture is free to sharpen; single members need evidence to speak beside it.
        is_mixture = np.arange(1 + len(kinds)) == 0
        factors, coefficients = pooling.fit_softmax(
            pool.inputs(probabilities),
            codes,
            counts,
            prior=1.0 * is_mixture,
            firmness=np.where(is_mixture, 1.0, 30.0),
            has_linear_term=True,
            columns=standardiser and standardiser.columns(table),
        )
        shares = factors[0] * pool.mixture + factors[1:]
        self.weights_ = shares / shares.sum() if shares.any() else pool.mixture
        return replace(pool, factors=factors, coefficients=coefficients)

    def decision_function(self, X: Any) -> Floats:
        """Scores before the softmax: one a class, or for two classes the log odds of the second."""
        table = self._table(X)
        return as_decision(self.predictor_.raw(table).T)


def _inverse_temperature(
    kind: str, scores: Floats, codes: NDArray[np.int32], counts: Floats
) -> float:
    """The factor that calibrates one member. Probabilities are trusted more than bare scores."""
    if kind == "predict_proba":
        unit, firmness = 1.0, 10.0
    else:
        unit, firmness = np.sqrt(np.average(scores.var(axis=0), weights=counts)) or 1.0, 0.1
    factors, _ = pooling.fit_softmax(
        scores[None] / unit, codes, counts, np.ones(1), np.array([firmness])
    )
    return factors[0] / unit


class BlendRegressor(Regressor, Blend):
    """A weighted mean of the members with no negative weight, then a slope and an intercept.

    Parameters
    ----------
    kinds : tuple of str
        One entry a member, whose values are X's first columns. Any further columns enter a
        penalised linear term.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's share of the mean; they sum to one.
    """

    predictor_: ValuePool

    def _learn(self, table: Table, target: Target, counts: Floats) -> ValuePool:
        answers = _answers(table, len(self.kinds))
        standardiser = Standardiser.of(table, len(self.kinds), counts)
        self.weights_ = pooling.least_squares_weights(answers - target.values, counts)
        columns = standardiser and standardiser.columns(table)
        slope, intercept, coefficients = pooling.fit_residuals(
            answers @ self.weights_, target.values[:, 0], counts, columns
        )
        return ValuePool(slope * self.weights_, float(intercept), coefficients, standardiser)
