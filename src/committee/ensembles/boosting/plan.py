"""The number of rounds and the learning rate of a fit."""

from typing import NamedTuple

import numpy as np

from committee.data.dataset import Dataset
from committee.ensembles.boosting.parameters import (
    FIXED_RATE,
    GradientBoostingParameters,
    or_default,
)
from committee.ensembles.boosting.path_search import PathLosses
from committee.ensembles.boosting.schedule import rounded

_MAX_PATH_LENGTH = 40.0
_MIN_PATH_LENGTH = 0.03  # It leaves the predictions nearly constant, but still orders the rows.
_UNTESTED_PATH_LENGTH = 10.0  # This is for a fit that can hold no rows out.
_SHORT_STEP_FACTOR = 1.1  # Short steps go so much further than the search's before they overfit.
_ROW_EXPONENT = 0.4  # The best path length grows as this power of the training rows.
# Where the loss fell by these shares in the second half of the search and had not turned, the path
# is longer by these factors.
_LATE_FALLS = (0.0, 0.1)
_EXTRAPOLATION_FACTORS = (1.0, 2.0)
# Chance often lowers the held-out loss by the first of these numbers of standard errors, and seldom
# by the second. Below that, the path is shortened.
_Z_SCORES = (0.5, 1.7)
# Among a dozen rows, some column may separate the classes by chance, and no held-out row can tell.
_MAX_PATH_LENGTH_PER_ROW = 0.4

# Between these path lengths, the rounds rise evenly. The rate follows from the two.
_PATH_LENGTHS = (0.0, 2.0, 10.0, _MAX_PATH_LENGTH)
_ROUNDS = (30, 90, 170, 280)
_MAX_ROUNDS = 10_000  # Only a user's low learning rate leads to so many.


class BoostingPlan(NamedTuple):
    """What is settled before the first round."""

    n_rounds: int
    automatic_rate: float | None = None  # None stands for a fit with the fixed defaults.
    shift: float = 0.0  # What held-out rows add to the intercept. See `rare_class`.
    search: PathLosses | None = None


def plan_for_early_stopping(model: GradientBoostingParameters) -> BoostingPlan:
    """The longest path, which `n_iter_no_change` will cut short."""
    rate = float(or_default(model.learning_rate, FIXED_RATE))
    return _plan_at_rate(_MAX_PATH_LENGTH, rate)


def plan_from_search(
    model: GradientBoostingParameters, search: PathLosses | None, training: Dataset
) -> BoostingPlan:
    """The plan for a fit to these rows. `search` is None if no rows could be held out."""
    if search is None:
        return _plan_for_length(model, _UNTESTED_PATH_LENGTH, training, max_rate=FIXED_RATE)
    confidence = float(np.interp(search.z_score, _Z_SCORES, (0.0, 1.0)))
    length = max(confidence * _best_length(search, training.n_rows), _MIN_PATH_LENGTH)
    plan = _plan_for_length(model, length, training, max_rate=search.learning_rate)
    return plan._replace(shift=confidence * float(search.shifts[search.best]), search=search)


def _plan_for_length(
    model: GradientBoostingParameters, length: float, training: Dataset, max_rate: float
) -> BoostingPlan:
    if training.task.is_classification:
        length = min(length, _MAX_PATH_LENGTH_PER_ROW * training.n_rows)
    rate = min(rounded(length / np.interp(length, _PATH_LENGTHS, _ROUNDS)), max_rate)
    return _plan_at_rate(length, float(or_default(model.learning_rate, rate)))


def describe_choices(name: str, plan: BoostingPlan, choices: dict[str, object]) -> str:
    """What `verbose` prints before the first round of the estimator with this name."""
    settings = ", ".join(f"{parameter}={value!r}" for parameter, value in choices.items())
    if (search := plan.search) is None:
        return f"{name} runs up to {settings}"
    return f"{name} chose, on {search.n_validation_rows:,} held-out rows, {settings}"


def _plan_at_rate(length: float, rate: float) -> BoostingPlan:
    n_rounds = round(min(length / rate, _MAX_ROUNDS)) if rate else 1
    return BoostingPlan(max(n_rounds, 1), rate)


def _best_length(search: PathLosses, n_rows: int) -> float:
    """The path length for shorter steps and more rows than the search had."""
    length = search.lengths[search.best]
    if search.best == len(search.lengths) - 1:
        last = search.losses[-1]
        halfway = np.interp(length / 2, search.lengths, search.losses)
        # A loss that is known only up to a constant is measured against its whole fall.
        unit = last if last > 0 else search.losses[0] - last
        length *= np.interp((halfway - last) / unit, _LATE_FALLS, _EXTRAPOLATION_FACTORS)
    length *= _SHORT_STEP_FACTOR * (n_rows / search.n_training_rows) ** _ROW_EXPONENT
    return float(min(length, _MAX_PATH_LENGTH))
