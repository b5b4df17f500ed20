"""Dates and times of day. A time with a zone becomes UTC."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Floats
from committee.io.strings import to_mask

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<am_pm>[ap]m)?"
_DAYS = r"(?P<days>-?\d{1,7}) days?,? ?\+?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_WEEKDAY}(?P<day>\d\d?)\.?[- /]?{_MONTH_NAME}[- /]?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH_NAME} (?P<day>\d\d?),? {_YEAR}",
)
_BY_DAY_FIRST = {
    True: rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    False: rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
}
_FIRST_YEAR_OF_1900S = 69  # As in POSIX, the two-digit year 69 is 1969, and 68 is 2068.
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_MIN_SERIAL, _MAX_SERIAL = 10_000, 80_000  # These day numbers fall in 1927 and 2119.
_SECONDS_PER_DAY = 86_400


def parse_dates(strings: pa.Array, day_first: bool) -> NDArray[np.datetime64]:
    """Each string's date and time, or NaT.

    >>> print(*parse_dates(pa.array(["3/4/24 1:30 PM", "31 Jan 2024", "31/31/2024"]), True))
    2024-04-03T13:30:00.000000 2024-01-31T00:00:00.000000 NaT
    """
    dates = np.full(len(strings), "NaT", "datetime64[us]")
    unparsed = np.arange(len(strings))
    strings = pc.utf8_lower(strings)
    for pattern in (*_UNAMBIGUOUS, _BY_DAY_FIRST[day_first]):
        matches = pc.extract_regex(
            strings.take(unparsed), rf"^{pattern}(?:(?:t|,? +){_TIME}{_ZONE})?$"
        )
        matched = to_mask(matches.is_valid())
        if matched.any():
            matches = matches.filter(matched)
            dates[unparsed[matched]] = (
                _days(matches) + _time_of_day(matches) - _zone_offset(matches)
            )
            unparsed = unparsed[~matched]
    return dates


def parse_times(strings: pa.Array) -> NDArray[np.timedelta64]:
    """Each string's time since midnight, or its duration as in "2 days 01:30:00", or NaT."""
    matches = pc.extract_regex(pc.utf8_lower(strings), f"^(?:{_DAYS})?(?:{_TIME})?$")
    times = _duration(_SECONDS_PER_DAY * _field(matches, "days")) + _time_of_day(matches)
    return np.where(to_mask(matches.is_valid()), times, np.timedelta64("NaT", "us"))


def spreadsheet_dates(serials: Floats) -> NDArray[np.datetime64]:
    """Dates from the day numbers that a spreadsheet shows once a column has lost its format."""
    days = np.where((serials > _MIN_SERIAL) & (serials < _MAX_SERIAL), serials, np.nan)
    return _SPREADSHEET_EPOCH + _duration(np.round(days * _SECONDS_PER_DAY))


def _field(matches: pa.StructArray, name: str, default: str = "0") -> Floats:
    """A named group of the matches, as numbers. The name of a month gives its number."""
    if matches.type.get_field_index(name) < 0:
        return np.full(len(matches), float(default))
    text = matches.field(name)
    month = pc.add(pc.index_in(text, pa.array(_MONTHS)), 1).cast(pa.string())
    return pc.coalesce(month, pc.if_else(pc.equal(text, ""), default, text)).cast("f8").to_numpy()


def _duration(seconds: Floats) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _days(matches: pa.StructArray) -> NDArray[np.datetime64]:
    year = _field(matches, "year")
    year = year + np.select([year < _FIRST_YEAR_OF_1900S, year < 100], [2000, 1900])
    fields = {"year": year, "month": _field(matches, "month"), "day": _field(matches, "day", "1")}
    return pd.to_datetime(fields, errors="coerce").to_numpy("datetime64[us]")


def _time_of_day(matches: pa.StructArray) -> NDArray[np.timedelta64]:
    hour, minute, second = (_field(matches, name) for name in ("hour", "minute", "second"))
    am_pm = matches.field("am_pm")
    noon_offset = np.where(to_mask(pc.equal(am_pm, "pm")), 12, 0)
    hour = np.where(to_mask(pc.equal(am_pm, "")), hour, hour % 12 + noon_offset)
    return _duration(np.where(minute < 60, 3600 * hour + 60 * minute + second, np.nan))


def _zone_offset(matches: pa.StructArray) -> NDArray[np.timedelta64]:
    seconds = 3600 * _field(matches, "zone_hour") + 60 * _field(matches, "zone_minute")
    return _duration(np.where(to_mask(pc.equal(matches.field("sign"), "-")), -seconds, seconds))
