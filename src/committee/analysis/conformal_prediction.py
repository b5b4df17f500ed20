"""Prediction intervals and sets, sized by how wrong the model was on rows that it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee.analysis.arguments import read_arguments
from committee.analysis.comparison import CrossValidation
from committee.analysis.held_out import held_out_predictions
from committee.core.base import flatten
from committee.core.metrics import predicted_classes, true_class_probability
from committee.core.parameters import check_number, draw_seeds
from committee.core.splitters import CVLike, Fold, odd_half, tested_rows
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.groups import group_codes
from committee.data.targets import one_hot
from committee.data.types import Labels, RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Mask

# Rounding error must not make a level need one more row, or move a quantile to the next one.
_ROW_COUNT_TOLERANCE = 1e-9
_QUANTILE_TOLERANCE = 1e-10
_TIE_TOLERANCE = 1e-14  # Equal shares of a vote may be rounded differently.


@dataclass(frozen=True, eq=False)
class HeldOutErrors:
    """The nonconformity scores of held-out rows, from which the limit for any level is read.

    A score is an absolute residual, or minus the probability of the true class.
    """

    errors: Floats = field(repr=False)  # The shape is rows by targets.
    weight: Floats = field(repr=False)
    is_odd: Mask = field(repr=False)  # It marks one of two halves that share no row or group.
    is_never_negative: Mask = field(repr=False)  # It has an entry for each target.

    @classmethod
    def of(cls, tested: Dataset, predicted: Floats, units: Labels) -> Self:
        """`units` gives each row's group, or the row itself where a splitter may repeat it."""
        target = tested.target
        if target.task.is_regression:
            errors = np.abs(predicted - target.values)
        else:
            # No set can hold a label that the model lacks, so its score is infinite.
            probability = true_class_probability(target, predicted)
            errors = np.where(target.values < 0, np.inf, -probability)[:, None]
        weight = tested.weight_shares
        has_weight = weight > 0
        lowest = target.values[has_weight].reshape(-1, errors.shape[1]).min(axis=0)
        return cls(
            errors=errors[has_weight],
            weight=weight[has_weight] / weight.max(),
            is_odd=odd_half(units[has_weight]),
            is_never_negative=lowest >= 0,
        )

    @classmethod
    def of_folds(cls, result: CrossValidation, data: Dataset, folds: Sequence[Fold]) -> Self:
        """From the predictions of a cross-validation.

        Probabilities go through `with_likeliest_certain`, as those of new rows must too.
        """
        rows = tested_rows(folds)
        tested = data.take(rows)
        units: Labels = rows if data.split_units is None else data.split_units[rows]
        if tested.times is not None:  # With an early and a late half, drift shows in the coverage.
            units = tested.times > np.median(tested.times)
        predicted = np.vstack(result.predicted)
        if data.task.is_classification:
            predicted = with_likeliest_certain(predicted)
        return cls.of(tested, predicted, units)

    def limit(self, level: float) -> Floats:
        """For each target, the error that a new row stays within, with probability `level`."""
        check_number("level", level, 0, 1, closed="neither")
        # This is Kish's effective sample size, which is the number of rows if weights are equal.
        n_rows = self.weight.sum() ** 2 / (self.weight @ self.weight or 1)
        n_needed = level / (1 - level) * (1 - _ROW_COUNT_TOLERANCE)
        if n_rows < n_needed:
            raise ValueError(
                f"A level of {level} needs {np.ceil(n_needed):,.0f} held-out rows, and these count "
                f"as {n_rows:,.0f}. Lower the level, or use more rows."
            )
        # The finite-sample correction allows for the new row having the largest error of all.
        quantile = min(1, level * (1 + 1 / n_rows) * (1 - _QUANTILE_TOLERANCE))
        return np.quantile(
            self.errors, quantile, axis=0, weights=self.weight, method="inverted_cdf"
        )

    def coverage(self, level: float) -> float:
        """The share of rows within the other half's limit, or NaN if a half is too small."""
        self.limit(level)  # It raises if the level is invalid, or too high even for all the rows.
        is_within = np.empty(self.errors.shape, bool)
        for half in (self.is_odd, ~self.is_odd):
            other = replace(self, errors=self.errors[~half], weight=self.weight[~half])
            try:
                is_within[half] = self.errors[half] <= other.limit(level)
            except ValueError:
                return np.nan
        return float(np.average(is_within.mean(axis=1), weights=self.weight))

    def intervals(
        self, values: Floats, limit: Floats, lowest: ArrayLike | None, highest: ArrayLike | None
    ) -> Floats:
        """The predicted values minus and plus the limit, clipped to the target's bounds."""
        if lowest is None:
            lowest = np.where(self.is_never_negative, 0, -np.inf)
        lowest = np.asarray(lowest)
        highest = np.asarray(np.inf if highest is None else highest)
        if not np.all(lowest <= highest):
            raise ValueError(f"The lowest value, {lowest}, must not exceed the highest, {highest}.")
        values = np.reshape(values, (len(values), -1))
        lower = (values - limit).clip(lowest, highest)
        upper = (values + limit).clip(lowest, highest)
        return np.stack([flatten(lower), flatten(upper)], axis=-1)


def classes_within(probabilities: Floats, limit: Floats) -> Mask:
    """Rows by classes: whether the class's nonconformity score is within the limit."""
    return -probabilities <= limit + _TIE_TOLERANCE * np.abs(limit)


def with_likeliest_certain(probabilities: Floats) -> Floats:
    """The probabilities with 1 for each row's likeliest class, so that every set holds it."""
    is_likeliest = one_hot(predicted_classes(probabilities), probabilities.shape[1])
    return np.maximum(probabilities, is_likeliest)


class Conformal(BaseEstimator):
    """A fitted `model` with its held-out `errors`, which came from `source`. It can be saved."""

    def __init__(self, model: BaseEstimator, errors: HeldOutErrors, source: str) -> None:
        self.model = model
        self.errors = errors
        self.source = source

    def intervals(
        self,
        X: TableLike,
        level: float = 0.9,
        *,
        lowest: ArrayLike | None = None,
        highest: ArrayLike | None = None,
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

    def sets(self, X: TableLike, level: float = 0.9, *, allow_empty: bool = True) -> Mask:
        """Rows by `classes_`: whether the class is in the row's set.

        A model that is right more often than `level` gives its least sure rows no class. Without
        `allow_empty` they get the likeliest, and coverage rises to the model's accuracy or above.
        """
        view = EnsembleView.of(self.model)
        if view.task.is_regression:
            raise ValueError("Sets are for classes. A regressor has intervals(X, level).")
        limit = self.errors.limit(level)
        probabilities = view.predict(view.read(X))
        return classes_within(
            probabilities if allow_empty else with_likeliest_certain(probabilities), limit
        )


def conformal(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    cv: CVLike = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    random_state: RandomStateLike = 0,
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
    data = replace(data, groups=group_codes(groups, data.n_rows))
    seed = int(draw_seeds(random_state, 1)[0])
    held_out = held_out_predictions(view, data, cv, seed)
    units = held_out.rows if data.split_units is None else data.split_units[held_out.rows]
    errors = HeldOutErrors.of(data.take(held_out.rows), held_out.predicted, units)
    return Conformal(view.model, errors, held_out.source)
