"""Decide whether a text column of an array or a data frame holds numbers, dates or durations."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from committee.data.columns import to_numbers
from committee.data.parsing.screening import MAX_DISTINCT_STRAYS, PROBED_STRINGS, may_hold_values
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.data.text_values import MISSING_MARKERS
from committee.data.types import ColumnLike


def infer_format(
    column: ColumnLike, subject: str, kind: ValueKind | None = None
) -> ValueFormat | None:
    """The format of the column's values, or None if they are categories or text.

    With `kind`, the user has said what they are, and ValueError is raised if none is. Messages
    name the column by `subject`. Stray values are reported by `ValueFormat.parse`, not here.

    >>> infer_format(np.array(["58.2 bhp", "74 bhp", "?"]), "Column 'power'").unit
    'bhp'
    >>> infer_format(np.array(["A12", "B7", "C3"]), "Column 'seat'")
    """
    if kind is None and _holds_only_words(column):
        return None
    # These import pyarrow, which a table of numbers and words does not need.
    from committee.data.parsing import series
    from committee.data.parsing.codes import are_quoted_codes
    from committee.data.parsing.parser import TextParser
    from committee.data.parsing.parser_base import AmbiguousFormat

    strings = series.strings_of(column)
    if kind is None and are_quoted_codes(strings):
        return None
    parser = TextParser(strings, subject)
    try:
        parsed = parser.infer() if kind is None else parser.infer_as(kind)
    except AmbiguousFormat as error:
        message = series.describe_ambiguity(error)
        if error.setting == "day_first":
            if kind is not None:
                raise ValueError(message) from None
            warnings.warn(f"{message} Until then it is read as text.", stacklevel=2)
            return None
        # A comma that always has three digits after it seldom marks decimals.
        warnings.warn(f"{message} Until then it marks thousands.", stacklevel=2)
        parsed = TextParser(strings, subject, decimal=".").infer_as("number")
    if parsed is None:
        series.warn_of(parser.remarks, strings)
        return None
    return parsed.format


def infer_numeric_dates(column: ColumnLike) -> ValueFormat | None:
    """The format of dates, if all the numbers are such as 20210305 or a spreadsheet's day numbers.

    Only a column's name can tell those from amounts, so ask `is_named_date` first.
    """
    from committee.data.parsing.date_parser import as_dates

    parsed = as_dates(to_numbers(column).astype(np.float64))
    return parsed.format if parsed else None


def _holds_only_words(column: ColumnLike) -> bool:
    head = (
        column.iloc[:PROBED_STRINGS] if isinstance(column, pd.Series) else column[:PROBED_STRINGS]
    )
    strings = _distinct_text(head.tolist() if isinstance(head, np.ndarray) else head.to_list())
    if may_hold_values(strings):
        return False
    if len(strings) > MAX_DISTINCT_STRAYS or len(column) <= PROBED_STRINGS:
        return True
    # So few words may be markers, above the first number.
    if isinstance(column, np.ndarray | pd.Series):
        distinct = pd.unique(column)[:PROBED_STRINGS].tolist()
    else:
        distinct = column.unique(maintain_order=True)[:PROBED_STRINGS].to_list()
    return not may_hold_values(_distinct_text(distinct))


def _distinct_text(values: Iterable[object]) -> set[str]:
    return set(map(str, values)).difference(MISSING_MARKERS, ["None"])
