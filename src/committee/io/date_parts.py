"""The features into which the first release split a file's dates. Its saved models need them."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def _days_since_1970(dates: pd.Series) -> pd.Series:
    """NumPy divides, because the rounding of pandas differs between its versions."""
    spans = dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return pd.Series(spans / np.timedelta64(1, "D"), dates.index)


# The features of a date or a time. The first of each kind grows with it, and the rest are cyclic.
DATE_PARTS: dict[str, dict[str, Callable[[pd.Series], pd.Series]]] = {
    "date": {
        "days": _days_since_1970,
        "month": lambda dates: dates.dt.month,
        "day": lambda dates: dates.dt.day,
        "weekday": lambda dates: dates.dt.day_of_week,
        "hour": lambda dates: dates.dt.hour + dates.dt.minute / 60,
    },
    "time": {"hours": lambda times: times / pd.Timedelta(hours=1)},
}
