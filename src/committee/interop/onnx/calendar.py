"""The calendar parts of a date, computed inside the graph."""

import numpy as np

from committee.data.encoders.calendar import DAYS_PER_CYCLE, PARTS_OF_DAY_NUMBER, part_by_day
from committee.interop.onnx.graph import Tensor, apply, gather

# These durations are in microseconds.
_SECOND = 1e6
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR


def calendar_tensors(seconds: Tensor) -> dict[str, Tensor]:
    """The graph's counterpart of `calendar_part`. A missing or infinite date is NaN in each.

    It also gives the time in "days" and in "hours", which the first release's command line used.
    """
    zero_or_nan = seconds - seconds
    time = apply("Round", seconds * _SECOND) + zero_or_nan
    day, time_of_day = _divmod(time, _DAY)
    hour, time_of_hour = _divmod(time_of_day, _HOUR)
    minute, _ = _divmod(time_of_hour, _MINUTE)
    parts = {"days": time / _DAY, "hours": time / _HOUR, "hour": hour + minute / 60.0}
    day_of_cycle = apply("Mod", day.fill_nan(0.0).cast(np.int64), DAYS_PER_CYCLE)
    for name in PARTS_OF_DAY_NUMBER:
        parts[name] = gather(part_by_day(name), day_of_cycle).cast(np.float64) + zero_or_nan
    return parts


def _divmod(time: Tensor, unit: float) -> tuple[Tensor, Tensor]:
    quotient = apply("Floor", time / unit)
    return quotient, time - quotient * unit
