"""Quick tests, which spare most columns a dozen slow patterns."""

import re
from collections.abc import Iterable

from committee.data.parsing.units import CURRENCY

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
PROBED_STRINGS = 200
MAX_DISTINCT_STRAYS = 3  # A column of many distinct values keeps its kind beside so many words.
MIN_DISTINCT_AMOUNTS = 11  # Fewer distinct numbers may well be the names of categories.

_MAX_CHARACTERS = 64
# Every number, date and duration matches this. A date may start with a weekday and a month.
_MAY_BE_VALUE = re.compile(
    rf"\W*((?i:inf(inity)?\W*$)|({CURRENCY}\W*|(?i:q|({'|'.join(MONTHS + WEEKDAYS)})\D*))?\d)"
)
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum)([\W_]?(key|id))?\W*$|(^|[\W_])date[\W_]of[\W_])"
    r"|[a-z]Date(Key)?\W*$"
)
# These name amounts, such as sales_to_date and DaysSinceDate.
_UP_TO_A_DATE = re.compile(
    r"(?:[^\W_][\W_](?i:to|till|until|since)[\W_]?(?i:date)|[a-z](?:To|Till|Until|Since)Date)\W*$"
)


def is_named_date(name: str) -> bool:
    """Whether the name is one under which whole numbers may be dates, such as order_date."""
    return bool(_DATE_NAME.search(name)) and not _UP_TO_A_DATE.search(name)


def may_hold_values(strings: Iterable[str]) -> bool:
    """False if none of the strings can be a number, a date or a duration."""
    return any(len(each) <= _MAX_CHARACTERS and _MAY_BE_VALUE.match(each) for each in strings)
