"""Which columns a model can learn from."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from committee.data.distinct_values import count_values
from committee.data.text.kinds import text_kind
from committee.io.header import positional_name

_ID_DISTINCT_SHARE = 0.95
_MIN_ROWS_TO_JUDGE_A_COUNTER = 20
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index|ref|no|nr|number)\.?$|^id[\W_]|^#$|^unnamed)"
    r"|[a-z](Id|ID|No|Number|Key)$"
)


def find_roles(
    frame: pd.DataFrame, given: Mapping[str, str], keep: Collection[str]
) -> dict[str, str]:
    """Each column's role: as `given`, or 'feature', or the reason why it cannot be one."""
    roles = {}
    for name, values in frame.items():
        if name in given:
            roles[name] = given[name]
        elif name in keep:
            roles[name] = "feature"
        else:
            roles[name] = reason_to_drop(values) or "feature"
    return roles


def is_constant(values: pd.Series) -> bool:
    """One value beside missing values is not constant, since being missing may be informative."""
    # NumPy's operators have a small part of the fixed cost of pandas', which wide tables multiply.
    array = (
        values.cat.codes if isinstance(values.dtype, pd.CategoricalDtype) else values
    ).to_numpy()
    return bool(pd.isna(array).all() or (array == array[0]).all())


def reason_to_drop(values: pd.Series) -> str | None:
    """'empty', 'constant' or 'id' for a column that cannot help; else None."""
    if is_constant(values):
        return "empty" if pd.isna(values.iloc[0]) else "constant"
    if isinstance(values.dtype, pd.CategoricalDtype):
        distinct, counts = count_values(values)
        return "id" if text_kind([str(each) for each in distinct], counts) == "id" else None
    return "id" if values.dtype.kind in "if" and _is_numeric_id(values) else None


def is_named_id(name: str) -> bool:
    """Whether the name is one that ids have, such as customer_id or OrderNo."""
    return bool(_ID_NAME.search(name))


def _is_numeric_id(values: pd.Series) -> bool:
    """Distinct whole numbers under an id's name are ids, and so is a row counter under any name."""
    name = str(values.name)
    if is_named_id(name) or name == positional_name(0):
        present = values.dropna()
        is_distinct = present.nunique() > _ID_DISTINCT_SHARE * len(values)
        return bool(is_distinct and (present == present.round()).all())
    may_count_rows = len(values) >= _MIN_ROWS_TO_JUDGE_A_COUNTER and values.array[0] in (0, 1)
    return bool(may_count_rows and (np.diff(values.to_numpy()) == 1).all())
