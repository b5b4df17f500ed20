"""Dates and times of day. A time with a zone becomes UTC."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.parsing.centuries import CENTURY, EPOCH_YEAR
from committee.data.parsing.patterns import extract, matches
from committee.data.parsing.screening import MONTHS, WEEKDAYS
from committee.data.parsing.strings import to_mask
from committee.data.parsing.value_format import PLAIN_DATE, ValueFormat
from committee.engine.runtime.arrays import Floats, Mask

_Groups: TypeAlias = dict[str, pa.Array]  # The text of each named group of a pattern.


_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<am_pm>[ap]m)?"
_DAYS = r"(?P<days>-?\d{1,7}) days?,? ?\+?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_CLOCK = rf"(?:(?:t|,? +){_TIME}{_ZONE})?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
# Without a day beside it, a month must be spelled rightly, since Market-22 is a label.
_ENDING = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
_EXACT_MONTH_NAME = rf"(?P<month>{'|'.join(MONTHS)})(?:{_ENDING})?\.?"
_WEEKDAY = rf"(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    rf"{_WEEKDAY}(?P<day>\d\d?)\.?[- /]?{_MONTH_NAME}[- /]?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH_NAME} (?P<day>\d\d?),? {_YEAR}",
)
_FULL_YEAR = r"(?P<year>(?:19|20)\d\d)"
# A month or a quarter stands for its first day.
_FURTHER_FORMS = (
    rf"{_FULL_YEAR}(?P<month>\d\d)(?P<day>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)"
    rf"(?P<second>\d\d(?:\.\d+)?)?{_ZONE}",
    rf"{_EXACT_MONTH_NAME}(?:[-/]| ?'){_YEAR}",
    rf"{_EXACT_MONTH_NAME},? ?{_FULL_YEAR}",
    rf"{_FULL_YEAR}[- /]{_EXACT_MONTH_NAME}(?:[- /](?P<day>\d\d?))?",
    rf"{_FULL_YEAR}(?:/|m|年)(?P<month>\d\d?)月?",
    rf"(?P<month>\d\d?)[-/]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[- /]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[- /]?{_FULL_YEAR}",
    rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th) (?:of )?{_MONTH_NAME},? {_YEAR}{_CLOCK}",
    rf"{_WEEKDAY}{_MONTH_NAME}[- /](?P<day>\d\d?)(?:st|nd|rd|th)?(?:[-/]|, ?| ){_YEAR}{_CLOCK}",
    rf"{_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?) {_TIME}{_ZONE} {_FULL_YEAR}",
    rf"(?P<day>\d\d?)[-/]?{_MONTH_NAME}[-/]?{_YEAR}:{_TIME}{_ZONE}",
)
_BY_DAY_FIRST = {
    True: rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    False: rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
}
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_MIN_SERIAL, _MAX_SERIAL = 10_000, 80_000  # These day numbers fall in 1927 and 2119.
_SECONDS_PER_DAY = 86_400
_MIN_COMPACT, _MAX_COMPACT = 1800_00_00, 2200_00_00  # These are dates written as yyyymmdd.
_MONTHS_PER_QUARTER = 3


class DateFields(NamedTuple):
    """The parts of each string's date. The month is 0 for a string that is no date."""

    year: NDArray[np.int64]
    month: NDArray[np.int64]
    day: NDArray[np.int64]
    time: NDArray[np.timedelta64]  # The time since that day's midnight in UTC.
    is_short: Mask  # Whether the year has two digits.

    def to_dates(self, first_year: int) -> NDArray[np.datetime64]:
        """Two-digit years fall in the century that starts with `first_year`."""
        year = np.where(self.is_short, first_year + (self.year - first_year) % CENTURY, self.year)
        return _days(year, self.month, self.day) + self.time


def parse_dates(strings: pa.Array, value_format: ValueFormat) -> NDArray[np.datetime64]:
    """Each string's date and time, or NaT.

    >>> strings = pa.array(["3/4/24 1:30 PM", "31 Jan 2024", "31/31/2024"])
    >>> print(*parse_dates(strings, ValueFormat("date", day_first=True)))
    2024-04-03T13:30:00.000000 2024-01-31T00:00:00.000000 NaT
    """
    return split_dates(strings, value_format).to_dates(value_format.first_year)


def plain_dates(strings: pa.Array) -> NDArray[np.datetime64] | None:
    """The dates, or None unless every one is written as a program would. This is fast."""
    if matches(strings, f"^{PLAIN_DATE.pattern}$").sum() + strings.null_count < len(strings):
        return None
    try:
        return strings.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:  # The calendar lacks one of the days.
        return None


def split_dates(strings: pa.Array, value_format: ValueFormat) -> DateFields:
    """The month comes first, unless the format says that the day does."""
    year, month, day = np.zeros((3, len(strings)), np.int64)
    time = np.zeros(len(strings), "timedelta64[us]")
    is_short = np.zeros(len(strings), bool)
    in_order = _BY_DAY_FIRST[bool(value_format.day_first)]
    patterns = [pattern + _CLOCK for pattern in (*_UNAMBIGUOUS, in_order)]
    if not value_format.basic:
        patterns += _FURTHER_FORMS
    unparsed = np.flatnonzero(to_mask(strings.is_valid()))
    strings = pc.utf8_lower(strings)
    for pattern in patterns:
        if not len(unparsed):
            break
        # Finding the matches is many times as fast as extracting their groups.
        matched = matches(strings.take(unparsed), f"^{pattern}$")
        if not matched.any():
            continue
        found, unparsed = unparsed[matched], unparsed[~matched]
        groups = extract(strings.take(found), f"^{pattern}$")
        year[found] = _field(groups, "year")
        months_before = _MONTHS_PER_QUARTER * (_field(groups, "quarter", 1) - 1)
        month[found] = months_before + _field(groups, "month", 1)
        day[found] = _field(groups, "day", 1)
        time[found] = _time_of_day(groups) - _zone_offset(groups)
        has_two_digits = to_mask(pc.equal(pc.binary_length(groups["year"]), 2))
        is_short[found] = year[found] < CENTURY if value_format.basic else has_two_digits
    return DateFields(year, month, day, time, is_short)


def parse_times(strings: pa.Array) -> NDArray[np.timedelta64]:
    """Each string's time since midnight, or its duration as in "2 days 01:30:00", or NaT."""
    groups = extract(pc.utf8_lower(strings), f"^(?:{_DAYS})?(?:{_TIME})?$")
    times = _duration(_SECONDS_PER_DAY * _field(groups, "days")) + _time_of_day(groups)
    return np.where(to_mask(groups["days"].is_valid()), times, np.timedelta64("NaT", "us"))


def numeric_dates(numbers: Floats, basic: bool = False) -> NDArray[np.datetime64]:
    """Dates from the day numbers of spreadsheets and, unless `basic`, from such as 20210305."""
    days = np.where((numbers > _MIN_SERIAL) & (numbers < _MAX_SERIAL), numbers, np.nan)
    dates = _SPREADSHEET_EPOCH + _duration(np.round(days * _SECONDS_PER_DAY))
    is_compact = (
        (numbers > _MIN_COMPACT) & (numbers < _MAX_COMPACT) & (numbers == np.trunc(numbers))
    )
    if not basic and is_compact.any():
        year_and_month, day = np.divmod(numbers[is_compact].astype(np.int64), 100)
        year, month = np.divmod(year_and_month, 100)
        dates[is_compact] = _days(year, month, day)
    return dates


def _n_rows(groups: _Groups) -> int:
    return len(next(iter(groups.values())))


def _field(groups: _Groups, name: str, default: int = 0) -> Floats:
    """A named group of the matches, as numbers. The name of a month gives its number."""
    if name not in groups:
        return np.full(_n_rows(groups), float(default))
    text = groups[name]
    if name == "month":
        text = pc.coalesce(pc.add(pc.index_in(text, pa.array(MONTHS)), 1).cast(pa.string()), text)
    return (
        pc.if_else(pc.equal(text, ""), str(default), text).cast("f8").to_numpy(zero_copy_only=False)
    )


def _field_equals(groups: _Groups, name: str, text: str) -> Mask:
    if name not in groups:
        return np.zeros(_n_rows(groups), bool)
    return to_mask(pc.equal(groups[name], text))


def _duration(seconds: Floats) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _days(
    year: NDArray[np.int64], month: NDArray[np.int64], day: NDArray[np.int64]
) -> NDArray[np.datetime64]:
    """NaT where the calendar has no such day."""
    months = (len(MONTHS) * (year - EPOCH_YEAR) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    exists = (year > 0) & (month >= 1) & (month <= len(MONTHS))
    exists &= days.astype("datetime64[M]") == months
    return np.where(exists, days, np.datetime64("NaT", "D")).astype("datetime64[us]")


def _time_of_day(groups: _Groups) -> NDArray[np.timedelta64]:
    hour, minute, second = (_field(groups, name) for name in ("hour", "minute", "second"))
    hour = np.where(_field_equals(groups, "am_pm", "am"), hour % 12, hour)
    hour = np.where(_field_equals(groups, "am_pm", "pm"), hour % 12 + 12, hour)
    return _duration(np.where(minute < 60, 3600 * hour + 60 * minute + second, np.nan))


def _zone_offset(groups: _Groups) -> NDArray[np.timedelta64]:
    seconds = 3600 * _field(groups, "zone_hour") + 60 * _field(groups, "zone_minute")
    return _duration(np.where(_field_equals(groups, "sign", "-"), -seconds, seconds))
