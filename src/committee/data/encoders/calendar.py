"""The parts of a date that repeat, such as its weekday. They are those of UTC."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats

PARTS_OF_DAY_NUMBER = ("month", "day", "weekday")
CALENDAR_PARTS = (*PARTS_OF_DAY_NUMBER, "hour")
DAYS_PER_CYCLE = 146_097  # The calendar repeats after 400 years, and so do the weekdays.

_SECONDS_PER_DAY = 86_400
_WEEKDAY_OF_DAY_ZERO = 3  # 1 January 1970 was a Thursday, and Monday is 0.


def calendar_part(name: str, seconds: Floats) -> Floats:
    """One part of dates that are given in seconds since 1970. Minutes are the hour's fraction.

    >>> [calendar_part(name, np.array([-1800.0, np.nan])).tolist() for name in CALENDAR_PARTS]
    [[12.0, nan], [31.0, nan], [2.0, nan], [23.5, nan]]
    """
    is_missing = ~np.isfinite(seconds)
    whole_seconds = np.floor(np.where(is_missing, 0, seconds)).astype(np.int64)
    days = whole_seconds // _SECONDS_PER_DAY
    if name == "hour":
        minutes = (whole_seconds - days * _SECONDS_PER_DAY) // 60
        hours = minutes // 60
        values = hours + (minutes - hours * 60) / 60
    else:
        values = part_by_day(name)[days % DAYS_PER_CYCLE].astype(np.float64)
    values[is_missing] = np.nan
    return values


@cache
def part_by_day(name: str) -> NDArray[np.uint8]:
    """One of `PARTS_OF_DAY_NUMBER`, for each day of the cycle that starts in 1970."""
    days = np.arange(DAYS_PER_CYCLE)
    if name == "weekday":
        return ((days + _WEEKDAY_OF_DAY_ZERO) % 7).astype(np.uint8)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    if name == "month":
        return (months.astype(np.int64) % 12 + 1).astype(np.uint8)
    return (days - months.astype("datetime64[D]").astype(np.int64) + 1).astype(np.uint8)
