"""The records that the readers share: options, hints, blocks of rows and kinds of column."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from committee.data.encoders.category import CategoryEncoder
from committee.data.parsing.value_format import ValueFormat, ValueKind
from committee.data.text_values import quoted
from committee.engine.runtime.arrays import Floats
from committee.io.option_names import option


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None leaves the choice to the file."""

    encoding: str | None = None
    sep: str | None = None
    skip_rows: int = 0
    header: bool | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    day_first: bool | None = None
    sheet: str | None = None
    not_missing: tuple[str, ...] = ()  # Usual markers that are data here, such as the region NA.
    kinds: tuple[tuple[str, ValueKind], ...] = ()  # Columns, each with the kind that the user gave.

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"{option('sep')} takes one character, such as ';', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{option('decimal')} takes '.' or ',', not {self.decimal!r}.")
        if both := set(self.missing).intersection(self.not_missing):
            raise ValueError(
                f"{quoted(min(both))} cannot be both {option('missing')} "
                f"and {option('not_missing')}."
            )
        if self.skip_rows < 0:
            raise ValueError(f"{option('skip_rows')} cannot be negative, but is {self.skip_rows}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{option('encoding', self.encoding)} is no known encoding.") from None


class ReadHints(NamedTuple):
    """What is expected of a file. The options, and what the file shows, take precedence."""

    names: tuple[str, ...] = ()
    sep: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    keeps_single_quotes: bool = False  # Whether the training file's were part of its values.


class RowBlock(NamedTuple):
    """Consecutive rows. Strings are still to be parsed, and other types are as declared."""

    table: pa.Table
    weights: Floats | None = None
    rows_in_file: int = 0  # It is 0 unless the format states it beforehand.
    may_gain_columns: bool = False  # In JSON Lines, a key may first appear in a later block.


@dataclass(frozen=True)
class FileColumn:
    """How a column was read, and so how the same column of a later file will be."""

    name: str
    kind: Literal["number", "date", "time", "text", "id"]  # An id has no missing-value markers.
    format: ValueFormat | None = None  # How it writes numbers, dates or times as text.
    levels: tuple[object, ...] | None = None  # The categories that a model knows.
    # Whether a column of numbers takes durations, in seconds. The first release "counted" them in
    # the unit that the file declares, and its models still do.
    durations: Literal["allowed", "refused", "counted"] = "allowed"
    # The model's own encoder of those categories. It is not saved here, but taken from the model.
    encoder: CategoryEncoder | None = None
    is_plain: bool = True  # Whether its numbers were typed, or written as a program would.

    @property
    def decimal(self) -> str | None:
        return self.format.decimal if self.format else None
