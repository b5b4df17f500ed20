"""The kinds of column, and what the encoder of each must do."""

from abc import ABC, abstractmethod
from typing import Literal, get_args

import numpy as np

from committee.data.records import FieldsOnly
from committee.data.types import ColumnLike
from committee.engine.runtime.arrays import Floats

ColumnKind = Literal[
    "number", "date", "duration", "category", "exact category", "label", "text", "id"
]
COLUMN_KINDS: tuple[ColumnKind, ...] = get_args(ColumnKind)
ORDERED_KINDS = ("number", "date", "duration")
SCORED_KINDS = ("label", "text")  # A model learns scores from the words of these.


class Encoder(FieldsOnly, ABC):
    """A frozen record that encodes one column in the same way at fit and at predict."""

    @property
    @abstractmethod
    def kind(self) -> ColumnKind: ...

    @abstractmethod
    def encode(self, column: ColumnLike, subject: str) -> np.ndarray:
        """A number for each row, or NaN. `subject` is how messages name the column."""

    @property
    def part_names(self) -> tuple[str, ...]:
        """The further features that follow from the main one."""
        return ()

    def part(self, name: str, main: Floats) -> Floats:
        """One of `part_names`, for each value of the main feature."""
        raise KeyError(name)
