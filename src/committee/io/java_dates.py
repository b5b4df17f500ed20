"""Dates in a pattern of Java's SimpleDateFormat, which is how ARFF declares them."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta

from committee.data.text_values import quoted

_PATTERN_PART = re.compile(r"'(?:[^']|'')+'(?!')|''|([A-Za-z])\1*|.", re.DOTALL)
_NUMERIC_LETTERS = "yMLdDHkKhmsS"
_ZONE = r"[a-z]{0,3}[-+]\d\d?(?::?\d\d)?|[a-z]{1,4}"
_TEXT_FIELDS = {"E": "[a-z]+", "a": "[ap]m", "z": _ZONE, "Z": _ZONE, "X": _ZONE}
_OFFSET = re.compile(r"(?:GMT|UTC)?([-+])(\d\d?):?(\d\d)?")
_MONTHS = "january february march april may june july august september october november december"
_ABBREVIATION_LENGTH = 3
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:_ABBREVIATION_LENGTH])
}
_HOURS = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}
# These are Java's meanings in an English locale. IST is left out, as three countries claim it.
_ZONES_BY_HOURS_EAST = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "EDT",
    0: "Z UTC GMT WET",
    1: "CET WEST BST",
    2: "EET CEST",
    3: "MSK EEST",
    9: "JST KST",
    10: "AEST",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS_EAST = {
    name: hours for hours, names in _ZONES_BY_HOURS_EAST.items() for name in names.split()
}
_MAX_YEARS_AHEAD = 20  # Java puts a year of two digits in the century that ends then.
_MILLISECOND_DIGITS = 3
_DEFAULT_YEAR = "1970"


class JavaDateFormat:
    """A parser for one pattern. A date with a zone becomes UTC.

    >>> print(JavaDateFormat("d MMM yyyy h:mm a z").parse("3 Mar 2024 1:30 PM PST"))
    2024-03-03 21:30:00
    """

    def __init__(self, pattern: str) -> None:
        parts = [match[0] for match in _PATTERN_PART.finditer(pattern)]
        self._widths: dict[str, int] = {}
        expressions = []
        for part, following in zip(parts, [*parts[1:], ""], strict=False):
            if not (part.isascii() and part.isalpha()):
                expressions.append(_literal_expression(part))
                continue
            letter = "M" if part[0] == "L" else part[0]
            expression = _field_expression(part, following)
            if expression is None or letter in self._widths:
                raise ValueError(f"cannot read {part!r} in the date format {quoted(pattern)}")
            self._widths[letter] = len(part)
            expressions.append(f" *(?P<{letter}>{expression})")
        self._expression = re.compile("".join(expressions), re.IGNORECASE | re.ASCII)
        self._this_year = datetime.now().year

    def parse(self, text: str) -> datetime:
        """Raise a ValueError or KeyError if the text is no date in this pattern."""
        match = self._expression.fullmatch(text)
        if match is None:
            raise ValueError(text)
        fields = match.groupdict()
        month = fields.get("M", "1")
        date = datetime(
            year=self._year(fields.get("y", _DEFAULT_YEAR)),
            month=int(month) if month.isdigit() else _MONTH_NUMBERS[month.lower()],
            day=int(fields.get("d", 1)),
            hour=_hour(fields),
            minute=int(fields.get("m", 0)),
            second=int(fields.get("s", 0)),
            microsecond=self._microsecond(fields.get("S", "0")),
        )
        if "D" in fields:
            year = date.year
            date = date.replace(month=1, day=1) + timedelta(days=int(fields["D"]) - 1)
            if date.year != year:
                raise ValueError(text)
        zone = fields.get("z") or fields.get("Z") or fields.get("X")
        return date - _offset(zone.upper()) if zone else date

    def _year(self, digits: str) -> int:
        if len(digits) != 2 or self._widths["y"] > 2:
            return int(digits)
        last_year = self._this_year + _MAX_YEARS_AHEAD - 1
        return last_year - (last_year - int(digits)) % 100

    def _microsecond(self, digits: str) -> int:
        """Java counts milliseconds, so 0.5 is 5 of them. Other programs write longer fractions."""
        if len(digits) > _MILLISECOND_DIGITS:
            return int(digits.ljust(6, "0")[:6])
        return 1000 * int(digits)


def _literal_expression(part: str) -> str:
    if part != "''" and len(part) > 1:
        part = part[1:-1]
    return re.escape(part.replace("''", "'"))


def _is_numeric(part: str) -> bool:
    is_month_name = part.startswith(("MMM", "LLL"))
    return part.startswith(tuple(_NUMERIC_LETTERS)) and not is_month_name


def _field_expression(part: str, following: str) -> str | None:
    if _is_numeric(part):
        # The number of letters matters only where it tells two numbers apart, as in yyyyMMdd.
        return rf"\d{{{len(part)}}}" if _is_numeric(following) else r"\d{1,9}"
    return "[a-z]+" if part[0] in "ML" else _TEXT_FIELDS.get(part[0])


def _hour(fields: Mapping[str, str]) -> int:
    afternoon = 12 if fields.get("a", "").lower() == "pm" else 0
    for letter, allowed in _HOURS.items():
        if letter in fields:
            hour = int(fields[letter])
            if hour not in allowed:
                raise ValueError(hour)
            return hour % 24 if letter in "Hk" else hour % 12 + afternoon
    return afternoon


def _offset(zone: str) -> timedelta:
    if match := _OFFSET.fullmatch(zone):
        sign, hours, minutes = match.groups("0")
        return timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    return timedelta(hours=_HOURS_EAST[zone])
