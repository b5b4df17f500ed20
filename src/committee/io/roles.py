"""Which columns a model can learn from, and the numbers that it gets from a date."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from committee.io.header import unnamed

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index|ref|no|nr|number)\.?$|^id[\W_]|^#$|^unnamed)"
    r"|[a-z](Id|ID|No|Number|Key)$"
)

# The first part of each kind orders the rows; the others are its cycles.
PARTS: dict[str, dict[str, Callable[[pd.Series], Any]]] = {
    "date": {
        "days": lambda dates: (dates - pd.Timestamp(0).as_unit("us")) / pd.Timedelta(days=1),
        "month": lambda dates: dates.dt.month,
        "day": lambda dates: dates.dt.day,
        "weekday": lambda dates: dates.dt.day_of_week,
        "hour": lambda dates: dates.dt.hour + dates.dt.minute / 60,
    },
    "time": {"hours": lambda times: times / pd.Timedelta(hours=1)},
}


def is_constant(values: pd.Series) -> bool:
    """One value beside gaps is not constant: the gaps may tell something."""
    return bool(values.isna().all() or (values == values.iloc[0]).all())


def reason_to_drop(values: pd.Series) -> str | None:
    """'empty', 'constant', 'id' or 'free text' for a column that cannot help; else None."""
    if is_constant(values):
        return "empty" if pd.isna(values.iloc[0]) else "constant"
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _reason_to_drop_text(values)
    return "id" if values.dtype.kind in "if" and _numbers_rows(values) else None


def _reason_to_drop_text(values: pd.Series) -> str | None:
    n_present = values.count()
    if n_present < 5:
        return None
    distinct = values.nunique() / n_present
    length = np.mean([len(level) for level in values.cat.categories[:1000]])
    if length > 50 and distinct > 0.5:
        return "free text"
    return "id" if distinct > 0.95 and n_present > len(values) / 2 else None


def is_named_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _numbers_rows(values: pd.Series) -> bool:
    name, present = str(values.name), values.dropna()
    if is_named_id(name) or name == unnamed(0):
        is_distinct = present.nunique() > 0.95 * len(values)
        return bool(is_distinct and (present == present.round()).all())
    counts_up = len(values) >= 20 and values.iloc[0] in (0, 1)
    return bool(counts_up and (np.diff(values) == 1).all())
