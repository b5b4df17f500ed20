"""Checks of estimators' parameters, and seeds."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from committee.data.types import RandomStateLike

SEED_LIMIT = 2**31  # Every seed is below this, since some libraries hold a seed in an int32.


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


def check_number(
    name: str,
    value: object,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    integer: bool = False,
    closed: Literal["both", "left", "right", "neither"] = "both",
    optional: bool = False,
) -> None:
    """Require a finite number in a range, or None if it is `optional`.

    >>> check_number("subsample", 0, 0, 1, closed="right")
    Traceback (most recent call last):
    committee.core.parameters.ParameterError: subsample must be a number in (0, 1], not 0.
    """
    if optional and value is None:
        return
    has_low = closed in ("both", "left") and low > -np.inf
    has_high = closed in ("both", "right") and high < np.inf
    is_wrong_type = isinstance(value, bool) or (integer and not isinstance(value, Integral))
    if isinstance(value, Real) and not is_wrong_type:
        number = float(value)
        if low < number < high or (has_low and number == low) or (has_high and number == high):
            return
    span = f"{'[' if has_low else '('}{low}, {high}{']' if has_high else ')'}"
    kind = f"{'None or ' if optional else ''}{'an integer' if integer else 'a number'}"
    raise ParameterError(f"{name} must be {kind} in {span}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of a few values: text, None or booleans."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ParameterError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_flag(name: str, value: object) -> None:
    check_choice(name, value, (True, False))


def draw_seeds(random_state: RandomStateLike, count: int) -> NDArray[np.int64]:
    """Seeds for members. For an integer `random_state`, a larger `count` extends the same list."""
    # An integer seeds a Generator, because a RandomState is slow to make.
    if isinstance(random_state, np.random.Generator | int | np.integer):
        return np.random.default_rng(random_state).integers(SEED_LIMIT - 1, size=count)
    return check_random_state(random_state).randint(SEED_LIMIT - 1, size=count).astype(np.int64)
