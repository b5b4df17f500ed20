"""Prediction intervals and sets, sized by how wrong the model was on rows that it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.analysis.comparison import CrossValidation
from committee.analysis.held_out import held_out_predictions
from committee.core.base import flatten
from committee.core.metrics import predicted_classes, true_class_probability
from committee.core.parameters import check_number, draw_seeds
from committee.core.splitters import Fold, odd_half, tested_rows
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.groups import group_codes
from committee.data.targets import one_hot
from committee.data.types import Labels
from committee.engine.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class HeldOutErrors:
    """Absolute residuals, or minus the probabilities of the true classes. They serve any level."""

    errors: Floats = field(repr=False)  # rows by targets
    weight: Floats = field(repr=False)
    is_odd: NDArray[np.bool_] = field(repr=False)  # two halves, which share no row or group
    is_never_negative: NDArray[np.bool_] = field(repr=False)  # one a target

    @classmethod
    def of(cls, tested: Dataset, predicted: Floats, units: Labels) -> Self:
        """`units` gives each row's group, or the row itself where a splitter may repeat it."""
        target = tested.target
        if target.task.is_regression:
            errors = np.abs(predicted - target.values)
        else:  # No set holds a label that the model lacks.
            own = true_class_probability(target, predicted)
            errors = np.where(target.values < 0, np.inf, -own)[:, None]
        weight = tested.weight_shares
        kept = weight > 0
        lowest = target.values[kept].reshape(-1, errors.shape[1]).min(axis=0)
        return cls(errors[kept], weight[kept] / weight.max(), odd_half(units[kept]), lowest >= 0)

    @classmethod
    def of_folds(cls, result: CrossValidation, data: Dataset, folds: Sequence[Fold]) -> Self:
        """From the predictions behind a held-out score. Sets are then asked with `sure_first`."""
        rows = tested_rows(folds)
        tested = data.take(rows)
        units = rows if tested.groups is None else tested.groups
        if tested.times is not None:  # With an early and a late half, drift shows in the coverage.
            units = tested.times > np.median(tested.times)
        predicted = np.vstack(result.predicted)
        if data.task.is_classification:
            predicted = sure_first(predicted)
        return cls.of(tested, predicted, units)

    def limit(self, level: float) -> Floats:
        """For each target, the error that a new row stays within, with a chance of `level`."""
        check_number("level", level, 0, 1, closed="neither")
        n_rows = self.weight.sum() ** 2 / (self.weight @ self.weight or 1)
        if n_rows < (n_needed := level / (1 - level) * (1 - 1e-9)):
            raise ValueError(
                f"A level of {level} needs {np.ceil(n_needed):,.0f} held-out rows, and these count "
                f"as {n_rows:,.0f}. Lower the level, or use more rows."
            )
        share = min(1, level * (1 + 1 / n_rows) * (1 - 1e-10))  # the new row may be the worst
        return np.quantile(self.errors, share, 0, weights=self.weight, method="inverted_cdf")

    def coverage(self, level: float) -> float:
        """Each half's share within the other's limit; NaN where a half is too few for the level."""
        self.limit(level)
        is_within = np.empty(self.errors.shape, bool)
        for half in (self.is_odd, ~self.is_odd):
            other = replace(self, errors=self.errors[~half], weight=self.weight[~half])
            try:
                is_within[half] = self.errors[half] <= other.limit(level)
            except ValueError:
                return np.nan
        return float(np.average(is_within.mean(axis=1), weights=self.weight))

    def intervals(self, values: Floats, limit: Floats, lowest: Any, highest: Any) -> Floats:
        highest = np.inf if highest is None else highest
        if lowest is None:
            lowest = np.where(self.is_never_negative, 0, -np.inf)
        if not np.all(np.less_equal(lowest, highest)):
            raise ValueError(f"The lowest value, {lowest}, must not exceed the highest, {highest}.")
        values = np.reshape(values, (len(values), -1))
        ends = [flatten((values + side * limit).clip(lowest, highest)) for side in (-1, 1)]
        return np.stack(ends, axis=-1)


def classes_within(chances: Floats, limit: Floats) -> NDArray[np.bool_]:
    return -chances <= limit + 1e-14 * np.abs(limit)  # equal votes may round differently


def sure_first(chances: Floats) -> Floats:
    """With 1 for the likeliest class, so that every set holds it."""
    return np.maximum(chances, one_hot(predicted_classes(chances), chances.shape[1]))


class Conformal(BaseEstimator):
    """A fitted `model` with its held-out `errors`, which came from `source`. It can be saved."""

    def __init__(self, model: Any, errors: HeldOutErrors, source: str) -> None:
        self.model = model
        self.errors = errors
        self.source = source

    def intervals(
        self, X: Any, level: float = 0.9, *, lowest: Any = None, highest: Any = None
    ) -> Floats:
        """Rows by (lower, upper), or rows by targets by those.

        `lowest` and `highest` bound the target. By default the lowest is 0 if no held-out row was
        negative; `-np.inf` lifts that.
        """
        view = EnsembleView.of(self.model)
        if view.task.is_classification:
            raise ValueError("Intervals are for values. A classifier has sets(X, level).")
        limit = self.errors.limit(level)
        return self.errors.intervals(view.predict(view.read(X)), limit, lowest, highest)

    def sets(self, X: Any, level: float = 0.9, *, allow_empty: bool = True) -> NDArray[np.bool_]:
        """Rows by `classes_`: whether the class is in the row's set.

        A model that is right more often than `level` gives its least sure rows no class. Without
        `allow_empty` they get the likeliest, and coverage rises to the model's accuracy or above.
        """
        view = EnsembleView.of(self.model)
        if view.task.is_regression:
            raise ValueError("Sets are for classes. A regressor has intervals(X, level).")
        limit, chances = self.errors.limit(level), view.predict(view.read(X))
        return classes_within(chances if allow_empty else sure_first(chances), limit)


def conformal(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = 0,
) -> Conformal:
    """Calibrate prediction intervals or sets, with no rows set aside for it.

    Parameters
    ----------
    model : fitted ensemble
    X, y, sample_weight, groups : as they were given to `fit`
    cv : int, splitter, list of splits or "prefit", optional
        By default, large bagged ensembles predict out of bag, stacks reuse their folds, and other
        models are fitted again on 10 folds. "prefit" says that the model has not seen X and y.
    random_state : int or None, default=0
        Seeds the folds.

    Returns
    -------
    Conformal, with `intervals(X, level)` and `sets(X, level)`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from committee import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestRegressor(random_state=0).fit(X[:300], y[:300])
    >>> calibrated = conformal(forest, X[:300], y[:300])
    >>> lower, upper = calibrated.intervals(X[300:], 0.9).T
    >>> calibrated.source, round(float(np.mean((lower <= y[300:]) & (y[300:] <= upper))), 1)
    ('out of bag', 0.9)
    """
    view, data = read_arguments(model, X, y, sample_weight)
    codes = group_codes(groups, data.n_rows)
    data = replace(data, groups=codes)
    found = held_out_predictions(view, data, cv, int(draw_seeds(random_state, 1)[0]))
    units = found.rows if codes is None else codes[found.rows]
    errors = HeldOutErrors.of(data.take(found.rows), found.predicted, units)
    return Conformal(view.model, errors, found.source)
