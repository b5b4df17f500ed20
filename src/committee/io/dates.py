"""Dates and times of day. A time with a zone becomes UTC."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.io.words import flags

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_WEEKDAY}(?P<day>\d\d?)\.?[- /]?{_NAME}[- /]?{_YEAR}",
    rf"{_WEEKDAY}{_NAME} (?P<day>\d\d?),? {_YEAR}",
)
_BY_DAY_FIRST = {
    True: rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    False: rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
}


def parse_dates(words: pa.Array, day_first: bool) -> NDArray[np.datetime64]:
    """Each word's moment, or NaT.

    >>> print(*parse_dates(pa.array(["3/4/24 1:30 PM", "31 Jan 2024", "31/31/2024"]), True))
    2024-04-03T13:30:00.000000 2024-01-31T00:00:00.000000 NaT
    """
    moments = np.full(len(words), "NaT", "datetime64[us]")
    waiting = np.arange(len(words))
    words = pc.utf8_lower(words)
    for date in (*_UNAMBIGUOUS, _BY_DAY_FIRST[day_first]):
        parts = pc.extract_regex(words.take(waiting), rf"^{date}(?:(?:t|,? +){_TIME}{_ZONE})?$")
        matched = flags(parts.is_valid())
        if matched.any():
            parts = parts.filter(matched)
            moments[waiting[matched]] = _days(parts) + _time_of_day(parts) - _zone_offset(parts)
            waiting = waiting[~matched]
    return moments


def parse_times(words: pa.Array) -> NDArray[np.timedelta64]:
    """Each word's time since midnight, or NaT."""
    parts = pc.extract_regex(pc.utf8_lower(words), f"^{_TIME}$")
    return np.where(flags(parts.is_valid()), _time_of_day(parts), np.timedelta64("NaT", "us"))


def spreadsheet_dates(serials: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """Dates from the day numbers that a spreadsheet shows once a column has lost its format."""
    days = np.where((serials > 10_000) & (serials < 80_000), serials, np.nan)
    return np.datetime64("1899-12-30") + _duration(np.round(days * 86_400))


def _field(parts: pa.StructArray, name: str, default: str = "0") -> NDArray[np.float64]:
    if parts.type.get_field_index(name) < 0:
        return np.full(len(parts), float(default))
    text = parts.field(name)
    month = pc.add(pc.index_in(text, pa.array(_MONTHS)), 1).cast(pa.string())
    return pc.coalesce(month, pc.if_else(pc.equal(text, ""), default, text)).cast("f8").to_numpy()


def _duration(seconds: NDArray[np.float64]) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _days(parts: pa.StructArray) -> NDArray[Any]:
    year = _field(parts, "year")
    year = year + np.select([year < 69, year < 100], [2000, 1900])
    fields = {"year": year, "month": _field(parts, "month"), "day": _field(parts, "day", "1")}
    return pd.to_datetime(fields, errors="coerce").to_numpy("datetime64[us]")


def _time_of_day(parts: pa.StructArray) -> NDArray[np.timedelta64]:
    hour, minute, second = (_field(parts, name) for name in ("hour", "minute", "second"))
    half = parts.field("half")
    hour = np.where(flags(pc.equal(half, "")), hour, hour % 12 + 12 * flags(pc.equal(half, "pm")))
    return _duration(np.where(minute < 60, 3600 * hour + 60 * minute + second, np.nan))


def _zone_offset(parts: pa.StructArray) -> NDArray[np.timedelta64]:
    seconds = 3600 * _field(parts, "zone_hour") + 60 * _field(parts, "zone_minute")
    return _duration(np.where(flags(pc.equal(parts.field("sign"), "-")), -seconds, seconds))
