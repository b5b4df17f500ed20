"""Numbers, dates and durations, whether they come in a type of their own or as text."""

from dataclasses import dataclass

import numpy as np

from committee.data.columns import TimeKind, read_numbers, storage_of, time_kind_of, to_numbers
from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.encoders.calendar import CALENDAR_PARTS, calendar_part
from committee.data.parsing.value_format import ValueFormat
from committee.data.types import ColumnLike
from committee.engine.runtime.arrays import Floats

_CONTENTS: dict[TimeKind | None, str] = {None: "numbers", "date": "dates", "duration": "durations"}


@dataclass(frozen=True)
class ValueEncoder(Encoder):
    """A number stays as it is. A duration becomes seconds, and a date seconds since 1970 in UTC."""

    format: ValueFormat  # How any text is read.

    @property
    def kind(self) -> ColumnKind:
        return self.format.kind

    def encode(self, column: ColumnLike, subject: str) -> np.ndarray:
        if storage_of(column) != "number" or (
            self.format.from_numbers and not time_kind_of(column)
        ):
            return to_numbers(self.format.parse(column, subject))
        time_kind = None if self.format.kind == "number" else self.format.kind
        return encode_typed(column, subject, time_kind)

    @property
    def part_names(self) -> tuple[str, ...]:
        return CALENDAR_PARTS if self.kind == "date" else ()

    def part(self, name: str, main: Floats) -> Floats:
        return calendar_part(name, main)


def encode_typed(
    column: ColumnLike, subject: str, expected: TimeKind | None, checks_times: bool = True
) -> np.ndarray:
    """The numbers of a column that should hold the `expected` kind of time, or else numbers."""
    try:
        numbers, found = read_numbers(column)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        advice = "Convert it first." if expected else "Correct those values, or make them missing."
        raise error_type(
            f"{subject} is read as {_CONTENTS[expected]}, and holds something else ({error}). "
            f"{advice}"
        ) from error
    # A number has no unit, so nothing tells which time it stands for.
    if found != expected and checks_times and not np.isnan(numbers).all():
        raise ValueError(
            f"{subject} held {_CONTENTS[expected]} in training, and now holds "
            f"{_CONTENTS[found]}. Convert it to {_CONTENTS[expected]}."
        )
    return numbers
