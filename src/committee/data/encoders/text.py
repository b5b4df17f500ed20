"""Free text and ids, of which nothing is stored."""

from dataclasses import dataclass

import numpy as np

from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.text.documents import Documents
from committee.data.types import ColumnLike


@dataclass(frozen=True)
class TextEncoder(Encoder):
    """A text's main feature is its length. Its scores depend on y, so each model learns its own."""

    @property
    def kind(self) -> ColumnKind:
        return "text"

    def encode(self, column: ColumnLike, subject: str) -> np.ndarray:
        return Documents.of(column).lengths


@dataclass(frozen=True)
class IdEncoder(Encoder):
    """An id says nothing of new rows, so its feature is always missing."""

    @property
    def kind(self) -> ColumnKind:
        return "id"

    def encode(self, column: ColumnLike, subject: str) -> np.ndarray:
        return np.full(len(column), np.nan)
