"""Choose the century for years that are written with two digits."""

import datetime

import numpy as np
from numpy.typing import NDArray

from committee.data.parsing.value_format import ValueFormat

CENTURY = 100
EPOCH_YEAR = 1970

_MIN_UNUSED_YEARS = 20  # A shorter run of years without a date may be chance.
_NEAR_YEARS = 5
_MAX_YEARS_OF_USE = 20
_MAX_FIRST_YEAR = 9900


def first_year_of_two_digits(years: NDArray[np.integer], are_past: bool) -> int:
    """The start of the century that suits these years from 0 to 99, of which each row has one.

    They lie in the past, unless they are close together and around the present, as due dates are.
    """
    this_year = datetime.date.today().year
    distinct = np.unique(years)
    steps = np.diff(distinct, append=distinct[0] + CENTURY)
    if are_past or steps.max() <= _MIN_UNUSED_YEARS:
        return first_year_around(this_year - (this_year - distinct) % CENTURY)
    earliest = distinct[(steps.argmax() + 1) % len(distinct)]
    in_order = earliest + (years - earliest) % CENTURY
    centuries = (this_year + _NEAR_YEARS - int(np.median(in_order))) // CENTURY
    return first_year_around(in_order + CENTURY * centuries)


def first_year_around(years: NDArray[np.integer]) -> int:
    """The start of a century that holds these full years, as far as one can.

    It ends at the present, or later if the years reach the present, since new rows will go on.
    """
    this_year = datetime.date.today().year
    earliest, latest = int(years.min()), int(years.max())
    if latest - earliest >= CENTURY:  # Such extremes may be placeholders, as the year 9999 is.
        return this_year - CENTURY + 1
    last = this_year
    if latest >= this_year - _NEAR_YEARS:
        n_unused = CENTURY - 1 - (latest - earliest)
        last = max(this_year, latest + min(_MAX_YEARS_OF_USE, n_unused // 2))
    return min(earliest, last - CENTURY + 1, _MAX_FIRST_YEAR)


def format_of_dates(dates: NDArray[np.datetime64]) -> ValueFormat:
    """The format in which to read later text, for a column that has these dates in training."""
    present = dates[~np.isnat(dates)]
    if not len(present):
        return ValueFormat("date")
    extremes = np.array([present.min(), present.max()]).astype("datetime64[Y]")
    return ValueFormat("date", first_year=first_year_around(extremes.astype(int) + EPOCH_YEAR))
