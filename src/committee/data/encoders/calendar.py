"""The parts of a date that repeat, such as its weekday. They are those of UTC."""

from collections.abc import Callable

import numpy as np

from committee.engine.runtime.arrays import Floats

SECONDS_PER_DAY = 86_400
_WEEKDAY_OF_DAY_ZERO = 3  # 1 January 1970 was a Thursday, and Monday is 0.


def _days(seconds: Floats) -> Floats:
    return np.floor(seconds / SECONDS_PER_DAY)


def _month(seconds: Floats) -> Floats:
    months = _days(seconds).astype("datetime64[D]").astype("datetime64[M]")
    return (months - np.datetime64("1970-01")) / np.timedelta64(1, "M") % 12 + 1


def _day(seconds: Floats) -> Floats:
    dates = _days(seconds).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")) / np.timedelta64(1, "D") + 1


def _weekday(seconds: Floats) -> Floats:
    return (_days(seconds) + _WEEKDAY_OF_DAY_ZERO) % 7


def _hour(seconds: Floats) -> Floats:
    """Minutes are its fraction."""
    hours, minutes = np.divmod(np.floor((seconds - _days(seconds) * SECONDS_PER_DAY) / 60), 60)
    return hours + minutes / 60


# Each takes seconds since 1970, and gives NaN for NaN.
CALENDAR_PARTS: dict[str, Callable[[Floats], Floats]] = {
    "month": _month,
    "day": _day,
    "weekday": _weekday,
    "hour": _hour,
}
