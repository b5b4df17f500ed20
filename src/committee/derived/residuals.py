"""What a quick booster fails to predict out of fold."""

from typing import NamedTuple

import numpy as np

from committee.core.robust import winsorise
from committee.data.dataset import Dataset
from committee.derived.levels import Folds
from committee.derived.outputs import outputs_of
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.boosting.gradient import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

# The booster does not see a feature with more categories, so its effect stays in the residuals.
_MAX_BOOSTED_LEVELS = 32
_N_BOOSTER_FOLDS = 3
_MAX_ROUNDS = 120


class Residuals(NamedTuple):
    """Weighted residuals and their variances, as outputs by rows."""

    values: Floats
    variances: Floats  # Their mean is 1.
    outputs: Floats  # What the booster was to predict.
    importances: Floats  # Each feature's, which is infinite if the booster did not see it.


def quick_residuals(
    data: Dataset, units: Indices | None, folds: Folds, seed: int, n_threads: int
) -> Residuals:
    outputs = outputs_of(data)
    if data.task.is_regression:
        outputs = np.array([winsorise(values, folds.weight) for values in outputs])
    predicted, importances = _predict_out_of_fold(data, outputs, folds, seed, n_threads)
    errors = outputs - predicted
    errors -= np.average(errors, axis=1, weights=folds.weight)[:, None]
    variances = errors**2
    if data.task.is_classification:
        # Squares alone would be far too small in a bin that happens to hold no row of a rare class.
        variances = (variances + predicted * (1 - predicted)) / 2
    values = errors * folds.weight
    variances *= folds.weight**2
    scale = variances.mean(axis=1, keepdims=True)
    scale[scale == 0] = 1
    values /= np.sqrt(scale * _design_effect(values, units))
    return Residuals(values, variances / scale, outputs, importances)


def _design_effect(residuals: Floats, units: Indices | None) -> float:
    """How much the variance of a sum grows because the rows of a unit err together."""
    if units is None or not residuals.any():
        return 1.0
    between_units = sum(np.square(np.bincount(units, values)).sum() for values in residuals)
    return max(1.0, between_units / np.square(residuals).sum())


def _predict_out_of_fold(
    data: Dataset, outputs: Floats, folds: Folds, seed: int, n_threads: int
) -> tuple[Floats, Floats]:
    """The predictions of a small booster for each output, and the importance of each feature."""
    n_levels = data.table.schema.n_levels
    seen = np.flatnonzero(n_levels <= _MAX_BOOSTED_LEVELS)
    numbers = data.table.numbers[:, seen]
    is_classification = data.task.is_classification
    booster = (GradientBoostingClassifier if is_classification else GradientBoostingRegressor)(
        n_estimators=min(_MAX_ROUNDS, round(data.n_rows**0.5)),
        learning_rate=0.15,
        max_leaf_nodes=8,
        min_samples_leaf=10,
        max_features=0.5,
        max_bins=63,
        l2_regularization=1,
        categorical_features=np.flatnonzero(n_levels[seen]),
        n_jobs=n_threads,
        random_state=seed,
    )
    predicted = np.empty_like(outputs)
    importances = np.where(n_levels > _MAX_BOOSTED_LEVELS, np.inf, 0)
    for fold in range(_N_BOOSTER_FOLDS):
        is_test = folds.of_row % _N_BOOSTER_FOLDS == fold
        train = numbers[np.flatnonzero(~is_test)]
        test = numbers[np.flatnonzero(is_test)]
        weight = folds.weight[~is_test] if np.ptp(folds.weight) else None
        for output, values in enumerate(outputs[:, ~is_test]):
            if len(seen) and np.ptp(values):
                booster.fit(train, values, weight)
                predicted[output, is_test] = booster._predict_outputs(test)[:, -1]
                importances[seen] += booster.feature_importances_
            else:
                predicted[output, is_test] = np.average(values, weights=weight)
    return predicted, importances
