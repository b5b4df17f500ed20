"""Give a column of an array or a data frame to the parser, and turn its remarks into warnings."""

import warnings
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from committee.data.parsing.numbers import plain_numbers
from committee.data.parsing.parser import TextParser
from committee.data.parsing.parser_base import AmbiguousFormat, Remark
from committee.data.parsing.strings import DistinctStrings, distinct_strings, with_numbers
from committee.data.parsing.value_format import ValueFormat
from committee.data.text_values import MISSING_MARKERS
from committee.data.types import ColumnLike

_WAYS_OUT = {
    "decimal": "Convert the column first, or read its file with decimal= or thousands=.",
    "day_first": "Convert the column first, with pd.to_datetime(..., dayfirst=True) or False.",
}


def parse_series(column: ColumnLike, subject: str, known: ValueFormat) -> tuple[np.ndarray, bool]:
    """The values, and whether they were in the known format and called for no remark."""
    text = _as_arrow_text(column)
    if text is not None and known.takes_bare_numbers:
        numbers = plain_numbers(text, known.decimal or ".")
        if numbers is not None:
            return numbers, True
    strings = _mixed_strings(column) if text is None else distinct_strings(text, MISSING_MARKERS)
    parser = TextParser(strings, subject, decimal=known.decimal)
    try:
        found, values = parser.parse(known)
    except AmbiguousFormat as error:
        raise ValueError(describe_ambiguity(error)) from None
    warn_of(parser.remarks, strings)
    return strings.per_row(values), found == known and not parser.remarks


def strings_of(column: ColumnLike) -> DistinctStrings:
    """The column's distinct strings. Real numbers among them keep their values."""
    text = _as_arrow_text(column)
    return _mixed_strings(column) if text is None else distinct_strings(text, MISSING_MARKERS)


def describe_ambiguity(error: AmbiguousFormat) -> str:
    cause = str(error)
    return f"{cause[0].upper()}{cause[1:]} {_WAYS_OUT[error.setting]}"


def warn_of(remarks: list[Remark], strings: DistinctStrings) -> None:
    for text, chosen in remarks:
        if chosen is None:
            warnings.warn(f"{text}.", stacklevel=2)
        else:
            count = strings.counts[chosen].sum()
            counted = "1 value," if count == 1 else f"{count:,} values, such as"
            warnings.warn(f"{text}: {counted} {strings.example(chosen)}.", stacklevel=2)


def _as_arrow_text(column: ColumnLike) -> pa.ChunkedArray | None:
    """None if the column holds anything but text and missing values."""
    try:
        if isinstance(column, np.ndarray | pd.Series):
            text = pa.array(column, from_pandas=True)
        else:
            text = column.to_arrow()
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return None
    held = text.type.value_type if pa.types.is_dictionary(text.type) else text.type
    if held not in (pa.string(), pa.large_string(), pa.string_view()):
        return None
    chunks = text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
    return chunks.cast(pa.string())


def _mixed_strings(column: ColumnLike) -> DistinctStrings:
    values = pd.Series(column if isinstance(column, np.ndarray | pd.Series) else column.to_list())
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # Lists and the like cannot be hashed. As text they are stray values.
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    is_number = [isinstance(value, Real | Decimal | np.bool_) for value in distinct]
    numbers = np.where(is_number, distinct.to_numpy(object), np.nan).astype(float)
    text = pa.array(map(_as_text, distinct), pa.string()).take(pa.array(codes, mask=codes < 0))
    return with_numbers(
        pa.chunked_array([text]), np.append(numbers, np.nan)[codes], MISSING_MARKERS
    )


def _as_text(value: object) -> str:
    encoded = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return encoded.decode(errors="replace")
