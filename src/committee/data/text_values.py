"""What a piece of text stands for: a missing value, a number, a boolean, a date or a duration."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd

Meaning: TypeAlias = int | float | pd.Timestamp | pd.Timedelta

MISSING_MARKERS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)
MAX_EXACT_INTEGER = 2**53  # From here on, float64 cannot hold every whole number.

_MAX_CHARACTERS = 64  # No longer text is a number or a time, and the patterns stay quick.
BOOLEANS = {"false": 0, "true": 1}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[-+][\d:]+)?)?")
_DURATION = re.compile(r"(?=.)((?P<days>-?\d+) days?,? ?\+?)?(?P<clock>\d+:\d\d:\d\d(\.\d+)?)?")


def meaning_of(text: str) -> Meaning | None:
    """What a program wrote as this text, or None. A boolean is 0 or 1, and a date is in UTC.

    >>> meaning_of("2.0"), meaning_of("TRUE"), meaning_of("oak")
    (2, 1, None)
    >>> meaning_of("2024-01-31") == meaning_of("2024-01-31T09:00:00+09:00")
    True
    """
    if len(text) > _MAX_CHARACTERS:
        return None
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        return int(number) if number == number.to_integral_value() else _shortest(float(number))
    with suppress(ValueError, OverflowError):
        if _DATE.fullmatch(text):
            date = pd.Timestamp(text)
            return date if date.tz is None else date.tz_convert(None)
        if duration := _DURATION.fullmatch(text):
            days = pd.Timedelta(days=int(duration["days"] or 0))
            return days + pd.Timedelta(duration["clock"] or 0)
    return BOOLEANS.get(text.lower())


def _shortest(number: float) -> float:
    """A widened float32, such as 0.10000000149011612, as the 0.1 that it was made from."""
    with np.errstate(over="ignore"):
        narrow = np.float32(number)
    return float(str(narrow)) if float(narrow) == number else number


def text_to_number(text: str) -> float:
    """A number, 0 or 1 for a boolean, or NaN for a missing-value marker. Other text raises."""
    text = text.strip()
    if text in MISSING_MARKERS:
        return np.nan
    return float(BOOLEANS.get(text.lower(), text))


def quoted(text: object, width: int = 60) -> str:
    """A user's text for a message: in quotes, escaped and short."""
    text = str(text)
    return repr(text if len(text) <= width else f"{text[:width]}...")
