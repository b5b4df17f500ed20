"""How a column writes its numbers, dates or durations as text. A fitted model stores this."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from committee.data.records import FieldsOnly
from committee.data.text_values import MISSING_MARKERS
from committee.data.types import ColumnLike

ValueKind: TypeAlias = Literal["number", "date", "duration"]

VALUE_KINDS: tuple[ValueKind, ...] = get_args(ValueKind)
DTYPES = {"number": "float64", "date": "datetime64[us]", "duration": "timedelta64[us]"}
POSIX_FIRST_YEAR = 1969

_MAX_ROWS_ONE_BY_ONE = 256
_MAX_CACHED_STRINGS = 4096
_MAX_YEAR = 9999
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
PLAIN_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", re.ASCII)


@dataclass(frozen=True)
class ValueFormat(FieldsOnly):
    """The defaults suit a column that was not text in training.

    >>> ValueFormat("number", unit="kg").parse(np.array(["1.5 kg", "250g", "?"]), "Column 'mass'")
    array([1.5 , 0.25,  nan])
    """

    kind: ValueKind
    decimal: str | None = None  # None leaves the decimal mark to the values.
    unit: str = ""  # A unit, a currency or "%". Values in other units are converted to it.
    needs_unit: bool = False  # Training had several units, so a bare number could be in any.
    day_first: bool | None = None
    first_year: int = POSIX_FIRST_YEAR  # Two-digit years fall in the century that starts here.
    # Models of the first release read no units, and fewer forms of date. They still do.
    basic: bool = False
    from_numbers: bool = False  # Training had numbers for dates, such as 20210305.

    def __post_init__(self) -> None:
        if (
            self.kind not in VALUE_KINDS
            or self.decimal not in (None, ".", ",")
            or not isinstance(self.unit, str)
            or not 0 <= self.first_year <= _MAX_YEAR
        ):
            raise ValueError(f"{self} is no format of numbers, dates or durations.")

    def parse(self, column: ColumnLike, subject: str) -> np.ndarray:
        """The values as float64, datetime64[us] in UTC, or timedelta64[us].

        Stray text is missing, with a warning that starts with `subject`. A column that has wholly
        turned into another kind, or into a unit that cannot be converted, raises ValueError.
        """
        if len(column) > _MAX_ROWS_ONE_BY_ONE:
            return self._parse_together(column, subject)[0]
        written = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
        if getattr(column.dtype, "kind", "O") not in "mM":  # NumPy lists some times as integers.
            with suppress(KeyError, ValueError):
                return np.array([self._look_up(value) for value in written], DTYPES[self.kind])
        values, is_as_expected = self._parse_together(column, subject)
        if is_as_expected:
            if len(self._cache) > _MAX_CACHED_STRINGS:
                self._cache.clear()
            pairs = zip(written, values, strict=True)
            self._cache.update(pair for pair in pairs if isinstance(pair[0], str))
        return values

    @property
    def takes_bare_numbers(self) -> bool:
        """Whether a number with no unit is its own value, and calls for no remark."""
        return self.kind == "number" and not self.needs_unit and self.unit != "%"

    @cached_property
    def _cache(self) -> dict[str, object]:
        """The values of strings that were parsed lately, in this very format and with no remark."""
        return {}

    def _look_up(self, value: object) -> object:
        """A value that needs no parser, whose fixed cost would dwarf one row's. Else KeyError."""
        takes_bare = self.takes_bare_numbers
        if isinstance(value, str):
            if value in MISSING_MARKERS:
                return None
            if takes_bare and self.decimal != "," and _PLAIN_NUMBER.fullmatch(value):
                return float(value)
            if self.kind == "date" and PLAIN_DATE.fullmatch(value):
                return np.datetime64(value, "us")
            return self._cache[value]
        if value is None or (isinstance(value, float) and np.isnan(value)):
            return None
        if takes_bare and isinstance(value, int | float):
            return value
        raise KeyError(value)

    def _parse_together(self, column: ColumnLike, subject: str) -> tuple[np.ndarray, bool]:
        from committee.data.parsing.series import parse_series

        return parse_series(column, subject, self)
