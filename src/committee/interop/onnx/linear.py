"""Linear models: scikit-learn's, and the default combiners of a stack."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.blend import ProbabilityPool, ValuePool, widths_of
from committee.interop.onnx.graph import Value, apply, beside, look_up, one_hot, softmax, total
from committee.learners.dense.standardiser import FARTHEST, Standardiser


class Design(NamedTuple):
    """A linear model's columns: numbers, then a flag for each category, which is never made."""

    numbers: Value
    n_numbers: int
    categories: tuple[tuple[Value, int], ...] = ()  # each one's codes, and how many it has

    @classmethod
    def standardised(cls, by: Standardiser, table: Value, n_levels: NDArray[Any]) -> "Design":
        """The graph's `Standardiser.columns`."""
        counts = n_levels[by.first :]
        plain = np.flatnonzero(counts == 0)
        scaled = (table.take(by.first + plain) - by.centres[plain]) / by.scales[plain]
        categories = tuple(
            (table.take(by.first + column), int(counts[column])) for column in counts.nonzero()[0]
        )
        return cls(scaled.filled(0.0).clip(-FARTHEST, FARTHEST), len(plain), categories)

    def times(self, coefficients: Floats) -> Value:
        """`coefficients` is outputs by columns."""
        rows, start = np.asarray(coefficients, np.float64).T, self.n_numbers
        terms = [self.numbers @ rows[:start]] if start else []
        for codes, count in self.categories:
            effects = np.pad(rows[start : start + count], [(0, 1), (0, 0)])  # a gap has none
            terms.append(look_up(effects, codes.filled(float(count)).cast(np.int64)))
            start += count
        return total(terms)


def pooled_values(pool: ValuePool, table: Value, n_levels: NDArray[Any]) -> Value:
    values = table.take(range(len(pool.weights))) @ pool.weights[:, None] + pool.intercept
    if pool.standardiser is None:
        return values
    design = Design.standardised(pool.standardiser, table, n_levels)
    return values + design.times(pool.coefficients[None])


def pooled_scores(pool: ProbabilityPool, table: Value, n_levels: NDArray[Any]) -> Value:
    """Rows by classes, before the softmax."""
    spans = pairwise(np.cumsum([0, *widths_of(pool.kinds, pool.n_classes)]))
    members = [
        softmax(_member_scores(pool, kind, table.take(range(*span))) * inverse_temperatures)
        for kind, span, inverse_temperatures in zip(
            pool.kinds, spans, pool.inverse_temperatures, strict=True
        )
    ]
    mixed = total(member * share for member, share in zip(members, pool.mixture, strict=True))
    inputs = zip([mixed, *members], pool.factors, strict=True)
    scores = total(apply("Log", each + pool.floor) * factor for each, factor in inputs)
    scores += pool.coefficients[:, 0]
    if pool.standardiser is None:
        return scores
    design = Design.standardised(pool.standardiser, table, n_levels)
    return scores + design.times(pool.coefficients[:, 1:])


def _member_scores(pool: ProbabilityPool, kind: str, answer: Value) -> Value:
    is_pair = pool.n_classes == 2
    if kind == "predict_proba":
        shares = beside(1.0 - answer, answer) if is_pair else answer
        return apply("Log", apply("Max", shares, 0.0) + pool.floor)
    if kind == "decision_function":
        return beside(0.0 - answer, answer) if is_pair else answer
    if kind == "predict":
        return one_hot(answer.cast(np.int64), pool.n_classes)
    codes = np.arange(float(pool.n_classes))
    return (answer * 2.0 - codes) * codes
